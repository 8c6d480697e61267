"""Number formats, as the rest of ptolab sees them."""

from __future__ import annotations

import numpy as np

from ptolab.numerics.encodings import F64, PAIRS, DType, bits_of, dtype_of, is_float, name_of, widen
from ptolab.numerics.plan import Array
from ptolab.numerics.rounding import convert, converter

__all__ = ["bits_of", "convert", "converter", "dtype_of", "is_float", "name_of", "pad_value", "scalar", "widen"]


def scalar(value: int | float, dtype: DType) -> Array:
    """A number as a 0-d array, wrapped or rounded as a cast in C would."""
    if dtype.kind in "iu" and isinstance(value, int):
        return np.array(value % (1 << 8 * dtype.itemsize), f"u{dtype.itemsize}").view(dtype)
    result = np.zeros(1, dtype)
    source = np.full(2 if name_of(dtype) in PAIRS else 1, value, F64)
    with np.errstate(all="ignore"):
        convert(source, result, "RINT" if is_float(dtype) else "TRUNC", saturate=False)
    return result.reshape(())


def pad_value(dtype: DType, pad: str) -> Array:
    """What a tile's padding holds. Floats of one byte always pad with zero bits (pto-isa `PadValueMap`)."""
    if pad not in ("max", "min") or (dtype.itemsize == 1 and dtype.kind not in "iu"):
        return np.zeros((), dtype)
    if is_float(dtype):
        return np.array(np.inf if pad == "max" else -np.inf, dtype)
    return np.array(getattr(np.iinfo(dtype), pad), dtype)
