"""Vector ops that spread a scalar, a row or a column over a tile, and those that make a tile from nothing."""

from __future__ import annotations

from collections.abc import Iterator

from ptolab.ir import Inst, Value
from ptolab.ops import rules as r
from ptolab.ops.definition import Attr, Op, OpView, Rect, ins_outs, like_dst, reads, takes, tile_op, writes
from ptolab.ops.extents import Need, Scratch, ceil_div, clipped, first_column, first_row
from ptolab.ops.move import space_of
from ptolab.ops.overlap import Overlap, never
from ptolab.target import REPEAT_BYTES, Pipe, Target
from ptolab.traits import Dataflow

_DATA = "src src0 src1 dst"
_MOVABLE = r.elements("dst", f"{r.INTS} bf16 {r.FLOATS}")
_NUMBERS = r.elements("dst", f"i16 i32 {r.FLOATS}", a5="i8 bf16")
_BINARY = {  # the numeric function and the element types
    "add": ("add", _NUMBERS),
    "sub": ("sub", _NUMBERS),
    "mul": ("mul", _NUMBERS),
    "max": ("maximum", _NUMBERS),
    "min": ("minimum", _NUMBERS),
    "div": ("div", r.elements("dst", r.FLOATS, a5=f"{r.INTS} bf16")),
    "expdif": ("expdif", r.elements("dst", r.FLOATS)),
}
_ALIKE = (r.in_space(_DATA), r.same_element(_DATA), r.layout("dst"))
_WORDS = ("key0", "key1", "counter0", "counter1", "counter2", "counter3")
_RANDOM = [*map(takes, _WORDS), writes()]
_TRI = [takes("diagonal"), writes()]


def _fill_pipe(inst: Inst, target: Target) -> Pipe:
    """L1 is filled by MTE2 (pto-isa `common/event.hpp`), though ptoas assumes V and MTE1."""
    return Pipe.MTE2 if space_of(inst["dst"]) == "mat" else Pipe.V


def _iota_pipe(inst: Inst, target: Target) -> Pipe:
    """It is a scalar loop, unless A2/A3 is given a tmp for its vector form (pto-isa `npu/a2a3/TCI.hpp`)."""
    return Pipe.V if "tmp" in inst.roles and not target.is_a5 else Pipe.S


def _spread_role(use: OpView) -> str:
    """Which source is spread. It is the second, unless only the second has the shape of the result."""
    first, second, result = map(use.valid, ("src0", "src1", "dst"))
    return "src0" if second == result != first and use.tile("src1").blayout == "row_major" else "src1"


