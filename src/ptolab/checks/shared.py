"""Races on memory that several cores reach: global memory, and local buffers that another core writes into."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ptolab.checks.across import on_chain
from ptolab.checks.history import History
from ptolab.checks.log import Log, Points, Rows
from ptolab.checks.order import NEVER
from ptolab.checks.pipes import advice
from ptolab.checks.routes import Field
from ptolab.checks.wording import Access, at, core_name, headline, line, op_name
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


class Cause(NamedTuple):
    why: str
    help: str
    places: tuple[Location, ...] = ()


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


def _overtaken(first: Access) -> Cause | None:
    """The first access was issued, but had not ended, when its core signalled."""
    path = first.record.route.path
    signals = path.of(Action.SEND, Action.NOTIFY)
    for position in signals[signals > first.position][:1].tolist():
        step, pipe = path[position], first.step.pipe
        place = (at(first.record, position, "signals"),)
        if first.step.action is Action.ASYNC:
            why = f"the signal on line {line(step)} does not wait for the copy"
            return Cause(why, "wait for the copy's event before the signal", place)
        if step.action is Action.NOTIFY:
            why = f"{op_name(step)} on line {line(step)} is a scalar store, and does not wait for {pipe.name}"
            return Cause(why, f"put `pto.fence.barrier_all #pto.fence_scope<gm>` before line {line(step)}", place)
        why = f"the signal on line {line(step)} waits only for {step.pipe.name}, so it can overtake {pipe.name}"
        fix = f"send it from {pipe.spelling}, or put" if pipe is not Pipe.S and not step.internal else "put"
        return Cause(why, f"{fix} `pto.barrier <PIPE_ALL>` before line {line(step)}", place)
    return None


def _misdirected(second: Access) -> Cause | None:
    """A wait on the second access's core does follow the first access, but holds another pipe."""
    path, pipe = second.record.route.path, second.step.pipe
    waits = path.of(Action.RECEIVE)
    for position in waits[waits < second.position][-1:].tolist():
        step = path[position]
        why = f"the wait on line {line(step)} holds only {step.pipe.name}, and {pipe.name} runs on"
        fix = f"add a flag from {step.pipe.name} to {pipe.name} after it"
        return Cause(why, fix if step.internal else f"wait on {pipe.spelling}", (at(second.record, position, "waits"),))
    return None


def _too_late(first: Access, second: Access) -> Cause:
    """The signal that follows the first access is taken only after the second."""
    path = second.record.route.path
    waits = path.of(Action.RECEIVE, Action.POLL)
    before, after = waits[waits < second.position][-1:].tolist(), waits[waits > second.position][:1].tolist()
    what = f"{op_name(first.step)} on line {line(first.step)}"
    if before:
        step = path[before[0]]
        why = f"{op_name(step)} on line {line(step)} can pass without any signal that follows {what}"
        fix = "wait for a value that cannot be reached without that signal"
        if step.action is Action.RECEIVE:
            fix = "signal after the access, from its pipe, and once for each wait"
        return Cause(why, fix, (at(second.record, before[0], "waits"),))
    why = f"the wait for {what} comes only after line {line(second.step)}"
    return Cause(why, "move the wait up", tuple(at(second.record, position, "waits") for position in after))


def _unrelated(first: Access, second: Access) -> Cause:
    one, other = first.record, second.record
    if one.core.device != other.core.device:
        why = f"no signal that device {other.core.device} waits for follows the access of device {one.core.device}"
        return Cause(why, "publish with a fence and tnotify, and twait before the access")
    if one.task is not other.task:
        names = f"task {one.task.number} ({one.task.name}) and task {other.task.number} ({other.task.name})"
        why = f"no path in the task graph joins {names}"
        if not first.touch.writes:
            why += "; the runtime infers no edge from a reader to a later writer"
        return Cause(why, "make the later task depend on the earlier one, or give it a buffer of its own")
    why = f"{core_name(one)} and {core_name(other)} run side by side, and no signal orders these accesses"
    return Cause(why, "give each core bytes of its own, or signal after one access and wait before the other")


def _hints(history: History, first: Rows, second: Rows) -> list[tuple[bool, bool, bool]]:
    """For each pair, whether the order fails only at the sender's pipe, at the receiver's pipe, or in time."""
    log = history.log
    ends, begins = log.ends(first), log.begins(second)
    issued = history.precedes(on_chain(first.record, first.position), begins)
    elsewhere = np.zeros(len(issued), bool)
    for chain in range(CHAINS):
        elsewhere |= history.precedes(ends, Points(second.record, np.full(len(issued), chain), second.position))
    later = history.precedes(ends, on_chain(second.record, NEVER))
    return list(zip(issued.tolist(), elsewhere.tolist(), later.tolist(), strict=True))


def _cause(first: Access, second: Access, hints: tuple[bool, bool, bool]) -> Cause | None:
    overtaken, misdirected, late = hints
    if overtaken:
        return _overtaken(first)
    if misdirected:
        return _misdirected(second)
    return _too_late(first, second) if late else None


def _seems_signalled(first: Access, second: Access) -> bool:
    """A signal follows the one and a wait precedes the other, though the wait does not need that signal."""
    sends = first.record.route.path.of(Action.SEND, Action.NOTIFY) > first.position
    waits = second.record.route.path.of(Action.RECEIVE, Action.POLL) < second.position
    can_meet = first.record.task is second.record.task or first.record.core.device != second.record.core.device
    return can_meet and bool(sends.any() and waits.any())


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
        (first, name), (second, other_name) = log.access(shown.first, row), log.access(shown.second, row)
        if first.record is second.record:
            first, second = sorted((first, second), key=lambda access: access.position)
            why, fix = advice(first.record.route, first.position, second.position)
            if first.step.auto and first.step.action is second.step.action is Action.WORK:
                why = f"the assembler takes {first.touch.root} and {second.touch.root} for separate memory"
                fix = f"use one pointer for both, or put `pto.barrier <PIPE_ALL>` before line {line(second.step)}"
            yield _race(first, second, name, Cause(why, fix), count)
        elif cause := _cause(first, second, forwards[row]):
            yield _race(first, second, other_name, cause, count)
        elif cause := _cause(second, first, backwards[row]):
            yield _race(second, first, name, cause, count)
        elif _seems_signalled(first, second):
            yield _race(first, second, other_name, _too_late(first, second), count)
        elif _seems_signalled(second, first):
            yield _race(second, first, name, _too_late(second, first), count)
        else:
            first, second = sorted((first, second), key=lambda access: (access.record.task.number, access.record.core))
            yield _race(first, second, name, _unrelated(first, second), count)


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
