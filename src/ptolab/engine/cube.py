"""The cube core's buffers, held as matrices instead of fractal bytes.

A buffer is the list of slices written to it, oldest first, each with its value. A value is never changed. It refers to
an array, which may be global memory itself, so loading a tile and moving it to L0 copy nothing. A product is put off
until it is read, when the steps of a K loop can be done as one. Bytes are laid out only if a read sees them in another
layout.
"""

from __future__ import annotations

from collections.abc import Set

import numpy as np

from ptolab.numerics.batch import Sum
from ptolab.numerics.encodings import DType
from ptolab.numerics.matmul import sum_of_products
from ptolab.numerics.plan import Array
from ptolab.trace.footprint import first_common_byte
from ptolab.trace.storage import LocalStorage
from ptolab.trace.tiles import Axis, TileSlice

Ref = tuple[Array, int, int, int]  # an array's bytes, and an offset, a row stride and a column stride in them

_MAX_TERMS = 64  # a term keeps its factors alive


def own(matrix: Array) -> Ref:
    """Refers to a contiguous array, in either order, that nothing else will change."""
    down, across = matrix.strides
    return matrix, 0, down, across


def matrix_of(ref: Ref, tile: TileSlice) -> Array:
    return np.ndarray(tile.shape, tile.dtype, ref[0], ref[1], ref[2:])


class Product:
    """A sum of matrix products that has not been computed yet."""

    __slots__ = ("dtypes", "shape", "start", "terms")

    def __init__(self, shape: tuple[int, int], dtypes: tuple[DType, DType], start: Array | None) -> None:
        self.shape = shape
        self.dtypes = dtypes
        self.start = start
        self.terms: list[tuple[Ref, Ref, int]] = []

    def add(self, lhs: Ref, rhs: Ref, depth: int) -> None:
        """A term whose factors both go on where those of the last one end is joined to it."""
        if self.terms:
            a, b, done = self.terms[-1]
            if (
                lhs[1] == a[1] + done * a[3]
                and rhs[1] == b[1] + done * b[2]
                and lhs[0] is a[0]
                and rhs[0] is b[0]
                and lhs[2] == a[2]
                and lhs[3] == a[3]
                and rhs[2] == b[2]
                and rhs[3] == b[3]
            ):
                self.terms[-1] = a, b, done + depth
                return
            if self.is_full:
                self.start, self.terms = self.value(), []
        self.terms.append((lhs, rhs, depth))

    @property
    def is_full(self) -> bool:
        """Another term would make it compute those that it has."""
        return len(self.terms) == _MAX_TERMS

    @property
    def multiplications(self) -> int:
        return self.shape[0] * self.shape[1] * sum(depth for _, _, depth in self.terms)

    def _factors(self) -> list[tuple[Array, Array]]:
        (rows, cols), (left, right) = self.shape, self.dtypes
        return [
            (np.ndarray((rows, depth), left, a[0], a[1], a[2:]), np.ndarray((depth, cols), right, b[0], b[1], b[2:]))
            for a, b, depth in self.terms
        ]

    def as_sum(self) -> Sum:
        if len(self.terms) > 1:
            return Sum(self._factors(), self.start)
        (lhs, rhs, depth), (rows, cols), (left, right) = self.terms[0], self.shape, self.dtypes
        identities = (id(lhs[0]), lhs[1:], rows, depth, left), (id(rhs[0]), rhs[1:], depth, cols, right)
        return Sum(self._factors(), self.start, identities)

    def value(self) -> Array:
        return sum_of_products(self._factors(), self.start)


class SliceOverlap:
    """How a slice lies over one written earlier: at `row` and `col` of it, turned if `transposed`."""

    __slots__ = ("col", "inside", "matches", "row", "transposed")

    def __init__(self, tile: TileSlice, other: TileSlice) -> None:
        self.matches = self.inside = self.transposed = False
        self.row = self.col = 0
        ours, theirs = tile.layout, other.layout
        if tile.dtype.itemsize != other.dtype.itemsize:
            return
        row, col, rows, cols = tile.rect
        if (ours.rows, ours.cols) != (theirs.rows, theirs.cols):
            if (ours.cols, ours.rows) != (theirs.rows, theirs.cols):
                return
            self.transposed, row, col, rows, cols = True, col, row, cols, rows
        if shift := _indices(ours.address - theirs.address, theirs.rows, theirs.cols):
            row, col = row + shift[0], col + shift[1]
            self.row, self.col = row - other.rect[0], col - other.rect[1]
            self.inside = 0 <= self.row <= other.shape[0] - rows and 0 <= self.col <= other.shape[1] - cols
            ends = max(row + rows, other.rect[0] + other.shape[0]), max(col + cols, other.rect[1] + other.shape[1])
            self.matches = min(row, col) >= 0 and _one_to_one(*ends, theirs.rows, theirs.cols)


def _indices(distance: int, rows: Axis, cols: Axis) -> tuple[int, int] | None:
    """The row and column, at the corner of a box, that lie `distance` bytes from the first."""
    major, minor = (rows, cols) if rows.outer >= cols.outer else (cols, rows)
    if not minor.outer:
        return None
    first, rest = divmod(distance, major.outer)
    second, rest = divmod(rest, minor.outer)
    indices = first * major.box, second * minor.box
    return None if rest else indices if major is rows else (indices[1], indices[0])


