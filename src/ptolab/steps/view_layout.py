"""The elements of a tensor view that a command accesses, in the order in which a tile holds them."""

from __future__ import annotations

from ptolab.numerics.formats import dtype_of
from ptolab.ops.views import Dims, Shape, Walk, count
from ptolab.steps.builder import ViewExtents
from ptolab.trace.access import AccessShape


def pattern_of(view: ViewExtents, dims: Dims | None = None) -> AccessShape:
    dtype = dtype_of(view.element)
    dims = list(zip(view.shape, view.strides, strict=True)) if dims is None else dims
    return AccessShape(dtype, [extent for extent, _ in dims], [stride * dtype.itemsize for _, stride in dims])


def fit(view: ViewExtents, walk: Walk, valid: Shape) -> tuple[Shape, AccessShape | None]:
    """A transfer's shape in the tile, and its elements in the view, or None if it has none.

    Where the view's shape is not the valid one, the op's limits say what a device would do. Here the elements go over
    in order if there are as many on both sides, and otherwise only those that both sides have.
    """
    if min(*view.shape, *valid) <= 0:
        return (0, 0), None
    if walk.shape != valid and count(walk.dims) == valid[0] * valid[1]:
        return valid, pattern_of(view, _needed(walk.dims))
    rows, cols = _clip(_needed(walk.rows), valid[0]), _clip(_needed(walk.cols), valid[1])
    return (count(rows), count(cols)), pattern_of(view, rows + cols)


def _needed(dims: Dims) -> Dims:
    return [dim for dim in dims if dim[0] > 1] or [(1, 0)]


def _clip(dims: Dims, limit: int) -> Dims:
    """As much of the axes as fits in `limit` elements."""
    if count(dims) <= limit:
        return dims
    inner = count(dims[1:])
    return [(limit // inner, dims[0][1]), *dims[1:]] if inner <= limit else _clip(dims[1:], limit)
