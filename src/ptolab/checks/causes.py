"""Why two accesses race, and what would order them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ptolab.checks.facts import Side, step_fact
from ptolab.findings import fixes, races
from ptolab.findings.problem import Fix
from ptolab.ordering.edges import flags
from ptolab.target import FLAG_IDS, Pipe
from ptolab.trace import commands as c
from ptolab.traits import Trait


class Hints(NamedTuple):
    """How nearly two accesses on different cores are in order."""

    overtaken: bool  # they would be, if the first had ended as soon as it was issued
    misdirected: bool  # they would be, if the second ran on another pipe
    late: bool  # the first ends before the second's function does


class Diagnosis(NamedTuple):
    cause: races.Cause
    fix: Fix | None = None


def _nearest_sync(first: Side, second: Side) -> races.Cause:
    """The flag or barrier that was most likely meant to order two accesses on different pipes of one core."""
    record, path = first.record, first.record.analysis.path
    earlier, later, source, dest = first.position, second.position, first.command.pipe, second.command.pipe
    near: list[tuple[int, int, races.Cause]] = []  # with how likely the mistake is, and how far away
    for sets, waits in flags(path):
        count = min(len(sets), len(waits))
        if not count or path[sets[0]].internal:
            continue
        pipes = path.command(sets[0], c.SetFlag).flag[:2]
        taken = int(np.searchsorted(waits[:count], later))
        if pipes == (source, dest) and taken:
            set, wait = step_fact(record, sets[taken - 1]), step_fact(record, waits[taken - 1])
            near.append((1, later - wait.position, races.FlagSetTooEarly(set=set, wait=wait)))
        if pipes == (source, dest) and taken < count and earlier < sets[taken] < later:
            set, wait = step_fact(record, sets[taken]), step_fact(record, waits[taken])
            near.append((0, wait.position - later, races.FlagAwaitedTooLate(set=set, wait=wait)))
        if pipes == (dest, source):
            near.append((2, abs(sets[0] - later), races.FlagPointsBackwards(set=step_fact(record, sets[0]))))
    if near:
        return min(near, key=lambda candidate: candidate[:2])[2]
    barriers = path.where(lambda command: isinstance(command, c.Barrier) and command.pipe in (source, dest))
    between = barriers[(earlier < barriers) & (barriers < later)]
    return races.BarrierOnOnePipe(barrier=step_fact(record, between[0])) if len(between) else races.Cause()


def _are_across_call(first: Side, second: Side) -> bool:
    """Whether one of two accesses is left to ptoas, and the other lies in another function."""
    one, other = first.command, second.command
    return (one.auto_sync or other.auto_sync) and len({one.within, other.within} - {""}) > 1


def on_one_core(first: Side, second: Side) -> Diagnosis:
    source, dest = first.command.pipe, second.command.pipe
    if isinstance(first.command, c.AsyncCopy):
        return Diagnosis(races.Cause(), fixes.AwaitCopy(before=second.location))
    if _are_across_call(first, second):
        return Diagnosis(races.AcrossCall(), fixes.AddBarrier(pipe=Pipe.ALL, before=second.location))
    if source is dest:
        return Diagnosis(races.Cause(), fixes.AddBarrier(pipe=dest, before=second.location))
    cause, commands = _nearest_sync(first, second), first.record.analysis.path.commands
    taken = {step.id for step in commands if isinstance(step, c.SetFlag) and step.flag[:2] == (source, dest)}
    free = min(set(range(FLAG_IDS)) - taken, default=None)
    if free is None:
        return Diagnosis(cause, fixes.AddBarrier(pipe=Pipe.ALL, before=second.location))
    loops = first.command.loops and second.command.loops
    stands_earlier = (second.location.line, second.location.column) <= (first.location.line, first.location.column)
    fix = fixes.AddFlag(
        source=source,
        dest=dest,
        id=free,
        set_after=first.location,
        wait_before=second.location,
        across_trips=bool(loops) and stands_earlier,
    )
    return Diagnosis(cause, fix)


def _overtaken(first: Side) -> Diagnosis | None:
    path, pipe = first.record.analysis.path, first.command.pipe
    signals = path.of(c.Send, c.Notify)
    later = signals[signals > first.position]
    if not len(later):
        return None
    signal, is_notify = step_fact(first.record, later[0]), isinstance(path[later[0]], c.Notify)
    cause = races.SignalOvertakes(signal=signal, is_notify=is_notify)
    if isinstance(first.command, c.AsyncCopy):
        return Diagnosis(cause, fixes.AwaitCopy(before=signal.location))
    if is_notify:
        return Diagnosis(cause, fixes.AddFence(before=signal.location))
    if pipe is Pipe.S or signal.internal:
        return Diagnosis(cause, fixes.AddBarrier(pipe=Pipe.ALL, before=signal.location))
    return Diagnosis(cause, fixes.UsePipe(op=signal.location, pipe=pipe))


def _misdirected(second: Side) -> Diagnosis | None:
    """A wait on the second access's core does follow the first access, but holds another pipe."""
    waits = second.record.analysis.path.of(c.Receive)
    earlier = waits[waits < second.position]
    if not len(earlier):
        return None
    wait = step_fact(second.record, earlier[-1])
    fix = None if wait.internal else fixes.UsePipe(op=wait.location, pipe=second.command.pipe)
    return Diagnosis(races.WaitHoldsOtherPipe(wait=wait), fix)


