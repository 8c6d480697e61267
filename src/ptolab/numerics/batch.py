"""Many sums of products at once. Each has the bits that it would have alone, unless subnormals take part.

Products with the very same right factor are stacked, so that it is read once. Stacks with the very same rows are
multiplied together, so that those are packed once.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import NamedTuple, TypeVar

from ptolab.numerics.dot_products import takes_dot_products
from ptolab.numerics.encodings import DType
from ptolab.numerics.matmul import READING_ROWS, Trimmed, all_products, can_join_rows, sum_of_products, trimmed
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


class _Job(NamedTuple):
    stacks: list[Stack]  # with the same left factors
    lefts: list[Trimmed]  # empty for a single sum that cannot be stacked
    by_dots: bool = False


def sums_of_products(sums: Sequence[Sum], take: Callable[[int, Trimmed], _Item]) -> Iterator[_Item]:
    """`take(index, result)` for each sum, in order and as soon as it is ready. Any thread may call `take`."""

    def compute(job: _Job) -> dict[int, _Item]:
        if not job.lefts:
            index = job.stacks[0][0]
            total = sum_of_products(sums[index].factors, sums[index].start)
            return {index: take(index, Trimmed(total, len(total)))}
        rights = [sums[stack[0]].factors[0][1] for stack in job.stacks]
        return {
            index: take(index, result)
            for stack, results in zip(job.stacks, all_products(job.lefts, rights, job.by_dots), strict=True)
            for index, result in zip(stack, results, strict=True)
        }

    weights = sum(rhs.size for factors, _, _ in sums for _, rhs in factors if rhs.size >= _WORTH_SHARING)
    jobs = sorted(_jobs(sums), key=lambda job: min(job.stacks))
    ready: dict[int, _Item] = {}
    given = 0
    for results in shared_out(compute, jobs, weights // _PER_THREAD):
        ready |= results
        while given in ready:
            yield ready.pop(given)
            given += 1


def _jobs(sums: Sequence[Sum]) -> Iterator[_Job]:
    by_right: dict[tuple[Hashable, DType, bool], Stack] = {}
    left_of: dict[int, Hashable] = {}
    for index, work in enumerate(sums):
        lhs, rhs = work.factors[0]
        by_dots = takes_dot_products(lhs, rhs)
        # Joining a left factor to others puts it in order along K, which could change how BLAS rounds.
        if work.identities and work.start is None and (lhs.strides[1] == lhs.itemsize or can_join_rows(lhs, by_dots)):
            left_of[index], right = work.identities
            by_right.setdefault((right, lhs.dtype, by_dots), []).append(index)
        else:
            yield _Job([[index]], [])
    by_left: dict[Hashable, _Job] = {}
    for (_, _, by_dots), group in by_right.items():
        lhs, rhs = sums[group[0]].factors[0]
        for stack in _in_parts(group, _MAX_ROWS // len(lhs)):
            key = *map(left_of.get, stack), rhs.shape, rhs.dtype, by_dots
            if key not in by_left:
                by_left[key] = _Job([], [trimmed(*sums[index].factors[0]) for index in stack], by_dots)
            by_left[key].stacks.append(stack)
    costs = [_cost(sums, job) for job in by_left.values()]
    total = sum(cost * len(job.stacks) for cost, job in zip(costs, by_left.values(), strict=True))
    for cost, job in zip(costs, by_left.values(), strict=True):
        job.stacks.sort(key=lambda stack: sums[stack[0]].factors[0][1].ctypes.data)  # so that a job reads one region
        for stacks in _in_parts(job.stacks, min(_JOB, total // _FEWEST_JOBS) // cost):
            yield job._replace(stacks=stacks)


def _cost(sums: Sequence[Sum], job: _Job) -> int:
    """Of each of its stacks."""
    rhs = sums[job.stacks[0][0]].factors[0][1]
    return max(sum(len(left.rows) for left in job.lefts), READING_ROWS) * rhs.size


def _in_parts(items: list[_Item], most: int) -> list[list[_Item]]:
    most = max(most, 1)
    return [items[first : first + most] for first in range(0, len(items), most)]
