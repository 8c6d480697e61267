"""Lifts the statements of one LLVM function, for one kind of core."""

from __future__ import annotations

import re
from collections.abc import Sequence

from ptolab.cpp.builder import BYTES, CannotLift, LiftedBuilder, lifted_type
from ptolab.cpp.debug_info import DebugInfo, SourcePosition
from ptolab.cpp.fifos import FifoLifter
from ptolab.cpp.flow import FlowGraph
from ptolab.cpp.instructions import InstructionLifter, LibraryCall
from ptolab.cpp.intrinsics import INTRINSICS
from ptolab.cpp.llvm import LlvmFunction, Statement, Term
from ptolab.cpp.memory import HostMemoryLifter, MemoryLifter
from ptolab.cpp.operands import (
    CallArgument,
    EnumArgument,
    HandleArgument,
    NumberArgument,
    conv_tile_argument,
    static,
    tensor_argument,
    tile_argument,
)
from ptolab.cpp.scalars import SCALAR_OPCODES, lift_intrinsic, lift_scalar
from ptolab.cpp.structure import Structurer
from ptolab.cpp.task_entry import ORCHESTRATION_ENTRY, TASK_ENTRY
from ptolab.ir import Inst, Value
from ptolab.ir import types as t
from ptolab.target import Target

_HINTS = ("llvm.lifetime.", "llvm.assume", "llvm.experimental.noalias", "llvm.invariant.", "llvm.prefetch")
_PREFIX = "__ptolab_"
_OF_A_CORE = {_PREFIX + name for name in ("instruction", "real_instruction", "open_fifo", "fifo", "close_fifo")}


