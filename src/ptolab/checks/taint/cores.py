"""The steps of one core that can meet a mark, in the order in which they ran."""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ptolab.checks.taint.local import LocalTaint
from ptolab.checks.taint.marks import MarkArray
from ptolab.ordering.arrays import Ints, ints
from ptolab.ordering.command_set import CommandSet
from ptolab.ordering.memo import memoized
from ptolab.ordering.path_analysis import PathAnalysis, TraceRecord
from ptolab.trace import Command
from ptolab.trace import commands as c
from ptolab.trace.records import selecting

# How a command meets marks. Those from LOAD on access global memory, and a WORD accesses nothing else.
NONE, LOCAL, SELECT, REMOTE, LOAD, STORE, WORD, OTHER = range(8)


def _role(command: Command) -> int:
    if not (command.local or command.gm) or isinstance(command, c.Flush):
        return NONE
    if not command.gm:
        is_remote = any(access.owner is not None for access in command.local)
        return SELECT if selecting(command) else REMOTE if is_remote else LOCAL
    if len(command.gm) > 1 or type(command) is c.Work or isinstance(command, c.Copy | c.Indexed | c.Scope):
        return OTHER
    return WORD if not command.local else STORE if command.gm[0].writes else LOAD


@memoized
def _roles(shared: CommandSet) -> Ints:
    return ints(map(_role, shared.commands))


class MemorySteps:
    """The steps of a path that access memory. Each list but those of the stops has an entry for each."""

    def __init__(self, analysis: PathAnalysis) -> None:
        path = analysis.path
        roles = _roles(path.shared)[path.members]
        positions = path.positions_of(roles != NONE)
        roles = roles[path.command_index[positions]]
        self.positions: list[int] = positions.tolist()
        self.commands: list[int] = path.members[path.command_index[positions]].tolist()  # in `path.shared`
        self.slots: list[int] = path.slots(positions).tolist()  # of their first addresses
        self.roles: list[int] = roles.tolist()
        self.stops: list[int] = np.flatnonzero(roles != LOCAL).tolist()  # those that may differ from core to core
        commands = path.shared.commands
        self.at_stops = [(at, self.roles[at], self.slots[at], commands[self.commands[at]]) for at in self.stops]


@memoized
def _memory_steps(analysis: PathAnalysis) -> MemorySteps:
    return MemorySteps(analysis)


class StepRange(NamedTuple):
    """A range of `MemorySteps` that ran with no other core in between."""

    tick: int
    start: int
    stop: int


def _step_ranges(record: TraceRecord, positions: list[int]) -> Iterator[StepRange]:
    """Work that stood behind a wait is taken out of its place, and put where it ran."""
    queued = sorted(bisect_left(positions, at) for *_, at in record.resumptions if at is not None)
    tick, start = record.began, 0
    for issued, next_tick, position in (*record.resumptions, (len(record.analysis.path), 0, None)):
        stop = bisect_left(positions, issued)
        gaps = queued[bisect_left(queued, start) : bisect_left(queued, stop)]
        for before, after in pairwise([start - 1, *gaps, stop]):
            yield StepRange(tick, before + 1, after)
        tick, start = next_tick, stop
        if position is not None:
            yield StepRange(tick, bisect_left(positions, position), bisect_left(positions, position + 1))


class ReplayedCore:
    """It joins at the time `now`. What it did before that met no mark."""

    def __init__(self, number: int, record: TraceRecord, taint: LocalTaint, now: int) -> None:
        self.number = number
        self.record = record
        self.taint = taint
        self.state = taint.start
        self.steps = _memory_steps(record.analysis)
        self.ranges: list[StepRange] = []  # that are still to come, the next one last
        self.staged: list[MarkArray | None] = []  # what the first stage of a copy has read
        self.buffers: list[int] = []  # the shadows that it keeps alive
        self._selected: defaultdict[Command, int] = defaultdict(int)
        for steps in _step_ranges(record, self.steps.positions):
            if steps.tick >= now and steps.start < steps.stop:
                self.ranges.append(steps)
            elif record.selectors:
                for index in self.steps.commands[steps.start : steps.stop]:
                    self._selected[record.analysis.path.shared.commands[index]] += 1
        self.ranges.reverse()

    def selectors(self, command: Command) -> tuple[bytes, ...]:
        """Those of the command's next step."""
        values, count = self.record.selectors.get(command, ()), self._selected[command]
        self._selected[command] += 1
        return values[count] if count < len(values) else ()
