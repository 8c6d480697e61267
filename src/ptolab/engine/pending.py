"""Large matmuls whose results have been stored to global memory, but not computed yet.

Nothing can tell the difference until the destination is accessed or a factor is overwritten. By then many blocks have
usually added theirs, so they are computed together on all the host's cores, and those that share a weight as one.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from ptolab.engine.buffers import GlobalBuffer
from ptolab.numerics.batch import Sum, sums_of_products
from ptolab.numerics.encodings import is_float
from ptolab.numerics.fixpipe import finish
from ptolab.numerics.matmul import Trimmed
from ptolab.numerics.plan import Array
from ptolab.numerics.routing import deposit
from ptolab.numerics.zeros import repeat_row
from ptolab.trace import GlobalAccess
from ptolab.trace.commands import Store

_MAX_PENDING = 1 << 24  # elements of results


def can_defer(store: Store) -> bool:
    """Whether a store takes an accumulator as it is, but for rounding, and writes it or adds it."""
    tile, access = store.src, store.gm[0]
    is_rounded_at_most = is_float(tile.dtype) == is_float(access.pattern.dtype) and not store.epilogue.converts
    return tile.layout.space == "acc" and is_rounded_at_most and store.combine == "add"


class StoreTarget(NamedTuple):
    """The elements of a buffer that take a result."""

    elements: Array
    offset: int  # of the lowest byte
    access: GlobalAccess


def _lie_apart(targets: Sequence[StoreTarget]) -> bool:
    """Whether they are different cells of one grid over their buffer, as the tiles of a matrix are."""
    box = targets[0].access.pattern.box
    if len(box.dims) > 1 or any(target.access.pattern.box != box for target in targets):
        return False
    rows, pitch = box.dims[0] if box.dims else (1, box.length)
    top, left = np.divmod([target.offset for target in targets], pitch)
    is_grid = not ((top - top[0]) % rows).any() and not ((left - left[0]) % box.length).any()
    is_inside = not box.dims or left.max() + box.length <= pitch
    return bool(is_grid and is_inside) and len({target.offset for target in targets}) == len(targets)


class PendingMatmuls:
    def __init__(self) -> None:
        self._sums: list[Sum] = []
        self._targets: list[tuple[GlobalBuffer, StoreTarget]] = []
        self._sources: set[GlobalBuffer] = set()
        self._elements = 0

    def defer_store(self, work: Sum, sources: Iterable[GlobalBuffer], dest: GlobalBuffer, target: StoreTarget) -> None:
        """The factors may lie in the `sources`."""
        for source in sources:
            source.readers.add(self)
            self._sources.add(source)
        dest.set_writer(self)
        self._sums.append(work)
        self._targets.append((dest, target))
        self._elements += work.size
        if self._elements > _MAX_PENDING:
            self.materialize()

    def materialize(self) -> None:
        """Computes every product. Results that may overlap are written in the order in which they were stored."""
        sums, targets = self._sums, self._targets
        self._sums, self._targets, self._elements = [], [], 0
        while self._sources:
            self._sources.pop().readers.discard(self)
        by_dest: dict[GlobalBuffer, list[StoreTarget]] = {}
        for dest, target in targets:
            by_dest.setdefault(dest, []).append(target)
        for dest in by_dest:
            dest.set_writer(None)
        in_any_order = {dest for dest, own in by_dest.items() if not dest.aliases and _lie_apart(own)}

        def write(index: int, result: Trimmed) -> None:
            (elements, _, access), (rows, height) = targets[index][1], result
            if len(rows) == height or access.atomic or elements.shape != (height, rows.shape[1]):
                deposit(elements, finish(result.whole(), elements.dtype), access.atomic)
                return
            rows = finish(rows, elements.dtype)
            elements[: len(rows) - 1] = rows[:-1]
            repeat_row(elements[len(rows) - 1 :], rows[-1])

        def write_or_keep(index: int, result: Trimmed) -> Trimmed | None:
            if targets[index][0] not in in_any_order:
                return result
            write(index, result)
            return None

        for index, kept in enumerate(sums_of_products(sums, write_or_keep)):
            if kept is not None:
                write(index, kept)
