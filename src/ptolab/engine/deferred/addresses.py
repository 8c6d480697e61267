"""Reads and writes global memory for many blocks at once, as arrays with one more axis, for the block."""

from __future__ import annotations

import numpy as np

from ptolab.engine.memory import GlobalMemory
from ptolab.numerics.plan import Array
from ptolab.numerics.zeros import overwrite
from ptolab.trace import BUFFER_BITS
from ptolab.trace.access import AccessShape

_LARGE_TILE = 4096  # bytes; larger tiles are copied block by block, since indexing by an array makes a second copy


class BlockAddresses:
    """An `entry` is an index into `Trace.addresses`. No access leaves its buffer."""

    def __init__(self, addresses: Array, memory: GlobalMemory) -> None:
        self._memory = memory
        self._count = len(addresses)
        self._columns = addresses.T
        gaps = addresses[1:] - addresses[:-1] if len(addresses) > 1 else np.zeros_like(addresses)
        in_one_buffer = addresses.min(axis=0) >> BUFFER_BITS == addresses.max(axis=0) >> BUFFER_BITS
        is_even = in_one_buffer & (gaps == gaps[0]).all(axis=0)
        self._in_one_buffer: list[bool] = in_one_buffer.tolist()
        self._firsts: list[int] = addresses[0].tolist()
        self._gaps: list[int] = np.where(is_even, gaps[0], -1).tolist()  # negative unless the addresses rise evenly

    def read(self, entry: int, pattern: AccessShape, shift: int = 0) -> Array:
        """It may be the memory itself, and has only one element if all blocks read the same."""
        first, gap = self._firsts[entry] + shift, self._gaps[entry]
        if gap >= 0:
            return self._memory.evenly_spaced(pattern, first, gap, self._count)
        if self._in_one_buffer[entry]:
            entries, offsets = self._memory.entries(pattern, self._columns[entry] + shift)
            stack: Array = entries[offsets]
            return stack
        return np.stack([self._memory.view(address + shift, pattern) for address in self._columns[entry].tolist()])

    def load(self, entry: int, pattern: AccessShape, target: Array) -> None:
        """The target may take only the first rows."""
        rows, gap = target.shape[1], self._gaps[entry]
        if gap == 0:
            target[...] = self._memory.view(self._firsts[entry], pattern)[:rows]
        elif gap > 0:
            target[...] = self.read(entry, pattern)[:, :rows]
        elif self._is_quicker_one_by_one(entry, target):
            for part, address in zip(target, self._columns[entry].tolist(), strict=True):
                part[...] = self._memory.view(address, pattern)[:rows]
        else:
            entries, offsets = self._memory.entries(pattern, self._columns[entry])
            target[...] = entries[offsets, :rows]

    def store(self, entry: int, pattern: AccessShape, source: Array) -> None:
        """The source may have only one element, for all blocks."""
        first, gap = self._firsts[entry], self._gaps[entry]
        if gap > 0:
            self._memory.evenly_spaced(pattern, first, gap, self._count, write=True)[...] = source
        elif self._is_quicker_one_by_one(entry, source):
            for block, address in enumerate(self._columns[entry].tolist()):
                overwrite(self._memory.view(address, pattern, write=True), source[block % len(source)])
        else:
            entries, offsets = self._memory.entries(pattern, self._columns[entry], write=True)
            entries[offsets] = source

    def _is_quicker_one_by_one(self, entry: int, tiles: Array) -> bool:
        return tiles.nbytes >= _LARGE_TILE * len(tiles) or not self._in_one_buffer[entry]
