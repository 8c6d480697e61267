"""Conversions. Between types of two widths, VPTO's work on every second or fourth lane of the narrower register."""

from __future__ import annotations

import numpy as np

from ptolab.ir import types as t
from ptolab.numerics import lanes
from ptolab.numerics.encodings import F32, is_float
from ptolab.steps.vector.tape import Number, Tape
from ptolab.steps.vector.use import VectorUse
from ptolab.trace.vector import Register

_PARTS = {"EVEN": 0, "ODD": 1, "P0": 0, "P1": 1, "P2": 2, "P3": 3}


def _part(use: VectorUse) -> int:
    return _PARTS[use.attrs.get("part", "EVEN")]


def _widened_part(tape: Tape, use: VectorUse, src: Register) -> Register:
    """The lanes of the source for which the result has room."""
    have, room = (type.lanes * lanes.numbers_in(type.dtype) for type in (src.type, use.type))
    return tape.pick(src, _part(use) % (have // room), None, have // room) if have > room else src


def _converted(tape: Tape, use: VectorUse, src: Register, rounding: str, saturation: str | None) -> Register:
    dtype = use.type.dtype
    to_integer = is_float(src.type.dtype) and not is_float(dtype)
    saturates = saturation == "SAT" if saturation else to_integer or (is_float(dtype) and dtype.itemsize == 1)
    result = tape.apply(lanes.conversion(dtype, lanes.ROUNDINGS[rounding], saturates), src)
    ratio = use.type.lanes // result.type.lanes
    return tape.place(result, use.type.lanes, _part(use) % ratio, ratio)


def convert(tape: Tape, use: VectorUse, src: Register, mask: Register) -> Register:
    type = use.inst["mask"].type
    assert isinstance(type, t.VMask)
    size = src.type.dtype.itemsize
    masks_result = size < use.type.dtype.itemsize and type.granularity != f"b{8 * size}"
    source = _widened_part(tape, use, src if masks_result else tape.keep(src, mask))
    clamps = src.type.dtype == np.int16 and use.type.dtype == np.uint32  # this one has no switch for it
    result = _converted(tape, use, source, use.attrs.get("rnd", "R"), "SAT" if clamps else use.attrs.get("sat"))
    return tape.keep(result, mask) if masks_result else result


def convert_logical(tape: Tape, use: VectorUse, src: Register, mask: Register | None = None) -> Register:
    if src.type.dtype.kind in "iu" and (use.variant or use.signless_is_unsigned("src")):
        signed = use.variant == "signed" or (not use.variant and is_float(use.type.dtype))
        src = tape.view(src, np.dtype(f"{'i' if signed else 'u'}{src.type.dtype.itemsize}"))
    return tape.keep(_converted(tape, use, src, use.attrs.get("rounding", "R"), use.attrs.get("saturate")), mask)


def scaled(tape: Tape, use: VectorUse, src: Register, scalar: Number, mask: Register) -> Register:
    return _converted(tape, use, tape.keep(tape.arithmetic("mul", src, scalar), mask), use.attrs["rnd"], None)


def to_integral(tape: Tape, use: VectorUse, src: Register, mask: Register) -> Register:
    function = lanes.rounding_to_integral(lanes.ROUNDINGS[use.attrs["round_mode"]], src.type.dtype)
    return tape.keep(tape.apply(function, src), mask)


def exp_of_difference(tape: Tape, use: VectorUse, lhs: Register, rhs: Register, mask: Register) -> Register:
    parts = (_widened_part(tape, use, operand) for operand in (lhs, rhs, tape.mask_of(mask, lhs.type.lanes)))
    values, largest, active = parts
    difference = tape.arithmetic("sub", tape.convert(values, F32), tape.convert(largest, F32))
    return tape.keep(tape.arithmetic("exp", difference), active)


def bitcast(tape: Tape, use: VectorUse, src: Register) -> Register:
    return src
