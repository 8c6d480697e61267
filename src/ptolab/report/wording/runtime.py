"""Words for what goes wrong in a program outside its kernels."""

from __future__ import annotations

from ptolab.findings.runtime import (
    DroppedSlice,
    HostRace,
    KernelSkipped,
    OutputPartlyWritten,
    RuntimeCapacityExceeded,
    UnorderedClaims,
    WaitersTakeEveryCore,
)
from ptolab.report.wording.languages import Language
from ptolab.report.wording.phrases import Words


def host_race(problem: HostRace, language: Language) -> Words:
    does, may = "writes" if problem.host_writes else "reads", "write" if problem.task_writes else "read"
    labels = f"{does} it", f"submits {problem.task}"
    return Words(
        f"the orchestration {does} an element of {problem.buffer} while {problem.task} may still {may} it",
        [place.labelled(label) for place, label in zip(problem.places, labels, strict=False)],
        "a host script does not wait for the programs that it submits"
        if problem.never_waits
        else "the runtime makes it wait only for tasks that declare a write, and before a write for their dependents",
    )


def kernel_skipped(problem: KernelSkipped, language: Language) -> Words:
    reason = f"its source cannot run ({problem.refusal})" if problem.refusal else "that source is missing"
    return Words(
        f"{problem.name} is a C++ kernel, and was skipped",
        why=f"it has no IR, only {', '.join(problem.sources)}, and {reason}; "
        "what is computed from its outputs is meaningless",
        help=f"pass stand_ins={{{problem.name!r}: function}}, which gets the task's arrays and then its scalars",
    )


def dropped_slice(problem: DroppedSlice, language: Language) -> Words:
    return Words(
        f"a strided slice of {problem.tile} is never used, so PyPTO has probably miscompiled it",
        why="an op that needs such a slice in another shape gets a dense tile at the slice's address, "
        "which holds the wrong elements, on a device as here",
        help="reduce the whole tile to that slice, or keep the slice in a dense tensor of its own and load that",
    )


def unordered_claims(problem: UnorderedClaims, language: Language) -> Words:
    first, second = problem.tasks
    verbs = ["write" if writes else "read" for writes in problem.writes]
    labels = (f"submits {task}, to {verb} it" for task, verb in zip(problem.tasks, verbs, strict=True))
    return Words(
        f"{second} may {verbs[1]} {problem.buffer} before {first} is done with it",
        [place.labelled(label) for place, label in zip(problem.places, labels, strict=False)],
        "no dependency orders them: no task waits for a reader, and a task does not wait to write an `Out` tensor",
        "pass it to both as inout, or give the later task an explicit dependency",
    )


def runtime_capacity_exceeded(problem: RuntimeCapacityExceeded, language: Language) -> Words:
    holder = "the graph" if problem.whole else "one scope"
    held, room, option = f"{problem.used} tasks", f"task window has {problem.size} slots", "ring_task_window"
    if problem.is_heap:
        held, room, option = f"{problem.used} bytes of buffers", f"heap has {problem.size}", "ring_heap"
    setting = f"set {problem.variable}={problem.needed} here and on the device (PyPTO's RunConfig calls it {option})"
    when = "before the graph has run" if problem.whole else "while its scope is open"
    return Words(
        f"{holder} holds {held}, but the runtime's {room}",
        [place.labelled("this is the first that does not fit") for place in problem.places],
        f"the runtime frees nothing {when}, so it stops with a deadlock error",
        setting if problem.whole else f"spread the work over several scopes, or {setting}",
    )


def output_partly_written(problem: OutputPartlyWritten, language: Language) -> Words:
    return Words(
        f"{problem.missing} of the {problem.elements} elements of the output {problem.name} are never written; "
        f"the first is {list(problem.first)}",
        why="the runtime does not upload an `Out` tensor but copies all of it back, so those elements are undefined",
        help="write them too, or declare the parameter InOut to keep what the caller put there",
    )


def waiters_take_every_core(problem: WaitersTakeEveryCore, language: Language) -> Words:
    wait, signal = problem.places
    places = [wait.labelled(f"{problem.waiters} blocks can be waiting"), signal.labelled("this may never get a core")]
    if problem.submitted:
        places.append(problem.submitted.labelled(f"submits {problem.sender}"))
    sender = "another of its blocks" if problem.same_task else problem.sender
    help = f"make the waiting task depend on {problem.sender}, give it fewer blocks, or use a deferred wait"
    return Words(
        f"{problem.waiter} can take every core that {sender} could run on, and then waits for its signal",
        places,
        "the runtime starts ready blocks in any order, and a block keeps its core while it waits",
        "give it no more blocks than the device has cores" if problem.same_task else help,
    )
