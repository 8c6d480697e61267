"""The observer that turns a run's traces into findings."""

from __future__ import annotations

from array import array
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from ptolab.checks.backlog import backlog_faults
from ptolab.checks.cache import lost_writes, stale_reads
from ptolab.checks.credits import credit_faults
from ptolab.checks.flags import flag_faults, in_flight
from ptolab.checks.history import History
from ptolab.checks.log import Log
from ptolab.checks.overlaps import conflicts
from ptolab.checks.pipes import lacks_sync, pipe_races, unsynchronized
from ptolab.checks.redundant import redundant_sync
from ptolab.checks.routes import Record, Routes
from ptolab.checks.shared import Pairs, shared_races, split, unpublished
from ptolab.checks.tasks import TaskOrder
from ptolab.diagnostics import Finding
from ptolab.events import Action, BufferInfo, Task, Trace
from ptolab.events.arrays import grouped, ints
from ptolab.target import Target


def _times(findings: Iterable[Finding], times: int) -> list[Finding]:
    return [replace(finding, count=finding.count * times) for finding in findings]


def _merged(findings: Iterable[Finding]) -> list[Finding]:
    """One finding for each pair of lines. What races there is not also reported as stale."""
    merged: dict[object, Finding] = {}
    for finding in findings:
        lines = frozenset((place.file, place.line) for place in finding.locations[:2])
        kind = "race" if finding.kind == "stale-cache" else finding.kind
        first = merged.setdefault((kind, finding.severity, lines), finding)
        if first is not finding and first.kind == finding.kind:
            merged[kind, finding.severity, lines] = replace(first, count=first.count + finding.count)
    return list(merged.values())


class Checker:
    """Give it to a run as an observer, and ask for its `findings` when the run has ended.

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
        self._routes = Routes({} if memo is None else memo)
        self._tasks: list[Task] = []
        self._blocks: list[list[Record]] = []
        self._addresses = array("q")
        self._buffers: Mapping[int, BufferInfo] = {}

    def task_started(self, task: Task) -> None:
        self._tasks.append(task)

    def block_ended(self, traces: Sequence[Trace], buffers: Mapping[int, BufferInfo]) -> None:
        self._buffers = buffers
        self._blocks.append([self._record(trace) for trace in traces])

    def _record(self, trace: Trace) -> Record:
        offset = len(self._addresses)
        self._addresses.fromlist(trace.addresses)
        return Record(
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
            trace.echoes,
        )

    @cached_property
    def history(self) -> History:
        """Only for a run that has ended."""
        log = Log(self._blocks, np.frombuffer(self._addresses, np.int64), self._buffers, self._target)
        return History(log, TaskOrder(self._tasks))

    def findings(self) -> list[Finding]:
        history = self.history
        return _merged([*self._within_cores(history), *self._within_clusters(history), *self._between_cores(history)])

    def _within_cores(self, history: History) -> Iterator[Finding]:
        log = history.log
        bare: dict[int, list[Finding]] = {}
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

    def _within_clusters(self, history: History) -> Iterator[Finding]:
        alike: dict[object, list[list[Record]]] = {}
        for block in self._blocks:
            if any(Action.SEND in record.route.path.actions for record in block):
                alike.setdefault(tuple((record.core.slot, record.route) for record in block), []).append(block)
        ended = all(record.whole for record in history.log.records)
        for blocks in alike.values():
            yield from _times(credit_faults(blocks[0]), len(blocks))
            if ended:
                yield from _times(backlog_faults(history, blocks[0]), len(blocks))

    def _between_cores(self, history: History) -> Iterator[Finding]:
        ordered = pairs = Pairs(*conflicts(history.log, history.log.rows, history.tasks, history.times))
        if pairs:
            ordered, racing = split(history, pairs)
            yield from shared_races(history, racing)
            yield from unpublished(history, ordered)
            yield from stale_reads(history, ordered)
        yield from lost_writes(history, self._strict)
        if self._notes and all(record.whole for record in history.log.records):
            yield from redundant_sync(history.log, ordered, self._strict)
