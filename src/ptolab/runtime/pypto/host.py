"""Executes `host_orch.py` against stand-ins for torch and simpler, and collects what it submits.

The real host never waits for what it submits either, so running it to its end first is one of its legal timings.
"""

from __future__ import annotations

import operator
from collections.abc import Collection, Mapping, Sequence
from contextlib import nullcontext
from itertools import count
from math import prod
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ptolab.device.comm_context import attach_context
from ptolab.diagnostics import InputError, Location
from ptolab.findings.runtime import HostRace
from ptolab.ir.types import F32, Scalar
from ptolab.runtime.devices import Devices
from ptolab.runtime.elements import DATA_TYPES, ELEMENTS
from ptolab.runtime.faults import RuntimeFault
from ptolab.runtime.pypto.user_code import Script
from ptolab.runtime.requests import Role
from ptolab.runtime.scalars import MASK, to_bits
from ptolab.runtime.tensors import TaskTensor, TensorBuffer
from ptolab.runtime.writers import ViewOverlap, overlap
from ptolab.trace import Task

HOST = -1  # the device of a buffer in the host's memory, and of a sub-worker
HostArgument = TaskTensor | list[TaskTensor] | float  # a list holds the parts of a stacked tensor
_ROLES = SimpleNamespace(**Role.__members__, OUTPUT_EXISTING=Role.OUTPUT)


class KeptWindows(dict[tuple[str, int], NDArray[np.uint8]]):
    """Windows that keep their contents from one run to the next, by their domain's name and their device."""

    def window(self, domain: str, device: int, size: int) -> NDArray[np.uint8]:
        if (domain, device) not in self:
            self[domain, device] = np.zeros(size, np.uint8)
        if (kept := len(self[domain, device])) != size:
            raise RuntimeFault("invalid", f"the persistent window of {domain} has {kept} bytes, but now needs {size}")
        return self[domain, device]


class TaskArgs:
    def __init__(self) -> None:
        self.tensors: list[tuple[TaskTensor, Role]] = []
        self.scalars: list[int] = []
        self.after: list[Submission] = []

    def add_dep_wait(self, submission: Submission) -> None:
        if not isinstance(submission, Submission):
            raise TypeError("add_dep_wait takes what _submit_chip returns")
        self.after.append(submission)

    def add_tensor(self, tensor: TaskTensor, role: Role = Role.INPUT) -> None:
        if not isinstance(tensor, TaskTensor):
            raise TypeError("add_tensor takes what make_tensor_arg or a window's tensor() returns")
        self.tensors.append((tensor, role))

    def add_scalar(self, value: float) -> None:
        self.scalars.append(to_bits(value, F32) if isinstance(value, float) else operator.index(value) & MASK)


def _add_chip_tensor_arg(arguments: TaskArgs, worker: object, host: HostTensor, role: Role, *callee: object) -> None:
    """The callee decides whether the tensor is uploaded or read in place. Both give the same values."""
    arguments.add_tensor(host.tensor, role)


class Submission:
    """A device program, collective or sub-worker that the host has submitted."""

    def __init__(self, name: str, device: int, arguments: TaskArgs, location: Location) -> None:
        self.name = name
        self.device = device
        self.claims = list(arguments.tensors)
        self.scalars = list(arguments.scalars)
        self.location = location
        self.after: list[Submission] = list(arguments.after)
        self.end: Task | None = None  # once it has ended


class Member(NamedTuple):
    """A rank's place in a communication domain."""

    devices: tuple[int, ...]  # of all its ranks
    domain: int
    rank: int


class HostTensor:
    """What generated host code does with a torch tensor: takes its shape, slices it and assigns to slices."""

    def __init__(self, host: Host, tensor: TaskTensor) -> None:
        self._host = host
        self.tensor = tensor
        self.shape = tensor.shape

    def __getitem__(self, key: Any) -> HostTensor:
        return HostTensor(self._host, self.tensor[key])

    def __setitem__(self, key: Any, value: HostTensor) -> None:
        self._host.copy(self.tensor[key], value.tensor)

    def share_memory_(self) -> HostTensor:
        return self


