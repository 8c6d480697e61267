"""What tile ops compute, on arrays alone."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache, wraps
from importlib import import_module
from typing import Any

from ptolab.numerics.plan import Array, OperandError, Planner, Step, in_turn, spoiling

__all__ = ["OperandError", "lookup"]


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
            step = in_turn(step, *map(spoiling, spoiled))
        return _watched(step, operands["dst"], harm_if_changed) if harm_if_changed else step

    return plan


def _watched(step: Step, dst: Array, harm: str) -> Step:
    def run() -> None:
        before = dst.tobytes()
        step()
        if dst.tobytes() != before:
            raise OperandError("invalid", harm, "warning")

    return run
