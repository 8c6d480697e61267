"""One value of the explainer's own for each element in a core's local buffers."""

from __future__ import annotations

import numpy as np
from numpy.typing import DTypeLike

from ptolab.numerics.plan import Array
from ptolab.trace.storage import PRIVATE, LocalStorage, arena_of
from ptolab.trace.tiles import TileSlice


class LocalShadow:
    """It is kept by address, so tiles that share bytes share their shadows. Whatever was not written is zero."""

    def __init__(self, storage: LocalStorage, dtype: DTypeLike) -> None:
        self._storage = storage
        self._dtype = dtype
        self._arenas: dict[tuple[str, int], Array] = {}
        self._offsets: dict[TileSlice, Array] = {}

    def clear(self) -> None:
        self._arenas.clear()

    def _offsets_of(self, tile: TileSlice) -> Array:
        if tile not in self._offsets:
            rows, cols, _ = tile.grid()
            self._offsets[tile] = np.add.outer(rows, cols) - arena_of(tile.start) * PRIVATE
        return self._offsets[tile]

    def read(self, tile: TileSlice) -> Array | None:
        """None stands for all zeros."""
        arena = self._arenas.get((tile.layout.space, arena_of(tile.start)))
        return None if arena is None else arena[self._offsets_of(tile)]

    def write(self, tile: TileSlice, values: Array | None) -> None:
        key = tile.layout.space, arena_of(tile.start)
        if key not in self._arenas:
            if values is None:
                return
            self._arenas[key] = np.zeros(self._storage.capacity(*key), self._dtype)
        for byte in range(tile.dtype.itemsize):
            self._arenas[key][byte:][self._offsets_of(tile)] = 0 if values is None else values
