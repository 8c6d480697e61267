"""Finds the accesses that touch the same bytes.

Comparing exact footprints is costly, so cheap filters come first: by buffer, by task, by span and by column. Each drops
the accesses that cannot conflict, and splits the rest into smaller groups.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np

from ptolab.ordering.access_boxes import Field
from ptolab.ordering.access_table import AccessTable, Rows
from ptolab.ordering.arrays import Ints, Mask, distinct, heads, ranges
from ptolab.ordering.cells import PART_ROWS, Cells, merged_parts, nearest
from ptolab.ordering.event_edges import meets_other_blocks
from ptolab.ordering.folding import folded_runs
from ptolab.trace import BUFFER_BITS, OFFSET_MASK, Box, Command
from ptolab.trace import commands as c

# The manner of an access. Each kind of atomic update, and each set of equal stores, has a number of its own.
READ, WRITE = 0, -1
STAND_INS = 3  # this many cores that run one op cannot all be in one block


def _clumps(group: Ints, start: Ints, end: Ints) -> tuple[Ints, Mask]:
    """Sorts intervals, and marks each that overlaps none before it in its group."""
    floor = group.astype(np.int64) << BUFFER_BITS
    start = floor + start
    order = np.argsort(start, kind="stable")
    head = np.ones(len(order), bool)
    head[1:] = start[order[1:]] >= np.maximum.accumulate((floor + end)[order])[:-1]
    return order, head


def _by_task(table: AccessTable, rows: Rows, group: Ints) -> tuple[Rows, Ints]:
    """Gives a task's accesses a group of their own where the task graph keeps all other tasks out of their way."""
    task = table.task[rows.record]
    key = group.astype(np.int64) << 32 | task
    stretch = heads(key)  # a block mostly stays in one buffer for a while, so there is less to sort
    keys = distinct(key[stretch])
    which = np.searchsorted(keys, key[stretch])[np.cumsum(stretch) - 1]
    writes = np.zeros(len(keys), bool)
    writes[which[table.flag(Field.WRITES, rows)]] = True
    place = keys >> 32
    contended = table.tasks.contended(place, keys & 0xFFFFFFFF, writes)
    fresh = np.where(contended, len(keys) + np.cumsum(heads(place)), np.arange(len(keys)))
    keep = (contended | writes)[which]
    return rows.select(keep), fresh[which[keep]]


def _sieve(table: AccessTable, rows: Rows, group: Ints, start: Ints, end: Ints) -> tuple[Rows, Ints]:
    """Splits groups into clumps of overlapping intervals, and keeps those in which a conflict is possible."""
    if not len(group):
        return rows, group
    order, head = _clumps(group, start, end)
    crowded = ~(head & np.append(head[1:], True))
    rows, head = rows.select(order[crowded]), head[crowded]
    firsts = np.flatnonzero(head)
    clump = np.cumsum(head) - 1
    if not len(firsts):
        return rows, clump
    root = np.where(table.flag(Field.CACHED, rows), 0, table.field(Field.ROOT, rows))
    by_auto_sync = (root > 0) & (root == root[firsts][clump]) & (rows.record == rows.record[firsts][clump])
    harmless = np.logical_and.reduceat(by_auto_sync, firsts)
    harmless |= ~np.logical_or.reduceat(table.flag(Field.WRITES, rows), firsts)
    atomic = table.field(Field.ATOMIC, rows)
    harmless |= np.logical_and.reduceat((atomic > 0) & (atomic == atomic[firsts][clump]), firsts)
    keep = ~harmless[clump]
    return rows.select(keep), clump[keep]


def _by_span(table: AccessTable, rows: Rows, group: Ints) -> tuple[Rows, Ints]:
    start = rows.start & OFFSET_MASK
    return _sieve(table, rows, group, start, start + table.field(Field.EXTENT, rows))


