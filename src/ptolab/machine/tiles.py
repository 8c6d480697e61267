"""Where a tile's elements lie in its buffer."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ptolab.diagnostics import Finding
from ptolab.events import Box, Footprint
from ptolab.events.footprint import span
from ptolab.ir import types as t
from ptolab.machine.memory import Array
from ptolab.numerics.formats import dtype_of
from ptolab.ops.move import is_mx_scale
from ptolab.ops.use import Rect

_MX_RIGHT_SIDE = 1 << 20  # the scales of the two factors have a buffer each; here they are two halves of one space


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

    @classmethod
    def of(cls, type: t.Tile, address: int) -> Layout:
        size, (height, width) = type.element.size, type.box
        inner = (width * size, size) if type.slayout != "col_major" else (size, height * size)
        box, spare = height * width * size, type.compact == 2
        if type.blayout == "row_major":
            outer = (-(-type.cols // width) * width + spare) * height * size, box
        else:
            outer = box, (-(-type.rows // height) * height + spare) * width * size
        rows, cols = (Axis(n, i * (n > 1), o) for n, i, o in zip((height, width), inner, outer, strict=True))
        space = "mx_scale" if is_mx_scale(type) else type.space
        address += _MX_RIGHT_SIDE * (space == "mx_scale" and type.slayout == "col_major")
        return cls(space, address, type.element.name, rows, cols, type.shape)

    @property
    def plain(self) -> bool:
        return self.rows.box == self.cols.box == 1

    def offset(self, row: int, col: int) -> int:
        return self.address + self.rows.offset(row) + self.cols.offset(col)


class TileRef:
    """A tile as a value: a window, at `row` and `col`, on a layout. Equal ones are one object, so they hash fast."""

    __slots__ = ("col", "faults", "layout", "row", "type", "valid")

    def __init__(
        self, type: t.Tile, layout: Layout, row: int, col: int, valid: tuple[int, int], faults: tuple[Finding, ...]
    ) -> None:
        self.type = type
        self.layout = layout
        self.row = row
        self.col = col
        self.valid = valid
        self.faults = faults  # reported if an op uses it

    @property
    def address(self) -> int:
        return self.layout.offset(self.row, self.col)


class Region:
    """A rectangle of a layout, not empty. Equal ones are one object."""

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
