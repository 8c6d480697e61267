"""The estimated times of a whole run."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from ptolab import costs
from ptolab.costs import Figure
from ptolab.diagnostics import Location
from ptolab.ordering.path import Path
from ptolab.timeline.command_costs import CostModel, op_name
from ptolab.timeline.l2 import mark_misses
from ptolab.timeline.path_timing import TRACKS, PathTiming
from ptolab.timeline.placement import Placement, TimedBlock, TimedTask
from ptolab.timeline.profile import Profile, profile
from ptolab.timeline.recording import Recording
from ptolab.timeline.throughput import Throughput, by_kernel, by_task
from ptolab.timeline.traces import TimedTrace, connect
from ptolab.trace import Trace


class TimedOp(NamedTuple):
    """One op on one pipe. The times are in cycles from the start of the run."""

    name: str
    location: Location
    task: str
    block: int
    device: int
    core: str
    pipe: str
    start: int
    end: int  # when its result has landed, which may be after the next op has started
    waited: int  # how long the pipe stood idle for what it needs


class Timeline:
    """An estimate from a model, and not a measurement. `guesses` lists the figures that have no source."""

    def __init__(self, recording: Recording) -> None:
        self.target = recording.target
        self._cost_model = CostModel(self.target)
        self._path_timings: dict[object, PathTiming] = {}
        self.megahertz = self._cost_model.use(costs.clock(self.target))
        jobs = {task: TimedTask(task) for task in recording.tasks}
        for job in jobs.values():
            job.after = [jobs[task] for task in dict.fromkeys(job.task.after) if task in jobs]
        for traces in sorted(recording.blocks, key=lambda traces: traces[0].core.block):
            jobs[traces[0].task].blocks.append(
                TimedBlock([TimedTrace(trace, self._path_timing(trace)) for trace in traces])
            )
        self.jobs = sorted(jobs.values(), key=lambda job: job.task.number)
        self.traces = [timed for job in self.jobs for timed in job.traces]
        mark_misses(self.jobs, recording.buffers, self._cost_model)
        connect(self.traces, recording.buffers, self._cost_model)
        Placement(self.jobs, self._cost_model).run()
        self.cycles = max((job.end for job in self.jobs), default=0)

    def _path_timing(self, trace: Trace) -> PathTiming:
        key = id(trace.table), trace.core.kind, tuple(trace.steps)
        path_timing = self._path_timings.get(key)
        if path_timing is None:
            path_timing = self._path_timings[key] = PathTiming(
                Path(trace.table, trace.steps), trace.core.kind, self._cost_model
            )
        return path_timing

    @property
    def microseconds(self) -> float:
        return self.cycles / self.megahertz

    @property
    def complete(self) -> bool:
        """False if a core hung or was stopped, in which case the estimate ends where the run did."""
        return all(timed.trace.whole and timed.timing.finished for timed in self.traces)

    @property
    def figures(self) -> list[Figure]:
        """Those that the estimate used."""
        return list(self._cost_model.used)

    @property
    def guesses(self) -> list[Figure]:
        return [figure for figure in self.figures if not figure.source]

    @cached_property
    def profile(self) -> Profile:
        return profile(self.jobs, self.cycles)

    @cached_property
    def tasks(self) -> list[Throughput]:
        """What each task moves and computes, and what bounds it. Those on the critical path come first."""
        return by_task(self.jobs, self.profile.path, self.target)

    @cached_property
    def kernels(self) -> list[Throughput]:
        """Like `tasks`, with all the tasks of one kernel summed up."""
        return by_kernel(self.jobs, self.profile.path, self.target)

    def task_rows(self) -> dict[TimedTask, int]:
        """For drawing: a row for each task that has blocks, so that no two on a device overlap."""
        rows: dict[TimedTask, int] = {}
        ends: dict[int, list[int]] = {}
        for job in sorted((job for job in self.jobs if job.blocks), key=lambda job: job.begin):
            taken = ends.setdefault(job.task.device, [])
            rows[job] = row = next((row for row, end in enumerate(taken) if end <= job.begin), len(taken))
            taken[row : row + 1] = [job.end]
        return rows

    def ops(self) -> Iterator[TimedOp]:
        """Every op that ran, sync included: block by block, and in program order on each core."""
        for timed in self.traces:
            trace, timing, path_timing = timed.trace, timed.timing, timed.path_timing
            ops = [(op_name(command), command.site.location) for command in path_timing.path.commands]
            where = trace.task.name, trace.core.block, trace.core.device, timed.core
            for position in path_timing.issued.tolist():
                if timing.start[position] >= 0:
                    times = (
                        timed.begin + timing.start[position],
                        timed.begin + timing.end[position],
                        timing.idle[position],
                    )
                    name, location = ops[path_timing.path.command_index[position]]
                    yield TimedOp(name, location, *where, TRACKS[path_timing.track[position]], *times)

    def __repr__(self) -> str:
        return f"<Timeline: an estimated {self.cycles:,} cycles, {self.microseconds:,.2f} us>"
