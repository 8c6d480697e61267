"""Conversion between element types, in every rounding mode, with and without saturation."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, partial

import numpy as np

from ptolab.numerics.encodings import (
    F16,
    F32,
    F64,
    PAIRS,
    DType,
    bits_of,
    code_values,
    is_float,
    largest,
    name_of,
    recast_half,
    widen,
)
from ptolab.numerics.plan import Array

Converter = Callable[[Array, Array], None]  # from, to
Rounder = Callable[[Array], Array]

_PRECISION = {"f16": (11, -13), "bf16": (8, -125), "f32": (24, -125)}  # digits, and the least normal's `frexp` exponent
_SIGN_AND_ALMOST_HALF = {
    kind(0).itemsize: tuple(bits_of(np.array(value, kind)) for value in (-0.0, np.nextafter(kind(0.5), kind(0))))
    for kind in (np.float32, np.float64)
}


def _half_away(values: Array) -> Array:
    """Adds just under a half, so that the sum cannot round up to the next integer from below a tie."""
    sign, almost_half = _SIGN_AND_ALMOST_HALF[values.itemsize]
    bits = values.view(sign.dtype) & sign  # `copysign` is not vectorized
    bits |= almost_half
    nudged: Array = bits.view(values.dtype)
    nudged += values
    return np.trunc(nudged, nudged)


def _odd(values: Array) -> Array:
    cut = np.trunc(values)
    return np.where((cut != values) & (cut % 2 == 0), cut + np.sign(values), cut)


_TO_INTEGRAL: dict[str, Rounder] = {
    "RINT": np.rint,
    "ROUND": _half_away,
    "FLOOR": np.floor,
    "CEIL": np.ceil,
    "TRUNC": np.trunc,
    "ODD": _odd,
}


def _mode(rmode: str) -> str:
    return rmode if rmode in _TO_INTEGRAL else "RINT"


def to_integral(rmode: str) -> Rounder:
    """The function that rounds f32 or f64 values to whole numbers of the same type."""
    return _TO_INTEGRAL[_mode(rmode)]


def _cast(src: Array, dst: Array) -> None:
    dst[...] = src


def _narrow(src: Array, dst: Array) -> None:
    """From f32 to the nearest f16 or bf16, and of two the even one."""
    dst[...] = recast_half(src, F16) if dst.dtype == F16 else src


def _cast_widened(src: Array, dst: Array) -> None:
    dst[...] = widen(src)


def _clamp(low: Array, high: Array, narrow: Converter, src: Array, dst: Array) -> None:
    narrow(src.clip(low, high), dst)


def _all_within(values: Array, low: float, beyond: float) -> bool:
    """False if there is a NaN. On a small tile this costs a fraction of `min` and `max`."""
    return bool(low <= values.item(values.argmin()) and values.item(values.argmax()) < beyond)


def _integer_to_integer(source: DType, target: DType, saturate: bool) -> Converter:
    if not saturate or np.can_cast(source, target) or target.kind == "b":
        return _cast
    have, want = np.iinfo(source), np.iinfo(target)
    return partial(_clamp, np.array(max(have.min, want.min), source), np.array(min(have.max, want.max), source), _cast)


def _float_to_integer(target: DType, mode: str, saturate: bool) -> Converter:
    """NaN becomes 0. Without saturation the value goes through a wider integer, whose low bits are kept."""
    wider: DType = np.dtype(np.int32 if target.itemsize < 4 else np.int64)
    through = target if saturate and target.kind != "b" else wider
    limits = np.iinfo(through)
    low, beyond = float(limits.min), float(limits.max + 1)
    rounded = _TO_INTEGRAL[mode]

    def run(src: Array, dst: Array) -> None:
        values = rounded(widen(src))
        if _all_within(values, low, beyond):
            dst[...] = values if through is target else values.astype(through)
            return
        whole = np.where((values >= low) & (values < beyond), values, 0).astype(through)
        whole[values >= beyond] = limits.max
        whole[values < low] = limits.min
        dst[...] = whole

    return run


def _to_f64(values: Array) -> Array:
    """Exact, except that a huge integer keeps its lost bits as one sticky bit, which rounds the same afterwards."""
    if values.dtype.kind in "iu" and values.itemsize == 8:
        sticky = (values >> 11 | (values & 2047 != 0)) << 11
        values = np.where(np.abs(values.astype(F64)) >= 2.0**53, sticky, values)
    return widen(values).astype(F64)


def _round_float(mode: str, saturate: bool, src: Array, dst: Array) -> None:
    """Any rounding to f32, f16 or bf16: scale so that the last place is 1, and round to a whole number."""
    digits, least = _PRECISION[name_of(dst.dtype)]
    top = largest(dst.dtype)
    values = _to_f64(src) if src.dtype.kind in "iu" else widen(src)
    place = np.maximum(np.frexp(values)[1], least) - digits
    result = np.ldexp(_TO_INTEGRAL[mode](np.ldexp(values, -place)), place)
    stops_below = saturate or mode in ("TRUNC", "ODD", "CEIL")
    stops_above = saturate or mode in ("TRUNC", "ODD", "FLOOR")
    result = result.clip(-top if stops_below else -np.inf, top if stops_above else np.inf)
    dst[...] = result if saturate else np.where(np.isinf(values), values, result)


def _integer_to_float(exact: int, mode: str, saturate: bool, src: Array, dst: Array) -> None:
    if not _all_within(src, -exact, exact):
        _round_float(mode, saturate, src, dst)
    elif dst.dtype == F16:
        _narrow(src.astype(F32), dst)
    else:
        dst[...] = src


def _narrow_half_away(src: Array, dst: Array) -> None:
    """Setting the last bit of a finite f32 turns a tie into more than a half, and changes no other outcome."""
    _narrow(np.bitwise_or(src.view(np.uint32), np.isfinite(src)).view(F32), dst)


_TO_NEAREST: dict[str, Converter] = {"RINT": _narrow, "ROUND": _narrow_half_away}


def _upper_half_to_odd(bits: Array) -> Array:
    """The upper 16 of 32 bits. The lower half survives as a sticky bit."""
    halves: Array = (bits | (bits & 0xFFFF) + 0xFFFF) >> 16
    return halves


def _cut_to_bf16(mode: str, src: Array, dst: Array) -> None:
    """A bf16 is the upper half of an f32. To round away from zero, the lower half is made to carry into it."""
    if np.isnan(src).any():
        _round_float(mode, False, src, dst)
        return
    bits = src.view(np.uint32)
    if mode == "ODD":
        bits_of(dst)[...] = _upper_half_to_odd(bits)
        return
    if mode != "TRUNC":
        goes_away = (bits if mode == "FLOOR" else ~bits) >> 31
        bits = bits + goes_away * 0xFFFF
    bits_of(dst)[...] = bits >> 16


@cache
def _code_table(name: str, mode: str, saturate: bool) -> Array:
    """The code of a 4- or 8-bit format for each value of the upper 16 bits of an f32."""
    values = code_values(name).astype(F64)
    signed = bool((values < 0).any())
    half = len(values) // 2 if signed else len(values)
    codes = np.flatnonzero(np.isfinite(values[:half]))
    codes = codes[values[codes].argsort()]
    steps = values[codes]
    special = np.flatnonzero(~np.isfinite(values))
    nan = special[np.isnan(values[special])][-1:]
    # One step past the largest value stands for infinity, or for NaN in a format that has none.
    steps = np.append(steps, 1.5 * steps[-1] if name == "hif8" else 2 * steps[-1] - steps[-2])
    codes = np.append(codes, codes[-1] if saturate or not special.size else special[0])

    wanted = (np.arange(1 << 16, dtype=np.uint32) << 16).view(F32)
    negative = np.signbit(wanted)
    position = np.interp(np.abs(wanted), steps, np.arange(len(steps)))
    position = np.abs(_TO_INTEGRAL[mode](np.copysign(np.nan_to_num(position), wanted)))
    table = codes[position.astype(np.intp)]
    if signed:
        table |= half * (negative & ((table != 0) | (name != "hif8")))  # hif8 has no negative zero
    # Saturation turns NaN into zero, except in hif8, which keeps its infinities too (PTOAS's A5 tests of `tcvt`).
    if name == "hif8":
        table[np.isinf(wanted)] = special[np.isinf(values[special])]
    table[np.isnan(wanted)] = nan[0] if nan.size and (name == "hif8" or not saturate) else 0
    return table.astype(np.uint8)


def _encode(table: Array, paired: bool, src: Array, dst: Array) -> None:
    values = widen(src)
    if values.dtype != F32:
        narrowed = np.empty(values.shape, F32)
        _round_float("ODD", False, values, narrowed)
        values = narrowed
    codes = table.take(_upper_half_to_odd(values.view(np.uint32)))
    bits_of(dst)[...] = codes[..., 0::2] | codes[..., 1::2] << 4 if paired else codes


@cache
def converter(source: DType, target: DType, rmode: str = "CAST_RINT", saturate: bool = True) -> Converter:
    """The function that converts arrays of one dtype into arrays of another.

    Saturation clamps to the finite range of the target, infinities included, as pto-isa's `cpu/TCvt.hpp` does.
    """
    mode = _mode(rmode)
    if source == target:
        return _cast
    if not is_float(target):
        if is_float(source):
            return _float_to_integer(target, mode, saturate)
        return _integer_to_integer(source, target, saturate)
    if target.itemsize == 1:
        name = name_of(target)
        # Hardware offers only ties-away for hif8 (pto-isa `npu/a5/TCvt.hpp`).
        return partial(_encode, _code_table(name, "ROUND" if name == "hif8" else mode, saturate), name in PAIRS)
    if target == F64 or (target == F32 and source.itemsize < 4) or (source.itemsize == 1 and not is_float(source)):
        return _cast_widened if source.itemsize == 1 or source == F16 else _cast
    if target == F32 and mode == "RINT" and not (saturate and is_float(source)):
        return _cast
    if source == F32 and (mode in _TO_NEAREST or name_of(target) == "bf16"):
        narrow, top = _TO_NEAREST.get(mode) or partial(_cut_to_bf16, mode), np.array(largest(target), F32)
        return partial(_clamp, -top, top, narrow) if saturate else narrow
    if is_float(source):
        return partial(_round_float, mode, saturate)
    return partial(_integer_to_float, 1 << _PRECISION[name_of(target)][0], mode, saturate)


def convert(src: Array, dst: Array, rmode: str = "CAST_RINT", saturate: bool = True) -> None:
    """Writes the values of `src` into `dst`. Arrays of one type are copied."""
    converter(src.dtype, dst.dtype, rmode, saturate)(src, dst)
