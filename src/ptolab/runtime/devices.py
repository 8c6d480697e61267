"""What all the orchestrations of one run share: the machine, its cores' dispatch registers, and the stand-ins."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ptolab.device import Machine
from ptolab.device.scheduler import Actor
from ptolab.device.state import Intermediate
from ptolab.numerics.formats import dtype_of
from ptolab.protocols.live import Cores
from ptolab.runtime.faults import RuntimeFault
from ptolab.runtime.jobs import RuntimeJob
from ptolab.runtime.outputs import OutputWrites
from ptolab.runtime.starvation import StarvationCheck
from ptolab.runtime.tensors import TaskTensor, TensorBuffer
from ptolab.target import CoreKind

StandIns = Mapping[str, Callable[..., object]]

_WORKSPACE_BYTES = 16 << 10


class Devices:
    def __init__(self, machine: Machine, checks: bool, stand_ins: StandIns | None = None) -> None:
        """With `checks`, the whole program is examined once it has run."""
        self.machine = machine
        self.stand_ins = stand_ins or {}
        self._clusters = machine.target.clusters
        self._cores = [Cores(self._clusters + machine.target.cores("vector")) for _ in range(machine.devices)]
        self._workspaces: dict[int, int] = {}
        self.checks = checks and not machine.silent
        self.outputs = OutputWrites()
        self._starvation = StarvationCheck(machine.target)
        self._actors = 0
        self.jobs: list[RuntimeJob] = []  # all that have been submitted
        self.claimed: set[TensorBuffer] = set()  # by those tasks
        self.window_buffers: dict[str, list[TensorBuffer]] = {}  # the parts of each window, in order, by its name
        machine.dispatcher = self
        if self.checks:
            machine.observers = [*machine.observers, self.outputs, self._starvation]

    @property
    def has_failed(self) -> bool:
        """Whether some kernel may have stopped early."""
        return any(problem.severity == "error" or problem.kind == "unsupported" for problem in self.machine.problems)

    def spawn(self, actor: Actor) -> None:
        """Starts an orchestration, or a device's queue of them. When the last has ended, the whole graph is known."""

        def run() -> Actor:
            yield from actor
            self._actors -= 1
            if not self._actors:
                self._end()

        self._actors += 1
        self.machine.spawn(run())

    def _end(self) -> None:
        if self.checks and not self.has_failed:
            for problem in self._starvation.problems():
                self.machine.report(problem)
        for buffer in self.claimed:
            buffer.forget_tasks()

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
        """A buffer gets its memory at the first call, so the buffers of tasks that have not started take none."""
        buffer = tensor.buffer
        if buffer.address is None:
            memory = self.machine.memory
            buffer.address = memory.allocate(buffer.size, buffer.name, buffer.device, buffer.fill is not None)
            if (listed := self.machine.intermediates) is not None:
                listed.append(Intermediate(buffer.name, buffer.device, buffer.address, *buffer.layout))
            if buffer.fill and any(buffer.fill):
                shape = buffer.size // len(buffer.fill), len(buffer.fill)
                memory.array(buffer.address, np.uint8, shape, write=True)[...] = list(buffer.fill)
        return buffer.address + tensor.start

    def release(self, buffer: TensorBuffer) -> None:
        buffer.holds -= 1
        if not buffer.holds and buffer.address is not None and self.machine.intermediates is None:
            self.machine.memory.free(buffer.address)
            buffer.address = None

    def array(self, tensor: TaskTensor, write: bool = False) -> NDArray[Any]:
        """A tensor's memory, for the host."""
        dtype = dtype_of(tensor.element.name)
        if not tensor.size:
            return np.empty(tensor.shape, dtype)
        if write:
            self.outputs.host_writes(tensor)
        strides = [stride * tensor.itemsize for stride in tensor.strides]
        try:
            return self.machine.memory.array(self.address(tensor), dtype, tensor.shape, strides, write)
        except LookupError:
            raise RuntimeFault("out-of-bounds", f"{tensor!r} reaches outside its buffer") from None

    def bits(self, element: TaskTensor, write: bool = False) -> NDArray[Any]:
        """The memory of a tensor of one element, as one unsigned number."""
        return self.array(element, write).reshape(1).view(f"u{element.itemsize}")
