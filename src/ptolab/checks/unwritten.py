"""Uninitialized data: the reads that may matter, and the finding for them once a second run has shown that they do."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ptolab.checks.history import History
from ptolab.checks.log import Log, Rows
from ptolab.checks.overlaps import exact_cells
from ptolab.checks.routes import Field, Record
from ptolab.checks.wording import Access, at, local_bytes, op_name
from ptolab.diagnostics import Finding, Severity
from ptolab.events import BUFFER_BITS, OFFSET_MASK, BufferInfo, Task, Touch, Trace
from ptolab.events.arrays import Ints, Mask, grouped, ints
from ptolab.events.footprint import span
from ptolab.events.paths import Path
from ptolab.target import Pipe

PACKING = ("masks.compare", "sorting.sort32")
MORE_SUSPECTS = 4  # how many other reads a finding lists, when it cannot tell which is to blame


class Suspect(NamedTuple):
    """A read of bytes that nothing had written."""

    read: Access
    name: str
    is_padding: bool  # they travel beside real data, and on their own reach no argument and no scalar
    escape: tuple[Record, int] | None = None  # the step that takes them out of the core's buffers
    stores: Rows | None = None  # that step's writes to global memory
    buffer: int = 0  # that it reads, if that is a global one
    severity: Severity = "error"  # if they do reach a result


def _is_packed(path: Path, tile: Touch) -> bool:
    """Whether the tile holds the result of an op that never fills the whole of its valid shape."""
    results = (touch for step in path.kinds if step.label in PACKING for touch in step.local if touch.role == "dst")
    return any(span(result.footprint)[0] == span(tile.footprint)[0] for result in results)


def _local_suspects(log: Log, arguments: Collection[int]) -> Iterator[Suspect]:
    for number, route in enumerate(log.routes):
        if not route.escapes:
            continue
        record = log.records[int(np.argmax(log.route == number))]
        rows = log.rows.select((log.route == number)[log.rows.record])
        rows = rows.select(log.flag(Field.WRITES, rows) & (rows.slot >= 0))
        for (position, operand), kind, leaves, partly in route.escapes:
            step, touch = route.path[leaves], route.path[position].local[operand]
            stores = rows.select(route.path.kind[rows.position] == kind)
            to_result = np.isin(stores.start >> BUFFER_BITS, list(arguments)).any()
            is_padding = partly and step.pipe is not Pipe.S and ("tpush" in step.site.name or not to_result)
            is_copy = partly and leaves == position and any(not touch.atomic for touch in step.gm)
            severity: Severity = "error" if not is_copy else "note" if _is_packed(route.path, touch) else "warning"
            read = Access(record, position, touch, local_bytes(log.target, touch))
            yield Suspect(read, touch.name, is_padding, (record, leaves), stores, severity=severity)


def _global_suspects(history: History) -> Iterator[Suspect]:
    """Reads of bytes that no write has covered yet. They may be padding if other parts of the buffer are written."""
    log = history.log
    undefined = np.zeros(log.first_local + 1, bool)
    undefined[[number for number, buffer in log.buffers.items() if not buffer.defined]] = True
    if not undefined.any():
        return
    buffer = np.minimum(log.rows.start >> BUFFER_BITS, log.first_local)
    read = np.zeros(len(undefined), bool)
    read[buffer[~log.flag(Field.WRITES, log.rows) | log.flag(Field.ATOMIC, log.rows)]] = True
    rows = log.rows.select((undefined & read)[buffer])
    if not len(rows.record):
        return
    rows = rows.select(np.lexsort((rows.position, rows.record, history.times(rows))))
    row, cell = exact_cells(log, rows, rows.start >> BUFFER_BITS, only_first=True)
    first = np.full(int(cell.max()) + 1, len(rows.record))
    np.minimum.at(first, cell, row)
    first = np.sort(first[first < len(rows.record)])
    defines = log.flag(Field.WRITES, rows) & ~log.flag(Field.ATOMIC, rows)
    defined_at = np.full(len(undefined), len(rows.record))
    np.minimum.at(defined_at, rows.start[defines] >> BUFFER_BITS, np.flatnonzero(defines))
    first = first[~defines[first]]
    for _, same in grouped(log.sites(rows.select(first))):
        buffers = rows.start[first[same]] >> BUFFER_BITS
        untouched = defined_at[buffers] > first[same]
        shown = int(np.argmax(untouched))
        access, name = log.access(rows, int(first[same[shown]]))
        yield Suspect(
            access,
            name,
            not (untouched.any() or access.touch.atomic or access.touch.cached),
            buffer=int(buffers[shown]),
        )


def suspects(history: History, arguments: Collection[int]) -> list[Suspect]:
    """The likeliest come first. `arguments` are the numbers of the buffers that the caller sees."""
    found = [*_local_suspects(history.log, arguments), *_global_suspects(history)]
    return sorted(found, key=lambda suspect: suspect.is_padding)


def not_followed(found: Sequence[Suspect]) -> Finding:
    places = {suspect.read.step.site.location: suspect.read.location for suspect in found}
    return Finding(
        "uninitialized",
        "note",
        "unwritten padding passes between kernels, and was not followed further",
        tuple(places.values())[:MORE_SUSPECTS],
        "only a second run can tell whether it reaches a result, and this run is a long one",
        "a strict check makes that second run",
    )


class Replay:
    """Watches a second run, and notes whether a core takes another path or other addresses than it did in the first."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._records = {(record.task.number, record.core): record for record in log.records}
        self.changed = ""

    def task_started(self, task: Task) -> None:
        pass

    def block_ended(self, traces: Sequence[Trace], buffers: Mapping[int, BufferInfo]) -> None:
        for trace in traces:
            record = self._records.get((trace.task.number, trace.core))
            if self.changed or (record and not record.whole):
                continue
            if record is None or not record.route.path.is_of(trace.steps):
                self.changed = "a branch or a tile's address"
            elif self._log.addresses[record.offset :][: len(trace.addresses)].tolist() != trace.addresses:
                self.changed = "an address"


