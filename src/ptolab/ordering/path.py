"""A path: the steps of a trace as arrays. Blocks that took the same way through a function share one."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np

from ptolab.ordering.arrays import Ints, Mask, heads, ints, neighbours, ranges
from ptolab.ordering.cells import LocalCells
from ptolab.ordering.loop_summary import KEPT, find_loop_summary
from ptolab.trace import Command, LocalAccess

Kind = TypeVar("Kind", bound=Command)


class CellAccesses(NamedTuple):
    """One row for each cell of memory that each step touches, sorted by cell and then by position."""

    cell: Ints
    position: Ints
    reads: Mask
    writes: Mask

    def conflicts(self, is_posted: Mask | None = None) -> tuple[Ints, Ints]:
        """Pairs of rows, the earlier first, whose order implies that of all conflicting rows."""
        return neighbours(self.cell, self.writes, is_posted)


class Path:
    """`commands` lists the distinct commands, and `command_index` says which of them stands at each position.

    A long path that is mostly equal rounds of one loop has a `summary` of them, and a `shortened` form with only a few.
    """

    def __init__(self, table: Sequence[Command], steps: list[int], shorten: bool = True) -> None:
        self.summary = repeat = find_loop_summary(table, steps) if shorten else None
        self.shortened = None
        if repeat:
            self.shortened = short = Path(
                table, steps[: repeat.cut] + steps[repeat.cut + repeat.saved :], shorten=False
            )
            rounds = np.tile(short.command_index[repeat.start :][: repeat.period], repeat.rounds - KEPT)
            self.command_index: Ints = np.concatenate(
                [short.command_index[: repeat.cut], rounds, short.command_index[repeat.cut :]]
            )
            self._numbers: Ints = short._numbers
        else:
            numbers = np.fromiter(steps, np.int32, len(steps))
            used = np.bincount(numbers) > 0
            self.command_index = (used.cumsum(dtype=np.int32) - 1)[numbers]
            self._numbers = np.flatnonzero(used)
        self.commands = [table[number] for number in self._numbers.tolist()]
        self._types = {type(command) for command in self.commands}

    def __len__(self) -> int:
        return len(self.command_index)

    def __getitem__(self, position: int) -> Command:
        return self.commands[int(self.command_index[position])]

    def is_of(self, steps: Sequence[int]) -> bool:
        return np.array_equal(self._numbers[self.command_index], steps)

    @cached_property
    def firsts(self) -> Ints:
        """Where each command first stands."""
        if self.shortened and self.summary:
            return self.shortened.firsts + self.summary.saved * (self.shortened.firsts >= self.summary.cut)
        firsts = np.full(len(self.commands), len(self), np.int32)
        np.minimum.at(firsts, self.command_index, np.arange(len(self), dtype=np.int32))
        return firsts

    def column(self, value: Callable[[Command], int], positions: Ints) -> Ints:
        return ints(map(value, self.commands) if len(positions) else ())[self.command_index[positions]]

    def both(self, test: Callable[[Command], object], first: Ints, second: Ints) -> Mask:
        passes: Mask = np.array([bool(test(command)) for command in self.commands], bool)
        return np.take(passes, self.command_index[first]) & np.take(passes, self.command_index[second])

    def where(self, test: Callable[[Command], object]) -> Ints:
        passes = [bool(test(command)) for command in self.commands]
        return self._positions(np.array(passes)) if any(passes) else np.zeros(0, np.int64)

    def _positions(self, commands: Mask) -> Ints:
        if self.shortened and self.summary:
            return self.summary.unfold(self.shortened._positions(commands))
        return np.flatnonzero(commands[self.command_index])

    def has(self, *types: type[Command]) -> bool:
        return any(issubclass(own, types) for own in self._types)

    def of(self, *types: type[Command]) -> Ints:
        """The positions of the commands of these types."""
        return self.where(lambda command: isinstance(command, types)) if self.has(*types) else np.zeros(0, np.int64)

    def field(self, kind: type[Kind], value: Callable[[Kind], int], positions: Ints) -> Ints:
        """Like `column`, for positions whose commands are all of one type."""
        return self.column(lambda command: value(command) if isinstance(command, kind) else 0, positions)

    def command(self, position: int, kind: type[Kind]) -> Kind:
        """The command at a position where only this type can stand."""
        command = self[position]
        assert isinstance(command, kind)
        return command

    def pipes(self, positions: Ints) -> Ints:
        return self._pipes[self.command_index[positions]]

    @cached_property
    def _pipes(self) -> Ints:
        return ints(command.pipe for command in self.commands)

    def spread(self, counts: Ints) -> tuple[Ints, Ints]:
        """Repeats each command's items at each of its positions. Gives the position and the item's index of each.

        The items are sorted by command, and `counts` says how many each command has.
        """
        positions = self._positions(counts > 0)
        kind = self.command_index[positions]
        if counts.max(initial=0) <= 1:
            return positions, (np.cumsum(counts) - 1)[kind]
        owner, item = ranges((np.cumsum(counts) - counts)[kind], counts[kind])
        return positions[owner], item

    def global_accesses(self) -> tuple[Ints, Ints]:
        """For each entry of `Trace.addresses`: its step's position, and its index among all the commands' `gm`."""
        return self.spread(ints(len(command.gm) for command in self.commands))

    def uses(self, touched: CellAccesses) -> CellAccesses:
        """Lays out along the path what each command does. In `touched`, a position is the index of a command."""
        cell, kind, reads, writes = touched
        order = np.lexsort((cell, kind))
        firsts = np.flatnonzero(heads(kind[order], cell[order]))
        if len(firsts):
            reads, writes = (np.logical_or.reduceat(effect[order], firsts) for effect in (reads, writes))
        cell = cell[order[firsts]].astype(np.min_scalar_type(int(cell.max(initial=0))))  # short keys get a radix sort
        position, item = self.spread(np.bincount(kind[order[firsts]], minlength=len(self.commands)))
        order = np.argsort(cell[item], kind="stable")
        item = item[order]
        return CellAccesses(cell[item], position[order], reads[item], writes[item])

    @cached_property
    def own_accesses(self) -> list[tuple[int, LocalAccess]]:
        """The accesses to this core's own buffers, each with the index of its command."""
        return [
            (i, access) for i, command in enumerate(self.commands) for access in command.local if access.owner is None
        ]

    @cached_property
    def cells(self) -> LocalCells:
        return LocalCells(access for _, access in self.own_accesses)

    def local_uses(self, touched_by: Callable[[Command], bool] | None = None) -> Iterator[CellAccesses]:
        """What the steps do to this core's own buffers, some cells at a time: to all, or to those of some commands."""
        cells = self.cells
        effects = [(index, access.reads, access.writes) for index, access in self.own_accesses]
        command, reads, writes = np.array(effects, np.int64).reshape(-1, 3).T
        by_region = np.argsort(cells.region_of, kind="stable")
        counts = np.bincount(cells.region_of, minlength=cells.regions)
        steps = np.bincount(self.command_index, minlength=len(self.commands))[command]
        chosen = np.array([touched_by is None or touched_by(command) for command in self.commands], bool)
        for region, cell in cells.parts(np.bincount(cells.region_of, steps, cells.regions)):
            pair, index = ranges((counts.cumsum() - counts)[region], counts[region])
            access, cell = by_region[index], cell[pair]
            if touched_by:
                kept = np.isin(cell, cell[chosen[command[access]]], kind="table")
                access, cell = access[kept], cell[kept]
            yield self.uses(CellAccesses(cell, command[access], reads[access] > 0, writes[access] > 0))

    def sites(self, positions: Ints) -> Ints:
        """A small number for the op of each step."""
        return self._sites[self.command_index[positions]]

    @cached_property
    def _sites(self) -> Ints:
        numbers: dict[int, int] = {}
        return ints(numbers.setdefault(id(command.site), len(numbers)) for command in self.commands)
