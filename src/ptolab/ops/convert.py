"""Vector ops that change the element type: conversion, quantization and its inverse."""

from __future__ import annotations

from collections.abc import Iterator

from ptolab.ir import Value
from ptolab.ops import microscaling
from ptolab.ops import rules as r
from ptolab.ops.conversions import conversion_chain, converts_directly
from ptolab.ops.definition import Attr, OpView, Rect, ins_outs, reads, reads_like_dst, tile_op, writes
from ptolab.ops.extents import Need, Scratch, ceil_div, first_column
from ptolab.ops.overlap import Overlap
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


def _wrapping_scratch(use: OpView) -> Need:
    """To wrap as PyTorch does, A2/A3 narrows in steps, through 32-bit integers (pto-isa manual, TCVT)."""
    (rows, cols), src, dst = use.valid("dst"), use.element("src"), use.element("dst")
    if use.attr("satmode") == "ON" or dst.is_float or not rows * cols:
        return 0, 0
    if (src.name, dst.bits) == ("f32", 16):
        repeats, rest = divmod(4 * cols, REPEAT_BYTES)
        tail = rest and (min(rows, 255) - 1) * 4 * use.tile("src").cols + r.round_up(rest, r.BLOCK_BYTES)
        return 1, max(min(repeats, 255) * REPEAT_BYTES, tail)
    if src.name == "f16" and dst.bits <= 16:
        count = min(cols, 64)
        masks = 128 + r.round_up(2 * count, r.BLOCK_BYTES) if dst.bits == 8 else 0
        return 1, max(r.round_up(4 * count, r.BLOCK_BYTES), masks)
    return 0, 0


def _has_offset_if_asymmetric(use: OpView) -> bool:
    return ("offset" in use) == (str(use.attr("quant_type")) == "INT8_ASYM")


_CVT_SCRATCH = Scratch(_wrapping_scratch)
_QUANT_SCRATCH = Scratch(lambda use: (use.valid("dst")[0], 4 * use.valid("dst")[1]))
_CVT = [reads("src", _converted), _CVT_SCRATCH.operand, writes()]
_PER_ROW = (r.in_space("src dst scale offset"), r.layout("src dst"), r.elements("scale offset", "f32"))

ROWS = (
    tile_op(
        "tcvt",
        "quantize.cvt",
        _CVT,
        ins_outs(_CVT, "rmode satmode"),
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
            reads_like_dst("src"),
            reads("scale", first_column),
            reads("offset?", first_column),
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
        cpp=lambda use: (
            f"TQUANT<@quant_type, ^dst, ^src, ^scale, ^tmp>($dst, $src, $scale, $tmp{', &$offset' * ('offset' in use)})"
        ),
        dataflow=Dataflow.ELEMENT,
    ),
    tile_op(
        "tquant.mx",
        "quantize.quant_mx",
        [reads("src"), *map(writes, ("dst", "exp", "max", "scaling", "exp_zz?"))],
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
        [reads_like_dst("src"), reads("scale", first_column), reads("offset", first_column), writes()],
        rules=(*_PER_ROW, r.elements("src", "i8 i16"), r.elements("dst", "f32"), Overlap("src scale offset")),
        cpp="TDEQUANT<^dst, ^src, ^scale>($dst, $src, $scale, $offset)",
        dataflow=Dataflow.ELEMENT,
    ),
)
