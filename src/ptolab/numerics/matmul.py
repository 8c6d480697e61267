"""Matrix products as the cube unit makes them: exact for integers, and summed in float32 for the rest."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ptolab.numerics.formats import widen
from ptolab.numerics.plan import Array

# Everything goes through BLAS in float32, a slice of K at a time. A slice is short enough that the widened factors stay
# in the cache, and that BLAS does not cut it again in a way that depends on its number of threads.
_FLOAT_DEPTH = 256
_INT8_DEPTH = 1024  # so many products of two int8 sum to at most 2**24, which float32 holds exactly


def sum_of_products(factors: Sequence[tuple[Array, Array]], start: Array | None = None) -> Array:
    """`start + a @ b + ...`, as a new array of int32 or float32. `start` may be one row."""
    first = factors[0][0].dtype
    exact = first.kind in "iu"
    total = None
    for lhs, rhs in factors:
        if exact and not lhs.dtype == rhs.dtype == np.int8:
            parts = [(lhs.astype(np.int64) @ rhs.astype(np.int64)).astype(np.int32)]
        else:
            parts = _slices(lhs, rhs, exact)
        for part in parts:
            if total is None:
                total = part if start is None else np.add(part, start, out=part, casting="unsafe")
            else:
                total += part
    assert total is not None
    return total


def _slices(lhs: Array, rhs: Array, exact: bool) -> list[Array]:
    if exact:
        return [
            (lhs[:, k : k + _INT8_DEPTH].astype(np.float32) @ rhs[k : k + _INT8_DEPTH].astype(np.float32)).astype(
                np.int32
            )
            for k in range(0, len(rhs), _INT8_DEPTH)
        ]
    total = None
    for k in range(0, len(rhs), _FLOAT_DEPTH):
        a, b = _wide_along_k(lhs[:, k : k + _FLOAT_DEPTH]), _wide_along_k(rhs[k : k + _FLOAT_DEPTH].T).T
        if total is None:
            total = a @ b
        else:
            total += a @ b
    assert total is not None
    return [total]


def _wide_along_k(factor: Array) -> Array:
    """Widens in the order in which the elements are stored. Pairs of 4-bit numbers always open out along K."""
    if factor.strides[0] < factor.strides[1] and factor.dtype.itemsize > 1:
        return widen(factor.T).T
    return widen(factor)


def scaled(factor: Array, scales: Array) -> Array:
    """An MX factor with K as its last axis, times the power of two that each group along K shares."""
    wide = widen(factor)
    group = 32 * (wide.shape[1] // factor.shape[1])
    powers = np.ldexp(np.float32(1), scales.view(np.uint8).astype(np.int32) - 127)
    powers[scales.view(np.uint8) == 255] = np.nan
    result: Array = wide * np.repeat(powers, group, axis=1)[:, : wide.shape[1]]
    return result


def boxed_scales(scales: Array) -> Array:
    """MX scales, with K as their last axis, in the order in which the cube reads them: boxes of 16 by 2."""
    padded = np.pad(scales, ((0, -len(scales) % 16), (0, scales.shape[1] % 2)))
    return padded.reshape(len(padded) // 16, 16, -1, 2).swapaxes(1, 2).reshape(1, -1)
