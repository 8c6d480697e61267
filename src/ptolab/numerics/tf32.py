"""TF32, the form in which A5's cube can be told to read f32 factors."""

from __future__ import annotations

import numpy as np

from ptolab.numerics.plan import Array

_DROPPED = 13  # of the 23 bits of the significand; 10 are kept (`SetMadTF32Mode` in pto-isa's `common/pto_tile.hpp`)


def to_tf32(values: Array, mode: str) -> Array:
    """Rounds to nearest. `mode` is "round_even" or "round_away", and says where ties go."""
    bits = np.ascontiguousarray(values, np.float32).view(np.uint32)
    half = 1 << _DROPPED - 1
    bias = half if mode == "round_away" else half - 1 + (bits >> _DROPPED & 1)
    rounded = ((bits + bias) >> _DROPPED << _DROPPED).view(np.float32)
    return np.where(np.isnan(values), values, rounded)
