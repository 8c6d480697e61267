"""How a tensor view lines up with the rows and columns of a tile in a load or a store."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from math import prod
from typing import NamedTuple

from ptolab.ir import Inst
from ptolab.ir import types as t
from ptolab.ir.nodes import constant_of
from ptolab.ops.definition import OpView, RunView, Strided
from ptolab.ops.descriptor_rules import MAX_RANK
from ptolab.ops.rules import FP4, constant, has_layout, is_one_of, layout_name

Dims = list[tuple[int, int]]  # the count and the stride of each axis, outermost first
Shape = tuple[int, int]

# Which of a view's five axes make the rows, and which the columns (pto-isa `common/arch/memory/tload_common.hpp`).
_AXES = {
    "nd": ((0, 1, 2, 3), (4,)),
    "dn": ((3,), (0, 1, 2, 4)),
    "nz": ((2, 3), (0, 1, 4)),
    "mx_a_zz": ((0, 1, 3), (2, 4)),
    "mx_b_nn": ((2, 4), (0, 1, 3)),
}


def scale_layout(tile: t.Tile) -> str:
    """The layout that ptoas gives a view because it is loaded into this tile; "" unless the tile holds boxed scales."""
    if tile.space != "mat" or tile.element.name != "f8E8M0" or tile.blayout != tile.slayout:
        return ""
    if tile.blayout == "col_major":
        return "mx_b_nn"
    return "" if tile.rows == 1 else "mx_a_zz"


def layout_from_strides(shape: Sequence[Hashable], strides: Sequence[Hashable]) -> str:
    """The layout of a view that names none: dn only if it is dense by columns. "" for one column, which is both.

    An extent or a stride that is not a number is anything that compares equal only if its value must be equal.
    """
    rows, cols = (1, 1, *shape)[-2:]
    row_stride, col_stride = (1, 1, *strides)[-2:]
    by_rows = (cols == 1 or col_stride == 1) and (rows == 1 or row_stride == cols)
    by_cols = (rows == 1 or row_stride == 1) and (cols == 1 or col_stride == rows)
    if by_rows and by_cols and cols == 1:
        return ""
    return "dn" if by_cols and not by_rows else "nd"


def inferred_layout(maker: Inst) -> str:
    """`layout_from_strides` for an op that makes a view; "" unless that op gives the strides."""
    if "strides" not in maker.roles:
        return ""
    shape, strides = (
        [value if (number := constant_of(value)) is None else number for value in maker.all(role)]
        for role in ("shape", "strides")
    )
    return layout_from_strides(shape, strides)


def count(dims: Dims) -> int:
    return prod([extent for extent, _ in dims])


class StridedShape(NamedTuple):
    """The plainest kind of `Strided`."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    layout: str


class Walk:
    """The order in which a transfer goes through a view, as a key of `_AXES`, and the view's five axes."""

    def __init__(self, order: str, dims: Dims) -> None:
        self.order = order
        self.dims = dims
        row_axes, col_axes = _AXES[order]
        # A view with too many axes is reported, and they count as further rows.
        self.rows = dims[:-MAX_RANK] + [dims[axis - MAX_RANK] for axis in row_axes]
        self.cols = [dims[axis - MAX_RANK] for axis in col_axes]
        self.shape = count(self.rows), count(self.cols)

    @property
    def run(self) -> tuple[int, int]:
        """For nd and dn: the axis whose elements the device takes to lie side by side."""
        return self.dims[-2 if self.order == "dn" else -1]

    @property
    def step(self) -> tuple[int, int]:
        """For nd and dn: the axis along which one instruction repeats that run."""
        return self.dims[-1 if self.order == "dn" else -2]


def walk(view: Strided, tile: t.Tile) -> Walk:
    """The tile's layout picks the order. Only between the cube's boxes and global memory does the view have a say."""
    dims = list(zip(view.shape, view.strides, strict=True))
    order = view.layout if view.layout.startswith("mx") else scale_layout(tile)
    if order and len(dims) == 2:
        dims = _boxed_scales(view, order)
    elif not order:
        order = _order(view, tile)
    return Walk(order, [(1, 0)] * (MAX_RANK - len(dims)) + dims)


def _order(view: Strided, tile: t.Tile) -> str:
    own = layout_name(tile)
    if own in ("DN", "ZN"):
        return "dn"
    if own != "NZ":
        return "nd"
    if tile.space == "vec" or view.layout == "nz":
        return "nz"
    return "dn" if tile.space == "mat" and view.layout == "dn" else "nd"


