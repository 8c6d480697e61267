"""The observer that turns a run's traces into problems."""

from __future__ import annotations

from array import array
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ptolab.checks.cache import lost_writes, stale_reads
from ptolab.checks.counter_overflow import counter_faults
from ptolab.checks.credits import credit_faults
from ptolab.checks.flags import flag_faults, in_flight
from ptolab.checks.races_local import lacks_sync, pipe_races, unsynchronized
from ptolab.checks.races_shared import Pairs, shared_races, split, unpublished
from ptolab.checks.redundant import redundant_sync
from ptolab.findings import Problem
from ptolab.findings.races import PipeRace
from ptolab.ordering.access_table import AccessTable
from ptolab.ordering.arrays import grouped, ints
from ptolab.ordering.conflicts import conflicts
from ptolab.ordering.happens_before import HappensBefore
from ptolab.ordering.path_analysis import CoreTrace, PathCache
from ptolab.ordering.task_order import TaskOrder
from ptolab.target import Target
from ptolab.trace import BufferInfo, Task, Trace
from ptolab.trace import commands as c


def _times(problems: Iterable[Problem], times: int) -> list[Problem]:
    return [problem.replace(count=problem.count * times) for problem in problems]


def _merged(problems: Iterable[Problem]) -> list[Problem]:
    """One problem for each pair of ops. What races there is not also reported as stale."""
    merged: dict[object, Problem] = {}
    for problem in problems:
        lines = frozenset(str(place) for place in problem.places[:2])
        kind = "race" if problem.kind == "stale-cache" else problem.kind
        first = merged.setdefault((kind, problem.severity, lines), problem)
        if first is not problem and first.kind == problem.kind:
            merged[kind, problem.severity, lines] = first.replace(count=first.count + problem.count)
    return list(merged.values())


class Checker:
    """Give it to a run as an observer, and ask for its `problems` when the run has ended.

    strict  follow the vendor's manual where ptoas is more lenient
    notes   also point out sync that ordered nothing
    memo    keeps what is known about each path for later runs of the same program
    """

    def __init__(
        self, target: Target, *, strict: bool = False, notes: bool = False, memo: dict[Any, Any] | None = None
    ) -> None:
        self._target = target
        self._strict = strict
        self._notes = notes
        self._routes = PathCache({} if memo is None else memo)
        self._tasks: list[Task] = []
        self._blocks: list[list[CoreTrace]] = []
        self._addresses = array("q")
        self._buffers: Mapping[int, BufferInfo] = {}

    def task_started(self, task: Task) -> None:
        self._tasks.append(task)

    def block_ended(self, traces: Sequence[Trace], buffers: Mapping[int, BufferInfo]) -> None:
        self._buffers = buffers
        self._blocks.append([self._record(trace) for trace in traces])

    def _record(self, trace: Trace) -> CoreTrace:
        offset = len(self._addresses)
        self._addresses.fromlist(trace.addresses)
        return CoreTrace(
            trace.task,
            trace.core,
            trace.function,
            self._routes.of(trace),
            offset,
            trace.whole,
            trace.began,
            trace.loops,
            trace.links,
            trace.received,
            trace.signals,
            trace.indexed,
            trace.duplicate_stores,
        )

    @cached_property
    def history(self) -> HappensBefore:
        """Only for a run that has ended."""
        log = AccessTable(self._blocks, np.frombuffer(self._addresses, np.int64), self._buffers, self._target)
        return HappensBefore(log, TaskOrder(self._tasks))

    def problems(self) -> list[Problem]:
        history = self.history
        return _merged([*self._within_cores(history), *self._within_clusters(history), *self._between_cores(history)])

    def _within_cores(self, history: HappensBefore) -> Iterator[Problem]:
        log = history.log
        bare: dict[int, list[PipeRace]] = {}
        for _, records in grouped(log.route * 2 + ints(record.task.managed for record in log.records)):
            record = log.records[records[0]]
            races = list(pipe_races(history, records, self._strict))
            if any(race.severity == "error" for race in races) and lacks_sync(record.route):
                bare.setdefault(id(record.function), []).extend(races)
            else:
                yield from races
            yield from _times(flag_faults(record), len(records))
            yield from in_flight(history, records)
        yield from map(unsynchronized, bare.values())

    def _within_clusters(self, history: HappensBefore) -> Iterator[Problem]:
        alike: dict[object, list[list[CoreTrace]]] = {}
        for block in self._blocks:
            if any(record.route.path.has(c.Send) for record in block):
                alike.setdefault(tuple((record.core.slot, record.route) for record in block), []).append(block)
        ended = all(record.whole for record in history.log.records)
        for blocks in alike.values():
            yield from _times(credit_faults(blocks[0]), len(blocks))
            if ended:
                yield from _times(counter_faults(history, blocks[0]), len(blocks))

    def _between_cores(self, history: HappensBefore) -> Iterator[Problem]:
        ordered = pairs = Pairs(*conflicts(history.log, history.log.rows, history.tasks, history.times))
        if pairs:
            ordered, racing = split(history, pairs)
            yield from shared_races(history, racing)
            yield from unpublished(history, ordered)
            yield from stale_reads(history, ordered)
        yield from lost_writes(history, self._strict)
        if self._notes and all(record.whole for record in history.log.records):
            yield from redundant_sync(history.log, ordered, self._strict)
