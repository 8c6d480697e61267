"""Loads in fractals, and products. A fractal is 16 rows of 32 bytes, and those of one column follow each other."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ptolab.numerics.formats import dtype_of, is_float
from ptolab.numerics.lanes import numbers_in
from ptolab.ops import Effect
from ptolab.ops.extents import ceil_div
from ptolab.ops.matmul import MX_GROUP
from ptolab.ops.rules import BLOCK_BYTES, round_up
from ptolab.steps.addressed.builder import NO_SATURATION, TransferBuilder, field, rows_layout, trips
from ptolab.trace.commands import Compute, Load, Matmul, Padding
from ptolab.trace.faults import Halt
from ptolab.trace.storage import MX_RIGHT_SIDE, PRIVATE
from ptolab.trace.tiles import Axis, Layout, TileSlice

ROWS = 16
FRACTAL = ROWS * BLOCK_BYTES
_TF32, _TF32_AWAY = 46, 47  # bits of CTRL


def fractal_layout(
    space: str, address: int, element: str, shape: tuple[int, int], pitch: int, width: int = BLOCK_BYTES
) -> Layout:
    """Rows of `width` bytes, in columns that lie `pitch` bytes apart."""
    size = dtype_of(element).itemsize
    return Layout(space, address, element, Axis(ROWS, width, ROWS * width), Axis(width // size, size, pitch), shape)


def transposed(layout: Layout) -> Layout:
    return layout._replace(rows=layout.cols, cols=layout.rows, shape=(layout.shape[1], layout.shape[0]))


def load_fractals(b: TransferBuilder) -> None:
    if b["small_c0"]:
        raise Halt("unsupported", f"{b.name} in small-C0 mode is not modelled")
    if "matrices" in b:
        matrices, row_step, block_step, matrix_step = b.numbers("matrices row_step block_step matrix_step")
    else:
        matrices, row_step, block_step, matrix_step = (field(b.register("mte2_nz_para"), 16 * n, 16) for n in range(4))
    element, rows, cols = b.element("dst").name, b["n"], b["d"]
    size = dtype_of(element).itemsize
    strides = (size, b["src_stride"]) if (b.variant or b.inst.attrs.get("mode")) == "dn2nz" else (b["src_stride"], size)
    shape = rows, round_up(cols * size, BLOCK_BYTES) // size
    for offset, shift in trips([(matrices, b.get("matrix_stride"), matrix_step * BLOCK_BYTES)]):
        b.require_alignment("dst", b["dst"] + shift)
        layout = fractal_layout("mat", b["dst"] + shift, element, shape, block_step * BLOCK_BYTES)
        whole = b.region("dst", layout._replace(rows=Axis(ROWS, row_step * BLOCK_BYTES, row_step * FRACTAL)))
        if not whole:
            return b.issue(None)
        b.in_gm("src", element, (rows, cols), strides)
        padding = Padding(whole, np.zeros((), whole.dtype)) if shape[1] > cols else None
        b.issue(Load(*b.common(), dst=b.storage.slice(whole.layout, (0, 0, rows, cols)), padding=padding), offset)
    return None


def _blocks_of_shape(b: TransferBuilder, element: str, transposes: bool) -> list[int]:
    """What ptoas derives from a shape (`VPTOExpandWrapperOps.cpp`). It passes the two starts on as they are."""
    dtype = dtype_of(element)
    in_block = BLOCK_BYTES // dtype.itemsize * numbers_in(dtype)
    rows, cols = b["m" if "m" in b else "n"], b["k"]
    if transposes:
        unit = max(ROWS, in_block)
        rows, cols = (round_up(count, unit) for count in ((rows, cols) if "m" in b else (cols, rows)))
    height, starts = ceil_div(rows, ROWS), (b["start_row"], b["start_col"] // numbers_in(dtype))
    return [*starts, height, ceil_div(cols, in_block), height, ceil_div(cols, ROWS) if transposes else height]


def load_factor(b: TransferBuilder) -> None:
    element, space = b.element("src").name, b.space("dst")
    transposes = bool(b.get("transpose") or b.inst.attrs.get("transpose"))
    blocks = "m_start k_start m_step k_step src_stride dst_stride"
    row, col, height, width, src_stride, dst_stride = (
        b.numbers(blocks) if "m_start" in b else _blocks_of_shape(b, element, transposes)
    )
    dtype, address = dtype_of(element), b["src"] + (col * src_stride + row) * FRACTAL
    rows, cols = height * ROWS, width * BLOCK_BYTES // dtype.itemsize
    b.require_alignment("src", address)
    src = b.region("src", fractal_layout("mat", address, element, (rows, cols), src_stride * FRACTAL))
    if transposes and numbers_in(dtype) > 1:
        if src and b.region(
            "dst", fractal_layout(space, b["dst"], element, (2 * cols, rows // 2), dst_stride * FRACTAL)
        ):
            arguments = dict(zip(("src", "dst"), b.local, strict=True))
            b.issue(Compute(*b.common(), function="fractals.transpose_pairs", arguments=arguments))
        return
    layout = fractal_layout(
        space, b["dst"], element, (cols, rows) if transposes else (rows, cols), dst_stride * FRACTAL
    )
    b.move(src, b.region("dst", transposed(layout) if transposes else layout))


def _scale_address(address: int) -> int:
    """The scales of a factor lie in a memory of their own, at a sixteenth of the factor's address."""
    return address - address % PRIVATE + address % PRIVATE // 16


