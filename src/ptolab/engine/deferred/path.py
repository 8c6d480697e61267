"""The work of one path through a kernel, and the blocks that took it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import islice, pairwise
from typing import Any, NamedTuple

import numpy as np

from ptolab.engine.reference import Call
from ptolab.numerics.plan import Array
from ptolab.trace import Command, Trace
from ptolab.trace import commands as c

Scalars = Sequence[tuple[Any, ...]]  # of one block: the scalar operands of each issue that has some

_TILE_WORK = c.Load, c.Store, c.Move, c.Matmul, c.Compute


class IssuedWork(NamedTuple):
    """One step of work."""

    number: int
    command: Command
    entry: int | None  # where its address stands in `Trace.addresses`, if it has one
    scalars: int | None  # where its scalar operands stand among those of the block, if it has some


def operands_at(entry: int | None, place: int | None, addresses: Sequence[int], scalars: Scalars) -> tuple[Any, ...]:
    address = () if entry is None else (addresses[entry],)
    return address if place is None else address + scalars[place]


class PointerUse(NamedTuple):
    """The accesses of one kind that a path makes through one pointer."""

    root: str
    writes: bool
    by_scalar_unit: bool


def _use_of(command: Command) -> PointerUse:
    (access,) = command.gm
    return PointerUse(access.root or access.name, access.writes, isinstance(command, c.ScalarAccess))


class WorkPath:
    """`with_scalars` are the positions of the steps that came with scalar operands."""

    def __init__(self, table: Sequence[Command], steps: list[int], with_scalars: Sequence[int]) -> None:
        self.steps = steps
        self._places = {position: place for place, position in enumerate(with_scalars)}
        self._commands = {number: table[number] for number in sorted(set(steps))}
        addressed = {number: command for number, command in self._commands.items() if command.gm}
        self.has_atomics = any(command.gm[0].atomic for command in addressed.values())
        self._addressed = [number for number in steps if number in addressed]  # each has one address
        uses = {number: _use_of(command) for number, command in addressed.items() if isinstance(command, c.Work)}
        self.entries: dict[PointerUse, list[int]] = {use: [] for use in uses.values()}
        lists = {number: self.entries[use] for number, use in uses.items()}
        for entry, number in enumerate(self._addressed):
            if number in lists:
                lists[number].append(entry)
        self._order = np.array([entry for entries in self.entries.values() for entry in entries], np.intp)
        self._firsts = np.cumsum([0, *map(len, self.entries.values())])[:-1]
        patterns = [command.gm[0].pattern for command in addressed.values()]
        which = np.searchsorted(list(addressed), self._addressed)[self._order]
        self._leads = np.array([pattern.lead for pattern in patterns], np.int64)[which]
        self._ends = self._leads + np.array([pattern.extent for pattern in patterns], np.int64)[which]

    def _work(self) -> Iterator[tuple[int, int | None, int | None]]:
        """The number of each step of work, and where its address and its scalars stand."""
        places, entry = self._places, 0
        work = {number for number, command in self._commands.items() if isinstance(command, _TILE_WORK)}
        addressed = set(self._addressed)
        for position, number in enumerate(self.steps):
            if number in addressed:
                if number in work:
                    yield number, entry, places.get(position)
                entry += 1
            elif number in work:
                yield number, None, places.get(position)

    @cached_property
    def issues(self) -> list[IssuedWork]:
        """All the work, but for the reads of the scalar unit, which have been made."""
        made: dict[tuple[int, int | None, int | None], IssuedWork] = {}  # a loop's work on tiles repeats
        return [
            made.get(step) or made.setdefault(step, IssuedWork(step[0], self._commands[step[0]], *step[1:]))
            for step in self._work()
        ]

    @cached_property
    def stores(self) -> list[int]:
        """Where their addresses stand in `Trace.addresses`."""
        return [entry for use, entries in self.entries.items() if use.writes for entry in entries]

    def events(self) -> list[tuple[int, c.EventCommand]]:
        """The steps that send or receive an event, with their positions."""
        events = {number: command for number, command in self._commands.items() if isinstance(command, c.EventCommand)}
        return [(at, events[number]) for at, number in enumerate(self.steps) if number in events] if events else []

    def issues_before(self, positions: Sequence[int]) -> list[int]:
        if not positions:
            return []
        work = [number for number, command in self._commands.items() if isinstance(command, _TILE_WORK)]
        counts: list[int] = np.flatnonzero(np.isin(self.steps, work)).searchsorted(positions).tolist()
        return counts

    def replay(
        self, calls: Mapping[int, Call], addresses: Sequence[int], scalars: Scalars, ends: Sequence[int]
    ) -> Iterator[None]:
        """Performs one block's work step by step, and pauses whenever as many issues are done as one of `ends` says."""
        work = self._work()
        for turn, (start, end) in enumerate(pairwise([0, *ends, len(self.steps)])):
            if turn:
                yield
            for number, entry, place in islice(work, end - start):
                if place is not None:
                    calls[number](*operands_at(entry, place, addresses, scalars))
                elif entry is None:
                    calls[number]()
                else:
                    calls[number](addresses[entry])

    def spans(self, addresses: Array) -> Iterator[tuple[PointerUse, int, int]]:
        """For each use: the lowest address that any of the blocks reaches, and the one after the highest."""
        lowest, highest = (addresses[0],) * 2 if len(addresses) == 1 else (addresses.min(0), addresses.max(0))
        starts = np.minimum.reduceat(lowest[self._order] + self._leads, self._firsts)
        ends = np.maximum.reduceat(highest[self._order] + self._ends, self._firsts)
        return zip(self.entries, starts.tolist(), ends.tolist(), strict=True)


class Blocks(NamedTuple):
    """Some blocks that took one path. All their accesses lie inside their buffers."""

    traces: list[Trace]
    scalars: list[Scalars]
    addresses: Array  # a row for each block

    def part(self, first: int, count: int) -> Blocks:
        part = slice(first, first + count)
        return Blocks(self.traces[part], self.scalars[part], self.addresses[part])

    def each(self) -> Iterator[tuple[Trace, Scalars]]:
        return zip(self.traces, self.scalars, strict=True)


def joined(groups: Sequence[Blocks]) -> Blocks:
    if len(groups) == 1:
        return groups[0]
    return Blocks(
        [trace for group in groups for trace in group.traces],
        [scalars for group in groups for scalars in group.scalars],
        np.concatenate([group.addresses for group in groups]),
    )
