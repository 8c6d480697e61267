"""Vector ops that fill a tile or its padding, with a scalar or with a pattern."""

from __future__ import annotations

from collections.abc import Iterator

from ptolab.ir import Inst, Value
from ptolab.ir import types as t
from ptolab.ops import library as lib
from ptolab.ops import rules as r
from ptolab.ops.definition import (
    Attr,
    Breach,
    InnerSync,
    OpView,
    Rect,
    RunView,
    ins_outs,
    reads,
    takes,
    tile_op,
    writes,
)
from ptolab.ops.elementwise_rules import NUMBERS
from ptolab.ops.extents import clipped, first_row
from ptolab.ops.library import a3_sync, is_a3, must_build
from ptolab.ops.move import space_of
from ptolab.ops.overlap import Overlap
from ptolab.ops.scratch import Need, Scratch, vec_tile
from ptolab.target import Pipe, Target
from ptolab.traits import Dataflow

_IN_UB = (r.in_space("dst"), r.layout("dst"))
_WORDS = ("key0", "key1", "counter0", "counter1", "counter2", "counter3")
_RANDOM = [*map(takes, _WORDS), writes()]
_TRI = [takes("diagonal"), writes()]


def _fill_pipe(inst: Inst, target: Target) -> Pipe:
    """L1 is filled by MTE2 (pto-isa `common/event.hpp`), though ptoas assumes V and MTE1."""
    return Pipe.MTE2 if space_of(inst["dst"]) == "mat" else Pipe.V


def _iota_pipe(inst: Inst, target: Target) -> Pipe:
    """It is a scalar loop, unless A2/A3 is given a tmp for its vector form (pto-isa `npu/a2a3/TCI.hpp`)."""
    return Pipe.V if "tmp" in inst.roles and not target.is_a5 else Pipe.S


def _fills_each_line(use: RunView) -> Iterator[Breach]:
    tile, along = use.tile("dst"), int(use.tile("dst").blayout == "row_major")
    length, lines = use.valid("dst")[along], use.valid("dst")[1 - along]
    has_gaps = lines > 1 and 0 < length < use.allocated_shape("dst")[along]
    if is_a3(use) and tile.space == "vec" and has_gaps and tile.valid[along] is not None:
        yield Breach(
            f"pto-isa of August 2026 fills the first {lines * length} elements of {r.named(use, 'dst')} on A2/A3, "
            "not its valid region; this run fills the valid region",
            why=f"it takes any static number of valid {r.AXES[along]} for all of them ({lib.header(use, 'TExpandS')})",
            help=f"fill the whole tile, or give it a dynamic number of valid {r.AXES[along]}",
            severity="warning",
        )


def _pads_last_block(use: OpView) -> bool:
    """A2/A3 takes it that a source with the same pad value has it already, as after a load (`TFillPad.hpp`)."""
    return use.target.is_a5 or use.tile("dst").space != "vec" or use.tile("src").pad != use.tile("dst").pad


def _kept(use: OpView, tile: Value) -> Rect:
    rows, cols = use.valid("src")
    unit = 1 if _pads_last_block(use) else r.BLOCK_BYTES // use.element(tile).size
    return clipped(use, use.operand("dst"), rows, r.round_up(cols, unit))


def _pads_bytes(use: OpView) -> bool:
    """The scalar unit fills the last block of a row of 8-bit elements."""
    return use.tile("dst").space == "vec" and use.element("dst").size == 1 and _pads_last_block(use)


def _padded(use: OpView, tile: Value) -> Rect:
    """In UB, rows are padded to their end, but only down to the last valid row (pto-isa `TFillPad.hpp`)."""
    rows, cols = use.tile(tile).shape
    if use.tile(tile).space != "vec":
        return 0, 0, rows, cols
    return clipped(use, tile, max(use.valid("src")[0], use.valid(tile)[0]), cols)


def _expands(use: OpView) -> bool:
    return use.tile("src").shape != use.tile("dst").shape


def _pad_rules(use: OpView) -> Iterator[str]:
    src, dst = use.tile("src"), use.tile("dst")
    if "mode" in use.inst.attrs:
        yield "there is no attribute 'mode': the shapes and the addresses of the tiles decide it"
    if src.element.size != dst.element.size or dst.element.size > 4:
        yield f"src and dst must have elements of one size, up to 4 bytes, not {src.element} and {dst.element}"
    if src.rows > dst.rows or src.cols > dst.cols:
        yield f"{r.named(use, 'dst')} must be at least as large as {r.named(use, 'src')}"
    if dst.space == "mat" and src != dst:
        yield f"in mat, src and dst must have the same type, not {src} and {dst}"
    if dst.space == "vec" and dst.pad == "null":
        yield f"{r.named(use, 'dst')} must say what to pad with: pad=1 (zero), 2 (max) or 3 (min)"
    if use.attr("padValue") and (dst.space != "mat" or use.attr("padValue") != dst.pad):
        yield "padValue is only for a tile in mat, and must agree with its pad"


