"""The work of one path through a kernel, and the blocks that took it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ptolab.numerics.plan import Array
from ptolab.trace import Command, Trace
from ptolab.trace import commands as c

Scalars = Sequence[tuple[Any, ...]]  # of one block: the scalar operands of each issue that has some


class IssuedWork(NamedTuple):
    """One step of work."""

    number: int
    command: Command
    entry: int | None  # where its address stands in `Trace.addresses`, if it has one
    scalars: int | None  # where its scalar operands stand among those of the block, if it has some

    def operands(self, addresses: Sequence[int], scalars: Scalars) -> tuple[Any, ...]:
        address = () if self.entry is None else (addresses[self.entry],)
        return address if self.scalars is None else address + scalars[self.scalars]


class PointerUse(NamedTuple):
    """The accesses of one kind that a path makes through one pointer."""

    root: str
    writes: bool
    by_scalar_unit: bool


class WorkPath:
    """`with_scalars` are the positions of the steps that came with scalar operands."""

    def __init__(self, table: Sequence[Command], steps: list[int], with_scalars: Sequence[int]) -> None:
        self.steps = steps
        self.issues: list[IssuedWork] = []  # without the reads of the scalar unit, which have been made
        self.entries: dict[PointerUse, list[int]] = {}
        places = {position: place for place, position in enumerate(with_scalars)}
        leads: list[int] = []
        ends: list[int] = []
        for position, number in enumerate(steps):
            command, entry = table[number], None
            for access in command.gm:
                entry = len(leads)
                leads.append(access.pattern.lead)
                ends.append(access.pattern.box.end)
                if isinstance(command, c.Work):
                    use = PointerUse(access.root or access.name, access.writes, isinstance(command, c.ScalarAccess))
                    self.entries.setdefault(use, []).append(entry)
            if isinstance(command, c.Load | c.Store | c.Move | c.Matmul | c.Compute):
                self.issues.append(IssuedWork(number, command, entry, places.get(position)))
        self._order = np.array([entry for entries in self.entries.values() for entry in entries], np.intp)
        self._firsts = np.cumsum([0, *map(len, self.entries.values())])[:-1]
        self._leads, self._ends = (np.array(offsets, np.int64)[self._order] for offsets in (leads, ends))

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

    def split(self, count: int) -> tuple[Blocks, Blocks]:
        """The first few, and the rest."""
        traces, scalars, addresses = self
        first = Blocks(traces[:count], scalars[:count], addresses[:count])
        return first, Blocks(traces[count:], scalars[count:], addresses[count:])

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
