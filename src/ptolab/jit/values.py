"""What stands for an IR value during translation: a Python constant, or code that gives it at run time."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from ptolab.ir import Value
from ptolab.ir import types as t
from ptolab.ops.views import inferred_layout

UNBOUNDED = 1 << 64


@dataclass(slots=True, unsafe_hash=True)
class Code:
    """A variable, or an expression in brackets with no side effects. An integer's magnitude is at most `bound`."""

    text: str
    bound: int = UNBOUNDED


class ViewValue(NamedTuple):
    """A tensor view. Each number in it is a constant or `Code`. Across control flow it travels as a flat tuple."""

    address: Any
    shape: tuple[Any, ...]
    strides: tuple[Any, ...]


def codes_in(parts: tuple[Any, ...]) -> dict[str, Code]:
    """Those in nested tuples, by their text."""
    codes = {}
    for part in parts:
        if isinstance(part, Code):
            codes[part.text] = part
        elif isinstance(part, tuple):
            codes |= codes_in(part)
    return codes


def filled(parts: tuple[Any, ...], known: dict[str, Any]) -> tuple[Any, ...]:
    """The nested tuples, named or not, with a value in the place of each `Code`."""
    items = list(parts)
    for index, part in enumerate(parts):
        if isinstance(part, Code):
            items[index] = known[part.text]
        elif isinstance(part, tuple):
            items[index] = filled(part, known)
    return tuple.__new__(type(parts), items)


class Memo(dict[Any, Any]):
    """A function of nested constants and `Code`, keyed by the run-time values of the code."""

    def __init__(self, function: Callable[..., Any], parts: tuple[Any, ...], codes: list[str]) -> None:
        self.function = function
        self.parts = parts
        self.codes = codes

    def __missing__(self, key: Any) -> Any:
        known = dict(zip(self.codes, key if len(self.codes) > 1 else [key], strict=True))
        return self.setdefault(key, self.function(*filled(self.parts, known)))


def provenance(value: Value, passed: dict[Value, Value]) -> tuple[str, str]:
    """The parameter that a pointer or view derives from, and its layout: as named on the way, or by its strides."""
    layout = ""
    while True:
        layout = layout or getattr(value.type, "layout", None) or ""
        maker = value.maker
        if value in passed:
            value = passed[value]
        elif maker is None:
            return repr(value), layout
        else:
            if isinstance(value.type, t.View):
                layout = layout or maker.attrs.get("layout") or inferred_layout(maker)
            for origin in maker.operands:
                if isinstance(origin.type, (t.Pointer, t.View)):
                    value = origin
                    break
            else:
                return repr(value), layout
