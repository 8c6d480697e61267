"""Faults of an event counter that depend on timing: too many credits at once, or credits of two modes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from ptolab.checks.credits import Party, counters
from ptolab.checks.facts import step_fact
from ptolab.findings import Problem, StepFact
from ptolab.findings.sync import Counter, CounterMayOverflow, EventModesMixed
from ptolab.ordering.access_table import Points
from ptolab.ordering.arrays import Ints, ints
from ptolab.ordering.happens_before import HappensBefore
from ptolab.ordering.inter_core import at_steps
from ptolab.ordering.path_analysis import CoreTrace
from ptolab.target import COUNTER_MAX
from ptolab.trace.commands import Send


def _early(history: HappensBefore, taker: Party, taken: Ints, later: Ints) -> tuple[int, StepFact, StepFact] | None:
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
    return len(early), step_fact(log.records[senders[row]], sent[row]), step_fact(record, taken[early[0]])


def _overflow(history: HappensBefore, counter: Counter, taker: Party) -> Iterator[Problem]:
    if early := _early(history, taker, taker.positions[:-COUNTER_MAX], taker.positions[COUNTER_MAX:]):
        count, send, wait = early
        places = send.location, wait.location
        yield CounterMayOverflow(
            kind="flag-misuse", severity="warning", places=places, counter=counter, send=send, wait=wait, count=count
        )


def _two_modes(history: HappensBefore, counter: Counter, taker: Party, senders: Sequence[Party]) -> Iterator[Problem]:
    firsts = (taker.record.links[position][0] for position in taker.positions.tolist())
    modes = ints(send.mode for trace, sent in firsts if isinstance(send := trace.table[trace.steps[sent]], Send))
    changes = np.flatnonzero(modes[1:] != modes[:-1])
    if len(changes) and (early := _early(history, taker, taker.positions[changes], taker.positions[changes + 1])):
        by_mode = {sender.mode: sender for sender in reversed(senders)}
        sends = tuple((mode, sender.fact(0)) for mode, sender in by_mode.items())
        places = tuple(send.location for _, send in sends[:2])
        yield EventModesMixed(
            kind="flag-misuse", places=places, counter=counter, sends=sends, wait=early[2], count=early[0]
        )


def counter_faults(history: HappensBefore, block: Sequence[CoreTrace]) -> Iterator[Problem]:
    senders, takers = counters(block)
    for counter, parties in takers.items():
        for taker in parties:
            if len(taker.positions) > COUNTER_MAX and not taker.step().internal:  # library ops have back pressure
                yield from _overflow(history, counter, taker)
            if len({sender.mode for sender in senders[counter]}) > 1:
                yield from _two_modes(history, counter, taker, senders[counter])
