"""Vector ops in which each element of the result comes from the same element of the inputs.

The element types and the use of scratch tiles follow pto-isa's `npu/a2a3` and `npu/a5` headers, and PTOAS's verifier.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from ptolab.ir import Value
from ptolab.ir import types as t
from ptolab.ops import library as lib
from ptolab.ops import rules as r
from ptolab.ops.definition import (
    SCALAR,
    TILE,
    Attr,
    Breach,
    Effect,
    InnerSync,
    Limit,
    Op,
    Operand,
    OpView,
    Rect,
    Rule,
    RunView,
    SideEffect,
    like_dst,
    reads,
    reads_like_dst,
    takes,
    tile_op,
    updates,
    writes,
)
from ptolab.ops.extents import NOTHING, ceil_div
from ptolab.ops.library import ENDS_IN_BARRIER, SCALAR_FINISH, SCALAR_LOOP, a3_sync, is_a3, must_build
from ptolab.ops.overlap import Overlap, never, share_bytes
from ptolab.ops.scratch import Need, Scratch, one_row_of, shaped_like, vec_tile
from ptolab.target import REPEAT_BYTES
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


def _takes_on_a5(source: str, names: str) -> Limit:
    return must_build(source, r.on_a5(r.elements("dst", names)))


def _tall_enough(use: RunView) -> Iterator[Breach]:
    """With one source, A2/A3 steps from row to row in one instruction. Its fallback for a long pitch has a gap."""
    sources = r.tiles(use, ("src", "src0", "src1"))
    if use.target.is_a5 or len(sources) != 1:
        return
    role, (rows, cols), (height, width) = sources[0][0], use.valid("dst"), use.allocated_shape("dst")
    per_repeat = REPEAT_BYTES // use.element("dst").size
    falls_back = min(rows, use.tile(role).rows) > 1 and lib.blocks_per_row(use, role) > lib.MAX_FIELD
    if falls_back and max(width // per_repeat, 1) < height <= per_repeat < cols:
        yield Breach(
            f"the rows of {r.named(use, role)} lie more than {lib.MAX_FIELD * r.BLOCK_BYTES} bytes apart, "
            f"so A2/A3 computes at most {per_repeat} of the {cols} columns",
            why=f"it skips the whole repeats of a dst of up to {per_repeat} rows ({lib.header(use, 'TBinSOp')})",
            help="work on one row at a time, or copy the window to a tile of its own first",
        )


def _row(
    name: str,
    compute: str,
    operands: Sequence[Operand | Scratch],
    *rules: Rule,
    precision: str = "",
    overlap: Overlap = _IN_STEP,
    shapes: Rule = r.same_valid(_DATA),  # noqa: B008
    limits: Sequence[Limit] = (),
    inner_sync: Callable[[OpView], InnerSync | None] | None = None,
    cpp: str | Callable[[OpView], str] = "",
) -> Op:
    scratch = [operand for operand in operands if isinstance(operand, Scratch)]
    return tile_op(
        name,
        compute if "." in compute else f"elementwise.{compute}",
        [operand.operand if isinstance(operand, Scratch) else operand for operand in operands],
        attrs=[Attr("precisionType", "default", f"{precision}_precision")] if precision else [],
        rules=(*_ALIKE, shapes, *rules, *scratch, overlap),
        limits=limits,
        inner_sync=inner_sync,
        cpp=cpp,
        dataflow=Dataflow.OVERLAY if compute.startswith("partial.") else _DATAFLOWS.get(compute, Dataflow.ELEMENT),
    )


def _two_calls(first: str, second: str) -> Callable[[OpView], str]:
    """The second reads what the first wrote, which on A2/A3 takes a barrier. ptoas 0.80 leaves that out."""
    return lambda use: f"{first}\npipe_barrier(PIPE_V)\n{second}" if is_a3(use) else f"{first}\n{second}"


def _is_precise(use: OpView) -> bool:
    return str(use.attr("precisionType")) != "default"


def _is_integer(use: OpView) -> bool:
    return not use.element("dst").is_float


def _is_scalar_loop(use: OpView) -> bool:
    return is_a3(use) and _is_integer(use)


def _converted_in_place(operand: Operand) -> Operand:
    """A2/A3 turns an integer source into f32 where it lies, and then back (pto-isa `TRem.hpp`)."""

    def extent(use: OpView, tile: Value) -> Rect:
        return like_dst(use, tile) if is_a3(use) and _is_integer(use) else NOTHING

    return operand._replace(side_effect=SideEffect(Effect.UPDATE, extent))


def _like_result(use: OpView) -> Need:
    rows, cols = use.valid("dst")
    return rows, cols * use.element("dst").size


def _divs_sync(use: OpView) -> InnerSync | None:
    """Integers are divided by the scalar unit (pto-isa `TDivS.hpp`)."""
    if not (_is_integer(use) and use.target.uses_pto_isa):
        return None
    return SCALAR_LOOP if is_a3(use) else InnerSync(before=(lib.V_TO_S,))


def _divides_scalar(use: OpView) -> bool:
    """A2/A3 first fills dst with the scalar, and then divides it by the source."""
    return is_a3(use) and not _is_integer(use) and isinstance(use.operand("src0").type, t.Scalar)


def _power_sync(use: OpView) -> InnerSync | None:
    """The scalar unit does all the work for integers, and mends the special cases of floats (pto-isa `TPow.hpp`)."""
    return (SCALAR_LOOP if _is_integer(use) else SCALAR_FINISH) if is_a3(use) else None


def _power_tile(use: OpView) -> t.Tile | None:
    """A5's call takes a tile for integers too. The IR has no room for one, so only the C++ gets it."""
    return None if _is_scalar_loop(use) else shaped_like("dst")(use)


