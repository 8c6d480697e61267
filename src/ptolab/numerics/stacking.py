"""Which planners also take stacks of tiles, as arrays with one more axis in front, and give the same bits for each.

A step on stacks may raise `OperandError` before it has changed anything. The tiles are then done one by one.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple


class Stacking(NamedTuple):
    """Along each axis named here, the result is constant if all the sources are. It then has to be computed once."""

    rows: bool = False
    cols: bool = False


_ARITHMETIC = "add sub mul div maximum minimum expdif"
_ELEMENTWISE = "absolute negate invert relu exp log sqrt recip rsqrt divs bit_and bit_or bit_xor shl shr addrelu prelu"

STACKING: dict[str, Stacking] = {
    f"{family}.{name}": stacking
    for family, names, stacking in (
        ("elementwise", f"{_ARITHMETIC} {_ELEMENTWISE}", Stacking(rows=True, cols=True)),
        ("broadcast", f"{_ARITHMETIC} fill expand", Stacking(rows=True, cols=True)),
        ("quantize", "cvt", Stacking(rows=True, cols=True)),
        ("reduce", "rowsum rowprod rowmax rowmin", Stacking(rows=True)),
        ("reduce", "colmax colmin", Stacking(cols=True)),
        ("rearrange", "concat", Stacking(rows=True)),
        ("rearrange", "transpose gather", Stacking()),
    )
    for name in names.split()
}


def stacking_of(function: str, arguments: Mapping[str, Any]) -> Stacking | None:
    """None if a planner takes single tiles only. Of the forms of a gather, only that by indices takes stacks."""
    if "harm_if_changed" in arguments or (function == "rearrange.gather" and "indices" not in arguments):
        return None
    return STACKING.get(function)
