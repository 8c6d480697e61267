"""What every planner deals in.

A planner is called once with an op's operands, and returns the step that is then called each time the op executes.
The arrays stay bound and only their contents change, so slicing and dispatch on types belong in the planner.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Literal

from numpy.typing import NDArray

Array = NDArray[Any]
Step = Callable[[], object]
Planner = Callable[..., Step]
Shapes = Mapping[str, tuple[int, int]]  # by role

# What is left in each byte that an op spoils. As a float of any width it is finite and not zero.
_GARBAGE = 0x3D


def spoiling(array: Array) -> Step:
    return partial(array[..., None].view("u1").fill, _GARBAGE)  # bytes are filled the fastest


def in_turn(*steps: Step) -> Step:
    if len(steps) == 1:
        return steps[0]

    def run() -> None:
        for step in steps:
            step()

    return run


class OperandError(Exception):
    """An op cannot be carried out on these operands. The machine adds the location.

    With a `severity`, the op has been carried out as a device would, and the values are not what its name promises.
    """

    def __init__(
        self,
        kind: Literal["out-of-bounds", "invalid", "unsupported"],
        message: str,
        severity: Literal["warning", "note"] | None = None,
    ) -> None:
        super().__init__(message)
        self.kind = kind
        self.message = message
        self.severity = severity
