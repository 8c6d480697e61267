"""Scalars travel between orchestration and kernels as 64-bit patterns, a narrower value in the low bits."""

from __future__ import annotations

import struct
from math import copysign, inf

from ptolab.ir.types import Scalar
from ptolab.numerics.formats import dtype_of, scalar
from ptolab.ops.arithmetic import wrap

MASK = (1 << 64) - 1
_FORMATS = {"f16": struct.Struct("<e"), "f32": struct.Struct("<f"), "f64": struct.Struct("<d")}


class Bits(int):
    """A pattern that remembers the number it came from, for a stand-in, whose parameters have no types."""

    value: float


def element_bits(value: float, element: Scalar) -> int:
    """The bits with which a tensor of that element type holds the value."""
    return int.from_bytes(scalar(value, dtype_of(element.name)).tobytes(), "little")


def _pattern(value: float, type: Scalar) -> int:
    if not type.is_float:
        return int(value) & ((1 << 8 * type.size) - 1)
    if type.name == "bf16":
        return element_bits(value, type)
    try:
        packed = _FORMATS[type.name].pack(value)
    except OverflowError:
        packed = _FORMATS[type.name].pack(copysign(inf, value))
    return int.from_bytes(packed, "little")


def to_bits(value: float, type: Scalar) -> int:
    bits = Bits(_pattern(value, type))
    bits.value = value
    return bits


def from_bits(bits: int, type: Scalar) -> int | float:
    width = type.bits
    if width == 1:
        return int(bits & 0xFF != 0)
    bits &= (1 << width) - 1
    if not type.is_float:
        return wrap(bits, type)
    if type.name == "bf16":
        return from_bits(bits << 16, Scalar("f32"))
    value: float = _FORMATS[type.name].unpack(bits.to_bytes(width // 8, "little"))[0]
    return value


def can_carry(type: Scalar) -> bool:
    return not type.is_float or type.bits > 8
