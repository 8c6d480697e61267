"""The translation of a function that may hold micro-ops."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from functools import cached_property

from ptolab.ir import Block, Inst, Value
from ptolab.jit.emitter import PyEmitter, Untranslatable
from ptolab.ops import OpView, broken_rule
from ptolab.ops.micro.definition import MicroOp
from ptolab.ops.micro.scopes import ScopeFinder
from ptolab.trace import Command


class MicroEmitter(PyEmitter):
    recording = False  # it is inside a vector scope, where the code records on a tape and logs nothing

    @cached_property
    def scopes(self) -> ScopeFinder:
        return ScopeFinder(self.unit.symbols)

    @cached_property
    def uses(self) -> Counter[Value]:
        return Counter(value for inst in self.function.walk() for value in inst.operands)

    def statements(self, block: Block) -> Iterator[Inst]:
        return iter(block.insts) if self.recording or self.expanding else self.scopes.grouped(block)

    def mark(self, command: Command) -> int:
        return 0 if self.recording else super().mark(command)


def micro(w: PyEmitter) -> MicroEmitter:
    assert isinstance(w, MicroEmitter)
    return w


def checked_op(w: PyEmitter) -> MicroOp:
    """The row of the instruction, which the core gets past only if it keeps the row's rules."""
    op = w.op
    assert isinstance(op, MicroOp)
    if not w.target.is_a5:
        raise Untranslatable(f"{op.name} is not supported on {w.target.name}: only A5's micro-ops are modelled")
    if message := broken_rule(OpView(op, w.inst, w.target)):
        raise Untranslatable(message, "invalid")
    return op
