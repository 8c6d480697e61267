"""The log of a run's accesses to memory that several cores can reach, as columns."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ptolab.ordering.arrays import Ints, Mask, distinct, grouped, ints, joined
from ptolab.ordering.path_analysis import AccessBox, AccessBoxes, Field, PathAnalysis, TraceRecord, per_path
from ptolab.target import CACHE_LINE, Target
from ptolab.trace import BUFFER_BITS, OFFSET_MASK, Access, Box, BufferInfo, CoreId, Task
from ptolab.trace.footprint import span


class Points(NamedTuple):
    """Places in the run. A `record` past the last real one is a join node, at which many edges meet."""

    record: Ints
    thread: Ints
    position: Ints

    def select(self, which: Ints | Mask) -> Points:
        return Points(self.record[which], self.thread[which], self.position[which])


class Rows(NamedTuple):
    """One row for each box that is accessed. `start` is its first byte: a buffer's number and an offset."""

    record: Ints
    box_index: Ints
    position: Ints
    done: Ints
    slot: Ints
    start: Ints

    def select(self, which: Ints | Mask) -> Rows:
        return Rows(*(column[which] for column in self))

    @classmethod
    def join(cls, *parts: Rows) -> Rows:
        return cls(*(np.concatenate(column) for column in zip(*parts, strict=True)))


@per_path
def _reached(analysis: PathAnalysis, spans: frozenset[tuple[str, int, int]]) -> AccessBoxes:
    """A core's accesses to another's buffers, and to the spans of its own that another reaches into."""

    def is_shared(access: Access) -> bool:
        low, high = span(access.footprint)
        meets = (space == access.space and start < high and low < end for space, start, end in spans)
        return access.owner is not None or any(meets)

    return analysis.access_boxes([list(filter(is_shared, command.local)) for command in analysis.path.commands])