class StackedTensor:
    """A tensor whose first axis is the rank, and whose parts stay on their devices."""

    def __init__(self, shards: Sequence[HostTensor]) -> None:
        self._shards = shards
        self.shape = len(shards), *shards[0].shape

    def __getitem__(self, key: Any) -> HostTensor:
        rank, *rest = key if isinstance(key, tuple) else (key,)
        return self._shards[operator.index(rank)][tuple(rest)]


class WindowBuffer(NamedTuple):
    buffer: TensorBuffer

    def tensor(self, shapes: Sequence[int], dtype: Scalar) -> TaskTensor:
        tensor = TaskTensor(self.buffer, dtype, shapes)
        if tensor.end > self.buffer.size:
            raise RuntimeFault("out-of-bounds", f"{tensor!r} is larger than its {self.buffer.size} bytes of the window")
        return tensor


def _window_name(domain: str, device: int) -> str:
    return f"the window of {domain} on device {device}"


class Host:
    """The `orch` of one run."""

    _worker = None

    def __init__(
        self,
        script: Script,
        devices: Devices,
        programs: Collection[str],
        sub_workers: Collection[str],
        windows: KeptWindows | None,
    ) -> None:
        self.submissions: list[Submission] = []
        self.members: dict[int, Member] = {}  # by the address of the rank's context
        self._script = script
        self._devices = devices
        self._memory = devices.machine.memory
        self._programs = programs
        self._sub_workers = sub_workers
        self._windows = windows
        self._turns = count()

    def _seen_by_script(self, argument: HostArgument) -> HostTensor | StackedTensor | float:
        if isinstance(argument, list):
            return StackedTensor([HostTensor(self, shard) for shard in argument])
        return HostTensor(self, argument) if isinstance(argument, TaskTensor) else argument

    def execute(self, arguments: Mapping[str, HostArgument]) -> None:
        tensors = {name: self._seen_by_script(argument) for name, argument in arguments.items()}
        world_size = self._devices.machine.devices
        try:
            names = self._script.execute(self._modules())
            entries = [value for value in names.values() if getattr(value, "_pypto_distributed_entry", False)]
            if not entries:
                raise InputError(f"{self._script.source.name}: no function is marked `_pypto_distributed_entry`")
            if "_alloc_intermediates" in names:
                names["_alloc_intermediates"](tensors, world_size)
            config = SimpleNamespace(aicpu_thread_num=0)
            known = {
                "callables": _Names("next_levels", self._programs),
                "sub_ids": _Names("sub_workers", self._sub_workers),
            }
            entries[0](self, None, config, tensors=tensors, _keep=[], world_size=world_size, **known)
            names.clear()  # its functions refer back to it, and would keep the whole run from being freed
        except InputError:
            raise
        except Exception as error:
            message = str(error) if isinstance(error, RuntimeFault) else f"{type(error).__name__}: {error}"
            raise InputError(message, self._script.raised_at(error)) from None

    def _modules(self) -> dict[str, object]:
        interface = SimpleNamespace(
            CallConfig=SimpleNamespace,
            CommBufferSpec=SimpleNamespace,
            DataType=SimpleNamespace(**DATA_TYPES),
            TaskArgs=TaskArgs,
            TensorArgType=_ROLES,
        )
        return {
            "torch": SimpleNamespace(
                zeros=self._zeros, full=self._full, **{names.torch: names.element for names in ELEMENTS}
            ),
            "simpler.task_interface": interface,
            "pypto.runtime.tensor_arg": SimpleNamespace(make_tensor_arg=lambda _, host: host.tensor),
            "pypto.runtime.distributed_runner": SimpleNamespace(
                _submit_chip=Host.submit_next_level, add_chip_tensor_arg=_add_chip_tensor_arg
            ),
        }

    def _zeros(self, shape: Sequence[int], dtype: Scalar = F32) -> HostTensor:
        name = f"the tensor made on line {self._script.current_line().line} of host_orch.py"
        data = np.zeros(prod(shape) * dtype.size, np.uint8)
        buffer = TensorBuffer(name, len(data), HOST, self._memory.attach(data, name))
        return HostTensor(self, TaskTensor(buffer, dtype, shape))

    def _full(self, shape: Sequence[int], fill_value: float, *, dtype: Scalar) -> HostTensor:
        made = self._zeros(shape, dtype)
        self._devices.array(made.tensor, write=True)[...] = fill_value
        return made

    def _device(self, worker: int) -> int:
        if not 0 <= worker < self._devices.machine.devices:
            raise RuntimeFault(
                "invalid", f"there is no device {worker}; the program has {self._devices.machine.devices}"
            )
        return worker

    def _window(self, domain: str, device: int, size: int) -> int:
        name = _window_name(domain, device)
        if self._windows is None:
            return self._memory.allocate(size, name, device, zeroed=True)
        return self._memory.attach(self._windows.window(domain, device, size), name, device)

    def allocate_domain(self, name: str, workers: Sequence[int], window_size: int, buffers: Sequence[Any] = ()) -> Any:
        """Each rank gets a window, cut into `buffers`. It starts as zeros, unless an earlier run has kept it."""
        if sum(spec.nbytes for spec in buffers) > window_size:
            raise RuntimeFault("invalid", f"the buffers of {name} need more than its window of {window_size} bytes")
        memory, devices = self._memory, tuple(map(self._device, workers))
        bases = [self._window(name, device, window_size) for device in devices]
        handles = {}
        for rank, (device, address) in enumerate(zip(devices, bases, strict=True)):
            context = attach_context(memory, device, rank, bases, window_size)
            self.members[context] = Member(devices, bases[0], rank)
            handles[device] = SimpleNamespace(
                buffers={}, device_ctx=context, domain_size=len(devices), domain_rank=rank
            )
            for spec in buffers:
                handles[device].buffers[spec.name] = WindowBuffer(TensorBuffer(spec.name, spec.nbytes, device, address))
                address += spec.nbytes
            parts = [part.buffer for part in handles[device].buffers.values()]
            self._devices.window_buffers[_window_name(name, device)] = parts
        return nullcontext(handles)

    def submit_next_level(self, name: str, arguments: TaskArgs, config: object, worker: int | None) -> Submission:
        turn = next(self._turns) % self._devices.machine.devices if worker is None else worker
        return self._submit(name, self._device(turn), arguments)

    def submit_sub(self, name: str, arguments: TaskArgs) -> None:
        self._submit(name, HOST, arguments)

    def _submit(self, name: str, device: int, arguments: TaskArgs) -> Submission:
        """The host infers edges by the same rules as a device (simpler, `hierarchical/orchestrator.cpp`)."""
        submission = Submission(name, device, arguments, self._script.current_line())
        for tensor, role in submission.claims:
            if role in (Role.INPUT, Role.INOUT):
                groups = tensor.buffer.writers.find(tensor, replace=role is Role.INOUT)
                submission.after += [writer for group in groups for writer in group]
        for tensor, role in submission.claims:
            if role in (Role.INOUT, Role.OUTPUT):
                tensor.buffer.writers.add(tensor, submission)
        self.submissions.append(submission)
        return submission

    def copy(self, target: TaskTensor, source: TaskTensor) -> None:
        """An assignment to a slice. The host does it at once, and waits for nothing that it has submitted."""
        self._devices.array(target, write=True)[...] = self._devices.array(source)
        for tensor, host_writes in ((target, True), (source, False)):
            for submission in self.submissions:
                for view, role in submission.claims:
                    task_writes = role is not Role.INPUT
                    conflicts = (
                        view.buffer is tensor.buffer and role is not Role.NO_DEP and (host_writes or task_writes)
                    )
                    if conflicts and overlap(view, tensor) is not ViewOverlap.NONE:
                        problem = HostRace(
                            kind="race",
                            severity="warning",
                            places=(self._script.current_line(), submission.location),
                            buffer=tensor.buffer.name,
                            task=submission.name,
                            host_writes=host_writes,
                            task_writes=task_writes,
                            never_waits=True,
                        )
                        self._devices.machine.report(problem)


class _Names:
    """Stands for a table of handles, each of which is its own name."""

    def __init__(self, folder: str, names: Collection[str]) -> None:
        self._folder = folder
        self._names = names

    def __getitem__(self, name: str) -> str:
        if name not in self._names:
            raise RuntimeFault("invalid", f"{self._folder}/{name} is missing")
        return name