def _by_column(table: AccessTable, rows: Rows, clump: Ints) -> tuple[Rows, Ints]:
    """Tiles side by side in a matrix have spans that overlap. Folded at the matrix's pitch, they come apart."""
    head = heads(clump)
    firsts, clump = np.flatnonzero(head), np.cumsum(head) - 1
    pitch = np.maximum(np.gcd.reduceat(table.field(Field.PITCH, rows), firsts), 1)[clump]
    column = (rows.start - rows.start[firsts][clump]) % pitch
    end = column + table.field(Field.LENGTH, rows)
    wraps = np.logical_or.reduceat(end > pitch, firsts)[clump]
    return _sieve(table, rows, clump, np.where(wraps, 0, column), np.where(wraps, 1, end))


def exact_cells(table: AccessTable, rows: Rows, clump: Ints, only_first: bool = False) -> Iterator[tuple[Ints, Ints]]:
    """(row, cell) pairs, some cells at a time. Rows of one clump overlap exactly if they share a cell.

    With `only_first`, a row is left out if an earlier one covers just the same bytes.
    """
    boxes: dict[Box, int] = {}
    shape = np.zeros(len(table.boxes), np.int64)
    used = np.flatnonzero(np.bincount(rows.box_index))
    shape[used] = [boxes.setdefault(Box(0, *table.boxes[index].box[1:]), len(boxes)) for index in used.tolist()]
    start = (clump.astype(np.int64) << BUFFER_BITS) + (rows.start & OFFSET_MASK)
    shapes = shape.astype(np.min_scalar_type(len(boxes))).take(rows.box_index)
    order = np.lexsort((shapes, start))
    start, shapes = start[order], shapes[order]
    regions = np.flatnonzero(heads(start, shapes))
    start, shapes = start[regions], shapes[regions]
    uses = np.ones(len(regions), np.int64) if only_first else np.diff(regions, append=len(order))
    for region, cell in Cells(*folded_runs(list(boxes), shapes, start)).parts(uses):
        pair, index = ranges(regions[region], uses[region])
        yield order[index], cell[pair]


class _Pairing:
    """Pairs rows that are sorted by time.

    Where many cores meet on the same bytes, most pairs say the same. Only the task graph can order the accesses of a
    block that signals no other, so a few such blocks stand in for the rest of their task.
    """

    def __init__(self, table: AccessTable, rows: Rows) -> None:
        self._table, self._rows = table, rows
        atomic, equal = table.field(Field.ATOMIC, rows), table.equal_stores(rows)
        # A copy onto itself changes no byte, so like a read it only conflicts with what does.
        plain = np.where(table.flag(Field.WRITES, rows) & ~table.copies_itself(rows), WRITE, READ)
        self._manner = np.where(atomic > 0, atomic, np.where(equal > 0, WRITE - equal, plain))
        is_async = rows.done != rows.position
        self._thread = rows.record.astype(np.int64) << 4 | table.field(Field.ENDS, rows) << 1 | is_async

    def _kin(self, signal: type[Command]) -> Ints:
        """Equal for the rows of one op on one thread, and in all of a task's blocks that have no such signal."""
        table, rows = self._table, self._rows
        signalling = np.array([a.path.has(signal) or a.path.mask(meets_other_blocks).any() for a in table.analyses])
        is_linked = np.isin(table.block, table.block[signalling[table.analysis]])[rows.record]
        group = np.where(is_linked | table.flag(Field.CACHED, rows), self._thread, -1 - table.task[rows.record])
        return group << 24 | table.sites(rows)

    @cached_property
    def _kin_as_earlier(self) -> Ints:
        return self._kin(c.Notify)

    @cached_property
    def _kin_as_later(self) -> Ints:
        return self._kin(c.Poll)

    def of_part(self, row: Ints, cell: Ints) -> tuple[Ints, Ints]:
        """Pairs each access with those of the phase before it: one write, or a stretch of one manner."""
        count = len(self._thread)
        cell, row = np.divmod(np.sort(cell * count + row), count)
        manner, thread = self._manner[row], self._thread[row]
        head = heads(cell, manner) | (manner == WRITE)
        phase = np.cumsum(head) - 1
        # Of a thread's accesses in a phase, the last ends last and the first starts first.
        order = np.lexsort((thread, phase))
        first = heads(phase[order], thread[order])
        openers, closers = order[first], order[np.roll(first, -1)]
        openers = openers[~heads(cell)[head][phase[openers]]]
        if np.bincount(phase[closers])[phase[openers] - 1].sum() > 2 * max(len(row), PART_ROWS):
            closers = closers[_stand_ins(phase[closers], self._kin_as_earlier[row[closers]])]
            openers = openers[_stand_ins(phase[openers], self._kin_as_later[row[openers]])]
        counts, before = np.bincount(phase[closers]), phase[openers] - 1
        opener, closer = ranges((np.cumsum(counts) - counts)[before], counts[before])
        return np.divmod(distinct(row[closers[closer]] * count + row[openers[opener]]), count)

    def merged(self, *parts: tuple[Ints, Ints]) -> tuple[Ints, Ints]:
        earlier, later = (np.concatenate(column) for column in zip(*parts, strict=True))
        record, block = self._rows.record, self._table.block
        in_one_block = block[record[earlier]] == block[record[later]]
        kin = self._kin_as_earlier[earlier]
        kin[in_one_block] = self._thread[earlier[in_one_block]] << 24 | kin[in_one_block] & 0xFFFFFF
        kept = nearest(earlier, later, kin)
        return earlier[kept], later[kept]


