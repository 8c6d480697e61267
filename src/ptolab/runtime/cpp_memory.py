"""What the pointers of a compiled orchestration point to: its variables, descriptors, and the buffers of tensors."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from typing import Any, TypeVar

from ptolab.ir.types import Scalar
from ptolab.jit.frame import VariableFrame
from ptolab.runtime.elements import DATA_TYPES
from ptolab.runtime.faults import RuntimeFault
from ptolab.runtime.tensors import MAX_RANK, Blueprint, TaskTensor, TensorBuffer

Item = TypeVar("Item")

_ELEMENTS = list(DATA_TYPES.values())
_TENSOR = struct.Struct(f"<3QI{2 * MAX_RANK}IB??x")
_CREATE_INFO = struct.Struct(f"<QI{MAX_RANK}IB??")
_REGION_BITS = 40  # of an address, which give the offset. The others number a descriptor or a buffer, from 1.


def numbered(items: Sequence[Item], number: int, what: str) -> Item:
    if not 0 <= number < len(items):
        raise RuntimeFault("invalid", f"the orchestration names {what} {number}, which does not exist")
    return items[number]


def element_type(number: int) -> Scalar:
    return numbered(_ELEMENTS, number, "DataType")


def _checked_rank(rank: int) -> int:
    if not 0 <= rank <= MAX_RANK:
        raise RuntimeFault("invalid", f"a tensor has at most {MAX_RANK} axes, not {rank}")
    return rank


class OrchestrationMemory:
    def __init__(self, device: int) -> None:
        self.device = device
        self.frame = VariableFrame(())
        self._regions: list[TensorBuffer | bytes] = []
        self._addresses: dict[TensorBuffer | bytes, int] = {}

    def _address(self, region: TensorBuffer | bytes) -> int:
        if region not in self._addresses:
            self._regions.append(region)
            self._addresses[region] = len(self._regions) << _REGION_BITS
        return self._addresses[region]

    def find(self, address: int, size: int) -> bytes | TaskTensor:
        """The bytes of a variable or a descriptor, or else the element of a buffer."""
        if address < 0:
            return self.frame.read(address, size)
        number, start = divmod(address, 1 << _REGION_BITS)
        if not 1 <= number <= len(self._regions):
            raise RuntimeFault("out-of-bounds", f"the orchestration uses the address {address:#x}, where nothing is")
        region = self._regions[number - 1]
        name, length = ("a descriptor", len(region)) if isinstance(region, bytes) else (region.name, region.size)
        if start + size > length:
            place = f"bytes [{start}, {start + size}) of {name}, which has {length}"
            raise RuntimeFault("out-of-bounds", f"the orchestration uses {place}")
        if isinstance(region, bytes):
            return region[start : start + size]
        if size not in (1, 2, 4, 8) or start % size:
            raise RuntimeFault("unsupported", f"an access of {size} bytes at byte {start} of {name} is not modelled")
        return TaskTensor(region, Scalar(f"ui{8 * size}"), [1], offset=start // size)

    def unpack(self, layout: str, address: int) -> tuple[Any, ...]:
        size = struct.calcsize(layout)
        data = self.find(address, size) if size else b""
        if not isinstance(data, bytes):
            raise RuntimeFault("unsupported", f"an argument that lies in {data.buffer.name} is not modelled")
        return struct.unpack(layout, data)

    def extents(self, address: int, rank: int) -> tuple[int, ...]:
        return self.unpack(f"<{_checked_rank(rank)}I", address)

    def buffer(self, address: int) -> TensorBuffer:
        """simpler tells buffers apart by their first address, so a tensor that starts elsewhere would get no edges."""
        number, start = divmod(address, 1 << _REGION_BITS)
        region = self._regions[number - 1] if 1 <= number <= len(self._regions) else None
        if start or not isinstance(region, TensorBuffer):
            raise RuntimeFault("unsupported", "a tensor whose data is not the start of a known buffer is not modelled")
        return region

    def tensor(self, address: int) -> TaskTensor:
        data, _, offset, rank, *axes, type, manual, _ = self.unpack(_TENSOR.format, address)
        shape, strides = axes[: _checked_rank(rank)], axes[MAX_RANK : MAX_RANK + rank]
        return TaskTensor(self.buffer(data), element_type(type), shape, strides, offset, not manual)

    def blueprint(self, address: int) -> Blueprint:
        fill, rank, *shape, type, manual, is_filled = self.unpack(_CREATE_INFO.format, address)
        name = self.frame.name_at(address)
        blueprint = Blueprint(name, shape[: _checked_rank(rank)], element_type(type), not manual)
        blueprint.fill = fill if is_filled else None
        return blueprint

    def _descriptor(self, tensor: TaskTensor, manual: bool) -> bytes:
        buffer, padding = tensor.buffer, [0] * (MAX_RANK - _checked_rank(len(tensor.shape)))
        axes = [number % (1 << 32) for number in (*tensor.shape, *padding, *tensor.strides, *padding)]
        place = self._address(buffer), buffer.size, tensor.offset
        return _TENSOR.pack(
            *place, len(tensor.shape), *axes, _ELEMENTS.index(tensor.element), manual, tensor.contiguous
        )

    def describe(self, tensor: TaskTensor) -> int:
        """The address of a descriptor that lasts for the whole run."""
        return self._address(self._descriptor(tensor, not tensor.tracked))

    def put(self, address: int, tensor: TaskTensor, manual: int) -> None:
        self.frame.write(address, self._descriptor(tensor, bool(manual)))
