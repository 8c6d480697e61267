"""Cuts a text into tokens, and reads the small things: types and attributes."""

from __future__ import annotations

import re
from collections.abc import Callable
from itertools import accumulate
from typing import TypeVar

from ptolab.diagnostics import InputError, Source
from ptolab.ir import attributes
from ptolab.ir.attributes import UNIT, Attribute, Elements, Enum, Symbol, unquote
from ptolab.ir.type_parser import parse_type
from ptolab.ir.types import Signature, Type

T = TypeVar("T")

END = "end of file"  # no token has a space in it
_DEEPEST = 96  # what Python can recurse through, and indent in generated code
_LONGEST_ALIAS = 4096
_STRING = r'"(?:[^"\\\n]++|\\.)*+"'


def _nested(opener: str, plain: str, closer: str, depth: int) -> str:
    inner = "|" + _nested(opener, plain, closer, depth - 1) if depth else ""
    return f"{opener}(?:{plain}{inner})*+{closer}"


# A type, a bracketed attribute and a location are each one token.
_ANGLES = _nested("<", "[^<>{}%]++", ">", 6)
_LOCATION = "loc" + _nested(r"\(", '[^()"]++|' + _STRING, r"\)", 6)
_TOKEN = re.compile(
    rf"(%[\w.$-]++(?:#\d++)?|[(),:=]|{_LOCATION}|[A-Za-z_!#][\w.$]*+(?:(?!<<<){_ANGLES})?|<<<|>>>|{_ANGLES}|->"
    rf"|-?(?:0x[0-9a-fA-F]++|\d++(?:\.\d*+)?(?:[eE][-+]?\d++)?)|{_STRING}|[@^][\w.$-]++|@{_STRING}|\S)",
    re.ASCII,
)
_ATTRIBUTE_NAME = re.compile(r'[A-Za-z_][\w.$]*|".+"')
# Comments, and the flags of `arith` ops, which only allow a compiler to do more.
_IGNORED = re.compile(rf"{_STRING}|//.*| (?:overflow|fastmath)<[a-z, ]*>")


