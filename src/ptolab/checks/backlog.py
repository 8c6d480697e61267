"""Faults of an event counter that depend on timing: too many credits at once, or credits of two modes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from ptolab.checks.across import at_steps
from ptolab.checks.credits import Counter, Party, counters
from ptolab.checks.history import History
from ptolab.checks.log import Points
from ptolab.checks.routes import Record
from ptolab.checks.wording import at
from ptolab.diagnostics import Finding, Location
from ptolab.events.arrays import Ints, ints
from ptolab.target import COUNTER_MAX


def _early(history: History, taker: Party, taken: Ints, later: Ints) -> tuple[int, Location, Location] | None:
    """How often the credit of a `later` receive can arrive before the `taken` one has passed, and the first such."""
    log, record = history.log, taker.record
    sends = [
        (row, log.numbers[trace.task, trace.core], sent)
        for row, position in enumerate(later.tolist())
        for trace, sent in record.links[position]
    ]
    rows, senders, sent = np.array(sends, np.int64).reshape(-1, 3).T
    waits = Points(
        np.full(len(rows), log.numbers[record.task, record.core]), record.route.holds(taken[rows]), taken[rows]
    )
    held_back = np.zeros(len(later), bool)
    held_back[rows[history.precedes(waits, at_steps(log, senders, sent))]] = True  # a credit needs all its senders
    early = np.flatnonzero(~held_back)
    if not len(early):
        return None
    row = int(np.searchsorted(rows, early[0]))
    send = at(log.records[senders[row]], int(sent[row]), "can send")
    return len(early), send, at(record, int(taken[early[0]]), "may not have passed yet")


def _overflow(history: History, counter: Counter, taker: Party) -> Iterator[Finding]:
    if early := _early(history, taker, taker.positions[:-COUNTER_MAX], taker.positions[COUNTER_MAX:]):
        yield Finding(
            "flag-misuse",
            "warning",
            f"the counter of {counter.name} can overflow if its sender runs ahead",
            early[1:],
            f"a counter holds {COUNTER_MAX} credits, and one more aborts the kernel; nothing makes the sender wait",
            f"have the receiver signal back, so that at most {COUNTER_MAX} sends are outstanding",
            count=early[0],
        )


def _two_modes(history: History, counter: Counter, taker: Party, senders: Sequence[Party]) -> Iterator[Finding]:
    firsts = (taker.record.links[position][0] for position in taker.positions.tolist())
    modes = ints(trace.table[trace.steps[sent]].mode for trace, sent in firsts)
    changes = np.flatnonzero(modes[1:] != modes[:-1])
    if len(changes) and (early := _early(history, taker, taker.positions[changes], taker.positions[changes + 1])):
        by_mode = {sender.mode: sender for sender in reversed(senders)}
        yield Finding(
            "flag-misuse",
            "error",
            f"{counter.name} is used in modes {' and '.join(map(str, sorted(set(modes.tolist()))))} at once",
            (*(at(s.record, int(s.positions[0]), f"sends in mode {s.mode}") for s in by_mode.values()), early[2]),
            "the modes share one counter and a wait names none, so it can take the credit of the other mode",
            "give each mode an id of its own",
            count=early[0],
        )


def backlog_faults(history: History, block: Sequence[Record]) -> Iterator[Finding]:
    senders, takers = counters(block)
    for counter, parties in takers.items():
        for taker in parties:
            if len(taker.positions) > COUNTER_MAX and not taker.step().internal:  # library ops have back pressure
                yield from _overflow(history, counter, taker)
            if len({sender.mode for sender in senders[counter]}) > 1:
                yield from _two_modes(history, counter, taker, senders[counter])
