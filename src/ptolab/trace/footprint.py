"""The exact bytes of an access, as a few strided boxes. Rounding them out would invent races."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class Box(NamedTuple):
    """`length` bytes at `start`, repeated along each of `dims`: (count, stride), with the largest stride first."""

    start: int
    length: int
    dims: tuple[tuple[int, int], ...] = ()

    @classmethod
    def of(cls, start: int, itemsize: int, counts: Iterable[int], strides: Iterable[int]) -> Box:
        """The simplest box for a non-empty strided array. Strides are in bytes, and may be zero or negative."""
        dims: list[tuple[int, int]] = []
        length, axes = itemsize, [axis for axis in zip(strides, counts, strict=True) if axis[1] != 1]
        for stride, count in sorted(axes, key=lambda axis: abs(axis[0])):
            if stride < 0:
                start, stride = start + stride * (count - 1), -stride
            if not dims and stride <= length:
                length += stride * (count - 1)
            elif dims and stride == dims[-1][0] * dims[-1][1]:
                dims[-1] = dims[-1][0] * count, dims[-1][1]
            else:
                dims.append((count, stride))
        return cls(start, length, tuple(reversed(dims)))

    @property
    def end(self) -> int:
        end = self.start + self.length
        for count, stride in self.dims:
            end += (count - 1) * stride
        return end

    def mark(self, marks: NDArray[np.bool_], shift: int = 0) -> None:
        """Sets its bytes, moved up by `shift`, in an array that has a flag for each byte."""
        shape, strides = zip(*self.dims, (self.length, 1), strict=True)
        np.ndarray(shape, bool, marks, self.start + shift, strides)[...] = True

    def starts(self) -> Sequence[int]:
        """Where each of its runs starts."""
        starts = [self.start]
        for count, stride in self.dims:
            starts = [at for base in starts for at in range(base, base + count * stride, stride)]
        return starts


Footprint = tuple[Box, ...]


def span(footprint: Footprint) -> tuple[int, int]:
    """The first byte, and the one after the last."""
    return min(box.start for box in footprint), max(box.end for box in footprint)


def first_common_byte(a: Footprint, b: Footprint, shift: int = 0) -> int | None:
    """A byte that `a` shares with `b` moved up by `shift`, or None if they are disjoint."""
    for one in a:
        for other in b:
            if one.start >= other.end + shift or other.start + shift >= one.end:
                continue
            ours, theirs = sorted(one.starts()), sorted(start + shift for start in other.starts())
            i = j = 0
            while i < len(ours) and j < len(theirs):
                if ours[i] + one.length <= theirs[j]:
                    i += 1
                elif theirs[j] + other.length <= ours[i]:
                    j += 1
                else:
                    return max(ours[i], theirs[j])
    return None
