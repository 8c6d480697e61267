"""The VMI ops that have no like in VPTO: accesses in groups, broadcasts by groups, and channels."""

from __future__ import annotations

import numpy as np

from ptolab.ir import types as t
from ptolab.numerics import lanes
from ptolab.numerics.encodings import dtype_of
from ptolab.numerics.formats import scalar
from ptolab.ops.rules import BLOCK_BYTES
from ptolab.steps.vector import tape as tapes
from ptolab.steps.vector.rearrange import interleaved, transposition
from ptolab.steps.vector.tape import OFFSETS, Number, Tape, strided
from ptolab.steps.vector.use import VectorUse
from ptolab.trace.vector import Register, register_type


def _offsets(use: VectorUse, count: int, size: int, stride: int | None, block_stride: int | None) -> Register | None:
    """Where the lanes are, unless they follow each other. Without groups, a stride counts blocks."""
    if groups := use.groups:
        pitch, in_group = (stride or 0) * use.size, count // groups
    elif (blocks := stride if block_stride is None else block_stride) is not None:
        pitch, in_group = blocks * BLOCK_BYTES, BLOCK_BYTES // size
    else:
        return None
    return None if pitch == in_group * size else strided(count // in_group, pitch, in_group, size)


def load(
    tape: Tape,
    use: VectorUse,
    ptr: int,
    offset: int,
    stride: int | None = None,
    block_stride: int | None = None,
    repeat_stride: int = 0,
    mask: Register | None = None,
    fallback: Register | None = None,
) -> Register | tuple[Register, ...]:
    address, type, mode = ptr + offset * use.size + repeat_stride * BLOCK_BYTES, use.type, use.attrs.get("dist_mode")
    if mode == "dintlv":
        return load_pair(tape, use, ptr, offset)
    if mode == "brc":
        count = use.groups or 1
        offsets = strided(count, (stride or 0) * use.size, 1, 0)
        return tape.repeat(tape.gather(use.by, address, type.dtype, offsets, None), type.lanes)
    if mode == "unpack":
        narrow = register_type(dtype_of(use.element("ptr").name), type.lanes)
        return tape.convert(tape.read(use.by, address, narrow), type.dtype)
    if spread := _offsets(use, type.lanes, type.dtype.itemsize, stride, block_stride):
        values = tape.gather(use.by, address, type.dtype, spread, None)
    else:
        values = tape.read(use.by, address, type)
    return tape.select(mask, values, fallback) if fallback else tape.keep(values, mask)


def load_and_broadcast(tape: Tape, use: VectorUse, ptr: int, offset: int, stride: int) -> Register:
    offsets = strided(use.groups, stride * use.size, 1, 0)
    return tape.repeat(tape.gather(use.by, ptr + offset * use.size, use.type.dtype, offsets, None), use.type.lanes)


def load_pair(tape: Tape, use: VectorUse, ptr: int, offset: int) -> tuple[Register, ...]:
    both = tape.read(use.by, ptr + offset * use.size, register_type(use.type.dtype, 2 * use.type.lanes))
    return tape.pick(both, 0, None, 2), tape.pick(both, 1, None, 2)


def _packed_offsets(tape: Tape, use: VectorUse, mask: Register) -> Register:
    """Where each active lane is, if memory holds only those."""
    return tape.arithmetic("mul", tape.convert(tape.apply(lanes.ACTIVE_BEFORE, mask), OFFSETS), use.size)


def expand_load(tape: Tape, use: VectorUse, ptr: int, offset: int, mask: Register, fallback: Register) -> Register:
    values = tape.gather(use.by, ptr + offset * use.size, use.type.dtype, _packed_offsets(tape, use, mask), mask)
    return tape.select(mask, values, fallback)


def store(
    tape: Tape,
    use: VectorUse,
    value: Register,
    ptr: int,
    offset: int,
    stride: int | None = None,
    block_stride: int | None = None,
    repeat_stride: int = 0,
    mask: Register | None = None,
    second: Register | None = None,
) -> None:
    """With a second value, each bit of the mask governs a lane of both."""
    address = ptr + offset * use.size + repeat_stride * BLOCK_BYTES
    if second:
        value = interleaved(tape, value, second)
    if spread := _offsets(use, value.type.lanes, value.type.dtype.itemsize, stride, block_stride):
        tape.scatter(use.by, address, value, spread, mask)
    else:
        tape.write(use.by, address, value, mask)


def store_pair(tape: Tape, use: VectorUse, lhs: Register, rhs: Register, ptr: int, offset: int) -> None:
    tape.write(use.by, ptr + offset * use.size, interleaved(tape, lhs, rhs))


def compress_store(tape: Tape, use: VectorUse, value: Register, ptr: int, offset: int, mask: Register) -> None:
    tape.scatter(use.by, ptr + offset * use.size, value, _packed_offsets(tape, use, mask), mask)


def broadcast(tape: Tape, use: VectorUse, src: Number) -> Register:
    if isinstance(src, Register) and isinstance(use.inst["src"].type, t.VReg):
        return tape.repeat(tape.pick(src, 0, use.groups or 1), use.type.lanes)
    return tape.repeat(tape.typed(src, use.type.dtype), use.type.lanes)


def constant(tape: Tape, use: VectorUse) -> Register:
    values = np.array([scalar(value, use.type.dtype) for value in use.attrs.get("value", ())], use.type.dtype)
    return tape.repeat(tapes.constant(values), use.type.lanes)


def shuffle(tape: Tape, use: VectorUse, src: Register) -> Register:
    return tape.apply(lanes.shuffling(tuple(use.attrs["indices"])), src)


def merge_channels(tape: Tape, use: VectorUse, channels: tuple[Register, ...]) -> Register:
    return tape.apply(transposition(len(channels), channels[0].type.lanes), *channels)


def split_channels(tape: Tape, use: VectorUse, src: Register) -> tuple[Register, ...]:
    count = len(use.inst.results)
    return tuple(tape.convert(tape.pick(src, first, None, count), use.type.dtype) for first in range(count))
