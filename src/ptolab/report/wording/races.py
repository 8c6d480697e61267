"""Words for races."""

from __future__ import annotations

from typing import NamedTuple

from ptolab.diagnostics import Location
from ptolab.findings import AccessFact, StepFact
from ptolab.findings import races as r
from ptolab.findings.fixes import UsePipe
from ptolab.findings.names import core_name
from ptolab.report.wording.fixes import advice
from ptolab.report.wording.languages import Language
from ptolab.report.wording.phrases import Words, access_at, at, memory_name, op_name, submits, whose
from ptolab.target import Pipe


class _Explanation(NamedTuple):
    why: str
    help: str = ""  # left out, it follows from the problem's fix
    places: tuple[Location, ...] = ()


def _headline(first: AccessFact, second: AccessFact) -> str:
    """Says what goes wrong if `second` does not wait for `first`."""
    earlier, later = op_name(first.step) + whose(first.step, second.step), op_name(second.step)
    name = memory_name(second)
    if later == op_name(first.step):
        earlier = f"another {earlier}"
    if not second.writes:
        return f"{later} can read {name} before {earlier} has written it"
    if not first.writes:
        return f"{later} can overwrite {name} while {earlier} is still reading it"
    return f"{later} and {earlier} can write {name} in either order"


def _line(step: StepFact) -> int:
    return step.location.line


def _pipe_name(step: StepFact) -> str:
    """The scalar unit starts an asynchronous copy."""
    return (Pipe.S if step.pipe is None else step.pipe).name


def _on_one_core(race: r.Race, language: Language) -> _Explanation:
    second, first = (access.step for access in race.accesses)
    source, dest = _pipe_name(first), _pipe_name(second)
    nothing = f"nothing orders {source} before {dest}"
    match cause := race.cause:
        case r.SeparatePointers():
            why = f"ptoas assumes that {' and '.join(cause.roots)} never overlap, so it inserts no sync between them"
            return _Explanation(why, f"use one pointer for both, or {advice(race.fix, language)}")
        case r.AcrossCall():
            return _Explanation("these ops are in different functions, and ptoas inserts no sync across a call")
        case r.FlagSetTooEarly():
            why = f"the wait on line {_line(cause.wait)} pairs with the set on line {_line(cause.set)}"
            return _Explanation(f"{why}, which is issued before line {_line(first)} and so does not wait for it")
        case r.FlagAwaitedTooLate():
            why = f"the flag set on line {_line(cause.set)} is not awaited until line {_line(cause.wait)}"
            return _Explanation(f"{why}, which is too late")
        case r.FlagPointsBackwards():
            return _Explanation(f"the flag on line {_line(cause.set)} orders {dest} before {source}; {nothing}")
        case r.BarrierOnOnePipe():
            barrier = cause.barrier
            why = f"the barrier on line {_line(barrier)} orders {_pipe_name(barrier)} only against itself"
            return _Explanation(f"{why}; {nothing}")
    if first.pipe is None:
        return _Explanation("the copy runs outside the pipes, and has not been awaited")
    if source == dest:
        return _Explanation(f"{dest} starts its ops in order, but one may start before the previous one has finished")
    return _Explanation(f"each pipe runs at its own pace, and {nothing}")


def _overtaken(race: r.Race, cause: r.SignalOvertakes, language: Language) -> _Explanation:
    first, signal, help = race.accesses[1].step, cause.signal, ""
    if first.pipe is None:
        why = f"the signal on line {_line(signal)} does not wait for the copy"
    elif cause.is_notify:
        why = f"{op_name(signal)} on line {_line(signal)} is a scalar store, and does not wait for {first.pipe.name}"
    else:
        why = f"the signal on line {_line(signal)} waits only for {_pipe_name(signal)}"
        why += f", so it can overtake {first.pipe.name}"
        if isinstance(race.fix, UsePipe):
            barrier = language.barrier.format(Pipe.ALL.name)
            help = f"send it from {first.pipe.spelling}, or put `{barrier}` before line {_line(signal)}"
    return _Explanation(why, help, (at(signal, "signals"),))


