"""A program that is a C++ file. Each entry is compiled and lifted when it is first asked for."""

from __future__ import annotations

import os
import re
import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ptolab.api.kernel_program import KernelProgram
from ptolab.api.program import Program
from ptolab.cpp.kernel import CppKernels
from ptolab.cpp.sources import KernelSources
from ptolab.diagnostics import InputError, Source
from ptolab.driver.options import Options
from ptolab.driver.runnable import ArgumentSearch
from ptolab.host import relaxed_gc
from ptolab.inputs.arguments import numpy_view
from ptolab.inputs.parameters import Parameter
from ptolab.ir import Module
from ptolab.limits import Limits
from ptolab.ops.lifted import DESCRIPTOR_FIELDS, DescriptorField
from ptolab.ops.views import dense_strides
from ptolab.target import Target

if TYPE_CHECKING:
    from ptolab.device import Machine
    from ptolab.findings import Problem
    from ptolab.report import Report


class _LiftedProgram(KernelProgram):
    language = "cpp"

    def refusals(self) -> list[Problem]:
        """C++ does not go through the verifier."""
        return []

    def cases(self, options: Options) -> Sequence[Options]:
        return [options] if options.entry else [options._replace(entry=(name,)) for name in self.module.symbols()]


class CppProgram(Program):
    language = "cpp"

    def __init__(self, kernels: CppKernels) -> None:
        super().__init__(kernels.target)
        self.kernels = kernels
        self._lock = threading.Lock()
        self._programs: dict[tuple[tuple[str, ...], str | None, bool], _LiftedProgram] = {}

    def __str__(self) -> str:
        return str(self.select(Options(), may_be_all=True)[0])

    @relaxed_gc()
    def select(self, options: Options, may_be_all: bool = False) -> tuple[KernelProgram, Options]:
        """The lifted program for the entry and the cores of `options`, and the options with which to run it."""
        if options.insert_sync:
            raise InputError(f"{self.kernels.name}: nothing inserts sync into C++, so insert_sync does not apply")
        given = (options.entry,) if isinstance(options.entry, str) else tuple(options.entry or ())
        with self._lock:
            entries = given or tuple(self.kernels.entries)
            if not entries:
                raise InputError(f"{self.kernels.name} has no kernel to run; name a template's instance as the entry")
            if len(entries) > 1 and not given and not may_be_all:
                raise InputError(
                    f"{self.kernels.name}: pass --entry (entry=) to choose an entry from: {'; '.join(entries)}"
                )
            key = entries, options.cores, len(given) > 1
            if key not in self._programs:
                self._programs[key] = _LiftedProgram(self.kernels.module(*key), self.target)
        return self._programs[key], options._replace(entry=entries if given or len(entries) == 1 else None, cores=None)

    def execute(self, args: Sequence[Any], options: Options) -> Report:
        program, options = self.select(options)
        return program.execute(_with_descriptors(program.module, args), options)

    def check_all(self, args: Sequence[Any], options: Options) -> Report:
        program, options = self.select(options, may_be_all=all(arg is None for arg in args))
        return program.check_all(_with_descriptors(program.module, args), options)

    def run_on_copies(self, args: Sequence[Any], options: Options) -> tuple[Report, list[Any]]:
        program, options = self.select(options)
        return program.run_on_copies(_with_descriptors(program.module, args), options)

    def compile(
        self, level: int = 2, insert_sync: bool = False, emit: str = "cpp", *, builtin_intrinsics: bool = False
    ) -> str:
        raise InputError(f"{self.kernels.name} is C++ already; compile takes a .pto file")

    def modules(self) -> Sequence[Module]:
        return [program.module for program in self._programs.values()]

    def parameters(self, options: Options) -> Sequence[Parameter]:
        program, options = self.select(options)
        return program.parameters(options)

    def bind_arguments(self, args: Sequence[Any], options: Options) -> Callable[[Machine], None]:
        program, options = self.select(options)
        return program.bind_arguments(_with_descriptors(program.module, args), options)

    def search(self, args: Sequence[Any], options: Options) -> ArgumentSearch:
        program, options = self.select(options)
        return program.search(args, options)


def _with_descriptors(module: Module, args: Sequence[Any]) -> Sequence[Any]:
    """What a `kernel_entry` reads from a tensor's descriptor comes from the array, unless the caller gives it."""
    function, *_ = module.symbols().values()
    fields = [DescriptorField(*field) for field in function.attrs.get(DESCRIPTOR_FIELDS, ())]
    first = len(function.body.args) - len(fields)
    if not fields or len(args) < first:
        return args
    completed = [*args, *[None] * (first + len(fields) - len(args))]
    for position, field in enumerate(fields, first):
        array = numpy_view(args[field.tensor])
        if completed[position] is None and isinstance(array, np.ndarray):
            completed[position] = field.of(array.shape, dense_strides(array.shape), array.nbytes)
    return completed


def load_cpp(
    source: Source,
    target: Target,
    include: Sequence[str | os.PathLike[str]],
    defines: Mapping[str, object],
    limits: Limits,
) -> CppProgram:
    if isinstance(include, str | os.PathLike):
        raise InputError("include takes a list of folders")
    for folder in include:
        if not os.path.isdir(folder):
            raise InputError(f"{os.fspath(folder)}: there is no such folder to include from")
    values = {name: int(value) if isinstance(value, bool) else value for name, value in defines.items()}
    values |= {name: 1 for name, value in values.items() if value is None}
    for name, value in values.items():
        if not re.fullmatch(r"[A-Za-z_]\w*(\([\w, .]*\))?", str(name), re.ASCII) or re.search(r"[\n\r\0]", str(value)):
            raise InputError(f"cannot define {name!r} as {value!r}: a macro has a name, and a value of one line")
    sources = KernelSources(source, [Path(folder) for folder in include], limits.file_bytes)
    return CppProgram(CppKernels(sources, target, values, limits))