class FunctionLifter:
    def __init__(self, function: LlvmFunction, debug: DebugInfo, start: SourcePosition, target: Target) -> None:
        self.function = function
        self.debug = debug
        self.b = LiftedBuilder(start)
        self.flow = FlowGraph(function.blocks)
        self.is_orchestration = ORCHESTRATION_ENTRY in function.symbol
        lifter = HostMemoryLifter if self.is_orchestration else MemoryLifter
        self.memory = lifter(self.b, function.module, self.flow, self.operand)
        self.instructions = InstructionLifter(self.b, target)
        self.fifos = FifoLifter(self.b, target)
        # What the header has passed so far for the next instruction
        self._template: list[NumberArgument] = []
        self._arguments: list[CallArgument] = []
        self._enums: list[EnumArgument] = []

    def body(self, parameters: Sequence[Value]) -> list[Inst]:
        for term, value in zip(self.function.parameters, parameters, strict=True):
            if isinstance(value.type, t.Pointer):
                value = self.b.value("pto.castptr", {"src": value}, BYTES, value.name)
            self.b.scope[term.value] = value
        Structurer(self.b, self.flow, self).function()
        return self.b.constants.insts + self.b.block.insts

    def locate(self, statement: Statement) -> None:
        self.b.position = self.debug.position(statement.debug) or self.b.position

    def operand(self, term: Term) -> Value:
        if isinstance(term.value, int):
            return self.b.constant(term.value, lifted_type(term.type))
        if term.local:
            return self.b.scope[term.value]
        if isinstance(term.value, Statement):
            return self._expression(term.value)
        type = lifted_type(term.type)
        return self.b.constant(self.memory.address_of(term.value) if isinstance(term.value, str) else term.value, type)

    def lift(self, statement: Statement) -> None:
        self.locate(statement)
        try:
            result = self._effect(statement)
        except CannotLift:
            self._take_call("")
            raise
        if statement.name:
            type = lifted_type(statement.type)
            value = self.b.convert(result, type) if isinstance(result, Value) else self.b.constant(0, type)
            self.b.scope[statement.name] = value

    def _effect(self, statement: Statement) -> object:
        match statement.opcode:
            case "call":
                return self._call(statement)
            case "alloca":
                return self.memory.allocate(statement)
            case "load":
                return self.memory.load(statement)
            case "store":
                self.memory.store(statement)
                return None
            case "asm" if not statement.detail.strip() and not statement.name:
                return None  # only keeps the compiler from moving code
            case "asm" if self.is_orchestration and "cntvct_el0" in statement.detail:
                return None  # reads the clock, which is always 0
            case "asm":
                raise CannotLift(f"inline assembly is not modelled: {statement.detail}")
            case _:
                return self._expression(statement)

    def _expression(self, statement: Statement) -> Value:
        if statement.opcode == "getelementptr":
            return self.memory.element_pointer(statement)
        if statement.opcode not in SCALAR_OPCODES:
            raise CannotLift(f"LLVM's `{statement.opcode}` is not modelled")
        first = statement.operands[0].value
        if statement.opcode in ("inttoptr", "ptrtoint") and isinstance(first, int):
            return self.b.constant(first, lifted_type(statement.type))
        return lift_scalar(self.b, statement, self._values(statement.operands))

    def _values(self, terms: Sequence[Term]) -> list[Value]:
        return [self.operand(term) for term in terms]

    def _text(self, term: Term) -> str:
        text = self.function.module.string(term)
        if text is None:
            raise CannotLift("a string that is not a literal is not modelled")
        return text

    # Calls

    def _call(self, statement: Statement) -> object:
        name, terms = statement.detail[1:], statement.operands
        if statement.detail[0] != "@":
            raise CannotLift("a call through a pointer is not modelled")
        if name == "get_subblockid" and TASK_ENTRY in self.function.symbol:
            return self.b.constant(0)  # simpler does not launch the lanes as a pair
        if isinstance(self.memory, HostMemoryLifter) and name == f"{_PREFIX}runtime":
            return self.memory.ask_runtime(self._text(terms[0]), self._values(terms[1:]))
        if self.is_orchestration and (name in INTRINSICS or name in _OF_A_CORE):
            raise CannotLift("an orchestration runs on no core, so it has no instructions of one", "invalid")
        if name in INTRINSICS:
            return INTRINSICS[name](self.b, *self._values(terms))
        if name.startswith(_PREFIX):
            return self._header_call(name.removeprefix(_PREFIX), terms)
        if name.startswith(_HINTS):
            return None
        if name.startswith(("llvm.memcpy", "llvm.memmove")) or name in ("memcpy", "memmove"):
            self.memory.copy(terms[0], terms[1], self.operand(terms[2]), may_overlap="move" in name)
            return self.operand(terms[0])
        if name.startswith("llvm.memset") or name == "memset":
            self.memory.fill(terms[0], self.b.convert(self.operand(terms[1]), t.Scalar("i8")), self.operand(terms[2]))
            return self.operand(terms[0])
        if name.startswith("llvm."):
            bare = re.sub(r"^llvm\.|(\.b?[fi]\d+)+$", "", name)
            return lift_intrinsic(self.b, bare, self._values(terms), lifted_type(statement.type))
        if callee := self.function.module.functions.get(statement.detail):
            raise CannotLift(f"{self.debug.name(callee)} cannot be inlined; recursion is not modelled")
        mangled = re.match(r"_Z(\d+)(\w+)", name)
        shown = mangled[2][: int(mangled[1])] if mangled else name
        raise CannotLift(f"{shown} is not modelled: it is only declared, so there is nothing to run")

    def _take_call(self, name: str) -> LibraryCall:
        call = LibraryCall(name, self._template, self._arguments, self._enums)
        self._template, self._arguments, self._enums = [], [], []
        return call

    def _header_call(self, name: str, terms: Sequence[Term]) -> Value | None:
        """One of the functions that the thin header declares for the lifter."""
        match name:
            case "tile":
                self._arguments.append(tile_argument(self._text(terms[0]), self._values(terms[1:])))
            case "conv_tile":
                self._arguments.append(conv_tile_argument(self._text(terms[0]), self._values(terms[1:])))
            case "tensor":
                tensor = tensor_argument(self._text(terms[0]), self._values(terms[1:]))
                self.memory.note_element(terms[2], tensor.type.element)
                self._arguments.append(tensor)
            case "integer":
                is_unsigned, value = self._values(terms)
                self._arguments.append(NumberArgument(t.I64, value, bool(static(is_unsigned, "a sign"))))
            case "real":
                self._arguments.append(NumberArgument(t.Scalar("f64"), self.operand(terms[0])))
            case "handle":
                self._arguments.append(HandleArgument())
            case "enum":
                self._enums.append(EnumArgument(self._text(terms[0]), self.operand(terms[1])))
            case "template_ends":
                self._template, self._arguments = [a for a in self._arguments if isinstance(a, NumberArgument)], []
            case "instruction" | "real_instruction":
                result = self.instructions.lift(self._take_call(self._text(terms[0])))
                if result and isinstance(result.type, t.Scalar) and not result.type.is_float:
                    return self.b.convert(result, t.I64, unsigned=result.type.is_unsigned or result.type == t.I1)
                return result
            case "printf":
                values = [a.value for a in self._take_call(name).arguments if isinstance(a, NumberArgument)]
                self.b.add("ptolab.printf", {"values": values}, format=self._text(terms[0]))
            case "assertion_failed":
                raise CannotLift(f"an assertion failed: {self._text(terms[0])}", "invalid")
            case "unmodelled":
                raise CannotLift(f"{self._text(terms[0])} is not modelled")
            case "merged_count":
                raise CannotLift("the counts in a MrgSortExecutedNumList are not modelled")
            case _:
                return self._fifo_call(name, terms)
        return None

    def _fifo_call(self, name: str, terms: Sequence[Term]) -> Value | None:
        match name:
            case "open_fifo":
                self.fifos.open(*self._values(terms))
            case "close_fifo":
                self.fifos.close(*self._values(terms))
            case "fixpipe":
                self.fifos.set_fixpipe(*self._values(terms))
            case "fifo_scale":
                self.fifos.set_scale(*self._take_call(name).arguments)
            case "fifo":
                return self.fifos.transfer(
                    self._text(terms[0]), self._take_call(name).arguments, *self._values(terms[1:])
                )
            case _:
                raise CannotLift(f"{_PREFIX}{name} is not modelled")
        return None
