"""Ops that reduce each row, or each column, to one value.

A row of narrow floats is reduced in f32 and rounded once. Columns are combined by ordinary vector instructions, which
round at every step.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from ptolab.numerics.encodings import is_float, widen
from ptolab.numerics.operands import arithmetic, as_type, unsigned
from ptolab.numerics.plan import Array, OperandError, Planner, Step

_COLUMNS, _ROWS = -2, -1  # the axis that reducing each of them removes


def _fold(function: np.ufunc, axis: int) -> Planner:
    def kernel(line: Array, src: Array) -> Step:
        rounds_each_step = axis == _COLUMNS and function in (np.add, np.multiply)
        if is_float(src.dtype) and src.itemsize < 4 and not rounds_each_step:
            return lambda: np.copyto(line, function.reduce(widen(src), axis), "unsafe")
        if (
            axis == _ROWS
            and function in (np.maximum, np.minimum)
            and src.flags.c_contiguous
            and line.flags.c_contiguous
        ):
            # NumPy takes half as long to start each row in this way.
            return partial(function.reduceat, src.ravel(), np.arange(0, src.size, src.shape[-1]), out=line.ravel())
        return partial(function.reduce, src, axis, line.dtype, line)

    def plan(src: Array, dst: Array) -> Step:
        arithmetic(dst)
        return as_type(dst.dtype, partial(kernel, dst.squeeze(axis)), src)

    return plan


def _locate(find: Callable[[Array, int], Array], axis: int) -> Planner:
    """The first of equal extremes is the one that is found."""

    def plan(src: Array, dst: Array, values: Array | None = None) -> Step:
        arithmetic(src, dst if values is None else values)
        places = unsigned(dst, "indices").squeeze(axis)

        def run() -> None:
            found = find(widen(src), axis)
            if values is not None:
                values[...] = np.take_along_axis(src, found.reshape(values.shape), axis)
            places[...] = found

        return run

    return plan


def colsum(src: Array, dst: Array, is_binary: bool, a5: bool) -> Step:
    """The binary form adds neighbouring rows in rounds. An odd row joins the first sum, or on A5 the last."""
    if not is_binary or src.dtype != dst.dtype:
        return _fold(np.add, _COLUMNS)(src, dst)
    arithmetic(dst)

    def run() -> None:
        rows = src
        while len(rows) > 1:
            sums = rows[:-1:2] + rows[1::2]
            if len(rows) % 2:
                sums[-1 if a5 else 0] += rows[-1]
            rows = sums
        dst[...] = rows

    return run


def histogram(src: Array, idx: Array, dst: Array, byte: int, is_msb: bool) -> Step:
    """For each row, the running count of one byte's values, among the elements whose higher bytes match `idx`."""
    words, wanted, counts = unsigned(src, "the values"), unsigned(idx, "the filters"), unsigned(dst, "the counts")
    byte = byte if is_msb else 0
    if src.itemsize not in (2, 4) or not 0 <= byte < src.itemsize:
        raise OperandError("invalid", f"there is no histogram of byte {byte} of {src.itemsize}-byte elements")
    rows = len(src)
    higher = src.itemsize - 1 - byte

    def run() -> None:
        bins = (words >> 8 * byte & 255) + np.arange(0, 256 * rows, 256)[:, None]
        if higher:
            prefix = wanted if src.itemsize == 2 else int.from_bytes(wanted.astype(np.uint8).tobytes(), "big")
            bins = bins[words >> 8 * (byte + 1) == prefix]
        counts[...] = np.bincount(bins.ravel(), minlength=256 * rows).reshape(rows, 256).cumsum(1)

    return run


rowsum = _fold(np.add, _ROWS)
rowprod, colprod = _fold(np.multiply, _ROWS), _fold(np.multiply, _COLUMNS)
rowmax, colmax = _fold(np.maximum, _ROWS), _fold(np.maximum, _COLUMNS)
rowmin, colmin = _fold(np.minimum, _ROWS), _fold(np.minimum, _COLUMNS)
rowargmax, colargmax = _locate(np.ndarray.argmax, _ROWS), _locate(np.ndarray.argmax, _COLUMNS)
rowargmin, colargmin = _locate(np.ndarray.argmin, _ROWS), _locate(np.ndarray.argmin, _COLUMNS)
