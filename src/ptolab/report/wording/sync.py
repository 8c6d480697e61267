"""Words for misused flags, buffer ids and events."""

from __future__ import annotations

from ptolab.findings import sync as s
from ptolab.findings.names import core_name
from ptolab.report.wording.languages import Language
from ptolab.report.wording.phrases import Words, at, op_name, plural
from ptolab.target import COUNTER_MAX

_BUFFER_ID_FAULTS = {
    "not-held": "is released while it is not held",
    "other-pipe": "is acquired by one pipe and released by another",
    "held": "is acquired again before it is released",
    "kept": "is still held when the function returns",
}
_EVENT_USERS = {"kernel": "the kernel's own events", "fifo": "a cube-vector pipe", "syncall": "syncall"}


def _flag(flag: s.FlagName) -> str:
    source, dest, id = flag
    return f"flag {source.name}->{dest.name} EVENT_ID{id}"


def _event(counter: s.Counter) -> str:
    return f"{'intra-block' if counter.intra_block else 'FFTS'} event {counter.id}"


def flag_set_twice(problem: s.FlagSetTwice, language: Language) -> Words:
    inside = [step for step in (problem.first, problem.second) if step.internal]
    return Words(
        f"{_flag(problem.flag)} is set twice with no wait in between",
        (at(problem.second, "sets it again"), at(problem.first, "sets it")),
        "a flag is one bit, so a second set is undefined: the two may merge and leave a wait hanging",
        "use another event id for one of them, or wait for the first before setting it again",
        [f"{op_name(step)} uses this flag internally" for step in inside[:1]],
    )


def flag_left_set(problem: s.FlagLeftSet, language: Language) -> Words:
    locations = [at(problem.last, "last sets it")]
    if problem.first.location.line != problem.last.location.line:
        locations.append(at(problem.first, "first sets it"))
    return Words(
        f"{_flag(problem.flag)} is still set when the function returns",
        locations,
        f"it has {plural(problem.sets, 'set')} and {plural(problem.waits, 'wait')}, "
        "so a wait in the next kernel on this core would pass too early",
        "wait for it before the function returns",
    )


def buffer_id_misused(problem: s.BufferIdMisused, language: Language) -> Words:
    return Words(
        f"buffer id {problem.id} {_BUFFER_ID_FAULTS[problem.fault]}",
        [at(step, "releases it" if releases else "acquires it") for step, releases in problem.steps],
        "get_buf and rls_buf of one id must alternate, and each pair must name one pipe",
        "put a get_buf before each use and a rls_buf after it, both on the pipe of that use",
    )


def event_id_shared(problem: s.EventIdShared, language: Language) -> Words:
    users = " and by ".join(_EVENT_USERS[user] for user, _ in problem.users)
    return Words(
        f"{_event(problem.counter)} is used both by {users}",
        [at(step, "uses it") for _, step in problem.users],
        "they share one counter, so a wait of one can consume a signal that was meant for the other",
        "pick a free id: a cube-vector pipe uses the ids from its flag_base up, and syncall uses 11 to 14",
    )


def wrong_signal_domain(problem: s.WrongSignalDomain, language: Language) -> Words:
    receiver = core_name(problem.receiver)
    return Words(
        f"{_event(problem.counter)} is sent, but {receiver} waits for that id with the other family of ops",
        (at(problem.send, "sends it"), at(problem.wait, "waits")),
        "on A5, sync.set and sync.wait use FFTS, and the intra-block ops have counters of their own",
        "use set_intra_block with wait_intra_block, or sync.set with sync.wait",
    )


def credits_left_over(problem: s.CreditsLeftOver, language: Language) -> Words:
    send, left = problem.last_send, plural(problem.sends - problem.waits, "signal")
    counts = f"it has {plural(problem.sends, 'send')} and {plural(problem.waits, 'wait')}"
    return Words(
        f"{_event(problem.counter)} has {left} that {core_name(problem.receiver)} never waits for",
        (at(send, "sends it"), *(at(wait, "last wait") for wait in problem.last_waits)),
        f"{counts}, so a wait in the next kernel would pass too early",
        f"match each {op_name(send)} on the other side" if send.internal else "wait once for each send",
    )


