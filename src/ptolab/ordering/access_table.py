"""The log of a run's accesses to memory that several cores can reach, as columns."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ptolab.ordering.arrays import Ints, Mask, distinct, grouped, ints, joined
from ptolab.ordering.path_analysis import AccessBox, AccessBoxes, CoreTrace, Field, PathAnalysis, per_path
from ptolab.target import CACHE_LINE, Target
from ptolab.trace import BUFFER_BITS, OFFSET_MASK, Access, Box, BufferInfo, CoreId, Task
from ptolab.trace.footprint import span


class Points(NamedTuple):
    """Places in the run. A `record` past the last real one is a hub, at which many edges meet."""

    record: Ints
    chain: Ints
    position: Ints

    def select(self, which: Ints | Mask) -> Points:
        return Points(self.record[which], self.chain[which], self.position[which])


class Rows(NamedTuple):
    """One row for each box that is accessed. `start` is its first byte: a buffer's number and an offset."""

    record: Ints
    kind: Ints
    position: Ints
    done: Ints
    slot: Ints
    start: Ints

    def select(self, which: Ints | Mask) -> Rows:
        return Rows(*(column[which] for column in self))


@per_path
def _reached(route: PathAnalysis, spans: frozenset[tuple[str, int, int]]) -> AccessBoxes:
    """A core's accesses to another's buffers, and to the spans of its own that another reaches into."""

    def is_shared(touch: Access) -> bool:
        low, high = span(touch.footprint)
        meets = (space == touch.space and start < high and low < end for space, start, end in spans)
        return touch.owner is not None or any(meets)

    return route.pieces([list(filter(is_shared, step.local)) for step in route.path.commands])