def _pad_call(use: OpView) -> str:
    start = use.address("src")
    in_place = use.operand("src") is use.operand("dst") or (start is not None and start == use.address("dst"))
    if use.attr("padValue"):
        mode = f"pto::PadValue::{str(use.attr('padValue')).title()}"
    elif _expands(use):
        mode = "pto::TFillPadMode::Expand"
    else:
        mode = "pto::TFillPadMode::InPlace" if in_place and use.tile("dst").space == "vec" else ""
    return f"TFILLPAD<{mode}>($dst, $src)"


def _iota_scratch(use: OpView) -> Need:
    return 1, 768 if use.element("dst").size == 4 else 1792


def _may_negate_start(use: OpView) -> bool:
    return is_a3(use) and bool(use.attr("descending")) and r.constant(use, "start") != 0


def _counts_down_rightly(use: RunView) -> Iterator[Breach]:
    if "tmp" in use and _may_negate_start(use):
        yield Breach(
            "with a tmp, pto-isa of August 2026 counts down from -start on A2/A3; this run counts from start",
            why=f"it negates the ascending row ({lib.header(use, 'TCI')}; pto-isa issue 256)",
            help="leave the tmp out, or build with a version of pto-isa that has mended this",
            severity="warning",
        )


def _iota_tile(use: OpView) -> t.Tile | None:
    """Without a tile it stays a scalar loop, which counts down rightly in every version of pto-isa."""
    if _may_negate_start(use):
        return None
    return vec_tile(1, _iota_scratch(use)[1] // t.F32.size, t.F32)


_IOTA_SCRATCH = Scratch(_iota_scratch, _iota_tile, apart="dst", idle_on_a5=False, optional=True)

ROWS = (
    tile_op(
        "texpands",
        "broadcast.fill",
        [takes("scalar"), writes()],
        pipe=_fill_pipe,
        instruction="vdup",
        rules=(
            r.in_space("dst", "vec mat"),
            r.ptoas_only(r.elements("dst", f"i16 i32 bf16 {r.FLOATS}", a5="i8")),
            r.same_element("dst scalar"),
        ),
        limits=[_fills_each_line],
    ),
    # The last two are older names for what `tfillpad` now tells from its operands.
    *(
        tile_op(
            name,
            "broadcast.fill_padding",
            [reads("src", _kept), writes("dst", _padded)],
            pipe=_fill_pipe,
            instruction="vdup",
            attrs=[Attr("padValue", "")],
            rules=(r.in_space("src dst", "vec mat"), _pad_rules, Overlap()),
            inner_sync=a3_sync(InnerSync(during=(lib.V_TO_S,)), _pads_bytes),
            cpp=_pad_call,
            dataflow=Dataflow.OVERLAY,
        )
        for name in ("tfillpad", "tfillpad_expand", "tfillpad_inplace")
    ),
    tile_op(
        "tci",
        "broadcast.iota",
        [takes("start"), _IOTA_SCRATCH.operand, lib.by_element(writes(extent=first_row), lambda use: "tmp" not in use)],
        pipe=_iota_pipe,
        attrs=[Attr("descending", False)],
        rules=(
            r.in_space("dst"),
            r.ptoas_only(r.elements("dst", "i16 i32")),
            r.elements("dst", f"i16 i32 {r.FLOATS}"),
            r.same_element("dst start"),
            r.require(lambda use: use.tile("dst").cols > 1, "it counts along a row, so dst must have several columns"),
            r.on_a3(r.elements("tmp", "i32 f32")),
            _IOTA_SCRATCH,
        ),
        limits=[
            must_build("TCI", r.require(lambda use: use.tile("dst").rows == 1, "dst must have one row")),
            _counts_down_rightly,
        ],
        cpp=lambda use: f"TCI<^dst, ^tmp, ^dst.element, {int(bool(use.attr('descending')))}>($dst, $start, $tmp)",
    ),
    tile_op(
        "ttri",
        "broadcast.triangle",
        _TRI,
        ins_outs(_TRI, "upperOrLower"),
        attrs=[Attr("upperOrLower", 0)],
        rules=(*_IN_UB, NUMBERS, r.elements("diagonal", f"{r.INTS} i64 index"), r.attr_in("upperOrLower", (0, 1))),
        inner_sync=a3_sync(lib.ENDS_IN_BARRIER),
        cpp="TTRI<^dst, @upperOrLower>($dst, $diagonal)",
    ),
    tile_op(
        "trandom",
        "broadcast.philox",
        _RANDOM,
        ins_outs(_RANDOM, "rounds"),
        attrs=[Attr("rounds", 10)],
        rules=(r.only_a5, *_IN_UB, r.elements(f"{' '.join(_WORDS)} dst", "i32"), r.attr_in("rounds", (7, 10))),
        cpp="PTOAS__TRANDOM<@rounds>($dst, $key0, $key1, $counter0, $counter1, $counter2, $counter3)",
    ),
)
