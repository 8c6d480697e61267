"""Matrix products as the cube unit makes them: exact for integers, and summed in float32 for the rest."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

import numpy as np

from ptolab.numerics.encodings import HAS_NUMKONG, largest
from ptolab.numerics.formats import name_of, widen
from ptolab.numerics.plan import Array, Step
from ptolab.numerics.threads import multiply, shared_out

# BLAS is given float32 factors, in slices of K that are short enough to stay in the cache once widened. So many
# products of two int8 sum to at most 2**24, which float32 holds exactly.
_DEPTH = 1024
_PER_THREAD = 1 << 24  # multiplications that pay for a thread
_WORTH_PACKING = 1 << 16  # elements of the right factor
_WORTH_SIFTING = 16  # rows of the left one
_LARGEST_SUBNORMAL = 0x7F  # the bits of that bf16


def sum_of_products(factors: Sequence[tuple[Array, Array]], start: Array | None = None) -> Array:
    """`start + a @ b + ...`, as a new array of int32 or float32. `start` may be one row."""
    total = reduce(_add, (product(lhs, rhs) for lhs, rhs in factors))
    return total if start is None else _add(total, start)


def _add(total: Array, part: Array) -> Array:
    result: Array = np.add(total, part, out=total, casting="unsafe")
    return result


def product(lhs: Array, rhs: Array) -> Array:
    large = rhs.size >= _WORTH_PACKING
    if large and lhs.dtype.kind in "iu" and len(lhs) >= _WORTH_SIFTING:
        # A batch is often padded with rows of zeros. With floats they would still have to meet every NaN and infinity.
        live = lhs.any(axis=1)
        if not live.all():
            result = np.zeros((len(lhs), rhs.shape[1]), np.int32)
            if live.any():
                result[live] = product(lhs[live], rhs)
            return result
    narrow = _narrow_product(lhs, rhs) if large and HAS_NUMKONG else None
    return plain_product(lhs, rhs) if narrow is None else narrow


def _narrow_product(lhs: Array, rhs: Array) -> Array | None:
    """With the CPU's own int8 and bf16 dot products, which need no widening but want both factors stored along K."""
    along_k = lhs.strides[1] == rhs.strides[0] == lhs.itemsize and min(lhs.strides[0], rhs.strides[1]) >= lhs[0].nbytes
    if not along_k or lhs.dtype != rhs.dtype or name_of(lhs.dtype) not in ("i8", "bf16"):
        return None
    import numkong

    # Packing makes a copy, so it is the smaller factor that is packed.
    if lhs.size * 2 < rhs.size:
        result = np.asarray(numkong.dots_packed(rhs.T, numkong.dots_pack(lhs))).T.copy()
    else:
        result = np.asarray(numkong.dots_packed(lhs, numkong.dots_pack(rhs.T)))
    if result.dtype.kind == "i":
        return result
    small, large, by_small = (lhs, rhs, result) if lhs.size < rhs.size else (rhs.T, lhs.T, result.T)
    return result if _mend_subnormals(small, large, by_small) else None


def _mend_subnormals(small: Array, large: Array, result: Array) -> bool:
    """The bf16 instructions take subnormals as zero. Works out again the columns of `small @ large` where that shows.

    Only the small factor is searched for them. False if it has some, or if the result is not finite.
    """
    magnitudes, sizes = small.view(np.uint16) & 0x7FFF, np.abs(result)
    if (magnitudes - 1).min() < _LARGEST_SUBNORMAL or not sizes.max() < np.inf:
        return False
    # A term that is lost is below 2**-126, times the row's largest factor if that is above 1.
    peaks = widen(magnitudes.max(axis=1, keepdims=True).view(small.dtype))
    floors = np.where(peaks > 0, np.maximum(peaks, 1) * np.float32(2.0 ** (24 - 126) * len(large)), 0)
    columns = np.flatnonzero((sizes < floors).any(axis=0))
    columns = columns[large.T[columns].view(np.uint16).any(axis=1)]
    if len(columns):
        result[:, columns] = plain_product(small, large.T[columns].T)
    return True


def plain_product(lhs: Array, rhs: Array) -> Array:
    is_float = lhs.dtype.kind not in "iu"
    if not (is_float or lhs.dtype == rhs.dtype == np.int8):
        wide: Array = lhs.astype(np.int64) @ rhs.astype(np.int64)
        return wide.astype(np.int32)

    def of_slice(first: int) -> Array:
        left, right = lhs[:, first : first + _DEPTH], rhs[first : first + _DEPTH]
        if is_float:
            return multiply(_wide_along_k(left), _wide_along_k(right.T).T)
        return multiply(left.astype(np.float32), right.astype(np.float32)).astype(np.int32)

    if len(rhs) <= _DEPTH:
        return of_slice(0)
    return reduce(_add, shared_out(of_slice, range(0, len(rhs), _DEPTH), len(lhs) * rhs.size // _PER_THREAD))


def _wide_along_k(factor: Array) -> Array:
    """Widens in the order in which the elements are stored. Pairs of 4-bit numbers always open out along K."""
    if factor.strides[0] < factor.strides[1] and factor.dtype.itemsize > 1:
        return widen(factor.T).T
    return widen(factor)


def saturated(values: Array) -> Array:
    """As f32, with infinities as the largest finite numbers of their type, and NaN as zero."""
    top = largest(values.dtype)
    return np.nan_to_num(widen(values), nan=0.0, posinf=top, neginf=-top)


def scaled(factor: Array, scales: Array, group: int = 0) -> Array:
    """An MX factor with K as its last axis, times the power of two that each group along K shares.

    Left out, a group is the numbers in 32 elements.
    """
    wide = widen(factor)
    group = group or 32 * (wide.shape[1] // factor.shape[1])
    powers = np.ldexp(np.float32(1), scales.view(np.uint8).astype(np.int32) - 127)
    powers[scales.view(np.uint8) == 255] = np.nan
    result: Array = wide * np.repeat(powers, group, axis=1)[:, : wide.shape[1]]
    return result


def pack_scales(src: Array, dst: Array, rows: int, by_columns: bool) -> Step:
    """Puts MX scales in the order in which the cube reads them: boxes of 16, by 2 along K. Both tiles are flat."""
    scales = src.reshape(rows, -1).T if by_columns else src.reshape(rows, -1)

    def run() -> None:
        padded = np.pad(scales, ((0, -len(scales) % 16), (0, scales.shape[1] % 2)))
        dst[...] = padded.reshape(len(padded) // 16, 16, -1, 2).swapaxes(1, 2).reshape(1, -1)

    return run
