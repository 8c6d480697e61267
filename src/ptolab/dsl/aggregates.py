"""Arrays and records of numbers on the scalar unit's stack."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NoReturn

from ptolab.dsl.places import misuse
from ptolab.dsl.rows import issue
from ptolab.dsl.scalars import DType, Index, Number, Scalar, as_index, as_value, element_of, scalar_of
from ptolab.dsl.trace import Handle, current
from ptolab.ir import Value
from ptolab.ir import types as t


class LocalArray(Handle):
    """Numbers that a run-time subscript can pick from. They start out undefined."""

    def __init__(self, shape: Sequence[int], dtype: DType) -> None:
        self._element = element_of(dtype)
        type = t.Array("!pto.local_array", tuple(map(int, shape)), self._element)
        super().__init__(issue("pto.declare_local_array", {}, [type], "array").result)

    def _operands(self, key: Index | tuple[Index, ...]) -> dict[str, Value | list[Value]]:
        return {"array": self.operand(), "indices": [*map(as_index, key if isinstance(key, tuple) else (key,))]}

    def __getitem__(self, key: Index | tuple[Index, ...]) -> Scalar:
        return scalar_of(current().emit("pto.local_array_get", self._operands(key), None, [self._element]).result)

    def __setitem__(self, key: Index | tuple[Index, ...], value: Number) -> None:
        current().emit("pto.local_array_set", self._operands(key) | {"value": as_value(value, self._element)})

    def __iter__(self) -> NoReturn:
        raise misuse("a local array cannot be iterated; loop over indices with pto.range(...)")


def struct_type(*field_types: DType | t.Struct) -> t.Struct:
    return t.Struct(tuple(field if isinstance(field, t.Struct) else element_of(field) for field in field_types))


def declare_struct(struct_type: t.Struct) -> Handle:
    return Handle(issue("pto.declare_struct", {}, [struct_type], "struct").result)


def _field(struct: Handle, path: int | Sequence[int]) -> tuple[list[int], t.Scalar]:
    steps, type = [path] if isinstance(path, int) else list(path), struct.value.type
    for step in steps:
        if not isinstance(type, t.Struct) or step not in range(len(type.fields)):
            raise misuse(f"{type} has no field {step}")
        type = type.fields[step]
    if not isinstance(type, t.Scalar):
        raise misuse(f"the path must lead to a number, but ends at {type}")
    return steps, type


def struct_get(struct: Handle, path: int | Sequence[int]) -> Scalar:
    """`path` is the position of a field, or one for each level of nesting."""
    steps, type = _field(struct, path)
    return scalar_of(current().emit("pto.struct_get", {"struct": struct.operand()}, {"path": steps}, [type]).result)


def struct_set(struct: Handle, path: int | Sequence[int], value: Number) -> None:
    steps, type = _field(struct, path)
    current().emit("pto.struct_set", {"struct": struct.operand(), "value": as_value(value, type)}, {"path": steps})
