"""The work of one path through a kernel, and the blocks that took it."""

from __future__ import annotations

from array import array
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import islice, pairwise
from typing import Any, NamedTuple, cast

import numpy as np

from ptolab.engine.reference import Call
from ptolab.numerics.plan import Array
from ptolab.trace import Command, Trace
from ptolab.trace import commands as c

Scalars = Sequence[tuple[Any, ...]]  # of one block: the scalar operands of each issue that has some
Stretch = tuple[int, ...]  # the numbers of some issues in a row

_TILE_WORK = c.Load, c.Store, c.Move, c.Matmul, c.Compute


class Issues(NamedTuple):
    """The steps of work of a path, but for the reads of the scalar unit, which have been made."""

    numbers: list[int]
    entries: list[int | None]  # where each one's address stands in `Trace.addresses`, if it has one
    places: list[int | None]  # where its scalar operands stand among those of the block, if it has some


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

    def __init__(self, table: Sequence[Command], steps: list[int], with_scalars: list[int]) -> None:
        self.steps = steps
        self._with_scalars = with_scalars
        self._numbers = np.frombuffer(array("i", steps), np.intc)
        self.commands = {number: table[number] for number in np.flatnonzero(np.bincount(self._numbers)).tolist()}
        self.repeats = len(steps) // max(len(self.commands), 1)  # how often a command is issued, on average
        addressed = {number: command for number, command in self.commands.items() if command.gm}
        self.has_atomics = any(command.gm[0].atomic for command in addressed.values())
        uses = {number: _use_of(command) for number, command in addressed.items() if isinstance(command, c.Work)}
        indices = {use: index for index, use in enumerate(dict.fromkeys(uses.values()))}
        # For each command: the index of its use (or else one more than the last), its pattern's lead, and its extent.
        facts = np.full((max(self.commands, default=0) + 1, 3), -1, np.int64)
        for number, command in addressed.items():
            pattern = command.gm[0].pattern
            facts[number] = indices[uses[number]] if number in uses else len(indices), pattern.lead, pattern.extent
        self._is_addressed = facts[:, 0] >= 0
        self.addressed = self._numbers[self._is_addressed.take(self._numbers)]  # the command of each address
        use, leads, extents = facts.take(self.addressed, axis=0).T  # a column for each address
        *self._firsts, end = np.bincount(use + 1, minlength=len(indices) + 1)[: len(indices) + 1].cumsum().tolist()
        self._order = use.argsort(kind="stable")[:end]
        self._leads, self._ends = leads[self._order], (leads + extents)[self._order]
        self._uses = list(indices)

    @cached_property
    def entries(self) -> dict[PointerUse, list[int]]:
        """For each use, where its addresses stand in `Trace.addresses`."""
        parts = np.split(self._order, self._firsts[1:])
        return {use: part.tolist() for use, part in zip(self._uses, parts, strict=False)}

    @cached_property
    def issues(self) -> Issues:
        positions, is_addressed = self._positions_of(_TILE_WORK), self._is_addressed[self._numbers]
        entries, places = np.full((2, len(self.steps)), None)
        entries[is_addressed] = np.arange(np.count_nonzero(is_addressed))
        places[self._with_scalars] = np.arange(len(self._with_scalars))
        return Issues(self._numbers[positions].tolist(), entries[positions].tolist(), places[positions].tolist())

    @cached_property
    def stretches(self) -> list[Stretch]:
        """The issues, cut at each event and at each round of a loop."""
        numbers = self.issues.numbers
        cuts = self.issues_before(self._positions_of((c.EventCommand, c.Iteration)).tolist())
        return [tuple(numbers[first:end]) for first, end in pairwise([0, *cuts, len(numbers)]) if first < end]

    @cached_property
    def taking_scalars(self) -> set[int]:
        """The commands that come with scalar operands."""
        return {self.steps[position] for position in self._with_scalars}

    @cached_property
    def stores(self) -> list[int]:
        """Where their addresses stand in `Trace.addresses`."""
        return [entry for use, entries in self.entries.items() if use.writes for entry in entries]

    @cached_property
    def events(self) -> list[tuple[int, c.EventCommand]]:
        """The steps that send or receive an event, with their positions."""
        positions = self._positions_of(c.EventCommand).tolist()
        return [(at, cast(c.EventCommand, self.commands[self.steps[at]])) for at in positions]

    def _positions_of(self, types: type[Command] | tuple[type[Command], ...]) -> Array:
        is_wanted = np.zeros(max(self.commands, default=0) + 1, bool)
        is_wanted[[number for number, command in self.commands.items() if isinstance(command, types)]] = True
        return np.flatnonzero(is_wanted[self._numbers])

    def issues_before(self, positions: Sequence[int]) -> list[int]:
        counts: list[int] = self._positions_of(_TILE_WORK).searchsorted(positions).tolist() if positions else []
        return counts

    def replay(
        self, calls: Mapping[int, Call], addresses: Sequence[int], scalars: Scalars, ends: Sequence[int]
    ) -> Iterator[None]:
        """Performs one block's work step by step, and pauses whenever as many issues are done as one of `ends` says."""
        work = zip(*self.issues, strict=True)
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
        return zip(self._uses, starts.tolist(), ends.tolist(), strict=True)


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
