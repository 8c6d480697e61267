"""Extents that several families of vector ops share, and scratch tiles, whose extent is also their least size."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from ptolab.ir import Value
from ptolab.ops.definition import Operand, OpView, Rect, scratch
from ptolab.ops.rules import arch, in_space, named, tiles

NOTHING: Rect = (0, 0, 0, 0)
Need = tuple[int, int]  # rows, and the bytes of each; a single row may run on into the next


def ceil_div(count: int, unit: int) -> int:
    return -(-count // unit)


def leading(use: OpView, tile: Value, count: int) -> Rect:
    """The rows that hold the first `count` elements of a tile."""
    cols = max(use.tile(tile).cols, 1)
    return (0, 0, 1, count) if count <= cols else (0, 0, ceil_div(count, cols), cols)


def clipped(use: OpView, tile: Value, rows: int, cols: int) -> Rect:
    return 0, 0, min(rows, use.tile(tile).rows), min(cols, use.tile(tile).cols)


def first_row(use: OpView, tile: Value) -> Rect:
    """One element for each column of the destination."""
    return 0, 0, 1, use.valid("dst")[1]


def first_column(use: OpView, tile: Value) -> Rect:
    """One element for each row of the destination."""
    return 0, 0, use.valid("dst")[0], 1


@dataclass(frozen=True, slots=True)
class Scratch:
    """What pto-isa does with an op's `tmp` tile. It is a rule, and it gives the operand. A5 works in registers."""

    need: Callable[[OpView], Need]
    on_a5: bool = False

    @property
    def operand(self) -> Operand:
        return scratch(extent=self._extent)

    def _needed(self, use: OpView) -> Need:
        return self.need(use) if self.on_a5 or not use.target.is_a5 else (0, 0)

    def _extent(self, use: OpView, tile: Value) -> Rect:
        rows, size = self._needed(use)
        count = ceil_div(size, use.element(tile).size)
        return clipped(use, tile, *(leading(use, tile, count)[2:] if rows == 1 else (rows, count)))

    def __call__(self, use: OpView) -> Iterator[str]:
        if "tmp" not in use:
            return
        yield from in_space("tmp")(use)
        if any(None in use.known_valid(value) for _, value, _ in tiles(use, ("src", "src0", "srcs", "dst"))):
            return
        (rows, size), tile = self._needed(use), use.tile("tmp")
        pitch = tile.cols * tile.element.size
        if rows == 1 and tile.size < size:
            yield f"{named(use, 'tmp')} is too small: it holds {tile.size} bytes, and {arch(use)} uses {size}"
        elif rows > 1 and size and (tile.rows < rows or pitch < size):
            yield (
                f"{named(use, 'tmp')} is too small: it has {tile.rows} rows of {pitch} bytes, "
                f"and {arch(use)} uses {rows} rows of {size}"
            )


def fixed(size: int) -> Scratch:
    return Scratch(lambda use: (1, size))


def like_result(use: OpView) -> Need:
    rows, cols = use.valid("dst")
    return rows, cols * use.element("dst").size
