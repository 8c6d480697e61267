"""The text of one C++ function as it is written: its lines, the names of its values, and the aliases of its types."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from typing import NamedTuple

from ptolab.emit import spelling
from ptolab.ir import Inst, Value
from ptolab.ir import types as t
from ptolab.ops import OpView
from ptolab.ops.descriptor_rules import as_placed
from ptolab.ops.enums import ENUMS
from ptolab.target import Target

Term = int | str  # a number, or the C++ expression that gives it

_INDENT = "  "
_WORD = re.compile(r"[A-Za-z_]\w*")
_PLACEHOLDER = re.compile(r"([$^@]\w+(?:\.element\b|\?)?)")
_MACHINE_MADE = re.compile(r"(c|cst)?[-_m]?\d.*|cst")  # names that say nothing but the number
_WITH_EFFECTS = ("handle", "async_transfer", "await_transfer")  # actions that do more than give a value


class ViewTerms(NamedTuple):
    """What is known of a view. A term that is a number is also a template argument of its type."""

    data: str
    shape: tuple[Term, ...]
    strides: tuple[Term, ...]
    layout: str


class CppWriter:
    def __init__(self, target: Target, known: Mapping[Value, int], reserved: Sequence[str]) -> None:
        self.target = target
        self.known = known  # the integers that follow from constants
        self.names: dict[Value, str] = {}
        self.types: dict[Value, str] = {}  # as they are written, which for a tile or a view is an alias
        self.tiles: dict[Value, t.Tile] = {}  # as C++ sees them; a subview keeps its source's strides
        self.addresses: dict[Value, Term] = {}  # where tiles were first put
        self.moving: set[Value] = set()  # the tiles that some op puts elsewhere
        self.windows: dict[Value, ViewTerms] = {}
        self.lines: list[tuple[str, str]] = []  # the text, and the name without whose use it is dropped
        self._aliases: dict[str, str] = {}
        self._alias_counts: dict[str, int] = {}
        self._tile_aliases: dict[t.Tile, str] = {}
        self._taken = dict.fromkeys(reserved, 0)  # the names in scope, oldest first, each with the last suffix tried
        self._indent = _INDENT

    # Names

    def claim(self, wish: str) -> str:
        name = stem = spelling.identifier(wish)
        while name in self._taken:
            self._taken[stem] += 1
            name = f"{stem}_{self._taken[stem]}"
        self._taken[name] = 0
        return name

    def bind(self, value: Value, type: str = "") -> str:
        """Gives a value its name and its C++ type."""
        self.types[value] = type or self.spell(value.type)
        self.names[value] = self.claim(value.name)
        return self.names[value]

    def share(self, value: Value, other: Value) -> None:
        """Makes a value another name for the variable of `other`."""
        self.names[value], self.types[value] = self.names[other], self.types[other]
        if other in self.tiles:
            self.tiles[value] = self.tiles[other]
        if other in self.windows:
            self.windows[value] = self.windows[other]

    def operand(self, value: Value) -> str:
        """A value's name, or the number itself where it is an index whose name says no more than that."""
        if value in self.known and value.type == t.INDEX and _MACHINE_MADE.fullmatch(value.name):
            return str(number) if 0 <= (number := self.known[value]) < 1 << 31 else self.names[value]
        return self.names[value]

    def term(self, value: Value) -> Term:
        return self.known.get(value, self.names[value])

    # Types

    def alias(self, wish: str, type: str) -> str:
        """A short name for a type. It starts with a capital and ends in `_t`, as no value's name does."""
        if type not in self._aliases:
            count = self._alias_counts[wish] = self._alias_counts.get(wish, 0) + 1
            self._aliases[type] = f"{wish}_{count}_t" if count > 1 else f"{wish}_t"
        return self._aliases[type]

    def placed(self, tile: t.Tile) -> t.Tile:
        return as_placed(tile, self.target)

    def spell(self, type: t.Type) -> str:
        if not isinstance(type, t.Tile):
            return spelling.plain_type(type)
        if type not in self._tile_aliases:
            wish = f"{type.space.title()}{type.rows}x{type.cols}_{type.element.name}"
            self._tile_aliases[type] = self.alias(wish, spelling.tile_type(self.placed(type)))
        return self._tile_aliases[type]

    def unaliased(self, type: str) -> str:
        return next((full for full, name in self._aliases.items() if name == type), type)

    # Lines

    def line(self, *statements: str, only_for: str = "") -> None:
        """`only_for` names a variable; if nothing uses it, the statements are left out."""
        self.lines.append(("\n".join(self._indent + text for text in statements), only_for))

    def directive(self, text: str) -> None:
        self.lines.append((text, ""))

    def define(self, value: Value, expression: str, *, pure: bool = True) -> None:
        name, type = self.bind(value), self.types[value]
        constant = "const " if isinstance(value.type, t.Scalar) else ""
        self.line(f"{constant}{type} {name} = {expression};", only_for=name if pure else "")

    @contextmanager
    def scope(self, opening: str, closing: str = "}") -> Iterator[None]:
        self.line(opening)
        outer, count = self._indent, len(self._taken)
        self._indent += _INDENT
        yield
        self._indent = outer
        while len(self._taken) > count:
            self._taken.popitem()
        if closing:
            self.line(closing)

    def text(self) -> str:
        """The body, without the definitions that nothing uses."""
        aliases = [(f"{_INDENT}using {name} = {type};", name) for type, name in self._aliases.items()]
        kept: list[str] = []
        used: set[str] = set()
        for text, name in reversed(aliases + self.lines):
            if not name or name in used:
                kept.append(text)
                used.update(_WORD.findall(text))
                used.discard(name)
        return "".join(text + "\n" for text in reversed(kept))

    # Templates

    def call(self, use: OpView, template: str = "") -> None:
        """Writes an op by its template (see `ops.Op`)."""
        inst = use.inst
        template = template or use.op.template(use)
        fills_in = "$result" in template
        if fills_in:
            name = self.bind(inst.result)
            self.line(f"{self.types[inst.result]} {name};")
        *statements, last = self.expand(use, template).split("\n")
        for statement in statements:
            self.line(f"{statement};")
        if inst.results and not fills_in:
            self.define(inst.result, last, pure=use.op.pipe is None and use.op.action not in _WITH_EFFECTS)
        else:
            self.line(f"{last};")

    def expand(self, use: OpView, template: str) -> str:
        fillings = {key: self._filling(use, key) for key in _placeholders(template)}
        pieces = _pieces(template, tuple(key for key, text in fillings.items() if not text))
        return "".join([fillings[piece] if index % 2 else piece for index, piece in enumerate(pieces)])

    def _filling(self, use: OpView, key: str) -> str:
        if key[0] == "@":
            return _attribute(use, key[1:].rstrip("?"), key.endswith("?"))
        role, _, part = key[1:].partition(".")
        values = use.inst.results if role == "result" else use.inst.all(role)
        if key[0] == "$":
            return ", ".join(map(self.operand, values))
        if part:
            return ", ".join(spelling.plain_type(use.element(value)) for value in values)
        return ", ".join(self.types.get(value) or self.spell(value.type) for value in values)


