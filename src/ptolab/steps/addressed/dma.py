"""Copies in bursts. Those with global memory count bytes and strides; the others count blocks and the gaps between."""

from __future__ import annotations

import numpy as np

from ptolab.ir import types as t
from ptolab.numerics.formats import dtype_of, scalar
from ptolab.ops.rules import BLOCK_BYTES, round_up
from ptolab.steps.addressed.builder import Loop, TransferBuilder, field, rows_layout, trips
from ptolab.trace import CUBE
from ptolab.trace.commands import Compute, Epilogue, Load, Padding, Store
from ptolab.trace.faults import Halt

_PARAMETER_BLOCK = 64  # bytes
_OTHER_CORE = {("vec", "mat"): CUBE, ("mat", "vec"): 1}  # L1 fills the UB of the first vector core


def _written_loops(b: TransferBuilder) -> list[Loop]:
    roles = "loop_counts", "loop_src_strides", "loop_dst_strides"
    counts, src, dst = ([b.values[value] for value in b.inst.all(role)] for role in roles)
    return list(zip(counts, src, dst, strict=True))


def _loops(b: TransferBuilder) -> list[Loop]:
    """An op with no loops of its own obeys the loop registers of its direction."""
    if loops := _written_loops(b):
        return loops
    if not (sizes := b.registers.get(f"loop_size_{b.variant}")):
        return []
    first, second = (b.registers.get(f"loop{level}_stride_{b.variant}", (0, 0)) for level in (1, 2))
    if b.variant == "outtol1":  # these pack their two numbers into one word
        sizes = field(sizes[0], 21, 21), field(sizes[0], 0, 21)
        first, second = ((field(pair[0], 0, 40), field(pair[0], 40, 24)) for pair in (first, second))
    return [(sizes[1], first[0], first[1]), (sizes[0], second[0], second[1])]


def _unit(b: TransferBuilder, role: str, *byte_counts: int) -> tuple[str, int]:
    """The element type to copy in, and its size: that of the pointer if it divides all, and else a byte."""
    element = t.Scalar(b.element(role).name)
    return ("ui8", 1) if any(count % element.size for count in byte_counts) else (element.name, element.size)


def _check_rows(b: TransferBuilder, role: str, address: int, count: int, length: int, pitch: int) -> None:
    """Rows that follow each other with no gap are one burst."""
    b.require_alignment(role, address)
    if count > 1 and pitch != length and not b.faults:
        b.require_alignment(role, address + pitch)


def _pad_value(b: TransferBuilder, element: str) -> np.typing.NDArray[np.generic]:
    value = b["pad"] if "pad" in b else b.register("mov_pad_val")
    dtype = dtype_of(element)
    return scalar(value, dtype if isinstance(value, float) else np.dtype(f"u{dtype.itemsize}")).view(dtype)


def load(b: TransferBuilder) -> None:
    count, length, src_stride, pitch = b.numbers("count length src_stride dst_stride")
    element, size = _unit(b, "dst", length)
    pads = "pad" in b or b.get("pads")
    left, width = b.get("left") if pads else 0, length // size
    padded = round_up((left + width + b.get("right")) * size, BLOCK_BYTES) // size if pads else width
    if count > 1 and pads and pitch >= (left + width) * size:
        padded = min(padded, pitch // size)
    for offset, shift in trips(_loops(b)):
        _check_rows(b, "dst", b["dst"] + shift, count, length, pitch)
        whole = b.region("dst", rows_layout(b.space("dst"), b["dst"] + shift, element, (count, padded), pitch))
        if not whole or width <= 0:
            return b.issue(None)
        b.in_gm("src", element, (count, width), (src_stride, size))
        padding = Padding(whole, _pad_value(b, element)) if padded > width else None
        dst = b.storage.slice(whole.layout, (0, left, count, width))
        b.issue(Load(*b.common(), dst=dst, padding=padding), offset)
    return None


def store(b: TransferBuilder) -> None:
    count, length, pitch, dst_stride = b.numbers("count length src_stride dst_stride")
    atomic = b.atomic_mode()
    element, size = (atomic[0], t.Scalar(atomic[0]).size) if atomic else _unit(b, "src", length)
    for shift, offset in trips(_loops(b)):
        _check_rows(b, "src", b["src"] + shift, count, length, pitch)
        src = b.region("src", rows_layout("vec", b["src"] + shift, element, (count, length // size), pitch))
        if not src:
            return b.issue(None)
        b.in_gm("dst", element, src.shape, (dst_stride, size), atomic=bool(atomic))
        b.issue(Store(*b.common(), src=src, epilogue=Epilogue(), combine=atomic[1] if atomic else "add"), offset)
    return None


def _move_blocks(b: TransferBuilder, block: int, source: str, dest: str) -> None:
    count, length, src_gap, dst_gap = b.numbers("count length src_stride dst_stride")
    size, spaces = t.Scalar(source).size, (b.space("src"), b.space("dst"))
    shape, owner = (count, length * block // size), _OTHER_CORE.get(spaces)
    pitches = (length + src_gap) * block, length * block // size * t.Scalar(dest).size + dst_gap * block
    for src_shift, dst_shift in trips(_written_loops(b)):
        b.require_alignment("src", b["src"] + src_shift)
        b.require_alignment("dst", b["dst"] + dst_shift)
        src = b.region("src", rows_layout(spaces[0], b["src"] + src_shift, source, shape, pitches[0]))
        dst = b.region("dst", rows_layout(spaces[1], b["dst"] + dst_shift, dest, shape, pitches[1]), owner=owner)
        b.move(src, dst, owner)


def move(b: TransferBuilder) -> None:
    element = b.element("src").name
    _move_blocks(b, BLOCK_BYTES, element, element)


def move_biases(b: TransferBuilder) -> None:
    """The table holds 32 bits for each bias, so halves are widened."""
    element = b.element("src")
    _move_blocks(b, BLOCK_BYTES, element.name, "f32" if element.is_float else element.name)


def move_parameters(b: TransferBuilder) -> None:
    _move_blocks(b, _PARAMETER_BLOCK, "ui8", "ui8")


def fill(b: TransferBuilder) -> None:
    bits = b.inst.attrs.get("fill_word_bits")
    if bits not in (16, 32):
        raise Halt("invalid", f"the fill_word_bits of {b.name} must be 16 or 32, not {bits}")
    count, length, gap = b.numbers("count length dst_stride")
    address, element = b["dst"] + b.get("offset"), f"ui{int(bits)}"
    b.require_alignment("dst", address)
    shape = count, length * BLOCK_BYTES * 8 // bits
    if b.region("dst", rows_layout("mat", address, element, shape, (length + gap) * BLOCK_BYTES)):
        arguments = {"dst": b.local[0], "value": scalar(b["value"], dtype_of(element))}
        b.issue(Compute(*b.common(), function="fractals.fill", arguments=arguments))
