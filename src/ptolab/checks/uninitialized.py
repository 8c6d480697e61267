"""Uninitialized data: the reads that may matter, and the finding for them once a second run has shown that they do."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ptolab.checks.facts import Side, local_side, side_of, step_fact
from ptolab.checks.taint import Escape, escapes
from ptolab.diagnostics import Severity
from ptolab.findings import Problem
from ptolab.findings.memory import PaddingNotFollowed, UninitializedRead
from ptolab.ordering.access_table import AccessTable, Rows
from ptolab.ordering.arrays import Ints, Mask, grouped, ints
from ptolab.ordering.conflicts import exact_cells
from ptolab.ordering.happens_before import HappensBefore
from ptolab.ordering.path import Path
from ptolab.ordering.path_analysis import Field, PathAnalysis, TraceRecord, per_path
from ptolab.target import Pipe
from ptolab.trace import BUFFER_BITS, OFFSET_MASK, Access, BufferInfo, Task, Trace
from ptolab.trace.commands import Compute
from ptolab.trace.footprint import span
from ptolab.traits import Trait

PACKING = ("masks.compare", "sorting.sort32")
MORE_SUSPECTS = 4  # how many other reads a finding lists, when it cannot tell which is to blame


class Suspect(NamedTuple):
    """A read of bytes that nothing had written."""

    read: Side
    is_padding: bool  # they travel beside real data, and on their own reach no argument and no scalar
    escape: tuple[TraceRecord, int] | None = None  # the step that takes them out of the core's buffers
    stores: Rows | None = None  # that step's writes to global memory
    buffer: int = 0  # that it reads, if that is a global one
    severity: Severity = "error"  # if they do reach a result


def _is_packed(path: Path, tile: Access) -> bool:
    """Whether the tile holds the result of an op that never fills the whole of its valid shape."""
    results = (
        access
        for step in path.commands
        if isinstance(step, Compute) and step.function in PACKING
        for access in step.local
        if access.role == "dst"
    )
    return any(span(result.footprint)[0] == span(tile.footprint)[0] for result in results)


@per_path
def _escapes(analysis: PathAnalysis) -> list[Escape]:
    return list(escapes(analysis.path))


def _local_suspects(table: AccessTable, arguments: Collection[int]) -> Iterator[Suspect]:
    for number, analysis in enumerate(table.analyses):
        if not _escapes(analysis):
            continue
        record = table.records[int(np.argmax(table.analysis == number))]
        rows = table.rows.select((table.analysis == number)[table.rows.record])
        rows = rows.select(table.flag(Field.WRITES, rows) & (rows.slot >= 0))
        for (position, operand), kind, leaves, partly in _escapes(analysis):
            step, access = analysis.path[leaves], analysis.path[position].local[operand]
            stores = rows.select(analysis.path.command_index[rows.position] == kind)
            to_result = np.isin(stores.start >> BUFFER_BITS, list(arguments)).any()
            is_padding = partly and step.pipe is not Pipe.S and (Trait.PUSH in step.traits or not to_result)
            is_copy = partly and leaves == position and any(not access.atomic for access in step.gm)
            severity: Severity = "error" if not is_copy else "note" if _is_packed(analysis.path, access) else "warning"
            read = local_side(record, position, access, table.target)
            yield Suspect(read, is_padding, (record, leaves), stores, severity=severity)


def _global_suspects(happens_before: HappensBefore) -> Iterator[Suspect]:
    """Reads of bytes that no write has covered yet. They may be padding if other parts of the buffer are written."""
    table = happens_before.table
    undefined = np.zeros(table.first_local + 1, bool)
    undefined[[number for number, buffer in table.buffers.items() if not buffer.defined]] = True
    if not undefined.any():
        return
    buffer = np.minimum(table.rows.start >> BUFFER_BITS, table.first_local)
    read = np.zeros(len(undefined), bool)
    read[buffer[~table.flag(Field.WRITES, table.rows) | table.flag(Field.ATOMIC, table.rows)]] = True
    rows = table.rows.select((undefined & read)[buffer])
    if not len(rows.record):
        return
    rows = rows.select(np.lexsort((rows.position, rows.record, happens_before.times(rows))))
    row, cell = exact_cells(table, rows, rows.start >> BUFFER_BITS, only_first=True)
    first = np.full(int(cell.max()) + 1, len(rows.record))
    np.minimum.at(first, cell, row)
    first = np.sort(first[first < len(rows.record)])
    defines = table.flag(Field.WRITES, rows) & ~table.flag(Field.ATOMIC, rows)
    defined_at = np.full(len(undefined), len(rows.record))
    np.minimum.at(defined_at, rows.start[defines] >> BUFFER_BITS, np.flatnonzero(defines))
    first = first[~defines[first]]
    for _, same in grouped(table.sites(rows.select(first))):
        buffers = rows.start[first[same]] >> BUFFER_BITS
        untouched = defined_at[buffers] > first[same]
        shown = int(np.argmax(untouched))
        access = side_of(table, rows, int(first[same[shown]]))
        yield Suspect(
            access,
            not (untouched.any() or access.access.atomic or access.access.cached),
            buffer=int(buffers[shown]),
        )


def suspects(happens_before: HappensBefore, arguments: Collection[int]) -> list[Suspect]:
    """The likeliest come first. `arguments` are the numbers of the buffers that the caller sees."""
    found = [*_local_suspects(happens_before.table, arguments), *_global_suspects(happens_before)]
    return sorted(found, key=lambda suspect: suspect.is_padding)


def not_followed(found: Sequence[Suspect]) -> Problem:
    reads = tuple({suspect.read.location: suspect.read.fact for suspect in found}.values())[:MORE_SUSPECTS]
    places = tuple(read.step.location for read in reads)
    return PaddingNotFollowed(kind="uninitialized", severity="note", places=places, accesses=reads)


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


def _hits(table: AccessTable, stores: Rows, changed: Mapping[int, Mask]) -> int | None:
    """A buffer in which one of the stores covers a changed byte."""
    for number, mask in changed.items():
        origin = table.buffers[number].origin
        own = stores.select(stores.start >> BUFFER_BITS == origin >> BUFFER_BITS)
        offsets: Ints = np.flatnonzero(mask) + (origin & OFFSET_MASK)
        for kind, rows in grouped(own.box_index):
            box = table.boxes[kind].box
            runs = np.add.outer(own.start[rows] & OFFSET_MASK, ints(box.starts()) - box.start)
            if (np.searchsorted(offsets, runs + box.length) > np.searchsorted(offsets, runs)).any():
                return number
    return None


def _finding(
    suspect: Suspect, changed: tuple[str, int, int] | None, diverged: str = "", others: Sequence[Suspect] = ()
) -> UninitializedRead:
    read, escape = suspect.read, suspect.escape
    more = dict.fromkeys(other.read.location for other in others if other.read.location != read.location)
    return UninitializedRead(
        kind="uninitialized",
        severity=max((other.severity for other in (suspect, *others)), key=["note", "warning", "error"].index),
        places=(read.location,),
        accesses=(read.fact,),
        escape=step_fact(*escape) if escape and escape[1] != read.position else None,
        changed=changed,
        diverged=diverged,
        accumulates=read.access.role == "acc",
        others=tuple(more)[:MORE_SUSPECTS],
    )


def confirmed(
    table: AccessTable, found: Sequence[Suspect], changed: Mapping[int, Mask], diverged: str
) -> list[Problem]:
    """`changed` marks the bytes of each argument that differed in the second run; `diverged` is `Replay.changed`."""

    def result(number: int) -> tuple[str, int, int]:
        return table.buffers[number].name, int(changed[number].sum()), int(changed[number].argmax())

    if diverged:
        scalar = [s for s in found if s.stores is not None and not len(s.stores.record)]
        return [_finding((scalar or found)[0], None, diverged, scalar or found)]
    findings: dict[int, Problem] = {}
    for suspect in found:
        number = None if suspect.stores is None else _hits(table, suspect.stores, changed)
        if number is not None:
            findings.setdefault(id(suspect.read.command.site), _finding(suspect, result(number)))
    if changed and not findings:
        return [_finding(found[0], result(min(changed)), others=found)]
    return list(findings.values())