def _too_late(first: Side, second: Side) -> Diagnosis:
    """The signal that follows the first access is taken only after the second."""
    frees = first.record.analysis.path.where(
        lambda command: isinstance(command, c.Send) and Trait.FREE in command.traits
    )
    frees = frees[frees < first.position]
    if Trait.PUSH in second.command.traits and len(frees):
        return Diagnosis(races.SlotFreedEarly(free=step_fact(first.record, frees[-1])))
    path = second.record.analysis.path
    waits = path.of(c.Receive, c.Poll)
    before, after = waits[waits < second.position], waits[waits > second.position]
    if len(before):
        is_poll = isinstance(path[before[-1]], c.Poll)
        return Diagnosis(races.WaitNeedsNoSignal(wait=step_fact(second.record, before[-1]), is_poll=is_poll))
    return Diagnosis(races.WaitComesLater(wait=step_fact(second.record, after[0]) if len(after) else None))


def _hinted(first: Side, second: Side, hints: Hints) -> Diagnosis | None:
    if hints.overtaken:
        return _overtaken(first)
    if hints.misdirected:
        return _misdirected(second)
    return _too_late(first, second) if hints.late else None


def _seems_signalled(first: Side, second: Side) -> bool:
    """A signal follows the one and a wait precedes the other, though the wait does not need that signal."""
    sends = first.record.analysis.path.of(c.Send, c.Notify) > first.position
    waits = second.record.analysis.path.of(c.Receive, c.Poll) < second.position
    can_meet = first.record.task is second.record.task or first.record.core.device != second.record.core.device
    return can_meet and bool(sends.any() and waits.any())


def diagnose(one: Side, other: Side, forwards: Hints, backwards: Hints) -> tuple[Side, Side, Diagnosis]:
    """Two racing accesses to shared memory in the order that their author seems to have meant, and why it fails."""
    if one.record is other.record:
        first, second = sorted((one, other), key=lambda side: side.position)
        are_work = isinstance(first.command, c.Work) and isinstance(second.command, c.Work)
        if first.command.auto_sync and are_work and not _are_across_call(first, second):
            cause = races.SeparatePointers(roots=(first.access.root, second.access.root))
            return first, second, Diagnosis(cause, fixes.AddBarrier(pipe=Pipe.ALL, before=second.location))
        return first, second, on_one_core(first, second)
    for first, second, hints in ((one, other, forwards), (other, one, backwards)):
        if diagnosis := _hinted(first, second, hints):
            return first, second, diagnosis
    for first, second in ((one, other), (other, one)):
        if _seems_signalled(first, second):
            return first, second, _too_late(first, second)
    first, second = sorted((one, other), key=lambda side: (side.record.task.number, side.record.core))
    return first, second, Diagnosis(races.Cause())
