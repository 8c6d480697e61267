"""What tile ops compute, on arrays alone."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache, wraps
from importlib import import_module
from typing import Any

from ptolab.numerics.plan import Array, OperandError, Planner, Step

__all__ = ["OperandError", "lookup"]

# What is left in each byte that an op spoils. As a float of any width it is finite and not zero.
_GARBAGE = 0x3D


@cache
def lookup(compute: str) -> Planner:
    """The planner that a row of the op table names, as `family.function`. A family is imported when first needed.

    It also takes `spoiled`, the arrays whose data the op destroys, and `harm_if_changed`, the words of a warning
    that is due if the op changes `dst`.
    """
    family, _, name = compute.partition(".")
    planner: Planner = getattr(import_module(f"{__name__}.{family}"), name)

    @wraps(planner)
    def plan(spoiled: Sequence[Array] = (), harm_if_changed: str = "", **operands: Any) -> Step:
        step = planner(**operands)
        if spoiled:
            step = _then_spoil(step, spoiled)
        return _watched(step, operands["dst"], harm_if_changed) if harm_if_changed else step

    return plan


def _watched(step: Step, dst: Array, harm: str) -> Step:
    def run() -> None:
        before = dst.tobytes()
        step()
        if dst.tobytes() != before:
            raise OperandError("invalid", harm, "warning")

    return run


def _then_spoil(step: Step, arrays: Sequence[Array]) -> Step:
    fills = [array[..., None].view("u1").fill for array in arrays]  # bytes are filled the fastest

    def run() -> None:
        step()
        for fill in fills:
            fill(_GARBAGE)

    return run
