"""How many bytes an allocation covers."""

from __future__ import annotations

from ptolab.ir import types as t
from ptolab.ops.rules import round_up


def allocated_size(type: t.Tile | t.MultiTile, alignment: int) -> int:
    if isinstance(type, t.Tile):
        return type.stored_size
    return round_up(type.tile.size, alignment) * (type.count - 1) + type.tile.stored_size
