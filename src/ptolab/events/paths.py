"""A path: the steps of a trace as arrays. Blocks that took the same way through a function share one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ptolab.events.arrays import Ints, Mask, cells, ints, neighbours, ranges
from ptolab.events.footprint import Footprint
from ptolab.events.steps import Action, Step

SPACE_BITS = 56  # local buffers are laid this far apart in one range of addresses


class Uses(NamedTuple):
    """One row for each cell of memory that each step touches, sorted by cell and then by position."""

    cell: Ints
    position: Ints
    reads: Mask
    writes: Mask

    def conflicts(self) -> tuple[Ints, Ints]:
        """Pairs of rows, the earlier first, whose order implies that of all conflicting rows."""
        return neighbours(self.cell, self.writes)


class Path:
    """`kinds` lists the distinct steps, and `kind` says which of them stands at each position."""

    def __init__(self, table: Sequence[Step], steps: Sequence[int] | Ints) -> None:
        numbers = np.asarray(steps, np.int32) if isinstance(steps, np.ndarray) else np.fromiter(steps, np.int32)
        used = np.zeros(int(numbers.max(initial=-1)) + 1, bool)
        used[numbers] = True
        self._numbers = np.flatnonzero(used)
        self.kinds = [table[number] for number in self._numbers.tolist()]
        self.kind: Ints = (np.cumsum(used, dtype=np.int32) - 1)[numbers]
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
        firsts = np.full(len(self.kinds), len(self), np.int32)
        np.minimum.at(firsts, self.kind, np.arange(len(self), dtype=np.int32))
        return firsts

    def column(self, value: Callable[[Step], int], positions: Ints) -> Ints:
        return ints(map(value, self.kinds))[self.kind[positions]]

    def where(self, test: Callable[[Step], object]) -> Ints:
        passes = [bool(test(step)) for step in self.kinds]
        return np.flatnonzero(np.array(passes)[self.kind]) if any(passes) else np.zeros(0, np.int64)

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
        positions = np.flatnonzero((counts > 0)[self.kind])
        kind = self.kind[positions]
        owner, item = ranges((np.cumsum(counts) - counts)[kind], counts[kind])
        return positions[owner], item

    def uses(self, touched: Sequence[dict[int, tuple[bool, bool]]]) -> Uses:
        """`touched` says, for each kind, whether it reads and whether it writes each of its cells."""
        position, item = self.spread(ints(map(len, touched)))
        cell = ints(cell for of_kind in touched for cell in of_kind)
        effects = np.array([effect for of_kind in touched for effect in of_kind.values()], bool).reshape(-1, 2)
        cell = cell.astype(np.min_scalar_type(int(cell.max(initial=0))))  # short keys get a radix sort
        order = np.argsort(cell[item], kind="stable")
        item = item[order]
        return Uses(cell[item], position[order], effects[:, 0][item], effects[:, 1][item])

    @cached_property
    def cells(self) -> dict[tuple[str, Footprint], list[int]]:
        """The cells of each footprint in this core's own buffers."""
        found: dict[tuple[str, Footprint], list[int]] = {
            (touch.space, touch.footprint): [] for step in self.kinds for touch in step.local if touch.owner is None
        }
        spaces: dict[str, int] = {}
        runs: list[tuple[int, int, int]] = []
        for number, (space, footprint) in enumerate(found):
            base = spaces.setdefault(space, len(spaces)) << SPACE_BITS
            runs += [(number, base + at, base + at + box.length) for box in footprint for at in box.starts()]
        if runs:
            lists = list(found.values())
            owners, numbers = cells(*np.array(runs).T)
            for owner, cell in zip(owners.tolist(), numbers.tolist(), strict=True):
                lists[owner].append(cell)
        return found

    @cached_property
    def local(self) -> Uses:
        """What the steps do to this core's own buffers."""
        touched: list[dict[int, tuple[bool, bool]]] = [{} for _ in self.kinds]
        for step, effects in zip(self.kinds, touched, strict=True):
            for touch in step.local:
                if touch.owner is None:
                    for cell in self.cells[touch.space, touch.footprint]:
                        reads, writes = effects.get(cell, (False, False))
                        effects[cell] = reads or touch.reads, writes or touch.writes
        return self.uses(touched)