class AccessTable:
    """The local buffers of a cluster whose cores write into each other are numbered after the global ones."""

    def __init__(
        self, blocks: Sequence[Sequence[CoreTrace]], addresses: Ints, buffers: Mapping[int, BufferInfo], target: Target
    ) -> None:
        self.records = [record for block in blocks for record in block]
        self.addresses = addresses
        self.buffers = buffers
        self.target = target
        self.first_local = max(buffers, default=0) + 1
        self.origins = np.zeros(self.first_local, np.int64)
        self.origins[list(buffers)] = [buffer.origin for buffer in buffers.values()]
        self.task = ints(record.task.number for record in self.records)
        routes: dict[PathAnalysis, int] = {}
        self.route = ints(routes.setdefault(record.route, len(routes)) for record in self.records)
        self.routes = list(routes)
        self.offset = ints(record.offset for record in self.records)
        self.kinds: list[AccessBox] = []
        self._fields = [np.zeros((0, len(Field)), np.int64)]
        none = np.zeros(0, np.int32)
        parts = [Rows(none, none, none, none, none, none.astype(np.int64)), *self._global(), *self._local(blocks)]
        self.fields = np.ascontiguousarray(np.concatenate(self._fields).T)
        self.rows = self._with_indexed(Rows(*(np.concatenate(column) for column in zip(*parts, strict=True))))

    @cached_property
    def numbers(self) -> dict[tuple[Task, CoreId], int]:
        return {(record.task, record.core): number for number, record in enumerate(self.records)}

    def _rows(self, pieces: AccessBoxes, records: Ints, bases: Ints) -> Rows:
        """`bases` has a row for each record, with the address that each of its accesses is relative to."""
        numbers = pieces.kind + np.int32(len(self.kinds))
        self.kinds += pieces.kinds
        self._fields.append(pieces.fields.astype(np.int64, copy=False))
        columns = numbers, pieces.position, pieces.done, pieces.slot
        kind, position, done, slot = (np.tile(column, len(records)) for column in columns)
        start = bases + pieces.fields[:, Field.START][pieces.kind]
        return Rows(np.repeat(records.astype(np.int32), len(pieces.kind)), kind, position, done, slot, start.ravel())

    def resolve(self, addresses: Ints) -> Ints:
        """Gives the same address to the same byte, through whichever buffer it was reached."""
        origins: Ints = self.origins[addresses >> BUFFER_BITS]
        return origins + (addresses & OFFSET_MASK)

    def _global(self) -> Iterator[Rows]:
        for number, records in grouped(self.route):
            pieces = self.routes[number].gm
            yield self._rows(pieces, records, self.resolve(self.addresses[self.offset[records, None] + pieces.slot]))

    def _local(self, blocks: Sequence[Sequence[CoreTrace]]) -> Iterator[Rows]:
        if not any(route.remote for route in self.routes):
            return
        alike: dict[tuple[tuple[int, PathAnalysis], ...], list[int]] = {}
        first = 0
        for block in blocks:
            if any(record.route.remote for record in block):
                alike.setdefault(tuple((record.core.slot, record.route) for record in block), []).append(first)
            first += len(block)
        number = self.first_local
        for cores, firsts in alike.items():
            remote = [touch for _, route in cores for touch in route.remote]
            shared = sorted({(touch.owner, touch.space) for touch in remote})
            for index, (slot, route) in enumerate(cores):
                pieces = _reached(route, frozenset((t.space, *span(t.footprint)) for t in remote if t.owner == slot))
                owners = ((slot if touch.owner is None else touch.owner, touch.space) for _, touch, _ in pieces.kinds)
                buffer = ints(map(shared.index, owners))[pieces.kind] + number
                bases = (np.arange(len(firsts))[:, None] * len(shared) + buffer) << BUFFER_BITS
                yield self._rows(pieces._replace(slot=np.full_like(pieces.slot, -1)), ints(firsts) + index, bases)
            number += len(firsts) * len(shared)

    def entries(self, rows: Rows) -> Ints:
        """The rows' indices in `addresses`, or -1 for local buffers."""
        return np.where(rows.slot < 0, -1, self.offset[rows.record] + rows.slot)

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
        rows.start[many] = self.resolve(joined(addresses)) + self.fields[Field.START][rows.kind[many]]
        return rows

    def as_lines(self, rows: Rows, cached: Mask) -> Rows:
        """The rows, with those marked `cached` grown to the cache lines that they lie in."""
        kinds = distinct(rows.kind[cached])
        kind = np.where(cached, len(self.kinds) + np.searchsorted(kinds, rows.kind), rows.kind)
        self.kinds += [self.kinds[number]._replace(box=Box(0, CACHE_LINE)) for number in kinds.tolist()]
        lines = self.fields[:, kinds]
        lines[[Field.EXTENT, Field.LENGTH]] = CACHE_LINE
        lines[[Field.PITCH, Field.ATOMIC]] = 0
        lines[Field.CACHED] = 1
        self.fields = np.hstack([self.fields, lines])
        return rows._replace(kind=kind, start=rows.start - rows.start % CACHE_LINE * cached)

    def field(self, field: Field, rows: Rows) -> Ints:
        values: Ints = self.fields[field][rows.kind]
        return values

    def flag(self, field: Field, rows: Rows) -> Mask:
        values: Mask = (self.fields[field] != 0)[rows.kind]
        return values

    def sites(self, rows: Rows) -> Ints:
        """A small number for the instruction of each row."""
        kinds, numbers = distinct(rows.kind), dict[int, int]()
        sites = ints(numbers.setdefault(id(self.kinds[kind].step.site), len(numbers)) for kind in kinds.tolist())
        return sites[np.searchsorted(kinds, rows.kind)]

    def begins(self, rows: Rows) -> Points:
        return Points(rows.record, self.field(Field.BEGINS, rows), rows.position)

    def ends(self, rows: Rows) -> Points:
        return Points(rows.record, self.field(Field.ENDS, rows), rows.done)

    def by_path(self, records: Ints) -> Iterator[tuple[PathAnalysis, Ints]]:
        for number, rows in grouped(self.route[records]):
            yield self.routes[number], rows
