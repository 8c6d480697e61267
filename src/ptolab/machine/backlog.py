"""Large products that have been stored to global memory, but not worked out yet.

Nothing can tell until their place is accessed or a factor is overwritten. By then many blocks have usually added
theirs, so those that share a weight are done as one, on all the host's cores.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from ptolab.numerics.batch import Sum, sums_of_products
from ptolab.numerics.plan import Array

if TYPE_CHECKING:
    from ptolab.machine.memory import Buffer

_MAX_WAITING = 1 << 23  # elements of results


class Backlog(dict[int, "Buffer"]):
    """The live buffers, by number. One that is owed a product is taken out, so that looking it up settles the debt."""

    __hash__ = object.__hash__  # type: ignore[assignment]
    __eq__ = object.__eq__

    def __init__(self) -> None:
        self.owed: dict[int, Buffer] = {}
        self._sums: list[Sum] = []
        self._deliveries: list[Callable[[Array], None]] = []
        self._lenders: set[Buffer] = set()
        self._elements = 0

    def __missing__(self, number: int) -> Buffer:
        if number not in self.owed:
            raise KeyError(number)
        self.give_back()
        return self[number]

    def postpone(self, number: int, work: Sum, lenders: Sequence[Buffer], deliver: Callable[[Array], None]) -> None:
        """The factors may lie in the `lenders`. `deliver` writes the result into the buffer with this number."""
        if number in self:
            self.owed[number] = self.pop(number)
        for buffer in lenders:
            buffer.borrowers.add(self)
        self._lenders.update(lenders)
        self._sums.append(work)
        self._deliveries.append(deliver)
        self._elements += work.size
        if self._elements > _MAX_WAITING:
            self.give_back()

    def give_back(self) -> None:
        """Works out every product, and delivers them in the order in which they were stored."""
        if not self._sums:
            return
        sums, deliveries, self._sums, self._deliveries, self._elements = self._sums, self._deliveries, [], [], 0
        while self._lenders:
            self._lenders.pop().borrowers.discard(self)
        self.update(self.owed)
        self.owed.clear()
        for deliver, result in zip(deliveries, sums_of_products(sums), strict=True):
            deliver(result)
