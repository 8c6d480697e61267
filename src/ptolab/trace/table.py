"""The numbered commands of a module."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from dataclasses import replace

from ptolab.findings import Problem
from ptolab.target import Target
from ptolab.trace.access import LocalAccess
from ptolab.trace.commands import Command
from ptolab.trace.storage import LocalStorage


class CommandTable:
    """It only grows. Runs in several threads may share it."""

    def __init__(self, target: Target) -> None:
        self.commands: list[Command] = []
        self.faults: dict[int, Sequence[Problem]] = {}  # reported whenever the command with that number runs
        self.storage = LocalStorage(target)
        self._lock = threading.Lock()

    def add(self, command: Command, faults: Sequence[Problem] = ()) -> int:
        with self._lock:
            number = len(self.commands)
            if faults:
                self.faults[number] = faults
            self.commands.append(command)
            return number

    def relocate(self, number: int, base: int) -> int:
        """The number to log for a command that is issued with this base, so that observers see its exact bytes.

        An access that leaves its buffer is dropped, since the engine refuses it.
        """
        command = self.commands[number]
        moved = (self._moved(access, base) if access.based else access for access in command.local)
        return self.add(replace(command, local=tuple(access for access in moved if self.storage.holds(access.tile))))

    def _moved(self, access: LocalAccess, base: int) -> LocalAccess:
        tile = self.storage.moved(access.tile, base)
        return replace(access, tile=tile, footprint=tile.footprint, based=False)
