"""Ops that move elements unchanged: transposing, joining, gathering and scattering."""

from __future__ import annotations

import numpy as np

from ptolab.numerics.encodings import F16, bits_of, widen
from ptolab.numerics.masks import COMPARISONS
from ptolab.numerics.operands import arithmetic, as_type, copy, pour, same_width, unsigned
from ptolab.numerics.plan import Array, OperandError, Shapes, Step, in_turn

_BLOCK = 32
_LANES = 64  # of 32 bits in a vector register


def _picked(array: Array, pattern: str, axis: str) -> Array:
    """The elements that a pattern such as P0010 selects; its last digit stands for the first element."""
    picks = slice(pattern[::-1].index("1"), None, 4 // pattern.count("1"))
    return array[picks] if axis == "col" else array[:, picks]


def _check(indices: Array, limit: int, what: str) -> None:
    """Reports the first index that is not below `limit`."""
    places = bits_of(indices)
    if places.item(places.argmax()) >= limit:
        row, col = np.argwhere(places >= limit)[0]
        raise OperandError("out-of-bounds", f"{indices[row, col]}, at row {row} and column {col}, is outside {what}")


def transpose(src: Array, dst: Array) -> Step:
    return copy(*same_width(src.mT, dst))


def concat(src0: Array, src1: Array, dst: Array) -> Step:
    left, right, both = same_width(src0, src1, dst)
    middle = left.shape[-1]
    return in_turn(copy(left, both[..., :middle]), copy(right, both[..., middle:]))


def concat_by_length(src0: Array, src1: Array, idx0: Array, idx1: Array, dst: Array) -> Step:
    """Each row takes a prefix of both sources. A length is given times the size of its own type."""
    left, right, both = same_width(src0, src1, dst)
    lengths = [unsigned(lengths, "the lengths")[:, 0] for lengths in (idx0, idx1)]
    cols = dst.shape[1]

    def run() -> None:
        for row, (first, second) in enumerate(zip(*(column.tolist() for column in lengths), strict=True)):
            middle = min(first // idx0.itemsize, cols)
            end = min(middle + second // idx1.itemsize, cols)
            if middle > left.shape[1] or end - middle > right.shape[1]:
                raise OperandError(
                    "out-of-bounds", f"row {row} takes {middle} and {end - middle} elements, more than it has"
                )
            both[row, :middle] = left[row, :middle]
            both[row, middle:end] = right[row, : end - middle]

    return run


def interleave(src0: Array, src1: Array, dst: Array, dst1: Array) -> Step:
    """Each row of the sources' elements, taken in turn, fills a row of `dst` and then one of `dst1`."""
    even, odd, first, second = same_width(src0, src1, dst, dst1)
    rows, cols = dst.shape

    def run() -> None:
        stream = np.empty((rows, 2 * cols), first.dtype)
        stream[:, 0::2], stream[:, 1::2] = even, odd
        first[...], second[...] = stream[:, :cols], stream[:, cols:]

    return run


def deinterleave(src0: Array, dst: Array, dst1: Array, src1: Array | None = None) -> Step:
    even, odd, *sources = same_width(dst, dst1, src0, *([] if src1 is None else [src1]))

    def run() -> None:
        stream = np.concatenate(sources, 1)
        even[...], odd[...] = stream[:, 0::2], stream[:, 1::2]

    return run


def _gather_by_index(src: Array, indices: Array, dst: Array) -> Step:
    table, result = same_width(src, dst)
    places = unsigned(indices, "the indices")
    if dst.ndim > 2:
        return _gather_from_stack(table, places, result)

    def run() -> None:
        try:
            result[...] = table.take(places)
        except IndexError:
            result[...] = table.take(places, mode="clip")
            _check(indices, src.size, f"the source's {src.size} elements: an index counts from the tile's start")

    return run


def _as_compared(values: Array, bound: Array, a5: bool) -> tuple[Array, Array]:
    """pto-isa takes the threshold as an integer. A5 also rounds f32 values, and compares all but f16 with no sign."""
    whole = widen(bound).astype(np.int64)
    if not a5 or values.dtype == F16:
        return widen(values), whole
    mask = (1 << 8 * values.itemsize) - 1
    return np.rint(values).astype(np.int64) & mask, whole & mask


def _gather_from_stack(tables: Array, places: Array, results: Array) -> Step:
    size = tables[0].size
    firsts = np.arange(0, tables.size, size)[:, None, None]

    def run() -> None:
        if places.max() >= size:
            raise OperandError("out-of-bounds", "an index is outside its source")
        results[...] = tables.take(np.add(places, firsts, dtype=np.intp, casting="unsafe"))

    return run


def _gather_matches(
    src: Array, threshold: Array, dst: Array, counts: Array, mode: str, offset: int, pitch: int, a5: bool
) -> Step:
    """A5 numbers the rows in whole repeats, and counts the bytes of the matches (pto-isa `npu/*/TGather.hpp`)."""
    arithmetic(src)
    places, totals = unsigned(dst, "the indices"), unsigned(counts, "the counts")
    step, unit = (-(-src.shape[1] // _LANES) * _LANES, dst.itemsize) if a5 else (pitch, 1)

    def plan(bound: Array) -> Step:
        def run() -> None:
            matches = COMPARISONS[mode](*_as_compared(src, bound, a5))
            pour(matches.sum(1) * unit, totals)
            for row, row_matches in enumerate(matches):
                found = np.flatnonzero(row_matches)
                if len(found) > dst.shape[1]:
                    raise OperandError(
                        "out-of-bounds", f"row {row} has {len(found)} matches, but room for {dst.shape[1]}"
                    )
                places[row, : len(found)] = found + offset + row * step
            if not np.array_equal(matches, COMPARISONS[mode](widen(src), widen(bound))):
                how = "whole numbers with no sign" if a5 else "with a threshold that is a whole number"
                message = f"a device compares {how} (pto-isa `TGather.hpp`), which picks other elements here"
                raise OperandError("invalid", message, "warning")

        return run

    return as_type(src.dtype, plan, threshold)


def gather(
    src: Array,
    dst: Array,
    mask_pattern: str,
    axis: str,
    cmp_mode: str,
    offset: int,
    a5: bool,
    shape: Shapes,
    indices: Array | None = None,
    threshold: Array | None = None,
    counts: Array | None = None,
) -> Step:
    if indices is not None:
        return _gather_by_index(src, indices, dst)
    if threshold is not None and counts is not None:
        return _gather_matches(src, threshold, dst, counts, cmp_mode, offset, shape["src"][1], a5)
    if not mask_pattern:
        raise OperandError(
            "invalid", "a gather needs indices, a mask pattern, or a threshold and a tile for the counts"
        )
    picked, result = same_width(_picked(src, mask_pattern, axis), dst)
    return copy(picked, result) if picked.shape == dst.shape else lambda: pour(picked, result)


def gather_blocks(src: Array, offsets: Array, dst: Array) -> Step:
    """Each offset, in bytes, names 32 bytes of the source."""
    starts, result = unsigned(offsets, "the offsets"), bits_of(dst)
    places = src.nbytes - _BLOCK + 1

    def run() -> None:
        _check(offsets, max(places, 0), f"the offsets at which the source's {src.nbytes} bytes hold a whole block")
        blocks = np.ndarray(places, f"V{_BLOCK}", bits_of(src).ravel("K"), strides=(1,))[starts]
        result[...] = np.ascontiguousarray(blocks).view(result.dtype)[:, : dst.shape[1]]

    return run


def scatter(src: Array, dst: Array, mask_pattern: str, axis: str, indices: Array | None = None) -> Step:
    """What nothing is sent to becomes zero. Of two elements sent to one place, the later stays."""
    values, result = same_width(src, dst)
    if indices is None:
        if not mask_pattern:
            raise OperandError("invalid", "a scatter needs indices or a mask pattern")
        slots = _picked(result, mask_pattern, axis)[: src.shape[0], : src.shape[1]]
        if slots.shape != src.shape:
            raise OperandError(
                "out-of-bounds", f"the destination has no room for the source spread out by {mask_pattern}"
            )
        fill = copy(values, slots)
        return fill if mask_pattern == "P1111" else in_turn(lambda: result.fill(0), fill)
    places = unsigned(indices, "the indices")

    def run() -> None:
        spread = np.zeros(dst.size, result.dtype)
        if places.size:
            _check(indices, dst.size, f"the destination's {dst.size} elements: an index counts from the tile's start")
            spread[places.astype(np.intp).ravel()] = values.ravel()
        result[...] = spread.reshape(dst.shape)

    return run