def load_scales(b: TransferBuilder) -> None:
    """It moves pieces of 32 bytes, each with two scales for each of 16 rows."""
    if "m_start" in b:
        row, col, height, width, src_stride, dst_stride = b.numbers(
            "m_start k_start m_step k_step src_stride dst_stride"
        )
    else:
        row, col, height = b["start_row"], b["start_col"], ceil_div(b["m" if "m" in b else "n"], ROWS)
        width = src_stride = dst_stride = ceil_div(b["k"], 2 * MX_GROUP)
    address = _scale_address(b["dst"]) if b.variant == "written" else b["dst"]
    address += MX_RIGHT_SIDE if b.space("dst") == "right" else 0
    shape, start = (height, width * BLOCK_BYTES), b["src"] + (row * src_stride + col) * BLOCK_BYTES
    src = b.region("src", rows_layout("mat", start, "ui8", shape, src_stride * BLOCK_BYTES))
    b.move(src, b.region("dst", rows_layout("mx_scale", address, "ui8", shape, dst_stride * BLOCK_BYTES)))


def _scales_layout(address: int, rows: int, depth: int) -> Layout:
    groups = ceil_div(depth, MX_GROUP)
    return Layout(
        "mx_scale",
        address,
        "ui8",
        Axis(ROWS, 2, ceil_div(groups, 2) * BLOCK_BYTES),
        Axis(2, 1, BLOCK_BYTES),
        (rows, groups),
    )


def unit_flag(mode: int | str | None) -> str:
    """The phase that a clause, or its code in a packed word, stands for."""
    if mode in (2, "check_only"):
        return "partial"
    return "final" if mode in (3, "check_and_set", "check_and_clear") else "unspecified"


class _Product(NamedTuple):
    m: int
    k: int
    n: int
    flat: bool  # a left factor of one row is not in fractals
    start: str  # "zero", "acc" or "bias"
    unit_flag: str
    tf32: str = ""
    saturates: bool = False


def _packed(b: TransferBuilder) -> _Product:
    word, ctrl = b["word"], b.ctrl
    return _Product(
        m=field(word, 0, 12),
        k=field(word, 12, 12),
        n=field(word, 24, 12),
        flat=not field(word, 61, 1),
        start="zero" if field(word, 63, 1) else "bias" if field(word, 62, 1) else "acc",
        unit_flag=unit_flag(field(word, 55, 2)),
        tf32="" if not field(ctrl, _TF32, 1) else "round_away" if field(ctrl, _TF32_AWAY, 1) else "round_even",
        saturates=not field(ctrl, NO_SATURATION, 1),
    )


