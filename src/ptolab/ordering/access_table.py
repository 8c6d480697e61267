"""The log of a run's accesses to memory that several cores can reach, as columns."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ptolab.ordering.access_boxes import AccessBox, AccessBoxes, BoxList, Field, access_boxes
from ptolab.ordering.arrays import Ints, Mask, among, distinct, grouped, heads, ints, joined, picked
from ptolab.ordering.cells import PART_ROWS
from ptolab.ordering.memo import memoized
from ptolab.ordering.path_analysis import PathAnalysis, TraceRecord
from ptolab.ordering.task_order import TaskOrder
from ptolab.target import CACHE_LINE, Target
from ptolab.trace import BUFFER_BITS, OFFSET_MASK, Access, Box, BufferInfo, Command, CoreId, Task
from ptolab.trace.footprint import span

LONG_RUN = 1 << 19  # accesses; with fewer, leaving some out saves no time


class Points(NamedTuple):
    """Places in the run. A `record` past the last real one is a join node, at which many edges meet."""

    record: Ints
    thread: Ints
    position: Ints

    def select(self, which: Ints | Mask) -> Points:
        return Points(*picked(self, which))


class Rows(NamedTuple):
    """One row for each box that is accessed. `start` is its first byte: a buffer's number and an offset."""

    record: Ints
    box_index: Ints
    position: Ints
    done: Ints
    slot: Ints
    start: Ints

    def select(self, which: Ints | Mask) -> Rows:
        return Rows(*picked(self, which))

    @classmethod
    def join(cls, *parts: Rows) -> Rows:
        return cls(*(np.concatenate(column) for column in zip(*parts, strict=True)))


@dataclass(frozen=True)
class _Reached:
    """Picks a core's accesses to another's buffers, and to the spans of its own that another reaches into."""

    spans: frozenset[tuple[str, int, int]]

    def __call__(self, command: Command) -> list[Access]:
        return [access for access in command.local if access.owner is not None or self._meets(access)]

    def _meets(self, access: Access) -> bool:
        low, high = span(access.footprint)
        return any(space == access.space and start < high and low < end for space, start, end in self.spans)


@memoized
def _reached(analysis: PathAnalysis, spans: frozenset[tuple[str, int, int]]) -> AccessBoxes:
    return access_boxes(analysis.path, _Reached(spans))


