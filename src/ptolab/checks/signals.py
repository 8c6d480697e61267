"""Signal words that let a wait down: by moving past its value, or by still holding it at the next launch."""

from __future__ import annotations

import operator
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ptolab.checks.facts import step_fact
from ptolab.findings import Problem
from ptolab.findings.sync import SignalLeftSet, SignalMovesOn
from ptolab.ordering.access_table import AccessTable
from ptolab.ordering.happens_before import HappensBefore
from ptolab.ordering.inter_core import on_thread
from ptolab.ordering.poll_edges import signal_words
from ptolab.trace import commands as c

# From the address of a word in one of the caller's arrays, to what it held before the run and holds now.
Contents = Callable[[int], tuple[int, int] | None]


class _Use(NamedTuple):
    order: int
    record: int
    position: int
    value: int  # that a poll compares with, or that a notify leaves


class _Word(NamedTuple):
    notifies: list[_Use]
    polls: list[_Use]


def _words(table: AccessTable) -> dict[int, _Word]:
    """Library ops look after their own words."""
    words: defaultdict[int, _Word] = defaultdict(lambda: _Word([], []))
    for number, signal, address, value in signal_words(table):
        command = table.records[number].analysis.path[signal.position]
        if isinstance(command, c.Notify):
            words[address].notifies.append(_Use(signal.order, number, signal.position, value))
        elif not command.internal:
            words[address].polls.append(_Use(signal.order, number, signal.position, signal.operand))
    return {address: _Word(sorted(word.notifies), sorted(word.polls)) for address, word in words.items()}


def _relation(table: AccessTable, poll: _Use) -> str:
    return table.records[poll.record].analysis.path.command(poll.position, c.Poll).relation


def _left_set(table: AccessTable, word: _Word, before: int, after: int) -> Iterator[Problem]:
    for poll in word.polls:
        passes = getattr(operator, _relation(table, poll))
        if word.notifies and passes(after, poll.value) and not passes(before, poll.value):
            wait, notify = (step_fact(table.records[use.record], use.position) for use in (poll, word.notifies[-1]))
            places = wait.location, notify.location
            yield SignalLeftSet(
                kind="flag-misuse", severity="note", places=places, wait=wait, notify=notify, value=after
            )
            return


def _changes_after(word: _Word, polls: Sequence[_Use]) -> Iterator[tuple[_Use, _Use]]:
    """Each poll with the next notify that changes the word. A later one could only come first by racing with that."""
    for poll in polls:
        later = (word.notifies[index] for index in range(bisect_left(word.notifies, poll), len(word.notifies)))
        if notify := next((notify for notify in later if notify.value != poll.value), None):
            yield poll, notify


def _moving_on(happens_before: HappensBefore, pairs: Sequence[tuple[_Use, _Use]]) -> Iterator[Problem]:
    table = happens_before.table
    polls, notifies = (on_thread(*np.array(uses).T[1:3]) for uses in zip(*pairs, strict=True))
    shown: set[tuple[int, ...]] = set()
    for row in np.flatnonzero(~happens_before.precedes(polls, notifies)).tolist():
        sites = tuple(id(table.records[use.record].analysis.path[use.position].site) for use in pairs[row])
        if sites not in shown:
            shown.add(sites)
            wait, notify = (step_fact(table.records[use.record], use.position) for use in pairs[row])
            places, value = (wait.location, notify.location), pairs[row][0].value
            yield SignalMovesOn(kind="deadlock", places=places, wait=wait, notify=notify, value=value)


def _blocks_for_equality(table: AccessTable, poll: _Use) -> bool:
    command = table.records[poll.record].analysis.path.command(poll.position, c.Poll)
    return command.relation == "eq" and command.blocks


def signal_faults(happens_before: HappensBefore, contents: Contents) -> Iterator[Problem]:
    table = happens_before.table
    words = _words(table)
    if not words:
        return
    # The runtime uploads a program's arguments for each run. Only windows, which several devices share, stay.
    persists = happens_before.device.any() or not any(record.task.managed for record in table.records)
    pairs: list[tuple[_Use, _Use]] = []
    for address, word in words.items():
        pairs += _changes_after(word, [poll for poll in word.polls if _blocks_for_equality(table, poll)])
        if table.has_ended and persists and word.polls and (values := contents(address)):
            yield from _left_set(table, word, *values)
    if pairs:
        yield from _moving_on(happens_before, pairs)
