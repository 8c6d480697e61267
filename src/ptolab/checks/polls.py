"""What a poll learns: only from the signals without which it could not have passed, in any schedule.

First take each poll to have needed the signals that did let it through. A signal is not needed after all if those that
do not come after it, under that guess, add up to enough by themselves. Dropping such edges until none is left gives
edges that hold in every schedule: the first poll to break one would have passed on too little.
"""

from __future__ import annotations

import operator
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import accumulate, count
from typing import Any, NamedTuple

import numpy as np

from ptolab.checks.across import Links
from ptolab.checks.log import Log, Points
from ptolab.events import Action, Signal
from ptolab.events.arrays import Ints, Mask, grouped, ints
from ptolab.events.edges import ISSUE
from ptolab.target import Pipe

WORD = 4
ROUNDS = 8  # of dropping edges; after these, only those that need no other edge are kept
Known = Callable[[Points, Points], Ints]  # the last position on the first points' chains that precedes the second


class Sent(NamedTuple):
    order: int
    record: int
    position: int
    adds: bool
    operand: int
    value: int  # of the word, afterwards


class Tally:
    """Signals, in the order of their arrival, that each bring a poll nearer to passing by some amount."""

    def __init__(self, signals: Sequence[Sent], amounts: Sequence[int], hub: int) -> None:
        self.record = ints(signal.record for signal in signals)
        self.position = ints(signal.position for signal in signals)
        self.amounts = ints(amounts)
        self.hub = hub
        self.polls: list[tuple[int, int, int]] = []  # record, position, and the amount that it needs

    def points(self, rows: Ints) -> Points:
        return Points(self.record[rows], np.full(len(rows), Pipe.S), self.position[rows])

    @cached_property
    def senders(self) -> list[Ints]:
        return [rows for _, rows in grouped(self.record)]

    def rest(self, known: Known | None) -> Ints:
        """For each signal, what can arrive without it. With no `known`, only a core's own signals are in order."""
        total = int(self.amounts.sum())
        rest = np.zeros(len(self.amounts), np.int64)
        follows = self._following(known) if known and len(self.senders) > 1 else None
        for number, rows in enumerate(self.senders):
            after = self.amounts[rows].copy()  # by the last of this sender's signals that they come after
            if follows is not None:
                last = np.searchsorted(self.position[rows], follows[number], "right") - 1
                counted = (last >= 0) & (self.record != self.record[rows[0]])
                np.add.at(after, last[counted], self.amounts[counted])
            rest[rows] = total - np.cumsum(after[::-1])[::-1]
        return rest

    def _following(self, known: Known) -> Ints:
        """For each sender and each signal, how far the sender is known to have come by then."""
        count = len(self.amounts)
        senders = np.repeat(ints(rows[0] for rows in self.senders), count)
        return known(self.points(senders), self.points(np.tile(np.arange(count), len(self.senders)))).reshape(-1, count)

    def links(self, rest: Ints | None) -> tuple[Links, bool]:
        """The edges, and whether each poll did need all the signals that let it through."""
        record, position, need = np.array(self.polls, np.int64).T
        last = np.searchsorted(np.cumsum(self.amounts), need)
        sure = np.ones(len(need), bool) if rest is None else np.maximum.accumulate(rest)[last] < need
        polls = Points(record, np.full(len(need), ISSUE), position)

        def hub(positions: Ints) -> Points:
            return Points(np.full(len(positions), self.hub), np.full(len(positions), ISSUE), positions)

        every = np.arange(len(self.amounts))
        parts = [Links(self.points(every), hub(every)), Links(hub(last[sure]), polls.select(sure))]
        if rest is not None and not sure.all():
            for rows in self.senders:
                needed = np.minimum(np.searchsorted(rest[rows], need), np.searchsorted(rows, last, "right")) - 1
                some = ~sure & (needed >= 0)
                parts.append(Links(self.points(rows[needed[some]]), polls.select(some)))
        return Links.join(parts), bool(sure.all())


