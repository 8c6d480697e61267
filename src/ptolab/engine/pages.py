"""Host memory for large buffers, which is used again once they are freed.

A fresh page from the operating system costs ten times as much as clearing an old one, and a layer of a model allocates
hundreds of megabytes. So the process keeps a bounded amount of such memory, from one buffer and one run to the next.
"""

from __future__ import annotations

import mmap
import threading
import weakref
from bisect import insort
from collections import deque

import numpy as np

from ptolab.numerics.plan import Array
from ptolab.numerics.zeros import clear

_SMALLEST = 1 << 20  # bytes; NumPy's own allocator does well on less
_CHUNK = 192 << 20
_MAX_CHUNKS = 2


def _mapped(size: int) -> mmap.mmap:
    """Zeros that take memory only where they are touched, since a large buffer is often sized for the worst case.

    NumPy would ask for huge pages, and so clear 2 MB for each byte that is touched.
    """
    try:
        return mmap.mmap(-1, size, access=mmap.ACCESS_COPY)
    except OSError:
        raise MemoryError from None


class _Chunk:
    def __init__(self) -> None:
        self._pages = _mapped(_CHUNK)
        self._gaps = [(0, _CHUNK)]  # in order
        self._freed: deque[tuple[int, int]] = deque()  # an array may die at any time, even while `take` runs
        self._used = 0  # from here on, no byte has ever been handed out

    def take(self, size: int, zeroed: bool) -> Array | None:
        self._close_gaps()
        whole = size + -size % mmap.PAGESIZE
        index = next((index for index, (start, end) in enumerate(self._gaps) if end - start >= whole), None)
        if index is None:
            return None
        start, end = self._gaps[index]
        self._gaps[index] = start + whole, end
        data = np.frombuffer(self._pages, np.uint8, size, start)
        weakref.finalize(data, self._freed.append, (start, start + whole))  # every view keeps `data` alive
        if zeroed:
            clear(data[: max(self._used - start, 0)])
        self._used = max(self._used, start + whole)
        return data

    def _close_gaps(self) -> None:
        while self._freed:
            insort(self._gaps, self._freed.pop())
        joined: list[tuple[int, int]] = []
        for start, end in self._gaps:
            if joined and joined[-1][1] == start:
                joined[-1] = joined[-1][0], end
            elif start < end:
                joined.append((start, end))
        self._gaps = joined


class PagePool:
    """Runs in several threads may share it."""

    def __init__(self) -> None:
        self._chunks: list[_Chunk] = []
        self._lock = threading.Lock()

    def take(self, size: int, zeroed: bool = True) -> Array:
        """An array of bytes. It goes back to the pool when nothing refers to it any more."""
        if size < _SMALLEST:
            return np.zeros(size, np.uint8)
        with self._lock:
            for index in range(_MAX_CHUNKS if size <= _CHUNK else 0):
                if index == len(self._chunks):
                    self._chunks.append(_Chunk())
                if (data := self._chunks[index].take(size, zeroed)) is not None:
                    return data
        return np.frombuffer(_mapped(size), np.uint8)


PAGES = PagePool()
