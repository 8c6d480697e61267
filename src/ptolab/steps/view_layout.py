"""How a tensor view of any rank lines up with the rows and columns of a tile."""

from __future__ import annotations

from math import prod

from ptolab.ir import types as t
from ptolab.numerics.formats import dtype_of
from ptolab.ops.mx import scale_layout
from ptolab.steps.builder import ViewExtents
from ptolab.trace.access import AccessShape

Dims = list[tuple[int, int]]  # count and stride

# Which of a view's five axes make the rows, and which the columns (pto-isa `cpu/tile_offsets.hpp`).
_AXES = {
    "nd": ((0, 1, 2, 3), (4,)),
    "dn": ((3,), (0, 1, 2, 4)),
    "nz": ((2, 3), (0, 1, 4)),
    "mx_a_zz": ((0, 1, 3), (2, 4)),
    "mx_b_nn": ((2, 4), (0, 1, 3)),
}


def pattern_of(view: ViewExtents, dims: Dims | None = None) -> AccessShape:
    dtype = dtype_of(view.element)
    dims = list(zip(view.shape, view.strides, strict=True)) if dims is None else dims
    return AccessShape(dtype, [count for count, _ in dims], [stride * dtype.itemsize for _, stride in dims])


def fit(view: ViewExtents, tile: t.Tile, valid: tuple[int, int]) -> tuple[tuple[int, int], AccessShape | None]:
    """A transfer's shape in the tile, and its elements in the view in the same order, or None if it has none."""
    dims = list(zip(view.shape, view.strides, strict=True))
    if min(*view.shape, *valid) <= 0:
        return (0, 0), None
    view = view._replace(layout=view.layout or scale_layout(tile))
    if view.layout.startswith("mx") and len(dims) == 2:
        dims, valid = _boxed_scales(view), tile.shape  # whole boxes move, valid or not
    dims = [(1, 0)] * (5 - len(dims)) + dims
    usual = view.layout or ("dn" if tile.blayout == "col_major" and tile.slayout == "none_box" else "nd")
    leading = len(dims) - 5  # more than five axes can only be further rows
    splits = [
        (
            [*dims[:leading], *(dims[leading + a] for a in _AXES[layout][0])],
            [dims[leading + a] for a in _AXES[layout][1]],
        )
        for layout in (usual, "nd", "dn", "nz")
    ]
    exact = [(rows, cols) for rows, cols in splits if (_count(rows), _count(cols)) == valid]
    rows, cols = (exact or splits)[0]
    if not exact and _count(dims) == valid[0] * valid[1]:
        return valid, pattern_of(view, _needed(rows) + _needed(cols))
    rows, cols = _clip(_needed(rows), valid[0]), _clip(_needed(cols), valid[1])
    return (_count(rows), _count(cols)), pattern_of(view, rows + cols)


def _boxed_scales(view: ViewExtents) -> Dims:
    """MX scales lie in boxes of 16 by 2, whatever strides the view gives."""
    outer, along_k = view.shape if view.layout == "mx_a_zz" else view.shape[::-1]
    full_k = view.strides[0] if view.layout == "mx_a_zz" else along_k
    return [(1, 0), (-(-outer // 16), 16 * full_k), (-(-along_k // 2), 32), (min(outer, 16), 2), (min(along_k, 2), 1)]


def _count(dims: Dims) -> int:
    return prod(count for count, _ in dims)


def _needed(dims: Dims) -> Dims:
    return [dim for dim in dims if dim[0] > 1] or [(1, 0)]


def _clip(dims: Dims, limit: int) -> Dims:
    """As much of the axes as fits in `limit` elements."""
    if _count(dims) <= limit:
        return dims
    inner = _count(dims[1:])
    return [(limit // inner, dims[0][1]), *dims[1:]] if inner <= limit else _clip(dims[1:], limit)