@cache
def _placeholders(template: str) -> tuple[str, ...]:
    return tuple(_PLACEHOLDER.findall(template))


@cache
def _pieces(template: str, empty: tuple[str, ...]) -> tuple[str, ...]:
    """Text and placeholders in turn, without the placeholders that are empty."""
    marked = _PLACEHOLDER.sub(lambda match: "\0" if match[0] in empty else match[0], template)
    text = marked.replace(", \0", "").replace("\0, ", "").replace("\0", "").replace("<>", "")
    return tuple(_PLACEHOLDER.split(text))


def _attribute(use: OpView, name: str, optional: bool) -> str:
    declared = use.op.attrs.get(name)
    value = use.attr(name) if declared else use.inst.attrs[name]
    if declared and declared.enum:
        cases = ENUMS[declared.enum].cpp
        return "" if optional and cases.get(value) == cases.get(declared.default) else cases.get(value, "")
    if optional and declared and value == declared.default:
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    return str(int(value)) if isinstance(value, int) else spelling.string(str(value))


def plus(*terms: Term) -> Term:
    number = sum(term for term in terms if isinstance(term, int))
    others = [term for term in terms if isinstance(term, str)]
    if not others:
        return number
    return " + ".join([*others, str(number)] if number else others)


def times(first: Term, second: Term) -> Term:
    if isinstance(first, int) and isinstance(second, int):
        return first * second
    factors = [f"({term})" if " + " in str(term) else str(term) for term in (first, second) if term != 1]
    return 0 if 0 in (first, second) else " * ".join(factors)


def unsupported(inst: Inst, what: str) -> Exception:
    return inst.error(f"{inst.name}: {what} cannot be written as C++")
