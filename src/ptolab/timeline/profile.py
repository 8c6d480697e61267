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
from ptolab.timeline.runs import TimedTrace
from ptolab.timeline.timing import ISSUED, REMOTE, Timing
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
    """A piece of the critical path: the step at `position` of `run`, or with no step one of the overheads."""

    start: int
    end: int
    run: TimedTrace | None
    position: int | None = None


class Profile(NamedTuple):
    pipes: list[PipeUse]
    critical: list[TimeShare]  # the largest first; they add up to the whole estimate
    waits: list[TimeShare]  # how long pipes stood idle, over all cores; first those that the critical path goes through
    path: list[Stretch]  # the critical path in the order of time


def profile(jobs: list[TimedTask], cycles: int) -> Profile:
    timings = Counter(run.timing for job in jobs for run in job.runs)
    path = [stretch for stretch in _Walk(jobs, cycles).stretches() if stretch.end > stretch.start][::-1]
    return Profile(pipe_uses(timings), _critical(path), _waits(timings, path), path)


def awaited(step: Command, cause: Command | None) -> str:
    """What a step that stood idle was waiting for. `cause` is the step of its own core that let it go."""
    name = op_name(step)
    match step:
        case c.Receive():
            return f"{name} for event {step.id}"
        case c.Poll():
            return f"{name} for a signal"
        case c.WaitFlag():
            return f"{name} for {step.source.name}"
        case c.Barrier() if step.internal:
            return f"the barrier in {name}"
        case c.Barrier():
            return f"{name} on {step.pipe.name}"
    return f"{name} after {TRACKS[track_of(cause)]}" if cause else name


class _Tally:
    def __init__(self) -> None:
        self.sums: dict[tuple[str, str, Site | None], tuple[int, int, int]] = {}

    def add(self, what: str, step: Command | None, cycles: int, times: int, critical: int) -> None:
        key = (what, TRACKS[track_of(step)], step.site) if step else (what, "", None)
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
    critical = Counter((run.timing, position) for _, _, run, position in path if run)
    for timing, times in timings.items():
        steps, kinds = timing.path_timing.path.commands, timing.path_timing.path.command_index.tolist()
        stalls: dict[tuple[int, int | None], list[int]] = defaultdict(list)
        last = timing.path_timing.path.of(*WORKING, c.Send).max(initial=-1)
        for position in np.flatnonzero(timing.idle[: last + 1]).tolist():
            cause = timing.cause[position]
            stalls[kinds[position], kinds[cause] if cause >= 0 else None].append(position)
        for (kind, by), positions in stalls.items():
            what = awaited(steps[kind], None if by is None else steps[by])
            cycles = times * sum(timing.idle[at] for at in positions)
            on_path = sum(timing.idle[at] * critical.get((timing, at), 0) for at in positions)
            tally.add(what, steps[kind], cycles, times * len(positions), on_path)
    return tally.shares()


def _critical(path: list[Stretch]) -> list[TimeShare]:
    tally = _Tally()
    for start, end, run, position in path:
        step = run.path_timing.path[position] if run and position is not None else None
        tally.add(op_name(step) if step else ISSUING if run else DISPATCHING, step, end - start, 1, end - start)
    return tally.shares()


class _Walk:
    """Finds the critical path: goes back from the end of the run, each time to what the step waited for last."""

    def __init__(self, jobs: list[TimedTask], cycles: int) -> None:
        self.jobs = jobs
        self.homes = {run: (job, block) for job in jobs for block in job.blocks for run in block.runs}
        self.time = cycles

    def stretches(self) -> Iterator[Stretch]:
        block = self._last_block(self.jobs)
        while block:
            run = max(block.runs, key=lambda run: run.end)
            yield self._back_to(run.end, None)
            position = run.timing.end.index(run.timing.cycles) if run.timing.cycles in run.timing.end else ISSUED
            while position != ISSUED:
                timing = run.timing
                yield self._back_to(run.begin + timing.ready[position], run, position)
                cause = timing.cause[position]
                if cause == REMOTE:
                    run, cause = self._sender(run, position)
                elif cause == ISSUED:
                    cause, until = timing.held(position)
                    yield self._back_to(run.begin + until, run)
                position = cause
            yield self._back_to(run.begin, run)
            job, block = self.homes[run]
            block = block.after or self._last_block(job.after)
        yield self._back_to(0, None)

    def _back_to(self, time: int, run: TimedTrace | None, position: int | None = None) -> Stretch:
        end, self.time = self.time, min(time, self.time)
        return Stretch(self.time, end, run, position)

    @staticmethod
    def _sender(run: TimedTrace, position: int) -> tuple[TimedTrace, int]:
        link = run.last_link(position)
        assert link
        return link.run, link.position

    @staticmethod
    def _last_block(jobs: list[TimedTask]) -> TimedBlock | None:
        while jobs:
            job = max(jobs, key=lambda job: job.end)
            if job.blocks:
                return max(job.blocks, key=lambda block: block.end)
            jobs = job.after
        return None
