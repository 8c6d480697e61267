"""Reads values, blocks and regions, and keeps track of which names are in scope."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence

from ptolab.diagnostics import Source
from ptolab.ir.lexer import Lexer
from ptolab.ir.nodes import Block, Inst, Region, Value
from ptolab.ir.types import Type


class Reader(Lexer, ABC):
    def __init__(self, source: Source, nesting: int) -> None:
        super().__init__(source, nesting)
        self.scope: dict[str, Value] = {}  # by token, oldest first
        self.labels: dict[str, tuple[Block, int]] = {}  # the current region's blocks, and where each was first named

    @abstractmethod
    def statement(self) -> Inst: ...

    def name(self) -> str:
        token = self.tokens[self.at]
        if token[0] != "%" or len(token) == 1 or "#" in token:
            raise self.expected("a name such as %x")
        self.at += 1
        return token[1:]

    def define(self, value: Value, at: int) -> None:
        token = "%" + value.name
        if token in self.scope:
            raise self.error(f"{token} is already defined", at)
        self.scope[token] = value

    def lookup(self, at: int) -> Value:
        token = self.tokens[at]
        if token[0] != "%":
            raise self.expected("a value", at)
        value = self.scope.get(token) or self.scope.get(token + "#0") or self.scope.get(token.removesuffix("#0"))
        if value is None:
            raise self.error(f"{token} is not defined here", at)
        return value

    def value(self) -> Value:
        value = self.lookup(self.at)
        self.at += 1
        return value

    def declare(self, value: Value, type: Type, at: int) -> None:
        """Checks the type that the text gives for a use of `value`."""
        if value.type != type:
            raise self.error(f"{value} is used as {type}, but it is defined as {value.type}", at)

    def declare_all(self, values: Sequence[Value], types: Sequence[Type], at: int) -> None:
        if len(values) != len(types):
            raise self.error(f"{len(values)} values are given {len(types)} types", at)
        for value, type in zip(values, types, strict=True):
            self.declare(value, type, at)

    def typed_values(self) -> list[Value]:
        """`%a, %b : T, U`, or nothing."""
        if self.peek()[0] != "%" or self.tokens[self.at + 1] == "=":
            return []
        start = self.at
        values = self.separated(self.value)
        self.expect(":")
        self.declare_all(values, self.separated(self.type), start)
        return values

    def argument(self) -> Value:
        name = self.name()
        self.expect(":")
        value = Value(name, self.type())
        if self.peek() == "{":
            self.dictionary()  # attributes of a parameter, such as `noalias`, change nothing here
        self.location()
        return value

    def block_named(self) -> Block:
        if self.peek()[0] != "^":
            raise self.expected("a block such as ^bb1")
        label = self.take()[1:]
        return self.labels.setdefault(label, (Block(label=label), self.at - 1))[0]

    def region(self, args: Sequence[Value] = (), isolated: bool = False) -> Region:
        """`args` belong to the first block. An `isolated` region sees no values from outside."""
        start = self.at
        self.expect("{")
        self.descend()
        outer_scope, outer_labels, known = self.scope, self.labels, len(self.scope)
        self.scope, self.labels = {} if isolated else outer_scope, {}
        for value in args:
            self.define(value, start)
        blocks = [Block(args)] if args or self.peek()[0] != "^" else []
        tokens = self.tokens
        while tokens[self.at] != "}":
            if tokens[self.at][0] == "^":
                blocks.append(self._block_header(blocks))
            else:
                blocks[-1].insts.append(self.statement())
        self.at += 1
        placed = set(blocks)
        for block, at in self.labels.values():
            if block not in placed:
                raise self.error(f"there is no block ^{block.label}", at)
        self.scope, self.labels = outer_scope, outer_labels
        while len(self.scope) > known:
            self.scope.popitem()
        self.depth -= 1
        return blocks

    def _block_header(self, earlier: Region) -> Block:
        start = self.at
        block = self.block_named()
        if block in earlier:
            raise self.error(f"^{block.label} is already defined", start)
        block.args = self.enclosed("(", self.argument, ")") if self.peek() == "(" else []
        self.expect(":")
        for value in block.args:
            self.define(value, start)
        return block
