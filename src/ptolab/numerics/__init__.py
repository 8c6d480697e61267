"""What tile ops compute, on arrays alone."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache, wraps
from importlib import import_module
from typing import Any

from ptolab.numerics.plan import Array, OperandError, Planner, Step

__all__ = ["OperandError", "lookup"]

# What is left in each byte that an op spoils. As a float of any width it is finite and not zero.
_GARBAGE = 0x3D3D3D3D3D3D3D3D


@cache
def lookup(compute: str) -> Planner:
    """The planner that a row of the op table names, as `family.function`. A family is imported when first needed.

    It also takes `spoiled`, the arrays whose data the op destroys.
    """
    family, _, name = compute.partition(".")
    planner: Planner = getattr(import_module(f"{__name__}.{family}"), name)

    @wraps(planner)
    def plan(spoiled: Sequence[Array] = (), **operands: Any) -> Step:
        return _then_spoil(planner(**operands), spoiled) if spoiled else planner(**operands)

    return plan


def _then_spoil(step: Step, arrays: Sequence[Array]) -> Step:
    fills = [(array.view(f"u{array.itemsize}").fill, _GARBAGE % 256**array.itemsize) for array in arrays]

    def run() -> None:
        step()
        for fill, garbage in fills:
            fill(garbage)

    return run
