"""Copies out of the accumulator. The written ops name their settings; the emitted ones pack them into words."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ptolab.ir import types as t
from ptolab.numerics.formats import dtype_of, is_float
from ptolab.numerics.fractals import WriteBack
from ptolab.ops import Effect
from ptolab.ops.micro.cube import QUANT_MODES, RELU_MODES
from ptolab.ops.rules import BLOCK_BYTES
from ptolab.steps.addressed.builder import NO_SATURATION, Loop, TransferBuilder, field, rows_layout, trips
from ptolab.steps.addressed.cube import ROWS, fractal_layout, transposed, unit_flag
from ptolab.trace.commands import Destination, Epilogue, Move, Store
from ptolab.trace.faults import Halt
from ptolab.trace.tiles import Axis, Layout

_ROW = 2 * BLOCK_BYTES  # the bytes of one row of an accumulator's fractal
_KEEPS_NAN = 50  # a bit of CTRL
_SPLITS = ("single", "split_m", "split_n")
_NOT_MODELLED = ("hybrid", "s4", "req4", "qf162", "deqs32")


class _Settings(NamedTuple):
    shape: tuple[int, int]
    src_stride: int  # in rows
    dst_stride: int  # in elements
    layout: str  # "nz2nd", "nz2dn" or "nz2nz"
    splits_channels: bool
    row_step: int
    repeats: tuple[int, int, int]  # a count, and strides in the units of the two above
    quant_mode: str
    quant: Any  # a scale, a word, or the address of a word for each column
    relu_mode: str
    alpha: Any  # a slope, or the address of one for each column
    clip: float | None
    saturation: str
    atomic: tuple[str, str] | None
    split: str
    lane: int
    unit_flag: str


def _saturation(b: TransferBuilder) -> str:
    return "nosat" if field(b.ctrl, NO_SATURATION, 1) else "preserve_nan" if field(b.ctrl, _KEEPS_NAN, 1) else "sat"


def written(b: TransferBuilder) -> None:
    attrs = b.inst.attrs
    atomic = (attrs["atomic_type"].replace("s", "i"), str(attrs["atomic_op"])) if "atomic_op" in attrs else None
    settings = _Settings(
        shape=(b["m"], b["n"]),
        src_stride=b["src_stride"],
        dst_stride=b["dst_stride"],
        layout=attrs.get("mode", "nz2nd"),
        splits_channels=bool(b.get("split")),
        row_step=b.get("loop0_stride", 1),
        repeats=(b.get("loop3_count", 1), b.get("loop3_src_stride"), b.get("loop3_dst_stride")),
        quant_mode=attrs.get("pre_quant_mode", "no_convert"),
        quant=b.get("quant"),
        relu_mode=attrs.get("pre_relu_mode", "no_relu"),
        alpha=b.get("alpha"),
        clip=b.get("clip", None),
        saturation=str(attrs.get("sat_mode") or _saturation(b)).removeprefix("sat_"),
        atomic=atomic or b.atomic_mode(),
        split=attrs.get("dst_mode", "single"),
        lane=b.get("lane"),
        unit_flag=unit_flag(attrs.get("unit_flag")),
    )
    _copy(b, settings)


def _case(b: TransferBuilder, cases: tuple[str, ...], code: int) -> str:
    if code >= len(cases):
        raise Halt("invalid", f"the last operand of {b.name} holds {code} where it names one of {len(cases)} modes")
    return cases[code]


def emitted(b: TransferBuilder) -> None:
    shape, config, to_ub = b["shape"], b["config"], b.space("dst") == "vec"
    low, high = b.registers.get("loop3_para", (1, 0))
    repeats, parameters = low | high << 40, b.register("fpc")
    quant_mode = _case(b, QUANT_MODES, field(config, 34, 5) | field(config, 29, 1) << 5)
    relu_mode = _case(b, RELU_MODES, field(config, 39, 3))
    slope = np.uint32(field(b.register("relu_alpha"), 0, 32)).view(np.float32)
    limit = np.uint16(field(b.register("fix_clip_relu"), 0, 16)).view(
        np.float16 if b.element("dst").is_float else np.int16
    )
    settings = _Settings(
        shape=(field(shape, 16, 16), field(shape, 4, 12)),
        src_stride=field(config, 0, 16),
        dst_stride=field(shape, 32, 32),
        layout="nz2nd" if field(config, 43, 1) else "nz2dn" if field(config, 62, 1) else "nz2nz",
        splits_channels=bool(field(config, 42, 1)),
        row_step=field(b.registers.get("channel_para", (0, 0))[1], 8, 16) or 1,
        repeats=(field(repeats, 0, 16), field(repeats, 16, 16), field(repeats, 32, 32)),
        quant_mode=quant_mode,
        quant=field(parameters, 8, 8) << 7 if quant_mode.endswith("_vec") else b.register("quant_pre"),
        relu_mode=relu_mode,
        alpha=field(parameters, 0, 8) << 6 if relu_mode == "vector_relu" else float(slope),
        clip=float(limit) if field(config, 30, 2) else None,
        saturation=_saturation(b),
        atomic=b.atomic_mode(),
        split=_case(b, _SPLITS, field(config, 16, 2)) if to_ub else "single",
        lane=field(config, 18, 1) if to_ub else 0,
        unit_flag=unit_flag(field(config, 32, 2)),
    )
    _copy(b, settings)


def _epilogue(b: TransferBuilder, s: _Settings) -> Epilogue:
    if s.quant_mode not in QUANT_MODES or s.relu_mode not in RELU_MODES:
        raise Halt("invalid", f"{b.name} has no modes {s.quant_mode} and {s.relu_mode}")
    if any(word in s.quant_mode for word in _NOT_MODELLED):
        raise Halt("unsupported", f"{b.name} with the mode {s.quant_mode} is not modelled")

    def for_each_column(role: str, address: int, element: str) -> Any:
        return b.region(role, rows_layout("scaling", address, element, (1, s.shape[1]), 0), Effect.READ)

    scales = for_each_column("quant", s.quant, "ui64") if s.quant_mode.endswith("_vec") else None
    slopes = for_each_column("alpha", s.alpha, "f32") if s.relu_mode == "vector_relu" else None
    slope = {"normal_relu": 0.0, "scalar_relu": s.alpha}.get(s.relu_mode)
    steps = WriteBack(s.quant if s.quant_mode.endswith("_scalar") else None, slope, s.clip, s.saturation)
    return Epilogue(scales=scales, slopes=slopes, write_back=steps)


def _destination(s: _Settings, space: str, address: int, element: str, shape: tuple[int, int]) -> Layout:
    size = dtype_of(element).itemsize
    pitch = s.dst_stride * size
    if s.layout == "nz2nd":
        return rows_layout(space, address, element, shape, pitch)
    if s.layout == "nz2dn":
        return transposed(rows_layout(space, address, element, (shape[1], shape[0]), pitch))
    return fractal_layout(
        space, address, element, shape, pitch, _ROW if size == 4 and not s.splits_channels else BLOCK_BYTES
    )


def _store(b: TransferBuilder, s: _Settings, element: str) -> None:
    (rows, cols), layout = s.shape, _destination(s, "gm", 0, element, s.shape)
    if layout.plain:
        b.in_gm("dst", element, s.shape, (layout.rows.outer, layout.cols.outer), atomic=bool(s.atomic))
    elif cols % layout.cols.box:
        raise Halt("unsupported", f"{b.name} of {cols} columns, which end inside a fractal, is not modelled")
    else:
        shape, strides = (rows, cols // layout.cols.box, layout.cols.box), (layout.rows.inner, *layout.cols[:0:-1])
        b.in_gm("dst", element, shape, strides, atomic=bool(s.atomic))


def _destinations(b: TransferBuilder, s: _Settings, address: int, element: str) -> tuple[Destination, ...]:
    (rows, cols), space = s.shape, b.space("dst")
    parts: list[tuple[int | None, int, int]] = [(1 + s.lane if space == "vec" else None, 0, 0)]
    if s.split == "split_m":
        rows //= 2
        parts = [(1, 0, 0), (2, rows, 0)]
    elif s.split == "split_n":
        cols //= 2
        parts = [(1, 0, 0), (2, 0, cols)]
    b.require_alignment("dst", address)
    layout = _destination(s, space, address, element, (rows, cols))
    return tuple(Destination(tile, *part) for part in parts if (tile := b.region("dst", layout, owner=part[0])))


def _copy(b: TransferBuilder, s: _Settings) -> None:
    total, element, to_gm = b.element("src").name, b.element("dst").name, b.space("dst") == "gm"
    if dtype_of(total).itemsize != 4 or s.lane not in (0, 1):
        raise Halt("invalid", f"{b.name} copies f32 or i32, and to the vector core 0 or 1")
    if to_gm and s.atomic and is_float(dtype_of(s.atomic[0])) != is_float(dtype_of(element)):
        raise Halt("unsupported", f"an atomic {b.name} of {element} as {s.atomic[0]} is not modelled")
    loop: Loop = s.repeats[0], s.repeats[1] * _ROW, s.repeats[2] * t.Scalar(element).size
    for shift, offset in trips([loop]):
        sums = fractal_layout("acc", b["src"] + shift, total, s.shape, s.src_stride * _ROW, _ROW)
        src = b.region("src", sums._replace(rows=Axis(ROWS, s.row_step * _ROW, s.row_step * ROWS * _ROW)))
        if not src:
            return b.issue(None)
        fields: dict[str, Any] = {"src": src, "epilogue": _epilogue(b, s), "unit_flag": s.unit_flag}
        if to_gm:
            _store(b, s, element)
            b.issue(Store(*b.common(), **fields, combine=s.atomic[1] if s.atomic else "add"), offset)
        else:
            destinations = _destinations(b, s, b["dst"] + offset, element)
            b.issue(Move(*b.common(), **fields, destinations=destinations) if destinations else None)
    return None
