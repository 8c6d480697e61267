"""Uninitialized data: where it ends up, and the findings for that."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ptolab.checks.facts import Side, global_side, local_side, step_fact
from ptolab.checks.taint.marks import CERTAIN, COPIED, GRADE, ORIGIN, POSSIBLE, FirstRead, Step, distinct_marks
from ptolab.checks.taint.walk import TaintWalk, Use
from ptolab.diagnostics import Location, Severity
from ptolab.findings import Problem
from ptolab.findings.memory import Spoiled, UninitializedRead, UninitializedReadUndecided
from ptolab.ordering.access_boxes import Field
from ptolab.ordering.access_table import AccessTable, Rows
from ptolab.ordering.arrays import Mask, distinct, grouped
from ptolab.ordering.conflicts import exact_cells
from ptolab.ordering.happens_before import HappensBefore
from ptolab.ordering.path import Path
from ptolab.trace import BUFFER_BITS, OFFSET_MASK, Access, BufferInfo, LocalAccess, Task, Trace
from ptolab.trace.commands import Compute
from ptolab.trace.footprint import span

PACKING = ("masks.compare", "sorting.sort32")  # these never fill the whole of their result's valid shape
MORE_SUSPECTS = 4  # how many other reads a finding lists, when it cannot tell which is to blame
_ROWS_AT_ONCE = 1 << 13  # buffers are taken a few at a time, so that the arrays stay in the CPU's cache


class UnwrittenFlow(NamedTuple):
    """Unwritten bytes that reach an argument, or a use that is followed no further."""

    read: FirstRead
    grade: int
    last: Step | None  # stores them in the argument, or uses them
    use: Use | None = None
    result: Spoiled | None = None
    argument: int = 0


def _read_unwritten(happens_before: HappensBefore) -> set[int]:
    """The global buffers of which some step reads, or adds to, bytes that no write has covered yet."""
    table = happens_before.table
    undefined = np.append(table.is_undefined, False)  # the last stands for all local buffers
    if not undefined.any():
        return set()
    buffer = np.minimum(table.rows.start >> BUFFER_BITS, table.first_local)
    reads = ~table.flag(Field.WRITES, table.rows) | table.flag(Field.ATOMIC, table.rows)
    is_read = np.zeros(len(undefined), bool)
    is_read[buffer[reads]] = True
    rows = table.rows.select((undefined & is_read)[buffer])
    if not len(rows.record):
        return set()
    by_time = happens_before.by_time(rows)
    parts = (np.bincount(rows.start >> BUFFER_BITS).cumsum() // _ROWS_AT_ONCE)[rows.start[by_time] >> BUFFER_BITS]
    return {buffer for _, part in grouped(parts) for buffer in _read_first(table, rows.select(by_time[part]))}


def _read_first(table: AccessTable, rows: Rows) -> list[int]:
    """The buffers in which some byte's first access is a read. `rows` are all their accesses, sorted by time."""
    is_first = np.zeros(len(rows.record) + 1, bool)
    for row, cell in exact_cells(table, rows, rows.start >> BUFFER_BITS, only_first=True):
        first = np.full(int(cell.max(initial=0)) + 1, len(rows.record))
        np.minimum.at(first, cell, row)
        is_first[first] = True
    rows = rows.select(is_first[:-1])
    rows = rows.select(~table.flag(Field.WRITES, rows) | table.flag(Field.ATOMIC, rows))
    buffers: list[int] = distinct(rows.start >> BUFFER_BITS).tolist()
    return buffers


def _is_packed(path: Path, tile: Access) -> bool:
    packing = (command for command in path.commands if isinstance(command, Compute) and command.function in PACKING)
    results = (access for command in packing for access in command.local if access.role == "dst")
    return any(span(result.footprint)[0] == span(tile.footprint)[0] for result in results)


