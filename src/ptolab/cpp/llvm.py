"""Reads the text of an LLVM module: the part of the language that clang writes for scalar code at -O1."""

from __future__ import annotations

import re
import struct
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

_TOKEN = re.compile(r'[c%@]?"[^"]*"|[%@#]?[-\w.$+]+|\S')
_RESULT = re.compile(r'\s*(%(?:"[^"]*"|[-\w.$+]+)) = ')
_TYPE = re.compile(r"i\d+$|(?:ptr|void|half|bfloat|float|double|fp128|metadata)$|[\[{<%]")
_LITERALS = {"true": 1, "false": 0, "null": 0, "undef": 0, "poison": 0, "zeroinitializer": 0}
_FLOAT_SIZES = {"half": 2, "bfloat": 2, "float": 4, "double": 8, "fp128": 16}
_CASTS = "trunc zext sext fptrunc fpext fptoui fptosi uitofp sitofp ptrtoint ptrtoaddr inttoptr bitcast addrspacecast"
_ARITHMETIC = "add sub mul udiv sdiv urem srem shl lshr ashr and or xor fadd fsub fmul fdiv frem"
CASTS, ARITHMETIC = frozenset(_CASTS.split()), frozenset(_ARITHMETIC.split())
_EXPRESSIONS = CASTS | ARITHMETIC | {"getelementptr"}
_UNREADABLE = (ValueError, LookupError)  # what a cursor raises on a part of the language that it does not know


class Aggregate(NamedTuple):
    """An array or a vector, which has `count` of its one member, or a struct."""

    members: tuple[LlvmType, ...]
    count_of: int | None = None
    packed: bool = False


LlvmType = str | Aggregate  # "i32", "float", "ptr", or "ptr6" for a pointer into address space 6


