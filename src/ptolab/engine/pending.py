"""Large matmuls whose results have been stored to global memory, but not computed yet.

Nothing can tell the difference until the destination is accessed or a factor is overwritten. By then many blocks have
usually added theirs, so they are computed together on all the host's cores, and those that share a weight as one.
"""

from __future__ import annotations

from collections.abc import Iterable

from ptolab.engine.buffers import GlobalBuffer
from ptolab.numerics.batch import Sum, sums_of_products
from ptolab.numerics.fixpipe import finish
from ptolab.numerics.plan import Array

_MAX_PENDING = 1 << 23  # elements of results


class PendingMatmuls:
    def __init__(self) -> None:
        self._sums: list[Sum] = []
        self._targets: list[Array] = []
        self._sources: set[GlobalBuffer] = set()
        self._dests: set[GlobalBuffer] = set()
        self._elements = 0

    def defer_store(self, work: Sum, sources: Iterable[GlobalBuffer], dest: GlobalBuffer, target: Array) -> None:
        """The factors may lie in the `sources`. `target` is the part of `dest` that takes the result."""
        for source in sources:
            source.readers.add(self)
            self._sources.add(source)
        dest.writer = self
        self._dests.add(dest)
        self._sums.append(work)
        self._targets.append(target)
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
            self._dests.pop().writer = None
        for target, result in zip(targets, sums_of_products(sums), strict=True):
            target[...] = finish(result, target.dtype).reshape(target.shape)
