"""Explains a state in which nothing can move."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import TYPE_CHECKING

from ptolab.diagnostics import Finding, Location
from ptolab.events import CUBE, INTRA_BLOCK, Action, Step, Trace
from ptolab.machine.core import Core, Pending
from ptolab.machine.faults import fault, short_name
from ptolab.target import COUNTER_MAX, EVENT_IDS, Pipe

if TYPE_CHECKING:
    from ptolab.machine.scheduler import Machine

_WAITS = (Action.WAIT, Action.RECEIVE, Action.POLL, Action.ACQUIRE, Action.RELEASE, Action.SEND, Action.ITERATION)
_MODES = {0: "mode 0", 1: "mode 1", 2: "mode 2", INTRA_BLOCK: "intra-block"}
_MAX_SENDERS = 4


def is_spinning(core: Core) -> bool:
    return core.stalled is not None and core.stalled.step.action is Action.ITERATION


def _ranges(numbers: Iterable[int]) -> str:
    runs = ([n for _, n in run] for _, run in groupby(enumerate(sorted(set(numbers))), lambda pair: pair[1] - pair[0]))
    return ", ".join(str(run[0]) if len(run) == 1 else f"{run[0]}-{run[-1]}" for run in runs)


def describe_cores(traces: Sequence[Trace], with_devices: bool) -> str:
    """Names a group of cores in one phrase, such as "aiv0 and aiv1 of blocks 0-23"."""
    text = " and ".join(sorted({trace.core.name for trace in traces}))
    for what, numbers, shown in (
        ("block", {trace.core.block for trace in traces}, any(trace.task.blocks > 1 for trace in traces)),
        ("device", {trace.core.device for trace in traces}, with_devices),
    ):
        if shown:
            text += f" of {what}{'s' * (len(numbers) > 1)} {_ranges(numbers)}"
    tasks = sorted({trace.task.name for trace in traces if trace.task.managed})
    return f"{text} in {', '.join(tasks)}" if tasks else text


def _blocked(machine: Machine) -> Iterator[tuple[Core, Pending]]:
    """The step at the head of each pipe that cannot move."""
    for block in machine.blocks:
        for core in block.cores:
            heads: dict[Pipe, Pending] = {}
            for pending in (*core.queue, core.stalled) if core.program and core.stalled else ():
                heads.setdefault(pending.step.pipe, pending)
            yield from ((core, pending) for pending in heads.values())


def overflows(machine: Machine) -> list[tuple[Finding, Trace]]:
    """A set on a full counter waits, as another timing might have made room. Now it is known that none would."""
    stuck = [] if machine.overflowed else [(c, p.step) for c, p in _blocked(machine) if p.step.action is Action.SEND]
    help = (
        f"a counter holds {COUNTER_MAX} credits and the device aborts at the next;"
        " make the sender wait for its receiver"
    )
    return [
        (
            fault("flag-misuse", step.site, f"{short_name(step.site)} overflows the counter of event {step.id}", help),
            core.trace,
        )
        for core, step in stuck
    ]


def explain(machine: Machine) -> Finding:
    groups: dict[tuple[object, ...], list[tuple[Core, Pending]]] = {}
    for core, pending in _blocked(machine):
        groups.setdefault((pending.step.site, pending.step.pipe, _awaited(core, pending)), []).append((core, pending))
    waits, behind, senders, notes = [], [], list[Location](), list[str]()
    for (_, _, awaited), members in groups.items():
        core, step = members[0][0], members[0][1].step
        who = machine.describe([core.trace for core, _ in members])
        pipe = "" if step.pipe in (Pipe.S, Pipe.ALL) else f" {step.pipe.name}"
        verb = "wait" if " and " in who and not pipe else "waits"
        location = step.site.location.labelled(f"{who}{':' if pipe else ''}{pipe} {verb} for {awaited}")
        if step.action in _WAITS:
            waits.append((step, location))
            senders += _senders(machine, core, step)
            notes += _needs(core, step)
        else:
            behind.append(location)
    hosts = [until for until in machine.actors.values() if until]
    behind += [until.location.labelled(f"the host waits for {until.what}") for until in hosts if until.location]
    for launch in machine.launches:
        count = f"{len(launch.waiting)} of the {launch.task.blocks} blocks of {launch.task.name}"
        notes.append(f"{count} cannot start until cores come free; the device holds {launch.capacity} at once")
    if waits:
        message = f"{short_name(waits[0][0].site)} waits for ever" + f", and so do {len(waits) - 1} more" * (
            len(waits) > 2
        )
        message += f", and so does {short_name(waits[-1][0].site)}" * (len(waits) == 2)
    else:
        message = f"the host waits for ever for {hosts[0].what}" if hosts else "no block can start"
    locations = dict.fromkeys([*(location for _, location in waits), *behind, *senders])
    why = "every core that has not ended is blocked, so nothing is left to send what they wait for"
    help = next(_remedies(machine), "")
    return Finding("deadlock", "error", message, tuple(locations), why, help, notes=tuple(dict.fromkeys(notes)))


def _remedies(machine: Machine) -> Iterator[str]:
    """If a core's oldest blocked step waits for a flag, only that core could have set it, and it had not."""
    oldest: dict[Core, Step] = {}
    for core, pending in _blocked(machine):
        oldest.setdefault(core, pending.step)
    for wait in oldest.values():
        if wait.action is Action.WAIT:
            flag = f"{wait.peer.name}->{wait.pipe.name} EVENT_ID{wait.id}"
            primed = "; if each trip sets it for the next, set it once before the loop" * bool(wait.loops)
            yield f"set {flag} before line {wait.site.location.line}, or remove that wait{primed}"