def size_of(type: LlvmType) -> int:
    if isinstance(type, str):
        bits = 64 if type.startswith("ptr") else 8 * _FLOAT_SIZES.get(type, 0) or int(type[1:])
        return 1 << ((bits + 7) // 8 - 1).bit_length()
    if type.count_of is not None:
        return type.count_of * size_of(type.members[0])
    end = offset_of(type, len(type.members) - 1) + size_of(type.members[-1]) if type.members else 0
    return end + -end % _alignment(type)


def _alignment(type: LlvmType) -> int:
    if isinstance(type, str):
        return size_of(type)
    return 1 if type.packed else max(map(_alignment, type.members), default=1)


def offset_of(type: Aggregate, index: int) -> int:
    if type.count_of is not None:
        return index * size_of(type.members[0])
    offset = 0
    for before, member in zip(type.members, type.members[1 : index + 1], strict=False):
        offset += size_of(before)
        offset += 0 if type.packed else -offset % _alignment(member)
    return offset


class Term(NamedTuple):
    """An operand. Its value is a name with its `%` or `@`, a number, bytes, a list of terms, or a `Statement`."""

    type: LlvmType
    value: Any

    @property
    def local(self) -> str | None:
        return self.value if isinstance(self.value, str) and self.value[0] == "%" else None


@dataclass(eq=False, slots=True)
class Statement:
    """One instruction, or a constant expression."""

    opcode: str
    type: LlvmType = "void"  # of its result
    operands: list[Term] = field(default_factory=list)
    name: str = ""  # of its result
    detail: Any = None  # a comparison's predicate, a call's callee, or the type that is allocated or indexed
    labels: list[str] = field(default_factory=list)  # where a branch goes, or where a phi's operands come from
    debug: str = ""  # the number of its debug location


class BasicBlock(NamedTuple):
    phis: list[Statement]
    body: list[Statement]
    end: Statement


class GlobalVariable(NamedTuple):
    initializer: Term | None  # None if it is only declared
    is_constant: bool


class LlvmFunction:
    def __init__(self, module: LlvmModule, symbol: str, head: str, text: str) -> None:
        self.module = module
        self.symbol = symbol
        self.head = head  # its `define` line
        self.text = text
        found = re.search(r"!dbg !(\d+)", head)
        self.debug = found[1] if found else ""
        self._read: dict[str, Statement] = {}  # by their text; most calls of the thin header recur many times

    @cached_property
    def parameters(self) -> list[Term]:
        cursor = _Cursor(self.module, self.head[self.head.index(self.symbol) + len(self.symbol) :])
        return cursor.arguments()

    @cached_property
    def blocks(self) -> dict[str, BasicBlock]:
        """By label. The first is the entry."""
        text = re.sub(r"\[\n([^\]]*)\]", lambda cases: f"[{' '.join(cases[1].split())}]", self.text)
        pieces = re.split(r'^([-\w.$]+|"[^"]*"):.*\n', text, flags=re.MULTILINE)
        blocks = {}
        for label, lines in zip(pieces[1::2], pieces[2::2], strict=True):
            *statements, end = (self._statement(line) for line in lines.split("\n") if line)
            phis = [statement for statement in statements if statement.opcode == "phi"]
            body = [statement for statement in statements if statement.opcode != "phi"]
            blocks[f"%{label}"] = BasicBlock(phis, body, end)
        return blocks

    def _statement(self, line: str) -> Statement:
        code, _, metadata = line.partition(", !")
        result = _RESULT.match(code)
        name, code = (result[1], code[result.end() :]) if result else ("", code)
        if code not in self._read:
            try:
                self._read[code] = _Cursor(self.module, code).statement()
            except _UNREADABLE:
                self._read[code] = Statement(code.strip()[:80])  # like an unknown opcode, it is not modelled
        read, debug = self._read[code], metadata[5:].partition(",")[0] if metadata.startswith("dbg !") else ""
        return Statement(read.opcode, read.type, read.operands, name, read.detail, read.labels, debug)


class LlvmModule:
    """Each part is read when it is first asked for."""

    def __init__(self, text: str) -> None:
        code, _, metadata = text.partition("\n!")
        name = r'(?:[-\w.$]+|"[^"]*")'
        self._types = dict(re.findall(rf"^(%{name}) = type (.*)", code, re.MULTILINE))
        self._globals = dict(re.findall(rf"^(@{name}) = (.*)", code, re.MULTILINE))
        self._variables: dict[str, GlobalVariable] = {}
        self.metadata: dict[str, str] = dict(re.findall(r"^!(\d+) = (.*)", metadata, re.MULTILINE))
        self.functions: dict[str, LlvmFunction] = {}
        for found in re.finditer(rf"^define [^@\n]*(@{name}).*\n", code, re.MULTILINE):
            body = code[found.end() : code.index("\n}", found.end())]
            self.functions[found[1]] = LlvmFunction(self, found[1], found[0], body)

    def named_type(self, name: str) -> LlvmType:
        return _Cursor(self, self._types[name]).type()

    def variable(self, symbol: str) -> GlobalVariable | None:
        if symbol not in self._variables and symbol in self._globals:
            text = self._globals[symbol]
            found = re.match(r"(.*?)\b(global|constant) (.*)", text)
            defined = found and not re.search(r"\bextern", found[1])
            try:
                initializer = _Cursor(self, found[3]).term() if found and defined else None
            except _UNREADABLE:
                initializer = None
            self._variables[symbol] = GlobalVariable(initializer, bool(found and found[2] == "constant"))
        return self._variables.get(symbol)

    def string(self, term: Term) -> str | None:
        """The text of a string literal."""
        variable = self.variable(term.value) if isinstance(term.value, str) else None
        if not variable or not variable.initializer or not variable.is_constant:
            return None
        data = variable.initializer.value
        return data.partition(b"\0")[0].decode(errors="replace") if isinstance(data, bytes) else ""


def unescaped(text: str) -> bytes:
    return re.sub(
        rb"\\(\\|[0-9A-F]{2})", lambda code: b"\\" if code[1] == b"\\" else bytes([int(code[1], 16)]), text.encode()
    )


def _float(literal: str) -> float:
    if not literal.startswith("0x"):
        return float(literal)
    if literal[2] == "L":  # a long double, which nothing can be lifted from
        return 0.0
    if literal[2] == "H":
        layout, digits = ">e", literal[3:]
    elif literal[2] == "R":  # a bfloat, which is the upper half of a float
        layout, digits = ">f", literal[3:] + "0000"
    else:
        layout, digits = ">d", literal[2:].zfill(16)
    return float(struct.unpack(layout, bytes.fromhex(digits))[0])


class _Cursor:
    def __init__(self, module: LlvmModule, text: str) -> None:
        self.module = module
        self.tokens: list[str] = [*_TOKEN.findall(text), "\n"]
        self.at = 0

    def peek(self) -> str:
        return self.tokens[self.at]

    def take(self) -> str:
        self.at += 1
        return self.tokens[self.at - 1]

    def accept(self, token: str) -> bool:
        if self.tokens[self.at] != token:
            return False
        self.at += 1
        return True

    def _skip_brackets(self) -> None:
        depth = 1 if self.accept("(") else 0
        while depth:
            depth += {"(": 1, ")": -1}.get(self.take(), 0)

    def _skip_attribute(self) -> None:
        if self.take() == "align":
            self.take()
        self._skip_brackets()

    def type(self) -> LlvmType:
        """Flags and attributes that stand before the type are passed over."""
        while not _TYPE.match(self.peek()):
            self._skip_attribute()
        token = self.take()
        if token == "ptr" and self.accept("addrspace"):
            self.at += 3
            return f"ptr{self.tokens[self.at - 2]}"
        if token[0] == "%":
            return self.module.named_type(token)
        if token == "{" or (token == "<" and self.accept("{")):
            members = []
            while not self.accept("}"):
                members.append(self.type())
                self.accept(",")
            return Aggregate(tuple(members), packed=token == "<" and self.accept(">"))
        if token in "[<":
            count = int(self.take())
            self.take()
            member = self.type()
            self.take()
            return Aggregate((member,), count)
        return token

    def term(self, type: LlvmType | None = None) -> Term:
        type = type or self.type()
        while (token := self.peek()).isidentifier() and token not in _LITERALS and token not in _EXPRESSIONS:
            self._skip_attribute()
        if token in _EXPRESSIONS:
            return Term(type, self.statement())
        self.take()
        if token in _LITERALS:
            return Term(type, _LITERALS[token])
        if token[0] in "%@":
            return Term(type, token)
        if token[0] == "c":
            return Term(type, unescaped(token[2:-1]))
        if token in "[{<":
            return Term(type, self._members(token))
        return Term(type, _float(token) if type in _FLOAT_SIZES else int(token))

    def _members(self, opening: str) -> list[Term]:
        is_packed = opening == "<" and self.accept("{")
        members = [] if self.peek() in "]}>" else self._terms()
        self.at += 2 if is_packed else 1
        return members

    def _terms(self) -> list[Term]:
        terms = [self.term()]
        while self.accept(",") and self.peek() not in ("align", "..."):
            terms.append(self.term())
        return terms

    def arguments(self) -> list[Term]:
        self.accept("(")
        return [] if self.peek() in (")", "...") else self._terms()

    def _label(self) -> str:
        self.accept(",")
        self.accept("label")
        return self.take()

    def statement(self) -> Statement:
        """Of an opcode that is not known here, only the name is read."""
        opcode = self.take()
        if opcode.endswith("tail"):
            opcode = self.take()
        if opcode == "call":
            return self._call()
        if opcode in ("br", "switch"):
            return self._branch(opcode)
        if opcode == "phi":
            return self._phi()
        if opcode in ("icmp", "fcmp"):
            while not _TYPE.match(self.peek()):
                predicate = self.take()
            return Statement(opcode, "i1", self._pair(), detail=predicate)
        if opcode in _EXPRESSIONS:
            return self._expression(opcode)
        if opcode == "alloca":
            allocated = self.type()
            counts = self._terms() if self.accept(",") and self.peek() != "align" else []
            return Statement(opcode, "ptr", counts, detail=allocated)
        if opcode in ("load", "store") and "atomic" in self.tokens:
            return Statement(f"atomic {opcode}")
        if opcode == "load":
            type = self.type()
            self.accept(",")
            return Statement(opcode, type, [self.term()])
        if opcode in ("store", "select", "fneg", "freeze"):
            operands = self._terms()
            return Statement(opcode, "void" if opcode == "store" else operands[-1].type, operands)
        return Statement(opcode)

    def _pair(self) -> list[Term]:
        first = self.term()
        self.accept(",")
        return [first, self.term(first.type)]

    def _expression(self, opcode: str) -> Statement:
        while self.peek().isidentifier() and not _TYPE.match(self.peek()):
            self.take()
        is_constant = self.accept("(")
        if opcode in CASTS:
            source = self.term()
            statement = Statement(opcode, self.type(), [source])
        elif opcode == "getelementptr":
            indexed = self.type()
            self.accept(",")
            operands = self._terms()
            statement = Statement(opcode, operands[0].type, operands, detail=indexed)
        else:
            operands = self._terms() if is_constant else self._pair()
            statement = Statement(opcode, operands[0].type, operands)
        if is_constant:
            self.take()
        return statement

    def _call(self) -> Statement:
        type = self.type()
        self._skip_brackets()
        if self.accept("asm"):
            template = next(token for token in self.tokens[self.at :] if token[0] == '"')
            return Statement("asm", type, detail=template[1:-1])
        callee = self.take()
        is_direct = callee[0] == "@" and "metadata" not in self.tokens
        return Statement("call", type, self.arguments() if is_direct else [], detail=callee)

    def _branch(self, opcode: str) -> Statement:
        if self.peek() == "label":
            return Statement(opcode, labels=[self._label()])
        statement = Statement(opcode, operands=[self.term()], labels=[self._label()])
        if opcode == "br":
            statement.labels.append(self._label())
        elif self.accept("["):
            while not self.accept("]"):
                statement.operands.append(self.term())
                statement.labels.append(self._label())
        return statement

    def _phi(self) -> Statement:
        statement = Statement("phi", self.type())
        while self.accept("["):
            statement.operands.append(self.term(statement.type))
            statement.labels.append(self._label())
            self.take()
            self.accept(",")
        return statement
