"""Vector ops in which each element of the result comes from the same element of the inputs.

The element types and the use of scratch tiles follow pto-isa's `npu/a2a3` and `npu/a5` headers, and PTOAS's verifier.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

from ptolab.ir import Value
from ptolab.ir import types as t
from ptolab.ops import library as lib
from ptolab.ops import masks, partial
from ptolab.ops import rules as r
from ptolab.ops.definition import (
    SCALAR,
    TILE,
    Effect,
    InnerSync,
    Op,
    Operand,
    OpView,
    Rect,
    Rule,
    SideEffect,
    like_dst,
    reads_like_dst,
    takes,
    tile_op,
    updates,
)
from ptolab.ops.elementwise_rules import (
    ARITHMETIC,
    DATA,
    DST,
    FLOATS_ONLY,
    NUMBERS,
    ONE_SOURCE,
    ROW_MAJOR,
    SCALAR_SRC,
    SRC,
    SRC0,
    SRC1,
    SRC2,
    TYPED_SCALAR,
    elementwise_op,
    needs_equal_valid_shapes,
    reaches_all_columns,
    same_tile_element,
    takes_on_a5,
)
from ptolab.ops.extents import NOTHING, ceil_div
from ptolab.ops.library import ENDS_IN_BARRIER, SCALAR_FINISH, SCALAR_LOOP, a3_sync, is_a3, must_build
from ptolab.ops.overlap import Overlap, never
from ptolab.ops.scratch import Need, Scratch, one_row_of, shaped_like, vec_tile
from ptolab.traits import Dataflow

_QUOTIENTS = r.elements("dst", r.FLOATS, a5="i16 i32")
_REMAINDERS = r.elements("dst", "i32 f32", a5="i16 f16")
_MODULI = r.elements("dst", f"i16 i32 {r.FLOATS}", a5="bf16")
_BITS = r.elements("dst", r.INTS)
_SCALAR_BITS = r.elements("dst", "i8 i16", a5="i32")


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


_POWER = (
    ROW_MAJOR,
    TYPED_SCALAR,
    r.elements("dst", f"{r.INTS} f32", a5="f16 bf16"),
    r.when(
        _is_precise,
        r.require(lambda use: use.target.is_a5, "precisionType=high_precision exists only on A5"),
        r.require(lambda use: use.element("dst").is_float, "precisionType=high_precision is only for floats"),
    ),
    r.when(
        "tmp",
        r.ptoas_only(r.require(lambda use: use.element("dst").is_float, "a power of integers takes no tmp")),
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

# A2/A3 builds these from several instructions, the first of which writes dst.
_COMPOSITE = Overlap("src src0 src1", is_a3)
_SAME_COLUMNS = r.same_valid(DATA, 1)
_BITWISE_DST = lib.in_whole_units(DST, 2)  # A2/A3 takes 8-bit elements in pairs
_WIDE_NUMBERS = f"i16 i32 bf16 {r.FLOATS}"


def _unary(name: str, compute: str, instruction: str, *rules: Rule, precision: str = "") -> Op:
    return elementwise_op(
        f"t{name}",
        compute,
        [SRC, DST],
        *rules,
        ROW_MAJOR,
        precision=precision,
        instruction=instruction,
        limits=[reaches_all_columns],
    )


def _arithmetic(name: str) -> Iterator[Op]:
    source = f"T{name.title()}"
    types = [lib.signed_on_a3(source), *([takes_on_a5(source, _WIDE_NUMBERS)] if name == "mul" else [])]
    yield elementwise_op(f"t{name}", ARITHMETIC[name], [SRC0, SRC1, DST], NUMBERS, instruction=f"v{name}", limits=types)
    compute = "subs" if name == "sub" else ARITHMETIC[name]
    shapes = [] if name in ("mul", "max") else [needs_equal_valid_shapes]
    yield elementwise_op(
        f"t{name}s",
        compute,
        [SRC0, SCALAR_SRC, DST],
        NUMBERS,
        instruction=f"v{name}s",
        limits=[*types, *shapes, *ONE_SOURCE],
    )


ROWS = (
    _unary("abs", "absolute", "vabs", r.elements("dst", r.FLOATS, a5="si8 si16 si32")),
    elementwise_op(
        "tneg",
        "negate",
        [SRC, DST],
        NUMBERS,
        r.on_a3(r.same_valid(DATA)),
        instruction="vmuls",
        shapes=_SAME_COLUMNS,
        limits=[lib.signed_on_a3("TUnaryOp"), *ONE_SOURCE],
    ),
    _unary("not", "invert", "vnot", r.ptoas_only(r.elements("dst", "i16", a5="i8 i32"))),
    elementwise_op(
        "trelu",
        "relu",
        [SRC, DST],
        r.elements("dst", f"i32 {r.FLOATS}"),
        ROW_MAJOR,
        instruction="vrelu",
        limits=[must_build("TUnaryOp", r.elements("dst", f"si32 {r.FLOATS}")), reaches_all_columns],
    ),
    *(
        _unary(name, name, instruction, FLOATS_ONLY, precision=name)
        for name, instruction in (("exp", "vexp"), ("log", "vln"), ("sqrt", "vsqrt"))
    ),
    elementwise_op(
        "trecip",
        "recip",
        [SRC, DST],
        FLOATS_ONLY,
        ROW_MAJOR,
        precision="recip",
        instruction="vdiv",
        overlap=_COMPOSITE,
        limits=[needs_equal_valid_shapes, reaches_all_columns],
    ),
    elementwise_op(
        "trsqrt",
        "rsqrt",
        [SRC, DST, _RSQRT_SCRATCH],
        FLOATS_ONLY,
        ROW_MAJOR,
        r.when(_is_precise, r.require(lambda use: "tmp" in use, "precisionType=high_precision needs a tmp")),
        precision="rsqrt",
        instruction="vrsqrt",
        overlap=Overlap("src", never),  # it is safe in place, but neither PTOAS nor PyPTO plans it so
    ),
    *(op for name in ARITHMETIC for op in _arithmetic(name)),
    elementwise_op(
        "taddrelu",
        "addrelu",
        [SRC0, SRC1, DST],
        r.only_a3,
        r.elements("dst", f"i16 {r.FLOATS}"),
        limits=[lib.signed_on_a3("TAdd")],
        cpp=_two_calls("TADD($dst, $src0, $src1)", "TMAXS($dst, $dst, 0)"),
    ),
    elementwise_op("tdiv", "div", [SRC0, SRC1, DST], _QUOTIENTS, precision="div", instruction="vdiv"),
    elementwise_op(  # The scalar may stand first or second, and the second operand is the divisor.
        "tdivs",
        "divs",
        [
            lib.by_element(operand, _is_scalar_loop)
            for operand in (reads_like_dst("src0", TILE + SCALAR), reads_like_dst("src1", TILE + SCALAR), DST)
        ],
        r.require(lambda use: len(r.tiles(use, ("src0", "src1"))) == 1, "it takes one tile and one scalar"),
        r.elements("dst", f"i16 i32 {r.FLOATS}", a5="i8"),
        precision="div",
        overlap=Overlap("src0 src1", _divides_scalar),
        limits=[
            lib.signed_on_a3("TDivS"),
            takes_on_a5("TDivS", f"i16 i32 {r.FLOATS}"),
            needs_equal_valid_shapes,
            *ONE_SOURCE,
        ],
        inner_sync=_divs_sync,
    ),
    *(
        elementwise_op(
            name,
            "fmod",
            [SRC0, divisor, DST],
            _MODULI,
            ROW_MAJOR,
            TYPED_SCALAR,
            precision=precision,
            overlap=_COMPOSITE,
            limits=[
                must_build("TFmod", r.on_a3(r.elements("dst", "f32"))),
                takes_on_a5("TFMod", f"i16 i32 {r.FLOATS}"),
            ],
            inner_sync=a3_sync(ENDS_IN_BARRIER),
        )
        for name, divisor, precision in (("tfmod", SRC1, "fmod"), ("tfmods", SCALAR_SRC, ""))
    ),
    *(
        elementwise_op(
            name,
            "rem",
            [_converted_in_place(SRC0), divisor, _REM_SCRATCH, DST],
            _REMAINDERS,
            ROW_MAJOR,
            TYPED_SCALAR,
            _TMP_LIKE_DST,
            _TMP_HAS_ROWS,
            precision=precision,
            overlap=_COMPOSITE,
            limits=[must_build("TRem", r.on_a3(r.elements("dst", "si32 f32")))],
            inner_sync=a3_sync(ENDS_IN_BARRIER),
        )
        for name, divisor, precision in (("trem", _converted_in_place(SRC1), "rem"), ("trems", SCALAR_SRC, ""))
    ),
    *(
        elementwise_op(
            name,
            "power",
            [SRC0, exponent, DST, _POWER_SCRATCH],
            *_POWER,
            precision="pow",
            overlap=Overlap("src0 src1", lambda use: is_a3(use) and not _is_integer(use)),
            limits=[_POWER_BUILDS],
            inner_sync=_power_sync,
        )
        for name, exponent in (("tpow", SRC1), ("tpows", SCALAR_SRC))
    ),
    *(
        elementwise_op(f"t{name}", f"bit_{name}", [SRC0, SRC1, _BITWISE_DST], _BITS, instruction=f"v{name}")
        for name in ("and", "or")
    ),
    *(
        elementwise_op(
            f"t{name}s", f"bit_{name}", [SRC0, SCALAR_SRC, _BITWISE_DST], _SCALAR_BITS, ROW_MAJOR, overlap=_COMPOSITE
        )
        for name in ("and", "or")
    ),
    *(
        elementwise_op(
            name,
            "bit_xor",
            [SRC0, other, _XOR_SCRATCH, _BITWISE_DST],
            _BITS,
            ROW_MAJOR,
            _TMP_LIKE_DST,
            overlap=_COMPOSITE,
        )
        for name, other in (("txor", SRC1), ("txors", SCALAR_SRC))
    ),
    *(
        elementwise_op(
            f"t{name}",
            name,
            [lib.by_element(operand, is_a3) for operand in (SRC0, SRC1, DST)],
            _BITS,
            inner_sync=a3_sync(SCALAR_LOOP),
        )
        for name in ("shl", "shr")
    ),
    *(
        elementwise_op(
            f"t{name}s",
            name,
            [SRC0, SCALAR_SRC, DST],
            _BITS,
            limits=[must_build("TBitwiseSOp", r.on_a3(r.elements("dst", "i16 i32"))), *ONE_SOURCE],
        )
        for name in ("shl", "shr")
    ),
    elementwise_op(
        "tprelu",
        "prelu",
        [SRC0, SRC1, _PRELU_SCRATCH, DST],
        FLOATS_ONLY,
        _PRELU_TMP,
        overlap=Overlap("src0", is_a3),
        limits=[must_build("TPrelu", r.on_a3(r.elements("tmp", "ui8")))],
    ),
    elementwise_op("tlrelu", "prelu", [SRC0, SCALAR_SRC, DST], FLOATS_ONLY, instruction="vlrelu", limits=ONE_SOURCE),
    tile_op(
        "taxpy",
        "elementwise.axpy",
        [SRC, takes("scalar"), updates()],
        rules=(
            r.in_space(DATA),
            r.layout(DATA),
            r.same_valid(DATA),
            r.elements("src dst", r.FLOATS, a5="bf16"),
            r.same_element("src scalar"),
            r.when(lambda use: (use.element("src").name, use.element("dst")) != ("f16", t.F32), same_tile_element),
            Overlap("src", never),
        ),
        limits=[takes_on_a5("TAxpy", r.FLOATS), needs_equal_valid_shapes],
        dataflow=Dataflow.ELEMENT,
    ),
    *(
        elementwise_op(
            f"t{name}{suffix}c",
            f"{name}c",
            [SRC0, second, SRC2, DST],
            NUMBERS,
            overlap=Overlap("src2"),
            limits=[lib.signed_on_a3("TAdd")],
            cpp=_two_calls(f"T{name.upper()}{suffix.upper()}($dst, $src0, $src1)", "TADD($dst, $dst, $src2)"),
        )
        for name in ("add", "sub")
        for suffix, second in (("", SRC1), ("s", SCALAR_SRC))
    ),
    *partial.ROWS,
    *masks.ROWS,
)
