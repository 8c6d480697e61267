"""What the cube core's micro-ops do to values beyond what tile ops can ask for."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ptolab.numerics import fixpipe
from ptolab.numerics.encodings import F32, DType, bits_of, is_float
from ptolab.numerics.lanes import converted
from ptolab.numerics.plan import Array, Step


class WriteBack(NamedTuple):
    """The fixpipe's steps, in their order. A scale or a slope for each column comes from a tile instead."""

    scale: int | float | None  # a float, or a word as `fixpipe.finish` takes it
    slope: float | None  # for negative values; 0 makes it a ReLU
    clip: float | None
    saturation: str  # "sat", "preserve_nan" or "nosat"

    def finish(self, values: Array, dtype: DType, words: Array | None, slopes: Array | None) -> Array:
        if self.scale is not None:
            words = fixpipe.quant_word(self.scale)
        if words is not None:
            values = fixpipe.finish(values, F32 if is_float(dtype) else dtype, quant=words)
        if self.slope == 0:
            values = np.maximum(values, 0)
        elif (slope := self.slope if slopes is None else slopes) is not None:
            values = np.where(values < 0, values * np.asarray(slope, F32), values)
        if self.clip is not None:
            values = np.minimum(values, self.clip)
        if values.dtype == dtype:
            return values
        saturates = not is_float(dtype) or (self.saturation != "nosat" and dtype != F32)
        result = converted(values, dtype, "RINT", saturates)
        if saturates and is_float(dtype):
            kept = converted(values, dtype) if self.saturation == "preserve_nan" else np.zeros_like(result)
            np.copyto(bits_of(result), bits_of(kept), where=np.isnan(values))
        return result


def fill(dst: Array, value: Array) -> Step:
    return lambda: np.copyto(dst, value)


def transpose_pairs(src: Array, dst: Array) -> Step:
    """Transposes 4-bit numbers, of which each byte holds two."""

    def run() -> None:
        codes = np.stack([bits_of(src) & 15, bits_of(src) >> 4], axis=-1).reshape(len(src), -1).T
        bits_of(dst)[...] = codes[:, 0::2] | codes[:, 1::2] << 4

    return run
