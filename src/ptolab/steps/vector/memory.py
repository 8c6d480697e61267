"""VPTO's aligned loads and stores in all their distributions, gathers and scatters."""

from __future__ import annotations

from functools import cache

from ptolab.numerics import lanes
from ptolab.numerics.encodings import dtype_of
from ptolab.ops.rules import BLOCK_BYTES
from ptolab.steps.vector.rearrange import halves, interleaved, low_parts, transposition
from ptolab.steps.vector.tape import BYTE, OFFSETS, Tape, strided, unsigned
from ptolab.steps.vector.use import VectorUse
from ptolab.target import REPEAT_BYTES
from ptolab.trace.faults import Halt
from ptolab.trace.vector import Register, register_type

_BLOCKS = REPEAT_BYTES // BLOCK_BYTES
_MASK_BYTES = REPEAT_BYTES // 8


@cache
def _distribution(dist: str) -> tuple[str, int]:
    """Its family, and the bytes of the lanes that it works on."""
    family, _, bits = dist.partition("_B")
    return (family, int(bits) // 8) if bits.isdecimal() else (dist, 1)


def _not_modelled(use: VectorUse) -> Halt:
    return Halt("unsupported", f"{use.inst.name} with the distribution {use.attrs['dist']} is not modelled")


def load(tape: Tape, use: VectorUse, ptr: int, offset: int) -> tuple[Register, int]:
    address, advanced = use.located(ptr, offset * use.size)
    family, size = _distribution(use.attrs.get("dist", "NORM"))
    count = REPEAT_BYTES // size
    dtype = use.type.dtype if use.type.dtype.itemsize == size else unsigned(size)

    def read(elements: int) -> Register:
        tape.require_alignment(use.by, address, min(elements * size, BLOCK_BYTES), writes=False)
        return tape.read(use.by, address, register_type(dtype, elements))

    match family:
        case "NORM":
            tape.require_alignment(use.by, address, BLOCK_BYTES, writes=False)
            result = tape.read(use.by, address, use.type)
        case "BRC" | "E2B" | "US":
            result = tape.repeat(read({"BRC": 1, "E2B": _BLOCKS, "US": count // 2}[family]), count)
        case "BRC_BLK":
            result = tape.apply(lanes.JOIN, *[read(BLOCK_BYTES)] * _BLOCKS)
        case "DS":
            result = tape.pick(read(2 * count), 0, None, 2)
        case "UNPK" | "UNPK4":
            ratio = 4 if family == "UNPK4" else 2
            result = tape.place(read(count // ratio), count, 0, ratio)
        case _:
            raise _not_modelled(use)
    return result, advanced


def load_pair(tape: Tape, use: VectorUse, ptr: int, offset: int) -> tuple[Register, Register, int]:
    address, advanced = use.located(ptr, offset * use.size)
    tape.require_alignment(use.by, address, BLOCK_BYTES, writes=False)
    family, size = _distribution(use.attrs["dist"])
    both = tape.read(use.by, address, register_type(unsigned(size), 2 * REPEAT_BYTES // size))
    if family == "BDINTLV":
        return *halves(tape, tape.apply(transposition(_BLOCKS, 2, BLOCK_BYTES), both)), advanced
    return tape.pick(both, 0, None, 2), tape.pick(both, 1, None, 2), advanced


def store(tape: Tape, use: VectorUse, value: Register, ptr: int, offset: int, mask: Register) -> int:
    address, advanced = use.located(ptr, offset * use.size)
    family, size = _distribution(use.attrs["dist"]) if "dist" in use.attrs else ("NORM", value.type.dtype.itemsize)
    tape.require_alignment(use.by, address, size if family == "1PT" else BLOCK_BYTES, writes=True)
    match family:
        case "NORM":
            tape.write(use.by, address, tape.in_lanes_of(value, size), mask)
        case "1PT":
            tape.write(use.by, address, tape.pick(tape.in_lanes_of(value, size), 0, 1))
        case "PK" | "PK4":
            tape.write(use.by, address, low_parts(tape, value, 1 if family == "PK4" else size // 2, size), mask)
        case _:
            raise _not_modelled(use)
    return advanced


def store_pair(tape: Tape, use: VectorUse, lhs: Register, rhs: Register, ptr: int, offset: int, mask: Register) -> None:
    address, size = ptr + offset * use.size, _distribution(use.attrs["dist"])[1]
    tape.require_alignment(use.by, address, BLOCK_BYTES, writes=True)
    tape.write(use.by, address, interleaved(tape, tape.in_lanes_of(lhs, size), tape.in_lanes_of(rhs, size)))


def _whole_blocks(tape: Tape, mask: Register) -> Register:
    """A block takes part if any of its lanes is active."""
    return tape.apply(lanes.reduction("max", _BLOCKS, mask.type.dtype), mask)


def _block_offsets(stride: int, size: int) -> Register:
    return strided(_BLOCKS, stride % (1 << 16) * BLOCK_BYTES, BLOCK_BYTES // size, size)


def load_blocks(
    tape: Tape, use: VectorUse, ptr: int, block_stride: int, offset: int, mask: Register
) -> tuple[Register, int]:
    address, advanced = use.located(ptr, offset * BLOCK_BYTES)
    tape.require_alignment(use.by, address, BLOCK_BYTES, writes=False)
    offsets = _block_offsets(block_stride, use.type.dtype.itemsize)
    return tape.gather(use.by, address, use.type.dtype, offsets, _whole_blocks(tape, mask)), advanced


def store_blocks(
    tape: Tape, use: VectorUse, value: Register, ptr: int, block_stride: int, offset: int, mask: Register
) -> int:
    address, advanced = use.located(ptr, offset * BLOCK_BYTES)
    tape.require_alignment(use.by, address, BLOCK_BYTES, writes=True)
    tape.scatter(use.by, address, value, _block_offsets(block_stride, value.type.dtype.itemsize), mask)
    return advanced


def _byte_offsets(tape: Tape, indices: Register, size: int) -> Register:
    numbers = tape.convert(tape.view(indices, unsigned(indices.type.dtype.itemsize)), OFFSETS)
    return tape.arithmetic("mul", numbers, size)


def gather(
    tape: Tape, use: VectorUse, ptr: int, indices: Register, mask: Register, fallback: Register | None = None
) -> Register:
    """Elements that are narrower than the indices come with zeros above them."""
    tape.require_alignment(use.by, ptr, use.size, writes=False)
    offsets = _byte_offsets(tape, indices, 1 if use.variant == "bytes" else use.size)
    values = tape.gather(use.by, ptr, dtype_of(use.element("ptr").name), offsets, mask)
    count = use.type.size // use.size
    values = tape.place(values, count, 0, count // values.type.lanes)
    return tape.select(mask, values, fallback) if fallback else values


def gather_blocks(tape: Tape, use: VectorUse, ptr: int, indices: Register, mask: Register) -> Register:
    tape.require_alignment(use.by, ptr, BLOCK_BYTES, writes=False)
    dtype, count = use.type.dtype, use.type.lanes
    starts = tape.repeat(_byte_offsets(tape, tape.pick(tape.in_lanes_of(indices, 4), 0, _BLOCKS), 1), count)
    offsets = tape.arithmetic("add", starts, _block_offsets(0, dtype.itemsize))
    return tape.gather(use.by, ptr, dtype, offsets, tape.pick(mask, 0, 4 * _BLOCKS, 4))


def scatter(tape: Tape, use: VectorUse, value: Register, ptr: int, indices: Register, mask: Register) -> None:
    """With fewer indices than lanes, every second lane is stored."""
    tape.require_alignment(use.by, ptr, use.size, writes=True)
    stored = tape.pick(value, 0, None, value.type.lanes // indices.type.lanes)
    tape.scatter(use.by, ptr, stored, _byte_offsets(tape, indices, use.size), mask)


def _locate_mask(tape: Tape, use: VectorUse, ptr: int, offset: int, writes: bool) -> tuple[int, int]:
    unit = _MASK_BYTES // 2 if use.attrs["dist"] in ("US", "PK") else _MASK_BYTES
    address, advanced = use.located(ptr, offset * unit if use.variant == "immediate" else offset)
    tape.require_alignment(use.by, address, unit, writes)
    return address, advanced


def load_mask(tape: Tape, use: VectorUse, ptr: int, offset: int) -> tuple[Register, int]:
    address, advanced = _locate_mask(tape, use, ptr, offset, writes=False)
    size = {"NORM": _MASK_BYTES, "US": _MASK_BYTES // 2, "DS": 2 * _MASK_BYTES}[use.attrs["dist"]]
    bits = tape.apply(lanes.UNPACK_BITS, tape.read(use.by, address, register_type(BYTE, size)))
    return tape.mask_of(bits, REPEAT_BYTES), advanced


def store_mask(tape: Tape, use: VectorUse, value: Register, ptr: int, offset: int) -> int:
    address, advanced = _locate_mask(tape, use, ptr, offset, writes=True)
    bits = tape.pick(value, 0, None, 2) if use.attrs["dist"] == "PK" else value
    tape.write(use.by, address, tape.apply(lanes.PACK_BITS, bits))
    return advanced


def barrier(tape: Tape, use: VectorUse) -> None:
    tape.barrier(str(use.attrs["kind"]))
