"""Finds the stretch of a long trace that a loop repeats exactly, so that a few of its rounds can stand for all."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ptolab.ordering.arrays import Ints
from ptolab.trace import Command
from ptolab.trace import commands as c

LONG = 2048  # steps; a shorter trace is as quickly analysed whole
KEPT = 4  # rounds that stand for all
TRIPS = 8  # the most trips of a loop that one round may span, as when it cycles through buffers


class LoopSummary(NamedTuple):
    """Equal rounds of `period` steps. The short form of the trace has only `KEPT` of them."""

    start: int
    period: int
    rounds: int

    @property
    def cut(self) -> int:
        """Where the rounds end in the short form."""
        return self.start + KEPT * self.period

    @property
    def saved(self) -> int:
        return (self.rounds - KEPT) * self.period

    def unfold(self, positions: Ints) -> Ints:
        """All the positions that these sorted positions of the short form stand for."""
        last, cut = np.searchsorted(positions, [self.cut - self.period, self.cut])
        copies = np.add.outer(np.arange(self.period, self.saved + 1, self.period), positions[last:cut])
        return np.concatenate([positions[:cut], copies.ravel(), positions[cut:] + self.saved])

    def shift(self, positions: Ints) -> Ints:
        """How far each position lies beyond the one that stands for it."""
        return np.clip((positions - self.cut) // self.period * self.period + self.period, 0, self.saved)


def _rounds(table: Sequence[Command], steps: list[int]) -> Iterator[tuple[int, int]]:
    """Guesses at a round, as its start and its length, from the loops around the middle of the trace."""
    middle = len(steps) // 2
    loops = max((table[number].loops for number in steps[middle : middle + 4]), key=len)
    nearby = {*steps[middle : middle + len(steps) // (2 * KEPT)][: 8 * LONG]}
    marks = [number for number in nearby if isinstance(table[number], c.Iteration)]
    for mark in (mark for loop in loops for mark in marks if table[mark].site is loop):
        start = end = steps.index(mark, middle)
        for _ in range(TRIPS):
            try:
                end = steps.index(mark, end + 1)
            except ValueError:
                break
            yield start, end - start


def find_loop_summary(table: Sequence[Command], steps: list[int]) -> LoopSummary | None:
    if len(steps) < LONG:
        return None
    for start, period in _rounds(table, steps):
        one, end = steps[start : start + period], start + period
        for block in (one * (LONG // period + 1), one):
            while steps[end : end + len(block)] == block:
                end += len(block)
            while start >= len(block) and steps[start - len(block) : start] == block:
                start -= len(block)
        if end - start > max(len(steps) // 2, 2 * KEPT * period):
            return LoopSummary(start, period, (end - start) // period)
    return None
