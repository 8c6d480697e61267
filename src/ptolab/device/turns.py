"""The turns in which the cores of one block do their work, worked out from their paths alone.

Each core goes on until it has to wait for an event, just as in the ordinary way. So all blocks whose cores took the
same paths take the same turns, and each wait is answered by the same sends.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from ptolab.device.events import Counters, EventRouter
from ptolab.device.shorthand import OutOfTheOrdinary
from ptolab.device.state import MachineState
from ptolab.engine.deferred.path import WorkPath
from ptolab.trace import Trace
from ptolab.trace.commands import EventCommand, Receive, Send
from ptolab.trace.records import Resumption


class _Receipt(NamedTuple):
    """A wait for an event has ended. A core is named by its index in the block."""

    core: int
    position: int
    sends: list[tuple[int, int]]  # a core and a position for each


class Turns:
    """Raises `OutOfTheOrdinary` if a core would hang, or would wait for another block. `traces` are of any block."""

    def __init__(self, state: MachineState, paths: Sequence[WorkPath], traces: Sequence[Trace]) -> None:
        self.order: list[int] = []  # the core of each turn
        self._stops: list[list[int]] = [[] for _ in paths]  # for each core, the position at which each turn ends
        self._receipts: list[_Receipt] = []
        counters = [Counters(trace) for trace in traces]
        router, cores = EventRouter(state, counters, {}), {trace: core for core, trace in enumerate(traces)}
        events = [deque(path.events) for path in paths]

        def can_pass(core: int, position: int, command: EventCommand) -> bool:
            if isinstance(command, Receive):
                if not (credits := counters[core].awaited_by(command)):
                    return False
                self._receipts.append(_Receipt(core, position, [(cores[trace], at) for trace, at in credits.popleft()]))
                return True
            assert isinstance(command, Send)
            if command.mode == 0 or len(paths) == 1:
                raise OutOfTheOrdinary
            return router.deliver(counters[core], command, (traces[core], position))

        running = list(range(len(paths)))
        while running:
            turns = len(self.order)
            for core in list(running):
                while events[core] and can_pass(core, *events[core][0]):
                    events[core].popleft()
                stop = events[core][0][0] if events[core] else len(paths[core].steps)
                if [stop] != self._stops[core][-1:]:
                    self._stops[core].append(stop)
                    self.order.append(core)
                if not events[core]:
                    running.remove(core)
            if len(self.order) == turns:
                raise OutOfTheOrdinary
        # For each core: how many of its issues of work are done after each turn, but for the last.
        self.ends = [path.issues_before(stops[:-1]) for path, stops in zip(paths, self._stops, strict=True)]

    def record(self, traces: Sequence[Trace], clock: Iterator[int]) -> None:
        """Enters in one block's traces what its cores would have logged."""
        for (core, position, sends), tick in zip(self._receipts, islice(clock, len(self._receipts)), strict=True):
            trace = traces[core]
            trace.matched_sends[position] = [(traces[sender], at) for sender, at in sends]
            trace.received[position] = tick
            trace.resumptions.append(Resumption(position + 1, tick))
