"""What the polls of a run waited for, read from the history of each signal word.

An *epoch* of a word is a value, which a signal or a plain store set, and the adds to it.
"""

from __future__ import annotations

import numpy as np

from ptolab.ordering.arrays import Ints, Mask, among, heads, ranges, ranked
from ptolab.ordering.inter_core import on_thread
from ptolab.ordering.semaphores import Semaphores
from ptolab.ordering.signal_log import ADD, GE, GT, LE, LT, NE, SET, SignalLog, WordUses
from ptolab.ordering.vector_clocks import POSITION_BITS, keyed
from ptolab.target import Pipe


def _stretches(head: Mask) -> tuple[Ints, Ints]:
    """For each element, where its stretch starts and stops."""
    starts, which = np.flatnonzero(head), head.cumsum() - 1
    return starts[which], np.append(starts[1:], len(head))[which]


def _semaphores(
    sent: WordUses, counter: Ints, amounts: Ints, polls: WordUses, awaited: Ints, needs: Ints
) -> Semaphores:
    signals, waits = on_thread(sent.record, sent.position, Pipe.S), on_thread(polls.record, polls.position)
    return Semaphores(signals, counter, amounts, waits, awaited, needs)


def _by_adds(history: WordUses, polls: WordUses, start: Ints, stop: Ints, sign: Ints, needs: Ints) -> Semaphores:
    """A counter for each epoch and direction, of the adds that move the word that way."""
    keys, awaited = ranked(start * 2 + (sign > 0))
    stops = np.zeros_like(keys)
    stops[awaited] = stop
    counter, row = ranges(keys // 2, stops - keys // 2)
    amounts = history.operand[row] * (keys % 2 * 2 - 1)[counter]
    helps = (history.kind[row] == ADD) & (amounts > 0)
    return _semaphores(history.select(row[helps]), counter[helps], amounts[helps], polls, awaited, needs)


def _passing_until(values: Ints, polls: WordUses, start: Ints, limit: Ints) -> Ints:
    """For each poll, the first index from `start` on whose value it fails on, or else `limit`."""
    extremes = [(values, values)]  # the least and the greatest of the 1, 2, 4, ... values from each index on
    while (width := 1 << len(extremes) - 1) * 2 <= (limit - start).max(initial=0):
        lowest, highest = extremes[-1]
        extremes.append((np.minimum(lowest[:-width], lowest[width:]), np.maximum(highest[:-width], highest[width:])))
    stop, moving = start.copy(), np.arange(len(start))
    while len(moving := moving[stop[moving] < limit[moving]]):
        moving = moving[polls.select(moving).pass_on(values[stop[moving]], values[stop[moving]])]
        for level, (lowest, highest) in reversed(list(enumerate(extremes))):
            rows = moving[stop[moving] + (1 << level) <= limit[moving]]
            stop[rows[polls.select(rows).pass_on(lowest[stop[rows]], highest[stop[rows]])]] += 1 << level
    return stop


def _by_sets(history: WordUses, polls: WordUses, seen: Ints) -> Semaphores:
    """Any one of a stretch of sets around the one `seen` would do. Of each sender's, the first stands for the rest."""
    count = len(history.word)
    floor, ceiling = (bound[seen] for bound in _stretches(heads(history.word, history.kind)))
    first = count - _passing_until(history.value[::-1], polls, count - seen, count - floor)
    is_shared = among(polls.word, history.word[heads(history.record) & ~heads(history.word)])  # by several senders
    stop = np.where(
        is_shared, _passing_until(history.value, polls, seen + 1, np.where(is_shared, ceiling, 0)), first + 1
    )
    keys, awaited = ranked(keyed(first, stop))
    first, stop = np.divmod(keys, 1 << POSITION_BITS)
    counter, row = ranges(first, stop - first)
    kept = np.sort(np.unique(keyed(counter, history.record[row]), return_index=True)[1])
    return _semaphores(history.select(row[kept]), counter[kept], np.ones_like(kept), polls, awaited, np.ones_like(seen))


def poll_semaphores(log: SignalLog) -> list[Semaphores]:
    history, polls, latest = log.notifies, log.polls, log.arrived - 1
    if not len(history.word):
        return []
    saw_it = (latest >= 0) & (history.word[latest] == polls.word) & (history.value[latest] == polls.value)
    polls, latest = polls.select(saw_it), latest[saw_it]
    added = np.where(history.kind == ADD, history.operand, 0)
    before = history.value - added
    opens = heads(history.word) | (history.kind == SET) | (before != np.roll(history.value, 1))
    start, stop = (bound[latest] for bound in _stretches(opens))
    rises, falls = (np.append(0, np.maximum(way * added, 0).cumsum()) for way in (1, -1))
    rise, fall = rises[latest + 1] - rises[start], falls[latest + 1] - falls[start]
    goes_up = np.isin(polls.kind, (GE, GT)) | (~np.isin(polls.kind, (LE, LT)) & (history.operand[latest] >= 0))
    sign, progress, setbacks = np.where(goes_up, 1, -1), np.where(goes_up, rise, fall), np.where(goes_up, fall, rise)
    needs = sign * (polls.operand - before[start]) + np.isin(polls.kind, (GT, LT, NE)) + setbacks
    by_adds = (needs > 0) & (needs <= progress)
    by_sets = ~by_adds & (history.kind[start] == SET)
    return [
        _by_adds(history, polls.select(by_adds), *(column[by_adds] for column in (start, stop, sign, needs))),
        _by_sets(history, polls.select(by_sets), start[by_sets]),
    ]
