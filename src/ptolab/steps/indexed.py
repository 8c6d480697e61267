"""`mgather` and `mscatter`: rows or elements of global memory, picked by indices."""

from __future__ import annotations

from math import prod

from ptolab.ir import types as t
from ptolab.numerics.formats import dtype_of
from ptolab.ops import Effect
from ptolab.ops.views import picks_rows
from ptolab.steps.builder import CommandBuilder
from ptolab.steps.view_layout import pattern_of
from ptolab.trace import OFFSET_MASK, GlobalAccess, LocalAccess
from ptolab.trace.access import AccessShape
from ptolab.trace.commands import Indexed, Work

_ATOMICS = {"add": "add", "max": "maximum", "min": "minimum"}


def build_indexed(b: CommandBuilder) -> int:
    b.check_rules()
    gathering = "dst" in b
    role, table = "dst" if gathering else "src", b.extents("mem")
    rows, cols = b.valid(role)
    by_row = picks_rows(b)
    moved = b.access(role)
    if moved is None:
        return b.idle()
    dtype = moved.tile.dtype
    if dtype_of(table.element).itemsize != dtype.itemsize or b.element("idx").is_float:
        b.refuse("invalid", f"{b.name} needs integer indices, and a table with the elements of its tile")
    shape, strides = (1, *table.shape), [stride * dtype.itemsize for stride in (0, *table.strides)]
    if by_row:
        entry, pitch, entries = AccessShape(dtype, (cols,), strides[-1:]), strides[-2], prod(shape[:-1])
    else:
        entry, pitch, entries = AccessShape(dtype, (), ()), dtype.itemsize, prod(shape)
    combine = "" if gathering else _ATOMICS.get(b.attr("scatterAtomicOp"), "")
    b.access_gm("mem", table, entry, b.op.by_role["mem"].effect, indexed=True, atomic=bool(combine))
    index_shape = (rows,) if by_row else (rows, cols)
    indices = _indices(b, index_shape)
    if indices is None:
        return b.idle()
    command = Indexed(
        *b.common(),
        tile=moved.tile,
        indices=indices,
        index_shape=index_shape,
        pitch=min(max(pitch, -OFFSET_MASK), OFFSET_MASK),  # a step this long leaves any buffer
        entries=entries,
        out_of_range=b.attr("gatherOob" if gathering else "scatterOob"),
        combine=combine,
    )
    return b.finish(command)


def build_index_read(b: CommandBuilder) -> int:
    b.access("idx")
    return b.finish(Work(*b.common()))


def _indices(b: CommandBuilder, shape: tuple[int, ...]) -> LocalAccess | GlobalAccess | None:
    """One index for each row may be laid out as a row or as a column."""
    if isinstance(b.inst["idx"].type, t.Tile):
        if len(shape) == 1:
            shape = (1, shape[0]) if b.valid("idx")[0] == 1 else (shape[0], 1)
        return b.access("idx", rect=(0, 0, shape[0], shape[1]))
    view = b.extents("idx")
    strides = (
        (0, *view.strides)[-2:]
        if shape[1:]
        else (view.strides[-1 if view.shape[-1] > 1 or len(view.shape) == 1 else -2],)
    )
    return b.access_gm("idx", view, pattern_of(view, list(zip(shape, strides, strict=True))), Effect.READ)
