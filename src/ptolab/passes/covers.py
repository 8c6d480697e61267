"""The parts of tiles that are written on every path to a point, as a walk through the function goes."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ptolab.ir import Inst, Value
from ptolab.ir import types as t
from ptolab.passes.aliases import parent
from ptolab.passes.extents import Part

_KEPT = 4  # covers for each tile


class Cover(NamedTuple):
    """A part of a tile that is sure to have been written."""

    tile: Value
    part: Part
    depth: int  # the number of loops whose present iteration wrote it
    within: Inst | None = None  # a loop or branch that has ended, and at any point of which the write may have been
    unless_empty: Inst | None = None  # it holds only if this loop has any iterations
    after_iteration: Inst | None = None  # it holds only from this loop's next iteration on

    def holds(self, part: Part) -> bool:
        assert isinstance(self.tile.type, t.Tile)
        return self.after_iteration is None and self.part.contains(part, self.tile.type)


class Covers:
    def __init__(self) -> None:
        self._by_tile: dict[Value, tuple[Cover, ...]] = {}  # the newest first
        self._saved: list[dict[Value, tuple[Cover, ...]]] = [{}]  # what it held before each open block

    def add(self, covers: Iterable[Cover]) -> None:
        for cover in covers:
            old = self._by_tile.get(cover.tile, ())
            self._saved[-1].setdefault(cover.tile, old)
            self._by_tile[cover.tile] = (cover, *(other for other in old if other != cover))[:_KEPT]

    def open_block(self) -> None:
        self._saved.append({})

    def close_block(self) -> list[Cover]:
        """Takes back those that were added in the block, and gives them, the oldest first."""
        saved = self._saved.pop()
        added = [cover for tile, old in saved.items() for cover in reversed(self._by_tile[tile]) if cover not in old]
        self._by_tile |= saved
        return added

    def find(self, tile: Value, part: Part) -> Cover | None:
        """The newest cover of that part, or else of the whole of the tile that this one is a window on."""
        base = tile
        while (above := parent(base)) and isinstance(above.type, t.Tile):
            base = above
        assert isinstance(base.type, t.Tile)
        choices = ((tile, part), (base, Part.whole(base.type)))
        return next((c for value, needed in choices for c in self._by_tile.get(value, ()) if c.holds(needed)), None)


def on_every_side(branch: Inst, sides: Sequence[list[Cover]]) -> Iterable[Cover]:
    """The covers that hold after a branch, whichever of its sides ran."""
    first, *others = ([c for c in side if not (c.unless_empty or c.after_iteration)] for side in sides)
    for cover in first:
        matches = [next((c for c in side if c.tile is cover.tile and c.holds(cover.part)), None) for side in others]
        if all(matches):
            in_loop = any(match and match.within for match in (cover, *matches))
            yield cover._replace(within=branch if in_loop else None)
