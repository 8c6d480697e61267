"""Comparing and selecting. A mask has one bit for each element of a row, the first in the lowest bit."""

from __future__ import annotations

import numpy as np

from ptolab.numerics.encodings import bits_of, widen
from ptolab.numerics.operands import arithmetic, as_type
from ptolab.numerics.plan import Array, Step

COMPARISONS: dict[str, np.ufunc] = {
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
}


def compare(src0: Array, src1: Array, dst: Array, cmp_mode: str) -> Step:
    arithmetic(src0)
    holds, words = COMPARISONS[cmp_mode], bits_of(dst)
    rows, cols = src0.shape

    def plan(right: Array) -> Step:
        def run() -> None:
            truth = np.zeros((rows, dst.shape[1] * dst.itemsize * 8), bool)
            holds(widen(src0), widen(right), truth[:, :cols])
            words[...] = np.packbits(truth, bitorder="little").view(words.dtype).reshape(rows, -1)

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