class UninitializedData:
    """`arguments` are the numbers of the buffers that the caller sees."""

    def __init__(self, happens_before: HappensBefore, arguments: Collection[int]) -> None:
        table = self._table = happens_before.table
        arguments = [number for number in arguments if number in table.buffers]  # none is, if no block ran
        homes = {table.buffers[number].origin >> BUFFER_BITS for number in arguments}
        self.unwritten = _read_unwritten(happens_before)
        self._walk = TaintWalk(table, self.unwritten, homes)
        self._explained: dict[int, Mask] = {}  # the bytes of each argument that are known to depend on unwritten ones
        flows = [*(flow for number in arguments for flow in self._in_argument(number)), *self._consumed()]
        flows.sort(key=lambda flow: (flow.grade != CERTAIN, flow.read.step))
        self._known = [flow for flow in flows if flow.grade != POSSIBLE]
        decided = {flow.read for flow in flows if flow.grade == CERTAIN}
        self.undecided = [flow for flow in flows if flow.grade == POSSIBLE and flow.read not in decided]

    def _in_argument(self, number: int) -> Iterator[UnwrittenFlow]:
        buffer, walk = self._table.buffers[number], self._walk
        home, start = buffer.origin >> BUFFER_BITS, buffer.origin & OFFSET_MASK
        if home not in walk.shadows or not any(stored_in == home for stored_in, _ in walk.stores):
            return
        shadow = walk.shadows[home]
        marks = shadow.stored()
        if not marks.any():
            return
        marks = marks.repeat(shadow.unit)[start : start + buffer.size]
        self._explained[number] = (marks != 0) & (marks & GRADE != POSSIBLE)
        for mark in distinct_marks(marks):
            where = marks == mark
            result = Spoiled(buffer.name, int(where.sum()), int(where.argmax()))
            store = walk.stores.get((home, mark & ORIGIN))
            yield UnwrittenFlow(walk.pool.origins[mark & ORIGIN], mark & GRADE, store, result=result, argument=number)

    def _consumed(self) -> Iterator[UnwrittenFlow]:
        """An index or a signal takes effect at once. What becomes of a value in a register is in no trace."""
        for mark, (use, step) in self._walk.consumers.items():
            is_certain = use in ("address", "signal") and mark & GRADE != POSSIBLE
            yield UnwrittenFlow(self._walk.pool.origins[mark & ORIGIN], CERTAIN if is_certain else POSSIBLE, step, use)

    def _side(self, read: FirstRead) -> Side:
        table, (record, position) = self._table, read.step
        if isinstance(read.access, LocalAccess):
            return local_side(table.records[record], position, read.access, table.target)
        return global_side(table, table.records[record], position, read.access)

    def _severity(self, flow: UnwrittenFlow) -> Severity:
        if flow.grade != COPIED:
            return "error"
        path = self._table.records[flow.read.step.record].analysis.path
        return "note" if _is_packed(path, flow.read.access) else "warning"

    def _finding(
        self, flow: UnwrittenFlow, diverged: str = "", others: Sequence[UnwrittenFlow] = ()
    ) -> UninitializedRead:
        read, last = self._side(flow.read), flow.last
        more = dict.fromkeys(self._side(other.read).location for other in others if other.read != flow.read)
        spoiler = flow.read.spoiler
        return UninitializedRead(
            kind="uninitialized",
            severity=self._severity(flow),
            places=(read.location,),
            accesses=(read.fact,),
            escape=step_fact(self._table.records[last.record], last.position)
            if last and last != flow.read.step
            else None,
            result=flow.result,
            steers=diverged or {"address": "an address", "signal": "a wait"}.get(flow.use or "", ""),
            scratch_of=(spoiler.site.name, spoiler.site.location) if spoiler else None,
            accumulates=read.access.role == "acc",
            others=tuple(more)[:MORE_SUSPECTS],
        )

    def known(self) -> list[Problem]:
        """The findings that the dataflow proves."""
        firsts: dict[int, UnwrittenFlow] = {}
        for flow in self._known:
            record, position = flow.read.step
            firsts.setdefault(id(self._table.records[record].analysis.path[position].site), flow)
        return [self._finding(flow) for flow in firsts.values()]

    def undecided_places(self) -> set[Location]:
        return {self._side(read).location.labelled("") for read in {flow.read for flow in self.undecided}}

    def confirmed(self, changed: Mapping[int, Mask], diverged: str) -> list[Problem]:
        """`changed` marks the bytes of each argument that differed in another run; `diverged` is `Replay.changed`."""
        used = [flow for flow in self.undecided if flow.use]
        if diverged and used:
            return [self._finding(used[0], diverged, used)]
        findings: dict[FirstRead, Problem] = {}
        for number, differs in changed.items():
            where = differs & ~self._explained[number] if number in self._explained else differs
            flows = [flow for flow in self.undecided if flow.argument == number] or used
            if flows and where.any():
                result = Spoiled(self._table.buffers[number].name, int(where.sum()), int(where.argmax()))
                findings.setdefault(flows[0].read, self._finding(flows[0]._replace(result=result), others=flows))
        return list(findings.values())

    def unconfirmed(self) -> list[Problem]:
        """For when other contents changed nothing. The scalar unit may still compare them with one special value."""
        problems: list[Problem] = []
        for flow in {flow.read: flow for flow in self.undecided if flow.use == "scalar"}.values():
            assert flow.last
            read, use = self._side(flow.read), step_fact(self._table.records[flow.last.record], flow.last.position)
            places, accesses = (read.location,), (read.fact,)
            problems.append(
                UninitializedReadUndecided(
                    kind="uninitialized", severity="warning", places=places, accesses=accesses, use=use
                )
            )
        return problems


class Replay:
    """Watches a second run, and notes whether a core takes another path or other addresses than it did in the first."""

    def __init__(self, table: AccessTable) -> None:
        self._table = table
        self._records = {(record.task.number, record.core): record for record in table.records}
        self.changed = ""

    def task_started(self, task: Task) -> None:
        pass

    def block_ended(self, traces: Sequence[Trace], buffers: Mapping[int, BufferInfo]) -> None:
        for trace in traces:
            record = self._records.get((trace.task.number, trace.core))
            if self.changed or (record and not record.whole):
                continue
            if record is None or not record.analysis.path.is_of(trace.steps):
                self.changed = "a branch or a tile's address"
            elif self._table.addresses[record.offset :][: len(trace.addresses)].tolist() != trace.addresses:
                self.changed = "an address"
