"""Faults of the scalar unit's data cache, which is private, writes back whole lines, and is snooped by nothing.

A cached access is stretched over the time that its line may stay in the cache: from the access that filled it to the
`dsb` after the flush that dropped it. What conflicts with it has to be ordered against that whole time.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from ptolab.checks.facts import Side, side_of, step_fact
from ptolab.checks.races_shared import Pairs, representatives
from ptolab.findings import Problem
from ptolab.findings.cache import LostWrite, StaleLine, UnflushedStore
from ptolab.findings.fixes import FlushCache, PublishStore
from ptolab.findings.problem import Fix
from ptolab.ordering.access_boxes import ATOMIC_SET, Field, access_boxes
from ptolab.ordering.access_table import AccessTable, Points, Rows
from ptolab.ordering.arrays import Ints, Mask, among, distinct, heads, joined
from ptolab.ordering.conflicts import conflicts
from ptolab.ordering.edges import ISSUE
from ptolab.ordering.happens_before import HappensBefore
from ptolab.ordering.vector_clocks import NEVER
from ptolab.target import CACHE_LINE
from ptolab.trace import BUFFER_BITS, Access, Command
from ptolab.trace import commands as c


def _flushed(command: Command) -> Sequence[Access]:
    """Signals flush their own lines."""
    return command.gm if isinstance(command, c.Flush | c.Notify | c.Poll) else ()


def _line_flushes(table: AccessTable, records: Ints) -> tuple[Ints, Ints, Ints]:
    """The record, line and position of each flush of one line."""
    columns: tuple[list[Ints], list[Ints], list[Ints]] = [], [], []
    for analysis, rows in table.by_path(records):
        flushes = access_boxes(analysis.path, _flushed)
        start = table.resolve(table.addresses[table.offset[records[rows], None] + flushes.slot])
        columns[0].append(np.repeat(records[rows], len(flushes.slot)))
        columns[1].append((start + flushes.known.fields[flushes.box_index, Field.START]).ravel() // CACHE_LINE)
        columns[2].append(np.tile(flushes.position, len(rows)))
    return joined(columns[0]), joined(columns[1]), joined(columns[2])


def _residence(table: AccessTable, rows: Rows) -> tuple[Ints, Ints]:
    """For cached accesses: the position at which the line was filled, and that by which it is back in memory."""
    lines = rows.start // CACHE_LINE
    others = table.rows.select(table.flag(Field.CACHED, table.rows))
    others = others.select(among(others.start // CACHE_LINE, lines))
    flushes = _line_flushes(table, distinct(rows.record))
    record = np.concatenate([rows.record, others.record, flushes[0]])
    lines = np.concatenate([lines, others.start // CACHE_LINE, flushes[1]])
    position = np.concatenate([rows.position, others.position, flushes[2]])
    order = np.lexsort((position, lines, record))
    record, lines, position = record[order], lines[order], position[order]
    is_flush = order >= len(order) - len(flushes[0])
    since, dropped = np.zeros(len(order), np.int64), np.zeros(len(order), np.int64)
    for analysis, own in table.by_path(record):
        whole = np.append(analysis.path.where(lambda command: isinstance(command, c.Flush) and not command.gm), NEVER)
        since[own] = np.searchsorted(whole, position[own])
        dropped[own] = whole[since[own]]
    head = heads(record, lines, since) | np.append(False, is_flush[:-1])
    stay = np.cumsum(head) - 1
    last = np.flatnonzero(np.append(head[1:], True))[stay]
    dropped = np.where(is_flush[last], position[last], dropped)
    for analysis, own in table.by_path(record):
        fences = np.append(analysis.path.of(c.Dsb), NEVER)
        dropped[own] = fences[np.searchsorted(fences, dropped[own])]
    back = np.argsort(order)[: len(rows.record)]
    return position[head][stay][back], dropped[back]


def _stretched(table: AccessTable, rows: Rows) -> tuple[Points, Points]:
    """Where the accesses begin and end, as far as memory is concerned."""
    begins, ends = table.begins(rows), table.ends(rows)
    cached = table.flag(Field.CACHED, rows)
    if not cached.any():
        return begins, ends
    filled, dropped = begins.position.copy(), ends.position.copy()
    filled[cached], dropped[cached] = _residence(table, rows.select(cached))
    return begins._replace(position=filled), Points(rows.record, np.where(cached, ISSUE, ends.thread), dropped)


def _through_one_cache(table: AccessTable, pairs: Pairs) -> Mask:
    cached = table.flag(Field.CACHED, pairs.first), table.flag(Field.CACHED, pairs.second)
    by_scalar_unit = [table.field(Field.BEGINS, rows) == ISSUE for rows in pairs]
    one: Mask = (pairs.first.record == pairs.second.record) & by_scalar_unit[0] & by_scalar_unit[1]
    return one | ~(cached[0] | cached[1])


def _in_turn(happens_before: HappensBefore, pairs: Pairs) -> Mask:
    """Whether the first of each pair is in memory before the second takes its copy."""
    table = happens_before.table
    ends, begins = _stretched(table, pairs.first)[1], _stretched(table, pairs.second)[0]
    roots = table.field(Field.ROOT, pairs.first), table.field(Field.ROOT, pairs.second)
    by_auto_sync: Mask = (ends.record == begins.record) & (roots[0] > 0) & (roots[0] == roots[1])
    return happens_before.precedes(ends, begins) | (by_auto_sync & (ends.position < begins.position))


def _stale_read(write: Side, read: Side, filled: int, unflushed: bool) -> Problem:
    places, accesses = (read.location, write.location), (read.fact, write.fact)
    if unflushed:
        fix = PublishStore(after=write.location)
        return UnflushedStore(kind="stale-cache", places=places, accesses=accesses, fix=fix)
    fill = step_fact(read.record, filled)
    return StaleLine(
        kind="stale-cache", places=places, accesses=accesses, fix=FlushCache(before=read.location), fill=fill
    )


def stale_reads(happens_before: HappensBefore, ordered: Pairs) -> Iterator[Problem]:
    table = happens_before.table
    reads = table.flag(Field.WRITES, ordered.first) & ~table.flag(Field.WRITES, ordered.second)
    pairs = ordered.select(reads & ~_through_one_cache(table, ordered))
    if pairs:
        pairs = pairs.select(~_in_turn(happens_before, pairs))
    if not pairs:
        return
    shown, counts = representatives(table, pairs)
    flushed = happens_before.precedes(_stretched(table, shown.first)[1], table.begins(shown.second))
    filled = _stretched(table, shown.second)[0].position
    for row, count in enumerate(counts):
        write, read = (side_of(table, rows, row) for rows in shown)
        yield _stale_read(write, read, int(filled[row]), write.access.cached and not flushed[row]).replace(count=count)


def _lost_write(store: Side, other: Side, filled: int, count: int) -> LostWrite:
    fix: Fix | None = None
    if store.record is other.record:
        comes_later = store.position > other.position
        fix = FlushCache(before=store.location) if comes_later else PublishStore(after=store.location)
    return LostWrite(
        kind="stale-cache",
        places=(store.location, other.location),
        accesses=(store.fact, other.fact),
        fix=fix,
        fill=step_fact(store.record, filled),
        count=count,
    )


def _lanes_agree(table: AccessTable, pairs: Pairs) -> Mask:
    """Where two lanes both make each of two stores, either's copy of the line ends up with both."""
    first, second = pairs
    are_lanes: Mask = (table.block[first.record] == table.block[second.record]) & (first.record != second.record)
    return are_lanes & (table.equal_stores(first) > 0) & (table.equal_stores(second) > 0)


