"""Made-up contents for the buffers whose values decide nothing."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from random import Random

import numpy as np

from ptolab.numerics.formats import convert, dtype_of, is_float
from ptolab.numerics.plan import Array

_FRESH_ELEMENTS = 1 << 18  # beyond these the data repeats


def seeded(element: str, shape: int | Sequence[int], seed: object) -> Array:
    """Floats between -1 and 1, and integers that are small enough to serve as counts and indices."""
    dtype, count = dtype_of(element), shape if isinstance(shape, int) else prod(shape)
    fresh = np.zeros(min(count, _FRESH_ELEMENTS), dtype)
    draws = np.frombuffer(Random(repr(seed)).randbytes(2 * len(fresh)), "<u2")  # importing np.random takes longer
    if dtype.itemsize == 1 and is_float(dtype):
        fresh.view(np.uint8)[:] = 0x7C + draws % 4 if element == "f8E8M0" else 0x20 + draws % 24
    elif is_float(dtype):
        convert(draws.astype(np.float32) / 32768 - 1, fresh)
    elif dtype.itemsize < 8:  # 64-bit words are mostly addresses
        fresh[:] = 1 + draws % 3
    return np.resize(fresh, shape)
