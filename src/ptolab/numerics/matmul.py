"""Matrix products as the cube unit makes them: exact for integers, and summed in float32 for the rest."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial, reduce
from itertools import accumulate, groupby, pairwise
from typing import NamedTuple

import numpy as np

from ptolab.numerics.dot_products import (
    dot_products,
    doubtful_columns,
    flush_limit,
    has_only_avx2,
    packs_right_factor,
    takes_dot_products,
)
from ptolab.numerics.encodings import bits_of, largest
from ptolab.numerics.formats import widen
from ptolab.numerics.plan import Array, Step
from ptolab.numerics.threads import multiply, shared_out

# A product is made in slices of K, which are short enough to stay in the cache. So many products of two int8 sum to at
# most 2**24, which float32 holds exactly.
_DEPTH = 1024
_DOT_DEPTH = 2560  # the same for dot products, whose factors are not widened
READING_ROWS = 64  # reading a right factor takes about as long as multiplying it with so many rows
_PER_THREAD = 1 << 25  # multiplications that pay for a thread
_SHORT_ROW = 4096  # bytes
_WORTH_GATHERING = 1 << 15  # elements in such rows
_PADDED_ROWS = 16  # the cube unit takes a multiple of so many
_WORTH_TRIMMING = 1 << 21  # multiplications that pay for the search for padding


def sum_of_products(factors: Sequence[tuple[Array, Array]], start: Array | None = None) -> Array:
    """`start + a @ b + ...`, as a new array of int32 or float32. `start` may be one row."""
    (lhs, rhs), *others = factors
    total = _product(lhs, rhs)
    for lhs, rhs in others:
        _add(total, _product(lhs, rhs))
    return total if start is None else _add(total, start)


def _product(lhs: Array, rhs: Array) -> Array:
    (rows,) = _unpadded(trimmed(lhs, rhs).rows, [rhs], takes_dot_products(lhs, rhs))
    return Trimmed(rows, len(lhs)).whole()


class Trimmed(NamedTuple):
    """The first rows of a matrix. The last of them stands for all those that are left out."""

    rows: Array
    height: int

    def whole(self) -> Array:
        rows, height = self
        if len(rows) == height:
            return rows
        result = np.empty((height, rows.shape[1]), rows.dtype)
        result[: len(rows)], result[len(rows) :] = rows, rows[-1]
        return result


def trimmed(lhs: Array, rhs: Array) -> Trimmed:
    """The left factor, with only the first of the equal rows at its end.

    A small batch is padded to the height of its tile, with zeros or with copies of its one row. Even a row of zeros has
    to meet each NaN and infinity of the right factor. A small product is only trimmed if all its rows are equal.
    """
    height = len(lhs)
    is_large = height * rhs.size >= _WORTH_TRIMMING
    if height < _PADDED_ROWS or lhs[-2 if is_large else 0].tobytes() != lhs[-1].tobytes():
        return Trimmed(lhs, height)
    others = np.flatnonzero((bits_of(lhs) != bits_of(lhs[-1])).any(axis=1))
    if not len(others):
        return Trimmed(lhs[:1], height)
    return Trimmed(lhs[: others[-1] + 2] if is_large else lhs, height)


def all_products(lefts: Sequence[Trimmed], rights: Sequence[Array], by_dots: bool) -> list[list[Trimmed]]:
    """For each right factor, its product with each left one. Each has the bits that it would have alone.

    The right factors have one shape and type, and `takes_dot_products` says `by_dots` of every pair. Unless
    `can_join_rows` holds, several left factors must all be stored along K.
    """
    kept = [left.rows for left in lefts]
    lhs, heights = kept[0] if len(kept) == 1 else np.concatenate(kept), list(map(len, kept))
    if len(lefts) == 1 or can_join_rows(lhs, by_dots):
        results = _unpadded(lhs, rights, by_dots)
    else:
        results = _in_slices(partial(_part_by_part, heights), lhs, rights)
    parts = list(zip(pairwise(accumulate(heights, initial=0)), lefts, strict=True))
    return [[Trimmed(rows[first:end], left.height) for (first, end), left in parts] for rows in results]


def can_join_rows(lhs: Array, by_dots: bool) -> bool:
    """Whether a product keeps its bits as part of a taller one. With BLAS, the rounding depends on the height."""
    return by_dots or lhs.dtype.kind in "iu"


def stacked_sums(factors: Sequence[tuple[Array, Array]]) -> Array:
    """`sum_of_products` for stacks of small factors, with the same bits for each. A stack of one stands for any."""
    return reduce(np.add, (_stacked_products(lhs, rhs) for lhs, rhs in factors))


def _stacked_products(lhs: Array, rhs: Array) -> Array:
    rows, depth = lhs.shape[1:]
    is_small = depth <= _DEPTH and rows * rhs[0].size < _WORTH_TRIMMING
    is_for_blas = is_small and (lhs.dtype.kind in "iu" or not takes_dot_products(lhs[0], rhs[0]))
    bits = bits_of(lhs)
    if is_for_blas and (rows < _PADDED_ROWS or not (bits[:, 0] == bits[:, -1]).all(axis=1).any()):
        return _by_blas(lhs, [rhs])[0]
    if is_for_blas and (bits == bits[:, :1]).all():
        return _by_blas(lhs[:, :1], [rhs])[0].repeat(rows, axis=1)
    count = max(len(lhs), len(rhs))
    return np.stack([_product(lhs[index % len(lhs)], rhs[index % len(rhs)]) for index in range(count)])


def _add(total: Array, part: Array) -> Array:
    result: Array = np.add(total, part, out=total, casting="unsafe")
    return result


def _unpadded(lhs: Array, rights: Sequence[Array], by_dots: bool) -> list[Array]:
    if not by_dots:
        return _in_slices(_by_blas, lhs, rights)
    if lhs.dtype.kind == "i":  # sums of integers are exact, so their slices may have any length
        needs_no_copy = rights[0].strides[0] == 1 and not packs_right_factor(lhs)
        return _in_slices(dot_products, lhs, rights, 4 * _DEPTH if needs_no_copy else _DOT_DEPTH)
    if has_only_avx2():  # which keeps subnormals
        return _in_slices(dot_products, lhs, rights, _DOT_DEPTH)
    limit = flush_limit(lhs)
    if limit is None:
        return _in_slices(_by_blas, lhs, rights)
    results = _in_slices(dot_products, lhs, rights, _DOT_DEPTH)
    for rhs, result in zip(rights, results, strict=True):
        if (columns := doubtful_columns(result, limit, lhs, rhs)) is not None:
            (result[:, columns],) = _in_slices(_by_blas, lhs, [rhs[:, columns]])
    return results


def _in_slices(
    method: Callable[[Array, Sequence[Array]], list[Array]], lhs: Array, rights: Sequence[Array], most: int = _DEPTH
) -> list[Array]:
    depth = len(rights[0])
    if depth <= most:
        return method(lhs, rights)

    def of_slice(first: int) -> list[Array]:
        return method(lhs[:, first : first + most], [rhs[first : first + most] for rhs in rights])

    worth = max(len(lhs), READING_ROWS) * rights[0].size * len(rights) // _PER_THREAD
    slices = shared_out(of_slice, range(0, depth, most), worth)
    return reduce(lambda totals, parts: list(map(_add, totals, parts)), slices)


def _by_blas(lhs: Array, rights: Sequence[Array]) -> list[Array]:
    if lhs.dtype.kind not in "iu":
        left = _wide_along_k(lhs)
        return [multiply(left, _wide_along_k(rhs.mT).mT) for rhs in rights]
    if lhs.dtype == rights[0].dtype == np.int8:
        left = lhs.astype(np.float32)
        return [multiply(left, _without_gaps(rhs).astype(np.float32)).astype(np.int32) for rhs in rights]
    return [(lhs.astype(np.int64) @ rhs.astype(np.int64)).astype(np.int32) for rhs in rights]


def _part_by_part(heights: Sequence[int], lhs: Array, rights: Sequence[Array]) -> list[Array]:
    """Each factor is widened once, but BLAS gets the parts of the left one, with these heights, one at a time."""
    left, stacks = _wide_along_k(lhs), []
    for height, alike in groupby(heights):
        rows = height * len(list(alike))
        stacks.append(left[:rows].reshape(-1, height, left.shape[1]))
        left = left[rows:]
    wide = (_wide_along_k(rhs.T).T for rhs in rights)
    return [np.concatenate([multiply(stack, rhs).reshape(-1, rhs.shape[1]) for stack in stacks]) for rhs in wide]


def _wide_along_k(factor: Array) -> Array:
    """Widens in the order in which the elements are stored. Pairs of 4-bit numbers always open out along K."""
    if factor.strides[-2] < factor.strides[-1] and factor.dtype.itemsize > 1:
        return widen(_without_gaps(factor.mT)).mT
    return widen(_without_gaps(factor))


def _without_gaps(factor: Array) -> Array:
    """NumPy converts short rows that lie far apart much more slowly than it copies them, each as one element."""
    length = factor.shape[-1] * factor.itemsize
    is_scattered = factor.strides[-1] == factor.itemsize < 4 and length < min(factor.strides[-2], _SHORT_ROW)
    if not is_scattered or factor.size < _WORTH_GATHERING:
        return factor
    return factor.view(f"V{length}").copy().view(factor.dtype)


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
