"""Races on memory that several cores reach: global memory, and local buffers that another core writes into."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ptolab.checks.across import on_chain
from ptolab.checks.causes import Cause, Hints, diagnose
from ptolab.checks.history import History
from ptolab.checks.log import Log, Points, Rows
from ptolab.checks.order import NEVER
from ptolab.checks.routes import Field
from ptolab.checks.wording import Access, at, core_name, headline
from ptolab.diagnostics import Finding, Location
from ptolab.events import Action
from ptolab.events.arrays import Ints, Mask, grouped, ints
from ptolab.events.edges import CHAINS
from ptolab.target import Pipe


class Pairs(NamedTuple):
    first: Rows
    second: Rows

    def select(self, which: Mask | Ints) -> Pairs:
        return Pairs(self.first.select(which), self.second.select(which))

    def __bool__(self) -> bool:
        return len(self.first.record) > 0


def representatives(log: Log, pairs: Pairs) -> tuple[Pairs, list[int]]:
    """One pair for each two instructions, and how many it stands for."""
    lines = log.sites(pairs.first) << 32 | log.sites(pairs.second)
    groups = sorted((int(rows[0]), len(rows)) for _, rows in grouped(lines))
    return pairs.select(ints(row for row, _ in groups)), [size for _, size in groups]


def without_echoes(log: Log, pairs: Pairs) -> Pairs:
    """Drops the pairs in which one lane stores just what the other has stored."""
    echoes = ints(record.offset + slot for record in log.records for slot in record.echoes)
    if not pairs or not len(echoes):
        return pairs
    first, second = pairs
    block = ints(record.core.block for record in log.records) + (log.task << 32)
    is_lane = np.array([record.core.kind == "vector" for record in log.records])
    lanes = (block[first.record] == block[second.record]) & is_lane[first.record] & is_lane[second.record]
    echoed = np.isin(log.entries(first), echoes) | np.isin(log.entries(second), echoes)
    return pairs.select(~(lanes & (first.record != second.record) & echoed))


def _copies_itself(log: Log, rows: Rows) -> Mask:
    """Stores of a transfer whose source is its destination, as on the root of a broadcast. They change no byte."""
    found: Mask = log.flag(Field.COPY, rows) & (rows.slot > 0)
    entries = log.entries(rows.select(found))
    found[found] = log.addresses[entries] == log.addresses[entries - 1]
    return found


def _in_order_by_themselves(log: Log, pairs: Pairs) -> Mask:
    """Pairs on one core that the assembler or the hardware orders, or that the check of its own buffers covers."""
    first, second = pairs
    roots = log.field(Field.ROOT, first), log.field(Field.ROOT, second)
    by_assembler = (np.minimum(*roots) == 1) | ((roots[0] == roots[1]) & (roots[0] > 0))
    pipe = log.field(Field.ENDS, first)
    itself = np.array([log.target.orders_itself(pipe) for pipe in Pipe])[pipe]
    itself &= log.field(Field.BEGINS, first) == log.field(Field.BEGINS, second)
    itself &= second.done == second.position
    in_order: Mask = by_assembler | itself | (log.flag(Field.OWN, first) & log.flag(Field.OWN, second))
    in_order &= first.record == second.record
    return in_order


def split(history: History, pairs: Pairs) -> tuple[Pairs, Pairs]:
    """Conflicts that are ordered within a task or by signals, and those that are not ordered at all."""
    log = history.log
    pairs = pairs.select(~history.tasks.precedes(log.task[pairs.first.record], log.task[pairs.second.record]))
    pairs = without_echoes(log, pairs)
    ordered = _in_order_by_themselves(log, pairs)
    for first, second in (pairs, pairs[::-1]):
        if not ordered.all():
            ordered[~ordered] = history.precedes(log.ends(first.select(~ordered)), log.begins(second.select(~ordered)))
    racing = pairs.select(~ordered)
    return pairs.select(ordered), racing.select(
        ~(_copies_itself(log, racing.first) | _copies_itself(log, racing.second))
    )


def context(first: Access, second: Access) -> tuple[str, tuple[Location, ...]]:
    """Words that tell whose the first access is, and where the two tasks are submitted."""
    tasks = first.record.task, second.record.task
    if tasks[0] is tasks[1]:
        return "" if first.record is second.record else f" on {core_name(first.record)}", ()
    places = (
        task.location.labelled(f"submits task {task.number} ({task.name})") for task in tasks[::-1] if task.location
    )
    whose = f" in task {tasks[0].name}" * tasks[0].managed
    whose += f" on device {tasks[0].device}" * (tasks[0].device != tasks[1].device)
    return whose, tuple(places)


def _hints(history: History, first: Rows, second: Rows) -> list[Hints]:
    log = history.log
    ends, begins = log.ends(first), log.begins(second)
    issued = history.precedes(on_chain(first.record, first.position), begins)
    elsewhere = np.zeros(len(issued), bool)
    for chain in range(CHAINS):
        elsewhere |= history.precedes(ends, Points(second.record, np.full(len(issued), chain), second.position))
    later = history.precedes(ends, on_chain(second.record, NEVER))
    return list(map(Hints, issued.tolist(), elsewhere.tolist(), later.tolist()))


def _race(first: Access, second: Access, name: str, cause: Cause, count: int) -> Finding:
    whose, tasks = context(first, second)
    places = (second.location, first.location, *cause.places, *tasks)
    return Finding("race", "error", headline(first, second, name, whose), places, cause.why, cause.help, (), count)


def shared_races(history: History, racing: Pairs) -> Iterator[Finding]:
    if not racing:
        return
    log = history.log
    shown, counts = representatives(log, racing)
    forwards, backwards = _hints(history, *shown), _hints(history, *shown[::-1])
    for row, count in enumerate(counts):
        (one, _), (other, name) = log.access(shown.first, row), log.access(shown.second, row)
        first, second, cause = diagnose(one, other, forwards[row], backwards[row])
        yield _race(first, second, name, cause, count)


def unpublished(history: History, ordered: Pairs) -> Iterator[Finding]:
    """Writes that a signal to another device follows after a drain, but with no `dsb`."""
    log, device = history.log, history.device
    first, second = ordered
    is_data = log.flag(Field.WRITES, first) & ~log.flag(Field.SIGNAL, first)
    pairs = ordered.select(is_data & (device[first.record] != device[second.record]))
    if pairs:
        pairs = pairs.select(~history.published(log.ends(pairs.first), log.begins(pairs.second)))
    if not pairs:
        return
    shown, counts = representatives(log, pairs)
    for row, count in enumerate(counts):
        (write, _), (access, name) = log.access(shown.first, row), log.access(shown.second, row)
        signals = write.record.route.path.of(Action.NOTIFY)
        cause = Cause(
            "the pipes are drained before the signal, but only a dsb makes the data visible to another device",
            "put `pto.fence.barrier_all #pto.fence_scope<gm>` between the write and the tnotify",
            tuple(at(write.record, position, "signals") for position in signals[signals > write.position][:1].tolist()),
        )
        yield _race(write, access, name, cause, count)
