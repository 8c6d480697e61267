"""Lifts the scalar unit's loads and stores: to global memory, to UB, and to variables that are still in memory."""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator, Sequence

from ptolab.cpp.builder import BYTES, CannotLift, LiftedBuilder, lifted_type
from ptolab.cpp.flow import FlowGraph
from ptolab.cpp.llvm import Aggregate, LlvmModule, LlvmType, Statement, Term, offset_of, size_of
from ptolab.ir import Block, Value
from ptolab.ir import types as t
from ptolab.ir.nodes import constant_of
from ptolab.ops.lifted import MAX_VARIABLE_BYTES, variable_address

_UB_POINTER = "ptr6"
_UNKNOWN = "unknown"  # among a pointer's roots: it was read from memory
_CARRY_ADDRESSES = {"add", "sub", "or", "and", "phi", "select", "freeze", "ptrtoint", "inttoptr", "addrspacecast"}
_MAX_UNROLLED = 32  # words of a copy
_FLOAT_LAYOUTS = {"half": "<e", "float": "<f", "bfloat": "<f", "double": "<d"}
_LAUNCH_VARIABLES = {"@block_idx": "pto.get_block_idx", "@block_num": "pto.get_block_num"}


class MemoryLifter:
    _give_any_address: tuple[str, ...] = ("load",)

    def __init__(self, b: LiftedBuilder, module: LlvmModule, flow: FlowGraph, operand: Callable[[Term], Value]) -> None:
        self.b = b
        self.module = module
        self.flow = flow
        self.operand = operand
        self.elements: dict[str, t.Scalar] = {}  # the type with which each parameter is first accessed
        self._addresses: dict[str, int] = {}
        self._frame: Value | None = None
        self._roots: dict[str, set[str]] = {}

    # Where a pointer comes from

    def roots(self, term: Term) -> set[str]:
        """The parameters and the variables that an address is computed from."""
        if isinstance(term.value, str) and term.value in self._roots:
            return self._roots[term.value]
        roots, seen, pending = set[str](), set[Statement](), [term]
        while pending:
            part = pending.pop()
            maker = self.flow.maker(part)
            if maker is None or maker.opcode == "alloca":
                if isinstance(part.value, str):
                    roots.add(part.value)
            elif maker not in seen:
                seen.add(maker)
                if maker.opcode == "getelementptr":
                    pending.append(maker.operands[0])
                elif maker.opcode in _CARRY_ADDRESSES:
                    pending += (operand for operand in maker.operands if operand.type in ("ptr", "i64"))
                elif maker.opcode in self._give_any_address:
                    roots.add(_UNKNOWN)
        return self._roots.setdefault(term.value, roots) if isinstance(term.value, str) else roots

    def note_element(self, pointer: Term, element: t.Scalar) -> None:
        for root in self.roots(pointer):
            self.elements.setdefault(root, element)

    def _is_variable(self, root: str) -> bool:
        return root[0] == "@" or root in self.flow.definitions

    # Variables

    @property
    def frame(self) -> Value:
        if self._frame is None:
            with self.b.inside(self.b.constants):
                self._frame = self.b.value("ptolab.frame", {}, t.Opaque("!ptolab.frame"), variables=[])
        return self._frame

    def _declare(self, name: str, type: LlvmType, initializer: Term | None = None) -> int:
        if name not in self._addresses:
            if size_of(type) > MAX_VARIABLE_BYTES:
                raise CannotLift(f"{name[1:]} is larger than the limit of {MAX_VARIABLE_BYTES} bytes for a variable")
            assert self.frame.maker
            variables = self.frame.maker.attrs["variables"]
            self._addresses[name] = variable_address(len(variables))
            variables.append(variable := {"name": name[1:].strip('"').partition(".")[0], "size": size_of(type)})
            if initializer:
                variable["data"] = self._bytes_of(initializer).hex()
        return self._addresses[name]

    def allocate(self, statement: Statement) -> Value:
        if statement.operands:
            raise CannotLift("an array whose length is known only at run time is not modelled")
        return self.b.constant(self._declare(statement.name, statement.detail), BYTES)

    def address_of(self, symbol: str) -> int:
        variable = self.module.variable(symbol)
        if not variable or not variable.initializer:
            raise CannotLift(f"the address of {symbol[1:]}, a function or a variable of another file, is not modelled")
        if not variable.is_constant and self.module.variable("@llvm.global_ctors"):
            raise CannotLift("a global variable that needs a constructor is not modelled")
        return self._declare(symbol, variable.initializer.type, variable.initializer)

    def _bytes_of(self, term: Term) -> bytes:
        type, value = term
        if isinstance(value, bytes):
            return value
        if isinstance(value, list):
            assert isinstance(type, Aggregate)
            data = bytearray(size_of(type))
            for index, member in enumerate(value):
                start = offset_of(type, index)
                data[start : start + size_of(member.type)] = self._bytes_of(member)
            return bytes(data)
        if isinstance(value, float):
            return struct.pack(_FLOAT_LAYOUTS[str(type)], value)[-size_of(type) :]
        if isinstance(value, Statement) and value.opcode == "inttoptr":
            return self._bytes_of(value.operands[0])
        if isinstance(value, Statement):
            raise CannotLift("a global variable that holds a computed address is not modelled")
        number: int = self.address_of(value) if isinstance(value, str) else value
        return (number % (1 << 8 * size_of(type))).to_bytes(size_of(type), "little")

    # Addresses

    def offset(self, pointer: Value, distance: Value | int) -> Value:
        if distance == 0:
            return pointer
        step = distance if isinstance(distance, Value) else self.b.constant(distance)
        if pointer.type == BYTES:
            return self.b.value("pto.addptr", {"ptr": pointer, "offset": step}, BYTES, pointer.name)
        return self.b.binary("addi", pointer, step)

    def element_pointer(self, statement: Statement) -> Value:
        base, *indices = statement.operands
        pointer, distance = self.operand(base), 0
        type: LlvmType = Aggregate((statement.detail,), 0)
        for index in indices:
            assert isinstance(type, Aggregate)
            member = type.members[index.value if type.count_of is None else 0]
            if isinstance(index.value, int):
                distance += offset_of(type, index.value)
            else:
                count = self.b.convert(self.operand(index), t.I64)
                size = size_of(member)
                pointer = self.offset(pointer, count if size == 1 else self.b.binary("muli", count, size))
            type = member
        return self.offset(pointer, distance)

    # Accesses

    def load(self, statement: Statement) -> Value:
        (pointer,), type = statement.operands, lifted_type(statement.type)
        if isinstance(pointer.value, str) and pointer.value in _LAUNCH_VARIABLES:
            return self.b.convert(self.b.value(_LAUNCH_VARIABLES[pointer.value], {}, t.I64), type)
        (loaded,) = self._access(pointer, self.operand(pointer), _stored_as(type), None)
        return self.b.convert(loaded, type)

    def store(self, statement: Statement) -> None:
        value, pointer = self.operand(statement.operands[0]), statement.operands[1]
        element = _stored_as(value.type)
        self._access(pointer, self.operand(pointer), element, self.b.convert(value, element, unsigned=True))

    def _access(self, pointer: Term, address: Value, element: t.Scalar, value: Value | None) -> Sequence[Value]:
        """A store of `value`, or else a load. `address` is `pointer`, or lies near it."""
        b, roots = self.b, self.roots(pointer)
        if pointer.type != "ptr":
            space = "vec" if pointer.type == _UB_POINTER else "mat"
            return self._device_access(address, t.Pointer(element, space), value)
        variables = set(filter(self._is_variable, roots))
        if variables and variables == roots:
            return self._variable_access(address, element, value)
        self.note_element(pointer, element)
        if not variables and (_UNKNOWN not in roots or self._frame is None):
            return self._device_access(address, t.Pointer(element), value)
        in_frame, elsewhere = b.conditional(b.compare(b.convert(address, t.I64), "slt", 0))
        choice = b.block.insts[-1]
        with b.inside(in_frame):
            b.add("scf.yield", {"values": self._variable_access(address, element, value)})
        with b.inside(elsewhere):
            b.add("scf.yield", {"values": self._device_access(address, t.Pointer(element), value)})
        return [] if value else [b.result(choice, element)]

    def _device_access(self, address: Value, type: t.Pointer, value: Value | None) -> Sequence[Value]:
        if type.element.bits not in (8, 16, 32, 64):
            raise CannotLift(f"an access of {type.element.bits} bits is not modelled")
        operands = {"ptr": self.b.convert(address, type), "offset": self.b.constant(0, t.INDEX), "value": value}
        inst = self.b.add("pto.store" if value else "pto.load", operands)
        return [] if value else [self.b.result(inst, type.element)]

    def _variable_access(self, address: Value, element: t.Scalar, value: Value | None) -> Sequence[Value]:
        operands = {"frame": self.frame, "ptr": address, "value": value}
        inst = self.b.add("ptolab.frame_store" if value else "ptolab.frame_load", operands)
        return [] if value else [self.b.result(inst, element)]

    def copy(self, dest: Term, source: Term, size: Value, may_overlap: bool) -> None:
        count = constant_of(size)
        if may_overlap and not (isinstance(count, int) and count <= 8 * _MAX_UNROLLED):
            raise CannotLift("a long memmove is not modelled")
        loaded = []
        for distance, word in self._words(size):
            (value,) = self._access(source, self.offset(self.operand(source), distance), word, None)
            if may_overlap:
                loaded.append((distance, word, value))
            else:
                self._access(dest, self.offset(self.operand(dest), distance), word, value)
        for distance, word, value in loaded:
            self._access(dest, self.offset(self.operand(dest), distance), word, value)

    def fill(self, dest: Term, byte: Value, size: Value) -> None:
        pattern = self.b.binary("muli", self.b.convert(byte, t.I64, unsigned=True), 0x0101_0101_0101_0101)
        for distance, word in self._words(size):
            self._access(dest, self.offset(self.operand(dest), distance), word, self.b.convert(pattern, word))

    def _words(self, size: Value) -> Iterator[tuple[Value | int, t.Scalar]]:
        """The offset and the type of each word of a block of memory. A long block gives one, inside a loop."""
        b, count = self.b, constant_of(size)
        width = min(count & -count, 8) if count else 1
        word = t.Scalar(f"i{8 * width}")
        if isinstance(count, int) and count <= width * _MAX_UNROLLED:
            yield from ((distance, word) for distance in range(0, count, width))
            return
        bounds = {"lower": b.constant(0), "upper": b.convert(size, t.I64), "step": b.constant(width)}
        body = Block([Value("byte", t.I64)])
        b.add("scf.for", bounds).regions = [[body]]
        with b.arm(body):
            yield body.args[0], word


