"""The address ranges of a core's local buffers, and of tiles that have no address in them."""

from __future__ import annotations

import threading
from collections.abc import Hashable
from typing import Any

from ptolab.target import Target
from ptolab.trace.tiles import Layout, Rect, TileSlice

PRIVATE = 1 << 32  # a tile with no address lies at a multiple of this, alone, outside the real buffer
MX_RIGHT_SIDE = 1 << 20  # the scales of the two MX factors have a buffer each; here they are two halves of one space
_MAX_PRIVATE_BYTES = 64 << 20  # for one tile with no address


def arena_of(address: int) -> int:
    """0 for an address in a real buffer, or else the number of the private storage that it lies in or next to."""
    return max(address + PRIVATE // 2, 0) // PRIVATE


class LocalStorage:
    """One for each module. Runs in several threads may share it."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.overlaps: dict[TileSlice, Any] = {}  # what engines have worked out about how each slice meets the others
        self._lock = threading.Lock()
        self._private: dict[Hashable, int] = {}
        self._private_sizes = [0]
        self._slices: dict[tuple[Layout, Rect], TileSlice] = {}

    def private(self, owner: Hashable, size: int) -> int:
        """The address of storage that only `owner` has."""
        with self._lock:
            if owner not in self._private:
                self._private[owner] = len(self._private_sizes) * PRIVATE
                self._private_sizes.append(min(size, _MAX_PRIVATE_BYTES))
            return self._private[owner]

    def capacity(self, space: str, arena: int) -> int:
        """The size of a space's real buffer (arena 0), or of private storage."""
        if arena >= len(self._private_sizes):
            return 0
        if space == "mx_scale":
            return 2 * MX_RIGHT_SIDE + self._private_sizes[arena]
        if arena or space not in self.target.spaces:
            return self._private_sizes[arena]
        return self.target.spaces[space].size

    def holds(self, tile: TileSlice) -> bool:
        arena = arena_of(tile.layout.address)
        base = arena * PRIVATE
        return base <= tile.start and tile.end <= base + self.capacity(tile.layout.space, arena)

    def slice(self, layout: Layout, rect: Rect) -> TileSlice:
        """Equal slices are one object, so that they hash and compare fast."""
        return self._slices.get((layout, rect)) or self._slices.setdefault((layout, rect), TileSlice(layout, rect))

    def moved(self, tile: TileSlice, base: int) -> TileSlice:
        return self.slice(tile.layout._replace(address=tile.layout.address + base), tile.rect)
