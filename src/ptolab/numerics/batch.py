"""Many sums of products at once. Each has the same bits as it would have alone."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextvars import copy_context
from typing import NamedTuple

import numpy as np

from ptolab.host import usable_cores
from ptolab.numerics.blas import one_thread
from ptolab.numerics.matmul import sum_of_products
from ptolab.numerics.plan import Array

_MAX_THREADS = 4  # more would mostly wait for the interpreter's lock
_PER_THREAD = 1 << 20  # elements of right factors that pay for starting one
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
    results: dict[int, Array] = {}
    groups = list(_groups(sums))
    pending = iter(groups)

    def work() -> None:
        for group in pending:
            first = sums[group[0]]
            if len(group) == 1:
                results[group[0]] = sum_of_products(first.factors, first.start)
                continue
            rows = [sums[index].factors[0][0] for index in group]
            stacked = sum_of_products([(np.concatenate(rows), first.factors[0][1])])
            results.update(zip(group, np.split(stacked, np.cumsum([len(lhs) for lhs in rows[:-1]])), strict=True))

    weights = sum(rhs.size for factors, _, _ in sums for _, rhs in factors)
    _on_threads(work, min(len(groups), weights // _PER_THREAD, usable_cores(), _MAX_THREADS))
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


def _on_threads(work: Callable[[], None], count: int) -> None:
    if count < 2:
        return work()
    from concurrent.futures import ThreadPoolExecutor

    with one_thread(), ThreadPoolExecutor(count - 1) as pool:
        helpers = [pool.submit(copy_context().run, work) for _ in range(count - 1)]
        work()
        for helper in helpers:
            helper.result()
    return None
