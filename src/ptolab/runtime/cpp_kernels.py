"""Kernels of a task that are written in C++, for simpler's `kernel_entry`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from ptolab.diagnostics import Source
from ptolab.jit import CompiledKernel, Executable
from ptolab.limits import Limits
from ptolab.target import CoreKind, Target


class CppTaskKernel:
    """It is compiled when a task first runs it, since only then is the number of its arguments known."""

    def __init__(self, path: Path, include: Sequence[Path]) -> None:
        self.path = path
        self.include = include
        self._kernels: dict[tuple[str, CoreKind, str, int, int], CompiledKernel] = {}

    def kernel(
        self, name: str, kind: CoreKind, target: Target, tensors: int, scalars: int, limits: Limits
    ) -> CompiledKernel:
        """Raises InputError if there is no clang, or if it refuses the source."""
        from ptolab.cpp.kernel import CppKernels
        from ptolab.cpp.sources import KernelSources
        from ptolab.cpp.task_entry import TaskSignature

        key = name, kind, target.name, tensors, scalars
        if key not in self._kernels:
            sources = KernelSources(Source.read(self.path, limits.file_bytes), self.include, limits.file_bytes)
            module = CppKernels(sources, target, {}, limits).task_module(name, kind, TaskSignature(tensors, scalars))
            self._kernels[key] = Executable(module, target, insert_sync=False).kernel(name)
        return self._kernels[key]
