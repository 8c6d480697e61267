"""The conflicts between two steps of one core that need no sync, because the hardware keeps them in order."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from ptolab.ordering.arrays import Ints, Mask, grouped
from ptolab.ordering.path import Path
from ptolab.target import Clash, Pipe, Target, is_chain
from ptolab.trace import Access, Command
from ptolab.trace.access import LIBRARY_SCRATCH
from ptolab.trace.commands import Iteration, LoopStart, Work
from ptolab.trace.footprint import first_common_byte

_MAX_LINKS = 8  # steps of the vector pipe over which chains are followed


def clashes(first: Command, second: Command) -> Iterator[tuple[Access, Access]]:
    """The pairs of operands by which two steps of one core conflict in its own buffers."""
    for a in first.local:
        for b in second.local:
            same_buffer = a.space == b.space and a.owner is None and b.owner is None
            if same_buffer and (a.writes or b.writes) and first_common_byte(a.footprint, b.footprint) is not None:
                yield a, b


def _own_clashes(first: Command, second: Command) -> list[tuple[Access, Access]]:
    """pto-isa shares its own scratch among its calls, and no producer puts a barrier between two of them for that."""
    return [(a, b) for a, b in clashes(first, second) if not a.name == b.name == LIBRARY_SCRATCH]


def _described(pairs: list[tuple[Access, Access]]) -> list[Clash]:
    """The pairs in the terms of `Target.interlocks`."""
    described = []
    for a, b in pairs:
        run, *others = pairs[0][0].footprint
        same_run = not (others or run.dims or a.scratch or b.scratch) and a.footprint == b.footprint == (run,)
        product = (b.shape[0], b.shape[1]) if b.space == "acc" else None
        described.append(Clash(a.writes and b.reads, run.length if same_run else 0, product))
    return described


def is_long_chain(first: Command, second: Command) -> bool:
    return first.pipe is second.pipe is Pipe.V and is_chain(_described(_own_clashes(first, second)))


def _are_linked(commands: Sequence[Command]) -> bool:
    linked = commands[:1]
    for command in commands[1:-1]:
        if any(is_long_chain(earlier, command) for earlier in linked):
            linked = [*linked, command]
    return any(is_long_chain(earlier, commands[-1]) for earlier in linked[1:])


def chained_through_others(path: Path, earlier: Ints, later: Ints) -> Mask:
    """Whether long chains lead from each earlier step to its later one, by way of vector ops between them."""
    chained = np.zeros(len(earlier), bool)
    rows = np.flatnonzero((path.pipes(earlier) == Pipe.V) & (path.pipes(later) == Pipe.V))
    if not len(rows):
        return chained
    work = path.of(Work)
    work = work[path.pipes(work) == Pipe.V]
    first, last = np.searchsorted(work, earlier[rows]), np.searchsorted(work, later[rows])
    for links in range(2, _MAX_LINKS + 1):
        apart = (last - first == links) & (last < len(work))
        if apart.any():
            steps = work[first[apart, None] + np.arange(links + 1)]
            distinct, which = np.unique(path.command_index[steps], axis=0, return_inverse=True)
            linked = np.array([_are_linked([path.commands[index] for index in indices]) for indices in distinct])
            chained[rows[apart]] = linked[which.ravel()]
    return chained


def cross_trips(path: Path, earlier: Ints, later: Ints) -> Mask:
    """Whether each pair of steps lies in two trips of a loop. ptoas keeps the barrier of such a chain."""
    crosses = np.zeros(len(earlier), bool)
    marks = path.of(LoopStart, Iteration)
    is_trip = path.are(Iteration, marks)
    for _, own in grouped(path.sites(marks)):
        loop = path[marks[own[0]]].site
        is_inside = np.array([any(site is loop for site in command.loops) for command in path.commands])
        following = np.searchsorted(marks[own], earlier)
        goes_round = np.append(is_trip[own], False)[following] & (np.append(marks[own], 0)[following] < later)
        has_left = is_inside[path.command_index[earlier]] & ~is_inside[path.command_index[later]]
        crosses |= goes_round & ~has_left
    return crosses


def interlocked(first: Command, second: Command, target: Target, strict: bool) -> bool:
    """Whether the hardware keeps two conflicting steps in order by itself. False if they do not conflict.

    A long chain also has to lie within one trip, which only the steps' positions tell: see `cross_trips`.
    """
    if not any(clashes(first, second)):
        return False
    if first.pipe is not second.pipe:
        flagged = all(isinstance(command, Work) and command.has_unit_flag for command in (first, second))
        return flagged and all(a.space == "acc" for a, _ in clashes(first, second))
    own = _own_clashes(first, second)
    return not own or target.interlocks(first.pipe, _described(own), same_iteration=True, strict=strict)
