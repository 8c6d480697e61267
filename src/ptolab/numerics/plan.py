"""What every planner deals in.

A planner is called once with an op's operands, and returns the step that is then called each time the op executes.
The arrays stay bound and only their contents change, so slicing and dispatch on types belong in the planner.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, Literal

from numpy.typing import NDArray

Array = NDArray[Any]
Step = Callable[[], object]
Planner = Callable[..., Step]
Shapes = Mapping[str, tuple[int, int]]  # by role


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
