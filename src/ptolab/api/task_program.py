"""What build folders and orchestrations written in Python share: several modules, run as tasks."""

from __future__ import annotations

from collections.abc import Sequence

from ptolab.api.program import Program
from ptolab.device import Machine
from ptolab.diagnostics import InputError
from ptolab.driver.options import Options
from ptolab.ir import Module
from ptolab.jit import Executable
from ptolab.ops import write_module
from ptolab.runtime.devices import Devices
from ptolab.target import Target


class TaskProgram(Program):
    has_blocks = False
    has_one_level = True

    def __init__(self, target: Target, modules: Sequence[Module]) -> None:
        super().__init__(target)
        self._modules = list(modules)

    def modules(self) -> Sequence[Module]:
        return self._modules

    def __str__(self) -> str:
        """One module that holds all the kernels' modules."""
        if len(self._modules) <= 1:
            return "".join(map(write_module, self._modules))
        return write_module(Module.around(self._modules, {}))

    def compile(
        self, level: int = 2, insert_sync: bool = False, emit: str = "cpp", *, builtin_intrinsics: bool = False
    ) -> str:
        """The output for each file of kernels, one after another, each under a comment that names the file."""
        from ptolab.api.kernel_program import KernelProgram

        return "\n".join(
            f"// {module.source.name!r}\n"
            + KernelProgram(module, self.target).compile(
                level, insert_sync, emit, builtin_intrinsics=builtin_intrinsics
            )
            for module in self._modules
        )

    def devices(self, machine: Machine, options: Options) -> Devices:
        return Devices(machine, options.check, options.stand_ins)

    def executables(self, options: Options) -> dict[Module, Executable]:
        if options.blocks != 1:
            raise InputError("`blocks` does not apply here: the orchestration sets it for each task")
        return {module: self.executable(module, options) for module in self._modules}
