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
from ptolab.ordering.path_analysis import TraceRecord
from ptolab.target import COUNTER_MAX
from ptolab.trace.commands import Send


def _early(
    happens_before: HappensBefore, taker: Party, taken: Ints, later: Ints
) -> tuple[int, StepFact, StepFact] | None:
    """How often the credit of a `later` receive can arrive before the `taken` one has passed, and the first such."""
    table, record = happens_before.table, taker.record
    sends = [
        (row, table.numbers[trace.task, trace.core], sent)
        for row, position in enumerate(later.tolist())
        for trace, sent in record.matched_sends[position]
    ]
    rows, senders, sent = np.array(sends, np.int64).reshape(-1, 3).T
    waits = Points(
        np.full(len(rows), table.numbers[record.task, record.core]), record.analysis.holds(taken[rows]), taken[rows]
    )
    held_back = np.zeros(len(later), bool)
    # A credit needs all its senders, so one that is held back holds it back.
    held_back[rows[happens_before.precedes(waits, at_steps(table, senders, sent))]] = True
    early = np.flatnonzero(~held_back)
    if not len(early):
        return None
    row = int(np.searchsorted(rows, early[0]))
    return len(early), step_fact(table.records[senders[row]], sent[row]), step_fact(record, taken[early[0]])


def _overflow(happens_before: HappensBefore, counter: Counter, taker: Party) -> Iterator[Problem]:
    if early := _early(happens_before, taker, taker.positions[:-COUNTER_MAX], taker.positions[COUNTER_MAX:]):
        count, send, wait = early
        places = send.location, wait.location
        yield CounterMayOverflow(kind="flag-misuse", places=places, counter=counter, send=send, wait=wait, count=count)


def _two_modes(
    happens_before: HappensBefore, counter: Counter, taker: Party, senders: Sequence[Party]
) -> Iterator[Problem]:
    firsts = (taker.record.matched_sends[position][0] for position in taker.positions.tolist())
    modes = ints(send.mode for trace, sent in firsts if isinstance(send := trace.table[trace.steps[sent]], Send))
    changes = np.flatnonzero(modes[1:] != modes[:-1])
    if len(changes) and (
        early := _early(happens_before, taker, taker.positions[changes], taker.positions[changes + 1])
    ):
        by_mode = {sender.mode: sender for sender in reversed(senders)}
        sends = tuple((mode, sender.fact(0)) for mode, sender in by_mode.items())
        places = tuple(send.location for _, send in sends[:2])
        yield EventModesMixed(
            kind="flag-misuse", places=places, counter=counter, sends=sends, wait=early[2], count=early[0]
        )


def counter_faults(happens_before: HappensBefore, block: Sequence[TraceRecord]) -> Iterator[Problem]:
    senders, takers = counters(block)
    for counter, parties in takers.items():
        for taker in parties:
            if len(taker.positions) > COUNTER_MAX and not taker.command().internal:  # library ops have back pressure
                yield from _overflow(happens_before, counter, taker)
            if len({sender.mode for sender in senders[counter]}) > 1:
                yield from _two_modes(happens_before, counter, taker, senders[counter])
