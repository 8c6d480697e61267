"""Addresses in global memory."""

from __future__ import annotations

from typing import Any, NoReturn

from ptolab.dsl.choices import choose
from ptolab.dsl.places import misuse
from ptolab.dsl.rows import issue
from ptolab.dsl.scalars import DTYPES, DType, Index, Number, Scalar, as_value, element_of, i64, scalar_of
from ptolab.dsl.trace import Traced, current
from ptolab.ir import Value
from ptolab.ir import types as t
from ptolab.ops.enums import ENUMS


def ptr(elem: DType, space: str = "gm") -> t.Pointer:
    """The type of a pointer, to annotate a parameter with."""
    return t.Pointer(element_of(elem), choose(space, ENUMS["address_space"].cases, "space"))


class Pointer(Traced):
    """An address. `p + n` moves it by n elements, and `p[n]` is one element, reached through the scalar cache."""

    def __init__(self, value: Value) -> None:
        self._bind(value)
        assert isinstance(value.type, t.Pointer)
        self.type = value.type

    @property
    def dtype(self) -> DType:
        return DTYPES[self.type.element]

    def __add__(self, count: Index) -> Pointer:
        return Pointer(issue("pto.addptr", {"ptr": self, "offset": count}, [self.type], self.value.name).result)

    def __getitem__(self, offset: Index) -> Scalar:
        if isinstance(offset, slice | tuple):
            raise misuse("a pointer has no shape to slice; give it one with pto.make_tensor_view(...)")
        return scalar_of(issue("pto.load", {"ptr": self, "offset": offset}, [self.type.element]).result)

    def __setitem__(self, offset: Index, value: Number) -> None:
        issue("pto.store", {"ptr": self, "offset": offset, "value": value})

    def __iter__(self) -> NoReturn:
        raise misuse("a pointer cannot be iterated; loop over offsets with pto.range(...)")


def addptr(base_ptr: Pointer, index_offset: Index) -> Pointer:
    return base_ptr + index_offset


def castptr(int_addr: Pointer | Index, result_ptr_type: t.Pointer | DType) -> Any:
    """Converts between pointers of two element types, or between a pointer and an address in bytes."""
    source = int_addr.operand() if isinstance(int_addr, Pointer) else as_value(int_addr, t.I64)
    type = result_ptr_type if isinstance(result_ptr_type, t.Pointer) else t.I64
    result = current().emit("pto.castptr", {"src": source}, None, [type]).result
    return Pointer(result) if isinstance(type, t.Pointer) else scalar_of(result, i64)