def lost_writes(happens_before: HappensBefore, strict: bool) -> Iterator[Problem]:
    """False sharing: writes to a line while another copy of it is dirty.

    A notify that sets goes through the cache too. Programs that run well on devices keep such signals side by side, so
    only a strict check minds that.
    """
    table = happens_before.table
    dirties = (table.fields[Field.CACHED] > 0) & (table.fields[Field.WRITES] > 0)
    if strict:
        dirties |= (table.fields[Field.SIGNAL] > 0) & (table.fields[Field.ATOMIC] == ATOMIC_SET)
    if not dirties.any():
        return
    rows = table.rows.select(table.flag(Field.WRITES, table.rows))
    buffer = rows.start >> BUFFER_BITS
    rows = rows.select(np.isin(buffer, buffer[dirties[rows.box_index]]))
    pairs = Pairs(*conflicts(table, table.as_lines(rows, dirties[rows.box_index]), happens_before.by_time))
    pairs = pairs.select(~_through_one_cache(table, pairs) & (table.homes(pairs.first) == table.homes(pairs.second)))
    pairs = pairs.select(~_lanes_agree(table, pairs))
    pairs = pairs.select(~happens_before.by_tasks(pairs.first.record, pairs.second.record))
    if pairs:
        pairs = pairs.select(~_in_turn(happens_before, pairs))
    if not pairs:
        return
    shown, counts = representatives(table, pairs)
    filled = [_stretched(table, rows)[0].position for rows in shown]
    for row, count in enumerate(counts):
        side = int(table.flag(Field.CACHED, shown.second)[row])
        store, other = side_of(table, shown[side], row), side_of(table, shown[1 - side], row)
        yield _lost_write(store, other, int(filled[side][row]), count)
