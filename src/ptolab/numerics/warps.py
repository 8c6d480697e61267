"""What the threads of a warp compute together. Each array has a row for each thread of the launch."""

from __future__ import annotations

from typing import Any

import numpy as np

from ptolab.numerics.formats import scalar
from ptolab.numerics.lanes import identity, reduction
from ptolab.numerics.plan import Array

WARP = 32


def _by_warp(values: Array, filler: Any) -> Array:
    return np.append(values, np.full(-len(values) % WARP, filler, values.dtype)).reshape(-1, WARP)


def _to_threads(per_warp: Array, count: int) -> Array:
    return per_warp.reshape(-1).repeat(WARP)[:count, None]


def vote(name: str, active: Array, votes: Array) -> Array:
    ayes, noes = (_by_warp(active & side[:, 0], False) for side in (votes, ~votes))
    if name == "ballot":
        return _to_threads(np.packbits(ayes, axis=1, bitorder="little").view(np.int32), len(active))
    some, some_not = ayes.any(axis=1), noes.any(axis=1)
    return _to_threads({"any": some, "all": ~some_not, "uni": some != some_not}[name], len(active))


def redux(name: str, active: Array, values: Array) -> Array:
    neutral = scalar(identity(name, values.dtype), values.dtype)
    warps = _by_warp(np.where(active, values[:, 0], neutral), neutral)
    return _to_threads(reduction(name, 1, values.dtype).call(warps), len(active))


def shuffle(name: str, width: int, values: Array, control: Array) -> Array:
    thread, operand = np.arange(len(values)), control[:, 0].astype(np.int64)
    lane = thread % width
    source = {"idx": operand % width, "up": lane - operand, "down": lane + operand, "bfly": lane ^ operand}[name]
    other = thread - lane + source
    result: Array = values[np.where((source >= 0) & (source < width) & (other < len(values)), other, thread)]
    return result


def lane_mask(relation: str, count: int) -> Array:
    own = 1 << np.arange(count, dtype=np.int64) % WARP
    masks = {"eq": own, "lt": own - 1, "le": 2 * own - 1, "ge": ~(own - 1), "gt": ~(2 * own - 1)}
    result: Array = masks[relation]
    return result