def counter_overflows(problem: s.CounterOverflows, language: Language) -> Words:
    return Words(
        f"{problem.op.removeprefix('pto.')} overflows the counter of event {problem.id}",
        why=f"a counter holds {COUNTER_MAX} signals, and one more aborts the kernel",
        help="make the sender wait for its receiver",
    )


def counter_may_overflow(problem: s.CounterMayOverflow, language: Language) -> Words:
    return Words(
        f"the counter of {_event(problem.counter)} can overflow if its sender runs ahead",
        (at(problem.send, "can send"), at(problem.wait, "may not have passed yet")),
        f"a counter holds {COUNTER_MAX} signals, and one more aborts the kernel; nothing makes the sender wait",
        f"have the receiver signal back, so that at most {COUNTER_MAX} sends are outstanding",
    )


def event_modes_mixed(problem: s.EventModesMixed, language: Language) -> Words:
    modes = " and ".join(map(str, sorted(mode for mode, _ in problem.sends)))
    sends = [at(send, f"sends in mode {mode}") for mode, send in problem.sends]
    return Words(
        f"{_event(problem.counter)} is used in modes {modes} at once",
        (*sends, at(problem.wait, "may not have passed yet")),
        "the modes share one counter, and a wait names no mode, so it can consume the signal of the other one",
        "give each mode an id of its own",
    )


def redundant_sync(problem: s.RedundantSync, language: Language) -> Words:
    return Words(
        f"this {'flag' if len(problem.places) > 1 else 'barrier'} ordered nothing on this run",
        why="every pair of conflicting accesses is in order without it",
        help="remove it, unless other inputs take a path that needs it",
    )


def unit_flag_misused(problem: s.UnitFlagMisused, language: Language) -> Words:
    step, *others = problem.steps
    clear = "set the phase of the last store or move of that result to `final`, and let it cover all the columns"
    if problem.fault == "left-set":
        return Words(
            f"the unit flag that {op_name(step)} sets is still set when the function returns",
            [at(step, "sets it")],
            "the next matmul on this core that has a phase will wait for ever, even in another kernel",
            clear,
        )
    if problem.fault == "not-cleared":
        return Words(
            f"{op_name(step)} waits for a unit flag that nothing has cleared",
            [at(step, "waits"), at(others[0], "sets it")],
            "a matmul with a phase waits until the previous result has been moved out of its accumulator",
            f"{clear}; in a sum, only the last matmul may be `final`",
        )
    return Words(
        f"{op_name(step)} waits for a unit flag that nothing has set",
        [at(step, "waits"), *(at(matmul, "is the last matmul with a phase") for matmul in others)],
        "an op with a phase waits until a `final` matmul has set the flag of every block that it reads",
        "set the phase of the last matmul of the sum to `final`; only the last store of a block may be `final`",
    )


def signal_left_set(problem: s.SignalLeftSet, language: Language) -> Words:
    return Words(
        f"the signal is left at {problem.value}, so in a second launch {op_name(problem.wait)} would not wait",
        [at(problem.wait, "passes on that value"), at(problem.notify, "last writes it")],
        "a signal keeps its value from one launch to the next",
        "subtract the count after the wait, clear it between launches, or wait for a higher count each time",
    )


def signal_moves_on(problem: s.SignalMovesOn, language: Language) -> Words:
    return Words(
        f"{op_name(problem.wait)} waits for exactly {problem.value}, but the signal can change before it is read",
        [at(problem.wait, "waits"), at(problem.notify, "can change it first")],
        "nothing orders the wait before that notify, and a wait that misses its value never ends",
        "compare with ge, or have the waiter signal back before the next notify",
    )
