"""Ops in which each element of the result comes from the same element of the inputs.

NumPy's f16 and ml_dtypes' bf16 arithmetic go through f32 and round once, which gives the correctly rounded result.
The functions whose last bit depends on the CPU (`exp`, `log`, `pow`) are computed in f64.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextvars import copy_context
from functools import cache, partial

import numpy as np

from ptolab.numerics import remainders
from ptolab.numerics.encodings import (
    F16,
    F32,
    F64,
    WORTH_RECASTING,
    DType,
    bits_of,
    is_float,
    name_of,
    recast_half,
    widen,
)
from ptolab.numerics.operands import Kernel, apply, arithmetic, as_type
from ptolab.numerics.plan import Array, OperandError, Planner, Step, in_turn

_WORTH_CLAMPING = 1024  # elements
_LONG_ROW = 512  # elements


def _unary(kernel: Kernel) -> Planner:
    return lambda src, dst: apply(kernel, dst, src)


@cache
def _table(kernel: Kernel, dtype: DType) -> Array:
    """The bits of the result for each value of a 16-bit type."""
    results = np.arange(1 << 16, dtype=np.uint16)
    with np.errstate(all="ignore"):
        kernel(results.view(dtype).copy(), results.view(dtype))()
    return results


def _tabulated(kernel: Kernel) -> Planner:
    """NumPy has no fast arithmetic on 16-bit floats, so a costly function of one is looked up."""

    def plan(src: Array, dst: Array) -> Step:
        if dst.itemsize != 2:
            return kernel(src, dst)
        return partial(_table(kernel, dst.dtype).take, bits_of(src), None, bits_of(dst), "wrap")

    return _unary(plan)


def _binary(kernel: Kernel) -> Planner:
    return lambda src0, src1, dst: apply(kernel, dst, src0, src1)


def _ufunc(function: np.ufunc) -> Kernel:
    def plan(*arrays: Array) -> Step:
        *sources, dst = arrays
        if dst.dtype == F16 and dst.size >= WORTH_RECASTING:
            return lambda: np.copyto(dst, recast_half(function(*map(widen, sources)), F16))
        if function in (np.maximum, np.minimum):  # these take their output only by keyword
            return partial(function, *sources, out=dst)
        if _spreads_over_long_rows(sources, dst):
            return _unbuffered(function, *arrays)
        return partial(function, *arrays)

    return plan


def _spreads_over_long_rows(sources: Sequence[Array], dst: Array) -> bool:
    is_long = dst.size > _LONG_ROW and dst.shape[-1] >= _LONG_ROW
    return is_long and any(source.ndim and source.shape[-1] < dst.shape[-1] for source in sources)


def _unbuffered(function: np.ufunc, *arrays: Array) -> Step:
    """NumPy would first copy the values that it spreads into a buffer of many rows. On long rows that wastes time."""
    context = copy_context()
    context.run(np.setbufsize, _LONG_ROW)
    return partial(context.run, function, *arrays)


def _in_f64(function: np.ufunc) -> Kernel:
    return partial(partial, function, dtype=F64, casting="unsafe")


def _exp(src: Array, dst: Array) -> Step:
    """NumPy is five times slower on numbers far below zero, which masks are made of. Their results are 0 anyway."""
    if dst.dtype != F32 or dst.size < _WORTH_CLAMPING:
        return _in_f64(np.exp)(src, dst)
    floor = np.full(dst.shape[-2:], -128, F32)  # NumPy is slower with a scalar
    return in_turn(partial(np.maximum, src, floor, out=dst), _in_f64(np.exp)(dst, dst))


def _bitwise(function: np.ufunc) -> Kernel:
    return lambda *arrays: partial(function, *map(bits_of, arrays))


def _shift(function: np.ufunc) -> Kernel:
    def plan(left: Array, right: Array, dst: Array) -> Step:
        if is_float(dst.dtype):
            raise OperandError("invalid", f"only integers can be shifted, not {name_of(dst.dtype)}")
        return partial(function, left, right, dst)

    return plan


def _divide(left: Array, right: Array, dst: Array) -> Step:
    if is_float(dst.dtype):
        return _ufunc(np.divide)(left, right, dst)
    if dst.itemsize < 8:  # f64 holds the quotient closely enough to truncate it
        return lambda: np.copyto(dst, np.where(right, np.divide(left, right, dtype=F64), 0).astype(np.int64), "unsafe")
    return lambda: np.floor_divide(left - np.fmod(left, right), right, dst)


def _power(base: Array, exponent: Array, dst: Array) -> Step:
    if is_float(dst.dtype):
        return _in_f64(np.power)(base, exponent, dst)

    def run() -> None:
        # A negative power truncates to 0, except that of 1 or -1.
        negative = exponent < 0
        powers = np.power(base, np.where(negative, exponent & 1, exponent))
        dst[...] = np.where(negative & (np.abs(base) != 1), 0, powers)

    return run


def _relu(src: Array, dst: Array) -> Step:
    return _ufunc(np.maximum)(src, np.zeros((), dst.dtype), dst)


def _reciprocal(src: Array, dst: Array) -> Step:
    return _divide(np.ones((), dst.dtype), src, dst)


def _reciprocal_root(src: Array, dst: Array) -> Step:
    if dst.dtype == F32:
        return in_turn(partial(np.sqrt, src, dst), _reciprocal(dst, dst))
    return lambda: np.divide(1, np.sqrt(src, dtype=F64), dst, casting="unsafe")


def _root(src: Array, dst: Array) -> Step:
    return partial(np.sqrt, src, dst, casting="unsafe")


def _leaky(src: Array, slope: Array, dst: Array) -> Step:
    return lambda: np.copyto(dst, np.where(src > 0, src, src * slope))


def _add_relu(left: Array, right: Array, dst: Array) -> Step:
    return in_turn(_ufunc(np.add)(left, right, dst), _relu(dst, dst))


def _exp_of_difference(left: Array, right: Array, dst: Array) -> Step:
    return in_turn(_ufunc(np.subtract)(left, right, dst), exp(dst, dst))


def _then_add(first: np.ufunc) -> Planner:
    def kernel(left: Array, right: Array, carry: Array, dst: Array) -> Step:
        return lambda: np.add(first(left, right), carry, dst)

    return lambda src0, src1, src2, dst: apply(kernel, dst, src0, src1, src2)


def axpy(src: Array, scalar: Array, dst: Array, a5: bool) -> Step:
    """The source may be f16 where the destination is f32. As in pto-isa's tests, only A2/A3 rounds the product."""
    arithmetic(src, dst)
    wide = (F64 if dst.itemsize >= 4 else F32) if a5 else dst.dtype

    def plan(factor: Array) -> Step:
        return lambda: np.add(np.multiply(src, factor, dtype=wide), dst, dst, dtype=wide, casting="unsafe")

    return as_type(src.dtype, plan, scalar)


