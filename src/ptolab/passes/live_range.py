"""When a tile's bytes are needed."""

from __future__ import annotations

from math import inf


class LiveRange:
    """From the instruction numbered `start` to that numbered `end`, both included."""

    __slots__ = ("born_in_place", "dies_in_place", "end", "outlives_call", "start")

    def __init__(self, start: float = inf, end: float = -inf, outlives_call: bool = False) -> None:
        self.start = start
        self.end = end
        self.born_in_place = False  # it starts as the result of an op
        self.dies_in_place = False  # it ends as an input that the op's result may overwrite
        self.outlives_call = outlives_call  # it is still needed after its function has returned

    def include(self, other: LiveRange) -> None:
        if other.start < self.start:
            self.start, self.born_in_place = other.start, False
        if other.end >= self.end:
            self.end, self.dies_in_place = other.end, False
        self.outlives_call |= other.outlives_call
