"""A program that is a PyPTO build folder."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from ptolab.api.kernel_program import KernelProgram
from ptolab.api.program import Program
from ptolab.api.task_program import TaskProgram
from ptolab.device import Machine
from ptolab.diagnostics import InputError
from ptolab.driver.options import Options
from ptolab.driver.runnable import ArgumentSearch, Runnable
from ptolab.inputs.arguments import as_array, as_scalar
from ptolab.inputs.bind import Entry
from ptolab.inputs.parameters import Parameter
from ptolab.report import Report
from ptolab.report.wording.phrases import plural
from ptolab.runtime.pypto import config
from ptolab.runtime.pypto.chip import KernelGroups
from ptolab.runtime.pypto.folder import ArrayArgument, Folder
from ptolab.target import TARGETS, Target


def load_folder(path: Path, arch: str | None) -> Program:
    folder = Folder(path)
    return FolderProgram(folder, TARGETS[arch or folder.arch])


def _checked(parameter: config.EntryParameter, value: Any) -> ArrayArgument | float:
    name, element, shape = parameter.name, parameter.element.name, parameter.shape
    if shape is None:
        return as_scalar(value, name, element)
    array = as_array(value, name, element)
    if not parameter.accepts(array.shape):
        raise InputError(f"{name} must have shape {config.spell_shape(shape)}, not {config.spell_shape(array.shape)}")
    return ArrayArgument(array, array.shape)


class FolderProgram(TaskProgram):
    def __init__(self, folder: Folder, target: Target) -> None:
        super().__init__(target, list(folder.modules.values()))
        self.folder = folder
        self._chips: dict[str, KernelGroups] = {}

    def _entry(self, options: Options) -> str:
        return self.folder.entry(options.entry if isinstance(options.entry, str | None) else ", ".join(options.entry))

    def _meta(self, options: Options) -> config.Meta:
        return self.folder.entries[self._entry(options)]

    def _settled(self, options: Options) -> Options:
        """PyPTO always compiles with `--enable-insert-sync`, and the folder says how many devices it needs."""
        devices = self._meta(options).devices
        if options.devices not in (1, devices):
            raise InputError(f"{self.folder.path} was built for {plural(devices, 'device')}, not {options.devices}")
        return options._replace(devices=devices, insert_sync=True)

    def execute(self, args: Sequence[Any], options: Options) -> Report:
        return super().execute(args, self._settled(options))

    @property
    def path(self) -> str:
        return str(self.folder.path)

    def cases(self, options: Options) -> Sequence[Options]:
        return [options] if options.entry else [options._replace(entry=(name,)) for name in self.folder.entries]

    def parameters(self, options: Options) -> Sequence[Parameter]:
        return [Parameter(p.name, p.element.name, p.shape is not None) for p in self._meta(options).parameters]

    def bind_arguments(self, args: Sequence[Any], options: Options) -> Callable[[Machine], None]:
        options = self._settled(options)
        entry, parameters = self._entry(options), self._meta(options).parameters
        if len(args) != len(parameters):
            names = ", ".join(parameter.name for parameter in parameters)
            raise InputError(f"{self.folder.path} takes {len(parameters)} arguments ({names}), not {len(args)}")
        if options.stand_ins and (unknown := options.stand_ins.keys() - self.folder.replaceable()):
            known = ", ".join(self.folder.replaceable()) or "none"
            raise InputError(f"no C++ kernel or sub-worker is called {min(unknown)}; {self.folder.path} has {known}")
        return self._start(entry, list(map(_checked, parameters, args)), options)

    def start_on_shapes(
        self, args: Sequence[Any], shapes: Sequence[Sequence[int]], options: Options
    ) -> Callable[[Machine], None]:
        values = map(_checked, self._meta(options).parameters, args)
        shaped = [
            ArrayArgument(value.data, tuple(shape)) if isinstance(value, ArrayArgument) else value
            for value, shape in zip(values, shapes, strict=True)
        ]
        return self._start(self._entry(options), shaped, options)

    def _start(
        self, entry: str, values: Sequence[ArrayArgument | float], options: Options
    ) -> Callable[[Machine], None]:
        executables = self.executables(options)
        if options.watch:
            chips = self.folder.prepare(executables)
        else:
            chips = self._chips = self._chips or self.folder.prepare(executables)
        return lambda machine: self.folder.start(self.devices(machine, options), chips, entry, values)

    def search(self, args: Sequence[Any], options: Options) -> ArgumentSearch:
        from ptolab.search.folder import FolderSearch

        return FolderSearch(self, self, self._meta(options).parameters, args, self._settled(options))

    def kernels(self, options: Options) -> Sequence[tuple[Runnable, Entry, Options]]:
        programs = [KernelProgram(module, self.target) for module in self.modules()]
        return [(program, program.entry(case), case) for program in programs for case in program.cases(options)]
