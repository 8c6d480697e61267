"""The wait-for graph of a run that hung."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ptolab.target import EVENT_IDS, Pipe
from ptolab.timeline.path_timing import TRACKS, track_of
from ptolab.timeline.placement import TimedBlock, TimedTask
from ptolab.timeline.timing import UNKNOWN
from ptolab.timeline.traces import TimedTrace
from ptolab.trace import CUBE, INTRA_BLOCK, Command
from ptolab.trace import commands as c

_NEIGHBOURS = 48  # a wait on all cores is traced to this many, which is plenty once like cores are one node


class WaitNode(NamedTuple):
    """A pipe that cannot get past `command`. With none, it has nothing more to do."""

    task: str
    core: str
    pipe: str
    command: Command | None


class WaitGraph(NamedTuple):
    nodes: dict[WaitNode, list[TimedTrace]]  # the cores that are in each state
    edges: dict[tuple[WaitNode, WaitNode], str]  # who waits for whom, and for what


class _Pipe(NamedTuple):
    timed: TimedTrace
    track: int


def wait_graph(jobs: Sequence[TimedTask]) -> WaitGraph:
    """It starts from the waits for flags, events and signals. A barrier shows only if it holds up one of those."""
    graph = WaitGraph({}, {})
    homes = {timed: (block, job) for job in jobs for block in job.blocks for timed in block.traces}
    hung = [timed for timed in homes if not timed.timing.finished]

    def node(pipe: _Pipe) -> WaitNode:
        timed, track = pipe
        position = timed.timing.blocked.get(track)
        command = None if position is None else timed.path_timing.path[position]
        core = timed.trace.core.name if homes[timed][0].slots else "aiv"
        found = WaitNode(timed.trace.task.name, core, TRACKS[track] if command else "", command)
        graph.nodes.setdefault(found, []).append(timed)
        return found

    pipes = [
        _Pipe(timed, track)
        for timed in hung
        for track, position in timed.timing.blocked.items()
        if timed.timing.issue[position] != UNKNOWN and not isinstance(timed.path_timing.path[position], c.Barrier)
    ]
    nodes = {pipe: node(pipe) for pipe in pipes}
    for pipe in pipes:  # the list grows as further pipes are found
        for other, what in _awaited(pipe, *homes[pipe.timed], hung) if nodes[pipe].command else ():
            holder = _holder(other)
            if holder not in nodes:
                nodes[holder] = node(holder)
                pipes.append(holder)
            graph.edges[nodes[pipe], nodes[holder]] = what
    return graph


def _holder(pipe: _Pipe) -> _Pipe:
    """A pipe with an empty queue is waiting for the scalar unit, so the scalar unit stands for it."""
    timing = pipe.timed.timing
    position = timing.blocked.get(pipe.track)
    return pipe if position is not None and timing.issue[position] != UNKNOWN else _Pipe(pipe.timed, Pipe.S)


def _awaited(pipe: _Pipe, block: TimedBlock, job: TimedTask, hung: Sequence[TimedTrace]) -> Iterator[tuple[_Pipe, str]]:
    timed, track = pipe
    path_timing, timing = timed.path_timing, timed.timing
    position = timing.blocked[track]
    command = path_timing.path[position]
    if track_of(command) != track:
        yield _Pipe(timed, track_of(command)), "room in its queue"
    elif isinstance(command, c.WaitFlag):
        yield _Pipe(timed, command.source), f"flag {command.source.name}→{command.pipe.name} id {command.id}"
    elif isinstance(command, c.Receive):
        yield from ((sender, f"event {command.id}") for sender in _senders(timed, position, block, job))
    elif isinstance(command, c.Poll):
        others = [other for other in hung if other is not timed][:_NEIGHBOURS]
        yield from ((_Pipe(other, Pipe.S), "a signal, perhaps") for other in others)
    else:
        what = f"buffer id {command.id}" if isinstance(command, c.Acquire | c.Release) else "earlier work"
        unmet = (need for need in path_timing.needs.get(position, ()) if timing.latest[need] == UNKNOWN)
        yield from ((_Pipe(timed, int(path_timing.track[need])), what) for need in unmet)


def _senders(timed: TimedTrace, position: int, block: TimedBlock, job: TimedTask) -> Iterator[_Pipe]:
    """A wait does not name its mode, so that is taken from the sets with its id that the kernel has."""
    wait, slot = timed.path_timing.path.command(position, c.Receive), timed.trace.core.slot
    intra = wait.mode == INTRA_BLOCK

    def is_set(command: Command) -> bool:
        return (
            isinstance(command, c.Send)
            and command.id % EVENT_IDS == wait.id % EVENT_IDS
            and (command.mode == INTRA_BLOCK) == intra
        )

    own_modes = {
        command.mode for command in timed.path_timing.path.commands if isinstance(command, c.Send) and is_set(command)
    }
    if 0 in own_modes:
        others = [
            other for each in job.blocks for other in each.traces if other.path_timing.kind == timed.path_timing.kind
        ]
    elif 1 in own_modes:
        others = [other for other in block.traces if other.path_timing.kind == "vector"]
    else:
        others = [other for other in block.traces if other.path_timing.kind != timed.path_timing.kind]
        if intra and slot == CUBE:
            others = [other for other in others if other.trace.core.slot == 1 + wait.id // EVENT_IDS]
    same = timed.path_timing.path.where(
        lambda command: isinstance(command, c.Receive) and (command.id, command.mode) == (wait.id, wait.mode)
    )
    needed, late = int((same <= position).sum()), []
    for other in others[:_NEIGHBOURS]:
        sets = other.path_timing.path.where(is_set).tolist()
        waiting = [at for at in sets if other.timing.start[at] == UNKNOWN]
        if len(sets) - len(waiting) < needed:
            late.append(_Pipe(other, int(other.path_timing.track[waiting[0]]) if waiting else Pipe.S))
    yield from late or [_Pipe(other, Pipe.S) for other in others[:_NEIGHBOURS] if other is not timed]