def _stand_ins(phase: Ints, kin: Ints) -> Ints:
    """The indices of the first few of each kin in each phase, in the order of the phases."""
    order = np.lexsort((kin, phase))
    index = np.arange(len(order))
    first = np.maximum.accumulate(np.where(heads(phase[order], kin[order]), index, 0))
    return order[index - first < STAND_INS]


def conflicts(table: AccessTable, rows: Rows, by_time: Callable[[Rows], Ints]) -> tuple[Rows, Rows]:
    """Pairs of conflicting accesses such that, if they are all ordered, so is every other pair.

    `by_time` sorts rows, and must never put an access before one that happens before it.
    The first of each pair is the earlier by it.
    """
    buffer = rows.start >> BUFFER_BITS
    written = np.zeros(int(buffer.max(initial=0)) + 1, bool)
    written[buffer[table.flag(Field.WRITES, rows)]] = True
    written[0] = False  # where refused accesses lie
    rows, group = rows.select(written[buffer]), buffer[written[buffer]]
    if table.tasks.count > 1 and len(group):
        rows, group = _by_task(table, rows, group)
    rows, group = _by_span(table, rows, group)
    if table.flag(Field.PITCH, rows).any():
        rows, group = _by_span(table, *_by_column(table, rows, group))
    if not len(group):
        return rows, rows
    order = by_time(rows)
    equal = table.equal_stores(rows)[order]
    if not equal.any():
        return _paired(table, rows.select(order), group[order])
    # Equal stores are sorted together, at the place of the first. A read has to follow only one of them, so it does not
    # imply that the next write follows them all. The writes are therefore also paired without the reads.
    _, first, inverse = np.unique(equal, return_index=True, return_inverse=True)
    order = order[np.argsort(np.where(equal > 0, first[inverse], np.arange(len(order))), kind="stable")]
    writes = order[table.flag(Field.WRITES, rows)[order]]
    pairs, more = (_paired(table, rows.select(which), group[which]) for which in (order, writes))
    follows = table.equal_stores(more[0]) > 0
    earlier, later = (Rows.join(a, b.select(follows)) for a, b in zip(pairs, more, strict=True))
    return earlier, later


def _paired(table: AccessTable, rows: Rows, group: Ints) -> tuple[Rows, Rows]:
    pairing = _Pairing(table, rows)
    earlier, later = merged_parts((pairing.of_part(*part) for part in exact_cells(table, rows, group)), pairing.merged)
    apart = (rows.record[earlier] != rows.record[later]) | (rows.position[earlier] != rows.position[later])
    return rows.select(earlier[apart]), rows.select(later[apart])
