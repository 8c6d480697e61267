"""What `tquant.mx` asks of its tiles. The source's pitch fixes most of the others (PTOAS manual, `pto.tquant.mx`)."""

from __future__ import annotations

from collections.abc import Iterator

from ptolab.ops import rules as r
from ptolab.ops.definition import OpView
from ptolab.ops.matmul import MX_GROUP
from ptolab.target import REPEAT_BYTES

ROLES = "src dst exp max scaling exp_zz"


def _is_fp4(use: OpView) -> bool:
    return str(use.attr("quant_type")) == "MXFP4_E2M1"


def _by_columns(use: OpView) -> bool:
    return str(use.attr("grpAxis")) == "axis0"


def _form(use: OpView) -> Iterator[str]:
    if use.attr("interleave") and not _by_columns(use):
        yield "interleave needs grpAxis=axis0"
    if ("exp_zz" in use) != bool(use.attr("storeMode")):
        yield "exp_zz and storeMode go together"
    if "exp_zz" in use and (_by_columns(use) or use.attr("quantScaleAlg") != "ocp"):
        yield "exp_zz needs grpAxis=axis1 and quantScaleAlg=ocp; otherwise reorder exp with pto.tmov"
    for role, value, tile in r.tiles(use, ROLES.split()):
        if None in tile.valid:
            yield f"{role} {value} must have a static valid shape"


def _valid_is(use: OpView, role: str, *choices: tuple[int, int]) -> Iterator[str]:
    if use.valid(role) not in choices:
        wanted = r.either([r.dims(choice) for choice in choices])
        yield f"{r.named(use, role)} must have the valid shape {wanted}, not {r.dims(use.valid(role))}"


def _pitch_is(use: OpView, role: str, cols: int) -> Iterator[str]:
    if use.tile(role).cols != cols:
        yield f"{r.named(use, role)} must have {cols} columns, to go with those of src, not {use.tile(role).cols}"


def _elements(use: OpView) -> Iterator[str]:
    (rows, cols), src, packing = use.valid("src"), use.tile("src"), 2 if _is_fp4(use) else 1
    axis = 0 if _by_columns(use) else 1
    unit = 2 * MX_GROUP if use.attr("interleave") else MX_GROUP
    if not rows * cols or (rows, cols)[axis] % unit:
        yield f"the valid {r.AXES[axis]} of {r.named(use, 'src')} must be a positive multiple of {unit}"
    if src.cols % packing:
        yield f"{r.named(use, 'src')} must have an even number of columns, since two share a byte of dst"
    yield from _valid_is(use, "dst", (rows, cols // packing))
    if _is_fp4(use) or axis:
        yield from _pitch_is(use, "dst", src.cols // packing)
    per_repeat = REPEAT_BYTES // 2
    if src.element.size == 2 and cols < src.cols and not per_repeat % src.cols and rows * src.cols % per_repeat:
        yield f"the valid rows of a padded 16-bit {r.named(use, 'src')} must fill whole repeats of {REPEAT_BYTES} bytes"


def _column_groups(use: OpView) -> Iterator[str]:
    (rows, cols), src = use.valid("src"), use.tile("src")
    for role in ("max", "scaling") if use.attr("interleave") else ("max", "scaling", "exp"):
        yield from _valid_is(use, role, (rows // MX_GROUP, cols))
        yield from _pitch_is(use, role, src.cols)
    if _is_fp4(use) and src.element.name == "f16" and src.cols % (2 * r.BLOCK_BYTES):
        yield f"from f16, the rows of {r.named(use, 'dst')} must be whole blocks of {r.BLOCK_BYTES} bytes"
    if use.attr("interleave"):
        yield from _valid_is(use, "exp", (rows // (2 * MX_GROUP), 2 * cols))
        yield from _pitch_is(use, "exp", r.round_up(2 * src.cols, r.BLOCK_BYTES))
        if use.tile("exp").rows * 2 * MX_GROUP != src.rows:
            yield f"{r.named(use, 'exp')} must have one row for every {2 * MX_GROUP} of {r.named(use, 'src')}"
        if src.element.size == 4:
            yield "pto-isa interleaves the exponents only of a 16-bit src"


def _row_groups(use: OpView) -> Iterator[str]:
    (rows, cols), src = use.valid("src"), use.tile("src")
    grouped, flat = (rows, cols // MX_GROUP), (1, rows * cols // MX_GROUP)
    for role in ("max", "scaling"):
        yield from _valid_is(use, role, grouped, flat)
        if use.valid(role)[0] > 1 and use.valid(role)[1] != use.tile(role).cols:
            yield f"{r.named(use, role)} is written without gaps, so all of its columns must be valid"
    if "exp_zz" in use:
        yield from _valid_is(use, "exp_zz", grouped, flat)
    if use.tile("exp").rows > 1:
        yield from _valid_is(use, "exp", grouped)
        if src.element.size == 2:
            yield f"with a 16-bit src, pto-isa needs {r.named(use, 'exp')} to be a single row"
        return
    yield from _valid_is(use, "exp", flat)
    if cols != src.cols:
        yield f"when exp is a single row, all the columns of {r.named(use, 'src')} must be valid"
    if src.element.size == 2 and use.attr("quantScaleAlg") == "nv":
        yield "pto-isa has no quantScaleAlg=nv for the rows of a 16-bit src"
    # Scales are stored in whole repeats, and twice over by the loop that pto-isa unrolls for a large f32 tile.
    unrolled = src.element.size == 4 and src.rows * cols > 1024 and not (src.rows * cols % 256 or rows * cols % 256)
    copies = 2 if unrolled else 1
    yield from r.holds_bytes("scaling", r.round_up(copies * flat[1] * src.element.size, REPEAT_BYTES))(use)


RULES = (
    r.only_a5,
    r.in_space(ROLES),
    r.layout(ROLES, "ND"),
    r.attr_in("quant_type", ("MXFP8", "MXFP4_E2M1")),
    _form,
    r.elements("src", f"bf16 {r.FLOATS}"),
    r.same_element("src max scaling"),
    r.elements("exp exp_zz", "i8 f8E8M0"),
    r.when(_is_fp4, r.elements("src", "f16 bf16"), r.elements("dst", "f4E2M1x2")),
    r.when(lambda use: not _is_fp4(use), r.elements("dst", "i8 f8E4M3FN")),
    _elements,
    lambda use: _column_groups(use) if _by_columns(use) else _row_groups(use),
    r.distinct(ROLES),
)


def call(use: OpView) -> str:
    tiles = "$dst, $src, &$exp, &$max, &$scaling"
    if "exp_zz" in use:
        return f"TQUANT<@quant_type, @storeMode, ^dst, ^src, ^exp, ^max, ^scaling>({tiles}, &$exp_zz)"
    algorithm = str(use.attr("quantScaleAlg")).title() + ("MxFp4E2M1" if _is_fp4(use) else "MxFp8E4M3")
    return f"TQUANT<@grpAxis, pto::MxQuantAlg::{algorithm}, @interleave?>({tiles})"
