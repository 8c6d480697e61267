"""Vector ops that change the element type: conversion, quantization and its inverse."""

from __future__ import annotations

from collections.abc import Iterator

from ptolab.ir import Value
from ptolab.ir import types as t
from ptolab.ops import library as lib
from ptolab.ops import microscaling
from ptolab.ops import rules as r
from ptolab.ops.conversions import conversion_chain, converts_directly
from ptolab.ops.definition import (
    Attr,
    Breach,
    Effect,
    InnerSync,
    OpView,
    Rect,
    RunView,
    SideEffect,
    ins_outs,
    reads,
    reads_like_dst,
    tile_op,
    writes,
)
from ptolab.ops.extents import NOTHING, ceil_div, first_column
from ptolab.ops.library import a3_sync, is_a3, must_build
from ptolab.ops.overlap import Overlap
from ptolab.ops.scratch import Need, Scratch, shaped_like, vec_tile
from ptolab.target import REPEAT_BYTES
from ptolab.traits import Dataflow

_QUANT_TYPE = Attr("quant_type", None, "quant_type")


def _packing(use: OpView, role: str) -> int:
    """The numbers in one element."""
    return 2 if r.is_one_of(use.element(role), r.FP4) else 1


def _converted(use: OpView, tile: Value) -> Rect:
    rows, cols = use.valid("dst")
    return 0, 0, rows, ceil_div(cols * _packing(use, "dst"), _packing(use, "src"))


def _convertible(use: OpView) -> Iterator[str]:
    src, dst = use.element("src"), use.element("dst")
    if not converts_directly(src, dst, use.target):
        chain = conversion_chain(src, dst, use.target)
        advice = f"; convert to {', then to '.join(map(str, chain))}" if chain else ""
        yield f"{r.arch(use)} cannot convert {src} to {dst}{advice}"


def _same_numbers(use: OpView) -> Iterator[str]:
    def numbers(role: str, shape: tuple[int | None, int | None]) -> tuple[int | None, int | None]:
        return shape[0], shape[1] and shape[1] * _packing(use, role)

    src, dst = use.tile("src"), use.tile("dst")
    if r.differ(numbers("src", src.valid), numbers("dst", dst.valid)):
        yield f"{r.named(use, 'src')} is valid over {r.dims(src.valid)}, but dst over {r.dims(dst.valid)}"


def _wraps_in_steps(use: OpView) -> bool:
    """To wrap as PyTorch does, A2/A3 narrows in steps, through 32-bit integers (pto-isa manual, TCVT)."""
    results = {"f32": "si16", "f16": "si16 si8"}.get(use.element("src").name, "")
    return use.attr("satmode") == "OFF" and r.is_one_of(use.element("dst"), results)


def _wrapping_bytes(use: OpView, rows: int, cols: int) -> int:
    if use.element("src") == t.F32:
        repeats, rest = divmod(4 * cols, REPEAT_BYTES)
        last_row = (min(rows, lib.MAX_FIELD) - 1) * 4 * use.tile("src").cols
        tail = last_row + r.round_up(rest, r.BLOCK_BYTES) if rest else 0
        return max(min(repeats, lib.MAX_FIELD) * REPEAT_BYTES, tail)
    count = min(cols, 64)
    masks = 128 + r.round_up(2 * count, r.BLOCK_BYTES) if use.element("dst").bits == 8 else 0
    return max(r.round_up(4 * count, r.BLOCK_BYTES), masks)


def _wrapping_scratch(use: OpView) -> Need:
    rows, cols = use.valid("dst")
    return (1, _wrapping_bytes(use, rows, cols)) if rows * cols and _wraps_in_steps(use) else (0, 0)


def _wrapping_tile(use: OpView) -> t.Tile | None:
    """If only a run can tell the valid columns, they may leave a tail of any length."""
    if not _wraps_in_steps(use):
        return None
    rows, cols = use.valid("dst")
    widths = (cols,) if use.tile("dst").valid[1] is not None else (cols, min(cols, 63))
    return vec_tile(1, max(_wrapping_bytes(use, rows, width) for width in widths), t.Scalar("i8"))


def _worked_in(use: OpView, tile: Value) -> Rect:
    """A2/A3 scales the source where it lies, and then lays its f16 form over it (pto-isa `TQuant.hpp`)."""
    return (0, 0, use.valid("dst")[0], use.tile(tile).cols) if is_a3(use) else NOTHING


def _one_for_each_row(use: OpView, tile: Value) -> Rect:
    """A5 reads them side by side, so they may lie in a row too."""
    rows = use.valid("dst")[0]
    return (0, 0, 1, rows) if use.target.is_a5 and use.tile(tile).rows == 1 else (0, 0, rows, 1)


@lib.in_a5_library
def _scales_side_by_side(use: RunView) -> Iterator[Breach]:
    for role, value, tile in r.tiles(use, ("scale", "offset")):
        if tile.blayout == "row_major" and min(*tile.shape, use.valid("dst")[0]) > 1:
            yield Breach(
                f"{role} {value} has one value in each row, but A5 reads them side by side",
                f"it takes element number i of the tile for row i ({lib.header(use, 'TQuant')})",
                "use a col_major tile of one column",
            )