def subs(src0: Array, src1: Array, dst: Array, a5: bool) -> Step:
    """A2/A3 negates the scalar as an f32, and adds it (pto-isa `TSubS.hpp`)."""
    if a5 or dst.dtype != np.int32:
        return sub(src0, src1, dst)

    def kernel(left: Array, scalar: Array, result: Array) -> Step:
        def run() -> None:
            rounded = int(scalar.astype(F32))
            result[...] = left.astype(np.int64) - rounded
            if rounded != scalar:
                raise OperandError(
                    "invalid",
                    f"A2/A3 subtracts {rounded}, not {scalar}, since the scalar passes through f32 "
                    "(pto-isa `npu/a2a3/TSubS.hpp`); add its negative with tadds",
                    "warning",
                )

        return run

    return apply(kernel, dst, src0, src1)


def divs(src0: Array, src1: Array, dst: Array, a5: bool, in_place: bool) -> Step:
    """In place, A2/A3 multiplies by the scalar's reciprocal (pto-isa `TDivS.hpp`)."""
    if a5 or not in_place or src1.ndim or not is_float(dst.dtype):
        return div(src0, src1, dst)

    def kernel(left: Array, scalar: Array, result: Array) -> Step:
        return lambda: np.multiply(left, (1 / scalar.astype(F32)).astype(result.dtype), result)

    return apply(kernel, dst, src0, src1)


absolute = _unary(partial(partial, np.absolute))
negate = _unary(partial(partial, np.negative))
invert = _unary(_bitwise(np.invert))
relu = _unary(_relu)
exp = _tabulated(_exp)
log = _tabulated(_in_f64(np.log))
sqrt = _tabulated(_root)
recip = _tabulated(_reciprocal)
rsqrt = _tabulated(_reciprocal_root)

add = _binary(_ufunc(np.add))
sub = _binary(_ufunc(np.subtract))
mul = _binary(_ufunc(np.multiply))
div = _binary(_divide)
maximum = _binary(_ufunc(np.maximum))
minimum = _binary(_ufunc(np.minimum))
bit_and = _binary(_bitwise(np.bitwise_and))
bit_or = _binary(_bitwise(np.bitwise_or))
bit_xor = _binary(_bitwise(np.bitwise_xor))
shl = _binary(_shift(np.left_shift))
shr = _binary(_shift(np.right_shift))
fmod = remainders.fmod
rem = remainders.rem
power = _binary(_power)
prelu = _binary(_leaky)
addrelu = _binary(_add_relu)
expdif = _binary(_exp_of_difference)

addc = _then_add(np.add)
subc = _then_add(np.subtract)
