"""The queues of one core's pipes.

A command whose pipe is free runs at once, straight from the front end's code. Only behind a wait that cannot end yet
does a command stay in a queue.
"""

from __future__ import annotations

from collections.abc import Callable, Generator, Mapping, Sequence
from typing import Any

from ptolab.target import Pipe
from ptolab.trace import Command
from ptolab.trace.footprint import first_common_byte


class Pending:
    """A command that has been issued but has not taken effect. `attempt` tries it, and says whether it is done."""

    __slots__ = ("attempt", "command", "needs", "seen")

    def __init__(self, command: Command, attempt: Callable[[], bool]) -> None:
        self.command = command
        self.attempt = attempt
        self.needs: object = True  # while this is false, as a counter with no credits is, an attempt is sure to fail
        self.seen: tuple[int, list[int]] | None = None  # of a poll: the value that it wants, and what it last read


Coroutine = Generator[Pending, None, Any]  # it yields what it is stalled on


class PipeQueues:
    def __init__(self, depths: Mapping[Pipe, int]) -> None:
        self._depths = depths
        self.waiting: list[Pending] = []  # of all pipes, in program order

    def submit(self, pending: Pending, stalls: Callable[[], bool] = bool) -> Coroutine:
        """Issues a command. While `stalls()` and nothing is queued, the scalar unit waits with it."""
        pipe, waiting = pending.command.pipe, self.waiting
        on_scalar_unit = pipe in (Pipe.S, Pipe.ALL)
        while _is_held(pending, waiting) or not pending.attempt():
            if not (on_scalar_unit or (not waiting and stalls())) and self._has_room(pipe):
                waiting.append(pending)
                return
            yield pending
        if waiting:
            self.drain()

    def _has_room(self, pipe: Pipe) -> bool:
        return sum(other.command.pipe is pipe for other in self.waiting) < self._depths.get(pipe, 1)

    def drain(self) -> bool:
        """Performs what can be performed of the queues, and says whether there was any."""
        waiting, before = self.waiting, len(self.waiting)
        while waiting:
            kept: list[Pending] = []
            for pending in waiting:
                if _is_held(pending, kept) or not pending.attempt():
                    kept.append(pending)
            if len(kept) == len(waiting):
                break
            waiting[:] = kept
        return len(waiting) < before


def _is_held(pending: Pending, earlier: Sequence[Pending]) -> bool:
    command = pending.command
    pipe, auto_sync = command.pipe, command.origin.auto_sync
    for other in earlier:
        if pipe is other.command.pipe or pipe is Pipe.ALL or (auto_sync and _conflict(command, other.command)):
            return True
    return False


def _conflict(command: Command, other: Command) -> bool:
    """Whether ptoas would order the two: tiles by their bytes, global memory by the pointer parameter."""
    for ours in (*command.local, *command.gm):
        for theirs in (*other.local, *other.gm):
            if (ours.writes or theirs.writes) and (ours.space, ours.owner) == (theirs.space, theirs.owner):
                if ours.space == "gm":
                    if ours.root == theirs.root:
                        return True
                elif first_common_byte(ours.footprint, theirs.footprint) is not None:
                    return True
    return False
