"""Ops that spread a scalar, a row or a column over a tile, and those that make a tile from nothing."""

from __future__ import annotations

import numpy as np

from ptolab.numerics import elementwise
from ptolab.numerics.encodings import bits_of, is_float
from ptolab.numerics.formats import pad_value
from ptolab.numerics.operands import arithmetic, as_type, copy, same_width, unsigned
from ptolab.numerics.plan import Array, OperandError, Planner, Step, in_turn

_PHILOX_FACTORS = np.array([0xD2511F53, 0xCD9E8D57], np.uint64)[:, None, None]
_PHILOX_KEY_STEPS = np.array([0x9E3779B9, 0xBB67AE85], np.uint32)[:, None, None]
_LANES = 64  # 32-bit elements in a vector register


def fill(scalar: Array, dst: Array) -> Step:
    return as_type(dst.dtype, lambda value: copy(bits_of(value), bits_of(dst)), scalar)


def expand(src: Array, dst: Array) -> Step:
    return copy(*same_width(src, dst))


def fill_padding(src: Array, dst: Array, pad: str) -> Step:
    kept, bits = same_width(src, dst)
    rows, cols = src.shape
    value = bits_of(pad_value(dst.dtype, pad))
    margins = [margin for margin in (bits[:rows, cols:], bits[rows:]) if margin.size]
    return in_turn(copy(kept, bits[:rows, :cols]), *(copy(value, margin) for margin in margins))


def _by_row(binary: Planner) -> Planner:
    """One source may hold a single value for each row, or a block of values that repeats along the row."""

    def plan(src0: Array, src1: Array, dst: Array) -> Step:
        cols = dst.shape[-1]
        block = min(src0.shape[-1], src1.shape[-1])
        if block in (1, cols):
            return binary(src0, src1, dst)
        whole, arrays = cols - cols % block, (src0, src1, dst)
        blocks = [
            array[..., None, :] if array.shape[-1] == block else array[..., :whole].reshape(*dst.shape[:-1], -1, block)
            for array in arrays
        ]
        rest = [array[..., : cols - whole] if array.shape[-1] == block else array[..., whole:] for array in arrays]
        return in_turn(binary(*blocks), binary(*rest)) if whole < cols else binary(*blocks)

    return plan


def iota(start: Array, dst: Array, descending: bool) -> Step:
    arithmetic(dst)
    wide = np.float64 if is_float(dst.dtype) else dst.dtype
    steps = (np.arange(dst.shape[1]) * (-1 if descending else 1)).astype(wide)
    return as_type(dst.dtype, lambda first: lambda: np.add(first, steps, dst[0], casting="unsafe"), start)


def fill_parts(parts: list[Array], value: Array) -> Step:
    def run() -> None:
        for part in parts:
            part[...] = value

    return run


def triangle(diagonal: Array, dst: Array, upper_or_lower: int) -> Step:
    arithmetic(dst)
    unsigned(diagonal, "diagonals")
    rows, cols = dst.shape
    bits, one = bits_of(dst), bits_of(np.ones((), dst.dtype))
    inside = np.greater_equal if upper_or_lower else np.less_equal
    # Each row is the one above it moved right by one, so they are all windows on a single line.
    distances = np.arange(1 - rows, cols)
    line = np.empty(len(distances), bits.dtype)
    windows = np.lib.stride_tricks.sliding_window_view(line, cols)[::-1]

    def run() -> None:
        np.multiply(inside(distances, int(diagonal)), one, line)
        bits[...] = windows

    return run


def philox(
    key0: Array,
    key1: Array,
    counter0: Array,
    counter1: Array,
    counter2: Array,
    counter3: Array,
    dst: Array,
    rounds: int,
) -> Step:
    """Philox4x32, with the counter stepping as in pto-isa's `npu/a5/TRandom.hpp`."""
    if dst.itemsize != 4 or not 0 < rounds <= 10:
        raise OperandError("invalid", "random bits come in 32-bit elements, after 7 or 10 rounds")
    words = [unsigned(word, "keys and counters") for word in (key0, key1, counter0, counter1, counter2, counter3)]
    rows, cols = dst.shape
    per_row = (cols - 1) // (4 * _LANES) * _LANES + (cols - 1) % _LANES + 1

    def run() -> None:
        given = np.array([int(word) & 0xFFFFFFFF for word in words], np.uint32)
        key = given[:2, None, None]
        carry = (np.arange(rows)[:, None] * per_row + np.arange(-(-cols // 4))).astype(np.uint64)
        state = np.empty((4, *carry.shape), np.uint32)
        for place, word in enumerate(given[2:]):
            carry += word
            state[place] = carry
            carry >>= 32
        for _ in range(rounds):
            products = (state[::2] * _PHILOX_FACTORS)[::-1]
            state[::2] = (products >> 32).astype(np.uint32) ^ state[1::2] ^ key
            state[1::2] = products
            key += _PHILOX_KEY_STEPS
        bits_of(dst)[...] = state.transpose(1, 2, 0).reshape(rows, -1)[:, :cols]

    return run


add = _by_row(elementwise.add)
sub = _by_row(elementwise.sub)
mul = _by_row(elementwise.mul)
div = _by_row(elementwise.div)
maximum = _by_row(elementwise.maximum)
minimum = _by_row(elementwise.minimum)
expdif = _by_row(elementwise.expdif)
