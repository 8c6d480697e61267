"""Printing from a running kernel."""

from __future__ import annotations

import re

from ptolab.dsl.control import if_
from ptolab.dsl.places import misuse
from ptolab.dsl.rows import issue
from ptolab.dsl.scalars import Number, as_value, cast, common_type, i1, index
from ptolab.dsl.tensors import Tensor
from ptolab.dsl.tiles import Tile
from ptolab.dsl.trace import current, describe
from ptolab.ir import types as t


def print(fmt: str | Tile | Tensor | Number, scalar: Number | None = None) -> None:
    """Prints when the kernel runs: a tile, a tensor, a number, or a C format such as "i = %d" with one number."""
    if isinstance(fmt, Tile | Tensor) and scalar is None:
        issue("pto.tprint", {"src": fmt})
        return
    if scalar is None:
        scalar = 0 if isinstance(fmt, str) else fmt  # type: ignore[assignment]
        number = "%g" if common_type(scalar).element.is_float else "%lld"
        fmt = (fmt.replace("%", "%%") if isinstance(fmt, str) else number) + "\n"
    if not isinstance(fmt, str):
        raise misuse(f'expected a format such as "x = %d", not {describe(fmt)}')
    dtype = common_type(scalar)
    if dtype.element.is_float:
        element = t.F32
    elif re.search(r"%[-+ #\d.]*l", fmt.replace("%%", "")):
        element = t.I64
    else:
        element = t.I32 if dtype is index or dtype.element.bits < 32 else dtype.element
    current().emit("pto.print", {"scalar": as_value(scalar, element)}, {"format": fmt})


def trap() -> None:
    """Stops the kernel with an error."""
    issue("pto.trap", {})


def assert_(cond: Number, message: str | None = None) -> None:
    """Prints the message and traps, unless the condition holds when the kernel runs."""
    with if_(~cast(cond, i1)):
        if message:
            print(message)
        trap()
