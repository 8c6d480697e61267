"""Binary ops on tiles of unequal valid shapes: where only one input has an element, it is copied."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise, product

import numpy as np

from ptolab.numerics import elementwise
from ptolab.numerics.encodings import widen
from ptolab.numerics.formats import pad_value
from ptolab.numerics.operands import arithmetic, copy, same_width
from ptolab.numerics.plan import Array, OperandError, Planner, Step, in_turn

Patch = tuple[slice, slice]


def _patches(src0: Array, src1: Array, dst: Array) -> Iterator[Patch]:
    """Rectangles that make up the result. A source has either all of one, or none of it."""
    edges = [sorted({0, *sizes}) for sizes in zip(src0.shape, src1.shape, dst.shape, strict=True)]
    for rows, cols in product(*map(pairwise, edges)):
        yield slice(*rows), slice(*cols)


def _pass_on(src0: Array, src1: Array, dst: Array, pad: str) -> Step:
    """Copies the only source that has elements here. `pad` names what they become if neither has."""
    return copy(*same_width(src0 if src0.size else src1 if src1.size else pad_value(dst.dtype, pad), dst))


def _combine(binary: Planner, pad: str) -> Planner:
    def plan(src0: Array, src1: Array, dst: Array) -> Step:
        parts = [(src0[patch], src1[patch], dst[patch]) for patch in _patches(src0, src1, dst)]
        return in_turn(*(binary(*part) if part[0].size and part[1].size else _pass_on(*part, pad) for part in parts))

    return plan


def _contest(beats: np.ufunc, values: list[Array], indices: list[Array]) -> Step:
    choices = [same_width(*tiles) for tiles in (values, indices)]

    def run() -> None:
        first = beats(widen(values[0]), widen(values[1]))  # a tie goes to the second
        for left, right, out in choices:
            out[...] = np.where(first, left, right)

    return run


def _choose(beats: np.ufunc, pad: str) -> Planner:
    def plan(src0: Array, src1: Array, idx0: Array, idx1: Array, dst: Array, dst_idx: Array) -> Step:
        arithmetic(src0, src1)
        if (src0.shape, src1.shape, dst.shape) != (idx0.shape, idx1.shape, dst_idx.shape):
            raise OperandError("invalid", "each tile of indices must have the valid shape of its tile of values")
        steps = []
        for patch in _patches(src0, src1, dst):
            left, right, out, *indices = (tile[patch] for tile in (src0, src1, dst, idx0, idx1, dst_idx))
            if left.size and right.size:
                steps.append(_contest(beats, [left, right, out], indices))
            else:
                steps += [_pass_on(left, right, out, pad), _pass_on(indices[0], indices[1], indices[2], "zero")]
        return in_turn(*steps)

    return plan


add = _combine(elementwise.add, "zero")
mul = _combine(elementwise.mul, "zero")
maximum = _combine(elementwise.maximum, "min")
minimum = _combine(elementwise.minimum, "max")
argmax = _choose(np.greater, "min")
argmin = _choose(np.less, "max")