def _written(b: TransferBuilder) -> _Product:
    attrs, accumulates = b.inst.attrs, b.op.by_role["dst"].effect.reads
    from_zero = b.get("acc_init_value", not accumulates and "bias" not in b)
    return _Product(
        b["m"],
        b["k"],
        b["n"],
        flat=not b.get("disable_gemv_value", "disable_gemv" in attrs),
        start="zero" if from_zero else "bias" if b.get("bias_init_value", "bias" in b) else "acc",
        unit_flag=unit_flag(b.get("unit_flag_value", attrs.get("unit_flag_mode"))),
        tf32=str(attrs.get("tf32_mode", "")),
        saturates=attrs["sat_mode"] == "sat" if "sat_mode" in attrs else not field(b.ctrl, NO_SATURATION, 1),
    )


def multiply(b: TransferBuilder) -> None:
    addresses = {role: b[role] for role in ("lhs", "rhs", "dst", "bias") if role in b}
    _multiply(b, _packed(b) if "word" in b else _written(b), addresses, scaled=b.variant == "mx")


def multiply_tiles(b: TransferBuilder) -> None:
    """An MX tile op as ptoas lowers it among micro-ops: to `mad_mx`, which takes no notice of the scale tiles."""
    (m, k), n = b.valid("lhs"), b.valid("rhs")[1]
    start = "bias" if "bias" in b else "acc" if "acc" in b else "zero"
    product = _Product(m, k, n, flat="gemv" in b.name, start=start, unit_flag=b.attr("accPhase"))
    addresses = {role: b.ref(role).address for role in ("lhs", "rhs", "dst", "bias") if role in b}
    _multiply(b, product, addresses, scaled=True)


def _scales(b: TransferBuilder, p: _Product, at: Mapping[str, int]) -> tuple[TileSlice, TileSlice] | None:
    of_left = _scales_layout(_scale_address(at["lhs"]), p.m, p.k)
    if p.flat and p.m == 1:
        of_left = rows_layout("mx_scale", of_left.address, "ui8", of_left.shape, 0)
    of_right = transposed(_scales_layout(_scale_address(at["rhs"]) + MX_RIGHT_SIDE, p.n, p.k))
    left, right = b.region("lhs", of_left), b.region("rhs", of_right)
    return (left, right) if left and right else None


def _multiply(b: TransferBuilder, p: _Product, at: Mapping[str, int], scaled: bool) -> None:
    left, right, total = (b.element(role).name for role in ("lhs", "rhs", "dst"))
    kinds = {(is_float(dtype_of(name)), numbers_in(dtype_of(name))) for name in (left, right)}
    if len(kinds) > 1 or total not in (("f32",) if is_float(dtype_of(left)) else ("i32", "si32", "ui32")):
        raise Halt("invalid", f"{b.name} cannot multiply {left} by {right} into {total}")
    if p.start == "bias" and "bias" not in at:
        raise Halt("unsupported", f"{b.name} starts from a bias that it has no pointer to, which is not modelled")
    depth, height = ceil_div(p.k, numbers_in(dtype_of(left))), ceil_div(p.m, ROWS)
    if p.flat and p.m == 1:
        lhs = b.region("lhs", rows_layout("left", at["lhs"], left, (1, depth), 0))
    else:
        lhs = b.region("lhs", fractal_layout("left", at["lhs"], left, (p.m, depth), height * FRACTAL))
    by_columns = fractal_layout("right", at["rhs"], right, (p.n, depth), ceil_div(p.n, ROWS) * FRACTAL)
    rhs = b.region("rhs", transposed(by_columns))
    sums = fractal_layout("acc", at["dst"], total, (p.m, p.n), height * 2 * FRACTAL, 2 * BLOCK_BYTES)
    dst = b.region("dst", sums, Effect.UPDATE if p.start == "acc" else Effect.WRITE)
    start = dst if p.start == "acc" else None
    if p.start == "bias":
        start = b.region("bias", rows_layout("bias", at["bias"], total, (1, p.n), 0))
    scales = _scales(b, p, at) if scaled else None
    if lhs and rhs and dst:
        command = Matmul(
            *b.common(),
            lhs=lhs,
            rhs=rhs,
            dst=dst,
            start=start,
            scales=scales,
            unit_flag=p.unit_flag,
            tf32=p.tf32 if left == "f32" else "",
            saturates=p.saturates and total == "f32",
            scale_group=MX_GROUP,
        )
        b.issue(command)
