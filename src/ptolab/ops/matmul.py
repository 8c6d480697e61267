"""The cube unit's products. Their sizes come from the valid shapes of the two factors."""

from __future__ import annotations

from collections.abc import Iterator

from ptolab.ir import Value
from ptolab.ops import library as lib
from ptolab.ops import pitch
from ptolab.ops import rules as r
from ptolab.ops.definition import Attr, Breach, Op, Operand, OpView, Rect, Rule, RunView, always, reads, writes
from ptolab.ops.extents import ceil_div
from ptolab.ops.move_limits import no_fp4_on_cube
from ptolab.ops.move_rules import MAX_EXTENT
from ptolab.target import Pipe
from ptolab.traits import Dataflow

MX_GROUP = 32  # elements along K that share one scale


def sizes(use: OpView) -> tuple[int, int, int]:
    """M, K and N."""
    (rows, depth), (rhs_rows, cols) = use.valid("lhs"), use.valid("rhs")
    if use.op.compute == "matmul":
        return rows, depth, cols
    return 1, depth if "lhs_scale" in use else rhs_rows, cols


def _lhs(use: OpView, tile: Value) -> Rect:
    return 0, 0, *sizes(use)[:2]


def _rhs(use: OpView, tile: Value) -> Rect:
    return 0, 0, *sizes(use)[1:]


def _product(use: OpView, tile: Value) -> Rect:
    return 0, 0, *sizes(use)[::2]


def _bias(use: OpView, tile: Value) -> Rect:
    return 0, 0, 1, sizes(use)[2]


def _lhs_scale(use: OpView, tile: Value) -> Rect:
    rows, depth, _ = sizes(use)
    return 0, 0, rows, ceil_div(depth, MX_GROUP)


def _rhs_scale(use: OpView, tile: Value) -> Rect:
    _, depth, cols = sizes(use)
    return 0, 0, ceil_div(depth, MX_GROUP), cols


def _shapes_agree(use: OpView) -> Iterator[str]:
    lhs, rhs, dst = (use.tile(role) for role in ("lhs", "rhs", "dst"))
    if r.differ((*lhs.valid, rhs.valid[1]), (dst.valid[0], rhs.valid[0], dst.valid[1])):
        yield f"a {r.dims(lhs.valid)} lhs times a {r.dims(rhs.valid)} rhs cannot give a {r.dims(dst.valid)} dst"
    if max(extent or 0 for extent in (*use.known_valid("lhs"), *use.known_valid("rhs"))) > MAX_EXTENT:
        yield f"M, K and N can be at most {MAX_EXTENT}"


def _types_agree(use: OpView) -> Iterator[str]:
    lhs, rhs, dst = (use.element(role) for role in ("lhs", "rhs", "dst"))
    families = ["i8", "f16", "bf16", "f32", *([r.FP8, "hif8"] if use.target.is_a5 else [])]
    if "lhs_scale" in use:
        families = [r.FP8, r.FP4]
    if not any(r.is_one_of(lhs, family) and r.is_one_of(rhs, family) for family in families):
        choices = r.either([family.replace(" ", "/") for family in families])
        yield f"{lhs} cannot be multiplied by {rhs}: on {r.arch(use)} both factors must be {choices}"
    if not r.is_one_of(dst, wanted := "f32" if lhs.is_float else "i32"):
        yield f"products of {lhs} are summed in {wanted}, but {r.named(use, 'dst')} holds {dst}"


def _scales_fit(use: OpView) -> Iterator[str]:
    (rows, depth), cols = use.tile("lhs").valid, use.tile("rhs").valid[1]
    groups = depth and ceil_div(depth, MX_GROUP)
    for role, wanted in (("lhs_scale", (rows, groups)), ("rhs_scale", (groups, cols))):
        if r.differ(valid := use.tile(role).valid, wanted):
            yield (
                f"{r.named(use, role)} must be valid over {r.dims(wanted)}, one scale for every {MX_GROUP} "
                f"elements along K, not {r.dims(valid)}"
            )


