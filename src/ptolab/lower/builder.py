"""Writes the ops that one library op is lowered to."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from ptolab.diagnostics import Kind
from ptolab.ir import Attribute, Block, Enum, Inst, Value
from ptolab.ir import types as t
from ptolab.ir.attributes import Number
from ptolab.ops import OPS, OpView, broken_rule
from ptolab.ops.kinds import make_barrier, make_flag
from ptolab.target import EVENT_IDS, CoreKind, Pipe, Target

Operands = Mapping[str, Value | Sequence[Value] | None]


class CannotLower(Exception):
    """The op is wrong in a way that leaves nothing to lower. A core that reaches it stops there."""

    def __init__(self, message: str, kind: Kind = "invalid") -> None:
        super().__init__(message)
        self.kind = kind


def pipe_attribute(pipe: Pipe) -> Enum:
    return Enum(pipe.spelling)


class InstBuilder:
    """Every op that it writes is located at `site`."""

    def __init__(self, site: Inst, kind: CoreKind, target: Target) -> None:
        self.site = site
        self.kind = kind
        self.target = target
        self.insts: list[Inst] = []

    def add(self, name: str, operands: Operands | None = None, **attrs: Attribute) -> Inst:
        self.insts.append(Inst.build(name, operands, attrs, at=self.site))
        return self.insts[-1]

    def value(self, name: str, operands: Operands, result: Value | t.Type, **attrs: Attribute) -> Value:
        """Adds an op with one result. Given a result of the site, the op defines that very value."""
        inst = self.add(name, operands, **attrs)
        inst.results = [result if isinstance(result, Value) else Value("t", result, inst)]
        return inst.result

    def check_rules(self) -> None:
        """Holds the site to its op's rules, as far as the text tells."""
        op = OPS[self.site.name]
        if message := broken_rule(OpView(op, self.site, self.target)):
            raise CannotLower(message)

    # Variables, as small arrays of the scalar unit

    def array(self, element: t.Scalar, count: int) -> Value:
        """It starts as zeros."""
        return self.value("pto.declare_local_array", {}, t.Array("!pto.local_array", (count,), element))

    def get(self, array: Value, at: int) -> Value:
        assert isinstance(array.type, t.Array)
        return self.value("pto.local_array_get", {"array": array, "indices": self.index(at)}, array.type.element)

    def set(self, array: Value, at: int, value: Value) -> None:
        self.add("pto.local_array_set", {"array": array, "indices": self.index(at), "value": value})

    # Integers, all of type index

    def index(self, number: Value | int) -> Value:
        if not isinstance(number, Value):
            return self.value("arith.constant", {}, Value(f"c{number}", t.INDEX), value=Number(number, t.INDEX))
        return number if number.type == t.INDEX else self.value("arith.index_cast", {"src": number}, t.INDEX)

    def _binary(self, name: str, lhs: Value | int, rhs: Value | int) -> Value:
        return self.value(name, {"lhs": self.index(lhs), "rhs": self.index(rhs)}, t.INDEX)

    def plus(self, lhs: Value | int, rhs: Value | int) -> Value:
        return self.index(lhs) if rhs == 0 else self._binary("arith.addi", lhs, rhs)

    def times(self, lhs: Value | int, rhs: Value | int) -> Value:
        return self.index(lhs) if rhs == 1 else self._binary("arith.muli", lhs, rhs)

    def quotient(self, lhs: Value | int, rhs: Value | int) -> Value:
        return self._binary("arith.floordivsi", lhs, rhs)

    def remainder(self, lhs: Value | int, rhs: Value | int) -> Value:
        return self._binary("arith.remsi", lhs, rhs)

    def compare(self, lhs: Value | int, predicate: str, rhs: Value | int) -> Value:
        return self.value("arith.cmpi", {"lhs": self.index(lhs), "rhs": self.index(rhs)}, t.I1, predicate=predicate)

    def launch_value(self, op: str) -> Value:
        return self.index(self.value(op, {}, t.I64))

    # Control flow

    @contextmanager
    def _inside(self, inst: Inst, *arguments: Value) -> Iterator[None]:
        block, outer = Block(arguments), self.insts
        inst.regions = [[block], []] if inst.name == "scf.if" else [[block]]
        self.insts = block.insts
        try:
            yield
            self.add("scf.yield")
        finally:
            self.insts = outer

    @contextmanager
    def when(self, condition: Value) -> Iterator[None]:
        with self._inside(self.add("scf.if", {"condition": condition})):
            yield

    @contextmanager
    def repeat(self, count: Value) -> Iterator[None]:
        bounds = {"lower": self.index(0), "upper": count, "step": self.index(1)}
        with self._inside(self.add("scf.for", bounds), Value("i", t.INDEX)):
            yield

    def halt(self, kind: Kind, message: str, value: Value | None = None) -> None:
        self.add("ptolab.halt", {"value": value}, kind=kind, message=message)

    # Sync

    def barrier(self, pipe: Pipe = Pipe.ALL) -> None:
        self.insts.append(make_barrier(pipe, self.site))

    def dsb(self) -> None:
        self.add("pto.dsb", mem=Enum("DDR"))

    def hand_over(self, source: Pipe, dest: Pipe, id: int = 0) -> None:
        """A flag pair inside a library op."""
        self.flag("set", source, dest, id)
        self.flag("wait", source, dest, id)

    def flag(self, verb: str, source: Pipe, dest: Pipe, id: int = 0) -> None:
        """`verb` is "set" or "wait"."""
        self.insts.append(make_flag(f"{verb}_flag", source, dest, id, self.site))

    def ffts(self, verb: str, pipe: Pipe, id: int, mode: int) -> None:
        """`verb` is "set" or "wait"."""
        self.add(f"pto.sync.{verb}", pipe=pipe_attribute(pipe), event_id=Number(id), ffts_mode=Number(mode))

    def cluster_event(self, verb: str, pipe: Pipe, id: int, both_lanes: bool = True) -> None:
        """An event between a cube core and its lanes: FFTS mode 2 before A5, and intra-block events on it."""
        if not self.target.is_a5:
            self.ffts(verb, pipe, id, 2)
            return
        for lane in range(2 if self.kind == "cube" and both_lanes else 1):
            self.add(f"pto.{verb}_intra_block", pipe=pipe_attribute(pipe), event_id=Number(id + lane * EVENT_IDS))

    # Memory

    def view_at(
        self,
        base: Value,
        offset: Value | int,
        shape: Sequence[Value | int],
        strides: Sequence[Value | int],
        result: Value,
    ) -> Value:
        """A view that starts `offset` bytes after the pointer or view `base`."""
        assert isinstance(result.type, t.View)
        raw = t.Pointer(t.Scalar("i8"))
        start = self.value("pto.castptr", {"src": base}, raw)
        if offset != 0:
            start = self.value("pto.addptr", {"ptr": start, "offset": self.index(offset)}, raw)
        operands: Operands = {
            "ptr": self.value("pto.castptr", {"src": start}, t.Pointer(result.type.element)),
            "shape": [self.index(extent) for extent in shape],
            "strides": [self.index(stride) for stride in strides],
        }
        return self.value("pto.make_tensor_view", operands, result)
