"""How an op is written. The parser and the printer both follow these forms, so they cannot drift apart.

In a form:

    $role       an operand, or a comma-separated list if the role takes several
    @name       an attribute's value, without its type
    ^role       the type of an operand, or those of a list
    types       the types of all operands since the last `types`
    results     the result types
    {a b}       a dictionary that prints these attributes; `bare{a b}` prints its integers without types
    {}          the place of the other attributes, if it is not the end
    region      a region
    [? ... ?]   an optional part
    [| ... |]   a clause: a part that starts with a keyword or a comma, and may be left out or repeated
    !word       a keyword that sets the attribute of that name; `!name=word` gives the attribute `name` that value

Anything else stands for itself.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from ptolab.ir.nodes import Inst
from ptolab.ir.types import Type

LITERAL, OPERAND, ALL_BUT_LAST, OPERANDS, ATTRIBUTE, TYPE_OF, TYPES, RESULTS, DICTIONARY, REGION = range(10)
FLAG, CLAUSE, TYPES_OF = range(10, 13)

_PIECE = re.compile(r"(\[\|.*?\|\]|![\w=]+|[$@^]\w+|(?:bare)?\{[\w ]*\}|\b(?:types|results|region)\b)")
_KEYWORDS = {"types": TYPES, "results": RESULTS, "region": REGION}


class Slot(NamedTuple):
    """An operand as the syntax sees it. `arity` is "1", "?" (optional) or "*" (a list)."""

    role: str
    kinds: tuple[type[Type], ...]
    arity: str = "1"


class Form(NamedTuple):
    """One way to write an op, with no optional parts left."""

    steps: tuple[tuple[int, Any, str], ...]  # what to do, with what, and the piece of the form's text
    roles: frozenset[str]
    positional: frozenset[str]
    has_results: bool
    clauses: tuple[Form, ...]

    @property
    def optional_roles(self) -> frozenset[str]:
        return frozenset[str]().union(*(clause.roles for clause in self.clauses))


class Syntax:
    def __init__(
        self,
        forms: Sequence[str],
        slots: Sequence[Slot],
        results: int = 0,
        infer: Callable[[Inst], Sequence[Type]] | None = None,
        aliases: Mapping[str, str] | None = None,
        keywords: Mapping[str, Sequence[str]] | None = None,
    ) -> None:
        self.texts = forms
        self.slots = slots  # in the order of the generic form
        self.results = results
        self.most_results = results  # an access that advances its pointer gives that too
        self.infer = infer  # gives the result types where a form leaves them out
        self.aliases = aliases or {}  # attribute names of the generic form that the custom form spells otherwise
        self.keywords = keywords or {}  # attributes that the custom form writes as one of these bare words

    @cached_property
    def forms(self) -> list[Form]:
        return [self._compile(plain) for text in self.texts for plain in _expand(text)]

    def result_count_fault(self, name: str, count: int) -> str:
        """Empty if the op may have this many results."""
        if self.results <= count <= self.most_results:
            return ""
        allowed = self.results if self.results == self.most_results else f"{self.results} to {self.most_results}"
        return f"{name} has {allowed} results, not {count}"

    def _compile(self, text: str, in_clause: bool = False) -> Form:
        slots = {slot.role: slot for slot in self.slots}
        steps: list[tuple[int, Any, str]] = []
        pieces = _PIECE.split(text)
        for index, piece in enumerate(pieces):
            name = piece[1:]
            if index % 2 == 0:
                if piece:
                    steps.append((LITERAL, re.findall(r"\w+|->|<<<|>>>|\S", piece), piece))
            elif piece in _KEYWORDS:
                steps.append((_KEYWORDS[piece], None, piece))
            elif piece[0] == "[":
                steps.append((CLAUSE, self._compile(piece[2:-2], in_clause=True), piece))
            elif piece[0] == "!":
                steps.append((FLAG, name.rpartition("=")[::2], piece))
            elif piece[0] == "$":
                followed = "".join(pieces[index + 1 : index + 3]).startswith(", $")
                step = OPERAND if in_clause or slots[name].arity != "*" else ALL_BUT_LAST if followed else OPERANDS
                steps.append((step, slots[name], piece))
            elif piece[0] == "^" and not in_clause and slots[name].arity == "*":
                steps.append((TYPES_OF, name, piece))
            elif piece[0] in "@^":
                steps.append((ATTRIBUTE if piece[0] == "@" else TYPE_OF, name, piece))
            else:
                steps.append((DICTIONARY, piece.partition("{")[2][:-1].split(), piece))
        return Form(
            tuple(steps),
            frozenset(what.role for step, what, _ in steps if OPERAND <= step <= OPERANDS),
            frozenset(what for step, what, _ in steps if step == ATTRIBUTE),
            any(step == RESULTS for step, _, _ in steps),
            tuple(what for step, what, _ in steps if step == CLAUSE),
        )


def _expand(text: str) -> Iterator[str]:
    """Every choice of the optional parts, the fullest first."""
    if group := re.search(r"\[\?(.*?)\?\]", text):
        for choice in (group[1], ""):
            yield from _expand(text[: group.start()] + choice + text[group.end() :])
    else:
        yield text
