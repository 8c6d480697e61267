"""simpler's buffers, tensors and argument lists, over the host's memory."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from enum import Enum
from math import prod
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from ptolab.inputs.arguments import numpy_view
from ptolab.ir.types import F32, Scalar
from ptolab.numerics.formats import dtype_of
from ptolab.numerics.plan import Array
from ptolab.runtime.elements import ELEMENTS
from ptolab.runtime.scalars import MASK, to_bits

DataType = Enum("DataType", {name: element for name, _, _, element in ELEMENTS})  # type: ignore[misc]
_BY_TORCH_NAME = {f"torch.{torch_name}": DataType[name] for name, _, torch_name, _ in ELEMENTS}


def data_type_of(torch_dtype: object) -> DataType:
    """Raises KeyError for a type that a device does not have."""
    return _BY_TORCH_NAME[str(torch_dtype)]


def scalar_to_uint64(value: Any) -> int:
    if isinstance(value, ctypes.c_double):
        return to_bits(value.value, Scalar("f64"))
    number = value.value if isinstance(value, ctypes._SimpleCData) else value
    return to_bits(number, F32) if isinstance(number, float) else int(number) & MASK


class SimplerTensor(NamedTuple):
    array: Array
    element: Scalar
    device: int | None = None  # where it stays between launches; None if it is the host's, and is copied


def _typed(data: Array, shape: Sequence[int], element: Scalar) -> Array:
    return data.reshape(-1).view(np.uint8)[: prod(shape) * element.size].view(dtype_of(element.name)).reshape(shape)


def host_tensor(tensor: Any) -> SimplerTensor:
    """Over the memory of a torch tensor."""
    if not tensor.is_contiguous():
        raise ValueError("a tensor that is passed to a device must be contiguous")
    element = data_type_of(tensor.dtype).value
    return SimplerTensor(_typed(numpy_view(tensor), tuple(tensor.shape) or (1,), element), element)


class SimplerBuffer:
    def __init__(self, nbytes: int, device: int | None) -> None:
        self.data = np.zeros(nbytes, np.uint8)
        self.base = self.data.ctypes.data
        self.nbytes = nbytes
        self.device = device

    def tensor(self, shapes: Sequence[int], dtype: DataType) -> SimplerTensor:
        return SimplerTensor(_typed(self.data, shapes, dtype.value), dtype.value, self.device)


class SimplerTaskArgs:
    def __init__(self) -> None:
        self.tensors: list[SimplerTensor] = []
        self.scalars: list[int] = []
        self.names: Sequence[str] = ()  # of the tensors, if they are known

    def add_tensor(self, tensor: SimplerTensor, tag: object = None) -> None:
        """One device goes by the directions of the callee, and not by the tag."""
        self.tensors.append(tensor)

    def add_scalar(self, value: Any) -> None:
        self.scalars.append(value if isinstance(value, int) and 0 <= value <= MASK else scalar_to_uint64(value))

    def tensor_count(self) -> int:
        return len(self.tensors)

    def scalar_count(self) -> int:
        return len(self.scalars)


def mapped_arguments(arrays: Sequence[Array]) -> list[SimpleNamespace]:
    """What a sub-worker is called with."""
    return [
        SimpleNamespace(
            dtype=_BY_TORCH_NAME[f"torch.{array.dtype.name}"],
            shapes=array.shape,
            strides=[stride // array.itemsize for stride in array.strides],
            buffer=_span(array),
        )
        for array in arrays
    ]


def _span(array: Array) -> memoryview:
    """The bytes from an array's first element to its last."""
    first, end = np.lib.array_utils.byte_bounds(array)
    return memoryview((ctypes.c_ubyte * (end - first)).from_address(first)).cast("B")
