"""Buffers, and the strided views of them that tasks take as arguments (simpler's `ChipTensor`)."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any

from ptolab.ir.types import Scalar
from ptolab.runtime.faults import RuntimeFault
from ptolab.runtime.jobs import RuntimeJob
from ptolab.runtime.writers import Writers

MAX_RANK = 5
MAX_BUFFER_BYTES = 1 << 36


class TensorBuffer:
    """Global memory as one orchestration sees it. One that it allocates gets its `address` when it is first needed."""

    __slots__ = (
        "address",
        "creator",
        "device",
        "expired",
        "fill",
        "holds",
        "layout",
        "name",
        "owned",
        "readers",
        "size",
        "unrecorded",
        "writers",
    )

    def __init__(self, name: str, size: int, device: int, address: int | None = None) -> None:
        self.name = name
        self.size = size
        self.device = device
        self.address = address
        self.owned = address is None
        self.layout: tuple[str, tuple[int, ...]] = ("ui8", (size,))  # the element type and shape that it was made with
        self.fill: bytes | None = None  # the element that it starts with
        self.creator: RuntimeJob | None = None  # the task that has it as a new output
        self.holds = 1  # its scope, and each unfinished task that names it
        self.expired = False  # its scope has ended
        self.writers: Writers[Any] = Writers()  # those that later tasks can find
        self.unrecorded: list[tuple[TaskTensor, RuntimeJob]] = []  # writers that they cannot
        self.readers: list[tuple[TaskTensor, RuntimeJob]] = []

    def forget_tasks(self) -> None:
        """Its tasks refer back to it, so both would otherwise wait for the cycle collector."""
        self.creator, self.writers, self.unrecorded, self.readers = None, Writers(), [], []


def row_major(shape: Sequence[int]) -> tuple[int, ...]:
    strides = [1] * len(shape)
    for axis in range(len(shape) - 1, 0, -1):
        strides[axis - 1] = strides[axis] * shape[axis]
    return tuple(strides)


class TaskTensor:
    """An unchanging view of a buffer. `offset` and `strides` count elements."""

    __slots__ = ("buffer", "element", "end", "itemsize", "offset", "shape", "start", "strides", "tracked")

    def __init__(
        self,
        buffer: TensorBuffer,
        element: Scalar,
        shape: Sequence[int],
        strides: Sequence[int] | None = None,
        offset: int = 0,
        tracked: bool = True,
    ) -> None:
        self.buffer = buffer
        self.element = element
        self.shape = tuple(shape)
        self.strides = row_major(shape) if strides is None else tuple(strides)
        self.offset = offset
        self.tracked = tracked  # whether edges are inferred from it
        self.itemsize = element.size
        span = 1
        for extent, stride in zip(self.shape, self.strides, strict=True):
            span += (extent - 1) * stride
        self.start = offset * self.itemsize  # in bytes, like `end`
        self.end = self.start + (0 if 0 in self.shape else span * self.itemsize)

    def __repr__(self) -> str:
        return f"{self.buffer.name}: {'x'.join(map(str, (*self.shape, self.element)))}"

    @property
    def buffer_elements(self) -> int:
        return self.buffer.size // self.itemsize

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def contiguous(self) -> bool:
        steps = zip(self.shape, self.strides, row_major(self.shape), strict=True)
        return not self.size or all(extent == 1 or stride == dense for extent, stride, dense in steps)

    def view(self, shape: Sequence[int], offsets: Sequence[int]) -> TaskTensor:
        """A window with the same strides. If it is empty the offsets do not count."""
        rank = len(self.shape)
        if len(shape) < rank or len(offsets) < rank:
            raise RuntimeFault("invalid", f"a view of {self!r} needs {rank} extents and {rank} offsets")
        shape = shape[:rank]
        offset = self.offset
        if 0 not in shape:
            for extent, start, limit, stride in zip(shape, offsets, self.shape, self.strides, strict=False):
                if start + extent > limit:
                    raise RuntimeFault("out-of-bounds", f"a view of {list(shape)} at {list(offsets)} leaves {self!r}")
                offset += start * stride
        return TaskTensor(self.buffer, self.element, shape, self.strides, offset)

    def __getitem__(self, key: int | slice | tuple[int | slice, ...]) -> TaskTensor:
        """Slices as NumPy does, without steps. An integer drops its axis."""
        keys = key if isinstance(key, tuple) else (key,)
        if len(keys) > len(self.shape):
            raise RuntimeFault("invalid", f"{len(keys)} indices are too many for {self!r}")
        shape, strides, offset = [], [], self.offset
        for axis, (extent, stride) in enumerate(zip(self.shape, self.strides, strict=True)):
            index = keys[axis] if axis < len(keys) else slice(None)
            if isinstance(index, slice):
                start, stop, step = index.indices(extent)
                if step != 1:
                    raise RuntimeFault("invalid", f"a slice of {self!r} cannot have a step")
                shape.append(max(stop - start, 0))
                strides.append(stride)
            elif -extent <= index < extent:
                start = int(index) % extent
            else:
                raise RuntimeFault("out-of-bounds", f"index {index} is outside axis {axis} of {self!r}")
            offset += start * stride
        return TaskTensor(self.buffer, self.element, shape or [1], strides or [1], offset)

    def reshape(self, shape: Sequence[int]) -> TaskTensor:
        if prod(shape) != self.size or min(shape, default=0) < 0:
            raise RuntimeFault("invalid", f"cannot reshape {self!r} to {list(shape)}")
        if not self.contiguous:
            raise RuntimeFault("invalid", f"cannot reshape {self!r}, whose strides {list(self.strides)} leave gaps")
        return TaskTensor(self.buffer, self.element, shape, None, self.offset)

    def transpose(self, first: int, second: int) -> TaskTensor:
        shape, strides = list(self.shape), list(self.strides)
        if not (0 <= first < len(shape) and 0 <= second < len(shape)):
            raise RuntimeFault("invalid", f"cannot swap axes {first} and {second} of {self!r}")
        shape[first], shape[second] = shape[second], shape[first]
        strides[first], strides[second] = strides[second], strides[first]
        return TaskTensor(self.buffer, self.element, shape, strides, self.offset)

    def at(self, indices: Sequence[int]) -> TaskTensor:
        """The view of one element. No indices mean the first."""
        indices = indices or [0] * len(self.shape)
        if len(indices) != len(self.shape):
            raise RuntimeFault("invalid", f"{len(indices)} indices do not pick an element of {self!r}")
        offset = self.offset
        for index, extent, stride in zip(indices, self.shape, self.strides, strict=True):
            if not 0 <= index < extent:
                raise RuntimeFault("out-of-bounds", f"element {list(indices)} is outside {self!r}")
            offset += index * stride
        return TaskTensor(self.buffer, self.element, [1] * len(indices), self.strides, offset)


class Blueprint:
    """A buffer yet to be allocated (`TensorCreateInfo`)."""

    __slots__ = ("element", "fill", "name", "shape", "tracked")

    def __init__(self, name: str, shape: Sequence[int], element: Scalar, tracked: bool = True) -> None:
        self.name = name
        self.shape = shape
        self.element = element
        self.tracked = tracked
        self.fill: int | None = None  # the bits of the element that it starts with

    def build(self, device: int) -> TaskTensor:
        size = prod(self.shape) * self.element.size
        if not 1 <= len(self.shape) <= MAX_RANK or min(self.shape) < 0:
            raise RuntimeFault(
                "invalid", f"{self.name} has shape {list(self.shape)}; a tensor has 1 to {MAX_RANK} extents"
            )
        if size > MAX_BUFFER_BYTES:
            raise RuntimeFault(
                "invalid", f"{self.name} has shape {list(self.shape)}, which is more than a device can hold"
            )
        buffer = TensorBuffer(self.name, size, device)
        buffer.layout = self.element.name, tuple(self.shape)
        if self.fill is not None:
            buffer.fill = self.fill.to_bytes(8, "little")[: self.element.size]
        return TaskTensor(buffer, self.element, self.shape, tracked=self.tracked)
