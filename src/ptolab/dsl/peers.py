"""A kernel's rank, and its peers' windows. The layout of the table is that of simpler's `comm_context.h`."""

from __future__ import annotations

from typing import TypeVar

from ptolab.dsl.places import misuse
from ptolab.dsl.pointers import Pointer
from ptolab.dsl.scalars import Index, Scalar
from ptolab.dsl.tensors import Tensor
from ptolab.dsl.trace import describe

Memory = TypeVar("Memory", Pointer, Tensor)

_RANK_AND_SIZE, _WINDOWS = 2, 4  # in 64-bit words


class CommContext(Pointer):
    """Annotates the parameter for which `ptolab.COMM_CONTEXT` is passed."""

    @property
    def rank(self) -> Scalar:
        return _natural(self[_RANK_AND_SIZE] & 0xFFFF_FFFF)

    @property
    def size(self) -> Scalar:
        """The number of ranks."""
        return _natural(self[_RANK_AND_SIZE] >> 32)

    def peer(self, mine: Memory, rank: Index) -> Memory:
        """What is at the same place in another rank's `ptolab.Window`."""
        if not isinstance(mine, Pointer | Tensor):
            raise misuse(f"expected a Tensor or a Pointer into a window, not {describe(mine)}")
        elements = (self[_WINDOWS + rank] - self[_WINDOWS + self.rank]) // mine.dtype.element.size
        return mine + elements if isinstance(mine, Pointer) else mine.moved(elements)


def _natural(number: Scalar) -> Scalar:
    number.natural = True
    return number
