"""Explains a state in which nothing can move."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ptolab.device.core import Core
from ptolab.device.launch import Launch, RunningBlock
from ptolab.device.pipes import Pending
from ptolab.device.state import MachineState
from ptolab.diagnostics import Location
from ptolab.findings import hangs
from ptolab.findings.fixes import AddSet
from ptolab.findings.sync import CounterOverflows
from ptolab.target import EVENT_IDS, Pipe
from ptolab.trace import INTRA_BLOCK, Command, Trace
from ptolab.trace import commands as c
from ptolab.trace.faults import core_fact

_WAITS = (c.WaitFlag, c.EventCommand, c.Poll, c.LockCommand, c.Iteration)
_MAX_SENDERS = 4


def is_spinning(core: Core) -> bool:
    return core.stalled is not None and isinstance(core.stalled.command, c.Iteration)


def _blocked(blocks: Sequence[RunningBlock]) -> Iterator[tuple[Core, Pending]]:
    """The command at the head of each pipe that cannot move."""
    for block in blocks:
        for core in block.cores:
            heads: dict[Pipe, Pending] = {}
            for pending in (*core.queue, core.stalled) if core.program and core.stalled else ():
                heads.setdefault(pending.command.pipe, pending)
            yield from ((core, pending) for pending in heads.values())


def overflows(state: MachineState, blocks: Sequence[RunningBlock]) -> list[tuple[CounterOverflows, Trace]]:
    """A send to a full counter waits, as another timing might have made room. Now it is known that none would."""
    return [
        (CounterOverflows(kind="flag-misuse", places=(send.site.location,), op=send.site.name, id=send.id), core.trace)
        for core, pending in _blocked(blocks)
        if isinstance(send := pending.command, c.Send) and not state.overflowed
    ]


def explain(
    state: MachineState,
    blocks: Sequence[RunningBlock],
    launches: Sequence[Launch],
    hosts: Sequence[tuple[str, Location | None]],
) -> hangs.Deadlock:
    """`hosts` says what each orchestration is waiting for, and where."""
    groups: dict[tuple[c.Site, Pipe, hangs.Awaited], list[tuple[Core, Command]]] = {}
    for core, pending in _blocked(blocks):
        key = pending.command.site, pending.command.pipe, _awaited(core, pending)
        groups.setdefault(key, []).append((core, pending.command))
    waits, behind, senders = list[hangs.Blocked](), list[hangs.Blocked](), list[hangs.PossibleSender]()
    for (site, pipe, awaited), members in groups.items():
        (core, command), cores = members[0], tuple(core.fact for core, _ in members)
        blocked = hangs.Blocked(op=site.name, location=site.location, pipe=pipe, cores=cores, awaited=awaited)
        if isinstance(command, _WAITS):
            waits.append(blocked.replace(rounds=_partial_rounds(core, command)))
            senders += _senders(blocks, core, command)
        else:
            behind.append(blocked)
    unstarted = (
        hangs.UnstartedBlocks(
            task=launch.task.name, waiting=len(launch.waiting), blocks=launch.task.blocks, capacity=launch.capacity
        )
        for launch in launches
    )
    return hangs.Deadlock(
        kind="deadlock",
        places=tuple(blocked.location for blocked in waits[:2]),
        fix=_missing_set(blocks),
        waits=tuple(waits),
        behind=tuple(behind),
        hosts=tuple(hosts),
        senders=tuple(senders),
        unstarted=tuple(unstarted),
        devices=state.devices,
    )


def _missing_set(blocks: Sequence[RunningBlock]) -> AddSet | None:
    """If a core's oldest blocked command waits for a flag, only that core could have set it, and it had not."""
    oldest: dict[Core, Command] = {}
    for core, pending in _blocked(blocks):
        oldest.setdefault(core, pending.command)
    for wait in oldest.values():
        if isinstance(wait, c.WaitFlag):
            place, in_loop = wait.site.location, bool(wait.loops)
            return AddSet(source=wait.source, dest=wait.dest, id=wait.id, before=place, in_loop=in_loop)
    return None


def _awaited(core: Core, pending: Pending) -> hangs.Awaited:
    command = pending.command
    issued = (core.table[number] for number in core.trace.steps)
    match command:
        case c.Poll() if pending.seen:
            value, words = pending.seen
            return hangs.AwaitedSignal(
                name=command.gm[0].name, relation=command.relation, value=value, held=tuple(words)
            )
        case c.WaitFlag():
            uses = [other for other in issued if isinstance(other, c.FlagCommand) and other.flag == command.flag]
            sets = sum(isinstance(other, c.SetFlag) for other in uses)
            return hangs.AwaitedFlag(flag=command.flag, sets=sets, waits=len(uses) - sets)
        case c.Receive():
            receives = (other for other in issued if isinstance(other, c.Receive))
            number = sum((other.id, other.mode) == (command.id, command.mode) for other in receives)
            return hangs.AwaitedEvent(id=command.id, intra_block=command.mode == INTRA_BLOCK, number=number)
        case c.LockCommand():
            return hangs.AwaitedBufferId(id=command.id)
        case c.Iteration():
            return hangs.AwaitedMemory()
    if command.pipe not in (Pipe.S, Pipe.ALL) and pending not in core.queue:
        return hangs.AwaitedRoom()
    return hangs.AwaitedWork(pipes=tuple(sorted({other.command.pipe for other in core.queue})))


def _could_end(wait: Command, other: Command) -> bool:
    match wait:
        case c.WaitFlag():
            return isinstance(other, c.SetFlag) and other.flag == wait.flag
        case c.Receive():
            return isinstance(other, c.Send) and other.id % EVENT_IDS == wait.id % EVENT_IDS
        case c.Acquire():
            return isinstance(other, c.Release) and other.id == wait.id
    return isinstance(wait, c.Poll) and isinstance(other, c.Notify)


def _senders(blocks: Sequence[RunningBlock], waiter: Core, wait: Command) -> Iterator[hangs.PossibleSender]:
    """The ops that could have ended a wait, whether or not they ran."""
    local = isinstance(wait, c.WaitFlag | c.Acquire)
    cores = [waiter] if local else [core for block in blocks for core in block.cores]
    found: dict[tuple[c.Site, tuple[int, int] | None], list[Command]] = {}
    for table in {id(core.table): core.table for core in cores}.values():
        for command in table:
            if _could_end(wait, command) and command.site is not wait.site:
                event = (command.mode, command.id) if isinstance(command, c.Send) else None
                found.setdefault((command.site, event), []).append(command)
    for (site, event), commands in list(found.items())[:_MAX_SENDERS]:
        issued = sum(core.table[number] in commands for core in cores for number in core.trace.steps)
        yield hangs.PossibleSender(location=site.location, event=event, issued=issued, on_same_core=local)


def _partial_rounds(core: Core, wait: Command) -> tuple[hangs.PartialRound, ...]:
    rounds = []
    for (mode, _, id), rendezvous in core.router.rendezvous.items():
        if isinstance(wait, c.Receive) and id == wait.id and rendezvous.present:
            traces = (sender.trace for sender, sends in rendezvous.sends.items() if sends)
            present = tuple(core_fact(trace.task, trace.core) for trace in traces)
            rounds.append(hangs.PartialRound(mode=mode, needed=rendezvous.senders, present=present))
    return tuple(rounds[:_MAX_SENDERS])
