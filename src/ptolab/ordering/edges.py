"""What orders the pipes of one core: flags, barriers and buffer ids.

A core is a set of threads: one for each pipe, and one, `ISSUE`, for the scalar unit's walk through the program. An edge
says that the steps of one thread up to a position end before those of another, from a position on, start. Whatever
holds `ISSUE` holds every pipe, since nothing later has been issued. The thread of S has only the scalar unit's stores,
which are still on their way when it moves on.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from ptolab.ordering.arrays import Ints, Mask, grouped, joined
from ptolab.ordering.path import Path
from ptolab.target import Pipe
from ptolab.trace import commands as c

ISSUE = int(Pipe.ALL)
THREADS = ISSUE + 1
_HELD: Ints = np.array([ISSUE if pipe is Pipe.S else pipe for pipe in Pipe], np.int64)


class Edges(NamedTuple):
    source: Ints
    upto: Ints
    dest: Ints
    since: Ints

    @classmethod
    def join(cls, parts: Iterable[Edges]) -> Edges:
        listed = list(parts)
        return cls(*(joined(part[field] for part in listed) for field in range(4)))

    def select(self, which: Ints | Mask) -> Edges:
        return Edges(*(column[which] for column in self))


class FlagUses(NamedTuple):
    """Where one flag is set and awaited. A queue keeps its order, so the k-th wait takes the k-th set."""

    sets: Ints
    waits: Ints

    @property
    def alternates(self) -> bool:
        """Whether each set is awaited afterwards, and before the next one."""
        sets, waits = self
        return len(sets) == len(waits) and bool((sets < waits).all() and (waits[:-1] < sets[1:]).all())


def held(pipes: Ints) -> Ints:
    """The threads that waits on these pipes hold. A wait on S holds the whole core."""
    return _HELD.take(pipes)


def between(path: Path, earlier: Ints, later: Ints) -> Edges:
    return Edges(path.pipes(earlier), earlier, held(path.pipes(later)), later)


def flags(path: Path) -> Iterator[FlagUses]:
    numbers: dict[tuple[Pipe, Pipe, int], int] = {}

    def number(command: c.FlagCommand) -> int:
        return numbers.setdefault(command.flag, len(numbers))

    positions = path.of(c.SetFlag, c.WaitFlag)
    if len(positions):
        is_set = path.are(c.SetFlag, positions)
        for _, rows in grouped(path.field(c.FlagCommand, number, positions)):
            yield FlagUses(positions[rows[is_set[rows]]], positions[rows[~is_set[rows]]])


def buffer_ids(path: Path) -> Iterator[Ints]:
    """For each buffer id, where it is acquired or released."""
    positions = path.of(c.Acquire, c.Release)
    if len(positions):
        for _, rows in grouped(path.field(c.LockCommand, lambda command: command.id, positions)):
            yield positions[rows]


def _flag_edges(path: Path) -> Iterator[Edges]:
    for sets, waits in flags(path):
        matched = min(len(sets), len(waits))
        yield between(path, sets[:matched], waits[:matched])


def _barrier_edges(path: Path) -> Iterator[Edges]:
    barriers = path.of(c.Barrier)
    pipes = path.pipes(barriers)
    single, full = barriers[pipes != Pipe.ALL], barriers[pipes == Pipe.ALL]
    yield between(path, single, single)
    for pipe in path.busy_pipes:
        yield Edges(np.full(len(full), pipe), full, np.full(len(full), ISSUE), full)
    fences = path.of(c.Dsb)
    yield Edges(np.full(len(fences), Pipe.S), fences, np.full(len(fences), ISSUE), fences)


def _buffer_edges(path: Path) -> Iterator[Edges]:
    """A ticket lock. In mode 0 the acquire waits for the last release; in mode 1 the release does."""
    for positions in buffer_ids(path):
        is_release = path.are(c.Release, positions)
        releases = positions[is_release]
        is_late = path.field(c.LockCommand, lambda command: command.mode, positions) == 1
        waits = positions[is_release == is_late]
        last = np.searchsorted(releases, waits) - 1
        edges = between(path, releases[last[last >= 0]], waits[last >= 0])
        yield edges.select(edges.source != edges.dest)  # two brackets on one pipe do not order it against itself


def written_edges(path: Path) -> list[Edges]:
    """Those of the sync that the path has as commands."""
    return [*_flag_edges(path), *_barrier_edges(path), *_buffer_edges(path)]
