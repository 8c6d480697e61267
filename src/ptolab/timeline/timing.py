"""When each step of one core starts and ends, in cycles from the start of its block.

The scalar unit and each pipe are generators, which yield when they need a time that is not known yet. That is how a
wait can stand before its set, or depend on a core that has not been placed.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Generator, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ptolab import costs
from ptolab.ordering.arrays import Ints
from ptolab.target import Pipe
from ptolab.timeline.command_costs import Cost, CostModel
from ptolab.timeline.path_timing import FROM_AFAR, WORKING, PathTiming
from ptolab.trace import commands as c

UNKNOWN = -1
# What let a step go ahead, where that is not another step of its core: its own issue, or another core.
ISSUED, REMOTE = -2, -3

_SIGNALLING = (c.SetFlag, c.Send, c.Release)  # these follow the work of their pipe, and hold none of it back

# For the wait at a position: when the last of what it needs left its core, and when it arrived. None if not known yet.
Arrival = Callable[[int], tuple[int, int] | None]


class Spans(NamedTuple):
    """The steps of a track that ran. Before each, the track stood `idle` for it."""

    position: Ints
    start: Ints
    end: Ints  # of work: cut short where the next work starts, as a tail overlaps it
    idle: Ints
    stall: Ints  # the part of `idle` in which no tail was still running
    working: np.typing.NDArray[np.bool_]


class Timing:
    """The lists are by position. A step could start at the time `ready`, and `cause` is what it waited for last."""

    def __init__(self, path_timing: PathTiming, each: Sequence[Cost], cost_model: CostModel, arrival: Arrival) -> None:
        self.path_timing = path_timing
        self._costs = each  # of each command of the path
        count = len(path_timing.path)
        self.issue, self.start, self.end, self.ready = ([UNKNOWN] * count for _ in range(4))
        self.cause = [ISSUED] * count
        self.idle = [0] * count
        self.latest = [UNKNOWN] * count  # of the steps of its track up to this one, that which ends last
        self.holds = [(-1, ISSUED, 0)]  # after a position, the scalar unit went on thanks to a step, at a time
        self.blocked: dict[int, int] = {}  # the step that each track cannot get past
        self._arrival = arrival
        self._issue_cost, self._sync_cost = cost_model.use(costs.ISSUE), cost_model.use(costs.SYNC)
        self._index: list[int] = path_timing.path.command_index.tolist()
        self._commands = path_timing.path.commands
        self._movers = {track: self._pipe(track) for track in path_timing.queues if track != Pipe.S}
        self._movers[Pipe.S] = self._scalar_unit()

    def advance(self) -> bool:
        """Goes on as far as it can, and says whether that was anywhere."""
        moved, moving = False, True
        while moving:
            moving = False
            for track, mover in list(self._movers.items()):
                position = next(mover, None)
                if position is None:
                    del self._movers[track]
                    self.blocked.pop(track, None)
                elif position == self.blocked.get(track):
                    continue
                else:
                    self.blocked[track] = position
                moved = moving = True
        return moved

    @property
    def finished(self) -> bool:
        return not self._movers

    def _awaited(self, position: int) -> Generator[int, None, tuple[int, int, int]]:
        """When all that a step needs is there: that time, what came last, and when that left its source."""
        time, cause = 0, ISSUED
        while position in self.path_timing.unset:
            yield position
        for need in self.path_timing.needs.get(position, ()):
            while self.latest[need] == UNKNOWN:
                yield position
            if self.end[self.latest[need]] > time:
                cause = self.latest[need]
                time = self.end[cause]
        command = self._commands[self._index[position]]
        if isinstance(command, FROM_AFAR):
            while (arrival := self._arrival(position)) is None:
                yield position
            return arrival[1], REMOTE, arrival[0]
        if isinstance(command, c.Work) and cause != ISSUED:  # ptoas's barrier, or its set and its wait
            steps = 1 if self.path_timing.track[cause] == self.path_timing.track[position] else 2
            return time + steps * self._sync_cost, cause, time
        return time, cause, time

    def _scalar_unit(self) -> Iterator[int]:
        path_timing, start, waiting, now = self.path_timing, self.start, self.path_timing.waiting, 0
        columns = path_timing.issued, path_timing.track[path_timing.issued], path_timing.room[path_timing.issued]
        for position, track, room in zip(*(column.tolist() for column in columns), strict=True):
            if track != Pipe.S:
                if room >= 0:
                    while start[room] == UNKNOWN:
                        yield position
                    if start[room] > now:
                        now = start[room]
                        self.holds.append((position - 1, room, now))
                self.issue[position] = now
                now += self._issue_cost
                continue
            self.issue[position] = self.ready[position] = now
            if position in waiting:
                time, cause, left = yield from self._awaited(position)
                if time > now:
                    self.idle[position], self.cause[position], self.ready[position] = time - now, cause, left
                    now = time
            start[position] = now
            now += max(self._costs[self._index[position]].body, self._issue_cost)
            self.end[position], self.latest[position] = now, position
            self.holds.append((position, position, now))

    def _pipe(self, track: int) -> Iterator[int]:
        issue, end, waiting = self.issue, self.end, self.path_timing.waiting
        gate, opener, opened = 0, ISSUED, 0  # nothing may start before `gate`; `opener` set that limit, at `opened`
        free, worker = 0, ISSUED  # the body of the next op cannot start before that of `worker` has ended
        done, last = 0, ISSUED  # all the steps so far have ended
        for position in self.path_timing.queues[track].tolist():
            while issue[position] == UNKNOWN:
                yield position
            if issue[position] > gate:
                gate, opener, opened = issue[position], ISSUED, issue[position]
            if position in waiting:
                time, cause, left = yield from self._awaited(position)
                if time > gate:
                    self.idle[position] = max(time - max(gate, free), 0)
                    gate, opener, opened = time, cause, left
            index = self._index[position]
            head, body, tail = self._costs[index]
            start, cause, ready = gate, opener, opened
            if isinstance(self._commands[index], WORKING):
                start = max(gate, free)
                if free >= gate + head and worker != ISSUED:
                    cause, ready = worker, free
                free, worker = max(gate + head, free) + body, position
                finish = free + tail
            elif isinstance(self._commands[index], _SIGNALLING):
                if done > gate:
                    start, cause, ready = done, last, done
                finish = start + body
            else:
                finish = gate = opened = gate + body
                opener = position
            if finish >= done:
                done, last = finish, position
            self.start[position], end[position], self.latest[position] = start, finish, last
            self.cause[position], self.ready[position] = cause, ready

    def held(self, position: int) -> tuple[int, int]:
        """The step that last held the scalar unit before it issued this one, and until when."""
        return self.holds[bisect_right(self.holds, position - 1, key=lambda hold: hold[0]) - 1][1:]

    @cached_property
    def cycles(self) -> int:
        """Like `spans`, it is to be read once the core has gone as far as it ever will."""
        return max(0, max(self.end, default=0), max(self.issue, default=0))

    @cached_property
    def spans(self) -> dict[int, Spans]:
        starts, ends, idles = (np.array(column, np.int64) for column in (self.start, self.end, self.idle))
        is_work = np.zeros(len(starts), bool)
        is_work[self.path_timing.path.of(*WORKING)] = True
        spans = {}
        for track, queue in self.path_timing.queues.items():
            ran = queue[starts[queue] != UNKNOWN]
            start, end, work = starts[ran], ends[ran], np.flatnonzero(is_work[ran])
            end[work[:-1]] = np.minimum(end[work[:-1]], start[work[1:]])
            busy_until = np.maximum.accumulate(np.append(0, end * is_work[ran]))[:-1]
            spans[track] = Spans(ran, start, end, idles[ran], np.clip(start - busy_until, 0, idles[ran]), is_work[ran])
        return spans

    @cached_property
    def arrows(self) -> list[tuple[int, int]]:
        """From each set to its wait, and between two pipes' ops where ptoas's sync holds the second back."""
        arrows, track = [], self.path_timing.track
        for position, needs in self.path_timing.needs.items():
            command, cause = self._commands[self._index[position]], self.cause[position]
            if self.start[position] != UNKNOWN and isinstance(command, c.WaitFlag | c.LockCommand):
                arrows += [(need, position) for need in needs]
            elif isinstance(command, c.Work) and self.idle[position] and cause >= 0 and track[cause] != track[position]:
                arrows.append((cause, position))
        return sorted(arrows, key=lambda arrow: arrow[1])
