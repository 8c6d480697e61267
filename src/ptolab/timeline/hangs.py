"""The wait-for graph of a run that hung."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ptolab.target import EVENT_IDS, Pipe
from ptolab.timeline.path_timing import TRACKS, track_of
from ptolab.timeline.placement import TimedBlock, TimedTask
from ptolab.timeline.runs import TimedTrace
from ptolab.timeline.timing import UNKNOWN
from ptolab.trace import CUBE, INTRA_BLOCK, Command
from ptolab.trace import commands as c

_NEIGHBOURS = 48  # a wait on all cores is traced to this many, which is plenty once like cores are one node


class WaitNode(NamedTuple):
    """A pipe that cannot get past `step`. With no step, it has nothing more to do."""

    task: str
    core: str
    pipe: str
    step: Command | None


class WaitGraph(NamedTuple):
    nodes: dict[WaitNode, list[TimedTrace]]  # the cores that are in each state
    edges: dict[tuple[WaitNode, WaitNode], str]  # who waits for whom, and for what


class _Pipe(NamedTuple):
    run: TimedTrace
    track: int


def wait_graph(jobs: Sequence[TimedTask]) -> WaitGraph:
    """It starts from the waits for flags, events and signals. A barrier shows only if it holds up one of those."""
    graph = WaitGraph({}, {})
    homes = {run: (block, job) for job in jobs for block in job.blocks for run in block.runs}
    hung = [run for run in homes if not run.timing.finished]

    def node(pipe: _Pipe) -> WaitNode:
        run, track = pipe
        position = run.timing.blocked.get(track)
        step = None if position is None else run.path_timing.path[position]
        core = run.trace.core.name if homes[run][0].slots else "aiv"
        found = WaitNode(run.trace.task.name, core, TRACKS[track] if step else "", step)
        graph.nodes.setdefault(found, []).append(run)
        return found

    pipes = [
        _Pipe(run, track)
        for run in hung
        for track, position in run.timing.blocked.items()
        if run.timing.issue[position] != UNKNOWN and not isinstance(run.path_timing.path[position], c.Barrier)
    ]
    nodes = {pipe: node(pipe) for pipe in pipes}
    for pipe in pipes:  # the list grows as further pipes are found
        for other, what in _awaited(pipe, *homes[pipe.run], hung) if nodes[pipe].step else ():
            holder = _holder(other)
            if holder not in nodes:
                nodes[holder] = node(holder)
                pipes.append(holder)
            graph.edges[nodes[pipe], nodes[holder]] = what
    return graph


def _holder(pipe: _Pipe) -> _Pipe:
    """A pipe with an empty queue is waiting for the scalar unit, so the scalar unit stands for it."""
    timing = pipe.run.timing
    position = timing.blocked.get(pipe.track)
    return pipe if position is not None and timing.issue[position] != UNKNOWN else _Pipe(pipe.run, Pipe.S)


def _awaited(pipe: _Pipe, block: TimedBlock, job: TimedTask, hung: Sequence[TimedTrace]) -> Iterator[tuple[_Pipe, str]]:
    run, track = pipe
    path_timing, timing = run.path_timing, run.timing
    position = timing.blocked[track]
    step = path_timing.path[position]
    if track_of(step) != track:
        yield _Pipe(run, track_of(step)), "room in its queue"
    elif isinstance(step, c.WaitFlag):
        yield _Pipe(run, step.source), f"flag {step.source.name}→{step.pipe.name} id {step.id}"
    elif isinstance(step, c.Receive):
        yield from ((sender, f"event {step.id}") for sender in _senders(run, position, block, job))
    elif isinstance(step, c.Poll):
        others = [other for other in hung if other is not run][:_NEIGHBOURS]
        yield from ((_Pipe(other, Pipe.S), "a signal, perhaps") for other in others)
    else:
        what = f"buffer id {step.id}" if isinstance(step, c.Acquire | c.Release) else "earlier work"
        unmet = (need for need in path_timing.needs.get(position, ()) if timing.latest[need] == UNKNOWN)
        yield from ((_Pipe(run, int(path_timing.track[need])), what) for need in unmet)


def _senders(run: TimedTrace, position: int, block: TimedBlock, job: TimedTask) -> Iterator[_Pipe]:
    """A wait does not name its mode, so that is taken from the sets with its id that the kernel has."""
    wait, slot = run.path_timing.path.command(position, c.Receive), run.trace.core.slot
    intra = wait.mode == INTRA_BLOCK

    def is_set(step: Command) -> bool:
        return (
            isinstance(step, c.Send)
            and step.id % EVENT_IDS == wait.id % EVENT_IDS
            and (step.mode == INTRA_BLOCK) == intra
        )

    own_modes = {step.mode for step in run.path_timing.path.commands if isinstance(step, c.Send) and is_set(step)}
    if 0 in own_modes:
        others = [other for each in job.blocks for other in each.runs if other.path_timing.kind == run.path_timing.kind]
    elif 1 in own_modes:
        others = [other for other in block.runs if other.path_timing.kind == "vector"]
    else:
        others = [other for other in block.runs if other.path_timing.kind != run.path_timing.kind]
        if intra and slot == CUBE:
            others = [other for other in others if other.trace.core.slot == 1 + wait.id // EVENT_IDS]
    same = run.path_timing.path.where(
        lambda step: isinstance(step, c.Receive) and (step.id, step.mode) == (wait.id, wait.mode)
    )
    needed, late = int((same <= position).sum()), []
    for other in others[:_NEIGHBOURS]:
        sets = other.path_timing.path.where(is_set).tolist()
        waiting = [at for at in sets if other.timing.start[at] == UNKNOWN]
        if len(sets) - len(waiting) < needed:
            late.append(_Pipe(other, int(other.path_timing.track[waiting[0]]) if waiting else Pipe.S))
    yield from late or [_Pipe(other, Pipe.S) for other in others[:_NEIGHBOURS] if other is not run]
