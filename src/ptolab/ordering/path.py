"""A path: the steps of a trace as arrays. Blocks that took the same way through a function share one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np

from ptolab.ordering.arrays import Ints, Mask, cells, heads, ints, neighbours, ranges, runs
from ptolab.ordering.loop_summary import KEPT, find_loop_summary
from ptolab.trace import Command, LocalAccess
from ptolab.trace.footprint import Footprint

Kind = TypeVar("Kind", bound=Command)
SPACE_BITS = 56  # local buffers are laid this far apart in one range of addresses


class CellAccesses(NamedTuple):
    """One row for each cell of memory that each step touches, sorted by cell and then by position."""

    cell: Ints
    position: Ints
    reads: Mask
    writes: Mask

    def conflicts(self, lingers: Mask | None = None) -> tuple[Ints, Ints]:
        """Pairs of rows, the earlier first, whose order implies that of all conflicting rows."""
        return neighbours(self.cell, self.writes, lingers)


class Operands(NamedTuple):
    """The touches of a core's own buffers by each kind of step, with a row for each cell of each."""

    touches: list[LocalAccess]
    touch: Ints
    kind: Ints
    cell: Ints
    reads: Mask
    writes: Mask
    scratch: Mask


class Path:
    """`commands` lists the distinct steps, and `kind` says which of them stands at each position.

    A long path that mostly `repeat`s itself has a `short` form with the same kinds.
    """

    def __init__(self, table: Sequence[Command], steps: list[int], shorten: bool = True) -> None:
        self.repeat = repeat = find_loop_summary(table, steps) if shorten else None
        self.short = None
        if repeat:
            self.short = short = Path(table, steps[: repeat.cut] + steps[repeat.cut + repeat.saved :], shorten=False)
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
        self._types = {type(step) for step in self.commands}

    def __len__(self) -> int:
        return len(self.command_index)

    def __getitem__(self, position: int) -> Command:
        return self.commands[int(self.command_index[position])]

    def is_of(self, steps: Sequence[int]) -> bool:
        return np.array_equal(self._numbers[self.command_index], steps)

    @cached_property
    def firsts(self) -> Ints:
        """Where each kind of step first stands."""
        if self.short and self.repeat:
            return self.short.firsts + self.repeat.saved * (self.short.firsts >= self.repeat.cut)
        firsts = np.full(len(self.commands), len(self), np.int32)
        np.minimum.at(firsts, self.command_index, np.arange(len(self), dtype=np.int32))
        return firsts

    def column(self, value: Callable[[Command], int], positions: Ints) -> Ints:
        return ints(map(value, self.commands) if len(positions) else ())[self.command_index[positions]]

    def both(self, test: Callable[[Command], object], first: Ints, second: Ints) -> Mask:
        passes: Mask = np.array([bool(test(step)) for step in self.commands], bool)
        return np.take(passes, self.command_index[first]) & np.take(passes, self.command_index[second])

    def where(self, test: Callable[[Command], object]) -> Ints:
        passes = [bool(test(step)) for step in self.commands]
        return self._positions(np.array(passes)) if any(passes) else np.zeros(0, np.int64)

    def _positions(self, commands: Mask) -> Ints:
        if self.short and self.repeat:
            return self.repeat.unfold(self.short._positions(commands))
        return np.flatnonzero(commands[self.command_index])

    def has(self, *types: type[Command]) -> bool:
        return any(issubclass(own, types) for own in self._types)

    def of(self, *types: type[Command]) -> Ints:
        """The positions of the commands of these types."""
        return self.where(lambda step: isinstance(step, types)) if self.has(*types) else np.zeros(0, np.int64)

    def field(self, kind: type[Kind], value: Callable[[Kind], int], positions: Ints) -> Ints:
        """Like `column`, for positions whose commands are all of one type."""
        return self.column(lambda step: value(step) if isinstance(step, kind) else 0, positions)

    def command(self, position: int, kind: type[Kind]) -> Kind:
        """The command at a position where only this type can stand."""
        command = self[position]
        assert isinstance(command, kind)
        return command

    def pipes(self, positions: Ints) -> Ints:
        return self._pipes[self.command_index[positions]]

    @cached_property
    def _pipes(self) -> Ints:
        return ints(step.pipe for step in self.commands)

    def spread(self, counts: Ints) -> tuple[Ints, Ints]:
        """Given a list of items sorted by kind, and how many each kind has: each item at each position of its kind."""
        positions = self._positions(counts > 0)
        kind = self.command_index[positions]
        if counts.max(initial=0) <= 1:
            return positions, (np.cumsum(counts) - 1)[kind]
        owner, item = ranges((np.cumsum(counts) - counts)[kind], counts[kind])
        return positions[owner], item

    def uses(self, touched: CellAccesses) -> CellAccesses:
        """Lays out along the path what each kind of step does. In `touched`, a position is the number of a kind."""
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
    def operands(self) -> Operands:
        touches = [(kind, t) for kind, step in enumerate(self.commands) for t in step.local if t.owner is None]
        regions: dict[tuple[str, Footprint], int] = {}
        region = ints(regions.setdefault((touch.space, touch.footprint), len(regions)) for _, touch in touches)
        spaces: dict[str, int] = {}
        base = ints(spaces.setdefault(space, len(spaces)) << SPACE_BITS for space, _ in regions)
        box, start, end = runs([box for _, footprint in regions for box in footprint])
        owner: Ints = np.arange(len(regions)).repeat(ints(len(footprint) for _, footprint in regions))[box]
        owner, cell = cells(owner, base[owner] + start, base[owner] + end)
        counts = np.bincount(owner, minlength=len(regions))
        operand, index = ranges((counts.cumsum() - counts)[region], counts[region])
        effects = np.array([(kind, t.reads, t.writes, t.scratch) for kind, t in touches], np.int64).reshape(-1, 4)
        kind, reads, writes, scratch = effects[operand].T
        return Operands([touch for _, touch in touches], operand, kind, cell[index], reads > 0, writes > 0, scratch > 0)

    @cached_property
    def local(self) -> CellAccesses:
        """What the steps do to this core's own buffers."""
        operands = self.operands
        return self.uses(CellAccesses(operands.cell, operands.kind, operands.reads, operands.writes))
