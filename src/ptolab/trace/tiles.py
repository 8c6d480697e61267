"""Where a tile's elements lie in its buffer."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ptolab.numerics.formats import dtype_of
from ptolab.numerics.plan import Array
from ptolab.trace.footprint import Box, Footprint, span

Rect = tuple[int, int, int, int]  # first row, first column, rows, columns


class Axis(NamedTuple):
    """Index i lies at `i // box * outer + i % box * inner` bytes. Without fractal boxes, `box` is 1."""

    box: int
    inner: int
    outer: int

    def offset(self, index: int) -> int:
        return index // self.box * self.outer + index % self.box * self.inner

    def runs(self, first: int, count: int) -> Iterator[tuple[int, int, int]]:
        """Cuts a range into whole boxes and the parts before and after them: first index, boxes, elements in each."""
        head = min(count, -first % self.box)
        boxes, tail = divmod(count - head, self.box)
        for run in ((first, 1, head), (first + head, boxes, self.box), (first + count - tail, 1, tail)):
            if run[1] and run[2]:
                yield run


class Layout(NamedTuple):
    space: str
    address: int
    element: str
    rows: Axis
    cols: Axis
    shape: tuple[int, int]  # of the tile that was allocated

    @property
    def plain(self) -> bool:
        return self.rows.box == self.cols.box == 1

    def offset(self, row: int, col: int) -> int:
        return self.address + self.rows.offset(row) + self.cols.offset(col)


class TileSlice:
    """A rectangle of a layout, not empty. `LocalStorage.slice` makes them."""

    __slots__ = ("_pieces", "dtype", "end", "footprint", "layout", "rect", "shape", "start")

    def __init__(self, layout: Layout, rect: Rect) -> None:
        self.layout = layout
        self.rect = rect
        self.shape = rect[2:]
        self.dtype: np.dtype[Any] = dtype_of(layout.element)
        row, col, rows, cols = rect
        self._pieces = [(r, c) for r in layout.rows.runs(row, rows) for c in layout.cols.runs(col, cols)]
        self.footprint: Footprint = tuple(
            Box.of(layout.offset(r[0], c[0]), self.dtype.itemsize, (*r[1:], *c[1:]), self._strides)
            for r, c in self._pieces
        )
        self.start, self.end = span(self.footprint)

    @property
    def _strides(self) -> tuple[int, int, int, int]:
        rows, cols = self.layout.rows, self.layout.cols
        return rows.outer, rows.inner, cols.outer, cols.inner

    def grid(self) -> tuple[list[int], list[int], int]:
        """The address of each row, the offset of each column, and the size of an element."""
        (row, col, rows, cols), layout = self.rect, self.layout
        starts = [layout.address + layout.rows.offset(index) for index in range(row, row + rows)]
        return starts, [layout.cols.offset(index) for index in range(col, col + cols)], self.dtype.itemsize

    def view(self, data: Array, base: int) -> Array:
        """For a plain layout: its elements in `data`, whose first byte has the address `base`."""
        layout = self.layout
        start = layout.offset(*self.rect[:2]) - base
        return np.ndarray(self.shape, self.dtype, data, start, (layout.rows.outer, layout.cols.outer))

    def pairs(self, matrix: Array, data: Array, base: int) -> Iterator[tuple[Array, Array]]:
        """For any layout: parts of a matrix of its shape, each with the same elements in `data`."""
        for (row, row_boxes, height), (col, col_boxes, width) in self._pieces:
            shape, top, left = (row_boxes, height, col_boxes, width), row - self.rect[0], col - self.rect[1]
            part = matrix[top : top + row_boxes * height, left : left + col_boxes * width]
            yield (
                part.reshape(shape),
                np.ndarray(shape, self.dtype, data, self.layout.offset(row, col) - base, self._strides),
            )

    def gather(self, data: Array, base: int) -> Array:
        matrix = np.empty(self.shape, self.dtype)
        for part, stored in self.pairs(matrix, data, base):
            part[...] = stored
        return matrix

    def scatter(self, matrix: Array, data: Array, base: int) -> None:
        for part, stored in self.pairs(matrix, data, base):
            stored[...] = part
