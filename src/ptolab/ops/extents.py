"""Extents that several families of vector ops share."""

from __future__ import annotations

from ptolab.ir import Value
from ptolab.ops.definition import OpView, Rect

NOTHING: Rect = (0, 0, 0, 0)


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