class AccessTable:
    """The local buffers of a cluster whose cores write into each other are numbered after the global ones.

    In a long run, `rows` leaves out the reads that can show nothing, which most are.
    """

    def __init__(
        self,
        records: Sequence[TraceRecord],
        block_sizes: Sequence[int],
        addresses: Ints,
        buffers: Mapping[int, BufferInfo],
        target: Target,
        tasks: TaskOrder,
    ) -> None:
        self.records = records
        self.addresses = addresses
        self.buffers = buffers
        self.target = target
        self.tasks = tasks
        self.first_local = max(buffers, default=0) + 1
        self.origins = np.zeros(self.first_local, np.int64)
        self.origins[list(buffers)] = [buffer.origin for buffer in buffers.values()]
        self._has_aliases = any(buffer.origin != number << BUFFER_BITS for number, buffer in buffers.items())
        self.is_undefined: Mask = np.zeros(self.first_local, bool)  # for each global buffer
        self.is_undefined[list(buffers)] = [not buffer.defined for buffer in buffers.values()]
        self.task = ints(record.task.number for record in self.records)
        self.block = np.arange(len(block_sizes)).repeat(ints(block_sizes))
        self._block_bounds = np.append(0, ints(block_sizes).cumsum())
        analyses: dict[PathAnalysis, int] = {}
        self.analysis = ints(analyses.setdefault(record.analysis, len(analyses)) for record in self.records)
        self.analyses = list(analyses)
        self.began = ints(record.began for record in self.records)
        self.offset = ints(record.offset for record in self.records)
        self.boxes: list[AccessBox] = []
        self._fields: list[Ints] = [np.zeros((0, len(Field)), np.int64)]
        self._first_boxes: dict[int, int] = {}  # by the id of a `BoxList`
        none = np.zeros(0, np.int32)
        shared = self._global() if len(addresses) <= LONG_RUN else self._needed()
        parts = [
            Rows(none, none, none, none, none, none.astype(np.int64)),
            *(rows for rows, _ in shared),
            *self._local(),
        ]
        self.fields = np.ascontiguousarray(np.concatenate(self._fields).T)
        self.rows = Rows.join(*parts)

    @cached_property
    def numbers(self) -> dict[tuple[Task, CoreId], int]:
        return {(record.task, record.core): number for number, record in enumerate(self.records)}

    @cached_property
    def has_ended(self) -> bool:
        """Whether every core ran to its end."""
        return all(record.whole for record in self.records)

    def having(self, *types: type[Command]) -> Ints:
        """The records whose paths have a command of one of these types."""
        return self.records_where(lambda analysis: analysis.path.has(*types))

    def records_where(self, test: Callable[[PathAnalysis], object]) -> Ints:
        return np.flatnonzero(np.array([bool(test(analysis)) for analysis in self.analyses], bool)[self.analysis])

    def alike_blocks(self, records: Ints) -> list[Ints]:
        """The blocks of these records, grouped by the paths of their cores. A group has a row of records for each."""
        alike: dict[tuple[tuple[int, PathAnalysis], ...], list[int]] = {}
        blocks = distinct(self.block[records])
        for first, stop in zip(*(self._block_bounds[at].tolist() for at in (blocks, blocks + 1)), strict=True):
            cores = tuple([(record.core.slot, record.analysis) for record in self.records[first:stop]])
            alike.setdefault(cores, []).append(first)
        return [np.add.outer(firsts, np.arange(len(cores))) for cores, firsts in alike.items()]

    def _rows(self, accessed: AccessBoxes, records: Ints, bases: Ints) -> Rows:
        """`bases` has a row for each record, with the address that each of its accesses is relative to."""
        known = accessed.known
        if id(known) not in self._first_boxes:
            self._first_boxes[id(known)] = len(self.boxes)
            self.boxes += known.boxes
            self._fields.append(known.fields)
        numbers = accessed.box_index + np.int32(self._first_boxes[id(known)])
        columns = numbers, accessed.position, accessed.done, accessed.slot
        box_index, position, done, slot = (column[None].repeat(len(records), 0).ravel() for column in columns)
        bases += known.fields[:, Field.START][accessed.box_index]
        return Rows(records.astype(np.int32).repeat(len(numbers)), box_index, position, done, slot, bases.ravel())

    def resolve(self, addresses: Ints) -> Ints:
        """Gives the same address to the same byte, through whichever buffer it was reached."""
        if not self._has_aliases:
            return addresses
        origins: Ints = self.origins[addresses >> BUFFER_BITS]
        return origins + (addresses & OFFSET_MASK)

    def _global(self) -> Iterator[tuple[Rows, BoxList]]:
        """The rows of global memory, some at a time, with the list of their boxes. Earlier cores come first."""
        for number, alike in grouped(self.analysis):
            accessed, alike = self.analyses[number].gm, alike[self.began[alike].argsort(kind="stable")]
            step = max(1, PART_ROWS // max(1, len(accessed.slot)))
            for records in (alike[first : first + step] for first in range(0, len(alike), step)):
                bases = self.resolve(self.addresses[self.offset[records, None] + accessed.slot])
                rows = self._rows(accessed, records, bases)
                yield self._with_indexed(rows, records, accessed.known), accessed.known

    def _needed(self) -> Iterator[tuple[Rows, BoxList]]:
        """Like `_global`, with few reads by the tasks that neither write a buffer nor meet a rival in it.

        Such a read can only meet unwritten bytes, and only if the earliest read of the same bytes does too.
        """
        used, written = [], []
        for rows, known in self._global():
            keys = self._buffer_and_task(rows)
            used.append(distinct(keys))
            written.append(distinct(keys[self._own_field(Field.WRITES, rows, known) > 0]))
        keys = distinct(joined(used))
        buffer, task, writes = keys >> 32, keys & 0xFFFFFFFF, among(keys, joined(written))
        may_conflict = writes | self.tasks.contended(buffer, task, writes)
        for (rows, known), own in zip(self._global(), used, strict=True):
            conflicting = may_conflict[keys.searchsorted(own)]
            if conflicting.all():
                yield rows, known
            elif conflicting.any() or self.is_undefined[own >> 32].any():
                buffer, is_contested = rows.start >> BUFFER_BITS, np.zeros(self.first_local, bool)
                is_contested[own[conflicting] >> 32] = True
                kept = is_contested.take(buffer)
                kept[kept] = among(self._buffer_and_task(rows.select(kept)), own[conflicting])
                reads = np.flatnonzero(~kept & self.is_undefined.take(buffer))
                reads = reads[rows.start[reads].argsort(kind="stable")]
                kept[reads[heads(rows.start[reads], rows.box_index[reads])]] = True
                yield rows.select(kept), known

    def _buffer_and_task(self, rows: Rows) -> Ints:
        return rows.start >> BUFFER_BITS << 32 | self.task.take(rows.record)

    def _own_field(self, field: Field, rows: Rows, known: BoxList) -> Ints:
        """Like `field`, while the table is being built."""
        return known.fields[:, field].take(rows.box_index - self._first_boxes[id(known)])

    def _local(self) -> Iterator[Rows]:
        number = self.first_local
        for blocks in self.alike_blocks(self.records_where(lambda analysis: analysis.remote)):
            cores = [self.records[record] for record in blocks[0]]
            remote = [access for core in cores for access in core.analysis.remote]
            buffers = {key: index for index, key in enumerate(sorted({(a.owner, a.space) for a in remote}))}
            for records, core in zip(blocks.T, cores, strict=True):
                slot = core.core.slot
                spans = frozenset((access.space, *span(access.footprint)) for access in remote if access.owner == slot)
                accessed = _reached(core.analysis, spans)
                keys = ((slot if a.owner is None else a.owner, a.space) for _, a, _ in accessed.known.boxes)
                buffer = ints(buffers.get(key, 0) for key in keys)[accessed.box_index] + number
                bases = (np.arange(len(blocks))[:, None] * len(buffers) + buffer) << BUFFER_BITS
                yield self._rows(accessed._replace(slot=np.full_like(accessed.slot, -1)), records, bases)
            number += len(blocks) * len(buffers)

    @cached_property
    def users(self) -> dict[int, Ints]:
        """The records that have an address in each global buffer."""
        keys, stops = [], np.append(self.offset[1:], len(self.addresses))
        for start in range(0, len(self.addresses), PART_ROWS):
            buffers = self.resolve(self.addresses[start : start + PART_ROWS]) >> BUFFER_BITS
            records = np.arange(len(stops)).repeat(np.diff(np.clip(stops - start, 0, len(buffers)), prepend=0))
            keys.append(distinct(buffers << 32 | records))
        pairs = distinct(joined(keys))
        return {buffer: pairs[rows] & 0xFFFFFFFF for buffer, rows in grouped(pairs >> 32)}

    def entries(self, rows: Rows) -> Ints:
        """The rows' indices in `addresses`, or -1 for local buffers."""
        return np.where(rows.slot < 0, -1, self.offset[rows.record] + rows.slot)

    @cached_property
    def _equal_stores(self) -> tuple[Ints, Ints]:
        pairs = [(r.offset + slot, n) for r in self.records if r.equal_stores for slot, n in r.equal_stores.items()]
        entries, numbers = np.array([*sorted(pairs), (len(self.addresses), 0)]).T
        return entries, numbers

    def equal_stores(self, rows: Rows) -> Ints:
        """For each row, its number in `Trace.equal_stores`, or 0."""
        entries, numbers = self._equal_stores
        if len(entries) == 1:
            return np.zeros(len(rows.record), np.int64)
        own = self.entries(rows)
        index = np.searchsorted(entries, own)
        return np.where(entries[index] == own, numbers[index], 0)

    def copies_itself(self, rows: Rows) -> Mask:
        """Stores of a transfer whose source is its destination, as on the root of a broadcast."""
        found: Mask = self.flag(Field.COPY, rows) & (rows.slot > 0)
        entries = self.entries(rows.select(found))
        found[found] = self.addresses[entries] == self.addresses[entries - 1]
        return found

    def homes(self, rows: Rows) -> Ints:
        """The device that holds the memory of each row. Slices of one host array are copied to several."""
        devices = np.zeros(self.first_local, np.int64)
        devices[list(self.buffers)] = [buffer.device for buffer in self.buffers.values()]
        return np.take(devices, self.addresses[self.entries(rows)] >> BUFFER_BITS)

    def _with_indexed(self, rows: Rows, records: Ints, known: BoxList) -> Rows:
        """Repeats the row of a gather or a scatter for each of its addresses."""
        own = map(self.records.__getitem__, records.tolist())
        indexed = {r.offset + slot: found for r in own if r.indexed for slot, found in r.indexed.items()}
        if not indexed:
            return rows
        entries = self.entries(rows)
        many = np.isin(entries, ints(indexed))
        addresses = [np.asarray(indexed[entry], np.int64) for entry in entries[many].tolist()]
        counts = np.ones(len(entries), np.int64)
        counts[many] = ints(map(len, addresses))
        rows = rows.select(np.repeat(np.arange(len(entries)), counts))
        many = np.repeat(many, counts)
        rows.start[many] = self.resolve(joined(addresses)) + self._own_field(Field.START, rows, known)[many]
        return rows

    def as_lines(self, rows: Rows, cached: Mask) -> Rows:
        """The rows, with those marked `cached` grown to the cache lines that they lie in."""
        boxes = distinct(rows.box_index[cached])
        box_index = np.where(cached, len(self.boxes) + np.searchsorted(boxes, rows.box_index), rows.box_index)
        self.boxes += [self.boxes[number]._replace(box=Box(0, CACHE_LINE)) for number in boxes.tolist()]
        lines = self.fields[:, boxes]
        lines[[Field.EXTENT, Field.LENGTH]] = CACHE_LINE
        lines[[Field.PITCH, Field.ATOMIC]] = 0
        lines[Field.CACHED] = 1
        self.fields = np.hstack([self.fields, lines])
        return rows._replace(
            box_index=box_index, start=np.where(cached, rows.start // CACHE_LINE * CACHE_LINE, rows.start)
        )

    def field(self, field: Field, rows: Rows) -> Ints:
        values: Ints = self.fields[field].take(rows.box_index)
        return values

    def flag(self, field: Field, rows: Rows) -> Mask:
        values: Mask = (self.fields[field] != 0).take(rows.box_index)
        return values

    def sites(self, rows: Rows) -> Ints:
        """A small number for the instruction of each row."""
        boxes, numbers = distinct(rows.box_index), dict[int, int]()
        sites = ints(
            numbers.setdefault(id(self.boxes[box_index].command.site), len(numbers)) for box_index in boxes.tolist()
        )
        return sites[np.searchsorted(boxes, rows.box_index)]

    def sites_at(self, record: Ints, position: Ints) -> Ints:
        """Like `sites`, for steps."""
        numbers, found = dict[int, int](), np.zeros(len(record), np.int64)
        for analysis, rows in self.by_path(record):
            found[rows] = analysis.path.column(
                lambda step: numbers.setdefault(id(step.site), len(numbers)), position[rows]
            )
        return found

    def begins(self, rows: Rows) -> Points:
        return Points(rows.record, self.field(Field.BEGINS, rows), rows.position)

    def ends(self, rows: Rows) -> Points:
        return Points(rows.record, self.field(Field.ENDS, rows), rows.done)

    def by_path(self, records: Ints) -> Iterator[tuple[PathAnalysis, Ints]]:
        for number, rows in grouped(self.analysis[records]):
            yield self.analyses[number], rows
