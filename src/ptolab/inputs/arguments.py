"""Turns what the caller passes into checked arrays and scalars."""

from __future__ import annotations

import math
import sys
from bisect import bisect_right
from collections.abc import Sequence
from enum import Enum
from numbers import Integral, Real
from typing import Any

import numpy as np

from ptolab.diagnostics import InputError, Location
from ptolab.ir import types as t
from ptolab.jit.scalars import as_type
from ptolab.numerics.formats import dtype_of
from ptolab.numerics.plan import Array


class Window:
    """A buffer that peer devices can reach: one array for each rank, all of one size."""

    def __init__(self, arrays: Sequence[Any]) -> None:
        self.arrays = list(arrays)


class OneOf:
    """For `check`: a scalar argument that takes each of these values in turn."""

    def __init__(self, *values: float) -> None:
        self.values = values


class _Marker(Enum):
    COMM_CONTEXT = "ptolab.COMM_CONTEXT"
    NULL = "ptolab.NULL"


COMM_CONTEXT = _Marker.COMM_CONTEXT  # stands for the pointer to the rank's communication context
NULL = _Marker.NULL  # a null pointer


def numpy_view(value: Any) -> Any:
    """A CPU torch tensor as an array over the same memory. Anything else is returned as it is."""
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(value, torch.Tensor) or value.device.type != "cpu":
        return value
    tensor, name = value.detach(), str(value.dtype)
    if name == "torch.bfloat16":
        return tensor.view(torch.uint16).numpy().view(dtype_of("bf16"))
    return (tensor.view(torch.uint8) if name.startswith(("torch.float8", "torch.float4")) else tensor).numpy()


def numpy_lacks(dtype: np.dtype[Any]) -> bool:
    """Whether it is a narrow type, such as bfloat16, that NumPy knows only as bytes."""
    return dtype.itemsize in (1, 2) and (dtype.kind == "V" or dtype.type.__module__ != "numpy")


def as_array(value: Any, name: str, element: str, at: Location | None = None) -> Array:
    """The caller's own memory, never a copy, so that results land in place."""
    array, wanted = numpy_view(value), dtype_of(element)
    if not isinstance(array, np.ndarray):
        raise InputError(f"{name} takes a NumPy array or CPU torch tensor of {element}, not {type(value).__name__}", at)
    lacking = numpy_lacks(wanted)
    both_integers = array.dtype.kind in "iub" and wanted.kind in "iub"
    holds_bits = (array.dtype.kind == "u" if lacking else both_integers) and array.itemsize == wanted.itemsize
    if not array.dtype.isnative or not (array.dtype == wanted or holds_bits):
        bits = f", or uint{8 * wanted.itemsize} holding its bits" if lacking else ""
        raise InputError(f"{name} must have {element} elements{bits}, not {array.dtype}", at)
    return _in_place(array, name, at)


def _in_place(array: Array, name: str, at: Location | None) -> Array:
    if not array.flags.c_contiguous:
        raise InputError(
            f"{name} must be contiguous in C order, as it is updated in place; use np.ascontiguousarray", at
        )
    if not array.flags.writeable:
        raise InputError(f"{name} is read-only, but arguments are updated in place; pass a copy", at)
    return np.asarray(array)


def as_bytes(value: Any, name: str, at: Location | None = None) -> Array:
    """For a pointer of C++, which a kernel may cast as it likes."""
    array = numpy_view(value)
    if not isinstance(array, np.ndarray):
        raise InputError(f"{name} takes a NumPy array, a CPU torch tensor or NULL, not {type(value).__name__}", at)
    if array.dtype == np.float64 or array.dtype.kind in "OUSc" or not array.dtype.isnative:
        raise InputError(f"{name} holds {array.dtype}, which a device does not compute with; give it another type", at)
    return _in_place(array, name, at)


def as_scalar(value: Any, name: str, element: str, at: Location | None = None) -> int | float:
    """An integer may be given signed or unsigned, as its type does not always say which."""
    number, type = numpy_view(value), t.Scalar(element)
    if isinstance(number, np.ndarray | np.generic) and number.ndim == 0:
        number = number.item()
    if not isinstance(number, Real):
        raise InputError(f"{name} takes a number ({element}), not {value.__class__.__name__}", at)
    if type.is_float:
        huge = isinstance(number, Integral) and abs(int(number)) > sys.float_info.max
        if huge or (math.isfinite(number) and not math.isfinite(as_type(float(number), type))):
            raise InputError(f"{name} = {number} does not fit in {element}", at)
        return as_type(float(number), type)
    if not isinstance(number, Integral) and not float(number).is_integer():
        raise InputError(f"{name} takes an integer ({element}), not {number}", at)
    whole = int(number) if isinstance(number, Integral) else int(float(number))
    low = 0 if type.is_unsigned else -(1 << (type.bits - 1))
    end = -low if element.startswith("si") else 1 << type.bits
    if not low <= whole < end:
        raise InputError(f"{name} = {whole} does not fit in {element}", at)
    return as_type(whole, type)


def arrays_of(arg: Any) -> list[Any]:
    """An argument's value on each device, or the one for all."""
    items = arg.arrays if isinstance(arg, Window) else arg if isinstance(arg, list | tuple) else [arg]
    return [numpy_view(item) for item in items]


def stacked(arg: Any, devices: int) -> Array:
    """An array argument as a file holds it: with several devices, its first axis is the device."""
    arrays = arrays_of(arg)
    return np.stack(arrays) if devices > 1 and isinstance(arg, Window | list) else np.asarray(arrays[0])


def unstacked(array: Array, devices: int, is_array: bool, name: str) -> Array | list[Array]:
    """The argument for an array from a file. A scalar may have one value for all devices."""
    if devices == 1 or not (is_array or array.ndim):
        return array
    if array.shape[:1] != (devices,):
        raise InputError(f"{name} has the shape {array.shape}, but its first axis must be the {devices} devices")
    return [array[rank, ...] for rank in range(devices)]


def _is_plain_array(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.flags.c_contiguous and not value.dtype.hasobject


def copies_of(args: Sequence[Any]) -> list[Any]:
    """The arguments for a run that must change nothing. Arrays that overlap in memory still do so."""
    arrays = (array for arg in args for array in arrays_of(arg) if _is_plain_array(array))
    stretches: list[list[int]] = []
    for start, size in sorted((array.ctypes.data, array.nbytes) for array in arrays):
        if not stretches or start >= stretches[-1][1]:
            stretches.append([start, start])
        stretches[-1][1] = max(stretches[-1][1], start + size)
    starts = [start for start, _ in stretches]
    memory = [np.empty(end - start, np.uint8) for start, end in stretches]

    def copy(value: Any) -> Any:
        if not _is_plain_array(value):
            return value
        at = bisect_right(starts, value.ctypes.data) - 1
        array = np.ndarray(value.shape, value.dtype, memory[at], value.ctypes.data - starts[at])
        array[...] = value
        return array

    def rebuilt(arg: Any) -> Any:
        items = [copy(item) for item in arrays_of(arg)]
        return Window(items) if isinstance(arg, Window) else items if isinstance(arg, list | tuple) else items[0]

    return list(map(rebuilt, args))
