"""Vector ops that compare tiles into a mask of bits, and those that select by one."""

from __future__ import annotations

from collections.abc import Iterator

from ptolab.ir import Value
from ptolab.ir import types as t
from ptolab.ops import library as lib
from ptolab.ops import rules as r
from ptolab.ops.definition import (
    SCALAR,
    TILE,
    Attr,
    Breach,
    InnerSync,
    Op,
    OpView,
    Rect,
    Rule,
    RunView,
    reads,
    tile_op,
    writes,
)
from ptolab.ops.elementwise_rules import (
    DATA,
    DST,
    ROW_MAJOR,
    SCALAR_SRC,
    SRC0,
    SRC1,
    elementwise_op,
    takes_on_a5,
)
from ptolab.ops.extents import ceil_div
from ptolab.ops.library import a3_sync, is_a3, must_build
from ptolab.ops.overlap import Overlap, never
from ptolab.ops.scratch import Scratch, one_row_of, vec_tile
from ptolab.traits import Dataflow


def _mask_of(role: str, use: OpView, tile: Value) -> Rect:
    rows, cols = use.valid(role)
    return 0, 0, rows, ceil_div(cols, use.element(tile).size * 8)


def _mask_fits(role: str, data: str) -> Rule:
    def rule(use: OpView) -> Iterator[str]:
        (rows, cols), tile = use.known_valid(data), use.tile(role)
        if (rows or 0) > tile.rows or (cols or 0) > tile.cols * tile.element.size * 8:
            yield f"{r.named(use, role)} is too small for a bit for each element of {r.named(use, data)}"

    return rule


def _compared(use: OpView, tile: Value) -> Rect:
    """`tcmps` may take its scalar from the first element of a tile."""
    return (0, 0, 1, 1) if _has_scalar_in_tile(use) else (0, 0, *use.valid("src0"))


def _ordered_integers(use: RunView) -> Iterator[Breach]:
    mode = use.attr("cmpMode")
    if is_a3(use) and r.is_one_of(use.element("src0"), "i32") and mode not in ("eq", "ne"):
        yield Breach(
            f"A2/A3 cannot compare i32 values with {mode}",
            why=f"it tests them for equality, whatever the mode ({lib.header(use, 'TCmp')})",
            help="convert both sides to f32, which is exact up to 2**24, or test tmax(a, b) for equality with a or b",
        )


def _has_scalar_in_tile(use: OpView) -> bool:
    return use.op.name == "pto.tcmps" and isinstance(use.operand("src1").type, t.Tile)


def _compare(name: str, kinds: tuple[type[t.Type], ...], *rules: Rule) -> Op:
    mask = writes(extent=lambda use, tile: _mask_of("src0", use, tile))
    return tile_op(
        name,
        "masks.compare",
        [reads("src0"), lib.by_element(reads("src1", _compared, kinds), _has_scalar_in_tile), mask],
        "ins($src0, $src1{cmpMode} : types) outs($dst : types)",
        attrs=[Attr("cmpMode", "eq", "cmp")],
        rules=(
            r.in_space(DATA),
            *rules,
            r.same_valid("src0 dst", 0),
            _mask_fits("dst", "src0"),
            Overlap("src0 src1", never),
        ),
        limits=(must_build("TCmps", r.on_a3(r.elements("src0", f"i16 si32 {r.FLOATS}"))), _ordered_integers),
        inner_sync=a3_sync(InnerSync(before=(lib.V_TO_S, lib.MTE2_TO_S)), _has_scalar_in_tile),
        cpp=f"{name.upper()}($dst, $src0, $src1, @cmpMode)",
        dataflow=Dataflow.PACK,
        instruction="vcmp",
    )


_SELECTED = r.elements("dst", f"i16 i32 bf16 {r.FLOATS}", a5="i8")
_SELECT_SCRATCH = Scratch(  # the address of a row of the mask
    lambda use: (1, 32 // use.element("dst").size), lambda use: vec_tile(1, 16, t.I32), apart="mask src0 src1 dst"
)
_SELECTS_SCRATCH = Scratch(lambda use: (1, use.element("dst").size), one_row_of("src0"), apart="mask src0")
_MASK = reads("mask", lambda use, tile: _mask_of("dst", use, tile))._replace(dataflow=Dataflow.MASK)
_SELECTS = (_SELECTED, ROW_MAJOR, r.in_space("mask"), _mask_fits("mask", "dst"))

ROWS = (
    _compare(
        "tcmp",
        TILE,
        r.elements("src0", f"i32 {r.FLOATS}", a5="i8 i16 bf16"),
        r.elements("dst", "i8"),
        r.same_element("src0 src1"),
        r.same_valid("src0 src1"),
    ),
    _compare("tcmps", TILE + SCALAR, r.elements("src0", f"i16 i32 {r.FLOATS}", a5="i8 bf16")),
    *(
        elementwise_op(
            name,
            "masks.select",
            [_MASK, SRC0, SRC1, _SELECT_SCRATCH, DST],
            *_SELECTS,
            r.elements("mask", "i8"),
            instruction="vsel",
            overlap=Overlap("mask"),
            shapes=r.when(never),
        )
        for name in ("tsel", "tpartsel")
    ),
    elementwise_op(
        "tsels",
        "masks.select",
        [_MASK, SRC0, _SELECTS_SCRATCH, SCALAR_SRC, DST],
        *_SELECTS,
        instruction="vsel",
        overlap=Overlap("mask"),
        limits=[takes_on_a5("TSels", f"{r.INTS} {r.FLOATS}")],
        inner_sync=a3_sync(InnerSync(before=(lib.S_TO_V,))),
    ),
)
