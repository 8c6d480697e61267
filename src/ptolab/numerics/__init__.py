"""What tile ops compute, on arrays alone."""

from __future__ import annotations

from importlib import import_module

from ptolab.numerics.plan import OperandError, Planner

__all__ = ["OperandError", "lookup"]


def lookup(compute: str) -> Planner:
    """The planner that a row of the op table names, as `family.function`. A family is imported when first needed."""
    family, _, name = compute.partition(".")
    planner: Planner = getattr(import_module(f"{__name__}.{family}"), name)
    return planner
