"""Words for deadlocks."""

from __future__ import annotations

from collections.abc import Iterator

from ptolab.diagnostics import Location
from ptolab.findings import hangs as h
from ptolab.findings.names import cores_phrase
from ptolab.report.wording.fixes import advice
from ptolab.report.wording.languages import Language
from ptolab.report.wording.phrases import Words, plural
from ptolab.target import EVENT_IDS, Pipe
from ptolab.trace import CUBE, INTRA_BLOCK

_RELATIONS = {"eq": "==", "ne": "!=", "gt": ">", "ge": ">=", "lt": "<", "le": "<="}
_MAX_WORDS = 16


def _name(op: str) -> str:
    return op.removeprefix("pto.")


def _awaited(blocked: h.Blocked) -> str:
    match awaited := blocked.awaited:
        case h.AwaitedFlag():
            source, dest, id = awaited.flag
            return f"flag {source.name}->{dest.name} id {id} (sets issued: {awaited.sets}, waits: {awaited.waits})"
        case h.AwaitedEvent():
            kind = "intra-block" if awaited.intra_block else "FFTS"
            return f"{kind} event {awaited.id} (wait number {awaited.number} on that id)"
        case h.AwaitedSignal():
            held = awaited.held[0] if len(awaited.held) == 1 else list(awaited.held[:_MAX_WORDS])
            return f"{awaited.name} {_RELATIONS[awaited.relation]} {awaited.value}; it holds {held}"
        case h.AwaitedBufferId():
            return f"buffer id {awaited.id} to be released"
        case h.AwaitedMemory():
            return "the memory that this loop polls to change"
        case h.AwaitedWork():
            return f"the blocked work on {', '.join(sorted(pipe.name for pipe in awaited.pipes))}"
    return f"room in the full queue of {blocked.pipe.name}"


def _blocked_at(blocked: h.Blocked, devices: int) -> Location:
    who = cores_phrase(blocked.cores, devices)
    if blocked.pipe not in (Pipe.S, Pipe.ALL):
        subject = f"{who}: {blocked.pipe.name} waits"
    else:
        subject = f"{who} wait" if len({core.slot for core in blocked.cores}) > 1 else f"{who} waits"
    return blocked.location.labelled(f"{subject} for {_awaited(blocked)}")


def _sender_at(sender: h.PossibleSender) -> Location:
    what = "it"
    if sender.event:
        mode, id = sender.event
        what = f"{'intra-block' if mode == INTRA_BLOCK else f'mode {mode}'} event {id}"
    ran = f"issued {plural(sender.issued, 'time')}" if sender.issued else "never issued"
    return sender.location.labelled(
        f"could send {what}; {ran}{'' if sender.on_same_core else ' by the blocks that are running'}"
    )


def _who_must_send(blocked: h.Blocked, devices: int) -> Iterator[str]:
    event, slot = blocked.awaited, blocked.cores[0].slot
    if not isinstance(event, h.AwaitedEvent):
        return
    lane, id = divmod(event.id, EVENT_IDS)
    if event.intra_block and slot == CUBE:
        yield f"intra-block event {event.id} of the cube core must be sent by lane {lane}, with the id {id}"
    elif event.intra_block:
        sent = id + (slot - 1) * EVENT_IDS
        yield f"intra-block event {event.id} of lane {slot - 1} must be sent by the cube core, with the id {sent}"
    elif blocked.rounds:
        for partial in blocked.rounds:
            needs = f"in mode {partial.mode}, event {event.id} needs a set from each of {partial.needed} cores"
            yield f"{needs}, and has one only from {cores_phrase(partial.present, devices)}"
    else:
        kind, senders = ("cube", "both lanes") if slot == CUBE else ("vector", "the cube core")
        reaches = f"FFTS event {event.id} reaches a {kind} core from {senders} of its cluster (mode 2)"
        yield f"{reaches}, or from all cores of its kind (mode 0)"


def deadlock(problem: h.Deadlock, language: Language) -> Words:
    waits, devices = problem.waits, problem.devices
    if waits:
        message = f"{_name(waits[0].op)} waits for ever"
        if len(waits) == 2:
            message += f", and so does {_name(waits[1].op)}"
        elif len(waits) > 2:
            message += f", and so do {len(waits) - 1} more"
    else:
        message = f"the host waits for ever for {problem.hosts[0][0]}" if problem.hosts else "no block can start"
    locations = [
        *(_blocked_at(blocked, devices) for blocked in (*waits, *problem.behind)),
        *(location.labelled(f"the host waits for {what}") for what, location in problem.hosts if location),
        *map(_sender_at, problem.senders),
    ]
    notes = [note for blocked in waits for note in _who_must_send(blocked, devices)]
    for launch in problem.unstarted:
        count = f"{launch.waiting} of the {launch.blocks} blocks of {launch.task}"
        notes.append(f"{count} cannot start until cores come free; the device holds {launch.capacity} at once")
    why = "every core that has not ended is blocked, so nothing is left to send what they wait for"
    return Words(
        message, list(dict.fromkeys(locations)), why, advice(problem.fix, language), list(dict.fromkeys(notes))
    )


def blocks_not_resident(problem: h.BlocksNotResident, language: Language) -> Words:
    message = f"{_name(problem.op)} is a barrier among {problem.blocks} blocks that may not all be running at once"
    if problem.blocks <= problem.capacity:
        why, help = "another task may hold the cores that the rest need", "make the task start its blocks together"
    else:
        why, help = f"the device holds only {problem.capacity} at once", "use fewer blocks, and start them together"
    return Words(message, why=why, help=help)
