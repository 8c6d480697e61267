"""Bringing operands to the type and the shape that a computation wants."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from ptolab.numerics.encodings import DType, bits_of, is_float, name_of
from ptolab.numerics.plan import Array, OperandError, Step, in_turn
from ptolab.numerics.rounding import converter

Kernel = Callable[..., Step]  # takes the sources and then the destination, all of one type


def arithmetic(*arrays: Array) -> None:
    """Refuses the types that are only ever stored, moved and converted."""
    for array in arrays:
        if array.itemsize == 1 and array.dtype.kind not in "iu":
            raise OperandError("invalid", f"the vector pipe has no arithmetic on {name_of(array.dtype)}")


def unsigned(array: Array, what: str) -> Array:
    """Indices and counts as the hardware reads them: a negative one is huge."""
    if is_float(array.dtype):
        raise OperandError("invalid", f"{what} must be integers, not {name_of(array.dtype)}")
    return bits_of(array)


def same_width(*arrays: Array) -> list[Array]:
    """The bits of tiles between which elements move unchanged."""
    if len({array.itemsize for array in arrays}) > 1:
        names = " and ".join(sorted({name_of(array.dtype) for array in arrays}))
        raise OperandError("invalid", f"elements cannot move between tiles of {names}, which differ in size")
    return [bits_of(array) for array in arrays]


def as_type(dtype: DType, plan: Callable[..., Step], *sources: Array) -> Step:
    """Plans on sources that have been cast as C++ casts a scalar argument to the tile's element type."""
    held = [source if source.dtype == dtype else np.empty(source.shape, dtype) for source in sources]
    casts = [_cast(source, copy) for source, copy in zip(sources, held, strict=True) if copy is not source]
    return in_turn(*casts, plan(*held))


def apply(kernel: Kernel, dst: Array, *sources: Array) -> Step:
    arithmetic(dst)
    return as_type(dst.dtype, lambda *typed: kernel(*typed, dst), *sources)


def _cast(src: Array, dst: Array) -> Step:
    if src.ndim:
        arithmetic(src, dst)
    elif dst.dtype.names or src.dtype.names:
        raise OperandError("unsupported", f"a scalar of {name_of(src.dtype)} cannot become {name_of(dst.dtype)}")
    mode = "RINT" if is_float(dst.dtype) else "TRUNC"
    return partial(converter(src.dtype, dst.dtype, mode, False), np.atleast_1d(src), np.atleast_1d(dst))


def copy(src: Array, dst: Array) -> Step:
    return partial(dst.__setitem__, ..., src)


def pour(values: Array, dst: Array) -> None:
    """Writes values one after another, across the rows of `dst`, until either runs out."""
    if values.size == dst.size:
        dst[...] = values.reshape(dst.shape)
    else:
        dst.flat[: values.size] = values.ravel()[: dst.size]
