"""A path: the steps of a trace as arrays. Blocks that took the same way through a function share one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ptolab.events.arrays import Ints, Mask, cells, heads, ints, neighbours, ranges, runs
from ptolab.events.footprint import Footprint
from ptolab.events.repeats import KEPT, find_repeat
from ptolab.events.steps import Action, Step, Touch

SPACE_BITS = 56  # local buffers are laid this far apart in one range of addresses


class Uses(NamedTuple):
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

    touches: list[Touch]
    touch: Ints
    kind: Ints
    cell: Ints
    reads: Mask
    writes: Mask
    scratch: Mask


class Path:
    """`kinds` lists the distinct steps, and `kind` says which of them stands at each position.

    A long path that mostly `repeat`s itself has a `short` form with the same kinds.
    """

    def __init__(self, table: Sequence[Step], steps: list[int], shorten: bool = True) -> None:
        self.repeat = repeat = find_repeat(table, steps) if shorten else None
        self.short = None
        if repeat:
            self.short = short = Path(table, steps[: repeat.cut] + steps[repeat.cut + repeat.saved :], shorten=False)
            rounds = np.tile(short.kind[repeat.start :][: repeat.period], repeat.rounds - KEPT)
            self.kind: Ints = np.concatenate([short.kind[: repeat.cut], rounds, short.kind[repeat.cut :]])
            self._numbers: Ints = short._numbers
        else:
            numbers = np.fromiter(steps, np.int32, len(steps))
            used = np.bincount(numbers) > 0
            self.kind = (used.cumsum(dtype=np.int32) - 1)[numbers]
            self._numbers = np.flatnonzero(used)
        self.kinds = [table[number] for number in self._numbers.tolist()]
        self.actions = frozenset(step.action for step in self.kinds)

    def __len__(self) -> int:
        return len(self.kind)

    def __getitem__(self, position: int) -> Step:
        return self.kinds[int(self.kind[position])]

    def is_of(self, steps: Sequence[int]) -> bool:
        return np.array_equal(self._numbers[self.kind], steps)

    @cached_property
    def firsts(self) -> Ints:
        """Where each kind of step first stands."""
        if self.short and self.repeat:
            return self.short.firsts + self.repeat.saved * (self.short.firsts >= self.repeat.cut)
        firsts = np.full(len(self.kinds), len(self), np.int32)
        np.minimum.at(firsts, self.kind, np.arange(len(self), dtype=np.int32))
        return firsts

    def column(self, value: Callable[[Step], int], positions: Ints) -> Ints:
        return ints(map(value, self.kinds) if len(positions) else ())[self.kind[positions]]

    def both(self, test: Callable[[Step], object], first: Ints, second: Ints) -> Mask:
        passes: Mask = np.array([bool(test(step)) for step in self.kinds], bool)
        return np.take(passes, self.kind[first]) & np.take(passes, self.kind[second])

    def where(self, test: Callable[[Step], object]) -> Ints:
        passes = [bool(test(step)) for step in self.kinds]
        return self._positions(np.array(passes)) if any(passes) else np.zeros(0, np.int64)

    def _positions(self, kinds: Mask) -> Ints:
        if self.short and self.repeat:
            return self.repeat.unfold(self.short._positions(kinds))
        return np.flatnonzero(kinds[self.kind])

    def of(self, *actions: Action) -> Ints:
        if self.actions.isdisjoint(actions):
            return np.zeros(0, np.int64)
        return self.where(lambda step: step.action in actions)

    def pipes(self, positions: Ints) -> Ints:
        return self._pipes[self.kind[positions]]

    @cached_property
    def _pipes(self) -> Ints:
        return ints(step.pipe for step in self.kinds)

    def spread(self, counts: Ints) -> tuple[Ints, Ints]:
        """Given a list of items sorted by kind, and how many each kind has: each item at each position of its kind."""
        positions = self._positions(counts > 0)
        kind = self.kind[positions]
        if counts.max(initial=0) <= 1:
            return positions, (np.cumsum(counts) - 1)[kind]
        owner, item = ranges((np.cumsum(counts) - counts)[kind], counts[kind])
        return positions[owner], item

    def uses(self, touched: Uses) -> Uses:
        """Lays out along the path what each kind of step does. In `touched`, a position is the number of a kind."""
        cell, kind, reads, writes = touched
        order = np.lexsort((cell, kind))
        firsts = np.flatnonzero(heads(kind[order], cell[order]))
        if len(firsts):
            reads, writes = (np.logical_or.reduceat(effect[order], firsts) for effect in (reads, writes))
        cell = cell[order[firsts]].astype(np.min_scalar_type(int(cell.max(initial=0))))  # short keys get a radix sort
        position, item = self.spread(np.bincount(kind[order[firsts]], minlength=len(self.kinds)))
        order = np.argsort(cell[item], kind="stable")
        item = item[order]
        return Uses(cell[item], position[order], reads[item], writes[item])

    @cached_property
    def operands(self) -> Operands:
        touches = [(kind, t) for kind, step in enumerate(self.kinds) for t in step.local if t.owner is None]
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
    def local(self) -> Uses:
        """What the steps do to this core's own buffers."""
        operands = self.operands
        return self.uses(Uses(operands.cell, operands.kind, operands.reads, operands.writes))
