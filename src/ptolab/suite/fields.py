"""Typed values from a JSON file, with errors that point at the field."""

from __future__ import annotations

import json
import re
import sys
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from ptolab.diagnostics import InputError, Location, Source

Route = tuple[str | int, ...]  # the keys and indices that lead to a value

_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*+"|[{}\[\],:]|[^\s{}\[\],:"]+')
_MAX_DEPTH = 32
_SHOWN = 40


class Document:
    def __init__(self, source: Source) -> None:
        self.source = source
        try:
            self.value = json.loads(source.text)
        except json.JSONDecodeError as error:
            problem = error.msg.removesuffix(" at").removesuffix(" starting")
            raise InputError(f"not JSON in UTF-8: {problem}", source.locate(error.pos)) from None
        except (ValueError, RecursionError):
            raise InputError("a number is too long, or the nesting too deep", source.locate(0)) from None
        self.offsets = self._offsets()

    def _offsets(self) -> dict[Route, int]:
        """Where each key and list item starts. The `json` module tells neither that nor that a key is repeated."""
        offsets: dict[Route, int] = {}
        route: list[str | int] = []
        previous = ""
        for match in _TOKEN.finditer(self.source.text):
            token = match[0]
            if token in ("}", "]"):
                route.pop()
            elif previous in ("{", "[", ","):
                route[-1] = route[-1] + 1 if isinstance(route[-1], int) else json.loads(token)
                if offsets.setdefault(tuple(route), match.start()) != match.start():
                    raise InputError(f"{token} is given twice", self.source.locate(match.start()))
            if token in ("{", "["):
                route.append("" if token == "{" else -1)
                if len(route) > _MAX_DEPTH:
                    raise InputError(f"the nesting is deeper than {_MAX_DEPTH}", self.source.locate(match.start()))
            previous = token
        return offsets

    @property
    def root(self) -> JsonField:
        return JsonField(self, (), self.value)


class JsonField(NamedTuple):
    """A value and its place. One that is absent or null is false, and has no members or items."""

    document: Document
    route: Route
    value: Any

    def __bool__(self) -> bool:
        return self.value is not None

    @property
    def key(self) -> str:
        return str(self.route[-1])

    @property
    def location(self) -> Location:
        return self.document.source.locate(self.document.offsets.get(self.route, 0))

    def error(self, message: str) -> InputError:
        return InputError(message, self.location)

    def refusal(self, wanted: str) -> InputError:
        name = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in self.route)[1:]
        shown = json.dumps(self.value, ensure_ascii=False)
        cut = shown if len(shown) <= _SHOWN else f"{shown[:_SHOWN]}..."
        return self.error(f"{name or 'the file'} must be {wanted}, not {cut}")

    def _object(self) -> dict[str, Any]:
        if not isinstance(self.value, dict | None):
            raise self.refusal("an object")
        return self.value or {}

    def member(self, key: str) -> JsonField:
        return JsonField(self.document, (*self.route, key), self._object().get(key))

    def members(self) -> Iterator[JsonField]:
        return map(self.member, self._object())

    def items(self) -> list[JsonField]:
        """A single value stands for a list of one."""
        if isinstance(self.value, list):
            return [JsonField(self.document, (*self.route, index), item) for index, item in enumerate(self.value)]
        return [self] if self else []

    def text(self) -> str:
        if not isinstance(self.value, str) or not self.value.strip() or "\0" in self.value:
            raise self.refusal("some text")
        return self.value

    def choice(self, choices: Collection[str]) -> str:
        if not isinstance(self.value, str) or self.value.lower() not in choices:
            raise self.refusal(f"one of {', '.join(map(json.dumps, choices))}")
        return self.value.lower()

    def flag(self, default: bool) -> bool:
        if not isinstance(self.value, bool | None):
            raise self.refusal("true or false")
        return default if self.value is None else self.value

    def integer(self, least: int, default: int | None = None) -> int:
        value: Any = self.value if self else default
        if type(value) not in (int, float) or value % 1 or value < least:
            raise self.refusal(f"an integer of at least {least}")
        return int(value)

    def amount(self, default: float) -> float:
        value = self.value if self else default
        if type(value) not in (int, float) or not 0 <= value <= sys.float_info.max:
            raise self.refusal("a finite number of at least 0")
        return float(value)
