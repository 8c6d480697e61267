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
from ptolab.timeline.traces import TimedTrace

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
    for start, end, timed, _ in path:
        if timed:
            critical[timed] += end - start
    totals = (_total(jobs, critical, target) for jobs in groups)
    return sorted(totals, key=lambda total: (-total.critical, -total.cycles))


def _total(jobs: Sequence[TimedTask], critical: Counter[TimedTrace], target: Target) -> Throughput:
    traces = [timed for job in jobs for timed in job.traces]
    timings = Counter(timed.timing for timed in traces)
    idle = PipeUse(traces[0].trace.core.kind, TRACKS[Pipe.S], 0, 0, 0, 0)
    busiest = max(pipe_uses(timings), key=lambda use: use.share, default=idle)
    cycles = sum(job.end - job.begin for job in jobs)
    task = jobs[0].task
    is_short = task.managed and cycles < len(jobs) * costs.DISPATCH.number
    return Throughput(
        name=task.name,
        location=task.location,
        number=task.number,
        tasks=len(jobs),
        cores=min(max(_count(job.traces, busiest.kind) for job in jobs), target.cores(busiest.kind)),
        cycles=cycles,
        critical=sum(critical[timed] for timed in traces),
        loaded=sum(timed.path_timing.work.loaded for timed in traces),
        from_hbm=sum(timed.from_hbm for timed in traces),
        stored=sum(timed.path_timing.work.stored for timed in traces),
        flops=sum(timed.path_timing.work.flops for timed in traces),
        busiest=busiest,
        bound=Bound.DISPATCH if is_short else _bound(traces, busiest),
    )


def _count(traces: Sequence[TimedTrace], kind: CoreKind) -> int:
    return sum(timed.trace.core.kind == kind for timed in traces)


def _bound(traces: Sequence[TimedTrace], busiest: PipeUse) -> Bound:
    own = [timed for timed in traces if timed.trace.core.kind == busiest.kind]
    if busiest.share >= _SATURATED:
        # A byte from HBM takes at least twice as long as one from L2, so a third of the bytes is half of the time.
        missing = 3 * sum(timed.from_hbm for timed in own) > sum(timed.path_timing.work.loaded for timed in own)
        return Bound.HBM if busiest.pipe == TRACKS[Pipe.MTE2] and missing else Bound.PIPE
    waited = sum(timed.timing.idle[at] for timed in own for at in timed.path_timing.path.of(*FROM_AFAR).tolist())
    return Bound.OTHER_CORES if 2 * waited > busiest.span - busiest.busy else Bound.OVERLAP
