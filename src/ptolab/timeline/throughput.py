"""What each task and each kernel moves and computes, and what bounds its time."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

from ptolab import costs
from ptolab.diagnostics import Location
from ptolab.target import CoreKind, Pipe, Target
from ptolab.timeline.path_timing import FROM_AFAR, TRACKS
from ptolab.timeline.placement import TimedTask
from ptolab.timeline.profile import PipeUse, Stretch, pipe_uses
from ptolab.timeline.runs import TimedTrace

_SATURATED = 0.7  # a pipe that is busy for this share of the time sets the pace


class Bound(Enum):
    """What keeps a kernel from being faster."""

    DISPATCH = auto()  # its tasks are shorter than the runtime takes to start one
    HBM = auto()  # loads, most of whose time goes to data that is not in L2
    PIPE = auto()  # the busiest pipe
    OTHER_CORES = auto()  # waits for events and signals
    OVERLAP = auto()  # no pipe is busy enough, because they take turns


class Throughput(NamedTuple):
    """The totals of one task, or of all the tasks that run one kernel."""

    name: str
    location: Location | None  # where the first of them is submitted
    number: int  # of the first of them
    tasks: int
    cores: int  # the most that one of them has, of the kind of the busiest pipe
    cycles: int  # from the first block's start to the last one's end, summed over the tasks
    critical: int  # how much of the critical path lies in them
    loaded: int  # bytes from global memory
    from_hbm: int  # the part of those that was not in L2
    stored: int
    flops: int  # two for each product of the cube, and one for each element of a vector op
    busiest: PipeUse
    bound: Bound


def by_task(jobs: Sequence[TimedTask], path: Sequence[Stretch], target: Target) -> list[Throughput]:
    return _ranked([[job] for job in jobs if job.blocks], path, target)


def by_kernel(jobs: Sequence[TimedTask], path: Sequence[Stretch], target: Target) -> list[Throughput]:
    groups = defaultdict(list)
    for job in jobs:
        if job.blocks:
            groups[job.task.name].append(job)
    return _ranked(list(groups.values()), path, target)


def _ranked(groups: Sequence[Sequence[TimedTask]], path: Sequence[Stretch], target: Target) -> list[Throughput]:
    """Those that matter most to the total come first."""
    critical: Counter[TimedTrace] = Counter()
    for start, end, run, _ in path:
        if run:
            critical[run] += end - start
    totals = (_total(jobs, critical, target) for jobs in groups)
    return sorted(totals, key=lambda total: (-total.critical, -total.cycles))


def _total(jobs: Sequence[TimedTask], critical: Counter[TimedTrace], target: Target) -> Throughput:
    runs = [run for job in jobs for run in job.runs]
    timings = Counter(run.timing for run in runs)
    idle = PipeUse(runs[0].trace.core.kind, TRACKS[Pipe.S], 0, 0, 0, 0)
    busiest = max(pipe_uses(timings), key=lambda use: use.share, default=idle)
    cycles = sum(job.end - job.begin for job in jobs)
    task = jobs[0].task
    is_short = task.managed and cycles < len(jobs) * costs.DISPATCH.number
    return Throughput(
        name=task.name,
        location=task.location,
        number=task.number,
        tasks=len(jobs),
        cores=min(max(_count(job.runs, busiest.kind) for job in jobs), target.cores(busiest.kind)),
        cycles=cycles,
        critical=sum(critical[run] for run in runs),
        loaded=sum(run.path_timing.work.loaded for run in runs),
        from_hbm=sum(run.from_hbm for run in runs),
        stored=sum(run.path_timing.work.stored for run in runs),
        flops=sum(run.path_timing.work.flops for run in runs),
        busiest=busiest,
        bound=Bound.DISPATCH if is_short else _bound(runs, busiest),
    )


def _count(runs: Sequence[TimedTrace], kind: CoreKind) -> int:
    return sum(run.trace.core.kind == kind for run in runs)


def _bound(runs: Sequence[TimedTrace], busiest: PipeUse) -> Bound:
    own = [run for run in runs if run.trace.core.kind == busiest.kind]
    if busiest.share >= _SATURATED:
        # A byte from HBM takes at least twice as long as one from L2, so a third of the bytes is half of the time.
        missing = 3 * sum(run.from_hbm for run in own) > sum(run.path_timing.work.loaded for run in own)
        return Bound.HBM if busiest.pipe == TRACKS[Pipe.MTE2] and missing else Bound.PIPE
    waited = sum(run.timing.idle[at] for run in own for at in run.path_timing.path.of(*FROM_AFAR).tolist())
    return Bound.OTHER_CORES if 2 * waited > busiest.span - busiest.busy else Bound.OVERLAP