def _rem_scratch(use: OpView) -> Need:
    """A row in whole repeats, a bit for each of its elements, a block, and an f32 copy of each integer source's row."""
    cols = use.tile("dst").cols
    padded, copies = r.round_up(cols, 64), 0 if use.element("dst").is_float else len(r.tiles(use, ("src0", "src1")))
    return 1, 4 * (padded + copies * cols) + r.round_up(padded // 8, r.BLOCK_BYTES) + r.BLOCK_BYTES


def _prelu_scratch(use: OpView) -> Need:
    """The mask of the signs, and one more row for the selection that follows."""
    rows, cols = use.valid("dst")
    return rows + 1, ceil_div(cols, 8)


def _prelu_tile(use: OpView) -> t.Tile:
    rows, size = _prelu_scratch(use)
    tile = vec_tile(rows, size, t.Scalar("ui8"))
    return replace(tile, valid=(rows - 1, tile.valid[1]))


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
            r.in_space(_DATA),
            *rules,
            r.same_valid("src0 dst", 0),
            _mask_fits("dst", "src0"),
            Overlap("src0 src1", never),
        ),
        limits=(must_build("TCmps", r.on_a3(r.elements("src0", f"i16 si32 {r.FLOATS}"))), _ordered_integers),
        inner_sync=a3_sync(InnerSync(before=(lib.V_TO_S, lib.MTE2_TO_S)), _has_scalar_in_tile),
        cpp=f"{name.upper()}($dst, $src0, $src1, @cmpMode)",
        dataflow=Dataflow.PACK,
    )


def _within_dst(use: OpView, tile: Value) -> Rect:
    (rows, cols), (most_rows, most_cols) = use.valid(tile), use.valid("dst")
    return 0, 0, min(rows, most_rows), min(cols, most_cols)


def _parts_fit(use: OpView) -> Iterator[str]:
    for role in ("src0", "src1"):
        yield from r.covers("dst", role)(use)
    if is_a3(use) and all(r.differ(use.known_valid(role), use.known_valid("dst")) for role in ("src0", "src1")):
        yield f"on A2/A3, src0 or src1 must have the valid shape of {r.named(use, 'dst')}"


def _is_copied_first(use: OpView) -> bool:
    """If one source is narrower, A2/A3 copies the other into dst, and then combines (pto-isa `TPartOp.hpp`)."""
    return is_a3(use) and r.differ(use.known_valid("src0")[1:], use.known_valid("src1")[1:])


