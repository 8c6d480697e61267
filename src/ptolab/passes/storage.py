"""How many bytes an allocation covers."""

from __future__ import annotations

from ptolab.ir import types as t


def round_up(size: int, unit: int) -> int:
    return -(-size // unit) * unit


def allocated_size(type: t.Tile | t.MultiTile, alignment: int) -> int:
    if isinstance(type, t.Tile):
        return type.stored_size
    return round_up(type.tile.size, alignment) * (type.count - 1) + type.tile.stored_size
