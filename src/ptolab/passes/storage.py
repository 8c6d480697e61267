"""How many bytes an allocation covers."""

from __future__ import annotations

from ptolab.ir import types as t


def round_up(size: int, unit: int) -> int:
    return -(-size // unit) * unit


def stored_size(tile: t.Tile) -> int:
    """Whole fractal boxes count, even where the shape ends inside one (pto-isa `common/pto_tile.hpp`)."""
    if tile.slayout == "none_box":
        return tile.size
    box = 16, 16 if tile.fractal == 1024 else 2 if tile.fractal == 32 else max(32 // tile.element.size, 1)
    height, width = box[::-1] if tile.slayout == "col_major" else box
    is_padded = tile.rows >= height or tile.space == "acc" or tile.fractal == 1024
    rows, cols = round_up(tile.rows, height) if is_padded else tile.rows, round_up(tile.cols, width)
    spare = (rows if tile.blayout == "row_major" else cols) * (tile.compact == 2)
    return (rows * cols + spare) * tile.element.size


def allocated_size(type: t.Tile | t.MultiTile, alignment: int) -> int:
    if isinstance(type, t.Tile):
        return stored_size(type)
    return round_up(type.tile.size, alignment) * (type.count - 1) + stored_size(type.tile)