class Word:
    """The history of one signal word. An epoch is a value, which a signal or a plain store set, and the adds to it."""

    def __init__(self, history: list[Sent], hubs: count[int]) -> None:
        self.history = sorted(history)
        self.orders = [sent.order for sent in self.history]
        self.hubs = hubs
        self.tallies: dict[tuple[Any, ...], Tally] = {}
        self.epoch: list[int] = []  # for each signal, the index of the first in its epoch
        for index, sent in enumerate(self.history):
            goes_on = index and sent.adds and sent.value - sent.operand == self.history[index - 1].value
            self.epoch.append(self.epoch[-1] if goes_on else index)
        self.values = ints(sent.value for sent in self.history)
        self.is_set = np.array([not sent.adds for sent in self.history])
        self.sums = {
            sign: [0, *accumulate(max(sign * sent.operand, 0) * sent.adds for sent in self.history)] for sign in (1, -1)
        }

    def poll(self, record: int, signal: Signal, comparison: str, seen: int) -> None:
        arrived = bisect_left(self.orders, signal.order)
        if not arrived or self.history[arrived - 1].value != seen:
            return
        start = self.epoch[arrived - 1]
        opener, latest = self.history[start], self.history[arrived - 1]
        sign = {"ge": 1, "gt": 1, "le": -1, "lt": -1}.get(comparison, -1 if latest.operand < 0 else 1)
        base = opener.value - opener.operand * opener.adds
        setbacks = self.sums[-sign][arrived] - self.sums[-sign][start]
        need = sign * (signal.operand - base) + (comparison in ("gt", "lt", "ne")) + setbacks
        if 0 < need <= self.sums[sign][arrived] - self.sums[sign][start]:
            self._adds(start, sign).polls.append((record, signal.position, need))
        elif not opener.adds:
            passing = getattr(operator, comparison)(self.values, signal.operand) & self.is_set
            self._sets(start, passing).polls.append((record, signal.position, 1))

    def _adds(self, start: int, sign: int) -> Tally:
        if (start, sign) not in self.tallies:
            epoch = self.history[start : bisect_left(self.epoch, start + 1)]
            helping = [sent for sent in epoch if sign * sent.operand > 0 and sent.adds]
            self.tallies[start, sign] = Tally(helping, [abs(sent.operand) for sent in helping], next(self.hubs))
        return self.tallies[start, sign]

    def _sets(self, start: int, passing: Mask) -> Tally:
        """Any one of a stretch of sets would do. Of each sender's, the first stands for the rest."""
        passing[start] = True
        failing = np.flatnonzero(~passing)
        bounds = np.concatenate([[-1], failing, [len(passing)]])
        index = int(np.searchsorted(failing, start))
        first, stop = int(bounds[index]) + 1, int(bounds[index + 1])
        if ("sets", first, stop) not in self.tallies:
            _, firsts = np.unique(self.records[first:stop], return_index=True)
            signals = [self.history[first + index] for index in sorted(firsts)]
            self.tallies["sets", first, stop] = Tally(signals, [1] * len(signals), next(self.hubs))
        return self.tallies["sets", first, stop]

    @cached_property
    def records(self) -> Ints:
        return ints(sent.record for sent in self.history)


def _words(log: Log) -> Iterator[tuple[int, Signal, int, int]]:
    """For each word of each signal: the record's number, the signal, the word's address and its value."""
    for number, record in enumerate(log.records):
        path = record.route.path
        signals = [signal for signal in record.signals if signal.position < len(path)]
        if not signals:
            continue
        slots = np.searchsorted(record.route.slots, ints(signal.position for signal in signals))
        for signal, base in zip(signals, log.resolve(log.addresses[record.offset + slots]).tolist(), strict=True):
            boxes = path[signal.position].gm[0].footprint
            words = (at for box in boxes for run in box.starts() for at in range(run, run + box.length, WORD))
            for word, value in zip(words, signal.values, strict=False):
                yield number, signal, base + word, value


def tallies(log: Log, hubs: count[int]) -> list[Tally]:
    histories: dict[int, list[Sent]] = defaultdict(list)
    polls = []
    for number, signal, address, value in _words(log):
        step = log.records[number].route.path[signal.position]
        if step.action is Action.NOTIFY:
            histories[address].append(
                Sent(signal.order, number, signal.position, step.mode == 1, signal.operand, value)
            )
        else:
            polls.append((address, number, signal, step.label, value))
    words = {address: Word(history, hubs) for address, history in histories.items()}
    for address, number, signal, comparison, value in polls:
        if address in words:
            words[address].poll(number, signal, comparison, value)
    return [tally for word in words.values() for tally in word.tallies.values()]


def poll_links(found: Sequence[Tally], order: Callable[[Links], Known]) -> Links:
    """`order` gives happens-before with some links for the polls."""
    cautious = [tally.links(tally.rest(None)) for tally in found]
    doubtful = [tally for tally, (_, sure) in zip(found, cautious, strict=True) if not sure]
    settled = [links for links, sure in cautious if sure]
    links = Links.join([*settled, *(tally.links(None)[0] for tally in doubtful)])
    for _ in range(ROUNDS if doubtful else 0):
        known = order(links)
        guess, links = links, Links.join([*settled, *(tally.links(tally.rest(known))[0] for tally in doubtful)])
        if all(np.array_equal(*pair) for end in range(2) for pair in zip(guess[end], links[end], strict=True)):
            return links
    return Links.join(links for links, _ in cautious)
