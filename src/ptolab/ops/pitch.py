"""How far apart each instruction takes the boxes of a tile to lie, where that is not what the tile's type says.

The cube is given M, K and N but no strides, so it takes its factors and its result to be packed to those sizes. A move
or a store goes by the tile's whole shape, unless the tile is compact.
"""

from __future__ import annotations

from ptolab.ir import types as t
from ptolab.ops import rules as r
from ptolab.ops.definition import OpView

BOX_ROWS = 16


def is_vector(tile: t.Tile) -> bool:
    """A left tile or its scales with one row, which lies as one run of bytes."""
    return tile.rows == 1 and tile.space != "acc"


def packed(use: OpView, role: str, shape: tuple[int, int]) -> int | None:
    """The pitch of a tile that is packed to a shape. `layout_of` rounds it up to whole boxes."""
    tile = use.tile(role)
    if is_vector(tile) or tile.slayout == "none_box":
        return None
    by_rows = not use.target.is_a5 if tile.space == "left" else tile.blayout == "row_major"
    return shape[1] if by_rows else r.round_up(shape[0], tile.box[0])


def transposes(use: OpView) -> bool:
    """Whether a move from L1 to L0A or L0B turns each box over."""
    return use.tile("src").slayout != use.tile("dst").slayout


def moved_to(use: OpView) -> int | None:
    """pto-isa `common/arch/memory/tmov_common.hpp` and `textract_common.hpp`; `npu/a5/TMov.hpp` and `TExtract.hpp`."""
    source, dest, (rows, cols) = use.tile("src"), use.tile("dst"), use.valid("dst")
    if dest.space == "vec":
        boxes_rows = source.space == "vec" and r.has_layout(source, "ND") and r.has_layout(dest, "NZ")
        return packed(use, "dst", (rows, cols)) if boxes_rows and dest.compact != 2 and "row" not in use else None
    if dest.space == "mat":
        return None
    extracts_left_on_a3 = dest.space == "left" and "row" in use and not use.target.is_a5
    always_packs = dest.element.size == 1 and transposes(use) and not extracts_left_on_a3
    if dest.compact != 1 and not always_packs:
        return None
    if dest.space == "left" and transposes(use):
        cols = r.round_up(cols, BOX_ROWS)  # for f32 on A2/A3, this can be a box more than the cube expects
    return packed(use, "dst", (rows, cols))


def stored_from(use: OpView) -> int | None:
    """pto-isa `common/arch/*/tstore_common.hpp`."""
    source = use.tile("src")
    return packed(use, "src", use.valid("src")) if source.space == "acc" and source.compact == 1 else None


def moved_from(use: OpView) -> int | None:
    """On A2/A3 a move out of an accumulator never looks at `compact`. On A5, each of the three has its own way."""
    source, dest = use.tile("src"), use.tile("dst")
    if source.space != "acc" or not use.target.is_a5 or r.has_layout(dest, "NZ"):
        return None
    if use.inst.name == "pto.textract":
        return stored_from(use)
    if use.inst.name == "pto.tmov" and source.valid[0] is not None:
        return None
    return packed(use, "src", use.valid("src"))