def _between_cores(race: r.Race, language: Language) -> _Explanation:
    second, first = (access.step for access in race.accesses)
    what = f"{op_name(first)} on line {_line(first)}"
    match cause := race.cause:
        case r.SignalOvertakes():
            return _overtaken(race, cause, language)
        case r.WaitHoldsOtherPipe():
            held, pipe = _pipe_name(cause.wait), _pipe_name(second)
            why = f"the wait on line {_line(cause.wait)} blocks only {held}, so {pipe} does not wait"
            help = f"wait on PIPE_{pipe}" if race.fix else f"add a flag from {held} to {pipe} after it"
            return _Explanation(why, help, (at(cause.wait, "waits"),))
        case r.SlotFreedEarly():
            why = f"the slot is freed on line {_line(cause.free)}, before {op_name(first)} has used it"
            help = "free the slot after its last use; if that use is on another pipe, add a flag between the two"
            return _Explanation(why, help, (at(cause.free, "frees a slot"),))
        case r.WaitNeedsNoSignal():
            why = f"{op_name(cause.wait)} on line {_line(cause.wait)} can pass before the signal after {what}"
            help = "send one signal for each wait, after the access and from the pipe that makes it"
            if cause.is_poll:
                help = "wait for a value that the counter cannot reach without that signal"
            return _Explanation(why, help, (at(cause.wait, "waits"),))
        case r.WaitComesLater():
            places = (at(cause.wait, "waits"),) if cause.wait else ()
            return _Explanation(
                f"the wait for {what} comes only after line {_line(second)}", "move the wait up", places
            )
        case r.NotFenced():
            return _Explanation(
                "the pipes are drained before the signal, but only a dsb makes the data visible to another device",
                f"put `{language.fence}` between the write and the tnotify",
                (at(cause.signal, "signals"),) if cause.signal else (),
            )
    return _unrelated(*reversed(race.accesses))


def _unrelated(first: AccessFact, second: AccessFact) -> _Explanation:
    one, other = first.step.core, second.step.core
    if one.device != other.device:
        why = f"device {other.device} waits for no signal that device {one.device} sends after its access"
        return _Explanation(why, "put a fence and a tnotify after one access, and a twait before the other")
    if one.task != other.task:
        why = f"no chain of dependencies connects task {one.task.number} ({one.task.name})"
        why += f" and task {other.task.number} ({other.task.name})"
        if not first.writes:
            why += "; the runtime never makes a writer wait for an earlier reader"
        return _Explanation(why, "make the later task depend on the earlier one, or give it a buffer of its own")
    why = f"{core_name(one)} and {core_name(other)} run side by side, and no signal orders these accesses"
    return _Explanation(why, "give each core bytes of its own, or signal after one access and wait before the other")


def shared_race(race: r.Race, language: Language) -> Words:
    second, first = race.accesses
    explain = _on_one_core if first.step.core == second.step.core else _between_cores
    why, help, places = explain(race, language)
    locations = access_at(second), access_at(first), *places, *submits(second.step, first.step)
    return Words(_headline(first, second), locations, why, help or advice(race.fix, language))


def pipe_race(race: r.PipeRace, language: Language) -> Words:
    second, first = race.accesses
    notes = []
    if first.operand != second.operand:
        notes.append(f"{second.operand} and {first.operand} share these bytes")
    if race.between_loads:
        notes.append("ptoas puts no barrier between two loads; the Ascend C manual asks for one")
    return shared_race(race, language)._replace(notes=notes)


def no_pipe_sync(problem: r.NoPipeSync, language: Language) -> Words:
    shown = pipe_race(problem.races[0], language)
    lines = {place.line for race in problem.races for place in race.places} - {place.line for place in problem.places}
    return Words(
        f"the function has no pipe sync at all: {shown.message}",
        shown.locations,
        "each pipe runs at its own pace, and the function has no flag or barrier",
        language.add_all_sync,
        [f"other lines that race: {', '.join(map(str, sorted(lines)))}"] if lines else [],
    )


def left_running(problem: r.LeftRunning, language: Language) -> Words:
    step, task = problem.step, problem.step.core.task
    submitted = [task.location.labelled(f"submits task {task.number} ({task.name})")] if task.location else []
    return Words(
        f"{op_name(step)} may still be running when task {task.name} ends",
        (at(step, "is not waited for"), *submitted),
        "the runtime starts the next task as soon as the function returns, without waiting for the pipes",
        advice(problem.fix, language),
    )
