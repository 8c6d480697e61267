"""Instructions that pto-isa has and the dialect lacks, so that only a C++ kernel can use them."""

from __future__ import annotations

from collections.abc import Iterator

from ptolab.ir import Value
from ptolab.ops import library as lib
from ptolab.ops import rules as r
from ptolab.ops.definition import (
    Attr,
    Effect,
    InnerSync,
    Op,
    Operand,
    OpView,
    Rect,
    Rule,
    SideEffect,
    like_dst,
    reads,
    reads_like_dst,
    scratch,
    takes,
    tile_op,
    updates,
    writes,
)
from ptolab.ops.extents import NOTHING, clipped, first_column
from ptolab.ops.overlap import Overlap
from ptolab.traits import Dataflow

# The layouts that `trelayout` converts from and to.
RELAYOUTS = (
    *((f"{group}nchw", f"{group}nc1hwc0") for group in ("", "g")),
    *((f"{group}nc1hwc0", result) for group in ("", "g") for result in (f"{group}nchw", "fractal_z")),
    ("ncdhw", "fractal_z_3d"),
)
_DATA = "src src0 src1 dst"
_SOURCES = (reads_like_dst("src0"), reads_like_dst("src1"))
_IN_UB = (r.in_space(_DATA), r.layout(_DATA))
_FLOATS = (r.same_element(_DATA), r.elements("dst", r.FLOATS))


def _fused(name: str, compute: str, result: Operand, *rules: Rule) -> Op:
    rules = (*_IN_UB, *rules, Overlap())
    return tile_op(f"ptolab.{name}", f"fused.{compute}", [*_SOURCES, result], rules=rules, dataflow=Dataflow.ELEMENT)


def _narrows(use: OpView) -> Iterator[str]:
    source, result = use.element("src0").name, use.element("dst").name
    if (source, result) not in (("f32", "f16"), ("f16", "i8"), ("i16", "i8")):
        yield f"it converts f32 to f16, or f16 or i16 to i8, not {source} to {result}"


def _on_a3(use: OpView, tile: Value) -> Rect:
    """A2/A3 keeps the steps of `tadddeqrelu` in its sources and in tmp (pto-isa `npu/a2a3/TAddDeqRelu.hpp`)."""
    return clipped(use, tile, *use.valid("dst")) if lib.is_a3(use) else NOTHING


def _pairs(use: OpView, tile: Value) -> Rect:
    rows, cols = use.valid("dst")
    return 0, 0, rows, cols - cols % 2


def _sums(use: OpView, tile: Value) -> Rect:
    rows, cols = use.valid("dst")
    return 0, 0, rows, cols // 2


def _right_padding(use: OpView, tile: Value) -> Rect:
    """If both tiles pad alike, A2/A3 leaves the last block of each row to the load (pto-isa `TFillPad.hpp`)."""
    (rows, cols), dst = use.valid("src"), use.tile("dst")
    by_blocks = lib.is_a3(use) and use.tile("src").pad == dst.pad
    start = r.round_up(cols, r.BLOCK_BYTES // dst.element.size) if by_blocks else cols
    return 0, start, min(rows, dst.rows), dst.cols - start


def _lower_padding(use: OpView, tile: Value) -> Rect:
    rows = use.valid("src")[0]
    return rows, 0, use.valid("dst")[0] - rows, use.tile("dst").cols


ROWS = (
    # TTRANS of conv tiles.
    tile_op(
        "ptolab.trelayout",
        "fused.relayout",
        [reads("src"), scratch("tmp"), writes()],
        attrs=[Attr(name) for name in ("srcLayout", "srcDims", "dstLayout", "dstDims")],
        rules=(*_IN_UB, r.same_element(_DATA), Overlap("src")),
    ),
    # In place, TFILLPAD touches only the padding, so it need not wait for the load. `dst` and `below` are one tile.
    tile_op(
        "ptolab.tfillpad_inplace",
        "fused.pad",
        [reads("src", lambda use, tile: NOTHING), writes("dst", _right_padding), writes("below", _lower_padding)],
        rules=(*_IN_UB, r.require(lambda use: use.tile("dst").pad != "null", "dst must have a PadValue")),
        cpp="TFILLPAD_INPLACE($dst, $src)",
    ),
    _fused("tfusedmuladd", "scale_and_add", updates(), *_FLOATS),
    _fused("tfusedmuladdrelu", "scale_add_relu", updates(), *_FLOATS),
    _fused("tmuladddst", "add_product", updates(), *_FLOATS),
    _fused("tsubrelu", "sub_relu", writes(), *_FLOATS),
    *(
        _fused(f"t{name}reluconv", f"{name}_relu", writes(), r.same_element("src0 src1"), _narrows)
        for name in ("add", "sub")
    ),
    tile_op(
        "ptolab.tadddeqrelu",
        "fused.add_dequantize_relu",
        [
            *(source._replace(side_effect=SideEffect(Effect.SCRATCH, _on_a3)) for source in _SOURCES),
            takes("scale"),
            scratch("tmp", _on_a3),
            writes(),
        ],
        rules=(*_IN_UB, r.elements("src0 src1", "i32"), r.elements("dst", "f16")),
        inner_sync=lib.a3_sync(lib.ENDS_IN_BARRIER),
        dataflow=Dataflow.ELEMENT,
    ),
    tile_op(
        "ptolab.tpairreducesum",
        "fused.pair_sums",
        [reads("src", _pairs), writes(extent=_sums)],
        rules=(*_IN_UB, *_FLOATS),
        inner_sync=lib.a3_sync(lib.ENDS_IN_BARRIER),
        dataflow=Dataflow.ROW,
    ),
    tile_op(
        "ptolab.tconcatdstidx",
        "fused.concat_and_count",
        [
            *(reads(role, lambda use, tile: clipped(use, tile, *like_dst(use, tile)[2:])) for role in ("src0", "src1")),
            *(lib.by_element(reads(role, first_column)) for role in ("idx0", "idx1")),
            writes(),
            lib.by_element(writes("dst_idx", first_column)),
        ],
        rules=(
            *_IN_UB,
            r.same_element(_DATA),
            r.elements("idx0 idx1 dst_idx", r.INTS),
            r.same_element("idx0 idx1 dst_idx"),
        ),
        inner_sync=lib.a3_sync(InnerSync(before=(lib.MTE2_TO_S, lib.S_TO_V))),
        cpp="TCONCAT($dst, $src0, $src1, $dst_idx, $idx0, $idx1)",
        dataflow=Dataflow.ROW,
    ),
)
