"""The program of one device: an orchestration and its kernels."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Generator, Mapping, Sequence
from functools import cached_property
from pathlib import Path

from ptolab.device import Until
from ptolab.diagnostics import InputError, Source
from ptolab.findings import Problem
from ptolab.ir import Module
from ptolab.jit import CompiledKernel, Executable
from ptolab.ops import read_module
from ptolab.ops.functions import declared_kind
from ptolab.runtime.cpp_kernels import CppTaskKernel
from ptolab.runtime.devices import Devices
from ptolab.runtime.faults import RuntimeFault
from ptolab.runtime.kernel_group import External, KernelGroup
from ptolab.runtime.orchestrator import Orchestrator
from ptolab.runtime.pypto.config import KernelEntry, read_config
from ptolab.runtime.pypto.miscompiles import dropped_slices
from ptolab.runtime.pypto.orchestration import ENTRY, CppOrchestration
from ptolab.runtime.tensors import TaskTensor, TensorBuffer
from ptolab.runtime.variants import DEFAULT_VARIANT, variant_named
from ptolab.trace import CUBE, Task

Ids = tuple[int, int, int]

_TEMPLATE_PREFIX = "__builtin_"  # of a collective inside a device program, which the manifest does not mark as external

# A comment that names a task's kernel or group, or else the ids that the next task is submitted with.
_MENTION = re.compile(
    r"// (?:(?:Task \d+|Spmd \w+): (?P<kernel>\w+)|Group (?P<group>\w+):)"
    r"|rt_submit_ai(?P<core>[cv])_task\((?P<id>\d{1,9}),|MixedKernels \w+ = \{(?P<ids>[\w, ]{1,99})\}"
)


class Chip:
    """A folder as read. Every file is parsed here, so that a run meets no bad one."""

    def __init__(self, path: Path) -> None:
        self.path = path
        files = sorted([*path.glob("ptoas/*.pto"), *path.glob("kernels/**/*.pto")])
        self.modules = {file: read_module(Source.read(file)) for file in files}
        self.homes = {name: m for m in self.modules.values() for name, f in m.symbols().items() if f.defined}
        self.directions: list[object] = []
        manifest = path / "kernel_config.py"
        if manifest.exists() or (path / "ptoas").exists():
            config = read_config(manifest)
            entry, runtime, external = config.entry, config.runtime, config.external
            source = Source.read(
                path / external.external if external else path / "orchestration" / config.orchestration
            )
            self.kernels = config.kernels
            self.directions = config.directions
        else:
            source, entry, runtime, external = Source.read(self._only_orchestration()), ENTRY, None, None
            self.kernels = self._kernels_from_comments(source)
        self.variant = variant_named(runtime or DEFAULT_VARIANT, str(manifest))
        self.name = Path(source.name).stem
        self.orchestration: CompiledOrchestration | CppOrchestration
        if external:
            from ptolab.runtime.compiled_orchestration import CompiledOrchestration

            self.orchestration = CompiledOrchestration(source, entry, [path / folder for folder in external.include])
        else:
            self.orchestration = CppOrchestration(source, entry)
        for id, kernel in self.kernels.items():
            if kernel.name.startswith(_TEMPLATE_PREFIX) and kernel.name not in self.homes:
                self.kernels[id] = kernel._replace(external="a C++ template of PyPTO's")
        for id, location in self.orchestration.kernel_ids.items():
            if id not in self.kernels:
                raise InputError(f"the folder has no kernel with the id {id}", location)
        for kernel in self.kernels.values():
            if not kernel.external and kernel.name not in self.homes:
                raise InputError(f"no .pto file in {path / 'ptoas'} defines the kernel {kernel.name}", kernel.location)

    @cached_property
    def miscompiles(self) -> list[Problem]:
        return [problem for module in self.modules.values() for problem in dropped_slices(module)]

    def _only_orchestration(self) -> Path:
        files = sorted(self.path.glob("orchestration/*.cpp"))
        if len(files) != 1:
            found = f"{len(files)} .cpp files in orchestration/ instead of one"
            raise InputError(f"{self.path / 'kernel_config.py'} is missing, and there are {found}")
        return files[0]

    def _kernels_from_comments(self, source: Source) -> dict[int, KernelEntry]:
        """Without ptoas, PyPTO writes no manifest. The comment before each task says what its ids stand for."""
        kernels, comment = {}, None
        for match in _MENTION.finditer(source.text):
            if match["kernel"] or match["group"]:
                comment = match
            elif comment:
                if match["ids"]:
                    ids = match["ids"].split(",")
                else:
                    ids = [match["id"]] if match["core"] == "c" else ["", match["id"]]
                for slot, id in enumerate(map(str.strip, ids)):
                    if id.isdecimal():
                        name = comment["kernel"] or self._member(comment["group"], slot)
                        # PyPTO writes the IR of every kernel that has any.
                        external = "" if name in self.homes else "C++ outside the folder"
                        kernels[int(id)] = KernelEntry(name, external, source.locate(comment.start()))
        return kernels

    def _member(self, group: str, slot: int) -> str:
        kind = "cube" if slot == CUBE else "vector"
        module = self.modules.get(self.path / "kernels" / f"{group}.pto")
        for function, attrs in module.functions() if module else ():
            if function.defined and declared_kind(attrs) == kind:
                return function.symbol
        return f"{group}_ai{kind[0]}"


class KernelGroups(dict[Ids, KernelGroup]):
    """A chip's kernels made ready to run, by the ids of a task's three slots."""

    def __init__(self, chip: Chip, executables: Mapping[Module, Executable]) -> None:
        self.chip = chip
        self.executables = executables

    def __missing__(self, ids: Ids) -> KernelGroup:
        if ids == (-1, -1, -1):
            raise RuntimeFault("invalid", "the task names no kernel")
        return self.setdefault(ids, KernelGroup([None if id == -1 else self._member(id) for id in ids]))

    def _member(self, id: int) -> CompiledKernel | External:
        if id not in self.chip.kernels:
            raise RuntimeFault("invalid", f"the folder has no kernel with the id {id}")
        name, external, _, include = self.chip.kernels[id]
        if not external:
            return self.executables[self.chip.homes[name]].kernel(name)
        path, folders = self.chip.path / external, [self.chip.path / folder for folder in include]
        return External(name, external, CppTaskKernel(path, folders) if os.path.isfile(path) else None)

    def run(
        self,
        devices: Devices,
        device: int,
        tensors: Sequence[TaskTensor],
        scalars: Sequence[int],
        after: Sequence[Task] = (),
        resident: Collection[TensorBuffer] = (),
    ) -> Generator[Until, None, Task]:
        """Runs the whole program, and returns a task that follows all of it. `resident` buffers are not copied."""
        directions = list(zip(tensors, self.chip.directions, strict=False))
        kept = {*resident, *(tensor.buffer for tensor, direction in directions if direction != "OUT")}
        outputs = [devices.outputs.follow(t) for t, _ in directions if devices.checks and t.buffer not in kept]
        for problem in self.chip.miscompiles:
            devices.machine.report(problem)
        orchestrator = Orchestrator(devices, device, self.chip.variant, self.chip.name, after)
        yield from self.chip.orchestration.run(orchestrator, self, tensors, scalars)
        yield from orchestrator.finish()
        for output in outputs:
            if not devices.has_failed and (unwritten := output.problem()):
                devices.machine.report(unwritten)
        return orchestrator.end
