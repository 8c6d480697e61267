"""Cuts memory into cells: sets of bytes that just the same regions cover. Regions overlap exactly if they share one."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from ptolab.ordering.arrays import Ints, hashed, heads, ints, ranges, ranked, runs
from ptolab.trace import Footprint, LocalAccess

PART_ROWS = 1 << 17  # how many accesses to cells are held in memory at once
SPACE_BITS = 56  # local buffers are laid this far apart in one range of addresses
Columns = TypeVar("Columns", bound=tuple[Any, ...])


class Cells:
    """The region `region[i]` covers the bytes from `start[i]` up to `end[i]`.

    Cells are numbered so that each such run stands for a range of them, and a region's ranges hold each of its cells
    once. That takes memory in proportion to the runs, however many cells each region has.
    """

    def __init__(self, region: Ints, start: Ints, end: Ints) -> None:
        bounds, rank = ranked(np.concatenate([start, end]))
        self._bounds = bounds
        low, high = rank[: len(start)], rank[len(start) :]
        weight, change = hashed(region), np.zeros(len(bounds), np.uint64)
        np.add.at(change, low, weight)
        np.subtract.at(change, high, weight)
        signature = np.cumsum(change)  # of the set of regions over the bytes that follow each bound
        self._order = np.argsort(signature)
        self._is_first = heads(signature[self._order])
        stands_for_cell = np.zeros(len(bounds) + 1, np.int64)
        stands_for_cell[self._order[self._is_first] + 1] = 1
        self._before = np.cumsum(stands_for_cell)
        low, high = self._before[low], self._before[high]
        self._region, self._low, self._high = (column[low < high] for column in (region, low, high))

    @cached_property
    def _cell_after_bound(self) -> Ints:
        cell = np.empty(len(self._bounds), np.int64)
        cell[self._order] = self._before[self._order[self._is_first]][np.cumsum(self._is_first) - 1]
        return cell

    def __len__(self) -> int:
        return int(self._before[-1])

    def bytes_in(self, cells: int, start: int, size: int) -> NDArray[np.uint8]:
        """All ones for each of these bytes that lies in one of the cells, which are the bits of an integer."""
        chosen = np.unpackbits(np.frombuffer(cells.to_bytes(len(self) // 8 + 1, "little"), np.uint8), bitorder="little")
        first, stop = np.searchsorted(self._bounds, [start + 1, start + size])
        bounds = np.concatenate([[start], self._bounds[first:stop], [start + size]])
        return np.negative(chosen[self._cell_after_bound[np.arange(first - 1, stop)]]).repeat(bounds[1:] - bounds[:-1])

    def parts(self, uses: Ints) -> Iterator[tuple[Ints, Ints]]:
        """All (region, cell) pairs, a range of cells at a time. `uses` says how often each region is accessed."""
        weight = uses[self._region]
        if (weight * (self._high - self._low)).sum() <= PART_ROWS:
            run, cell = ranges(self._low, self._high - self._low)
            yield self._region[run], cell
            return
        change = np.bincount(self._low, weight, len(self) + 1) - np.bincount(self._high, weight, len(self) + 1)
        part = change.cumsum().cumsum() // max(PART_ROWS, len(weight) // 8)  # each part looks at every run
        for first, stop in pairwise([*np.flatnonzero(heads(part)).tolist(), len(part)]):
            inside = np.flatnonzero((self._low < stop) & (first < self._high))
            low, high = np.maximum(self._low[inside], first), np.minimum(self._high[inside], stop)
            run, cell = ranges(low, high - low)
            yield self._region[inside][run], cell


class LocalCells(Cells):
    """The cells of some accesses to one core's buffers. Accesses with the same footprint share a region."""

    def __init__(self, accesses: Sequence[LocalAccess]) -> None:
        regions: dict[tuple[str, Footprint], int] = {}
        self._accesses = accesses
        self.region_of = ints(regions.setdefault((a.space, a.footprint), len(regions)) for a in accesses)
        self.regions = len(regions)
        self.bases: dict[str, int] = {}
        base = ints(self.bases.setdefault(space, len(self.bases) << SPACE_BITS) for space, _ in regions)
        box, start, end = runs([box for _, footprint in regions for box in footprint])
        region = np.arange(len(regions)).repeat(ints(len(footprint) for _, footprint in regions))[box]
        super().__init__(region, base[region] + start, base[region] + end)

    @cached_property
    def of(self) -> dict[LocalAccess, int]:
        """The cells of each access, as the bits of an integer."""
        sets = [0] * self.regions
        for region, low, high in zip(self._region.tolist(), self._low.tolist(), self._high.tolist(), strict=True):
            sets[region] |= (1 << high) - (1 << low)
        return {access: sets[region] for access, region in zip(self._accesses, self.region_of.tolist(), strict=True)}


def merged_parts(parts: Iterable[Columns], merge: Callable[..., Columns]) -> Columns:
    """Merges the results of the parts each time that their rows have doubled, to bound both time and memory."""
    pending: list[Columns] = []
    rows = 0
    for part in parts:
        pending.append(part)
        rows += len(part[0])
        if len(pending) > 1 and rows >= 2 * len(pending[0][0]):
            pending = [merge(*pending)]
            rows = len(pending[0][0])
    return merge(*pending) if len(pending) > 1 else pending[0]


def nearest(earlier: Ints, later: Ints, kin: Ints) -> Ints:
    """Of the pairs that have the same `later` and `kin`, the index of the one whose `earlier` is greatest.

    If accesses of the same kin end in order, the others of those pairs are ordered whenever that one is. This keeps the
    pairs from many parts in proportion to the accesses.
    """
    order = np.lexsort((-earlier, kin, later))
    return order[heads(later[order], kin[order])]
