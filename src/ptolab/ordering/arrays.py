"""The few array idioms that let a trace be analysed without a Python loop over its steps."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ptolab.trace.footprint import Box

Ints = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]


def ints(values: Iterable[int]) -> Ints:
    return np.fromiter(values, np.int64)


def joined(parts: Iterable[Ints]) -> Ints:
    return np.concatenate([np.zeros(0, np.int64), *parts])


def picked(columns: Sequence[Ints], which: Ints | Mask) -> Sequence[Ints]:
    """Some entries of each column. With a mask that keeps them all, these are the columns themselves."""
    if which.dtype == bool:
        if which.all():
            return columns
        which = which.nonzero()[0]  # for several columns, indices are quicker than a mask
    indices = which.astype(np.intp, copy=False)
    return [column.take(indices) for column in columns]


def ranges(first: Ints, counts: Ints) -> tuple[Ints, Ints]:
    """The ranges `first[i] : first[i] + counts[i]` laid end to end: for each member its `i`, and its value."""
    owner = np.arange(len(counts)).repeat(counts)
    return owner, np.arange(len(owner)) + (first - (counts.cumsum() - counts))[owner]


def heads(*keys: Ints) -> Mask:
    """Marks the first element of each stretch in which all the keys stay the same."""
    head = np.ones(len(keys[0]), bool)
    head[1:] = keys[0][1:] != keys[0][:-1]
    for key in keys[1:]:
        head[1:] |= key[1:] != key[:-1]
    return head


def distinct(values: Ints) -> Ints:
    """Like `np.unique`, which imports `numpy.ma` and is slower."""
    ordered = np.sort(values)
    return ordered[heads(ordered)]


def among(values: Ints, others: Ints) -> Mask:
    """Like `np.isin`, which may import `numpy.ma` and is slow to start."""
    ordered = distinct(others)
    if not len(ordered):
        return np.zeros(len(values), bool)
    found: Mask = ordered.take(ordered.searchsorted(values), mode="clip") == values
    return found


def ranked(values: Ints) -> tuple[Ints, Ints]:
    """The distinct values in rising order, and for each value its index among them."""
    order = np.argsort(values, kind="stable")  # quick for values that are partly in order
    ordered = values[order]
    is_new, rank = heads(ordered), np.empty(len(values), np.int64)
    rank[order] = is_new.cumsum() - 1
    return ordered[is_new], rank


def hashed(numbers: Ints) -> NDArray[np.uint64]:
    """The finalizer of SplitMix64."""
    bits: NDArray[np.uint64] = (numbers.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ (bits >> np.uint64(shift))) * np.uint64(factor)
    bits ^= bits >> np.uint64(31)
    return bits


def grouped(keys: Ints) -> Iterator[tuple[int, Ints]]:
    """Each distinct key, with the indices at which it stands, in rising order."""
    is_short = len(keys) > 256 and keys.min() >= 0 and keys.max() < 1 << 16  # such keys get a radix sort
    order = (keys.astype(np.uint16) if is_short else keys).argsort(kind="stable")
    bounds = [*np.flatnonzero(heads(keys[order])).tolist(), len(keys)]
    for start, stop in pairwise(bounds):
        yield int(keys[order[start]]), order[start:stop]


def neighbours(cell: Ints, writes: Mask, is_posted: Mask | None = None) -> tuple[Ints, Ints]:
    """Of accesses sorted by cell and then by time, the conflicting pairs that are next to each other.

    If each of these pairs is ordered then so is every conflicting pair, and there are at most two for each access.
    A write that `is_posted` may outlast a read of its own result, so it is paired with the next write in any case.
    """
    count = len(cell)
    index = np.arange(count, dtype=np.int32)
    last = np.maximum.accumulate(np.where(writes, index, -1))[:-1]
    adjacent = writes[:-1] | ~writes[1:]
    if is_posted is not None:
        adjacent |= is_posted[last]
    follows = np.flatnonzero(adjacent & (last >= 0) & (cell[last] == cell[1:]))
    coming = np.minimum.accumulate(np.where(writes, index, count)[::-1])[::-1]
    reads = np.flatnonzero(~writes & (coming < count))
    reads = reads[cell[coming[reads]] == cell[reads]]
    return np.concatenate([last[follows], reads]), np.concatenate([follows + 1, coming[reads]])


def runs(boxes: Sequence[Box]) -> tuple[Ints, Ints, Ints]:
    """Each run of each box: the box's index, the run's first byte, and the byte after its last."""
    owner = np.arange(len(boxes))
    start = ints(box.start for box in boxes)
    for depth in range(max((len(box.dims) for box in boxes), default=0)):
        counts, strides = np.array([box.dims[depth] if depth < len(box.dims) else (1, 0) for box in boxes]).T
        parent, step = ranges(np.zeros(len(owner), np.int64), counts[owner])
        owner = owner[parent]
        start = start[parent] + step * strides[owner]
    return owner, start, start + ints(box.length for box in boxes)[owner]
