"""What a vector scope means: its instructions, one after another."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ptolab.numerics.encodings import DType
from ptolab.numerics.formats import scalar
from ptolab.numerics.plan import Array
from ptolab.trace.vector import Instruction, LiveRegister, Opcode, Register, VectorScope

BytesOf = Callable[[str, int], tuple[Array, int]]  # as `ReferenceEngine.bytes_of`


def elements_at_every_byte(data: Array, dtype: DType) -> Array:
    return np.ndarray(max(len(data) - dtype.itemsize + 1, 0), dtype, data, 0, (1,))


def gather(data: Array, dtype: DType, offsets: Array, mask: Array) -> Array:
    """A lane that would leave the buffer is skipped. The scope's analysis reports it, if it matters."""
    elements = elements_at_every_byte(data, dtype)
    mask = mask & (offsets >= 0) & (offsets < len(elements))
    result = np.zeros(offsets.shape, dtype)
    result[mask] = elements[offsets[mask]]
    return result


def scatter(data: Array, values: Array, offsets: Array, mask: Array) -> None:
    elements = elements_at_every_byte(data, values.dtype)
    mask = mask & (offsets >= 0) & (offsets < len(elements))
    elements[offsets[mask]] = values[mask]


def input_of(instruction: Instruction, operands: tuple[Any, ...]) -> Array:
    given = operands[instruction.address]
    if isinstance(given, LiveRegister):
        assert given.data is not None
        return given.data
    return scalar(given, instruction.type.dtype).reshape(1, 1)


def run_scope(command: VectorScope, bytes_of: BytesOf, *operands: Any) -> None:
    values: dict[Register, Array] = {}

    def value_of(register: Register) -> Array:
        return values[register] if register.value is None else register.value

    for instruction in command.instructions:
        result = _perform(instruction, [value_of(operand) for operand in instruction.operands], bytes_of, operands)
        if instruction.result and result is not None:
            values[instruction.result] = result
    if command.watched:
        operands[-1]([values[register] for register in command.watched])


def _perform(instruction: Instruction, inputs: list[Array], bytes_of: BytesOf, operands: tuple[Any, ...]) -> Any:
    opcode, type = instruction.opcode, instruction.type
    if opcode is Opcode.COMPUTE:
        return instruction.detail.call(*inputs)
    if opcode is Opcode.INPUT:
        return input_of(instruction, operands)
    if opcode is Opcode.OUTPUT:
        operands[instruction.address].data = inputs[0]
        return None
    if opcode is Opcode.SHOW:
        return instruction.detail(*inputs)
    data, first = bytes_of("vec", instruction.address)
    start = instruction.address - first
    if opcode is Opcode.GATHER:
        return gather(data, type.dtype, start + inputs[0], inputs[1])
    if opcode is Opcode.SCATTER:
        return scatter(data, inputs[0], start + inputs[1], inputs[2])
    stored = np.ndarray((1, type.lanes), type.dtype, data, start)
    if opcode is Opcode.READ:
        return stored.copy()
    stored[...] = inputs[0][:, : type.lanes]
    return None
