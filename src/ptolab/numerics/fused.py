"""Vector instructions that do several steps at once. As in `axpy`, only A2/A3 rounds a product before adding to it."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np

from ptolab.numerics.encodings import F32, F64, is_float
from ptolab.numerics.formats import pad_value
from ptolab.numerics.operands import arithmetic, unsigned
from ptolab.numerics.plan import Array, OperandError, Planner, Step, in_turn
from ptolab.numerics.rearrange import concat_by_length
from ptolab.numerics.rounding import convert


def _multiply_add(factor: Array, other: Array, addend: Array, dst: Array, a5: bool) -> Step:
    arithmetic(factor, other, addend)
    wide = F64 if a5 else dst.dtype
    return lambda: np.add(np.multiply(factor, other, dtype=wide), addend, dst, dtype=wide, casting="unsafe")


def scale_and_add(src0: Array, src1: Array, dst: Array, a5: bool) -> Step:
    return _multiply_add(src0, dst, src1, dst, a5)


def scale_add_relu(src0: Array, src1: Array, dst: Array, a5: bool) -> Step:
    return in_turn(scale_and_add(src0, src1, dst, a5), lambda: np.maximum(dst, np.zeros((), dst.dtype), out=dst))


def add_product(src0: Array, src1: Array, dst: Array, a5: bool) -> Step:
    return _multiply_add(src0, src1, dst, dst, a5)


def _then_relu(first: np.ufunc) -> Planner:
    """The result may be narrower than the sources. An integer saturates."""

    def plan(src0: Array, src1: Array, dst: Array, a5: bool) -> Step:
        arithmetic(src0, src1)
        wide = src0.dtype if a5 else F32  # A5 takes several instructions, and A2/A3 one
        return lambda: convert(
            np.maximum(first(src0, src1, dtype=wide), np.zeros((), wide)), dst, saturate=not is_float(dst.dtype)
        )

    return plan


add_relu = _then_relu(np.add)
sub_relu = _then_relu(np.subtract)


def add_dequantize_relu(src0: Array, src1: Array, scale: Array, dst: Array) -> Step:
    arithmetic(src0, src1)
    return lambda: convert(np.maximum((src0 + src1).astype(F32) * scale, np.zeros((), F32)), dst)


def pair_sums(src: Array, dst: Array) -> Step:
    arithmetic(src, dst)
    return lambda: np.add(src[:, 0::2], src[:, 1::2], dst, casting="unsafe")


def pad(dst: Array, below: Array, pad: str) -> Step:
    value = pad_value(dst.dtype, pad)
    return in_turn(partial(np.copyto, dst, value), partial(np.copyto, below, value))


def _padded(values: Array, axis: int, unit: int) -> Array:
    widths = [(0, -extent % unit if at == axis else 0) for at, extent in enumerate(values.shape)]
    return np.pad(values, widths)


def _rearranged(values: Array, source: str, result: str, dims: Sequence[int]) -> Array:
    """Channels come in blocks of C0, the last axis of a boxed layout. Weights also have their N in blocks."""
    if source == "ncdhw":
        whole = _padded(_padded(values, 0, dims[-2]), 1, dims[-1])
        return whole.reshape(len(whole), -1, dims[-1], *values.shape[2:]).transpose(3, 1, 4, 5, 0, 2)
    if source.endswith("nchw"):
        whole = _padded(values, values.ndim - 3, dims[-1])
        return np.moveaxis(whole.reshape(*values.shape[:-3], -1, dims[-1], *values.shape[-2:]), -3, -1)
    if result == "fractal_z":
        return np.moveaxis(_padded(values, values.ndim - 5, dims[-2]), -5, -2)
    return np.moveaxis(values, -1, -3)


def relayout(
    src: Array, dst: Array, src_layout: str, src_dims: Sequence[int], dst_layout: str, dst_dims: Sequence[int]
) -> Step:
    def result() -> Array:
        return _rearranged(src.reshape(src_dims), src_layout, dst_layout, dst_dims)

    rank = len(src_layout.replace("c1", "c").replace("c0", "c"))
    if len(src_dims) != rank or len(dst_dims) < 4 or result().size != dst.size:
        raise OperandError("invalid", f"{src_layout} {list(src_dims)} does not make {dst_layout} {list(dst_dims)}")
    return lambda: np.copyto(dst, result().reshape(dst.shape))


def concat_and_count(src0: Array, src1: Array, idx0: Array, idx1: Array, dst: Array, dst_idx: Array) -> Step:
    """`concat_by_length`, which also gives the length of each joined row, in the same unit."""
    first, second, unit = unsigned(idx0, "the lengths"), unsigned(idx1, "the lengths"), idx0.itemsize

    def count() -> None:
        dst_idx[...] = np.minimum(first // unit + second // unit, np.int64(dst.shape[1])) * unit

    return in_turn(concat_by_length(src0, src1, idx0, idx1, dst), count)
