"""Cuts strided boxes into few runs, by leaving out the rows of a matrix that every box treats like the row above.

A tile of 128 rows is 128 runs of bytes. If no box starts or ends within those rows, one of them can stand for all.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ptolab.ordering.arrays import Ints, heads, ints, ranges, ranked, runs
from ptolab.trace import BUFFER_BITS, OFFSET_MASK, Box


def _stacks(shapes: Sequence[Box], shape: Ints, start: Ints) -> tuple[Ints, Ints, Ints, Ints, Ints]:
    """Each box as stacks of runs along its longest axis: their box, first byte, length, number of runs and stride."""
    longest = [max(box.dims, default=(1, 1)) for box in shapes]
    rest = [list(box.dims) for box in shapes]
    for dims, dim in zip(rest, longest, strict=True):
        if dims:
            dims.remove(dim)
    kind, low, high = runs([Box(0, box.length, tuple(dims)) for box, dims in zip(shapes, rest, strict=True)])
    counts = np.bincount(kind)
    box, stack = ranges((counts.cumsum() - counts)[shape], counts[shape])
    count, stride = (ints(column)[shape[box]] for column in zip(*longest, strict=True))
    return box, start[box] + low[stack], (high - low)[stack], count, stride


def folded_runs(shapes: Sequence[Box], shape: Ints, start: Ints) -> tuple[Ints, Ints, Ints]:
    """Runs in another range of addresses, in which just the same boxes overlap: the box, start and end of each.

    Box `i` is `shapes[shape[i]]` at the address `start[i]`, and these are sorted.
    """
    box, start, length, count, stride = _stacks(shapes, shape, start)
    if count.max() == 1:
        return box, start, start + length
    head = heads(start >> BUFFER_BITS)
    buffer, offset = head.cumsum() - 1, start & OFFSET_MASK
    tallest = np.maximum.reduceat(np.minimum(count, 1 << 22) << BUFFER_BITS | stride, np.flatnonzero(head))
    pitches = tallest & OFFSET_MASK  # of the matrix that each buffer is taken for
    pitch = pitches[buffer]
    is_tile = (stride == pitch) & (offset % pitch + length <= pitch)
    stack, step = ranges(np.zeros_like(count), np.where(is_tile, 1, count))  # any other stack falls apart into its runs
    box, buffer, length, pitch, is_tile = (column[stack] for column in (box, buffer, length, pitch, is_tile))
    top, left = np.divmod(offset[stack] + step * stride[stack], pitch)
    top += buffer << BUFFER_BITS
    below, right = np.divmod(left + length - 1, pitch)
    bottom = top + np.where(is_tile, count[stack] - 1, below)
    wraps = below > 0  # its first row and its last may be unlike those between
    rows, strip = ranked(np.concatenate([top, bottom + 1, top[wraps] + 1, bottom[wraps]]))
    widths = pitches[rows >> BUFFER_BITS]
    bases = widths.cumsum() - widths  # where the one row that is left of each strip of rows starts
    first, stop = strip[: len(top)], strip[len(top) : 2 * len(top)]
    run, strip = ranges(first, np.where(wraps, 1, stop - first))
    last = np.where(wraps[run], stop[run] - 1, strip)
    return box[run], bases[strip] + left[run], bases[last] + right[run] + 1
