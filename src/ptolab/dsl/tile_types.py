"""The types of tiles: their usual layouts, their padding, and when they must be compact."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ptolab.dsl.choices import choose
from ptolab.dsl.places import misuse
from ptolab.dsl.scalars import DType, Index, Scalar, element_of, index, static
from ptolab.dsl.trace import current
from ptolab.ir import types as t
from ptolab.ops.descriptor_rules import block_shape
from ptolab.ops.rules import BLOCK_BYTES, dims, round_up

_GEMV_BYTES = 512  # a single row moves to L0A in units of this size


def pair(extents: Sequence[Index], what: str) -> tuple[Index, Index]:
    if not isinstance(extents, list | tuple) or len(extents) not in (1, 2):
        raise misuse(f"a tile's {what} is [rows, columns] or [columns], not {extents!r}")
    if len(extents) == 2:
        return extents[0], extents[1]
    return index(1) if isinstance(extents[0], Scalar) else 1, extents[0]  # ptoas sets both extents or neither


def static_shape(shape: Sequence[Index]) -> tuple[int, int]:
    rows, cols = map(static, pair(shape, "shape"))
    if not isinstance(rows, int) or not isinstance(cols, int):
        raise misuse(
            "a tile's shape must be known while the kernel is traced; "
            "allocate the largest with pto.alloc_tile(...), and give the run-time size as its valid_shape"
        )
    if min(rows, cols) < 1:
        raise misuse(f"a tile cannot have the shape {rows}x{cols}")
    return rows, cols


def _usual_layout(space: str, rows: int, cols: int) -> tuple[str, str]:
    """As pto-isa's `TileLeft`, `TileRight` and `TileAcc` have them."""
    if space == "left":
        return "col_major" if current().target.is_a5 and rows > 1 else "row_major", "row_major"
    if space == "right":
        return "row_major", "col_major"
    if space == "acc" or (space == "mat" and rows > 1):
        return "col_major", "row_major"
    return "col_major" if cols == 1 < rows else "row_major", "none_box"


def tile_type(
    shape: Sequence[Index],
    dtype: DType,
    memory_space: str = "ub",
    blayout: str | None = None,
    slayout: str | None = None,
) -> t.Tile:
    """The type of a tile, for where one is described and not allocated."""
    rows, cols = static_shape(shape)
    space = choose(memory_space, current().target.spaces, "memory_space")
    if blayout is slayout is None:
        blayout, slayout = _usual_layout(space, rows, cols)
    outer = choose(blayout or _usual_layout("vec", rows, cols)[0], t.BLAYOUTS, "blayout")
    inner = choose(slayout or "none_box", t.SLAYOUTS, "slayout")
    return t.Tile(space, rows, cols, element_of(dtype), (rows, cols), outer, inner, 1024 if space == "acc" else 512)


def padded(type: t.Tile) -> t.Tile:
    """The type, grown to whole blocks."""
    across = BLOCK_BYTES // type.element.size
    plain = (1, across) if type.blayout == "row_major" else (across, 1)
    rows, cols = plain if type.slayout == "none_box" else block_shape(type)
    if type.space == "mat" and type.slayout != "none_box":
        rows = cols = max(rows, cols)  # L0A and L0B turn the boxes differently, and a move keeps the shape
    elif type.space in ("mat", "left") and type.rows == 1:
        rows, cols = 1, _GEMV_BYTES // type.element.size
    return replace(type, rows=round_up(type.rows, rows), cols=round_up(type.cols, cols))


def with_valid(type: t.Tile, valid: Sequence[Index]) -> t.Tile:
    """A run-time constant stays a run-time extent: that is how to ask for a valid shape that can be set."""
    rows, cols = (None if isinstance(extent, Scalar) else int(static(extent)) for extent in valid)
    if not (0 <= (rows or 0) <= type.rows and 0 <= (cols or 0) <= type.cols):
        raise misuse(f"the valid shape {dims((rows, cols))} does not fit in a tile of {dims(type.shape)}")
    return replace(type, valid=(rows, cols))


def with_compact(type: t.Tile, compact: bool | str | None = None) -> t.Tile:
    """Left out, a tile of the cube's is compact if its valid shape may leave out whole boxes.

    The cube takes its tiles to be packed to their valid shapes. Moves and stores do so only for a compact tile.
    """
    if isinstance(compact, str):
        return replace(type, compact=t.COMPACT_MODES.index(choose(compact, t.COMPACT_MODES, "compact")))
    if compact is None:
        axes = {"left": (0, 1), "right": (0, 1), "acc": (0,)}.get(type.space, ())
        lengths = ((type.valid[axis], type.shape[axis], type.box[axis]) for axis in axes)
        compact = any(round_up(valid or 1, box) < whole for valid, whole, box in lengths)
    return replace(type, compact=int(compact))