class AccessTable:
    """The local buffers of a cluster whose cores write into each other are numbered after the global ones."""

    def __init__(
        self,
        blocks: Sequence[Sequence[TraceRecord]],
        addresses: Ints,
        buffers: Mapping[int, BufferInfo],
        target: Target,
    ) -> None:
        self.records = [record for block in blocks for record in block]
        self.addresses = addresses
        self.buffers = buffers
        self.target = target
        self.first_local = max(buffers, default=0) + 1
        self.origins = np.zeros(self.first_local, np.int64)
        self.origins[list(buffers)] = [buffer.origin for buffer in buffers.values()]
        self.task = ints(record.task.number for record in self.records)
        self.block = np.arange(len(blocks)).repeat(ints(map(len, blocks)))
        analyses: dict[PathAnalysis, int] = {}
        self.analysis = ints(analyses.setdefault(record.analysis, len(analyses)) for record in self.records)
        self.analyses = list(analyses)
        self.offset = ints(record.offset for record in self.records)
        self.boxes: list[AccessBox] = []
        self._fields = [np.zeros((0, len(Field)), np.int64)]
        none = np.zeros(0, np.int32)
        parts = [Rows(none, none, none, none, none, none.astype(np.int64)), *self._global(), *self._local(blocks)]
        self.fields = np.ascontiguousarray(np.concatenate(self._fields).T)
        self.rows = self._with_indexed(Rows.join(*parts))

    @cached_property
    def numbers(self) -> dict[tuple[Task, CoreId], int]:
        return {(record.task, record.core): number for number, record in enumerate(self.records)}

    def _rows(self, access_boxes: AccessBoxes, records: Ints, bases: Ints) -> Rows:
        """`bases` has a row for each record, with the address that each of its accesses is relative to."""
        numbers = access_boxes.box_index + np.int32(len(self.boxes))
        self.boxes += access_boxes.boxes
        self._fields.append(access_boxes.fields.astype(np.int64, copy=False))
        columns = numbers, access_boxes.position, access_boxes.done, access_boxes.slot
        box_index, position, done, slot = (np.tile(column, len(records)) for column in columns)
        start = bases + access_boxes.fields[:, Field.START][access_boxes.box_index]
        return Rows(
            np.repeat(records.astype(np.int32), len(access_boxes.box_index)),
            box_index,
            position,
            done,
            slot,
            start.ravel(),
        )

    def resolve(self, addresses: Ints) -> Ints:
        """Gives the same address to the same byte, through whichever buffer it was reached."""
        origins: Ints = self.origins[addresses >> BUFFER_BITS]
        return origins + (addresses & OFFSET_MASK)

    def _global(self) -> Iterator[Rows]:
        for number, records in grouped(self.analysis):
            access_boxes = self.analyses[number].gm
            yield self._rows(
                access_boxes, records, self.resolve(self.addresses[self.offset[records, None] + access_boxes.slot])
            )

    def _local(self, blocks: Sequence[Sequence[TraceRecord]]) -> Iterator[Rows]:
        if not any(analysis.remote for analysis in self.analyses):
            return
        alike: dict[tuple[tuple[int, PathAnalysis], ...], list[int]] = {}
        first = 0
        for block in blocks:
            if any(record.analysis.remote for record in block):
                alike.setdefault(tuple((record.core.slot, record.analysis) for record in block), []).append(first)
            first += len(block)
        number = self.first_local
        for cores, firsts in alike.items():
            remote = [access for _, analysis in cores for access in analysis.remote]
            shared = sorted({(access.owner, access.space) for access in remote})
            for index, (slot, analysis) in enumerate(cores):
                access_boxes = _reached(
                    analysis, frozenset((t.space, *span(t.footprint)) for t in remote if t.owner == slot)
                )
                owners = (
                    (slot if access.owner is None else access.owner, access.space)
                    for _, access, _ in access_boxes.boxes
                )
                buffer = ints(map(shared.index, owners))[access_boxes.box_index] + number
                bases = (np.arange(len(firsts))[:, None] * len(shared) + buffer) << BUFFER_BITS
                yield self._rows(
                    access_boxes._replace(slot=np.full_like(access_boxes.slot, -1)), ints(firsts) + index, bases
                )
            number += len(firsts) * len(shared)

    def entries(self, rows: Rows) -> Ints:
        """The rows' indices in `addresses`, or -1 for local buffers."""
        return np.where(rows.slot < 0, -1, self.offset[rows.record] + rows.slot)

    @cached_property
    def _equal_stores(self) -> tuple[Ints, Ints]:
        pairs = [(r.offset + slot, number) for r in self.records for slot, number in r.equal_stores.items()]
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

    def _with_indexed(self, rows: Rows) -> Rows:
        """Repeats the row of a gather or a scatter for each of its addresses."""
        indexed = {r.offset + slot: found for r in self.records for slot, found in r.indexed.items()}
        if not indexed:
            return rows
        entries = self.entries(rows)
        many = np.isin(entries, ints(indexed))
        addresses = [np.asarray(indexed[entry], np.int64) for entry in entries[many].tolist()]
        counts = np.ones(len(entries), np.int64)
        counts[many] = ints(map(len, addresses))
        rows = rows.select(np.repeat(np.arange(len(entries)), counts))
        many = np.repeat(many, counts)
        rows.start[many] = self.resolve(joined(addresses)) + self.fields[Field.START][rows.box_index[many]]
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
        return rows._replace(box_index=box_index, start=rows.start - rows.start % CACHE_LINE * cached)

    def field(self, field: Field, rows: Rows) -> Ints:
        values: Ints = self.fields[field][rows.box_index]
        return values

    def flag(self, field: Field, rows: Rows) -> Mask:
        values: Mask = (self.fields[field] != 0)[rows.box_index]
        return values

    def sites(self, rows: Rows) -> Ints:
        """A small number for the instruction of each row."""
        boxes, numbers = distinct(rows.box_index), dict[int, int]()
        sites = ints(
            numbers.setdefault(id(self.boxes[box_index].command.site), len(numbers)) for box_index in boxes.tolist()
        )
        return sites[np.searchsorted(boxes, rows.box_index)]

    def begins(self, rows: Rows) -> Points:
        return Points(rows.record, self.field(Field.BEGINS, rows), rows.position)

    def ends(self, rows: Rows) -> Points:
        return Points(rows.record, self.field(Field.ENDS, rows), rows.done)

    def by_path(self, records: Ints) -> Iterator[tuple[PathAnalysis, Ints]]:
        for number, rows in grouped(self.analysis[records]):
            yield self.analyses[number], rows
