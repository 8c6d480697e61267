"""The marks in one buffer of global memory."""

from __future__ import annotations

from math import gcd

import numpy as np

from ptolab.checks.taint.marks import ORIGIN, MarkArray, Marks, computed
from ptolab.trace import Access
from ptolab.trace.access import AccessShape

_WIDEST = 32  # bytes under one mark


class Shadow:
    """One mark for each `unit` of bytes, which is as many as every access so far has treated alike.

    The array holds each mark XOR `blank`, the mark of what is unwritten, so that untouched pages take no memory.
    """

    def __init__(self, size: int, blank: int) -> None:
        self.blank = blank
        self.unit = _WIDEST
        self.seen: dict[tuple[Access, int], Marks | None] = {}  # what each read at each offset has met since a write
        self._size = size
        self._array: MarkArray = np.zeros(0, np.uint16)
        self._layouts: dict[AccessShape, tuple[tuple[int, ...], tuple[int, ...]]] = {}

    def _refine(self, unit: int) -> None:
        if not len(self._array):
            self._array = np.zeros(-(-self._size // unit), np.uint16)
        elif unit < self.unit:
            self._array = self._array.repeat(self.unit // unit)
            self._layouts.clear()
        self.unit = unit

    def view(self, offset: int, pattern: AccessShape) -> MarkArray:
        """The array over an access, with a last axis for the units of each element.

        A unit may also span several elements of a row, and the axis before the last is then that much shorter.
        """
        if pattern not in self._layouts or offset % self.unit:
            (*counts, length), (*pitches, step), size = pattern.shape, pattern.strides, pattern.dtype.itemsize
            self._refine(gcd(self.unit, offset, *pitches, *([length * size] if step == size else [size, step])))
            if self.unit > size:
                length, step, size = length * size // self.unit, self.unit, self.unit
            strides = (stride // self.unit * 2 for stride in (*pitches, step))
            self._layouts[pattern] = (*counts, length, size // self.unit), (*strides, 2)
        shape, byte_strides = self._layouts[pattern]
        return np.ndarray(shape, np.uint16, self._array, offset // self.unit * 2, byte_strides)

    def decoded(self, view: MarkArray, pattern: AccessShape) -> MarkArray:
        """A mark for each element of the access."""
        marks = view ^ np.uint16(self.blank)
        marks = marks.max(axis=-1) if view.shape[-1] > 1 else marks[..., 0]
        sharing = pattern.shape[-1] // marks.shape[-1]
        return marks.repeat(sharing, axis=-1) if sharing > 1 else marks

    def write(self, offset: int, pattern: AccessShape, marks: MarkArray | None, grain: int = 1) -> None:
        """`grain` saves a look at the marks: see `Marks.grain`."""
        self.seen.clear()
        view = self.view(offset, pattern)
        if marks is None:
            view[...] = self.blank
            return
        by_unit = marks.reshape(*view.shape[:-1], -1)
        if grain % by_unit.shape[-1] and (by_unit != by_unit[..., :1]).any():
            self._refine(pattern.dtype.itemsize)
            view, by_unit = self.view(offset, pattern), marks.reshape(*pattern.shape, 1)
        view[...] = by_unit[..., :1] ^ self.blank

    def stored(self) -> MarkArray:
        """The marks that steps have put there, for each unit."""
        marks = self._array ^ self.blank
        return np.where(marks & ORIGIN, marks, np.uint16(0))


def summed(old: MarkArray | None, new: MarkArray | None) -> MarkArray | None:
    """The marks that an atomic add leaves."""
    if old is None or new is None:
        either = new if old is None else old
        return None if either is None else computed(either)
    return computed(np.maximum(old, new.reshape(old.shape)))