def _issued(core: Core, like: Step, action: Action) -> int:
    steps = (core.table[number] for number in core.trace.steps)
    pipes = (like.pipe, like.peer) if action is like.action else (like.peer, like.pipe)
    if like.action is Action.WAIT:
        return sum(s.action is action and s.id == like.id and (s.pipe, s.peer) == pipes for s in steps)
    return sum(s.action is action and s.id == like.id and s.mode == like.mode for s in steps)


def _awaited(core: Core, pending: Pending) -> str:
    step = pending.step
    match step.action:
        case _ if pending.detail:
            return pending.detail()
        case Action.WAIT:
            counts = f"sets issued: {_issued(core, step, Action.SET)}, waits: {_issued(core, step, Action.WAIT)}"
            return f"flag {step.peer.name}->{step.pipe.name} id {step.id} ({counts})"
        case Action.RECEIVE:
            kind = "intra-block" if step.mode == INTRA_BLOCK else "FFTS"
            return f"{kind} event {step.id} (its wait number {_issued(core, step, Action.RECEIVE)} on that id)"
        case Action.ACQUIRE | Action.RELEASE:
            return f"buffer id {step.id} to be released"
        case Action.ITERATION:
            return "the memory that this loop polls to change"
    held = sorted({other.step.pipe.name for other in core.queue})
    full = step.pipe not in (Pipe.S, Pipe.ALL) and pending not in core.queue
    return f"room in the full queue of {step.pipe.name}" if full else f"the work held on {', '.join(held)}"


def _could_send(wait: Step, step: Step) -> bool:
    if wait.action is Action.WAIT:
        return step.action is Action.SET and (step.pipe, step.peer, step.id) == (wait.peer, wait.pipe, wait.id)
    if wait.action is Action.RECEIVE:
        return step.action is Action.SEND and step.id % EVENT_IDS == wait.id % EVENT_IDS
    wanted = {Action.POLL: Action.NOTIFY, Action.ACQUIRE: Action.RELEASE}.get(wait.action)
    return step.action is wanted and step.id == wait.id


def _senders(machine: Machine, waiter: Core, wait: Step) -> list[Location]:
    """The lines that could have ended a wait, whether or not they ran."""
    local = wait.action in (Action.WAIT, Action.ACQUIRE)
    cores = [waiter] if local else [core for block in machine.blocks for core in block.cores]
    tables = {id(core.table): core.table for core in cores}.values()
    found = {(step.site, step.mode, step.id): step for table in tables for step in table if _could_send(wait, step)}
    locations = []
    for step in list(found.values())[:_MAX_SENDERS]:
        if step.site is not wait.site:
            times = sum(core.table[number] == step for core in cores for number in core.trace.steps)
            what = f"{_MODES[step.mode]} event {step.id}" if step.action is Action.SEND else "it"
            ran = f"issued {times} time{'s' * (times != 1)}" if times else "never issued"
            locations.append(
                step.site.location.labelled(f"could send {what}; {ran}{'' if local else ' by the open blocks'}")
            )
    return locations


def _needs(core: Core, step: Step) -> Iterator[str]:
    """Who has to act for a wait between cores to end."""
    if step.action is not Action.RECEIVE:
        return
    on_cube, id = core.id.slot == CUBE, step.id
    if step.mode == INTRA_BLOCK:
        if on_cube:
            yield (
                f"intra-block event {id} of the cube core comes from lane {id // EVENT_IDS}, as its id {id % EVENT_IDS}"
            )
        else:
            lane = core.id.slot - 1
            yield (
                f"intra-block event {id} of lane {lane} comes from the cube core, as its"
                f" id {id % EVENT_IDS + lane * EVENT_IDS}"
            )
        return
    partial = [(key[0], g) for key, g in core.block.launch.gatherings.items() if key[2] == id and g.present]
    for mode, gathering in partial[:_MAX_SENDERS]:
        present = core.machine.describe([sender.trace for sender, sets in gathering.sets.items() if sets])
        yield (
            f"a mode {mode} round of event {id} needs a set from each of"
            f" {gathering.senders} cores, and has one only from {present}"
        )
    if not partial:
        mode2 = "both lanes of its cluster" if on_cube else "the cube core of its cluster"
        yield (
            f"FFTS event {id} reaches {'a cube' if on_cube else 'a vector'} core from {mode2}"
            " (mode 2), or from all cores of its kind (mode 0)"
        )