def _narrower_survives(use: RunView) -> Iterator[Breach]:
    narrower = min(("src0", "src1"), key=lambda role: use.valid(role)[1])
    if _is_copied_first(use) and share_bytes(use, "dst", narrower, use.operand(narrower)):
        yield Breach(
            f"{r.named(use, 'dst')} lies over {r.named(use, narrower)}, the narrower source",
            why=f"A2/A3 first copies the wider one into dst ({lib.header(use, 'TPartOp')})",
        )


def _has_one_source_somewhere(use: OpView) -> bool:
    return use.valid("src0") != use.valid("src1")


def _partial(name: str, compute: str, operands: Sequence[Operand], *rules: Rule, types: Limit, cpp: str = "") -> Op:
    return _row(
        f"tpart{name}",
        f"partial.{compute}",
        operands,
        _NUMBERS,
        *rules,
        shapes=_parts_fit,
        overlap=Overlap("src0 src1", never),
        limits=(types, _narrower_survives),
        cpp=cpp,
    )


_PART_DST = lib.in_whole_units(_DST, test=_has_one_source_somewhere)
_PARTS = [reads(role, _within_dst) for role in ("src0", "src1", "idx0", "idx1")]
_PART_INDICES = (
    r.elements("idx0 idx1 dst_idx", "i16 i32"),
    r.same_element("idx0 idx1 dst_idx"),
    *map(r.same_valid, ("src0 idx0", "src1 idx1", "dst dst_idx")),
)
_PART_ARG_TYPES = must_build(
    "TPartArgOp", _FLOATS, r.when(lambda use: use.element("dst") == t.F32, r.elements("dst_idx", "i32"))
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
_POWER_SCRATCH = Scratch(
    lambda use: _like_result(use) if is_a3(use) else (0, 0),
    _power_tile,
    apart="src0 src1 dst",
    on_a5=lambda use: not _is_integer(use),  # A5 leaves it alone, but ptoas wants it in the IR
)
_POWER_BUILDS = must_build(
    "TPow",
    r.when(_is_scalar_loop, r.require(lambda use: "tmp" in use, "on A2/A3 only f32 can be raised to a power")),
)
_XOR_SCRATCH = Scratch(_like_result, shaped_like("dst"), apart="src0 src1 dst")
_REM_SCRATCH = Scratch(_rem_scratch, one_row_of("dst"), apart="src0 src1 dst")
_PRELU_SCRATCH = Scratch(_prelu_scratch, _prelu_tile, apart="src0 dst")
_RSQRT_SCRATCH = Scratch(lambda use: (1, r.BLOCK_BYTES), apart="src dst")  # a block of ones
_SELECT_SCRATCH = Scratch(  # the address of a row of the mask
    lambda use: (1, 32 // use.element("dst").size), lambda use: vec_tile(1, 16, t.I32), apart="mask src0 src1 dst"
)
_SELECTS_SCRATCH = Scratch(lambda use: (1, use.element("dst").size), one_row_of("src0"), apart="mask src0")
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
_COMPOSITE = Overlap("src src0 src1", is_a3)
_ARITHMETIC = {"add": "add", "sub": "sub", "mul": "mul", "max": "maximum", "min": "minimum"}
_SAME_COLUMNS = r.same_valid(_DATA, 1)
_BITWISE_DST = lib.in_whole_units(_DST, 2)  # A2/A3 takes 8-bit elements in pairs
_WIDE_NUMBERS = f"i16 i32 bf16 {r.FLOATS}"


def _unary(name: str, compute: str, *rules: Rule, precision: str = "") -> Op:
    return _row(f"t{name}", compute, [_SRC, _DST], *rules, _ROW_MAJOR, precision=precision, limits=[_tall_enough])


def _arithmetic(name: str) -> Iterator[Op]:
    source = f"T{name.title()}"
    types = [lib.signed_on_a3(source), *([_takes_on_a5(source, _WIDE_NUMBERS)] if name == "mul" else [])]
    yield _row(f"t{name}", _ARITHMETIC[name], [_SRC0, _SRC1, _DST], _NUMBERS, limits=types)
    compute = "subs" if name == "sub" else _ARITHMETIC[name]
    yield _row(f"t{name}s", compute, [_SRC0, _SCALAR, _DST], _NUMBERS, limits=[*types, _tall_enough])


ROWS = (
    _unary("abs", "absolute", r.elements("dst", r.FLOATS, a5="si8 si16 si32")),
    _row(
        "tneg",
        "negate",
        [_SRC, _DST],
        _NUMBERS,
        r.on_a3(r.same_valid(_DATA)),
        shapes=_SAME_COLUMNS,
        limits=[lib.signed_on_a3("TUnaryOp"), _tall_enough],
    ),
    _unary("not", "invert", r.elements("dst", "i16", a5="i8 i32")),
    _row(
        "trelu",
        "relu",
        [_SRC, _DST],
        r.elements("dst", f"i32 {r.FLOATS}"),
        _ROW_MAJOR,
        limits=[must_build("TUnaryOp", r.elements("dst", f"si32 {r.FLOATS}")), _tall_enough],
    ),
    *(_unary(name, name, _FLOATS, precision=name) for name in ("exp", "log", "sqrt")),
    _row(
        "trecip",
        "recip",
        [_SRC, _DST],
        _FLOATS,
        _ROW_MAJOR,
        precision="recip",
        overlap=_COMPOSITE,
        limits=[_tall_enough],
    ),
    _row(
        "trsqrt",
        "rsqrt",
        [_SRC, _DST, _RSQRT_SCRATCH],
        _FLOATS,
        _ROW_MAJOR,
        r.when(_is_precise, r.require(lambda use: "tmp" in use, "precisionType=high_precision needs a tmp")),
        precision="rsqrt",
        overlap=Overlap("src", never),  # it is safe in place, but neither PTOAS nor PyPTO plans it so
    ),
    *(op for name in _ARITHMETIC for op in _arithmetic(name)),
    _row(
        "taddrelu",
        "addrelu",
        [_SRC0, _SRC1, _DST],
        r.only_a3,
        r.elements("dst", f"i16 {r.FLOATS}"),
        limits=[lib.signed_on_a3("TAdd")],
        cpp=_two_calls("TADD($dst, $src0, $src1)", "TMAXS($dst, $dst, 0)"),
    ),
    _row("tdiv", "div", [_SRC0, _SRC1, _DST], _QUOTIENTS, precision="div"),
    _row(  # The scalar may stand first or second, and the second operand is the divisor.
        "tdivs",
        "divs",
        [
            lib.by_element(operand, _is_scalar_loop)
            for operand in (reads_like_dst("src0", TILE + SCALAR), reads_like_dst("src1", TILE + SCALAR), _DST)
        ],
        r.require(lambda use: len(r.tiles(use, ("src0", "src1"))) == 1, "it takes one tile and one scalar"),
        r.elements("dst", f"i16 i32 {r.FLOATS}", a5="i8"),
        precision="div",
        overlap=Overlap("src0 src1", _divides_scalar),
        limits=[lib.signed_on_a3("TDivS"), _takes_on_a5("TDivS", f"i16 i32 {r.FLOATS}")],
        inner_sync=_divs_sync,
    ),
    *(
        _row(
            name,
            "fmod",
            [_SRC0, divisor, _DST],
            _MODULI,
            _ROW_MAJOR,
            _TYPED_SCALAR,
            precision=precision,
            overlap=_COMPOSITE,
            limits=[
                must_build("TFmod", r.on_a3(r.elements("dst", "f32"))),
                _takes_on_a5("TFMod", f"i16 i32 {r.FLOATS}"),
            ],
            inner_sync=a3_sync(ENDS_IN_BARRIER),
        )
        for name, divisor, precision in (("tfmod", _SRC1, "fmod"), ("tfmods", _SCALAR, ""))
    ),
    *(
        _row(
            name,
            "rem",
            [_converted_in_place(_SRC0), divisor, _REM_SCRATCH, _DST],
            _REMAINDERS,
            _ROW_MAJOR,
            _TYPED_SCALAR,
            _TMP_LIKE_DST,
            _TMP_HAS_ROWS,
            precision=precision,
            overlap=_COMPOSITE,
            limits=[must_build("TRem", r.on_a3(r.elements("dst", "si32 f32")))],
            inner_sync=a3_sync(ENDS_IN_BARRIER),
        )
        for name, divisor, precision in (("trem", _converted_in_place(_SRC1), "rem"), ("trems", _SCALAR, ""))
    ),
    *(
        _row(
            name,
            "power",
            [_SRC0, exponent, _DST, _POWER_SCRATCH],
            *_POWER,
            precision="pow",
            overlap=Overlap("src0 src1", lambda use: is_a3(use) and not _is_integer(use)),
            limits=[_POWER_BUILDS],
            inner_sync=_power_sync,
        )
        for name, exponent in (("tpow", _SRC1), ("tpows", _SCALAR))
    ),
    *(_row(f"t{name}", f"bit_{name}", [_SRC0, _SRC1, _BITWISE_DST], _BITS) for name in ("and", "or")),
    *(
        _row(f"t{name}s", f"bit_{name}", [_SRC0, _SCALAR, _BITWISE_DST], _SCALAR_BITS, _ROW_MAJOR, overlap=_COMPOSITE)
        for name in ("and", "or")
    ),
    *(
        _row(
            name,
            "bit_xor",
            [_SRC0, other, _XOR_SCRATCH, _BITWISE_DST],
            _BITS,
            _ROW_MAJOR,
            _TMP_LIKE_DST,
            overlap=_COMPOSITE,
        )
        for name, other in (("txor", _SRC1), ("txors", _SCALAR))
    ),
    *(
        _row(
            f"t{name}",
            name,
            [lib.by_element(operand, is_a3) for operand in (_SRC0, _SRC1, _DST)],
            _BITS,
            inner_sync=a3_sync(SCALAR_LOOP),
        )
        for name in ("shl", "shr")
    ),
    *(
        _row(
            f"t{name}s",
            name,
            [_SRC0, _SCALAR, _DST],
            _BITS,
            limits=[must_build("TBitwiseSOp", r.on_a3(r.elements("dst", "i16 i32"))), _tall_enough],
        )
        for name in ("shl", "shr")
    ),
    _row(
        "tprelu",
        "prelu",
        [_SRC0, _SRC1, _PRELU_SCRATCH, _DST],
        _FLOATS,
        _PRELU_TMP,
        overlap=Overlap("src0", is_a3),
        limits=[must_build("TPrelu", r.on_a3(r.elements("tmp", "ui8")))],
    ),
    _row("tlrelu", "prelu", [_SRC0, _SCALAR, _DST], _FLOATS, limits=[_tall_enough]),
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
            Overlap("src", never),
        ),
        limits=[_takes_on_a5("TAxpy", r.FLOATS)],
        dataflow=Dataflow.ELEMENT,
    ),
    *(
        _row(
            f"t{name}{suffix}c",
            f"{name}c",
            [_SRC0, second, _SRC2, _DST],
            _NUMBERS,
            overlap=Overlap("src2"),
            limits=[lib.signed_on_a3("TAdd")],
            cpp=_two_calls(f"T{name.upper()}{suffix.upper()}($dst, $src0, $src1)", "TADD($dst, $dst, $src2)"),
        )
        for name in ("add", "sub")
        for suffix, second in (("", _SRC1), ("s", _SCALAR))
    ),
    *(
        _partial(name, compute, [*_PARTS[:2], _PART_DST], types=lib.signed_on_a3(f"TPart{name.title()}"))
        for name, compute in _ARITHMETIC.items()
        if name != "sub"
    ),
    *(
        _partial(
            name,
            name,
            [*_PARTS, _PART_DST, lib.in_whole_units(writes("dst_idx"), test=_has_one_source_somewhere)],
            *_PART_INDICES,
            types=_PART_ARG_TYPES,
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
            [_MASK, _SRC0, _SRC1, _SELECT_SCRATCH, _DST],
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
        [_MASK, _SRC0, _SELECTS_SCRATCH, _SCALAR, _DST],
        *_SELECTS,
        overlap=Overlap("mask"),
        limits=[_takes_on_a5("TSels", f"{r.INTS} {r.FLOATS}")],
        inner_sync=a3_sync(InnerSync(before=(lib.S_TO_V,))),
    ),
)
