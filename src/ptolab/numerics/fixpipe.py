"""What the fixpipe does to an accumulator on its way out: scale, ReLU, and conversion."""

from __future__ import annotations

import numpy as np

from ptolab.numerics.encodings import DType
from ptolab.numerics.formats import convert
from ptolab.numerics.plan import Array


def finish(values: Array, dtype: DType, relu: bool = False, quant: Array | None = None) -> Array:
    """`quant` holds 64-bit words, one for all or one for each column.

    In a word, bits 0-31 are a float32 scale, of which a column's has only the top 19; bits 32-35 are one less than the
    shift for an int16 result; bits 37-45 are a signed offset for an 8-bit one (pto-isa `cpu/common.hpp`).
    """
    if quant is not None:
        words = quant.view(np.uint64)
        if dtype == np.int16:
            values = values.astype(np.int32) >> ((words >> 32 & 0xF) + 1).astype(np.int32)
        else:
            scale = (words & (0xFFFFE000 if words.ndim else 0xFFFFFFFF)).astype(np.uint32).view(np.float32)
            values = values.astype(np.float32) * scale
            if dtype.kind in "iu":
                values += ((words >> 37 & 0x1FF).astype(np.int32) ^ 0x100) - 0x100
    if relu:
        values = np.maximum(values, 0)
    if values.dtype == dtype:
        return values
    result = np.empty(values.shape, dtype)
    convert(values, result, "RINT", saturate=quant is not None)
    return result


def quant_word(scale: int | float) -> Array:
    """The word for a scale that is given as a float, or already as its bits."""
    bits = int(np.float32(scale).view(np.uint32)) if isinstance(scale, float) else scale % (1 << 64)
    return np.array(bits, np.uint64)