def _zeroed_padding(use: OpView, tile: Value) -> Rect:
    """pto-isa clears the columns of a 16-bit source that are not valid (`npu/a5/TQuant.hpp`)."""
    (rows, cols), src = use.valid(tile), use.tile(tile)
    return (0, cols, rows, src.cols - cols) if src.element.size == 2 and use.target.uses_pto_isa else NOTHING


def _has_the_modes_sign(use: OpView) -> Iterator[str]:
    return r.elements("dst", "ui8" if "offset" in use else "si8")(use)


def _quant_call(use: OpView) -> str:
    offset = ", &$offset" if "offset" in use else ""
    return f"TQUANT<@quant_type, ^dst, ^src, ^scale, ^tmp>($dst, $src, $scale, $tmp{offset})"


def _has_offset_if_asymmetric(use: OpView) -> bool:
    return ("offset" in use) == (str(use.attr("quant_type")) == "INT8_ASYM")


_CVT_SCRATCH = Scratch(_wrapping_scratch, _wrapping_tile, idle_on_a5=False)
_QUANT_SCRATCH = Scratch(
    lambda use: (use.valid("dst")[0], 4 * use.valid("dst")[1]),
    shaped_like("src"),
    apart="src scale offset",
    idle_on_a5=False,
)
_CVT = [reads("src", _converted), _CVT_SCRATCH.operand, writes()]
_PER_ROW = (r.in_space("src dst scale offset"), r.layout("src dst"), r.elements("scale offset", "f32"))

ROWS = (
    tile_op(
        "tcvt",
        "quantize.cvt",
        _CVT,
        ins_outs(_CVT, "rmode satmode"),
        instruction="vconv",
        attrs=[Attr("rmode", "CAST_RINT", "round_mode"), Attr("satmode", "ON", "saturation_mode")],
        aliases={"sat_mode": "satmode"},
        rules=(r.in_space("src dst"), _convertible, _same_numbers, _CVT_SCRATCH, Overlap()),
        cpp="TCVT($dst, $src, $tmp, @rmode, @satmode)",
        dataflow=Dataflow.ELEMENT,
    ),
    tile_op(
        "tquant",
        "quantize.quant",
        [
            reads_like_dst("src")._replace(side_effect=SideEffect(Effect.SCRATCH, _worked_in)),
            *(
                lib.by_element(reads(role, _one_for_each_row), lambda use: use.target.is_a5)
                for role in ("scale", "offset?")
            ),
            _QUANT_SCRATCH.operand,
            writes(),
        ],
        "ins($src, $scale[?, $offset?] : types) outs($dst[?, $tmp?] : types)",
        attrs=[_QUANT_TYPE],
        rules=(
            *_PER_ROW,
            r.attr_in("quant_type", ("INT8_SYM", "INT8_ASYM")),
            r.require(_has_offset_if_asymmetric, "INT8_ASYM needs an offset, and INT8_SYM takes none"),
            r.elements("src tmp", "f32"),
            r.elements("dst", "i8"),
            r.same_valid("src dst"),
            r.on_a3(
                r.layout("scale offset", "col_major"),
                r.same_valid("dst scale offset", 0),
                r.same_shape("src tmp"),
                r.layout("tmp"),
            ),
            _QUANT_SCRATCH,
        ),
        limits=[must_build("TQuant", _has_the_modes_sign), _scales_side_by_side],
        inner_sync=a3_sync(lib.ENDS_IN_BARRIER),
        cpp=_quant_call,
        dataflow=Dataflow.ELEMENT,
    ),
    tile_op(
        "tquant.mx",
        "quantize.quant_mx",
        [
            reads("src")._replace(side_effect=SideEffect(Effect.SCRATCH, _zeroed_padding)),
            *map(writes, ("dst", "exp", "max", "scaling", "exp_zz?")),
        ],
        attrs=[
            _QUANT_TYPE,
            Attr("quantScaleAlg", "ocp", "quant_scale_alg"),
            Attr("storeMode", "", "vec_store_mode"),
            Attr("grpAxis", "axis1", "mx_group_axis"),
            Attr("interleave", False),
        ],
        rules=microscaling.RULES,
        cpp=microscaling.call,
    ),
    tile_op(
        "tdequant",
        "quantize.dequant",
        [reads_like_dst("src"), *(lib.by_element(reads(role, first_column)) for role in ("scale", "offset")), writes()],
        rules=(*_PER_ROW, r.elements("src", "i8 i16"), r.elements("dst", "f32"), Overlap("src scale offset")),
        limits=[must_build("TDequant", r.elements("src", "si8 si16"))],
        inner_sync=a3_sync(InnerSync(during=(lib.V_TO_S, lib.S_TO_V), ends_in_barrier=True)),
        cpp="TDEQUANT<^dst, ^src, ^scale>($dst, $src, $scale, $offset)",
        dataflow=Dataflow.ELEMENT,
    ),
)
