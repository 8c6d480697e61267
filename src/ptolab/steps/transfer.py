"""Loads and stores between global memory and tiles."""

from __future__ import annotations

from ptolab.numerics.formats import dtype_of, pad_value
from ptolab.ops import Effect
from ptolab.ops.extents import ceil_div
from ptolab.ops.rules import BLOCK_BYTES, round_up
from ptolab.ops.views import counts_nibbles, ends_of, loaded_shape, packed_axis, tile_and_view
from ptolab.steps.builder import CommandBuilder
from ptolab.steps.epilogue import epilogue_of
from ptolab.steps.tiles import TileRef
from ptolab.steps.view_layout import fit
from ptolab.trace.commands import Load, Padding, Store


def _count_pairs(b: CommandBuilder) -> None:
    """Restates in pairs, which are bytes, a view that counts 4-bit numbers."""
    role, view_role = tile_and_view(b)
    if (axis := packed_axis(b.tile(role))) is None or not counts_nibbles(b):
        return
    view = b.extents(view_role)
    shape, strides = list(view.shape), [ceil_div(stride, 2) for stride in view.strides]
    shape[axis - 2] = ceil_div(shape[axis - 2], 2)
    b.values = {**b.values, b.inst[view_role]: view._replace(shape=tuple(shape), strides=tuple(strides))}


def build_load(b: CommandBuilder) -> int:
    _count_pairs(b)
    b.check_rules()
    ref, view = b.ref("dst"), b.extents("src")
    type = ref.type
    if dtype_of(view.element).itemsize != type.element.size:
        b.refuse("invalid", f"{b.name} cannot load {view.element} elements into a tile of {type.element}")
    ends = ends_of(b)
    shape, pattern = fit(view._replace(element=type.element.name), ends.walk, loaded_shape(b, ends))
    written = b.access("dst", rect=(0, 0, *_padded(ref, shape)))
    if not (written and pattern):
        return b.idle()
    b.access_gm("src", view, pattern, Effect.READ, shape=shape)
    dst, padding = b.storage.slice(ref.layout, (ref.row, ref.col, *shape)), None
    if dst is not written.tile:
        padding = Padding(written.tile, pad_value(dst.dtype, type.pad if type.space == "vec" else "zero"))
    transient, bypasses_l2 = b.context.origin.internal, b.inst.attrs.get("cache_policy") == "l2_bypass"
    return b.finish(Load(*b.common(), dst=dst, padding=padding, transient=transient, bypasses_l2=bypasses_l2))


def _padded(tile: TileRef, shape: tuple[int, int]) -> tuple[int, int]:
    """A load pads its last block with zeros in L1, and in UB if the tile has a pad value."""
    type = tile.type
    boxed = type.space == "mat" and type.slayout != "none_box" and type.fractal == 512
    if not boxed and (type.pad == "null" or type.space != "vec" or not tile.layout.plain):
        return shape
    unit = max(BLOCK_BYTES // type.element.size, 1)
    rows, cols = (min(round_up(count, unit), limit) for count, limit in zip(shape, type.shape, strict=True))
    return (shape[0], cols) if (type.slayout if boxed else type.blayout) == "row_major" else (rows, shape[1])


def build_store(b: CommandBuilder) -> int:
    _count_pairs(b)
    b.check_rules()
    ref, view = b.ref("src"), b.extents("dst")
    type = ref.type
    if type.space != "acc":  # only the fixpipe converts
        if dtype_of(view.element).itemsize != type.element.size:
            b.refuse("invalid", f"{b.name} cannot store a tile of {type.element} as {view.element} elements")
        view = view._replace(element=type.element.name)
    shape, pattern = fit(view, ends_of(b).walk, ref.valid)
    source = b.access("src", rect=(0, 0, *shape))
    if not (source and pattern):
        return b.idle()
    b.access_gm("dst", view, pattern, Effect.WRITE, atomic=b.attr("atomicType") == "atomic_add", shape=shape)
    epilogue, unit_flag = epilogue_of(b, shape[1]), b.attr("stPhase")
    return b.finish(Store(*b.common(), src=source.tile, epilogue=epilogue, unit_flag=unit_flag))
