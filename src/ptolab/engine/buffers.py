"""One buffer of global memory, and the two rules that keep lazy evaluation sound.

1. Before a buffer is *written*, each of its `readers` is materialized. These refer to the buffer's bytes in place of a
   copy. Buffers that share memory share one set of readers.
2. Before a buffer is *read or written*, its `writer` is materialized. That is work which has been put off, and
   stores to it or to a buffer that shares its memory.
"""

from __future__ import annotations

from typing import Protocol
from weakref import WeakSet

import numpy as np

from ptolab.numerics.plan import Array
from ptolab.trace.access import AccessShape


class Lazy(Protocol):
    def materialize(self) -> None:
        """Does the work that was put off, and stops referring to global memory."""


class ViewCache(dict[AccessShape, Array]):
    """For each shape of access, an array whose first index is the access's offset. NumPy then checks the bounds."""

    def __init__(self, data: Array) -> None:
        self.data = data

    def __missing__(self, pattern: AccessShape) -> Array:
        offsets = len(self.data) - pattern.extent + 1
        if offsets <= 0:
            raise IndexError
        shape, strides = (offsets, *pattern.shape), (1, *pattern.strides)
        view = self[pattern] = np.ndarray(shape, pattern.dtype, self.data, -pattern.lead, strides)
        return view


class GlobalBuffer:
    __slots__ = ("__weakref__", "aliases", "allocated", "data", "readers", "unsaved", "untouched", "views", "writer")

    def __init__(self, data: Array, allocated: bool) -> None:
        self.data = data
        self.allocated = allocated  # by the run; otherwise it is one of the caller's arrays
        self.aliases: WeakSet[GlobalBuffer] | None = None  # all that share memory, if it is one of several
        self.views = ViewCache(data)
        self.readers: set[Lazy] = set()
        self.writer: Lazy | None = None
        self.untouched = not allocated  # it is an argument that has not been written yet
        self.unsaved = bytearray()  # 1 for each page that the undo log still lacks; empty if there is none

    def release_readers(self) -> None:
        while self.readers:
            self.readers.pop().materialize()

    def set_writer(self, writer: Lazy | None) -> None:
        if writer is not self.writer:
            for buffer in self.aliases or (self,):
                buffer.writer = writer
