"""Faults of the scalar unit's data cache, which is private, writes back whole lines, and is snooped by nothing.

A cached access is stretched over the time that its line may stay in the cache: from the access that filled it to the
`dsb` after the flush that dropped it. What conflicts with it has to be ordered against that whole time.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ptolab.checks.history import History
from ptolab.checks.log import Log, Points, Rows
from ptolab.checks.order import NEVER
from ptolab.checks.overlaps import conflicts
from ptolab.checks.routes import Field
from ptolab.checks.shared import Pairs, context, representatives, without_echoes
from ptolab.checks.wording import Access, at, line, op_name
from ptolab.diagnostics import Finding
from ptolab.events import BUFFER_BITS, Action
from ptolab.events.arrays import Ints, Mask, distinct, heads, joined
from ptolab.events.edges import ISSUE
from ptolab.target import CACHE_LINE

FLUSH = "`pto.cmo.cacheinvalid`"
PUBLISH = f"{FLUSH} and `pto.fence.barrier_all`"


def _line_flushes(log: Log, records: Ints) -> tuple[Ints, Ints, Ints]:
    """The record, line and position of each flush of one line. Signals flush their own."""
    columns: tuple[list[Ints], list[Ints], list[Ints]] = [], [], []
    for route, rows in log.by_route(records):
        flushing = (Action.FLUSH, Action.NOTIFY, Action.POLL)
        pieces = route.pieces([step.gm if step.action in flushing else () for step in route.path.kinds])
        start = log.resolve(log.addresses[log.offset[records[rows], None] + pieces.slot])
        columns[0].append(np.repeat(records[rows], len(pieces.slot)))
        columns[1].append((start + pieces.fields[pieces.kind, Field.START]).ravel() // CACHE_LINE)
        columns[2].append(np.tile(pieces.position, len(rows)))
    return joined(columns[0]), joined(columns[1]), joined(columns[2])


def _residence(log: Log, rows: Rows) -> tuple[Ints, Ints]:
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
    for route, own in log.by_route(record):
        whole = np.append(route.path.where(lambda step: step.action is Action.FLUSH and not step.gm), NEVER)
        since[own] = np.searchsorted(whole, position[own])
        dropped[own] = whole[since[own]]
    head = heads(record, lines, since) | np.append(False, is_flush[:-1])
    stay = np.cumsum(head) - 1
    last = np.flatnonzero(np.append(head[1:], True))[stay]
    dropped = np.where(is_flush[last], position[last], dropped)
    for route, own in log.by_route(record):
        fences = np.append(route.path.of(Action.DSB), NEVER)
        dropped[own] = fences[np.searchsorted(fences, dropped[own])]
    back = np.argsort(order)[: len(rows.record)]
    return position[head][stay][back], dropped[back]


def _stretched(log: Log, rows: Rows) -> tuple[Points, Points]:
    """Where the accesses begin and end, as far as memory is concerned."""
    begins, ends = log.begins(rows), log.ends(rows)
    cached = log.flag(Field.CACHED, rows)
    if not cached.any():
        return begins, ends
    filled, dropped = begins.position.copy(), ends.position.copy()
    filled[cached], dropped[cached] = _residence(log, rows.select(cached))
    return begins._replace(position=filled), Points(rows.record, np.where(cached, ISSUE, ends.chain), dropped)


def _through_one_cache(log: Log, pairs: Pairs) -> Mask:
    cached = log.flag(Field.CACHED, pairs.first), log.flag(Field.CACHED, pairs.second)
    by_scalar_unit = [log.field(Field.BEGINS, rows) == ISSUE for rows in pairs]
    one: Mask = (pairs.first.record == pairs.second.record) & by_scalar_unit[0] & by_scalar_unit[1]
    return one | ~(cached[0] | cached[1])


def _in_turn(history: History, pairs: Pairs) -> Mask:
    """Whether the first of each pair is in memory before the second takes its copy."""
    log = history.log
    ends, begins = _stretched(log, pairs.first)[1], _stretched(log, pairs.second)[0]
    roots = log.field(Field.ROOT, pairs.first), log.field(Field.ROOT, pairs.second)
    by_assembler: Mask = (ends.record == begins.record) & (roots[0] > 0) & (roots[0] == roots[1])
    return history.precedes(ends, begins) | (by_assembler & (ends.position < begins.position))


def _stale_read(write: Access, read: Access, name: str, filled: int, unflushed: bool, count: int) -> Finding:
    whose, tasks = context(write, read)
    places = read.location, write.location
    if unflushed:
        message = f"{op_name(read.step)} can miss what {op_name(write.step)}{whose} wrote to {name}"
        why = "a scalar store stays in its core's data cache until the line is flushed, and nothing snoops that cache"
        fix = f"put {PUBLISH} after line {line(write.step)}, before the flag or signal"
        return Finding("stale-cache", "error", message, (*places, *tasks), why, fix, (), count)
    return Finding(
        "stale-cache",
        "error",
        f"{op_name(read.step)} can read an old copy of {name} from the scalar cache",
        (*places, at(read.record, filled, "brings the line into the cache"), *tasks),
        f"the line may be cached before {op_name(write.step)}{whose} writes it, and nothing drops it afterwards",
        f"put {FLUSH} before line {line(read.step)}, after the wait",
        count=count,
    )


def stale_reads(history: History, ordered: Pairs) -> Iterator[Finding]:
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
        (write, _), (read, name) = log.access(shown.first, row), log.access(shown.second, row)
        yield _stale_read(write, read, name, int(filled[row]), write.touch.cached and not flushed[row], count)


def _lost_write(store: Access, other: Access, name: str, filled: int, count: int) -> Finding:
    whose, tasks = context(other, store)
    fill = [at(store.record, filled, "brings the line into the cache")] if filled != store.position else []
    fix = f"give each core {CACHE_LINE}-byte lines of its own, or write the results with a tile store"
    if store.record is other.record and store.position > other.position:
        fix = f"wait for {op_name(other.step)}, then put {FLUSH} before line {line(store.step)}"
    elif store.record is other.record:
        fix = f"put {PUBLISH} between lines {line(store.step)} and {line(other.step)}"
    return Finding(
        "stale-cache",
        "error",
        f"{op_name(store.step)} can undo what {op_name(other.step)}{whose} wrote to the same cache line of {name}",
        (store.location, other.location, *fill, *tasks),
        f"the scalar cache writes back all {CACHE_LINE} bytes of a line, as they were when it was filled",
        fix,
        count=count,
    )


def lost_writes(history: History, strict: bool) -> Iterator[Finding]:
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
    pairs = without_echoes(log, pairs)
    pairs = pairs.select(~history.tasks.precedes(log.task[pairs.first.record], log.task[pairs.second.record]))
    if pairs:
        pairs = pairs.select(~_in_turn(history, pairs))
    if not pairs:
        return
    shown, counts = representatives(log, pairs)
    filled = [_stretched(log, rows)[0].position for rows in shown]
    for row, count in enumerate(counts):
        side = int(log.flag(Field.CACHED, shown.second)[row])
        (store, name), (other, _) = log.access(shown[side], row), log.access(shown[1 - side], row)
        yield _lost_write(store, other, name, int(filled[side][row]), count)