def _one_to_one(row_end: int, col_end: int, rows: Axis, cols: Axis) -> bool:
    """Whether different indices below these ends are sure to be different bytes."""
    if rows.outer >= cols.outer:
        return -(-col_end // cols.box) * cols.outer <= rows.outer
    return -(-row_end // rows.box) * rows.outer <= cols.outer


class OverlapCache(dict[TileSlice, SliceOverlap | None]):
    """One slice's overlap with each other slice; None where they share no byte."""

    def __init__(self, tile: TileSlice) -> None:
        self.tile = tile

    def __missing__(self, other: TileSlice) -> SliceOverlap | None:
        tile, overlap = self.tile, None
        if tile.start < other.end and other.start < tile.end:
            overlap = SliceOverlap(tile, other)
            if overlap.matches:
                rows, cols = tile.shape[::-1] if overlap.transposed else tile.shape
                if not (-rows < overlap.row < other.shape[0] and -cols < overlap.col < other.shape[1]):
                    overlap = None
            elif not overlap.inside and first_common_byte(tile.footprint, other.footprint) is None:
                overlap = None
        self[other] = overlap
        return overlap


def overlaps_of(tile: TileSlice, storage: LocalStorage) -> OverlapCache:
    known = storage.overlaps
    overlaps: OverlapCache = known[tile] if tile in known else known.setdefault(tile, OverlapCache(tile))
    return overlaps


class CubeBuffer:
    def __init__(self, fill: int) -> None:
        self.live: dict[TileSlice, Ref | Product] = {}
        self.fill = fill  # the byte that unwritten memory holds
        self.unshared: dict[TileSlice, Ref] = {}  # values that nothing has read yet, and so may still be changed

    def clear(self) -> None:
        self.live.clear()
        self.unshared.clear()

    def write(self, tile: TileSlice, value: Ref | Product) -> None:
        self.live.pop(tile, None)
        self.live[tile] = value

    def newest(self, overlaps: OverlapCache) -> Ref | Product | None:
        """The value last written to exactly this slice, if nothing has been written over it since."""
        for other in reversed(self.live):
            if overlaps[other]:
                return self.live[other] if other is overlaps.tile else None
        return None

    def editable(self, overlaps: OverlapCache) -> Array:
        """The slice's value, to be changed in place before the next read. It suits a tile filled row by row."""
        tile = overlaps.tile
        ref = self.unshared.get(tile)
        if ref is None or (next(reversed(self.live.values())) is not ref and self.newest(overlaps) is not ref):
            ref = self.unshared[tile] = own(self._compose(overlaps))
            self.write(tile, ref)
        return ref[0]

    def read(self, overlaps: OverlapCache) -> Ref:
        ref = self.reference(overlaps)
        if ref is None:
            ref = own(self._compose(overlaps))
            self.write(overlaps.tile, ref)
        return ref

    def reference(self, overlaps: OverlapCache) -> Ref | None:
        """The slice as a part of one value, if it is that."""
        if self.unshared:
            self.unshared.clear()
        for other in reversed(self.live):
            overlap = overlaps[other]
            if overlap is None:
                continue
            if not overlap.inside:
                break
            value = self.live[other]
            ref = value if isinstance(value, tuple) else self._computed(other, value)
            if other is overlaps.tile:
                return ref
            data, offset, down, across = ref
            offset += overlap.row * down + overlap.col * across
            return (data, offset, across, down) if overlap.transposed else (data, offset, down, across)
        return None

    def _computed(self, tile: TileSlice, product: Product) -> Ref:
        ref = self.live[tile] = own(product.value().astype(tile.dtype, copy=False))
        return ref

    def _matrix(self, tile: TileSlice) -> Array:
        value = self.live[tile]
        return matrix_of(self._computed(tile, value) if isinstance(value, Product) else value, tile)

    def _compose(self, overlaps: OverlapCache) -> Array:
        """Puts a slice together from the writes that reach it."""
        tile, layers = overlaps.tile, []
        for other in reversed(self.live):
            if overlap := overlaps[other]:
                layers.append((other, overlap))
                if overlap.inside:
                    break
        layers.reverse()
        if all(overlap.matches for _, overlap in layers):
            matrix = np.empty((tile.shape[0], tile.shape[1] * tile.dtype.itemsize), np.uint8)
            if not (layers and layers[0][1].inside):
                matrix.fill(self.fill)
            for other, overlap in layers:
                target, row, col = matrix.view(other.dtype), overlap.row, overlap.col
                target = (target.T if overlap.transposed else target)[max(-row, 0) :, max(-col, 0) :]
                source = self._matrix(other)[max(row, 0) :, max(col, 0) :][: target.shape[0], : target.shape[1]]
                target[: source.shape[0], : source.shape[1]] = source
            return matrix.view(tile.dtype)
        start = min(tile.start, *(other.start for other, _ in layers))
        data = np.full(max(tile.end, *(other.end for other, _ in layers)) - start, self.fill, np.uint8)
        for other, _ in layers:
            other.scatter(self._matrix(other), data, start)
        return tile.gather(data, start)

    def detach_from(self, sources: Set[int]) -> None:
        """Copies every value that refers to one of the arrays with these ids."""
        for tile, value in self.live.items():
            if isinstance(value, Product):
                if any(id(lhs[0]) in sources or id(rhs[0]) in sources for lhs, rhs, _ in value.terms):
                    self._computed(tile, value)
            elif id(value[0]) in sources:
                self.live[tile] = own(matrix_of(value, tile).copy())
