"""The element types as NumPy dtypes, and the values that their bits stand for."""

from __future__ import annotations

from functools import cache
from importlib.util import find_spec
from typing import Any

import numpy as np

from ptolab.numerics.plan import Array, OperandError

DType = np.dtype[Any]

F16, F32, F64 = (np.dtype(name) for name in ("float16", "float32", "float64"))
HAS_NUMKONG = find_spec("numkong") is not None  # without it, NumPy does the same work more slowly
WORTH_RECASTING = 1024  # elements
PAIRS = ("f4E2M1x2", "f4E1M2x2")  # two numbers to a byte, the first in the low half

_FROM_ML_DTYPES = {"bf16": "bfloat16", "f8E4M3FN": "float8_e4m3fn", "f8E5M2": "float8_e5m2", "f8E8M0": "float8_e8m0fnu"}
_NAMES = {library_name: name for name, library_name in _FROM_ML_DTYPES.items()} | {"bool": "i1"}
_UNSIGNED = {size: np.dtype(f"u{size}") for size in (1, 2, 4, 8)}
_EXPONENTS = {"f64": 0x7FF << 52, "f32": 0xFF << 23, "f16": 0x7C00, "bf16": 0x7F80, "f8E5M2": 0x7C, "f8E4M3FN": 0x7F}
_NIBBLES = {"f4E2M1x2": (0, 0.5, 1, 1.5, 2, 3, 4, 6), "f4E1M2x2": (0, 0.25, 0.5, 0.75, 1, 1.25, 1.5, 1.75)}


@cache
def dtype_of(name: str) -> DType:
    """The dtype that holds an element type. One that no library has is a record of one byte, named after it."""
    if name in _FROM_ML_DTYPES:
        import ml_dtypes

        scalar_type: type[np.generic] = getattr(ml_dtypes, _FROM_ML_DTYPES[name])
        return np.dtype(scalar_type)
    if name == "hif8" or name in PAIRS:
        return np.dtype([(name, np.uint8)])
    if name == "i1":
        return np.dtype(bool)
    bits = 64 if name == "index" else int(name.lstrip("fsui"))
    if bits not in (8, 16, 32, 64):
        raise OperandError("unsupported", f"elements of type {name} are not modelled")
    return np.dtype(f"{name[0].replace('s', 'i')}{bits // 8}")


@cache
def name_of(dtype: DType) -> str:
    if dtype.names:
        return dtype.names[0]
    return _NAMES.get(dtype.name) or f"{dtype.kind.replace('u', 'ui')}{dtype.itemsize * 8}"


def is_float(dtype: DType) -> bool:
    return dtype.kind not in "iub"


def bits_of(array: Array) -> Array:
    """The same memory as unsigned integers."""
    return array.view(_UNSIGNED[array.itemsize])


def _hif8(code: int) -> float:
    """A prefix gives the width of the exponent, which has a sign and a hidden leading one (pto-isa `Hifloat8.hpp`)."""
    if code < 8:
        return 2.0 ** (code - 23) if code else 0.0
    width = (code >> 5) + 1 if code >= 32 else code >> 4
    fraction_bits = min(5 - width, 3)
    field, fraction = divmod(code % (1 << width + fraction_bits), 1 << fraction_bits)
    exponent = 0
    if width:
        negative, rest = divmod(field, 1 << width - 1)
        exponent = (rest + (1 << width - 1)) * (-1 if negative else 1)
    return np.inf if (exponent, fraction) == (15, 1) else 2.0**exponent * (1 + fraction / (1 << fraction_bits))


@cache
def code_values(name: str) -> Array:
    """The value of each code of a format of 4 or 8 bits."""
    if name in _FROM_ML_DTYPES:
        return np.arange(256, dtype=np.uint8).view(dtype_of(name)).astype(F32)
    positive = np.array(_NIBBLES[name] if name in PAIRS else [_hif8(code) for code in range(128)], F32)
    values = np.concatenate([positive, -positive])
    if name == "hif8":
        values[128] = np.nan
    return values


@cache
def _byte_values(dtype: DType) -> Array:
    name = name_of(dtype)
    if name not in PAIRS:
        return code_values(name)
    codes = np.arange(256)
    return code_values(name)[np.stack([codes & 15, codes >> 4], axis=-1)]


def recast_half(array: Array, dtype: DType) -> Array:
    """From f16 to f32 or back, ties to even. NumPy does this in software, at a tenth of the CPU's own speed."""
    if array.size < WORTH_RECASTING or not (HAS_NUMKONG and array.flags.aligned):
        return array.astype(dtype)
    import numkong

    result = np.empty(array.shape, dtype)
    numkong.astype(array, "float16" if dtype == F16 else "float32", out=result)
    return result


def widen(array: Array) -> Array:
    """The exact values of a narrow float array, as f32. Any other array is returned as it is."""
    dtype = array.dtype
    if dtype.itemsize >= 4 or not is_float(dtype):
        return array
    if dtype.itemsize == 2:
        return recast_half(array, F32) if dtype == F16 else array.astype(F32)
    values: Array = _byte_values(dtype).take(array.view(np.uint8), axis=0)
    return values.reshape(*array.shape[:-1], -1) if values.ndim > array.ndim else values


def exponent_mask(element: str) -> int:
    """The bits that are all set in a NaN or an infinity, and in no other value. 0 for a type that has no such bits."""
    return _EXPONENTS.get(element, 0)


@cache
def largest(dtype: DType) -> float:
    """The largest finite value of a float format."""
    if dtype.itemsize == 1:
        values = code_values(name_of(dtype))
        return float(values[np.isfinite(values)].max())
    return float.fromhex("0x1.fep127") if name_of(dtype) == "bf16" else float(np.finfo(dtype).max)
