"""Writes the instructions of one lifted function, and knows what each LLVM name stands for."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache

from ptolab.cpp.debug_info import SourcePosition
from ptolab.cpp.llvm import LlvmType
from ptolab.diagnostics import Kind
from ptolab.ir import Attribute, Block, Inst, Value
from ptolab.ir import types as t
from ptolab.ir.attributes import Number, Real

BYTES = t.Pointer(t.Scalar("i8"))  # any pointer to global memory or to the stack
_FLOATS = {"half": "f16", "bfloat": "bf16", "float": "f32", "double": "f64"}

RoleValues = Mapping[str, Value | Sequence[Value] | None]


class CannotLift(Exception):
    """A core that reaches this statement stops there, with a finding."""

    def __init__(self, message: str, kind: Kind = "unsupported") -> None:
        super().__init__(message)
        self.kind = kind


class CppValue(Value):
    """A value that findings call by the author's name for it, with no `%`."""

    __slots__ = ()

    def __repr__(self) -> str:
        return self.name


@cache
def lifted_type(type: LlvmType) -> t.Type:
    """A pointer into a local buffer is just its address."""
    if not isinstance(type, str) or type == "fp128":
        raise CannotLift("a vector, a long double or a whole struct in a register is not modelled")
    if type.startswith("ptr"):
        return BYTES if type == "ptr" else t.I64
    return t.Scalar(_FLOATS.get(type, type))


class LiftedBuilder:
    def __init__(self, position: SourcePosition) -> None:
        self.position = position  # of the instructions that are added
        self.constants = Block()  # runs before `block`
        self.block = Block()
        self.scope: ChainMap[Hashable, Value] = ChainMap()  # a map for each open region
        self._pool: dict[tuple[str, t.Type], Value] = {}
        self._homes: dict[Value, Block] = {}

    def add(self, name: str, operands: RoleValues | None = None, /, **attrs: Attribute) -> Inst:
        inst = Inst.build(name, operands, attrs)
        inst.source, inst.offset = self.position
        self.block.insts.append(inst)
        return inst

    def result(self, inst: Inst, type: t.Type, name: str = "") -> Value:
        value = CppValue(name or f"v{len(self._homes)}", type, inst)
        inst.results.append(value)
        self._homes[value] = self.block
        return value

    def value(self, op: str, operands: RoleValues, type: t.Type, name: str = "", /, **attrs: Attribute) -> Value:
        return self.result(self.add(op, operands, **attrs), type, name)

    def is_made_in(self, value: Value, block: Block) -> bool:
        return self._homes.get(value) is block

    @contextmanager
    def inside(self, block: Block) -> Iterator[Mapping[Hashable, Value]]:
        """Adds to another block. It gives the names that are bound in there, which end with it."""
        outer, self.block, self.scope = self.block, block, self.scope.new_child()
        try:
            yield self.scope.maps[0]
        finally:
            self.block, self.scope = outer, self.scope.parents

    def constant(self, number: int | float, type: t.Type = t.I64) -> Value:
        key = repr(number), type
        if key not in self._pool:
            with self.inside(self.constants):
                if isinstance(type, t.Scalar):
                    value = Real(number, type) if type.is_float else Number(int(number), type)
                    self._pool[key] = self.value("arith.constant", {}, type, str(number), value=value)
                else:
                    name = f"{int(number):#x}" if number else "nullptr"
                    self._pool[key] = self.value("pto.castptr", {"src": self.constant(number)}, type, name)
        return self._pool[key]

    def binary(self, op: str, lhs: Value, rhs: Value | int) -> Value:
        second = rhs if isinstance(rhs, Value) else self.constant(rhs, lhs.type)
        return self.value(f"arith.{op}", {"lhs": lhs, "rhs": second}, lhs.type)

    def compare(self, lhs: Value, predicate: str, rhs: Value | int) -> Value:
        second = rhs if isinstance(rhs, Value) else self.constant(rhs, lhs.type)
        return self.value("arith.cmpi", {"lhs": lhs, "rhs": second}, t.I1, predicate=predicate)

    def select(self, condition: Value, lhs: Value, rhs: Value) -> Value:
        return self.value("arith.select", {"condition": condition, "lhs": lhs, "rhs": rhs}, lhs.type)

    def convert(self, value: Value, type: t.Type, unsigned: bool = False) -> Value:
        """As a C++ cast does. `unsigned` says how to read the integer that is converted, or the one that is made."""
        source, sign = value.type, "u" if unsigned else "s"
        if source == type:
            return value
        if not isinstance(source, t.Scalar) or not isinstance(type, t.Scalar):
            return self._convert_pointer(value, type)
        if source.is_float and type.is_float:
            op = "extf" if source.bits < type.bits else "truncf"
        elif source.is_float or type.is_float:
            op = f"fpto{sign}i" if source.is_float else f"{sign}itofp"
        elif t.INDEX in (source, type):
            op = "index_castui" if unsigned else "index_cast"
        else:
            op = f"ext{sign}i" if source.bits < type.bits else "trunci" if source.bits > type.bits else "bitcast"
        return self.value(f"arith.{op}", {"src": value}, type)

    def _convert_pointer(self, value: Value, type: t.Type) -> Value:
        if isinstance(value.type, t.Scalar):
            value = self.convert(value, t.I64, unsigned=True)
        if isinstance(type, t.Scalar):
            return self.convert(self.value("pto.castptr", {"src": value}, t.I64), type, unsigned=True)
        return self.value("pto.castptr", {"src": value}, type, value.name)

    def conditional(self, condition: Value) -> tuple[Block, Block]:
        """Adds an `scf.if` with no results. Its two blocks are ready to be filled."""
        blocks = Block(), Block()
        self.add("scf.if", {"condition": condition}).regions = [[block] for block in blocks]
        return blocks

    @contextmanager
    def arm(self, block: Block) -> Iterator[None]:
        with self.inside(block):
            yield
            self.add("scf.yield")

    def halt(self, error: CannotLift) -> None:
        self.add("ptolab.halt", kind=error.kind, message=str(error))
