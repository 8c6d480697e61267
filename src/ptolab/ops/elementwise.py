"""Vector ops in which each element of the result comes from the same element of the inputs.

The element types and the use of scratch tiles follow pto-isa's `npu/a2a3` and `npu/a5` headers, and PTOAS's verifier.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from ptolab.ir import Value
from ptolab.ir import types as t
from ptolab.ops import rules as r
from ptolab.ops.definition import (
    SCALAR,
    TILE,
    Attr,
    Op,
    Operand,
    OpView,
    Rect,
    Rule,
    reads,
    reads_like_dst,
    takes,
    tile_op,
    updates,
    writes,
)
from ptolab.ops.extents import Need, Scratch, ceil_div, fixed, like_result
from ptolab.ops.overlap import Overlap, never, on_a3
from ptolab.traits import Dataflow

_SRC, _SRC0, _SRC1, _SRC2 = map(reads_like_dst, ("src", "src0", "src1", "src2"))
_SCALAR, _DST = takes("src1"), writes()
_DATA = "src src0 src1 src2 dst"

_FLOATS = r.elements("dst", r.FLOATS)
_NUMBERS = r.elements("dst", f"i16 i32 {r.FLOATS}", a5="i8 bf16")
_QUOTIENTS = r.elements("dst", r.FLOATS, a5="i16 i32")
_REMAINDERS = r.elements("dst", "i32 f32", a5="i16 f16")
_MODULI = r.elements("dst", f"i16 i32 {r.FLOATS}", a5="bf16")
_BITS = r.elements("dst", r.INTS)
_SCALAR_BITS = r.elements("dst", "i8 i16", a5="i32")
_SELECTED = r.elements("dst", f"i16 i32 bf16 {r.FLOATS}", a5="i8")


def _same_element(use: OpView) -> Iterator[str]:
    """A scalar is left out: C++ converts it."""
    return r.same_element(" ".join(role for role, _, _ in r.tiles(use, _DATA.split())))(use)


def _has_two_sources(use: OpView) -> bool:
    """pto-isa checks the layout only where it must line up two sources."""
    return len(r.tiles(use, ("src0", "src1", "src2"))) > 1


_ALIKE = (r.in_space(_DATA), _same_element, r.when(_has_two_sources, r.layout(_DATA)))
_ROW_MAJOR = r.layout(_DATA)
_TYPED_SCALAR = r.same_element("dst src1")
_IN_STEP = Overlap()
_DATAFLOWS = {
    **dict.fromkeys(("mul", "bit_and", "bit_or", "shl", "shr"), Dataflow.PRODUCT),
    "masks.select": Dataflow.ROUTE,
}


def _row(
    name: str,
    compute: str,
    operands: Sequence[Operand | Scratch],
    *rules: Rule,
    precision: str = "",
    overlap: Overlap = _IN_STEP,
    shapes: Rule = r.same_valid(_DATA),  # noqa: B008
    cpp: str | Callable[[OpView], str] = "",
) -> Op:
    scratch = [operand for operand in operands if isinstance(operand, Scratch)]
    return tile_op(
        name,
        compute if "." in compute else f"elementwise.{compute}",
        [operand.operand if isinstance(operand, Scratch) else operand for operand in operands],
        attrs=[Attr("precisionType", "default", f"{precision}_precision")] if precision else [],
        rules=(*_ALIKE, shapes, *rules, *scratch, overlap),
        cpp=cpp,
        dataflow=Dataflow.OVERLAY if compute.startswith("partial.") else _DATAFLOWS.get(compute, Dataflow.ELEMENT),
    )


def _two_calls(first: str, second: str) -> Callable[[OpView], str]:
    """The second reads what the first wrote, which on A2/A3 takes a barrier. ptoas 0.80 leaves that out."""
    return lambda use: "\n".join([first, *["pipe_barrier(PIPE_V)"] * on_a3(use), second])


def _is_precise(use: OpView) -> bool:
    return str(use.attr("precisionType")) != "default"


def _rem_scratch(use: OpView) -> Need:
    """A row in whole repeats, a bit for each of its elements, a block, and an f32 copy of each integer source's row."""
    cols = use.tile("dst").cols
    padded, copies = r.round_up(cols, 64), 0 if use.element("dst").is_float else len(r.tiles(use, ("src0", "src1")))
    return 1, 4 * (padded + copies * cols) + r.round_up(padded // 8, r.BLOCK_BYTES) + r.BLOCK_BYTES


def _prelu_scratch(use: OpView) -> Need:
    """The mask of the signs, and one more row for the selection that follows."""
    rows, cols = use.valid("dst")
    return rows + 1, ceil_div(cols, 8)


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
    return (0, 0, 1, 1) if use.op.name == "pto.tcmps" else (0, 0, *use.valid("src0"))


def _compare(name: str, kinds: tuple[type[t.Type], ...], *rules: Rule) -> Op:
    mask = writes(extent=lambda use, tile: _mask_of("src0", use, tile))
    return tile_op(
        name,
        "masks.compare",
        [reads("src0"), reads("src1", _compared, kinds), mask],
        "ins($src0, $src1{cmpMode} : types) outs($dst : types)",
        attrs=[Attr("cmpMode", "eq", "cmp")],
        rules=(r.in_space(_DATA), *rules, r.same_valid("src0 dst", 0), _mask_fits("dst", "src0")),
        cpp=f"{name.upper()}($dst, $src0, $src1, @cmpMode)",
        dataflow=Dataflow.PACK,
    )


def _within_dst(use: OpView, tile: Value) -> Rect:
    (rows, cols), (most_rows, most_cols) = use.valid(tile), use.valid("dst")
    return 0, 0, min(rows, most_rows), min(cols, most_cols)


def _parts_fit(use: OpView) -> Iterator[str]:
    for role in ("src0", "src1"):
        yield from r.covers("dst", role)(use)
    if on_a3(use) and all(r.differ(use.known_valid(role), use.known_valid("dst")) for role in ("src0", "src1")):
        yield f"on A2/A3, src0 or src1 must have the valid shape of {r.named(use, 'dst')}"


def _partial(name: str, compute: str, operands: Sequence[Operand], *rules: Rule, cpp: str = "") -> Op:
    return _row(f"tpart{name}", f"partial.{compute}", operands, _NUMBERS, *rules, shapes=_parts_fit, cpp=cpp)


_PARTS = [reads(role, _within_dst) for role in ("src0", "src1", "idx0", "idx1")]
_PART_INDICES = (
    r.elements("idx0 idx1 dst_idx", "i16 i32"),
    r.same_element("idx0 idx1 dst_idx"),
    *map(r.same_valid, ("src0 idx0", "src1 idx1", "dst dst_idx")),
)

_POWER = (
    _ROW_MAJOR,
    _TYPED_SCALAR,
    r.elements("dst", f"{r.INTS} f32", a5="f16 bf16"),
    r.when(
        _is_precise,
        r.require(lambda use: use.target.is_a5, "precisionType=high_precision exists only on A5"),
        r.require(lambda use: use.element("dst").is_float, "precisionType=high_precision is only for floats"),
    ),
    r.when(
        "tmp",
        r.require(lambda use: use.element("dst").is_float, "a power of integers takes no tmp"),
        r.same_element("dst tmp"),
        r.layout("tmp"),
        r.same_valid("dst tmp"),
    ),
)
_RESULT_SCRATCH = Scratch(like_result)
_TMP_LIKE_DST = r.on_a3(r.same_element("dst tmp"), r.layout("tmp"))
_TMP_HAS_ROWS = r.on_a3(r.when("tmp", r.require(lambda use: use.valid("tmp")[0], "tmp must have a valid row")))
_PRELU_TMP = r.on_a3(
    r.when(
        "tmp",
        r.elements("tmp", "i8"),
        r.require(
            lambda use: use.valid("tmp")[1] * 8 >= (use.known_valid("dst")[1] or 0),
            "tmp must have a valid byte for every 8 valid columns of dst",
        ),
    )
)
_MASK = reads("mask", lambda use, tile: _mask_of("dst", use, tile))._replace(dataflow=Dataflow.MASK)
_SELECTS = (_SELECTED, _ROW_MAJOR, r.in_space("mask"), _mask_fits("mask", "dst"))

# A2/A3 builds these from several instructions, the first of which writes dst.
_COMPOSITE = Overlap("src src0 src1", on_a3)
# These are safe in place as pto-isa stands, but neither PTOAS nor PyPTO plans them so.
_CAUTIOUS = Overlap("src src0 src1", never)
_ARITHMETIC = {"add": "add", "sub": "sub", "mul": "mul", "max": "maximum", "min": "minimum"}
_SAME_COLUMNS = r.same_valid(_DATA, 1)

ROWS = (
    _row("tabs", "absolute", [_SRC, _DST], r.elements("dst", r.FLOATS, a5="si8 si16 si32"), _ROW_MAJOR),
    _row("tneg", "negate", [_SRC, _DST], _NUMBERS, r.on_a3(r.same_valid(_DATA)), shapes=_SAME_COLUMNS),
    _row("tnot", "invert", [_SRC, _DST], r.elements("dst", "i16", a5="i8 i32"), _ROW_MAJOR),
    _row("trelu", "relu", [_SRC, _DST], r.elements("dst", f"i32 {r.FLOATS}"), _ROW_MAJOR),
    *(_row(f"t{name}", name, [_SRC, _DST], _FLOATS, _ROW_MAJOR, precision=name) for name in ("exp", "log", "sqrt")),
    _row("trecip", "recip", [_SRC, _DST], _FLOATS, _ROW_MAJOR, precision="recip", overlap=_COMPOSITE),
    _row(
        "trsqrt",
        "rsqrt",
        [_SRC, _DST, fixed(r.BLOCK_BYTES)],
        _FLOATS,
        _ROW_MAJOR,
        r.when(_is_precise, r.require(lambda use: "tmp" in use, "precisionType=high_precision needs a tmp")),
        precision="rsqrt",
        overlap=_CAUTIOUS,
    ),
    *(_row(f"t{name}", compute, [_SRC0, _SRC1, _DST], _NUMBERS) for name, compute in _ARITHMETIC.items()),
    *(_row(f"t{name}s", compute, [_SRC0, _SCALAR, _DST], _NUMBERS) for name, compute in _ARITHMETIC.items()),
    _row(
        "taddrelu",
        "addrelu",
        [_SRC0, _SRC1, _DST],
        r.only_a3,
        r.elements("dst", f"i16 {r.FLOATS}"),
        cpp=_two_calls("TADD($dst, $src0, $src1)", "TMAXS($dst, $dst, 0)"),
    ),
    _row("tdiv", "div", [_SRC0, _SRC1, _DST], _QUOTIENTS, precision="div"),
    _row(  # The scalar may stand first or second, and the second operand is the divisor.
        "tdivs",
        "div",
        [reads_like_dst("src0", TILE + SCALAR), reads_like_dst("src1", TILE + SCALAR), _DST],
        r.require(lambda use: len(r.tiles(use, ("src0", "src1"))) == 1, "it takes one tile and one scalar"),
        r.elements("dst", f"i16 i32 {r.FLOATS}", a5="i8"),
        precision="div",
        overlap=_CAUTIOUS,
    ),
    _row("tfmod", "fmod", [_SRC0, _SRC1, _DST], _MODULI, precision="fmod", overlap=_COMPOSITE),
    _row("tfmods", "fmod", [_SRC0, _SCALAR, _DST], _MODULI, _ROW_MAJOR, _TYPED_SCALAR, overlap=_COMPOSITE),
    *(
        _row(
            name,
            "rem",
            [_SRC0, divisor, Scratch(_rem_scratch), _DST],
            _REMAINDERS,
            _ROW_MAJOR,
            _TYPED_SCALAR,
            _TMP_LIKE_DST,
            _TMP_HAS_ROWS,
            precision=precision,
            overlap=_CAUTIOUS,
        )
        for name, divisor, precision in (("trem", _SRC1, "rem"), ("trems", _SCALAR, ""))
    ),
    *(
        _row(name, "power", [_SRC0, exponent, _DST, _RESULT_SCRATCH], *_POWER, precision="pow", overlap=_CAUTIOUS)
        for name, exponent in (("tpow", _SRC1), ("tpows", _SCALAR))
    ),
    *(_row(f"t{name}", f"bit_{name}", [_SRC0, _SRC1, _DST], _BITS) for name in ("and", "or")),
    *(
        _row(f"t{name}s", f"bit_{name}", [_SRC0, _SCALAR, _DST], _SCALAR_BITS, _ROW_MAJOR, overlap=_COMPOSITE)
        for name in ("and", "or")
    ),
    *(
        _row(
            name, "bit_xor", [_SRC0, other, _RESULT_SCRATCH, _DST], _BITS, _ROW_MAJOR, _TMP_LIKE_DST, overlap=_COMPOSITE
        )
        for name, other in (("txor", _SRC1), ("txors", _SCALAR))
    ),
    *(
        _row(f"t{name}{suffix}", name, [_SRC0, count, _DST], _BITS)
        for name in ("shl", "shr")
        for suffix, count in (("", _SRC1), ("s", _SCALAR))
    ),
    _row("tprelu", "prelu", [_SRC0, _SRC1, Scratch(_prelu_scratch), _DST], _FLOATS, _PRELU_TMP, overlap=_COMPOSITE),
    _row("tlrelu", "prelu", [_SRC0, _SCALAR, _DST], _FLOATS),
    tile_op(
        "taxpy",
        "elementwise.axpy",
        [_SRC, takes("scalar"), updates()],
        rules=(
            r.in_space(_DATA),
            r.layout(_DATA),
            r.same_valid(_DATA),
            r.elements("src dst", r.FLOATS, a5="bf16"),
            r.same_element("src scalar"),
            r.when(lambda use: (use.element("src").name, use.element("dst")) != ("f16", t.F32), _same_element),
        ),
        dataflow=Dataflow.ELEMENT,
    ),
    *(
        _row(
            f"t{name}{suffix}c",
            f"{name}c",
            [_SRC0, second, _SRC2, _DST],
            _NUMBERS,
            overlap=Overlap("src2"),
            cpp=_two_calls(f"T{name.upper()}{suffix.upper()}($dst, $src0, $src1)", "TADD($dst, $dst, $src2)"),
        )
        for name in ("add", "sub")
        for suffix, second in (("", _SRC1), ("s", _SCALAR))
    ),
    *(_partial(name, compute, [*_PARTS[:2], _DST]) for name, compute in _ARITHMETIC.items() if name != "sub"),
    *(
        _partial(
            name,
            name,
            [*_PARTS, _DST, writes("dst_idx")],
            *_PART_INDICES,
            cpp=f"TPART{name.upper()}($dst, $src0, $src1, $dst_idx, $idx0, $idx1)",
        )
        for name in ("argmax", "argmin")
    ),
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
        _row(
            name,
            "masks.select",
            [_MASK, _SRC0, _SRC1, Scratch(lambda use: (1, 32 // use.element("dst").size)), _DST],
            *_SELECTS,
            r.elements("mask", "i8"),
            overlap=Overlap("mask"),
            shapes=r.when(never),
        )
        for name in ("tsel", "tpartsel")
    ),
    _row(
        "tsels",
        "masks.select",
        [_MASK, _SRC0, Scratch(lambda use: (1, use.element("dst").size)), _SCALAR, _DST],
        *_SELECTS,
        overlap=Overlap("mask"),
    ),
)
