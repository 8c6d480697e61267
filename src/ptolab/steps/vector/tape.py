"""Records the instructions of a vector scope, and computes at once whatever is constant."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any

import numpy as np

from ptolab.findings import Problem
from ptolab.findings.micro import MisalignedAccess
from ptolab.numerics import lanes
from ptolab.numerics.encodings import DType
from ptolab.numerics.formats import scalar
from ptolab.numerics.lanes import LaneFunction
from ptolab.numerics.plan import Array
from ptolab.ops.rules import BLOCK_BYTES
from ptolab.trace.faults import Halt
from ptolab.trace.sites import Site
from ptolab.trace.storage import PRIVATE, LocalStorage, arena_of
from ptolab.trace.vector import Accessor, Instruction, LiveRegister, Opcode, Register, RegisterType, register_type

BOOL, BYTE, OFFSETS = np.dtype(bool), np.dtype(np.uint8), np.dtype(np.int64)
MAX_STEPS = 1 << 22  # of one execution of one scope

Number = int | float | Register  # a register of one lane holds a scalar that comes with each issue
_NOTHING = register_type(BYTE, 0)


def constant(values: Array) -> Register:
    return Register(register_type(values.dtype, values.size), values.reshape(1, -1))


@lru_cache(maxsize=4096)
def first_lanes(count: int, lanes: int, step: int = 1) -> Register:
    """A mask of `lanes` bits, in which the first `count` of every `step`-th are set."""
    mask = np.zeros(lanes, bool)
    mask[: max(count, 0) * step : step] = True
    return constant(mask)


@lru_cache(maxsize=4096)
def strided(rows: int, stride: int, count: int, size: int) -> Register:
    """The offsets of `count` elements of `size` bytes in each of some rows."""
    return constant(np.add.outer(np.arange(rows) * stride, np.arange(count) * size))


@lru_cache(maxsize=4096)
def _filled(value: int | float, spelling: str, type: RegisterType) -> Register:
    """The spelling tells apart the values that Python takes as equal, such as the two zeros."""
    return constant(np.full(type.lanes, scalar(value, type.dtype)))


def filled(value: int | float, type: RegisterType) -> Register:
    return _filled(value, repr(value), type)


@cache
def zeros(type: RegisterType) -> Register:
    return constant(np.zeros(type.lanes, type.dtype))


@cache
def unsigned(size: int) -> DType:
    return np.dtype(f"u{size}")


@cache
def _result_type(function: LaneFunction, *types: RegisterType) -> RegisterType:
    result = function.call(*(zeros(type).value for type in types))
    return register_type(result.dtype, result.shape[1])


@lru_cache(maxsize=16384)
def _folded(function: LaneFunction, *operands: Register) -> Register:
    return constant(np.ascontiguousarray(function.call(*(operand.value for operand in operands))))


class Tape:
    """To the code that is generated for a scope, it stands in for the core."""

    def __init__(self, storage: LocalStorage, spend: Callable[[int], None]) -> None:
        self.storage = storage
        self._spend = spend  # charges the core for steps
        self.instructions: list[Instruction] = []
        self.problems: dict[object, Problem] = {}
        self.steps = 0
        self.sites: set[Site] = set()  # the ops that have been recorded
        self.unflushed: dict[object, Problem] = {}  # for each open stream of stores, what is wrong if it stays open
        self.cursor: Register | None = None  # the register AR: how many bytes `vstur` has stored
        self.squeezed: Register | None = None  # the mask of the last `vsqz`
        self._known: dict[tuple[Any, ...], Register] = {}
        self._broadcast: dict[Register, Register] = {}  # the one lane that each of these registers repeats

    # What generated code asks of a core

    def loop(self, number: int, lower: int, upper: int, step: int, cost: int) -> range:
        if step <= 0 and lower < upper:
            raise Halt("invalid", f"the loop's step is {step}; it must be above 0")
        step = max(step, 1)
        steps = cost * max(0, -((lower - upper) // step))
        self._spend(steps)
        self.steps += steps
        if self.steps > MAX_STEPS:
            raise Halt("unsupported", f"this loop takes one vector scope past the limit of {MAX_STEPS} steps")
        return range(lower, upper, step)

    def report(self, problem: Problem) -> None:
        self.problems.setdefault((type(problem), problem.places), problem)

    # Registers

    def apply(self, function: LaneFunction, *operands: Register) -> Register:
        key = function, *operands
        if (result := self._known.get(key)) is None:
            for operand in operands:
                if operand.value is None:
                    type = _result_type(function, *[operand.type for operand in operands])
                    result = Register(type)
                    self.instructions.append(Instruction(Opcode.COMPUTE, function, operands, type, result))
                    break
            else:
                result = _folded(function, *operands)
            self._known[key] = result
        return result

    def arithmetic(self, name: str, first: Register, *others: Number) -> Register:
        """The others take the type of the first."""
        dtype = first.type.dtype
        return self.apply(lanes.arithmetic(name, dtype), first, *[self.typed(other, dtype) for other in others])

    def typed(self, operand: Number, dtype: DType) -> Register:
        """A scalar is converted to the type, and a vector is reinterpreted."""
        if not isinstance(operand, Register):
            return filled(operand, register_type(dtype, 1))
        if operand.type.dtype == dtype:
            return operand
        return self.convert(operand, dtype) if operand.type.lanes == 1 else self.view(operand, dtype)

    def convert(self, value: Register, dtype: DType) -> Register:
        return value if value.type.dtype == dtype else self.apply(lanes.conversion(dtype), value)

    def view(self, value: Register, dtype: DType) -> Register:
        return value if value.type.dtype == dtype else self.apply(lanes.reinterpretation(dtype), value)

    def in_lanes_of(self, value: Register, size: int) -> Register:
        """The same bits, in lanes of `size` bytes."""
        return value if value.type.dtype.itemsize == size else self.view(value, unsigned(size))

    def pick(self, value: Register, start: int, stop: int | None = None, step: int = 1) -> Register:
        if stop == start + 1 and value in self._broadcast:
            return self._broadcast[value]
        return self.apply(lanes.picking(start, stop, step), value)

    def place(self, value: Register, count: int, start: int = 0, step: int = 1) -> Register:
        return value if value.type.lanes == count else self.apply(lanes.placing(count, start, step), value)

    def repeat(self, value: Register, count: int) -> Register:
        """Each lane as often as makes `count` lanes."""
        if value.type.lanes == count:
            return value
        result = self.apply(lanes.repeating(count // value.type.lanes), value)
        if value.type.lanes == 1:
            self._broadcast[result] = value
        return result

    # Masks

    def mask_of(self, mask: Register | None, count: int) -> Register:
        """One bit for each of `count` lanes. In a predicate, a lane obeys the bit of its first byte."""
        if mask is None:
            return first_lanes(count, count)
        if mask.type.lanes > count:
            return self.pick(mask, 0, None, mask.type.lanes // count)
        return self.repeat(mask, count)

    def select(self, mask: Register | None, chosen: Register, otherwise: Register) -> Register:
        mask = self.mask_of(mask, chosen.type.lanes)
        if mask.active == mask.type.every_lane:
            return chosen
        return self.apply(lanes.SELECT, mask, chosen, self.view(otherwise, chosen.type.dtype))

    def keep(self, value: Register, mask: Register | None) -> Register:
        """Inactive lanes become zero."""
        return value if mask is None else self.select(mask, value, zeros(value.type))

    # Memory

    def require_alignment(self, by: Accessor, address: int, alignment: int, writes: bool) -> None:
        if address % alignment and (MisalignedAccess, by) not in self.problems:
            self.problems[MisalignedAccess, by] = MisalignedAccess(
                kind="invalid",
                places=(by.site.location,),
                op=by.site.name,
                operand=by.pointer,
                address=address % PRIVATE,
                alignment=alignment,
                writes=writes,
                unaligned_form=alignment == BLOCK_BYTES,
            )

    def _fits(self, address: int, size: int) -> bool:
        arena = arena_of(address)
        return 0 <= address - arena * PRIVATE <= self.storage.capacity("vec", arena) - size

    def read(self, by: Accessor, address: int, type: RegisterType) -> Register:
        if not self._fits(address, type.size):
            return self.gather(by, address, type.dtype, strided(1, 0, type.lanes, type.dtype.itemsize), None)
        result = Register(type)
        self.instructions.append(Instruction(Opcode.READ, by, (), type, result, address))
        return result

    def write(self, by: Accessor, address: int, value: Register, mask: Register | None = None) -> None:
        type = value.type
        active = self.mask_of(mask, type.lanes).active
        if active == 0:
            return
        if active is not None and not active & active + 1:  # the first lanes and no others
            stored = register_type(type.dtype, active.bit_length())
            if self._fits(address, stored.size):
                self.instructions.append(Instruction(Opcode.WRITE, by, (value,), stored, None, address))
                return
        self.scatter(by, address, value, strided(1, 0, type.lanes, type.dtype.itemsize), mask)

    def gather(self, by: Accessor, address: int, dtype: DType, offsets: Register, mask: Register | None) -> Register:
        result = Register(register_type(dtype, offsets.type.lanes))
        operands = offsets, self.mask_of(mask, offsets.type.lanes)
        self.instructions.append(Instruction(Opcode.GATHER, by, operands, result.type, result, address))
        return result

    def scatter(self, by: Accessor, address: int, value: Register, offsets: Register, mask: Register | None) -> None:
        if offsets.type.lanes != value.type.lanes:
            raise ValueError("a scatter needs an offset for each lane")
        operands = value, offsets, self.mask_of(mask, offsets.type.lanes)
        self.instructions.append(Instruction(Opcode.SCATTER, by, operands, value.type, None, address))

    def barrier(self, kind: str) -> None:
        self.instructions.append(Instruction(Opcode.BARRIER, kind, (), _NOTHING))

    # The operands of the command

    def receive(self, operand: int, type: RegisterType, given: object = None) -> Register:
        if isinstance(given, LiveRegister) and given.constant:
            return given.constant
        result = Register(type)
        self.instructions.append(Instruction(Opcode.INPUT, None, (), type, result, operand))
        return result

    def leave(self, operand: int, value: Register) -> Register | None:
        """Keeps a register for later scopes. Gives it back if it is a constant, which they can use as such."""
        if value.value is not None:
            return value
        self.instructions.append(Instruction(Opcode.OUTPUT, None, (value,), value.type, None, operand))
        return None

    def show(self, hook: Callable[..., None], *registers: Register) -> None:
        self.instructions.append(Instruction(Opcode.SHOW, hook, registers, _NOTHING))
