"""Why two accesses to shared memory race, in words, and what would order them."""

from __future__ import annotations

from typing import NamedTuple

from ptolab.checks.pipes import advice
from ptolab.checks.wording import Access, at, core_name, line, op_name
from ptolab.diagnostics import Location
from ptolab.events import Action
from ptolab.target import Pipe


class Hints(NamedTuple):
    """How nearly two accesses are in order."""

    overtaken: bool  # they would be, if the first had ended as soon as it was issued
    misdirected: bool  # they would be, if the second ran on another pipe
    late: bool  # the first ends before the second's function does


class Cause(NamedTuple):
    why: str
    help: str
    places: tuple[Location, ...] = ()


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
    frees = first.record.route.path.where(lambda step: step.action is Action.SEND and "tfree" in step.site.name)
    if "tpush" in second.step.site.name and (frees < first.position).any():
        free = at(first.record, int(frees[frees < first.position][-1]), "frees a slot")
        why = f"the slot is freed on line {free.line}, before {op_name(first.step)} has used it"
        return Cause(why, "free it after its last use, with a flag to the freeing pipe from any other", (free,))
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


def _cause(first: Access, second: Access, hints: Hints) -> Cause | None:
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


def _on_one_core(first: Access, second: Access) -> Cause:
    if first.step.auto and first.step.action is second.step.action is Action.WORK:
        why = f"the assembler takes {first.touch.root} and {second.touch.root} for separate memory"
        return Cause(why, f"use one pointer for both, or put `pto.barrier <PIPE_ALL>` before line {line(second.step)}")
    return Cause(*advice(first.record.route, first.position, second.position))


def diagnose(one: Access, other: Access, forwards: Hints, backwards: Hints) -> tuple[Access, Access, Cause]:
    """Two racing accesses in the order that their author seems to have meant, and why that order does not hold."""
    if one.record is other.record:
        first, second = sorted((one, other), key=lambda access: access.position)
        return first, second, _on_one_core(first, second)
    for first, second, hints in ((one, other, forwards), (other, one, backwards)):
        if cause := _cause(first, second, hints):
            return first, second, cause
    for first, second in ((one, other), (other, one)):
        if _seems_signalled(first, second):
            return first, second, _too_late(first, second)
    first, second = sorted((one, other), key=lambda access: (access.record.task.number, access.record.core))
    return first, second, _unrelated(first, second)