def _hits(log: Log, stores: Rows, changed: Mapping[int, Mask]) -> int | None:
    """A buffer in which one of the stores covers a changed byte."""
    for number, mask in changed.items():
        origin = log.buffers[number].origin
        own = stores.select(stores.start >> BUFFER_BITS == origin >> BUFFER_BITS)
        offsets: Ints = np.flatnonzero(mask) + (origin & OFFSET_MASK)
        for kind, rows in grouped(own.kind):
            box = log.kinds[kind].box
            runs = np.add.outer(own.start[rows] & OFFSET_MASK, ints(box.starts()) - box.start)
            if (np.searchsorted(offsets, runs + box.length) > np.searchsorted(offsets, runs)).any():
                return number
    return None


def _finding(suspect: Suspect, outcome: str, evidence: str, others: Sequence[Suspect] = ()) -> Finding:
    read = suspect.read
    places = [read.location]
    if suspect.escape and suspect.escape[1] != read.position:
        places.append(at(*suspect.escape, "passes them along"))
    fix = "write those bytes first, or narrow the valid shape to what has been written"
    if read.touch.role == "acc":
        fix = "start the sum with pto.tmatmul, and accumulate only after it"
    elif suspect.buffer:
        fix = "have an earlier task fill the buffer, or read only the part that has been written"
    more = dict.fromkeys(str(other.read.step.site.location) for other in others)
    more.pop(str(read.step.site.location), None)
    return Finding(
        "uninitialized",
        max((other.severity for other in (suspect, *others)), key=["note", "warning", "error"].index),
        f"{op_name(read.step)} reads bytes of {suspect.name} that nothing has written, and they reach {outcome}",
        tuple(places),
        f"they hold whatever an earlier kernel left there; with other contents, {evidence}",
        fix,
        tuple(f"the read of unwritten bytes at {place} may be to blame too" for place in list(more)[:MORE_SUSPECTS]),
    )


def confirmed(log: Log, found: Sequence[Suspect], changed: Mapping[int, Mask], diverged: str) -> list[Finding]:
    """`changed` marks the bytes of each argument that differed in the second run; `diverged` is `Replay.changed`."""

    def result(number: int) -> tuple[str, str]:
        name, count = log.buffers[number].name, int(changed[number].sum())
        return name, f"{count} bytes of {name} change, from byte {int(changed[number].argmax())} on"

    if diverged:
        scalar = [s for s in found if s.stores is not None and not len(s.stores.record)]
        return [_finding((scalar or found)[0], diverged, "the run goes another way", scalar or found)]
    findings: dict[int, Finding] = {}
    for suspect in found:
        number = None if suspect.stores is None else _hits(log, suspect.stores, changed)
        if number is not None:
            findings.setdefault(id(suspect.read.step.site), _finding(suspect, *result(number)))
    if changed and not findings:
        return [_finding(found[0], *result(min(changed)), found)]
    return list(findings.values())