def _row_source(use: OpView, tile: Value) -> Rect:
    """A column-major tile gives each row a single value. A row-major one gives a block of 32 bytes on A2/A3.

    On A5 the two back ends differ: pto-isa repeats the block, while PTOAS's own expansion, its manual and its device
    tests take the block's first value. That is followed here; they agree when a block holds one value throughout.
    """
    if tile is not use.operand(_spread_role(use)) or use.operand("src0") is use.operand("src1"):
        return like_dst(use, tile)
    rows, cols = use.valid("dst")
    is_block = use.tile(tile).blayout == "row_major" and use.valid(tile)[1] > 1 and not use.target.is_a5
    return 0, 0, rows, min(r.BLOCK_BYTES // use.element(tile).size, cols) if is_block else 1


def _column_source(use: OpView, tile: Value) -> Rect:
    is_spread = tile is use.operand(_spread_role(use)) and use.operand("src0") is not use.operand("src1")
    return first_row(use, tile) if is_spread else like_dst(use, tile)


def _row_blocks(use: OpView) -> Need:
    """A2/A3 first copies each row's value across a block, 8 rows to a repeat and at most 30 repeats at a time."""
    rows = use.valid("dst")[0]
    return 1, (ceil_div(rows, 8) if rows < 256 else 30) * REPEAT_BYTES


def _spread_by_column(use: OpView) -> Iterator[str]:
    if use.tile(_spread_role(use)).blayout == "row_major":
        yield f"with a tmp on A2/A3, {r.named(use, _spread_role(use))} must be col_major, with one value for each row"


def _spread_fits(use: OpView) -> Iterator[str]:
    role = _spread_role(use)
    is_block = use.tile(role).blayout == "row_major"
    yield from r.layout("src0" if role == "src1" else "src1")(use)
    if use.tile("dst").valid != (0, 0):
        yield from r.same_valid("src0 dst" if role == "src1" else "src1 dst")(use)
        yield from r.same_valid(f"{role} dst", 0)(use)
        yield from r.valid_extent(role, 1, r.BLOCK_BYTES // use.element(role).size if is_block else 1)(use)


def _row_binary(name: str) -> Op:
    compute, types = _BINARY[name]
    blocks = Scratch(_row_blocks)
    # ptoas lets any shapes through for the three oldest of these ops, and kernels rely on that.
    shapes = () if name in ("sub", "mul", "div") else (_spread_fits,)
    return tile_op(
        f"trowexpand{name}",
        f"broadcast.{compute}",
        [reads("src0", _row_source), reads("src1", _row_source), blocks.operand, writes()],
        attrs=[Attr("precisionType", "default", "div_precision")] * (name == "div"),
        rules=(
            *_ALIKE,
            types,
            *shapes,
            r.on_a3(r.when("tmp", _spread_by_column)),
            blocks,
            Overlap("src1", _spreads_second),
        ),
        dataflow=Dataflow.PRODUCT if name == "mul" else Dataflow.ELEMENT,
    )


def _column_binary(name: str) -> Op:
    compute, types = _BINARY[name]
    return tile_op(
        f"tcolexpand{name}",
        f"elementwise.{compute}",
        [reads("src0", _column_source), reads("src1", _column_source), writes()],
        attrs=[Attr("precisionType", "default", "div_precision")] * (name == "div"),
        rules=(
            *_ALIKE,
            types,
            r.layout(_DATA),
            r.same_valid(_DATA, 1),
            r.same_valid("src0 dst"),
            Overlap("src1", _spreads_second),
        ),
        dataflow=Dataflow.PRODUCT if name == "mul" else Dataflow.ELEMENT,
    )


def _spreads_second(use: OpView) -> bool:
    """Whether several rows, or several repeats of a row, are made from `src1`."""
    return _spread_role(use) == "src1" and use.known_valid("src1") != use.known_valid("dst")


def _is_empty_on_both_axes_or_none(use: OpView) -> bool:
    return use.tile("dst").valid.count(0) != 1


def _kept(use: OpView, tile: Value) -> Rect:
    return clipped(use, use.operand("dst"), *use.valid("src"))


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


_IOTA_SCRATCH = Scratch(lambda use: (1, 768 if use.element("dst").size == 4 else 1792))

ROWS = (
    tile_op(
        "texpands",
        "broadcast.fill",
        [takes("scalar"), writes()],
        pipe=_fill_pipe,
        rules=(
            r.in_space("dst", "vec mat"),
            r.elements("dst", f"i16 i32 bf16 {r.FLOATS}", a5="i8"),
            r.same_element("dst scalar"),
        ),
    ),
    # The last two are older names for what `tfillpad` now tells from its operands.
    *(
        tile_op(
            name,
            "broadcast.fill_padding",
            [reads("src", _kept), writes("dst", _padded)],
            pipe=_fill_pipe,
            attrs=[Attr("padValue", "")],
            rules=(r.in_space(_DATA, "vec mat"), _pad_rules, Overlap()),
            cpp=_pad_call,
            dataflow=Dataflow.OVERLAY,
        )
        for name in ("tfillpad", "tfillpad_expand", "tfillpad_inplace")
    ),
    tile_op(
        "trowexpand",
        "broadcast.expand",
        [reads("src", first_column), writes()],
        rules=(
            *_ALIKE,
            _MOVABLE,
            r.same_valid(_DATA, 0),
            r.require(_is_empty_on_both_axes_or_none, "dst must have valid rows and valid columns, or neither"),
            Overlap("src", lambda use: use.tile("src").blayout == "col_major"),
        ),
        dataflow=Dataflow.ELEMENT,
    ),
    tile_op(
        "tcolexpand",
        "broadcast.expand",
        [reads("src", first_row), writes()],
        rules=(*_ALIKE, _MOVABLE, r.layout(_DATA, "ND"), r.same_valid(_DATA, 1), Overlap("src", never)),
        dataflow=Dataflow.ELEMENT,
    ),
    *map(_row_binary, _BINARY),
    *map(_column_binary, _BINARY),
    tile_op(
        "tci",
        "broadcast.iota",
        [takes("start"), _IOTA_SCRATCH.operand, writes(extent=first_row)],
        pipe=_iota_pipe,
        attrs=[Attr("descending", False)],
        rules=(
            r.in_space("dst"),
            r.elements("dst", "i16 i32"),
            r.same_element("dst start"),
            r.require(lambda use: use.tile("dst").cols > 1, "it counts along a row, so dst must have several columns"),
            r.on_a3(r.elements("tmp", "i32 f32")),
            _IOTA_SCRATCH,
        ),
        cpp=lambda use: f"TCI<^dst, ^tmp, ^dst.element, {int(bool(use.attr('descending')))}>($dst, $start, $tmp)",
    ),
    tile_op(
        "ttri",
        "broadcast.triangle",
        _TRI,
        ins_outs(_TRI, "upperOrLower"),
        attrs=[Attr("upperOrLower", 0)],
        rules=(*_ALIKE, _NUMBERS, r.elements("diagonal", f"{r.INTS} i64 index"), r.attr_in("upperOrLower", (0, 1))),
        cpp="TTRI<^dst, @upperOrLower>($dst, $diagonal)",
    ),
    tile_op(
        "trandom",
        "broadcast.philox",
        _RANDOM,
        ins_outs(_RANDOM, "rounds"),
        attrs=[Attr("rounds", 10)],
        rules=(r.only_a5, *_ALIKE, r.elements(f"{' '.join(_WORDS)} dst", "i32"), r.attr_in("rounds", (7, 10))),
        cpp="PTOAS__TRANDOM<@rounds>($dst, $key0, $key1, $counter0, $counter1, $counter2, $counter3)",
    ),
)
