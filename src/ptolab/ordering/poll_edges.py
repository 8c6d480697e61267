"""What the polls of a run waited for, read from the history of each signal word."""

from __future__ import annotations

import operator
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import accumulate, count
from typing import Any, NamedTuple

import numpy as np

from ptolab.ordering.access_table import AccessTable
from ptolab.ordering.arrays import ints
from ptolab.ordering.edges import ISSUE
from ptolab.ordering.inter_core import on_thread
from ptolab.ordering.semaphores import Semaphore
from ptolab.target import Pipe
from ptolab.trace import Footprint, Signal
from ptolab.trace import commands as c

WORD = 4


class Sent(NamedTuple):
    order: int
    record: int
    position: int
    adds: bool
    operand: int
    value: int  # of the word, afterwards


class Word:
    """The history of one signal word. An epoch is a value, which a signal or a plain store set, and the adds to it."""

    def __init__(self, history: list[Sent], join_nodes: count[int]) -> None:
        self.history = sorted(history)
        self.orders = [sent.order for sent in self.history]
        self.join_nodes = join_nodes
        self.semaphores: dict[tuple[Any, ...], Semaphore] = {}
        self.epoch: list[int] = []  # for each signal, the index of the first in its epoch
        for index, sent in enumerate(self.history):
            goes_on = index and sent.adds and sent.value - sent.operand == self.history[index - 1].value
            self.epoch.append(self.epoch[-1] if goes_on else index)
        self.values = ints(sent.value for sent in self.history)
        self.is_set = np.array([not sent.adds for sent in self.history])
        self.has_one_sender = len({sent.record for sent in history}) == 1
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
            self._adds(start, sign).waits.append((record, ISSUE, signal.position, need))
        elif not opener.adds:
            semaphore, need = self._sets(start, getattr(operator, comparison), signal.operand)
            semaphore.waits.append((record, ISSUE, signal.position, need))

    def _semaphore(self, signals: Sequence[Sent], amounts: Sequence[int]) -> Semaphore:
        records, positions = ints(sent.record for sent in signals), ints(sent.position for sent in signals)
        return Semaphore(on_thread(records, positions, Pipe.S), ints(amounts), next(self.join_nodes))

    def _adds(self, start: int, sign: int) -> Semaphore:
        if (start, sign) not in self.semaphores:
            epoch = self.history[start : bisect_left(self.epoch, start + 1)]
            helping = [sent for sent in epoch if sign * sent.operand > 0 and sent.adds]
            self.semaphores[start, sign] = self._semaphore(helping, [abs(sent.operand) for sent in helping])
        return self.semaphores[start, sign]

    def _sets(self, start: int, compare: Callable[[Any, int], Any], operand: int) -> tuple[Semaphore, int]:
        """Any one of a stretch of sets would do. Of each sender's, the first stands for the rest."""
        history, first, stop = self.history, start, start + 1
        if not self.has_one_sender or (start and compare(history[start - 1].value, operand)):
            fails = ~(compare(self.values, operand) & self.is_set)
            fails[start] = False
            first = int(np.flatnonzero(fails[:start]).max(initial=-1)) + 1
            stop = start + int(np.argmax(np.append(fails[start:], True)))
        if self.has_one_sender:
            if () not in self.semaphores:
                self.semaphores[()] = self._semaphore(history, [1] * len(history))
            return self.semaphores[()], first + 1
        if ("sets", first, stop) not in self.semaphores:
            signals = sorted({sent.record: sent for sent in reversed(history[first:stop])}.values())
            self.semaphores["sets", first, stop] = self._semaphore(signals, [1] * len(signals))
        return self.semaphores["sets", first, stop], 1


def _offsets(boxes: Footprint) -> list[int]:
    return [at for box in boxes for run in box.starts() for at in range(run, run + box.length, WORD)]


def signal_words(table: AccessTable) -> Iterator[tuple[int, Signal, int, int]]:
    """For each word of each signal: the record's number, the signal, the word's address and its value."""
    offsets = cache(_offsets)
    for number in table.having(c.Notify, c.Poll).tolist():
        record = table.records[number]
        path = record.analysis.path
        signals = [signal for signal in record.signals if signal.position < len(path)]
        if not signals:
            continue
        slots = path.slots(ints(signal.position for signal in signals))
        for signal, base in zip(signals, table.resolve(table.addresses[record.offset + slots]).tolist(), strict=True):
            for word, value in zip(offsets(path[signal.position].gm[0].footprint), signal.values, strict=False):
                yield number, signal, base + word, value


def poll_semaphores(table: AccessTable, join_nodes: count[int]) -> list[Semaphore]:
    histories: dict[int, list[Sent]] = defaultdict(list)
    polls = []
    for number, signal, address, value in signal_words(table):
        command = table.records[number].analysis.path[signal.position]
        if isinstance(command, c.Notify):
            histories[address].append(Sent(signal.order, number, signal.position, command.adds, signal.operand, value))
        elif isinstance(command, c.Poll):
            polls.append((address, number, signal, command.relation, value))
    words = {address: Word(history, join_nodes) for address, history in histories.items()}
    for address, number, signal, comparison, value in polls:
        if address in words:
            words[address].poll(number, signal, comparison, value)
    return [semaphore for word in words.values() for semaphore in word.semaphores.values()]
