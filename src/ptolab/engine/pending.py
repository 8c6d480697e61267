"""Large matmuls whose results have been stored to global memory, but not computed yet.

Nothing can tell the difference until the destination is accessed or a factor is overwritten. By then many blocks have
usually added theirs, so they are computed together on all the host's cores, and those that share a weight as one.
"""

from __future__ import annotations

from collections.abc import Iterable

from ptolab.engine.buffers import GlobalBuffer
from ptolab.numerics.batch import Sum, sums_of_products
from ptolab.numerics.encodings import is_float
from ptolab.numerics.fixpipe import finish
from ptolab.numerics.plan import Array
from ptolab.numerics.routing import deposit
from ptolab.trace.commands import Store

_MAX_PENDING = 1 << 24  # elements of results


def can_defer(store: Store) -> bool:
    """Whether a store takes an accumulator as it is, but for rounding, and writes it or adds it."""
    tile, access = store.src, store.gm[0]
    is_rounded_at_most = is_float(tile.dtype) == is_float(access.pattern.dtype) and not store.epilogue.converts
    return tile.layout.space == "acc" and is_rounded_at_most and store.combine == "add"


class PendingMatmuls:
    def __init__(self) -> None:
        self._sums: list[Sum] = []
        self._targets: list[tuple[Array, bool]] = []
        self._sources: set[GlobalBuffer] = set()
        self._dests: set[GlobalBuffer] = set()
        self._elements = 0

    def defer_store(
        self, work: Sum, sources: Iterable[GlobalBuffer], dest: GlobalBuffer, target: Array, adds: bool
    ) -> None:
        """The factors may lie in the `sources`. `target` is the part of `dest` that takes the result."""
        for source in sources:
            source.readers.add(self)
            self._sources.add(source)
        dest.set_writer(self)
        self._dests.add(dest)
        self._sums.append(work)
        self._targets.append((target, adds))
        self._elements += work.size
        if self._elements > _MAX_PENDING:
            self.materialize()

    def materialize(self) -> None:
        """Computes every product, and writes the results in the order in which they were stored."""
        sums, targets = self._sums, self._targets
        self._sums, self._targets, self._elements = [], [], 0
        while self._sources:
            self._sources.pop().readers.discard(self)
        while self._dests:
            self._dests.pop().set_writer(None)
        for (target, adds), result in zip(targets, sums_of_products(sums), strict=True):
            deposit(target, finish(result, target.dtype), adds)
