"""Binary ops on tiles of unequal valid shapes: where only one input has an element, it is copied."""

from __future__ import annotations

import numpy as np

from ptolab.numerics import elementwise
from ptolab.numerics.encodings import widen
from ptolab.numerics.formats import pad_value
from ptolab.numerics.operands import arithmetic
from ptolab.numerics.plan import Array, Fault, Planner, Step


def _corner(*arrays: Array) -> tuple[slice, slice]:
    """The part that all of the arrays have."""
    return slice(min(array.shape[0] for array in arrays)), slice(min(array.shape[1] for array in arrays))


def _merge(left: Array, right: Array, common: Array, gap: Array, dst: Array) -> None:
    merged = np.full(dst.shape, gap)
    for part in (left, right, common):
        merged[_corner(part)] = part
    dst[...] = merged


def _combine(binary: Planner, pad: str) -> Planner:
    """`pad` names what an element that neither input has becomes."""

    def plan(src0: Array, src1: Array, dst: Array) -> Step:
        if src0.shape == src1.shape == dst.shape:
            return binary(src0, src1, dst)
        arithmetic(src0, src1, dst)
        both = _corner(src0, src1)
        common, gap = np.empty(src0[both].shape, dst.dtype), pad_value(dst.dtype, pad)
        combine = binary(src0[both], src1[both], common) if common.size else lambda: None

        def run() -> None:
            combine()
            _merge(src0, src1, common, gap, dst)

        return run

    return plan


def _choose(beats: np.ufunc, pad: str) -> Planner:
    def plan(src0: Array, src1: Array, idx0: Array, idx1: Array, dst: Array, dst_idx: Array) -> Step:
        arithmetic(src0, src1, idx0, idx1, dst, dst_idx)
        if (src0.shape, src1.shape, dst.shape) != (idx0.shape, idx1.shape, dst_idx.shape):
            raise Fault("invalid", "each tile of indices must have the valid shape of its tile of values")
        both = _corner(src0, src1)

        def run() -> None:
            first = beats(widen(src0[both]), widen(src1[both]))  # a tie goes to the second
            for left, right, out, gap in ((src0, src1, dst, pad), (idx0, idx1, dst_idx, "zero")):
                common = np.where(first, left[both].astype(out.dtype), right[both].astype(out.dtype))
                _merge(left, right, common, pad_value(out.dtype, gap), out)

        return run

    return plan


add = _combine(elementwise.add, "zero")
mul = _combine(elementwise.mul, "zero")
maximum = _combine(elementwise.maximum, "min")
minimum = _combine(elementwise.minimum, "max")
argmax = _choose(np.greater, "min")
argmin = _choose(np.less, "max")
