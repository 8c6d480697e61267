"""A PyPTO build folder, launched with the objects that PyPTO's runtime passes around."""

from __future__ import annotations

import ctypes
import re
from collections.abc import Callable, Mapping
from functools import cache, partial
from pathlib import Path
from typing import Any

from ptolab.findings import Finding
from ptolab.inputs.arguments import numpy_view
from ptolab.numerics.plan import Array
from ptolab.runtime.pypto.chip import Chip
from ptolab.runtime.pypto.config import read_meta
from ptolab.runtime.pypto.distributed import HostProgram
from ptolab.runtime.pypto.host import KeptWindows
from ptolab.scripts.pypto_terms import PyPTOTerms
from ptolab.scripts.session import ScriptSession
from ptolab.scripts.simpler.programs import DispatchedProgram, HostValue, target_of
from ptolab.scripts.simpler.tensors import SimplerTaskArgs, SimplerTensor, data_type_of, host_tensor, mapped_arguments


class Build:
    """The folder of one device program, or of a host program and its device programs."""

    def __init__(self, folder: Path, session: ScriptSession) -> None:
        self._folder = folder
        self._session = session
        self._name = re.sub(r"_\d{8}_\d{6}.*", "", folder.name)
        self._names: list[str] = []
        if (folder / "kernel_config.py").exists():
            self._chips = {self._name: Chip(folder)}
            if (folder / "compiled_meta.json").exists():
                parameters = read_meta(folder / "compiled_meta.json").parameters
                self._names = [p.name for p in parameters if p.shape is not None]
            self._host = None
        else:
            self._host = HostProgram(folder)
            levels = sorted(folder.glob("next_levels/*/"))
            self._chips = {level.name: Chip(level) for level in levels if level.name not in self._host.builtins}
        self._programs: dict[str, DispatchedProgram] = {}

    def _program(self, platform: str) -> DispatchedProgram:
        if platform not in self._programs:
            self._programs[platform] = DispatchedProgram(target_of(platform), self._chips)
        return self._programs[platform]

    def _launch(self, call: DispatchedProgram, **options: Any) -> None:
        terms = cache(lambda: PyPTOTerms(call.first_run))

        def reword(finding: Finding) -> Finding:
            return terms().reword(finding)

        self._session.launch(self._name, call, call.arrays, folder=self._folder, reword=reword, **options)
        terms.cache_clear()
        call.release()

    def run_chip(self, platform: str, arguments: SimplerTaskArgs) -> None:
        self._launch(self._program(platform).on_one_device(arguments, self._names))

    def run_host(
        self,
        tensors: Mapping[str, Any],
        devices: int,
        callbacks: Mapping[str, Callable[[Any], object]],
        windows: KeptWindows | None,
    ) -> None:
        assert self._host
        arch = read_meta(self._folder / "distributed_meta.json").arch
        values = {name: _host_value(value) for name, value in tensors.items()}
        stand_ins = {name: partial(_call_back, callback) for name, callback in callbacks.items()}
        call = self._program(arch).under_host(self._host, values, windows)
        self._launch(call, devices=devices, stand_ins=stand_ins)


def _call_back(callback: Callable[[Any], object], *arrays: Array) -> None:
    callback(mapped_arguments(arrays))


def _resident(tensor: Any) -> SimplerTensor:
    resident: SimplerTensor = tensor.buffer.tensor(tensor.shape, data_type_of(tensor.dtype))
    return resident


def _host_value(value: Any) -> HostValue:
    """From a number, a torch tensor, a `DeviceTensor` or a `StackedDeviceTensor`."""
    if isinstance(value, int | float | SimplerTensor):
        return value
    if isinstance(value, ctypes._SimpleCData):
        number: float = value.value
        return number
    if hasattr(value, "shards"):
        return list(map(_resident, value.shards))
    if hasattr(value, "buffer"):
        return _resident(value)
    return host_tensor(value) if value.ndim else numpy_view(value).item()
