"""Where some elements of a caller's array lie in a run's global memory."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ptolab.engine.memory import GlobalMemory
from ptolab.numerics.plan import Array


class BufferElements(NamedTuple):
    """Those of the elements that one buffer holds."""

    buffer: int
    picks: Array  # which of the elements they are
    offsets: Array  # in bytes, from the start of the buffer


def locate(arrays: Sequence[Array], indices: Array, memory: GlobalMemory) -> Iterator[BufferElements]:
    """`indices` count through the arrays, one after another. Several buffers may lie over the same bytes."""
    first = 0
    for array in arrays:
        own = np.flatnonzero((indices >= first) & (indices < first + array.size))
        hosts = array.ctypes.data + (indices[own] - first) * array.itemsize
        first += array.size
        for number, buffer in memory.buffers.items():
            start, size = buffer.data.ctypes.data, len(buffer.data)
            if start < array.ctypes.data + array.nbytes and array.ctypes.data < start + size:
                inside = (hosts >= start) & (hosts < start + size)
                yield BufferElements(number, own[inside], hosts[inside] - start)
