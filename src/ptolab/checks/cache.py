"""Faults of the scalar unit's data cache, which is private, writes back whole lines, and is snooped by nothing.

A cached access is stretched over the time that its line may stay in the cache: from the access that filled it to the
`dsb` after the flush that dropped it. What conflicts with it has to be ordered against that whole time.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ptolab.checks.facts import Side, side_of, step_fact
from ptolab.checks.races_shared import Pairs, representatives, without_duplicate_stores
from ptolab.findings import Problem
from ptolab.findings.cache import LostWrite, StaleLine, UnflushedStore
from ptolab.findings.fixes import FlushCache, PublishStore
from ptolab.findings.problem import Fix
from ptolab.ordering.access_table import AccessTable, Points, Rows
from ptolab.ordering.arrays import Ints, Mask, distinct, heads, joined
from ptolab.ordering.conflicts import conflicts
from ptolab.ordering.edges import ISSUE
from ptolab.ordering.happens_before import HappensBefore
from ptolab.ordering.path_analysis import Field
from ptolab.ordering.vector_clocks import NEVER
from ptolab.target import CACHE_LINE
from ptolab.trace import BUFFER_BITS
from ptolab.trace import commands as c


def _line_flushes(log: AccessTable, records: Ints) -> tuple[Ints, Ints, Ints]:
    """The record, line and position of each flush of one line. Signals flush their own."""
    columns: tuple[list[Ints], list[Ints], list[Ints]] = [], [], []
    for route, rows in log.by_path(records):
        flushing = (c.Flush, c.Notify, c.Poll)
        pieces = route.pieces([step.gm if isinstance(step, flushing) else () for step in route.path.commands])
        start = log.resolve(log.addresses[log.offset[records[rows], None] + pieces.slot])
        columns[0].append(np.repeat(records[rows], len(pieces.slot)))
        columns[1].append((start + pieces.fields[pieces.kind, Field.START]).ravel() // CACHE_LINE)
        columns[2].append(np.tile(pieces.position, len(rows)))
    return joined(columns[0]), joined(columns[1]), joined(columns[2])


def _residence(log: AccessTable, rows: Rows) -> tuple[Ints, Ints]:
    """For cached accesses: the position at which the line was filled, and that by which it is back in memory."""
    lines = rows.start // CACHE_LINE
    others = log.rows.select(log.flag(Field.CACHED, log.rows))
    others = others.select(np.isin(others.start // CACHE_LINE, lines))
    flushes = _line_flushes(log, distinct(rows.record))
    record = np.concatenate([rows.record, others.record, flushes[0]])
    lines = np.concatenate([lines, others.start // CACHE_LINE, flushes[1]])
    position = np.concatenate([rows.position, others.position, flushes[2]])
    order = np.lexsort((position, lines, record))
    record, lines, position = record[order], lines[order], position[order]
    is_flush = order >= len(order) - len(flushes[0])
    since, dropped = np.zeros(len(order), np.int64), np.zeros(len(order), np.int64)
    for route, own in log.by_path(record):
        whole = np.append(route.path.where(lambda step: isinstance(step, c.Flush) and not step.gm), NEVER)
        since[own] = np.searchsorted(whole, position[own])
        dropped[own] = whole[since[own]]
    head = heads(record, lines, since) | np.append(False, is_flush[:-1])
    stay = np.cumsum(head) - 1
    last = np.flatnonzero(np.append(head[1:], True))[stay]
    dropped = np.where(is_flush[last], position[last], dropped)
    for route, own in log.by_path(record):
        fences = np.append(route.path.of(c.Dsb), NEVER)
        dropped[own] = fences[np.searchsorted(fences, dropped[own])]
    back = np.argsort(order)[: len(rows.record)]
    return position[head][stay][back], dropped[back]


def _stretched(log: AccessTable, rows: Rows) -> tuple[Points, Points]:
    """Where the accesses begin and end, as far as memory is concerned."""
    begins, ends = log.begins(rows), log.ends(rows)
    cached = log.flag(Field.CACHED, rows)
    if not cached.any():
        return begins, ends
    filled, dropped = begins.position.copy(), ends.position.copy()
    filled[cached], dropped[cached] = _residence(log, rows.select(cached))
    return begins._replace(position=filled), Points(rows.record, np.where(cached, ISSUE, ends.chain), dropped)


def _through_one_cache(log: AccessTable, pairs: Pairs) -> Mask:
    cached = log.flag(Field.CACHED, pairs.first), log.flag(Field.CACHED, pairs.second)
    by_scalar_unit = [log.field(Field.BEGINS, rows) == ISSUE for rows in pairs]
    one: Mask = (pairs.first.record == pairs.second.record) & by_scalar_unit[0] & by_scalar_unit[1]
    return one | ~(cached[0] | cached[1])


def _in_turn(history: HappensBefore, pairs: Pairs) -> Mask:
    """Whether the first of each pair is in memory before the second takes its copy."""
    log = history.log
    ends, begins = _stretched(log, pairs.first)[1], _stretched(log, pairs.second)[0]
    roots = log.field(Field.ROOT, pairs.first), log.field(Field.ROOT, pairs.second)
    by_assembler: Mask = (ends.record == begins.record) & (roots[0] > 0) & (roots[0] == roots[1])
    return history.precedes(ends, begins) | (by_assembler & (ends.position < begins.position))


def _stale_read(write: Side, read: Side, filled: int, unflushed: bool) -> Problem:
    places, accesses = (read.location, write.location), (read.fact, write.fact)
    if unflushed:
        fix = PublishStore(after=write.location)
        return UnflushedStore(kind="stale-cache", places=places, accesses=accesses, fix=fix)
    fill = step_fact(read.record, filled)
    return StaleLine(
        kind="stale-cache", places=places, accesses=accesses, fix=FlushCache(before=read.location), fill=fill
    )


def stale_reads(history: HappensBefore, ordered: Pairs) -> Iterator[Problem]:
    log = history.log
    reads = log.flag(Field.WRITES, ordered.first) & ~log.flag(Field.WRITES, ordered.second)
    pairs = ordered.select(reads & ~_through_one_cache(log, ordered))
    if pairs:
        pairs = pairs.select(~_in_turn(history, pairs))
    if not pairs:
        return
    shown, counts = representatives(log, pairs)
    flushed = history.precedes(_stretched(log, shown.first)[1], log.begins(shown.second))
    filled = _stretched(log, shown.second)[0].position
    for row, count in enumerate(counts):
        write, read = (side_of(log, rows, row) for rows in shown)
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


def lost_writes(history: HappensBefore, strict: bool) -> Iterator[Problem]:
    """False sharing: writes to a line while another copy of it is dirty.

    A notify that sets goes through the cache too. Programs that run well on devices keep such signals side by side, so
    only a strict check minds that.
    """
    log = history.log
    dirties = (log.fields[Field.CACHED] & log.fields[Field.WRITES] > 0) | (strict & (log.fields[Field.SIGNAL] == 2))
    if not dirties.any():
        return
    rows = log.rows.select(log.flag(Field.WRITES, log.rows))
    buffer = rows.start >> BUFFER_BITS
    rows = rows.select(np.isin(buffer, buffer[dirties[rows.kind]]))
    pairs = Pairs(*conflicts(log, log.as_lines(rows, dirties[rows.kind]), history.tasks, history.times))
    pairs = pairs.select(~_through_one_cache(log, pairs) & (log.homes(pairs.first) == log.homes(pairs.second)))
    pairs = without_duplicate_stores(log, pairs)
    pairs = pairs.select(~history.tasks.precedes(log.task[pairs.first.record], log.task[pairs.second.record]))
    if pairs:
        pairs = pairs.select(~_in_turn(history, pairs))
    if not pairs:
        return
    shown, counts = representatives(log, pairs)
    filled = [_stretched(log, rows)[0].position for rows in shown]
    for row, count in enumerate(counts):
        side = int(log.flag(Field.CACHED, shown.second)[row])
        store, other = side_of(log, shown[side], row), side_of(log, shown[1 - side], row)
        yield _lost_write(store, other, int(filled[side][row]), count)
