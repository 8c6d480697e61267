"""How much a search may do. It is counted in work and never in time, so that every machine gives the same verdict."""

from __future__ import annotations


class Budget:
    """A unit of work is about one op that a run executes."""

    def __init__(self, units: int) -> None:
        self.units = units
        self.spent = 0

    @property
    def left(self) -> int:
        return self.units - self.spent

    @property
    def is_spent(self) -> bool:
        return self.left <= 0

    def spend(self, units: int) -> None:
        self.spent += units
