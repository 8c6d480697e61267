"""An engine together with the commands that have been bound to it."""

from __future__ import annotations

from collections import defaultdict
from functools import cache, partial
from typing import Any

import numpy as np

from ptolab.device.listener import CoreListener
from ptolab.engine import Call, ReferenceEngine
from ptolab.engine.memory import GlobalMemory
from ptolab.target import CoreKind
from ptolab.trace import Command
from ptolab.trace.records import selecting
from ptolab.trace.table import CommandTable


class BoundCommands(dict[int, Call]):
    """Maps a command's number to the call that performs it on one engine."""

    _listener: CoreListener  # of the core that has the engine now

    def __init__(self, table: CommandTable, engine: ReferenceEngine, poisons: bool) -> None:
        self.table = table
        self.engine = engine
        self.poisons = poisons  # it fills scratch tiles with the byte that undefined memory holds

    def begin(self, memory: GlobalMemory, listener: CoreListener) -> None:
        self._listener = listener
        self.engine.begin(memory, listener)

    def end(self) -> None:
        self.engine.end()
        del self._listener

    def __missing__(self, number: int) -> Call:
        command, faults = self.table.commands[number], self.table.faults.get(number)
        if not faults:
            return self.setdefault(number, self._bind(command))
        bound = cache(partial(self._bind, command))

        def report_and_perform(*operands: Any) -> Any:
            for problem in faults:
                self._listener.report(problem)
            try:
                return bound()(*operands)
            except (ValueError, TypeError, IndexError):  # operands that break a rule need not fit together
                return 0

        return self.setdefault(number, report_and_perform)

    def _bind(self, command: Command) -> Call:
        call = self.engine.bind(command)
        if self.poisons and any(access.scratch and not access.based for access in command.local):
            call = self._poisoning(command, call)
        return self._recording(command, call) if selecting(command) else call

    def _recording(self, command: Command, call: Call) -> Call:
        """Masks and indices decide where unwritten data goes, so their values go in the trace."""
        tiles, read = [access.tile for access in selecting(command)], self.engine.read

        def record_and_perform(*operands: Any) -> Any:
            values = tuple([read(tile).tobytes() for tile in tiles])
            log = self._listener.trace.selectors.setdefault(command, [])
            log.append(log[-1] if log and log[-1] == values else values)
            return call(*operands)

        return record_and_perform

    def _poisoning(self, command: Command, call: Call) -> Call:
        engine, written = self.engine, [a for a in command.local if a.writes and a.owner is None and not a.based]

        def perform_and_poison(*operands: Any) -> Any:
            result = call(*operands)
            results = [(access.tile, engine.read(access.tile).copy()) for access in written if not access.scratch]
            for tile in (access.tile for access in written if access.scratch):
                poison = np.full((*tile.shape, tile.dtype.itemsize), engine.memory.fill, np.uint8)
                engine.write(tile, poison.view(tile.dtype)[..., 0])
            for tile, values in results:
                engine.write(tile, values)
            return result

        return perform_and_poison


class EnginePool:
    """Binding a command costs far more than running it, so a kernel keeps its engines and lends them to its blocks."""

    def __init__(self, table: CommandTable) -> None:
        self.table = table
        self._idle: defaultdict[tuple[type[ReferenceEngine], CoreKind, bool], list[BoundCommands]] = defaultdict(list)

    def take(self, engine: type[ReferenceEngine], kind: CoreKind, poisons: bool) -> BoundCommands:
        try:
            return self._idle[engine, kind, poisons].pop()
        except IndexError:
            return BoundCommands(self.table, engine(self.table.storage), poisons)

    def give_back(self, calls: BoundCommands, kind: CoreKind) -> None:
        calls.end()
        self._idle[type(calls.engine), kind, calls.poisons].append(calls)
