"""`tprint` and `print`."""

from __future__ import annotations

import re
from itertools import cycle
from math import isfinite
from typing import Any

from ptolab.device.core import Core
from ptolab.findings.names import cores_phrase
from ptolab.ir import types as t
from ptolab.numerics.formats import widen
from ptolab.numerics.plan import Array
from ptolab.ops import Effect
from ptolab.steps.builder import CommandBuilder
from ptolab.steps.view_layout import pattern_of
from ptolab.trace.commands import Inspect

_CONVERSION = re.compile(r"%%|%([-+ #0]{0,5}\d{0,3}(?:\.\d{1,3})?)(?:hh|h|ll|l|z)?([diufFeEgGxXo])")


def printf(format: str, *values: Any) -> str:
    """C's printf for numbers, which repeats them if they run out. Any other conversion stays as it is."""
    numbers = cycle(values or [0])

    def convert(match: re.Match[str]) -> str:
        if not match[2]:
            return "%"
        value = next(numbers)
        whole = match[2] in "diuxXo" and isfinite(value)
        return f"%{match[1]}{match[2] if whole or match[2] in 'fFeEgG' else 'f'}" % (int(value) if whole else value)

    return _CONVERSION.sub(convert, format).removesuffix("\n")


def build_tprint(b: CommandBuilder) -> int:
    """The command's last operand is the core."""
    b.check_rules()
    width, digits = re.findall(r"\d+", b.attr("printFormat"))
    name, element = repr(b.inst["src"]), b.element("src")

    def show(values: Array, *operands: Any) -> None:
        core: Core = operands[-1]
        wide = widen(values)
        spec = f"{width}.{digits}f" if wide.dtype.kind == "f" else f"{width}d"
        rows = (" ".join(format(value, spec) for value in row) for row in wide.reshape(-1, wide.shape[-1]).tolist())
        heading = (
            f"{name}: {'x'.join(map(str, values.shape))}x{element} on {cores_phrase([core.fact], core.state.devices)}"
        )
        core.state.output("\n".join([heading, *rows]))

    if isinstance(b.inst["src"].type, t.Tile):
        b.access("src")
    elif min((view := b.extents("src")).shape, default=0) > 0:
        b.access_gm("src", view, pattern_of(view), Effect.READ)
    return b.finish(Inspect(*b.common(), hook=show)) if b.local or b.gm else b.idle()