def _boxed_scales(view: Strided, order: str) -> Dims:
    """MX scales lie in boxes of 16 by 2, whatever strides the view gives."""
    outer, along_k = view.shape if order == "mx_a_zz" else view.shape[::-1]
    full_k = view.strides[0] if order == "mx_a_zz" else along_k
    return [(1, 0), (-(-outer // 16), 16 * full_k), (-(-along_k // 2), 32), (min(outer, 16), 2), (min(along_k, 2), 1)]


class Ends(NamedTuple):
    """A load or a store in a run: the roles of its tile and its view, and how it goes through the view."""

    tile: str
    view: str
    walk: Walk


def tile_and_view(use: OpView) -> tuple[str, str]:
    """Their roles in a load or a store."""
    return ("dst", "src") if isinstance(use.inst["dst"].type, t.Tile) else ("src", "dst")


def ends_of(use: RunView) -> Ends:
    tile, view = tile_and_view(use)
    return Ends(tile, view, walk(use.extents(view), use.tile(tile)))


def packed_axis(tile: t.Tile) -> int | None:
    """In UB, pto-isa counts 4-bit numbers along this axis, where the type of a tile counts pairs of them."""
    return int(tile.blayout == "row_major") if tile.space == "vec" and is_one_of(tile.element, FP4) else None


def counts_nibbles(use: OpView) -> bool:
    """Whether the view of a load or a store counts single 4-bit numbers: it is twice as long as the tile's valid part.

    PyPTO writes such views, for the versions of ptoas that hand a view to pto-isa as it is. ptoas 0.80 counts pairs.
    """
    role, view = tile_and_view(use)
    tile, maker, shape = use.tile(role), use.inst[role].maker, (None, None, *use.view(view).shape)
    if (axis := packed_axis(tile)) is None or use.target.backend == "vpto":
        return False
    given = maker.get(("valid_row", "valid_col")[axis]) if maker else None
    pairs = (given and constant(use, given)) or tile.valid[axis] or tile.shape[axis]
    return shape[axis - 2] == 2 * pairs


def converts_to_boxes(tile: t.Tile, order: str) -> bool:
    """Whether a load cuts the rows or the columns of a view into the boxes of an L1 tile."""
    return tile.space == "mat" and tile.slayout != "none_box" and order in ("nd", "dn")


def uses_box_instruction(use: RunView, ends: Ends) -> bool:
    """A2/A3 also loads a single row or column into L1 that way, since only that instruction takes any length."""
    tile = use.tile(ends.tile)
    is_line = tile.shape[ends.walk.order == "dn"] == 1 and tile.space == "mat" and ends.tile == "dst"
    return converts_to_boxes(tile, ends.walk.order) or (is_line and not use.target.is_a5)


def device_shape(use: RunView, ends: Ends) -> Shape:
    """What pto-isa moves: the length of a run comes from the valid shape, and the number of runs from the view."""
    tile, (rows, cols), (view_rows, view_cols) = use.tile(ends.tile), use.valid(ends.tile), ends.walk.shape
    if tile.space == "acc":
        return rows, cols
    if uses_box_instruction(use, ends) and not use.target.is_a5:
        return view_rows, view_cols
    by_rows = ends.walk.order == "nd" or (ends.walk.order == "dn" and has_layout(tile, "NZ"))
    return (view_rows, cols) if by_rows else (rows, view_cols)


def needs_own_expansion(use: RunView, ends: Ends) -> bool:
    """Whether the types of a load on A5 disagree on its shape. Only ptoas's own expansion takes that."""
    tile, declared = use.tile(ends.tile), use.view(ends.view).shape
    if not (use.target.is_a5 and ends.tile == "dst" and tile.space == "vec" and has_layout(tile, "ND")):
        return False
    *leading, last = (1, *declared)
    rows = None if None in leading else prod(extent or 0 for extent in leading)
    return any(None not in pair and pair[0] != pair[1] for pair in zip(tile.valid, (rows, last), strict=True))


def loaded_shape(use: RunView, ends: Ends) -> Shape:
    """The valid shape, or more where the view is larger and a device goes on into the tile's padding."""
    valid, tile = use.valid("dst"), use.tile("dst")
    if ends.walk.order.startswith("mx"):
        return tile.shape if len(use.extents("src").shape) == 2 else valid  # whole boxes move, valid or not
    if valid == ends.walk.shape or min(valid) <= 0 or needs_own_expansion(use, ends):
        return valid
    rows, cols = device_shape(use, ends)
    return (max(rows, valid[0]), max(cols, valid[1])) if rows <= tile.rows and cols <= tile.cols else valid


def dense_strides(shape: Sequence[int]) -> list[int]:
    return [prod(shape[axis + 1 :]) for axis in range(len(shape))]


def picks_rows(use: RunView) -> bool:
    """Whether a gather or a scatter has an index for each row, and not for each element."""
    if use.attr("coalesce"):
        return bool(use.attr("coalesce") == "row")
    return isinstance(use.inst["idx"].type, t.Tile) and use.valid("idx") != use.valid("dst" if "dst" in use else "src")
