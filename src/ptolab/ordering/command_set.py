"""Some commands, in no order, and what they do to a core's own buffers.

The paths through one function have most of their commands in common, so this is worked out once for all of them.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ptolab.ordering.arrays import Ints, Mask, heads, ints, neighbours, ranges
from ptolab.ordering.cells import LocalCells
from ptolab.ordering.memo import memoized
from ptolab.trace import Command, LocalAccess


class CellAccesses(NamedTuple):
    """One row for each cell of memory that each step touches, sorted by cell and then by position."""

    cell: Ints
    position: Ints
    reads: Mask
    writes: Mask

    def conflicts(self, is_posted: Mask | None = None) -> tuple[Ints, Ints]:
        """Pairs of rows, the earlier first, whose order implies that of all conflicting rows."""
        return neighbours(self.cell, self.writes, is_posted)


class Touches(NamedTuple):
    """One row for each cell of memory that each command touches, sorted by command."""

    command: Ints
    cell: Ints
    reads: Mask
    writes: Mask

    @classmethod
    def of(cls, command: Ints, cell: Ints, reads: Mask, writes: Mask) -> Touches:
        """From rows in any order, in which a command may touch a cell through several operands."""
        order = np.lexsort((cell, command))
        firsts = np.flatnonzero(heads(command[order], cell[order]))
        if len(firsts):
            reads, writes = (np.logical_or.reduceat(effect[order], firsts) for effect in (reads, writes))
        return cls(command[order[firsts]], cell[order[firsts]], reads, writes)

    def select(self, which: Mask) -> Touches:
        return Touches(self.command[which], self.cell[which], self.reads[which], self.writes[which])


class CommandSet:
    def __init__(self, commands: Sequence[Command]) -> None:
        self.commands = commands
        self.facts: dict[object, Any] = {}

    @memoized
    def mask(self, test: Callable[[Command], object]) -> Mask:
        """Which commands pass a test. The answer is kept, so the test must be a named function."""
        return np.array([bool(test(command)) for command in self.commands], bool)

    @memoized
    def of_types(self, types: tuple[type[Command], ...]) -> Mask:
        return np.array([isinstance(command, types) for command in self.commands], bool)

    @cached_property
    def pipes(self) -> Ints:
        return ints(command.pipe for command in self.commands)

    @cached_property
    def address_counts(self) -> Ints:
        return ints(len(command.gm) for command in self.commands)

    @cached_property
    def own_accesses(self) -> list[tuple[int, LocalAccess]]:
        """The accesses to the core's own buffers, each with the index of its command."""
        return [
            (i, access) for i, command in enumerate(self.commands) for access in command.local if access.owner is None
        ]

    @cached_property
    def cells(self) -> LocalCells:
        return LocalCells([access for _, access in self.own_accesses])

    def touches(self, issues: Ints) -> Iterator[Touches]:
        """Some cells at a time. `issues` says how often each command is issued, by which the parts are kept small."""
        cells = self.cells
        effects = [(index, access.reads, access.writes) for index, access in self.own_accesses]
        command, reads, writes = np.array(effects, np.int64).reshape(-1, 3).T
        by_region = np.argsort(cells.region_of, kind="stable")
        counts = np.bincount(cells.region_of, minlength=cells.regions)
        for region, cell in cells.parts(np.bincount(cells.region_of, issues[command], cells.regions)):
            pair, index = ranges((counts.cumsum() - counts)[region], counts[region])
            access = by_region[index]
            yield Touches.of(command[access], cell[pair], reads[access] > 0, writes[access] > 0)
