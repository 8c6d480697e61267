"""Products of int8 or bf16 matrices with the CPU's own dot-product instructions, through NumKong.

They are three to five times as fast as BLAS on widened factors. With AVX2 alone, NumKong is quicker only for some
shapes. Each element of a result is one dot product along K, so it has the same bits wherever it stands in the result.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from math import ldexp

import numpy as np

from ptolab.numerics.encodings import F32, HAS_NUMKONG, DType, bits_of, name_of
from ptolab.numerics.plan import Array

# NumKong's names for the CPUs on which it beats BLAS for a type.
_CPUS = {
    "i8": ("haswell", "alder", "sierra", "icelake", "sapphireamx", "neonsdot", "svesdot", "sme"),
    "bf16": ("genoa", "sapphireamx", "neonbfdot", "svebfdot", "sme"),
}
_WORTH_PACKING = 1 << 15  # elements of the right factor
_WORTH_TURNING = 256  # its rows, if it is not stored along K
_WORTH_CHECKING = 1 << 20  # multiplications that pay for the search for subnormals
_FEW_ROWS = 32  # of the left factor
_THIN_DEPTH = 1024  # the least K of a product with few rows that gains by dot products on AVX2
_ROWS = 64  # of the left factor, packed together; so many stay in the cache while the right factor streams past
_ROWS_AT_ONCE = 4  # by NumKong's kernels; rows that are left over take them far longer
_COLUMNS = 256  # of the right factor, turned at a time if it is not stored along K
_STAGED_DEPTH = 512
_CACHE_LINE = 64
_LARGEST_SUBNORMAL = 0x7F  # the bits of that bf16


@cache
def _capabilities() -> frozenset[str]:
    if not HAS_NUMKONG:
        return frozenset()
    import numkong

    return frozenset(name for name, has in numkong.get_capabilities().items() if has)


@cache
def has_dot_products(dtype: DType) -> bool:
    return name_of(dtype) in _CPUS and not _capabilities().isdisjoint(_CPUS[name_of(dtype)])


def has_only_avx2() -> bool:
    """Whether NumKong has to make its dot products of plain multiplications."""
    return _capabilities() == {"serial", "haswell"}


def takes_dot_products(lhs: Array, rhs: Array) -> bool:
    """Whether they are quicker than BLAS for this product."""
    if lhs.dtype != rhs.dtype or (lhs.dtype.kind != "i" and len(lhs) * rhs.size < _WORTH_CHECKING):
        return False
    is_along_k, is_large = rhs.strides[0] == rhs.itemsize, rhs.size >= _WORTH_PACKING
    if not has_dot_products(lhs.dtype):
        # With AVX2 alone, BLAS multiplies bf16 faster. But for few rows, much of its time goes into copying the weight.
        is_thin = len(lhs) <= _FEW_ROWS and len(rhs) >= _THIN_DEPTH
        return is_thin and is_along_k and is_large and name_of(lhs.dtype) == "bf16" and has_only_avx2()
    if is_along_k:
        return is_large or lhs.dtype.kind == "i"
    return is_large and len(rhs) >= _WORTH_TURNING and not has_only_avx2()


def packs_right_factor(lhs: Array) -> bool:
    """With AVX2, int8 is a third quicker if at least 128 vectors are packed. For few rows that does not pay."""
    return lhs.dtype.kind == "i" and len(lhs) >= _FEW_ROWS and has_only_avx2()


def _padded(rows: int, cols: int, dtype: DType) -> Array:
    """Rows whose length is a power of two would all compete for the same few lines of the cache."""
    return np.empty((rows, cols + _CACHE_LINE // dtype.itemsize), dtype)[:, :cols]


def _along_k(factor: Array) -> Array:
    """A factor with K as its last axis, copied if its elements are not stored in that order."""
    rows, depth = factor.shape
    if factor.strides[1] == factor.itemsize and factor.strides[0] >= depth * factor.itemsize:
        return factor
    stored = bits_of(factor).T
    result, stage = _padded(rows, depth, stored.dtype), _padded(min(depth, _STAGED_DEPTH), rows, stored.dtype)
    for first in range(0, depth, _STAGED_DEPTH):  # NumPy transposes quickly only what is in the cache
        part = stage[: depth - first]
        part[...] = stored[first : first + _STAGED_DEPTH]
        result[:, first : first + _STAGED_DEPTH] = part.T
    return result.view(factor.dtype)


def dot_products(lhs: Array, rights: Sequence[Array]) -> list[Array]:
    """The left factor times each of the right ones, which all have one shape."""
    import numkong

    if len(lhs) > _ROWS_AT_ONCE and (missing := -len(lhs) % _ROWS_AT_ONCE):
        return [result[:-missing].copy("K") for result in dot_products(np.concatenate([lhs, lhs[:missing]]), rights)]
    rows, width = _along_k(lhs), rights[0].shape[1]
    if packs_right_factor(lhs):
        return [_with_packed_columns(rows, rhs) for rhs in rights]
    groups = [numkong.dots_pack(rows[first : first + _ROWS]) for first in range(0, len(rows), _ROWS)]
    if len(groups) == 1 and width <= _COLUMNS:
        return [np.asarray(numkong.dots_packed(_along_k(rhs.T), groups[0])).T for rhs in rights]
    results = [np.empty((width, len(rows)), np.int32 if lhs.dtype.kind == "i" else F32) for _ in rights]
    for rhs, result in zip(rights, results, strict=True):
        for col in range(0, width, _COLUMNS):
            columns = _along_k(rhs[:, col : col + _COLUMNS].T)
            for row, group in zip(range(0, len(rows), _ROWS), groups, strict=True):
                result[col : col + _COLUMNS, row : row + _ROWS] = np.asarray(numkong.dots_packed(columns, group))
    return [result.T for result in results]


def _with_packed_columns(rows: Array, rhs: Array) -> Array:
    import numkong

    blocks = (_along_k(rhs[:, col : col + _COLUMNS].T) for col in range(0, rhs.shape[1], _COLUMNS))
    parts = [np.asarray(numkong.dots_packed(rows, numkong.dots_pack(block))) for block in blocks]
    return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)


def flush_limit(lhs: Array) -> float | None:
    """The bf16 instructions take subnormals as zero. None if this left factor has some.

    Otherwise, the size of a result above which the subnormals of a right factor cannot show in it.
    """
    exponent = 0
    for first in range(0, len(lhs), _ROWS):
        magnitudes = bits_of(lhs[first : first + _ROWS]) & 0x7FFF
        exponent = max(exponent, int(magnitudes.max()) >> 7)
        magnitudes -= 1
        if magnitudes.min() < _LARGEST_SUBNORMAL:
            return None
    # A term that is lost is below 2**-126, times the largest factor if that is above 1. An f32 has 24 digits.
    return ldexp(lhs.shape[1], 24 - 126 + max(exponent - 126, 0))


def doubtful_columns(result: Array, limit: float, lhs: Array, rhs: Array) -> Array | None:
    """The columns of a bf16 product that flushed subnormals may have changed, if there are any."""
    sizes = np.abs(result)
    if not sizes.max() < np.inf:  # a subnormal times an infinity is not a NaN
        return np.arange(result.shape[1])
    if sizes.min() >= limit:
        return None
    columns = np.flatnonzero((sizes[bits_of(lhs).max(axis=1) > 0] < limit).any(axis=0))
    columns = columns[bits_of(rhs.T[columns]).any(axis=1)]
    return columns if len(columns) else None
