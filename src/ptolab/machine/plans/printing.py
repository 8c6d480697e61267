"""`tprint` and `print`."""

from __future__ import annotations

import re
from typing import Any

from ptolab.ir import types as t
from ptolab.machine.memory import Array
from ptolab.machine.pad import Call, Pad
from ptolab.machine.plans.fitting import pattern_of
from ptolab.machine.plans.place import Draft, Plan, out_of_bounds
from ptolab.numerics.formats import widen
from ptolab.ops import Effect

_CONVERSION = re.compile(r"%%|%([-+ #0]{0,5}\d{0,3}(?:\.\d{1,3})?)(?:hh|h|ll|l|z)?([diufFeEgGxXo])")


def printf(format: str, value: Any) -> str:
    """C's printf for one value. What is not a conversion of a number stays as it is."""

    def convert(match: re.Match[str]) -> str:
        if not match[2]:
            return "%"
        whole = match[2] in "diuxXo" and value - value == 0
        return f"%{match[1]}{match[2] if whole or match[2] in 'fFeEgG' else 'f'}" % (int(value) if whole else value)

    return _CONVERSION.sub(convert, format).removesuffix("\n")


def plan_tprint(draft: Draft) -> Plan:
    draft.check_rules()
    width, digits = re.findall(r"\d+", draft.attr("printFormat"))
    name = repr(draft.inst["src"])

    def show(pad: Pad, values: Array) -> None:
        wide = widen(values)
        spec = f"{width}.{digits}f" if wide.dtype.kind == "f" else f"{width}d"
        rows = (" ".join(format(value, spec) for value in row) for row in wide.reshape(-1, wide.shape[-1]).tolist())
        machine, shape = pad.core.machine, "x".join(map(str, values.shape))
        machine.output(
            "\n".join([f"{name}: {shape}x{draft.element('src')} on {machine.describe([pad.core.trace])}", *rows])
        )

    if isinstance(draft.inst["src"].type, t.Tile):
        region = draft.touch("src")
        return draft.plan(lambda pad: lambda *_: show(pad, pad.reader(region)())) if region else draft.plan()
    view = draft.extents("src")
    if min(view.shape, default=0) <= 0:
        return draft.plan()
    pattern = pattern_of(view)
    draft.touch_gm("src", view, pattern, Effect.READ)

    def bind(pad: Pad) -> Call:
        def perform(address: int) -> None:
            try:
                show(pad, pad.memory.at(address, pattern))
            except LookupError:
                out_of_bounds(pad, draft.inst, name, "reads", address, pattern)

        return perform

    return draft.plan(bind)