# The outer layout of a left tile is not checked: each target has its own, whatever the type says.
_RULES: tuple[Rule, ...] = (
    r.in_space("lhs", "left"),
    r.in_space("rhs", "right"),
    r.in_space("acc dst", "acc"),
    _types_agree,
    r.same_element("acc bias dst"),
    r.when(lambda use: use.op.compute == "gemv", r.valid_extent("lhs", 0, 1), r.valid_extent("dst", 0, 1)),
    _shapes_agree,
    r.on_a5(r.layout("lhs", "NZ ZZ"), r.layout("rhs", "ZN"), r.layout("dst", "NZ"), r.layout("bias")),
    r.when(lambda use: "tf32_mode" in use.inst.attrs, r.only_a5, r.elements("lhs rhs", "f32")),
    r.in_space("bias", "bias"),
    r.when("bias", r.require(lambda use: use.tile("bias").rows == 1, "bias must have one row")),
)
_MX_RULES: tuple[Rule, ...] = (
    r.only_a5,
    *_RULES,
    r.in_space("lhs_scale rhs_scale", "scaling"),
    _scales_fit,
    r.when(
        lambda use: use.op.compute == "matmul",
        r.require(
            lambda use: use.tile("lhs").cols % 64 == 0 == use.tile("rhs").rows % 64,
            "the tiles of both factors must span a multiple of 64 elements along K",
        ),
        r.layout("lhs_scale", "ZZ"),
        r.layout("rhs_scale", "NN"),
        r.require(
            lambda use: use.tile("lhs_scale").fractal == use.tile("rhs_scale").fractal == 32,
            "both scale tiles must have fractal=32",
        ),
    ),
)


def _adds_onto_dst(use: RunView) -> Iterator[Breach]:
    if "acc" in use and use.start("acc") != use.start("dst"):
        yield Breach(
            f"{r.named(use, 'acc')} and {r.named(use, 'dst')} must be the same tile",
            f"the cube adds onto what dst holds, and is never told of acc ({lib.header(use, 'TMatmul')})",
            f"accumulate in place: give {use.inst['acc']} as dst too",
        )


def _signed_bytes(use: RunView) -> Iterator[Breach]:
    for role in ("lhs", "rhs", "dst"):
        if r.is_one_of(use.element(role), "ui8 ui32"):
            yield Breach(
                f"{r.named(use, role)} holds {use.element(role)}, but the cube has no unsigned products",
                f"this does not compile ({lib.header(use, 'TMatmul')})",
            )


def _vector_or_boxes(use: RunView) -> Iterator[Breach]:
    """Within the first box, the first row lies in the same place either way."""
    lhs, is_gemv = use.tile("lhs"), use.op.compute == "gemv"
    if pitch.is_vector(lhs) != is_gemv and sizes(use)[1] > lhs.box[1]:
        yield Breach(
            f"{r.named(use, 'lhs')} must have {'one row' if is_gemv else 'a multiple of 16 rows'}, not {lhs.rows}",
            f"a gemv reads lhs as one run of bytes, and a matmul as boxes of 16 rows ({lib.header(use, 'TMatmul')})",
            "use pto.tgemv for a tile of one row, and pto.tmatmul for one valid row of a taller tile",
        )


def _packed(operand: Operand, dataflow: Dataflow | None = None) -> Operand:
    """The cube takes each tile to be packed to the part that it uses."""
    role, extent = operand.role, operand.extent
    return operand._replace(
        dataflow=dataflow, pitch=lambda use: pitch.packed(use, role, extent(use, use.inst[role])[2:])
    )


def _row(kind: str, mx: str, start: str) -> Op:
    """`start` says what the sum starts from: zero, an accumulator or a row of biases."""
    operands = [
        *([_packed(reads("acc", _product))] if start == ".acc" else []),
        _packed(reads("lhs", _lhs), Dataflow.ROW),
        *([_packed(reads("lhs_scale", _lhs_scale), Dataflow.ROW)] if mx else []),
        _packed(reads("rhs", _rhs), Dataflow.COLUMN),
        *([_packed(reads("rhs_scale", _rhs_scale), Dataflow.COLUMN)] if mx else []),
        *([reads("bias", _bias)] if start == ".bias" else []),
        _packed(writes("dst", _product)),
    ]
    attrs = [Attr("accPhase", "unspecified", "acc_phase")]
    if kind == "matmul" and not mx:
        attrs.append(Attr("tf32_mode", "", "tf32_mode"))
    callee = f"T{kind}{mx or start}".replace(".", "_").upper()
    return Op(
        f"t{kind}{mx}{start}",
        operands,
        action="matmul",
        compute=kind,
        pipe=always(Pipe.M),
        attrs=attrs,
        rules=_MX_RULES if mx else _RULES,
        limits=(no_fp4_on_cube, _signed_bytes, _adds_onto_dst, _vector_or_boxes),
        cpp=f"{callee}<@accPhase?>($dst, $acc, $lhs, $lhs_scale, $rhs, $rhs_scale, $bias)",
    )


ROWS = tuple(
    _row(kind, mx, start) for kind in ("matmul", "gemv") for mx in ("", ".mx") for start in ("", ".acc", ".bias")
)
