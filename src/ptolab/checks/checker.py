"""The observer that turns a run's traces into problems."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ptolab.checks.cache import lost_writes, stale_reads
from ptolab.checks.counter_overflow import counter_faults
from ptolab.checks.credits import credit_faults
from ptolab.checks.flags import flag_faults, in_flight
from ptolab.checks.l2_bypass import bypassed_stores
from ptolab.checks.layouts import overwritten_invariants, overwritten_pops, pitch_faults
from ptolab.checks.pops import pop_faults
from ptolab.checks.races_local import lacks_sync, pipe_races, unsynchronized
from ptolab.checks.races_shared import Pairs, shared_races, split, unpublished
from ptolab.checks.redundant import redundant_sync
from ptolab.checks.signals import Contents, signal_faults
from ptolab.checks.unit_flags import unit_flag_faults
from ptolab.findings import Problem
from ptolab.findings.races import PipeRace
from ptolab.ordering.access_table import AccessTable
from ptolab.ordering.arrays import grouped, ints
from ptolab.ordering.conflicts import conflicts
from ptolab.ordering.happens_before import HappensBefore
from ptolab.ordering.path_analysis import PathCache, TraceRecord
from ptolab.ordering.task_order import TaskOrder
from ptolab.target import Target
from ptolab.trace import BufferInfo, Task, Trace
from ptolab.trace import commands as c

IsWaived = Callable[[Problem], bool]


def _times(problems: Iterable[Problem], times: int) -> list[Problem]:
    return [problem.replace(count=problem.count * times) for problem in problems]


def _merged(problems: Iterable[Problem], is_waived: IsWaived) -> list[Problem]:
    """One problem for each pair of ops. What is reported as a race is not also reported as stale."""
    merged: dict[tuple[str, str, frozenset[str]], Problem] = {}
    for problem in problems:
        severity, lines = problem.severity, frozenset(str(place) for place in problem.places[:2])
        race = merged.get(("race", severity, lines))
        if problem.kind == "stale-cache" and race and not is_waived(race):
            continue
        first = merged.setdefault((problem.kind, severity, lines), problem)
        if first is not problem:
            merged[problem.kind, severity, lines] = first.replace(count=first.count + problem.count)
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
        self._analyses = PathCache({} if memo is None else memo)
        self._tasks: list[Task] = []
        self._records: list[TraceRecord] = []
        self._block_sizes: list[int] = []
        self._addresses = bytearray()
        self._buffers: Mapping[int, BufferInfo] = {}

    def task_started(self, task: Task) -> None:
        self._tasks.append(task)

    def block_ended(self, traces: Sequence[Trace], buffers: Mapping[int, BufferInfo]) -> None:
        self._buffers = buffers
        self._records += map(self._record, traces)
        self._block_sizes.append(len(traces))

    def _record(self, trace: Trace) -> TraceRecord:
        offset = len(self._addresses) // 8
        self._addresses += trace.packed_addresses()
        return TraceRecord(
            trace.task,
            trace.core,
            trace.function,
            self._analyses.of(trace),
            offset,
            trace.whole,
            trace.began,
            trace.loops,
            trace.matched_sends,
            trace.received,
            trace.signals,
            trace.indexed,
            trace.equal_stores,
            trace.resumptions,
            trace.selectors,
        )

    @cached_property
    def happens_before(self) -> HappensBefore:
        """Only for a run that has ended."""
        self._analyses.close()
        addresses = np.frombuffer(self._addresses, np.int64)
        table = AccessTable(
            self._records, self._block_sizes, addresses, self._buffers, self._target, TaskOrder(self._tasks)
        )
        return HappensBefore(table)

    def problems(
        self, is_waived: IsWaived = lambda problem: False, contents: Contents = lambda address: None
    ) -> list[Problem]:
        """A problem that `is_waived` is still listed, but stands for no other."""
        happens_before = self.happens_before
        problems = [
            *self._within_cores(happens_before, is_waived),
            *self._within_clusters(happens_before),
            *self._between_cores(happens_before),
            *signal_faults(happens_before, contents),
        ]
        return _merged(problems, is_waived)

    def _within_cores(self, happens_before: HappensBefore, is_waived: IsWaived) -> Iterator[Problem]:
        table = happens_before.table
        bare: dict[int, list[PipeRace]] = {}
        for _, records in grouped(table.analysis * 2 + ints(record.task.managed for record in table.records)):
            record = table.records[records[0]]
            races = list(pipe_races(happens_before, records, self._strict))
            has_error = any(race.severity == "error" for race in races)
            if has_error and lacks_sync(record.analysis) and not any(map(is_waived, races)):
                bare.setdefault(id(record.function), []).extend(races)
            else:
                yield from races
            yield from _times([*flag_faults(record), *unit_flag_faults(record)], len(records))
            for check in (pitch_faults, overwritten_pops, overwritten_invariants):
                yield from _times(check(record, self._target), len(records))
            yield from in_flight(happens_before, records)
        yield from map(unsynchronized, bare.values())

    def _within_clusters(self, happens_before: HappensBefore) -> Iterator[Problem]:
        table = happens_before.table
        for blocks in table.alike_blocks(table.having(c.Send)):
            block = [table.records[number] for number in blocks[0]]
            yield from _times([*credit_faults(block), *pop_faults(block, table)], len(blocks))
            if table.has_ended:
                yield from _times(counter_faults(happens_before, block), len(blocks))

    def _between_cores(self, happens_before: HappensBefore) -> Iterator[Problem]:
        table = happens_before.table
        ordered = pairs = Pairs(*conflicts(table, table.rows, happens_before.by_time))
        if pairs:
            ordered, racing = split(happens_before, pairs)
            yield from shared_races(happens_before, racing)
            yield from unpublished(happens_before, ordered)
            yield from stale_reads(happens_before, ordered)
        yield from bypassed_stores(happens_before)
        yield from lost_writes(happens_before, self._strict)
        if self._notes and table.has_ended:
            yield from redundant_sync(table, ordered, self._strict)
