"""A program that is one `.pto` module."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from ptolab.api.program import Program
from ptolab.driver.options import Options
from ptolab.driver.runnable import ArgumentSearch
from ptolab.host import relaxed_gc
from ptolab.inputs.parameters import Parameter
from ptolab.ir import Module
from ptolab.ops import write_module
from ptolab.target import Target

if TYPE_CHECKING:
    from ptolab.device import Machine
    from ptolab.inputs.assumptions import Assumption
    from ptolab.inputs.bind import Entry


class KernelProgram(Program):
    """The methods import what they need, as compiling and running share little and both must start fast."""

    def __init__(self, module: Module, target: Target) -> None:
        super().__init__(target)
        self.module = module

    def __str__(self) -> str:
        return write_module(self.module)

    def modules(self) -> Sequence[Module]:
        return [self.module]

    @relaxed_gc()
    def compile(
        self, level: int = 2, insert_sync: bool = False, emit: str = "cpp", *, builtin_intrinsics: bool = False
    ) -> str:
        from ptolab.driver.compile import compile_module

        return compile_module(
            self.module,
            self.target,
            level=level,
            insert_sync=insert_sync,
            emit=emit,
            builtin_intrinsics=builtin_intrinsics,
        )

    def entry(self, options: Options) -> Entry:
        from ptolab.inputs.bind import Entry

        return Entry(self.executable(self.module, options), options.entry)

    def parameters(self, options: Options) -> Sequence[Parameter]:
        return self.entry(options).parameters

    def bind_arguments(self, args: Sequence[Any], options: Options) -> Callable[[Machine], None]:
        return self.entry(options).bind_arguments(args, options.blocks, options.devices)

    @cached_property
    def _has_directives(self) -> bool:
        return any("ptolab:" in function.source.text for function, _ in self.module.functions())

    def assumptions(self, options: Options) -> Sequence[Assumption]:
        from ptolab.inputs.assumptions import stated_in

        if not self._has_directives:
            return super().assumptions(options)
        return [*stated_in([kernel.function for kernel in self.entry(options).members]), *super().assumptions(options)]

    def search(self, args: Sequence[Any], options: Options) -> ArgumentSearch:
        from ptolab.search.kernel import KernelSearch
        from ptolab.search.verdict import KernelCheck

        return KernelCheck(KernelSearch(self, self.entry(options._replace(watch=None)), args, options))

    def declared_bytes(self, args: Sequence[Any], options: Options) -> dict[str, int]:
        from ptolab.search.buffers import declared_bytes

        return declared_bytes(self.entry(options), args, options.blocks)

    def cases(self, options: Options) -> Sequence[Options]:
        from ptolab.inputs.entries import candidates

        entries = [] if options.entry else candidates(self.module)
        return [options._replace(entry=entry) for entry in entries] or [options]
