"""Remainders. No target has an instruction for those of floats, so each is a quotient, a product and a difference.

The steps round, as they do in pto-isa's `TFmod.hpp` and `TRem.hpp`. For a large quotient the result is far from exact.
"""

from __future__ import annotations

from functools import partial

import numpy as np

from ptolab.numerics.encodings import F32, is_float
from ptolab.numerics.operands import Kernel, apply
from ptolab.numerics.plan import Array, OperandError, Step
from ptolab.numerics.rounding import convert


def _left_over(to_whole: np.ufunc, left: Array, right: Array, dtype: np.dtype[np.generic]) -> Array:
    """f16 is worked in f32, and the result is cut towards zero."""
    dividend, divisor = left.astype(F32), right.astype(F32)
    result = np.empty(left.shape, dtype)
    convert(dividend - to_whole(dividend / divisor) * divisor, result, "TRUNC", saturate=False)
    return result


def _with_divisors_sign(rest: Array, divisor: Array) -> Array:
    return np.where(rest * divisor < 0, rest + divisor, rest)


def _float_fmod(left: Array, right: Array, dst: Array) -> Step:
    return lambda: np.copyto(dst, _left_over(np.trunc, left, right, dst.dtype))


def _float_rem(left: Array, right: Array, dst: Array) -> Step:
    return lambda: np.copyto(dst, _with_divisors_sign(_left_over(np.floor, left, right, dst.dtype), right))


def _rem_through_f32(left: Array, right: Array, dst: Array) -> Step:
    """A2/A3 also leaves its sources rounded to f32, so a source that this would change is reported too."""

    def as_integers(values: Array, mode: str) -> Array:
        result = np.empty(np.atleast_1d(values).shape, dst.dtype)
        convert(np.atleast_1d(values), result, mode)
        return result

    def run() -> None:
        exact, dividend, divisor = np.remainder(left, right), left.astype(F32), right.astype(F32)
        rounded_left = as_integers(dividend, "RINT")
        rounded_right = as_integers(divisor, "RINT") if right.ndim else right
        rest = rounded_left - as_integers(dividend / divisor, "FLOOR") * rounded_right
        result = as_integers(_with_divisors_sign(rest.astype(F32), divisor), "TRUNC")
        is_wrong = ((result != exact) & (right != 0)) | (rounded_left != left) | (rounded_right != right)
        dst[...] = result
        if is_wrong.any():
            raise OperandError(
                "invalid",
                "A2/A3 takes i32 remainders through f32, and rounds the sources where they lie "
                "(pto-isa `npu/a2a3/TRem.hpp`); these values are too large for that, so keep them below 2**24",
                "warning",
            )

    return run


def _exact(function: np.ufunc) -> Kernel:
    return partial(partial, function)


def _is_exact(dst: Array, a5: bool, precision_type: str) -> bool:
    return not is_float(dst.dtype) or (a5 and dst.dtype == F32 and precision_type != "default")


def fmod(src0: Array, src1: Array, dst: Array, a5: bool, precision_type: str = "default") -> Step:
    """The result has the sign of the dividend."""
    return apply(_exact(np.fmod) if _is_exact(dst, a5, precision_type) else _float_fmod, dst, src0, src1)


def rem(src0: Array, src1: Array, dst: Array, a5: bool, precision_type: str = "default") -> Step:
    """The result has the sign of the divisor."""
    if not a5 and dst.dtype == np.int32:
        return apply(_rem_through_f32, dst, src0, src1)
    return apply(_exact(np.remainder) if _is_exact(dst, a5, precision_type) else _float_rem, dst, src0, src1)
