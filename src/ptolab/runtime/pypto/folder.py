"""A whole build folder: its entry points, their parameters, and how a run of one starts."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from numpy.typing import NDArray

from ptolab.device.scheduler import Actor
from ptolab.diagnostics import InputError
from ptolab.engine.memory import GlobalMemory
from ptolab.ir import Module
from ptolab.ir.types import F32
from ptolab.jit import Executable
from ptolab.runtime.devices import Devices
from ptolab.runtime.pypto.chip import Chip, KernelGroups
from ptolab.runtime.pypto.config import EntryParameter, Meta, read_meta
from ptolab.runtime.pypto.distributed import BUILTIN, HostProgram, HostRun
from ptolab.runtime.pypto.host import HOST
from ptolab.runtime.scalars import to_bits
from ptolab.runtime.tensors import TaskTensor, TensorBuffer

_SINGLE, _DISTRIBUTED = "compiled_meta.json", "distributed_meta.json"


class ArrayArgument(NamedTuple):
    """A checked argument."""

    data: NDArray[Any]
    shape: tuple[int, ...]


class AttachedArrays:
    """The caller's arrays in one run. An array that is passed twice is one buffer, so that edges form."""

    def __init__(self, memory: GlobalMemory) -> None:
        self._memory = memory
        self._buffers: dict[tuple[int, int], TensorBuffer] = {}

    def buffer(self, array: NDArray[Any], name: str, device: int, defined: bool = True) -> TensorBuffer:
        key = array.ctypes.data, array.nbytes
        if key not in self._buffers:
            address = self._memory.attach(array, name, 0 if device == HOST else device, defined)
            self._buffers[key] = TensorBuffer(name, array.nbytes, device, address)
        return self._buffers[key]


def _as_compiled(meta: Meta, chip: Chip) -> Meta:
    """The runtime goes by the directions that the compiler inferred, not the declared ones. With none it copies all."""
    inferred = iter(chip.directions)

    def direction(parameter: EntryParameter) -> str:
        name = "IN" if parameter.shape is None else next(inferred, None)
        return "In" if name == "IN" else "Out" if name == "OUT" else "InOut"

    return meta._replace(parameters=tuple(p._replace(direction=direction(p)) for p in meta.parameters))


def is_build_folder(path: Path) -> bool:
    return any((path / name).exists() for name in (_SINGLE, _DISTRIBUTED, "orchestration", "next_levels"))


class Folder:
    """There is one entry point, unless the folder holds several device programs and no host program."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.host: HostProgram | None = None
        levels = [level for level in sorted(path.glob("next_levels/*/")) if not level.name.startswith(BUILTIN)]
        if (path / _DISTRIBUTED).exists() or (path / "orchestration" / "host_orch.py").exists():
            self.entries: dict[str, Meta] = {"host_orch": read_meta(path / _DISTRIBUTED)}
            self.host = HostProgram(path)
            self.chips = {level.name: Chip(level) for level in levels}
        elif levels:
            self.entries = {level.name: read_meta(level / _SINGLE) for level in levels}
            self.chips = {level.name: Chip(level) for level in levels}
        elif (path / _SINGLE).exists() or (path / "orchestration").exists():
            meta, chip = read_meta(path / _SINGLE), Chip(path)
            self.entries, self.chips = {chip.name: meta}, {chip.name: chip}
        else:
            raise InputError(f"{path} is not a PyPTO build folder: it has neither {_SINGLE} nor {_DISTRIBUTED}")
        if not self.host:
            self.entries = {name: _as_compiled(meta, self.chips[name]) for name, meta in self.entries.items()}
        self.modules = {file: module for chip in self.chips.values() for file, module in chip.modules.items()}

    @property
    def arch(self) -> str:
        return next(iter(self.entries.values())).arch

    def entry(self, name: str | None) -> str:
        if name is None and len(self.entries) == 1:
            return next(iter(self.entries))
        if name not in list(self.entries):
            problem = "needs an entry" if name is None else f"has no entry {name}"
            raise InputError(f"{self.path} {problem}; it has {', '.join(self.entries)}")
        return str(name)

    def replaceable(self) -> list[str]:
        """The names that a stand-in may have."""
        kernels = [kernel.name for chip in self.chips.values() for kernel in chip.kernels.values() if kernel.external]
        groups = [name.removesuffix("_aic") for name in kernels]
        return sorted({*kernels, *groups, *(self.host.sub_workers if self.host else ())})

    def prepare(self, executables: Mapping[Module, Executable]) -> dict[str, KernelGroups]:
        return {name: KernelGroups(chip, executables) for name, chip in self.chips.items()}

    def start(
        self, devices: Devices, chips: Mapping[str, KernelGroups], entry: str, values: Sequence[ArrayArgument | float]
    ) -> None:
        attached = AttachedArrays(devices.machine.memory)
        arguments: dict[str, TaskTensor | float] = {}
        scalars = []
        for parameter, value in zip(self.entries[entry].parameters, values, strict=True):
            if not isinstance(value, ArrayArgument):
                arguments[parameter.key] = value
                # PyPTO passes every narrower float as a float.
                element = F32 if parameter.element.is_float else parameter.element
                scalars.append(to_bits(value, element))
                continue
            uploaded = bool(self.host) or parameter.direction != "Out"
            buffer = attached.buffer(value.data, parameter.name, HOST if self.host else 0, uploaded)
            arguments[parameter.key] = TaskTensor(buffer, parameter.element, value.shape)
        if self.host:
            HostRun(self.host, chips, devices).start(arguments)
            return

        def run() -> Actor:
            yield from chips[entry].run(
                devices, 0, [t for t in arguments.values() if isinstance(t, TaskTensor)], scalars
            )

        devices.spawn(run())
