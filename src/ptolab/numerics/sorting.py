"""Sorting, in descending order. Its unit is a record of 8 bytes: a value, padded to 4 bytes, and then an index."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ptolab.numerics.encodings import F16, F32, bits_of, name_of, widen
from ptolab.numerics.operands import unsigned
from ptolab.numerics.plan import Array, OperandError, Step

_RUN = 32  # the values that are sorted together
_WAYS = 4  # the lists that are merged at once


def _check_types(*arrays: Array) -> None:
    names = sorted({name_of(array.dtype) for array in arrays})
    if len(names) > 1 or arrays[0].dtype not in (F16, F32):
        raise OperandError("invalid", f"sorting takes either f16 or f32, not {' and '.join(names)}")


def _store(records: Array, dst: Array) -> None:
    elements = records.reshape(len(dst), -1).view(dst.dtype)[:, : dst.shape[1]]
    dst[:, : elements.shape[1]] = elements


def sort32(src: Array, idx: Array, dst: Array) -> Step:
    """Equal values keep their order. A last run that is short is sorted by itself."""
    _check_types(src, dst)
    indices = unsigned(idx, "the indices")
    rows, cols = src.shape
    whole = cols - cols % _RUN
    parts = [
        (part, run) for part, run in ((slice(whole), _RUN), (slice(whole, cols), cols - whole)) if src[0, part].size
    ]

    def run() -> None:
        words = np.empty((rows, cols, 2), np.uint32)
        words[..., 0] = bits_of(src)
        words[..., 1] = indices
        records = words.view(np.uint64)[..., 0]
        for part, length in parts:
            order = np.negative(widen(src[:, part])).reshape(-1, length).argsort(kind="stable")
            order += np.arange(0, order.size, length)[:, None]
            records[:, part] = records[:, part].take(order).reshape(rows, -1)
        _store(records, dst)

    return run


def _keys(lists: Array) -> Array:
    """Keys whose stable ascending sort is the order in which a merge takes the records.

    A record cannot leave before those ahead of it in its list, so even unsorted lists merge as they would on a device.
    """
    keys: Array = np.fmax.accumulate(np.negative(widen(lists[..., :: 8 // lists.itemsize])), axis=-1)
    return keys


def _merge_blocks(src: Array, block_len: int, dst: Array) -> Step:
    if block_len <= 0 or block_len * src.itemsize % 8:
        raise OperandError("invalid", f"a block of {block_len} elements does not hold a whole number of records")

    def run() -> None:
        lists = np.ascontiguousarray(src).reshape(-1, _WAYS, block_len)
        order = _keys(lists).reshape(len(lists), -1).argsort(kind="stable")
        order += np.arange(0, order.size, order.shape[1])[:, None]
        _store(lists.view(np.uint64).take(order), dst)

    return run


def merge(
    srcs: Sequence[Array], dst: Array, exhausted: bool, block_len: int | None = None, executed: Array | None = None
) -> Step:
    """Merges each four blocks of one source, or else several sources. `exhausted` stops when the first runs out."""
    _check_types(dst, *srcs)
    if block_len is not None:
        return _merge_blocks(srcs[0], block_len, dst)
    lengths = [src.nbytes // 8 for src in srcs]
    ends = np.cumsum(lengths)

    def run() -> None:
        order = np.concatenate([_keys(src.ravel()) for src in srcs]).argsort(kind="stable")
        if exhausted:
            turns = order.argsort()
            order = order[: turns[ends - 1].min() + 1 if all(lengths) else 0]
            if executed is not None:
                taken = np.bincount(ends.searchsorted(order, "right"), minlength=executed.size)
                executed[...] = taken[: executed.size]
        _store(np.concatenate([src.ravel() for src in srcs]).view(np.uint64).take(order), dst)

    return run
