"""Comparing and selecting. A mask has one bit for each element of a row, the first in the lowest bit."""

from __future__ import annotations

import numpy as np

from ptolab.numerics.encodings import F16, bits_of, is_float, widen
from ptolab.numerics.operands import arithmetic, as_type
from ptolab.numerics.plan import Array, OperandError, Step

COMPARISONS: dict[str, np.ufunc] = {
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
}


def compare(src0: Array, src1: Array, dst: Array, cmp_mode: str, a5: bool) -> Step:
    arithmetic(src0)
    as_f16 = not a5 and src0.itemsize == 2 and not is_float(src0.dtype)
    holds, words = COMPARISONS[cmp_mode], bits_of(dst)
    rows, cols = src0.shape

    def plan(right: Array) -> Step:
        def run() -> None:
            truth = np.zeros((rows, dst.shape[1] * dst.itemsize * 8), bool)
            sides = (src0.view(F16), right.view(F16)) if as_f16 else (src0, right)
            holds(widen(sides[0]), widen(sides[1]), truth[:, :cols])
            words[...] = np.packbits(truth, bitorder="little").view(words.dtype).reshape(rows, -1)
            if as_f16 and (truth[:, :cols] != holds(src0, right)).any():
                raise OperandError(
                    "invalid",
                    "A2/A3 compares the bits of 16-bit integers as f16 (pto-isa `npu/a2a3/TCmps.hpp`), "
                    "which is wrong for these values; it is right from 0 to 31744",
                    "warning",
                )

        return run

    return as_type(src0.dtype, plan, src1)


def select(mask: Array, src0: Array, src1: Array, dst: Array) -> Step:
    words, result = bits_of(mask), bits_of(dst)
    rows, cols = dst.shape

    def plan(*choices: Array) -> Step:
        chosen, otherwise = map(bits_of, choices)

        def run() -> None:
            truth = np.unpackbits(words.ravel().view(np.uint8), bitorder="little").reshape(rows, -1)
            result[...] = np.where(truth.view(bool)[:, :cols], chosen, otherwise)

        return run

    return as_type(dst.dtype, plan, src0, src1)
