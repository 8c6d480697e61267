"""Ops that move lanes within registers."""

from __future__ import annotations

from functools import cache

import numpy as np

from ptolab.numerics import lanes
from ptolab.steps.vector.tape import Tape
from ptolab.steps.vector.use import VectorUse
from ptolab.trace.vector import Register


@cache
def transposition(rows: int, cols: int, unit: int = 1) -> lanes.LaneFunction:
    """Takes the lanes of its operands, in runs of `unit`, as a matrix, and gives them by columns."""
    order = np.arange(rows * cols * unit).reshape(rows, cols, unit).swapaxes(0, 1)
    return lanes.shuffling(tuple(order.ravel().tolist()))


def halves(tape: Tape, both: Register) -> tuple[Register, Register]:
    count = both.type.lanes // 2
    return tape.pick(both, 0, count), tape.pick(both, count)


def interleaved(tape: Tape, lhs: Register, rhs: Register, unit: int = 1) -> Register:
    return tape.apply(transposition(2, lhs.type.lanes // unit, unit), lhs, tape.view(rhs, lhs.type.dtype))


def _unit(use: VectorUse) -> int:
    """A predicate's lane has a bit for each byte."""
    return int(use.variant or 8) // 8


def _results(tape: Tape, use: VectorUse, both: Register) -> tuple[Register, ...]:
    low, high = halves(tape, both)
    return (high,) if use.attrs.get("part") == "HIGHER" else (low, high)


def interleave(tape: Tape, use: VectorUse, lhs: Register, rhs: Register, mask: object = None) -> tuple[Register, ...]:
    """VMI's form takes a mask, which its lowering drops."""
    return _results(tape, use, interleaved(tape, lhs, rhs, _unit(use)))


def deinterleave(tape: Tape, use: VectorUse, lhs: Register, rhs: Register, mask: object = None) -> tuple[Register, ...]:
    function = transposition(lhs.type.lanes // _unit(use), 2, _unit(use))
    return _results(tape, use, tape.apply(function, lhs, tape.view(rhs, lhs.type.dtype)))


def low_parts(tape: Tape, src: Register, size: int, of: int) -> Register:
    """The lowest `size` bytes of each `of` bytes."""
    return tape.pick(tape.in_lanes_of(src, size), 0, None, of // size)


def pack(tape: Tape, use: VectorUse, src: Register) -> Register:
    size = src.type.dtype.itemsize
    start = src.type.lanes if use.attrs["part"] == "HIGHER" else 0
    return tape.place(low_parts(tape, src, size // 2, size), 2 * src.type.lanes, start)


def unpack(tape: Tape, use: VectorUse, src: Register, part: int) -> Register:
    kind, size = "i" if use.variant == "sign" else "u", src.type.dtype.itemsize
    half = tape.view(halves(tape, src)[part], np.dtype(f"{kind}{size}"))
    return tape.convert(half, np.dtype(f"{kind}{2 * size}"))


def permute(tape: Tape, use: VectorUse, src: Register, indices: Register) -> Register:
    if indices.value is None:
        return tape.apply(lanes.PERMUTE, src, indices)
    picks = lanes.with_sign(indices.value[0], signed=False).astype(np.int64) % src.type.lanes
    return tape.apply(lanes.shuffling(tuple(picks.tolist())), src)


def squeeze(tape: Tape, use: VectorUse, src: Register, mask: Register) -> Register:
    tape.squeezed = mask = tape.mask_of(mask, src.type.lanes)
    return tape.apply(lanes.SQUEEZE, tape.keep(src, mask), mask)


def active_before(tape: Tape, use: VectorUse, mask: Register, src: Register | None = None) -> Register:
    return tape.convert(tape.apply(lanes.ACTIVE_BEFORE, tape.mask_of(mask, use.type.lanes)), use.type.dtype)
