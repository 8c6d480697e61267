"""What all the orchestrations of one run share: the machine, its cores' dispatch registers, and the stand-ins."""

from __future__ import annotations

from collections.abc import Callable, Generator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ptolab.device import Machine, Until
from ptolab.numerics.formats import dtype_of
from ptolab.protocols.live import Cores
from ptolab.runtime.faults import RuntimeFault
from ptolab.runtime.tensors import TaskTensor, TensorBuffer
from ptolab.target import CoreKind

Actor = Generator[Until, None, None]
StandIns = Mapping[str, Callable[..., object]]

_WORKSPACE_BYTES = 16 << 10


class Devices:
    def __init__(self, machine: Machine, stand_ins: StandIns | None = None) -> None:
        self.machine = machine
        self.stand_ins = stand_ins or {}
        self._clusters = machine.target.clusters
        self._cores = [Cores(self._clusters + machine.target.cores("vector")) for _ in range(machine.devices)]
        self._workspaces: dict[int, int] = {}
        machine.dispatcher = self

    def start(self, device: int, kind: CoreKind, place: int) -> None:
        self._cores[device].dispatch(place if kind == "cube" else self._clusters + place, place + 1)

    def finish(self, device: int, kind: CoreKind, place: int) -> None:
        self._cores[device].finish(place if kind == "cube" else self._clusters + place)

    def shut_down(self, device: int) -> None:
        """Stops the device's cores at the end of a program. The next program starts them again."""
        self._cores[device].shutdown()

    def workspace(self, device: int) -> int:
        if device not in self._workspaces:
            self._workspaces[device] = self.machine.memory.allocate(_WORKSPACE_BYTES, "the workspace", device, True)
        return self._workspaces[device]

    def address(self, tensor: TaskTensor) -> int:
        """Memory is only taken here, when it is first needed, so that what waits in the graph costs none."""
        buffer = tensor.buffer
        if buffer.address is None:
            memory = self.machine.memory
            buffer.address = memory.allocate(buffer.size, buffer.name, buffer.device, buffer.fill is not None)
            if buffer.fill and any(buffer.fill):
                shape = buffer.size // len(buffer.fill), len(buffer.fill)
                memory.array(buffer.address, np.uint8, shape, write=True)[...] = list(buffer.fill)
        return buffer.address + tensor.start

    def release(self, buffer: TensorBuffer) -> None:
        buffer.holds -= 1
        if not buffer.holds and buffer.address is not None:
            self.machine.memory.free(buffer.address)
            buffer.address = None

    def array(self, tensor: TaskTensor, write: bool = False) -> NDArray[Any]:
        """A tensor's memory, for the host."""
        dtype = dtype_of(tensor.element.name)
        if not tensor.size:
            return np.empty(tensor.shape, dtype)
        strides = [stride * tensor.itemsize for stride in tensor.strides]
        try:
            return self.machine.memory.array(self.address(tensor), dtype, tensor.shape, strides, write)
        except LookupError:
            raise RuntimeFault("out-of-bounds", f"{tensor!r} reaches outside its buffer") from None

    def bits(self, element: TaskTensor, write: bool = False) -> NDArray[Any]:
        """The memory of a tensor of one element, as one unsigned number."""
        return self.array(element, write).reshape(1).view(f"u{element.itemsize}")
