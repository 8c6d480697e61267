"""Device programs that are called as simpler calls them: with whatever shapes and types the caller passes."""

from __future__ import annotations

import copy
import gc
from collections.abc import Callable, Mapping, Sequence
from itertools import count, zip_longest
from typing import Any

from ptolab.api.task_program import TaskProgram
from ptolab.device import Machine
from ptolab.device.scheduler import Actor
from ptolab.diagnostics import InputError
from ptolab.driver.options import Options
from ptolab.driver.runnable import ArgumentSearch
from ptolab.inputs.parameters import Parameter, plain_name
from ptolab.report import Report
from ptolab.runtime.devices import Devices
from ptolab.runtime.pypto.chip import Chip, KernelGroups
from ptolab.runtime.pypto.distributed import HostProgram, HostRun
from ptolab.runtime.pypto.folder import AttachedArrays
from ptolab.runtime.pypto.host import HOST, HostArgument, KeptWindows
from ptolab.runtime.tensors import TaskTensor
from ptolab.scripts.simpler.tensors import SimplerTaskArgs, SimplerTensor
from ptolab.target import TARGETS, Target

HostValue = SimplerTensor | list[SimplerTensor] | float  # a list holds the parts of a stacked tensor
_LARGE_BYTES = 64 << 20  # of arguments
_Start = Callable[[Devices, Mapping[str, KernelGroups]], None]


def target_of(platform: str) -> Target:
    return TARGETS["a5" if platform.startswith("a5") else "a3"]


class DispatchedProgram(TaskProgram):
    """`on_one_device` and `under_host` each give a call: a copy that has its arguments, and shares translated code."""

    _start: _Start
    first_run: Devices  # of a call, once it has started; later runs only repeat it

    def __init__(self, target: Target, chips: Mapping[str, Chip]) -> None:
        super().__init__(target, [module for chip in chips.values() for module in chip.modules.values()])
        self.arrays: list[Any] = []
        self._parameters: list[Parameter] = []
        self._chips = chips
        self._groups: dict[str, KernelGroups] = {}

    def _call(self, tensors: Mapping[str, SimplerTensor | list[SimplerTensor]], start: _Start) -> DispatchedProgram:
        call = copy.copy(self)
        call._start, call._parameters, call.arrays = start, [], []
        for name, value in tensors.items():
            stacked = isinstance(value, list)
            parts = value if isinstance(value, list) else [value]
            call._parameters.append(Parameter(name, parts[0].element.name, True))
            call.arrays.append([part.array for part in parts] if stacked else parts[0].array)
        return call

    def on_one_device(self, arguments: SimplerTaskArgs, names: Sequence[str]) -> DispatchedProgram:
        """`names` are those of the tensors."""
        if len(names) != len(arguments.tensors):
            names = [f"arg{index}" for index in range(len(arguments.tensors))]
        given = dict(zip(names, arguments.tensors, strict=True))

        def start(devices: Devices, chips: Mapping[str, KernelGroups]) -> None:
            (groups,) = chips.values()
            attached, tensors, resident = AttachedArrays(devices.machine.memory), [], []
            for (name, tensor), direction in zip_longest(given.items(), groups.chip.directions[: len(given)]):
                stays = tensor.device is not None
                buffer = attached.buffer(tensor.array, name, 0, defined=stays or direction != "OUT")
                tensors.append(TaskTensor(buffer, tensor.element, tensor.array.shape))
                if stays:
                    resident.append(buffer)

            def run() -> Actor:
                yield from groups.run(devices, 0, tensors, arguments.scalars, resident=resident)

            devices.spawn(run())

        return self._call(given, start)

    def under_host(
        self, host: HostProgram, values: Mapping[str, HostValue], windows: KeptWindows | None
    ) -> DispatchedProgram:
        """`values` go by the keys that the host program knows them by."""
        names = {key: plain_name(key) for key in values}

        def start(devices: Devices, chips: Mapping[str, KernelGroups]) -> None:
            attached = AttachedArrays(devices.machine.memory)

            def attach(tensor: SimplerTensor, name: str) -> TaskTensor:
                buffer = attached.buffer(tensor.array, name, HOST if tensor.device is None else tensor.device)
                return TaskTensor(buffer, tensor.element, tensor.array.shape)

            def argument(value: HostValue, name: str) -> HostArgument:
                if isinstance(value, list):
                    return [attach(part, f"{name} of rank {rank}") for rank, part in enumerate(value)]
                return attach(value, name) if isinstance(value, SimplerTensor) else value

            HostRun(host, chips, devices, windows).start({key: argument(values[key], names[key]) for key in values})

        return self._call({names[k]: v for k, v in values.items() if isinstance(v, SimplerTensor | list)}, start)

    def release(self) -> None:
        """A run is full of cycles, which would keep the caller's tensors alive until Python next looks for some."""
        size = sum(part.nbytes for array in self.arrays for part in (array if isinstance(array, list) else [array]))
        vars(self).clear()
        if size > _LARGE_BYTES:
            gc.collect()

    def parameters(self, options: Options) -> Sequence[Parameter]:
        return self._parameters

    def search(self, args: Sequence[Any], options: Options) -> ArgumentSearch:
        raise InputError("a script's launch has all its arguments, so none can be made up")

    def execute(self, args: Sequence[Any], options: Options) -> Report:
        """Kernels in IR come from PyPTO, which always compiles with `--enable-insert-sync`."""
        return super().execute(args, options._replace(insert_sync=True))

    def bind_arguments(self, args: Sequence[Any], options: Options) -> Callable[[Machine], None]:
        executables = self.executables(options)
        groups = {} if options.watch else self._groups
        for name in self._chips.keys() - groups.keys():
            groups[name] = KernelGroups(self._chips[name], executables)
        runs = count()

        def start(machine: Machine) -> None:
            devices = self.devices(machine, options)
            if next(runs) == 0:
                self.first_run = devices
            self._start(devices, groups)

        return start
