"""Where the time goes: each pipe's use, the critical path, and the waits that cost most."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ptolab.diagnostics import Location
from ptolab.target import CoreKind
from ptolab.timeline.command_costs import op_name
from ptolab.timeline.path_timing import TRACKS, WORKING, track_of
from ptolab.timeline.placement import TimedBlock, TimedTask
from ptolab.timeline.timing import ISSUED, REMOTE, Timing
from ptolab.timeline.traces import TimedTrace
from ptolab.trace import Command, Site
from ptolab.trace import commands as c

ISSUING, DISPATCHING = "issuing ops", "starting tasks"


class PipeUse(NamedTuple):
    """Summed over all cores of a kind. `span` is the time for which they had a block."""

    kind: CoreKind
    pipe: str
    ops: int
    busy: int
    waiting: int
    span: int

    @property
    def share(self) -> float:
        return self.busy / max(self.span, 1)


class TimeShare(NamedTuple):
    """The cycles that go to one source line. `location` is None for time that belongs to no op."""

    what: str
    pipe: str
    location: Location | None
    cycles: int
    times: int
    critical: int  # how many of the cycles concern the critical path


class Stretch(NamedTuple):
    """A piece of the critical path: the step at `position` of a trace, or with no step one of the overheads."""

    start: int
    end: int
    timed: TimedTrace | None
    position: int | None = None


class Profile(NamedTuple):
    pipes: list[PipeUse]
    critical: list[TimeShare]  # the largest first; they add up to the whole estimate
    waits: list[TimeShare]  # how long pipes stood idle, over all cores; first those that the critical path goes through
    path: list[Stretch]  # the critical path in the order of time


def profile(jobs: list[TimedTask], cycles: int) -> Profile:
    timings = Counter(timed.timing for job in jobs for timed in job.traces)
    path = [stretch for stretch in _Walk(jobs, cycles).stretches() if stretch.end > stretch.start][::-1]
    return Profile(pipe_uses(timings), _critical(path), _waits(timings, path), path)


def awaited(command: Command, cause: Command | None) -> str:
    """What a step that stood idle was waiting for. `cause` is the step of its own core that let it go."""
    name = op_name(command)
    match command:
        case c.Receive():
            return f"{name} for event {command.id}"
        case c.Poll():
            return f"{name} for a signal"
        case c.WaitFlag():
            return f"{name} for {command.source.name}"
        case c.Barrier() if command.internal:
            return f"the barrier in {name}"
        case c.Barrier():
            return f"{name} on {command.pipe.name}"
    return f"{name} after {TRACKS[track_of(cause)]}" if cause else name


class _Tally:
    def __init__(self) -> None:
        self.sums: dict[tuple[str, str, Site | None], tuple[int, int, int]] = {}

    def add(self, what: str, command: Command | None, cycles: int, times: int, critical: int) -> None:
        key = (what, TRACKS[track_of(command)], command.site) if command else (what, "", None)
        sums = self.sums.get(key, (0, 0, 0))
        self.sums[key] = sums[0] + cycles, sums[1] + times, sums[2] + critical

    def shares(self) -> list[TimeShare]:
        every = (
            TimeShare(what, pipe, site.location if site else None, *sums)
            for (what, pipe, site), sums in self.sums.items()
        )
        return sorted(every, key=lambda share: (-share.critical, -share.cycles))


def pipe_uses(timings: Counter[Timing]) -> list[PipeUse]:
    spans: Counter[CoreKind] = Counter()
    totals: dict[tuple[CoreKind, int], np.typing.NDArray[np.int64]] = {}
    for timing, times in timings.items():
        spans[timing.path_timing.kind] += timing.cycles * times
        for track, (_, start, end, _, stall, working) in timing.spans.items():
            total = totals.setdefault((timing.path_timing.kind, track), np.zeros(3, np.int64))
            total += times * np.array([working.sum(), (end - start)[working].sum(), stall.sum()])
    return [
        PipeUse(kind, TRACKS[track], int(ops), int(busy), int(waiting), spans[kind])
        for (kind, track), (ops, busy, waiting) in sorted(totals.items())
        if ops
    ]


def _waits(timings: Counter[Timing], path: list[Stretch]) -> list[TimeShare]:
    """Those after a core's last op are left out, as they hold nothing up."""
    tally = _Tally()
    critical = Counter((timed.timing, position) for _, _, timed, position in path if timed)
    for timing, times in timings.items():
        commands, indices = timing.path_timing.path.commands, timing.path_timing.path.command_index.tolist()
        stalls: dict[tuple[int, int | None], list[int]] = defaultdict(list)
        last = timing.path_timing.path.of(*WORKING, c.Send).max(initial=-1)
        for position in np.flatnonzero(timing.idle[: last + 1]).tolist():
            cause = timing.cause[position]
            stalls[indices[position], indices[cause] if cause >= 0 else None].append(position)
        for (index, by), positions in stalls.items():
            what = awaited(commands[index], None if by is None else commands[by])
            cycles = times * sum(timing.idle[at] for at in positions)
            on_path = sum(timing.idle[at] * critical.get((timing, at), 0) for at in positions)
            tally.add(what, commands[index], cycles, times * len(positions), on_path)
    return tally.shares()


def _critical(path: list[Stretch]) -> list[TimeShare]:
    tally = _Tally()
    for start, end, timed, position in path:
        command = timed.path_timing.path[position] if timed and position is not None else None
        tally.add(
            op_name(command) if command else ISSUING if timed else DISPATCHING, command, end - start, 1, end - start
        )
    return tally.shares()


class _Walk:
    """Finds the critical path: goes back from the end of the run, each time to what the step waited for last."""

    def __init__(self, jobs: list[TimedTask], cycles: int) -> None:
        self.jobs = jobs
        self.homes = {timed: (job, block) for job in jobs for block in job.blocks for timed in block.traces}
        self.time = cycles

    def stretches(self) -> Iterator[Stretch]:
        block = self._last_block(self.jobs)
        while block:
            timed = max(block.traces, key=lambda timed: timed.end)
            yield self._back_to(timed.end, None)
            position = (
                timed.timing.end.index(timed.timing.cycles) if timed.timing.cycles in timed.timing.end else ISSUED
            )
            while position != ISSUED:
                timing = timed.timing
                yield self._back_to(timed.begin + timing.ready[position], timed, position)
                cause = timing.cause[position]
                if cause == REMOTE:
                    timed, cause = self._sender(timed, position)
                elif cause == ISSUED:
                    cause, until = timing.held(position)
                    yield self._back_to(timed.begin + until, timed)
                position = cause
            yield self._back_to(timed.begin, timed)
            job, block = self.homes[timed]
            block = block.after or self._last_block(job.after)
        yield self._back_to(0, None)

    def _back_to(self, time: int, timed: TimedTrace | None, position: int | None = None) -> Stretch:
        end, self.time = self.time, min(time, self.time)
        return Stretch(self.time, end, timed, position)

    @staticmethod
    def _sender(timed: TimedTrace, position: int) -> tuple[TimedTrace, int]:
        link = timed.last_link(position)
        assert link
        return link.timed, link.position

    @staticmethod
    def _last_block(jobs: list[TimedTask]) -> TimedBlock | None:
        while jobs:
            job = max(jobs, key=lambda job: job.end)
            if job.blocks:
                return max(job.blocks, key=lambda block: block.end)
            jobs = job.after
        return None
