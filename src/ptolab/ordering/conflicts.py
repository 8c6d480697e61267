"""Finds the accesses that touch the same bytes.

Comparing exact footprints is costly, so cheap filters come first: by buffer, by task, by span and by column. Each drops
the accesses that cannot conflict, and splits the rest into smaller groups.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ptolab.ordering.access_table import AccessTable, Rows
from ptolab.ordering.arrays import Ints, Mask, cells, distinct, heads, ranges, runs
from ptolab.ordering.path_analysis import Field
from ptolab.ordering.task_order import TaskOrder
from ptolab.trace import BUFFER_BITS, OFFSET_MASK, Box

READ, ADD, WRITE = range(3)


def _clumps(group: Ints, start: Ints, end: Ints) -> tuple[Ints, Mask]:
    """Sorts intervals, and marks each that overlaps none before it in its group."""
    floor = group.astype(np.int64) << BUFFER_BITS
    start = floor + start
    order = np.argsort(start, kind="stable")
    head = np.ones(len(order), bool)
    head[1:] = start[order[1:]] >= np.maximum.accumulate((floor + end)[order])[:-1]
    return order, head


def _by_task(table: AccessTable, rows: Rows, group: Ints, tasks: TaskOrder) -> tuple[Rows, Ints]:
    """Gives a task's accesses a group of their own where the task graph keeps all other tasks out of their way."""
    task = table.task[rows.record]
    key = group.astype(np.int64) << 32 | task
    stretch = heads(key)  # a block mostly stays in one buffer for a while, so there is less to sort
    keys = distinct(key[stretch])
    which = np.searchsorted(keys, key[stretch])[np.cumsum(stretch) - 1]
    writes = np.zeros(len(keys), bool)
    writes[which[table.flag(Field.WRITES, rows)]] = True
    place = keys >> 32
    contended = tasks.contended(place, keys & 0xFFFFFFFF, writes)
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
    harmless |= np.logical_and.reduceat(table.flag(Field.ATOMIC, rows), firsts)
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


def exact_cells(table: AccessTable, rows: Rows, clump: Ints, only_first: bool = False) -> tuple[Ints, Ints]:
    """(row, cell) pairs. Rows of one clump overlap exactly if they share a cell.

    With `only_first`, a row is left out if an earlier one covers just the same bytes.
    """
    boxes: dict[Box, int] = {}
    shape = np.zeros(len(table.boxes), np.int64)
    kinds = np.flatnonzero(np.bincount(rows.box_index))
    shape[kinds] = [boxes.setdefault(Box(0, *table.boxes[kind].box[1:]), len(boxes)) for kind in kinds.tolist()]
    start = (clump.astype(np.int64) << BUFFER_BITS) + (rows.start & OFFSET_MASK)
    order = np.lexsort((shape[rows.box_index], start))
    start, shapes = start[order], shape[rows.box_index[order]]
    regions = np.flatnonzero(heads(start, shapes))
    start, shapes = start[regions], shapes[regions]
    box, low, high = runs(list(boxes))
    counts = np.bincount(box)
    owner, run = ranges((np.cumsum(counts) - counts)[shapes], counts[shapes])
    region, cell = cells(owner, start[owner] + low[run], start[owner] + high[run])
    if only_first:
        return order[regions[region]], cell
    pair, index = ranges(regions[region], np.diff(regions, append=len(order))[region])
    return order[index], cell[pair]


def _phases(cell: Ints, manner: Ints, thread: Ints) -> tuple[Ints, Ints]:
    """Pairs each access with those of the phase before it: one write, or a stretch of reads, or of atomic adds."""
    head = heads(cell, manner) | (manner == WRITE)
    phase = np.cumsum(head) - 1
    # Of a thread's accesses in a phase, the last ends last and the first starts first.
    order = np.lexsort((thread, phase))
    first = heads(phase[order], thread[order])
    openers, closers = order[first], order[np.append(first[1:], True)]
    counts = np.bincount(phase[closers])
    openers = openers[~heads(cell)[head][phase[openers]]]
    before = phase[openers] - 1
    owner, index = ranges((np.cumsum(counts) - counts)[before], counts[before])
    return closers[index], openers[owner]


def conflicts(table: AccessTable, rows: Rows, tasks: TaskOrder, times: Callable[[Rows], Ints]) -> tuple[Rows, Rows]:
    """Pairs of conflicting accesses such that, if they are all ordered, so is every other pair.

    `times` must never put an access before one that happens before it. The first of each pair is the earlier by it.
    """
    buffer = rows.start >> BUFFER_BITS
    written = np.zeros(int(buffer.max(initial=0)) + 1, bool)
    written[buffer[table.flag(Field.WRITES, rows)]] = True
    written[0] = False  # where refused accesses lie
    rows, group = rows.select(written[buffer]), buffer[written[buffer]]
    several = len(tasks.tasks) > 1
    if several and len(group):
        rows, group = _by_task(table, rows, group, tasks)
    rows, group = _by_span(table, rows, group)
    if table.flag(Field.PITCH, rows).any():
        rows, group = _by_span(table, *_by_column(table, rows, group))
    if not len(group):
        return rows, rows
    order = np.lexsort((rows.position, rows.record, times(rows)))
    rows = rows.select(order)
    row, cell = exact_cells(table, rows, group[order])
    key = np.sort(cell * len(order) + row)
    cell, row = np.divmod(key, len(order))
    manner = np.where(table.flag(Field.ATOMIC, rows), ADD, np.where(table.flag(Field.WRITES, rows), WRITE, READ))
    thread = rows.record.astype(np.int64) << 4 | table.field(Field.ENDS, rows) << 1 | (rows.done != rows.position)
    earlier, later = _phases(cell, manner[row], thread[row])
    earlier, later = np.divmod(distinct(row[earlier] * len(order) + row[later]), len(order))
    apart = (rows.record[earlier] != rows.record[later]) | (rows.position[earlier] != rows.position[later])
    return rows.select(earlier[apart]), rows.select(later[apart])
