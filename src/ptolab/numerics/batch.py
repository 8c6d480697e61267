"""Many sums of products at once. Each has the same bits as it would have alone."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ptolab.numerics.matmul import sum_of_products
from ptolab.numerics.plan import Array
from ptolab.numerics.threads import shared_out

_PER_THREAD = 1 << 20  # elements of right factors that pay for a thread
_MAX_STACKED = 16


class Sum(NamedTuple):
    factors: Sequence[tuple[Array, Array]]
    start: Array | None = None
    weight: Hashable = None  # equal for sums that are one product each, with the very same right factor

    @property
    def size(self) -> int:
        lhs, rhs = self.factors[0]
        return len(lhs) * len(rhs.T)


def sums_of_products(sums: Sequence[Sum]) -> list[Array]:
    def stacked(group: list[int]) -> Array:
        first = sums[group[0]]
        if len(group) == 1:
            return sum_of_products(first.factors, first.start)
        return sum_of_products([(np.concatenate([sums[index].factors[0][0] for index in group]), first.factors[0][1])])

    groups = list(_groups(sums))
    weights = sum(rhs.size for factors, _, _ in sums for _, rhs in factors)
    results: dict[int, Array] = {}
    for group, rows in zip(groups, shared_out(stacked, groups, weights // _PER_THREAD), strict=True):
        for index in group:
            height = len(sums[index].factors[0][0])
            results[index], rows = rows[:height], rows[height:]
    return [results[index] for index in range(len(sums))]


def _groups(sums: Sequence[Sum]) -> Iterator[list[int]]:
    """Integer products with one weight are stacked. Float ones are not, as their rounding may depend on the height."""
    by_weight: dict[Hashable, list[int]] = {}
    for index, (factors, start, weight) in enumerate(sums):
        if weight is not None and start is None and factors[0][0].dtype == np.int8:
            by_weight.setdefault(weight, []).append(index)
        else:
            yield [index]
    for group in by_weight.values():
        yield from (group[first : first + _MAX_STACKED] for first in range(0, len(group), _MAX_STACKED))
