"""Unaligned loads and stores. A stream of stores writes whole blocks, and holds back the rest until it is flushed."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ptolab.findings.micro import MisplacedFlush, UnflushedStream
from ptolab.numerics import lanes
from ptolab.ops.rules import BLOCK_BYTES
from ptolab.steps.vector.tape import BYTE, OFFSETS, Tape, strided, zeros
from ptolab.steps.vector.use import VectorUse
from ptolab.trace.faults import Halt
from ptolab.trace.storage import PRIVATE
from ptolab.trace.vector import Register, register_type


class Stream(NamedTuple):
    """The value of a `!pto.align`."""

    held: tuple[tuple[int, Register], ...] = ()  # bytes that are not in UB yet, each run with its address
    end: int | None = None  # where the last store stopped
    squeezes: Register | None = None  # the last value of a stream of `vstur`, whose addresses come from data


def start(tape: Tape, use: VectorUse) -> tuple[Stream]:
    return (Stream(),)


def prime(tape: Tape, use: VectorUse, ptr: int) -> tuple[Stream]:
    return (Stream(),)


def load(tape: Tape, use: VectorUse, ptr: int, align: Stream, offset: int = 0) -> tuple[Register, Stream, int]:
    tape.require_alignment(use.by, ptr, use.size, writes=False)
    return tape.read(use.by, ptr, use.type), align, ptr + offset * use.size


def load_once(tape: Tape, use: VectorUse, ptr: int, offset: int) -> Register:
    return load(tape, use, ptr + offset * use.size, Stream())[0]


def _continued(tape: Tape, use: VectorUse, old: Stream, new: Stream, lost: int | None) -> Stream:
    tape.unflushed.pop(old, None)
    if lost != 0:
        tape.unflushed[new] = UnflushedStream(kind="invalid", places=(use.inst.location,), op=use.inst.name, lost=lost)
    return new


def _append(tape: Tape, use: VectorUse, stream: Stream, address: int, data: Register) -> Stream:
    end = address + data.type.size
    boundary, held = end - end % BLOCK_BYTES, []
    for first, run in (*stream.held, (address, data)):
        whole = min(max(boundary - first, 0), run.type.size)
        if whole:
            tape.write(use.by, first, tape.pick(run, 0, whole))
        if whole < run.type.size:
            held.append((first + whole, tape.pick(run, whole)))
    return _continued(tape, use, stream, Stream(tuple(held), end), sum(run.type.size for _, run in held))


def store(tape: Tape, use: VectorUse, align: Stream, offset: int, value: Register, ptr: int) -> tuple[Stream, int]:
    size = offset * use.size
    if not 0 <= size <= value.type.size:
        raise Halt("invalid", f"{use.inst.name} cannot store {offset} elements of a register with {value.type.lanes}")
    return _append(tape, use, align, ptr, tape.pick(tape.view(value, BYTE), 0, size)) if size else align, ptr + size


def store_mask(tape: Tape, use: VectorUse, align: Stream, value: Register, ptr: int) -> tuple[Stream, int]:
    """It stores one bit for each lane."""
    data = tape.apply(lanes.PACK_BITS, tape.pick(value, 0, None, use.size))
    return _append(tape, use, align, ptr, data), ptr + data.type.size


def flush(tape: Tape, use: VectorUse, align: Stream, ptr: int, offset: int | None = None) -> int:
    tape.unflushed.pop(align, None)
    address = ptr + (offset or 0) * use.size
    if offset is not None and align.held and align.end is not None and address != align.end:
        at, expected = address % PRIVATE, align.end % PRIVATE
        tape.report(
            MisplacedFlush(kind="invalid", places=(use.inst.location,), op=use.inst.name, address=at, expected=expected)
        )
    for first, run in align.held:
        tape.write(use.by, first, run)
    return address


def _cursor(tape: Tape, use: VectorUse) -> Register:
    if tape.cursor is None:
        message = f"{use.inst.name} uses the value that an earlier scope left in AR, which is not modelled"
        raise Halt("unsupported", message, 'start the scope with pto.sprclr "AR"')
    return tape.cursor


def clear_cursor(tape: Tape, use: VectorUse) -> None:
    tape.cursor = zeros(register_type(OFFSETS, 1))


def store_cursor(tape: Tape, use: VectorUse, ptr: int, offset: int) -> int:
    address, advanced = use.located(ptr, 4 * offset if use.variant == "immediate" else offset)
    tape.require_alignment(use.by, address, 4, writes=True)
    tape.write(use.by, address, tape.convert(_cursor(tape, use), np.dtype(np.uint32)))
    return advanced


def store_squeezed(tape: Tape, use: VectorUse, align: Stream, value: Register, ptr: int) -> tuple[Stream]:
    if tape.squeezed is None:
        raise Halt("invalid", f"{use.inst.name} stores what a vsqz has kept, but this scope has had none")
    count = tape.apply(lanes.reduction("add", 1, OFFSETS), tape.squeezed)
    size, cursor = tape.arithmetic("mul", count, use.size), _cursor(tape, use)
    offsets = strided(1, 0, value.type.lanes, use.size)
    kept = tape.apply(lanes.comparison("lt"), offsets, size)
    tape.scatter(use.by, ptr, value, tape.arithmetic("add", offsets, cursor), kept)
    if use.attrs["mode"] == "POST_UPDATE":
        tape.cursor = tape.arithmetic("add", cursor, size)
    return (_continued(tape, use, align, Stream(squeezes=value), None),)