class HostMemoryLifter(MemoryLifter):
    """For an orchestration. What does not lie in a variable, it gets from the runtime."""

    _give_any_address = ("load", "call")

    def ask_runtime(self, name: str, values: Sequence[Value]) -> Value:
        words = [self.b.convert(value, t.I64) for value in values]
        return self.b.value("ptolab.ask_runtime", {"frame": self.frame, "values": words}, t.I64, name=name)

    def load(self, statement: Statement) -> Value:
        symbol = statement.operands[0].value
        if isinstance(symbol, str) and symbol in _LAUNCH_VARIABLES:
            raise CannotLift(f"an orchestration runs on no core, so it has no {symbol[1:]}", "invalid")
        return super().load(statement)

    def _device_access(self, address: Value, type: t.Pointer, value: Value | None) -> Sequence[Value]:
        b, element = self.b, type.element
        bits, size = t.Scalar(f"i{element.bits}"), b.constant(element.size)
        if value:
            stored = b.value("arith.bitcast", {"src": value}, bits) if element.is_float else value
            self.ask_runtime("store", [address, size, stored])
            return []
        loaded = b.convert(self.ask_runtime("load", [address, size]), bits)
        return [b.value("arith.bitcast", {"src": loaded}, element) if element.is_float else loaded]


def _stored_as(type: t.Type) -> t.Scalar:
    if not isinstance(type, t.Scalar):
        return t.I64
    return t.Scalar("i8") if type == t.I1 else type
