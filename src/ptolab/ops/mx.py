"""How MX scales lie in global memory."""

from __future__ import annotations

from ptolab.ir import types as t


def scale_layout(tile: t.Tile) -> str:
    """The layout that ptoas gives a view because it is loaded into this tile; "" unless the tile holds boxed scales."""
    if tile.space != "mat" or tile.element.name != "f8E8M0" or tile.blayout != tile.slayout:
        return ""
    if tile.blayout == "col_major":
        return "mx_b_nn"
    return "" if tile.rows == 1 else "mx_a_zz"
