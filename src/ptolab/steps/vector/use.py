"""One vector op in a function, as the functions that record it see it."""

from __future__ import annotations

from functools import cached_property
from importlib import import_module
from typing import Any

from ptolab.ir import Inst
from ptolab.ir import types as t
from ptolab.numerics.encodings import dtype_of
from ptolab.ops.micro.definition import MicroOp
from ptolab.steps.vector.tape import BOOL, Tape
from ptolab.target import REPEAT_BYTES
from ptolab.trace.faults import Halt
from ptolab.trace.vector import Accessor, Register, RegisterType, register_type


def type_in_registers(type: t.Type) -> RegisterType | None:
    """None for what stays with the scalar unit."""
    if isinstance(type, t.VMask):
        return register_type(BOOL, type.lanes or REPEAT_BYTES)
    if isinstance(type, t.VReg):
        count = type.element.count if isinstance(type.element, t.Packed) else 1
        return register_type(dtype_of(type.element.name), type.lanes * count)
    return None


class VectorUse:
    """The function of its row takes the tape, this, and the operands by role. It gives a result or a tuple of them.

    It may give more results than the op has, and registers of any type with the right bits.
    """

    def __init__(self, op: MicroOp, inst: Inst) -> None:
        self.inst = inst
        self.attrs = inst.attrs
        self.variant = op.variant
        self._types = [type_in_registers(value.type) for value in inst.results]
        self._advances = len(inst.results) > op.syntax.results
        family, _, name = op.compute.partition(".")
        self._function = getattr(import_module(f"{__package__}.{family}"), name)
        pointer = inst.get("ptr")
        self.by = Accessor(inst, repr(pointer))
        self.size = pointer.type.element.size if pointer and isinstance(pointer.type, t.Pointer) else 0

    def record(self, tape: Tape, /, **operands: Any) -> list[Any]:
        tape.sites.add(self.inst)
        try:
            given = self._function(tape, self, **operands)
            results = list(given[: len(self._types)]) if isinstance(given, tuple) else [given]
            for index, type in enumerate(self._types):
                result = results[index]
                if (type or isinstance(result, Register)) and result.type is not type:
                    results[index] = self._retyped(tape, result, type)
        except OverflowError:
            raise Halt("out-of-bounds", f"{self.inst.name} has an offset or a stride beyond 64 bits") from None
        except (ValueError, TypeError, IndexError, AttributeError, ZeroDivisionError) as error:
            types = ", ".join(str(value.type) for value in (*self.inst.operands, *self.inst.results))
            raise Halt("invalid", f"the types of {self.inst.name} do not fit together: {types}") from error
        return results

    @staticmethod
    def _retyped(tape: Tape, result: Register, type: RegisterType | None) -> Register:
        if type is None or result.type.size != type.size or BOOL in (type.dtype, result.type.dtype):
            raise ValueError("a result has the wrong type")
        return tape.view(result, type.dtype)

    @cached_property
    def type(self) -> RegisterType:
        """Of its first result."""
        if self._types[0] is None:
            raise ValueError("the first result is no register")
        return self._types[0]

    @property
    def groups(self) -> int:
        """Into how many equal groups a VMI op divides the lanes; 0 if it does not say."""
        return int(self.attrs.get("group") or self.attrs.get("num_groups") or 0)

    def located(self, pointer: int, distance: int) -> tuple[int, int]:
        """The address to access, and the pointer moved on. An op that returns the latter accesses the old address."""
        return pointer if self._advances else pointer + distance, pointer + distance

    def element(self, role: str) -> t.Scalar:
        type = self.inst[role].type
        assert isinstance(type, t.VReg | t.Pointer)
        return type.element

    def signless_is_unsigned(self, role: str) -> bool:
        """VMI takes an integer with no stated sign as unsigned, and VPTO as signed."""
        type = self.inst[role].type
        return isinstance(type, t.VReg) and type.logical and type.element.name.startswith("i")
