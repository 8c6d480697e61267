"""A vector scope as a command: straight-line code on registers, in which every address is known.

The scalar part of a scope, with its loops, pointers and tail masks, has been worked out before. What is left computes
on whole registers, and moves them to and from UB.
"""

from __future__ import annotations

from collections.abc import Callable
from enum import Enum, auto
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from ptolab.numerics.encodings import DType
from ptolab.numerics.lanes import LaneFunction
from ptolab.numerics.plan import Array
from ptolab.trace.commands import Scope, Site
from ptolab.trace.frozen import frozen


class RegisterType:
    """`register_type` makes them, so that equal types are one object."""

    __slots__ = ("dtype", "every_lane", "lanes", "size")

    def __init__(self, dtype: DType, lanes: int) -> None:
        self.dtype = dtype
        self.lanes = lanes
        self.size = lanes * dtype.itemsize
        self.every_lane = (1 << lanes) - 1  # a set of lanes is the bits of an integer


@cache
def register_type(dtype: DType, lanes: int) -> RegisterType:
    return RegisterType(dtype, lanes)


def lane_set(mask: Array) -> int:
    return int.from_bytes(np.packbits(mask, bitorder="little").tobytes(), "little")


def lane_mask(lanes: int, count: int) -> Array:
    """The opposite of `lane_set`."""
    packed = np.frombuffer(lanes.to_bytes(-(-count // 8), "little"), np.uint8)
    return np.unpackbits(packed, count=count, bitorder="little").view(bool)


class Register:
    """It is assigned once. A constant has its `value`, of shape (1, lanes), and a constant mask its `active` lanes."""

    __slots__ = ("active", "type", "value")

    def __init__(self, type: RegisterType, value: Array | None = None) -> None:
        self.type = type
        self.value = value
        self.active = lane_set(value) if value is not None and value.dtype == bool else None


class LiveRegister:
    """A register that one scope leaves for a later one. Its `data` is there once the first has run."""

    __slots__ = ("constant", "data")

    def __init__(self, constant: Register | None) -> None:
        self.constant = constant
        self.data: Array | None = None


class Opcode(Enum):
    COMPUTE = auto()  # result = function(operands)
    READ = auto()  # result = the bytes at the address
    WRITE = auto()  # (value): puts its first lanes at the address
    GATHER = auto()  # (offsets, mask): each active lane comes from the address plus its offset in bytes; others are 0
    SCATTER = auto()  # (value, offsets, mask)
    INPUT = auto()  # result = the command's operand with the number `address`: a scalar, or a `LiveRegister`
    OUTPUT = auto()  # (value): fills that operand
    BARRIER = auto()  # a `mem_bar`, which changes no value
    SHOW = auto()  # calls a debugging hook with its operands


class Accessor(NamedTuple):
    """An op that accesses memory, and the name of its pointer."""

    site: Site
    pointer: str


class Instruction:
    """`type` is that of the result, or of what is stored. `detail` is a function, a `Accessor`, or a barrier's kind."""

    __slots__ = ("address", "detail", "opcode", "operands", "result", "type")

    def __init__(
        self,
        opcode: Opcode,
        detail: LaneFunction | Accessor | Callable[..., None] | str | None,
        operands: tuple[Register, ...],
        type: RegisterType,
        result: Register | None = None,
        address: int = 0,
    ) -> None:
        self.opcode = opcode
        self.detail: Any = detail
        self.operands = operands
        self.type = type
        self.result = result
        self.address = address


@frozen(kw_only=True)
class VectorScope(Scope):
    """If some of its addresses or masks come from data, its last operand is called with the values of `watched`."""

    instructions: tuple[Instruction, ...]
    # For each instruction: more than the depth of every one that it must follow, by a register or by memory.
    depths: tuple[int, ...]
    live: tuple[int, ...]  # for each instruction: the lanes of its result that matter, or of what it stores
    watched: tuple[Register, ...]

    @property
    def shows(self) -> bool:
        return any(instruction.opcode is Opcode.SHOW for instruction in self.instructions)
