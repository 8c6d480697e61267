"""Uninitialized data: the reads that may matter, and the finding for them once a second run has shown that they do."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ptolab.checks.history import History
from ptolab.checks.log import OFFSET_MASK, Log, Rows
from ptolab.checks.overlaps import exact_cells
from ptolab.checks.routes import Field, Record
from ptolab.checks.taint import Escape
from ptolab.checks.wording import Access, at, local_bytes, op_name
from ptolab.diagnostics import Finding
from ptolab.events import BUFFER_BITS, BufferInfo, Task, Trace
from ptolab.events.arrays import Ints, Mask, grouped, ints

MORE_SUSPECTS = 4  # how many other reads a finding lists, when it cannot tell which is to blame


class Suspect(NamedTuple):
    """A read of bytes that nothing had written. `stores` are the accesses by which they may reach global memory."""

    read: Access
    name: str
    escape: tuple[Record, int] | None
    stores: Rows | None
    buffer: int = 0  # that it reads, if it is a global one


def _local_suspects(log: Log) -> Iterator[Suspect]:
    for number, route in enumerate(log.routes):
        found: list[Escape] = route.escapes
        if not found:
            continue
        records = np.flatnonzero(log.route == number)
        record = log.records[records[0]]
        rows = log.rows.select((log.route == number)[log.rows.record])
        rows = rows.select(log.flag(Field.WRITES, rows) & (rows.slot >= 0))
        for (position, operand), kind, leaves in found:
            touch = route.path[position].local[operand]
            read = Access(record, position, touch, local_bytes(log.target, touch))
            yield Suspect(read, touch.name, (record, leaves), rows.select(route.path.kind[rows.position] == kind))


def _global_suspects(history: History) -> Iterator[Suspect]:
    log = history.log
    undefined = np.zeros(log.first_local + 1, bool)
    undefined[[number for number, buffer in log.buffers.items() if not buffer.defined]] = True
    if not undefined.any():
        return
    buffer = np.minimum(log.rows.start >> BUFFER_BITS, log.first_local)
    needs = ~log.flag(Field.WRITES, log.rows) | log.flag(Field.ATOMIC, log.rows)
    read = np.zeros(len(undefined), bool)
    read[buffer[needs]] = True
    rows = log.rows.select((undefined & read)[buffer])
    if not len(rows.record):
        return
    rows = rows.select(np.lexsort((rows.position, rows.record, history.times(rows))))
    row, cell = exact_cells(log, rows, rows.start >> BUFFER_BITS, only_first=True)
    first = np.full(int(cell.max()) + 1, len(rows.record))
    np.minimum.at(first, cell, row)
    rows = rows.select(np.sort(first[first < len(rows.record)]))
    rows = rows.select(~log.flag(Field.WRITES, rows) | log.flag(Field.ATOMIC, rows))
    sites = ints(id(piece.step.site) for piece in log.kinds)[rows.kind]
    for _, same in grouped(sites):
        access, name = log.access(rows, int(same[0]))
        yield Suspect(access, name, None, None, int(rows.start[same[0]]) >> BUFFER_BITS)


def suspects(history: History) -> list[Suspect]:
    return [*_local_suspects(history.log), *_global_suspects(history)]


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
        places.append(at(*suspect.escape, "passes the data on"))
    fix = "write those bytes first, or narrow the valid shape to what has been written"
    if read.touch.role == "acc":
        fix = "start the sum with pto.tmatmul, and accumulate only after it"
    elif suspect.buffer:
        fix = "have an earlier task fill the buffer, or read only the part that has been written"
    more = dict.fromkeys(str(other.read.step.site.location) for other in others)
    more.pop(str(read.step.site.location), None)
    return Finding(
        "uninitialized",
        "error",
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
