"""The expected value of an output."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, eq=False)
class Expected:
    values: Any
    rtol: float | None
    atol: float | None
    start: Any


def expect(values: Any, *, rtol: float | None = None, atol: float | None = None, start: Any = None) -> Expected:
    """Stands for an output in `kernel.test(...)`. Left out, the tolerances suit the element type.

    `start` is what the array holds beforehand, for a kernel that updates it.
    """
    return Expected(values, rtol, atol, start)
