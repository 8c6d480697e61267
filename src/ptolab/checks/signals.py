"""Signal words that let a wait down: by moving past its value, or by still holding it at the next launch."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from ptolab.checks.facts import step_fact
from ptolab.findings import Problem, StepFact
from ptolab.findings.sync import SignalLeftSet, SignalMovesOn
from ptolab.ordering.access_table import AccessTable
from ptolab.ordering.arrays import Ints, among, distinct, grouped, heads
from ptolab.ordering.happens_before import HappensBefore
from ptolab.ordering.inter_core import on_thread
from ptolab.ordering.signal_log import EQ, SignalLog, WordUses
from ptolab.trace import commands as c

# From the address of a word in one of the caller's arrays, to what it held before the run and holds now.
Contents = Callable[[int], tuple[int, int] | None]


def _by_ops(table: AccessTable, polls: WordUses, notifies: WordUses) -> Iterator[tuple[StepFact, StepFact, Ints]]:
    """For each two ops among pairs of a poll and a notify: the steps of the first such pair, and the rows of all."""
    sites = [table.sites_at(uses.record, uses.position) for uses in (polls, notifies)]
    for rows in sorted((rows for _, rows in grouped(sites[0] << 32 | sites[1])), key=lambda rows: int(rows[0])):
        wait, notify = (
            step_fact(table.records[uses.record[rows[0]]], uses.position[rows[0]]) for uses in (polls, notifies)
        )
        yield wait, notify, rows


def _left_set(table: AccessTable, log: SignalLog, contents: Contents) -> Iterator[Problem]:
    """Library ops look after their own words."""
    polls = log.polls.select((log.polls.internal == 0) & among(log.polls.word, log.notifies.word))
    before, after = np.zeros((2, len(log.addresses)), np.int64)
    for word in distinct(polls.word).tolist():
        before[word], after[word] = contents(int(log.addresses[word])) or (0, 0)
    old, new = before[polls.word], after[polls.word]
    polls = polls.select(polls.pass_on(new, new) & ~polls.pass_on(old, old))
    polls = polls.select(heads(polls.word))
    notifies = log.notifies.select(log.notifies.word.searchsorted(polls.word, "right") - 1)
    for wait, notify, rows in _by_ops(table, polls, notifies):
        yield SignalLeftSet(
            kind="flag-misuse",
            severity="note",
            places=(wait.location, notify.location),
            wait=wait,
            notify=notify,
            value=int(after[polls.word[rows[0]]]),
            count=len(rows),
        )


def _changes(log: SignalLog) -> tuple[WordUses, WordUses]:
    """Each wait for equality, with the next notify that changes the word.

    A later notify could only come first by racing with that one.
    """
    history, waits = log.notifies, (log.polls.kind == EQ) & (log.polls.blocks == 1) & (log.polls.internal == 0)
    polls, later = log.polls.select(waits), log.arrived[waits]
    word, value = np.append(history.word, [-1, -2]), np.append(history.value, [0, 0])
    changes = np.flatnonzero(heads(word, value))
    stays = (word[later] == polls.word) & (value[later] == polls.operand)
    later = np.where(stays, changes[changes.searchsorted(later, "right")], later)
    exists = word[later] == polls.word
    return polls.select(exists), history.select(later[exists])


def _moving_on(happens_before: HappensBefore) -> Iterator[Problem]:
    polls, notifies = _changes(happens_before.signals)
    racing = ~happens_before.precedes(*(on_thread(uses.record, uses.position) for uses in (polls, notifies)))
    polls, notifies = polls.select(racing), notifies.select(racing)
    for wait, notify, rows in _by_ops(happens_before.table, polls, notifies):
        places, value = (wait.location, notify.location), int(polls.operand[rows[0]])
        yield SignalMovesOn(kind="deadlock", places=places, wait=wait, notify=notify, value=value)


def signal_faults(happens_before: HappensBefore, contents: Contents) -> Iterator[Problem]:
    table = happens_before.table
    if not len(table.having(c.Poll)):
        return
    # The runtime uploads a program's arguments for each run. Only windows, which several devices share, stay.
    persists = happens_before.device.any() or not any(record.task.managed for record in table.records)
    if table.has_ended and persists:
        yield from _left_set(table, happens_before.signals, contents)
    yield from _moving_on(happens_before)
