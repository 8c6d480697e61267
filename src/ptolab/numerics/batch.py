"""Many sums of products at once. Each has the bits that it would have alone, unless subnormals take part.

Products with the very same right factor are stacked, so that it is read once. Stacks with the very same rows are
multiplied together, so that those are packed once.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import NamedTuple, TypeVar

from ptolab.numerics.matmul import READING_ROWS, all_products, can_join_rows, sum_of_products
from ptolab.numerics.plan import Array
from ptolab.numerics.threads import shared_out

_Item = TypeVar("_Item")

_PER_THREAD = 1 << 20  # elements of right factors that pay for a thread
_WORTH_SHARING = 1 << 16  # elements of one; on smaller ones, threads would mostly wait for the interpreter's lock
_MAX_ROWS = 512  # in a stack
_JOB = 1 << 31  # multiplications that one thread takes at a time, at most
_FEWEST_JOBS = 8


class Sum(NamedTuple):
    factors: Sequence[tuple[Array, Array]]
    start: Array | None = None
    # For a sum that is one product: what tells its left factor, and its right one, from all others.
    identities: tuple[Hashable, Hashable] | None = None

    @property
    def size(self) -> int:
        lhs, rhs = self.factors[0]
        return len(lhs) * len(rhs.T)


Stack = list[int]  # the indices of sums with one right factor
Job = list[Stack]  # stacks with the same left factors


def sums_of_products(sums: Sequence[Sum], take: Callable[[int, Array], _Item]) -> Iterator[_Item]:
    """`take(index, result)` for each sum, in order and as soon as it is ready. Any thread may call `take`."""

    def compute(job: Job) -> dict[int, _Item]:
        index, first = job[0][0], sums[job[0][0]]
        if not _can_stack(first):
            return {index: take(index, sum_of_products(first.factors, first.start))}
        lefts = [sums[index].factors[0][0] for index in job[0]]
        rights = [sums[stack[0]].factors[0][1] for stack in job]
        return {
            index: take(index, result)
            for stack, results in zip(job, all_products(lefts, rights), strict=True)
            for index, result in zip(stack, results, strict=True)
        }

    weights = sum(rhs.size for factors, _, _ in sums for _, rhs in factors if rhs.size >= _WORTH_SHARING)
    ready: dict[int, _Item] = {}
    given = 0
    for results in shared_out(compute, sorted(_jobs(sums)), weights // _PER_THREAD):
        ready |= results
        while given in ready:
            yield ready.pop(given)
            given += 1


def _can_stack(work: Sum) -> bool:
    """Joining a left factor to others puts it in order along K, which could change how BLAS rounds."""
    lhs, rhs = work.factors[0]
    is_product = work.identities is not None and work.start is None
    return is_product and (lhs.strides[1] == lhs.itemsize or can_join_rows(lhs, rhs))


def _jobs(sums: Sequence[Sum]) -> Iterator[Job]:
    by_right: dict[Hashable, Stack] = {}
    left_of: dict[int, Hashable] = {}
    for index, work in enumerate(sums):
        if work.identities and _can_stack(work):
            left_of[index], right = work.identities
            lhs, rhs = work.factors[0]
            by_right.setdefault((right, lhs.dtype, can_join_rows(lhs, rhs)), []).append(index)
        else:
            yield [[index]]
    by_left: dict[Hashable, Job] = {}
    for group in by_right.values():
        lhs, rhs = sums[group[0]].factors[0]
        kind = rhs.shape, rhs.dtype, can_join_rows(lhs, rhs)
        for stack in _in_parts(group, _MAX_ROWS // len(lhs)):
            by_left.setdefault((*map(left_of.get, stack), kind), []).append(stack)
    most = min(_JOB, sum(_cost(sums, stack) for stacks in by_left.values() for stack in stacks) // _FEWEST_JOBS)
    for stacks in by_left.values():
        stacks.sort(key=lambda stack: sums[stack[0]].factors[0][1].ctypes.data)  # so a job reads one region
        yield from _in_parts(stacks, most // _cost(sums, stacks[0]))


def _cost(sums: Sequence[Sum], stack: Stack) -> int:
    lhs, rhs = sums[stack[0]].factors[0]
    return max(len(lhs) * len(stack), READING_ROWS) * rhs.size


def _in_parts(items: list[_Item], most: int) -> list[list[_Item]]:
    most = max(most, 1)
    return [items[first : first + most] for first in range(0, len(items), most)]