class Lexer:
    def __init__(self, source: Source, nesting: int) -> None:
        self.nesting = min(nesting, _DEEPEST)
        self.source = source
        self.text = source.text
        if any(sign in self.text for sign in ("//", "overflow<", "fastmath<")):  # blanked, so that offsets stay true
            self.text = _IGNORED.sub(lambda m: m[0] if m[0][0] == '"' else " " * len(m[0]), self.text)
        parts = _TOKEN.split(self.text)
        self.tokens: list[str] = [*parts[1::2], END, END]
        self.offsets = list(accumulate(map(len, parts)))[::2]
        self.offsets[-1:] = [len(self.text.rstrip())] * 2
        self.at = 0
        self.depth = 0

    def error(self, message: str, at: int | None = None) -> InputError:
        return InputError(message, self.source.locate(self.offsets[self.at if at is None else at]))

    def expected(self, what: str, at: int | None = None) -> InputError:
        token = self.tokens[self.at if at is None else at]
        return self.error(f"expected {what}, found {'the ' + END if token == END else ascii(token[:40])}", at)

    def peek(self) -> str:
        return self.tokens[self.at]

    def take(self) -> str:
        token = self.tokens[self.at]
        if token == END:
            raise self.error("the file ends in the middle of a statement")
        self.at += 1
        return token

    def accept(self, token: str) -> bool:
        if self.tokens[self.at] != token:
            return False
        self.at += 1
        return True

    def expect(self, *tokens: str) -> None:
        for token in tokens:
            if not self.accept(token):
                raise self.expected(f"'{token}'")

    def descend(self) -> None:
        self.depth += 1
        if self.depth > self.nesting:
            raise self.error(f"nested deeper than the limit of {self.nesting} levels")

    def separated(self, read: Callable[[], T]) -> list[T]:
        items = [read()]
        while self.accept(","):
            items.append(read())
        return items

    def enclosed(self, opener: str, read: Callable[[], T], closer: str) -> list[T]:
        self.expect(opener)
        self.descend()
        items = [] if self.peek() == closer else self.separated(read)
        self.expect(closer)
        self.depth -= 1
        return items

    def type(self) -> Type:
        token = self.tokens[self.at]
        if token == "(":
            inputs = self.enclosed("(", self.type, ")")
            self.expect("->")
            return Signature(tuple(inputs), tuple(self.result_types()))
        if token == END:
            raise self.expected("a type")
        try:
            found = parse_type(token)
        except ValueError as error:
            raise self.error(str(error)) from None
        self.at += 1
        return found

    def result_types(self) -> list[Type]:
        return self.enclosed("(", self.type, ")") if self.peek() == "(" else [self.type()]

    def location(self) -> str:
        token = self.tokens[self.at]
        if not token.startswith("loc("):
            return ""
        self.at += 1
        return token

    def symbol(self) -> Symbol:
        if self.peek()[0] != "@" or len(self.peek()) == 1:
            raise self.expected("a name such as @kernel")
        name = self.take()[1:]
        return Symbol(unquote(name) if name[0] == '"' else name)

    def attribute(self, typed: bool = True) -> Attribute:
        """With `typed`, a following `: TYPE` belongs to the attribute."""
        start, token = self.at, self.peek()
        try:
            if token.lstrip("-")[:1].isdigit():
                self.at += 1
                return attributes.number(token, self.type() if typed and self.accept(":") else None)
            if token.endswith(">") and token.startswith(("#", "<", "array<", "dense<")):
                value = attributes.bracketed(self.take())
                if isinstance(value, Elements) and token[0] == "d" and self.accept(":"):
                    value.type = self.type()
                return value
        except ValueError as error:
            raise self.error(str(error), start) from None
        return self._plain_attribute(token, typed)

    def _plain_attribute(self, token: str, typed: bool) -> Attribute:
        if token[0] == '"' and len(token) > 1:
            return unquote(self.take())
        if token[0] == "@":
            path = [self.symbol()]
            while self.tokens[self.at : self.at + 2] == [":", ":"]:
                self.at += 2
                path.append(self.symbol())
            return Symbol("::".join(path))
        if token == "[":
            return self.enclosed("[", lambda: self.attribute(typed), "]")
        if token == "{":
            return self.dictionary()
        if token[0] in "(!":
            return self.type()
        if token.isidentifier():
            return {"true": True, "false": False, "unit": UNIT}.get(self.take(), Enum(token, token))
        raise self.expected("an attribute")

    def dictionary(self) -> dict[str, Attribute]:
        entries: dict[str, Attribute] = {}

        def entry() -> None:
            token = self.peek()
            if not _ATTRIBUTE_NAME.fullmatch(token):
                raise self.expected("an attribute name")
            name = unquote(token) if token[0] == '"' else token
            if name in entries:
                raise self.error(f"the attribute '{name}' is given twice")
            self.at += 1
            entries[name] = self.attribute() if self.accept("=") else UNIT

        self.enclosed("{", entry, "}")
        return entries

    def expand_aliases(self) -> None:
        """Replaces each use of a top-level `#name = ...` or `!name = ...`, and drops the definitions."""
        if not re.search(r"\n[ \t]*+[#!][\w.$]+ *=", "\n" + self.text):
            return
        tokens = self.tokens
        starts = [at for at, token in enumerate(tokens) if token[0] in "#!" and tokens[at + 1] == "="]
        aliases: dict[str, str] = {}

        def within(token: str) -> str:
            """An alias may stand inside a type. The limit keeps aliases of aliases from growing without end."""
            if token[0] != "!" or token.count("!") < 2 or len(token) > _LONGEST_ALIAS:
                return token
            expanded = re.sub(r"(?<=[<, ])![\w.$]+", lambda match: aliases.get(match[0], match[0]), token)
            return expanded[: 2 * _LONGEST_ALIAS]

        for at in starts:
            aliases[tokens[at]] = aliases.get(tokens[at + 2]) or within(tokens[at + 2])

        def resolve(match: re.Match[str]) -> str:
            return aliases.get(match[0], "loc(unknown)")[4:-1] if match[0][0] == "#" else match[0]

        def expand(token: str) -> str:
            if token.startswith("loc("):
                for _ in range(4):  # a call site names a named location, which names a file position
                    token = re.sub(rf"{_STRING}|#[\w.$]+", resolve, token) if len(token) < _LONGEST_ALIAS else token
                return "loc(unknown)" if re.search(r"[(\[ ]#", token) else token
            return aliases.get(token) or within(token)

        dropped = {at + step for at in starts for step in range(3) if tokens[at + step] != END}
        expanded = {token: expand(token) for token in set(tokens) if token[0] in "#!l"}
        self.tokens = [expanded.get(token, token) for at, token in enumerate(tokens) if at not in dropped]
        self.offsets = [offset for at, offset in enumerate(self.offsets) if at not in dropped]
