"""A program's parameters, as a caller sees them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ptolab.diagnostics import InputError, Location


class Parameter(NamedTuple):
    name: str
    element: str  # a name of `ir.types.Scalar`
    is_array: bool
    optional: bool = False


def left_out(parameters: Sequence[Parameter], arguments: Sequence[object]) -> list[str]:
    """The names of the parameters that need an argument and have none."""
    return [p.name for p, arg in zip(parameters, arguments, strict=True) if arg is None and not p.optional]


def plain_name(name: str) -> str:
    """A parameter's name without the suffix that PyPTO gives it."""
    return name.removesuffix("__ssa_v0")


def position_of(key: str, parameters: Sequence[Parameter], where: str = "", at: Location | None = None) -> int:
    """A parameter is known by its name, or as `argN` by its position. `where` and `at` say where the key stands."""
    names = [parameter.name for parameter in parameters]
    for known in (names, [plain_name(name) for name in names], [f"arg{n}" for n in range(len(names))]):
        if key.removeprefix("%") in known:
            return known.index(key.removeprefix("%"))
    message = f"there is no parameter '{key}'; there are {', '.join(names) or 'none'}"
    raise InputError(f"{where}: {message}" if where else message, at)
