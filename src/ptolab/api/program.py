"""What a loaded kernel file and a loaded build folder have in common."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Unpack

from ptolab.diagnostics import InputError
from ptolab.driver.options import Keywords, Options
from ptolab.driver.runnable import Runnable
from ptolab.ir import Module
from ptolab.target import Target

if TYPE_CHECKING:
    from ptolab.jit import Executable
    from ptolab.report import Report


class Program(Runnable):
    """Made by `ptolab.load`. It keeps its translated code, so later runs are faster, and threads may share it."""

    def __init__(self, target: Target) -> None:
        super().__init__(target)
        self._executables: dict[tuple[Module, bool], Executable] = {}

    def executable(self, module: Module, options: Options) -> Executable:
        """Kept from run to run, unless it has a hook built in."""
        from ptolab.jit import Executable

        auto_sync = bool(options.insert_sync)
        if options.watch:
            return Executable(module, self.target, insert_sync=auto_sync, watch=options.watch)
        if (module, auto_sync) not in self._executables:
            self._executables.setdefault((module, auto_sync), Executable(module, self.target, insert_sync=auto_sync))
        return self._executables[module, auto_sync]

    def run(self, *args: Any, **keywords: Unpack[Keywords]) -> Report:
        """Runs it on `args`, whose arrays are updated in place. The keywords are the fields of `Options`.

        It goes on as far as it can, then raises KernelError if the verdict is error or incomplete, or if the
        values are not those of `expect`.
        """
        from ptolab.report import KernelError

        report = self.execute(args, Options.of(keywords))
        if not report.passed or report.mismatches:
            raise KernelError(report)
        return report

    def check(self, *args: Any, **keywords: Unpack[Keywords]) -> Report:
        """Looks for faults over all values of the arguments that are left out or None, and only reports.

        It changes no argument. If some are left out and `blocks` is too, it also tries numbers of blocks.
        """
        return self.check_all(args, Options.for_check(keywords))

    def check_all(self, args: Sequence[Any], options: Options) -> Report:
        from ptolab.search.check import check

        return check(self, args, options)

    def run_on_copies(self, args: Sequence[Any], options: Options) -> tuple[Report, list[Any]]:
        """One run, with typical values for missing arguments. It also gives the arguments as the run left them."""
        from ptolab.search.check import run_on_copies

        return run_on_copies(self, args, options)

    @abstractmethod
    def compile(
        self, level: int = 2, insert_sync: bool = False, emit: str = "cpp", *, builtin_intrinsics: bool = False
    ) -> str:
        """C++ for pto-isa, or with `emit` "ir" or "vpto" the IR after the passes. The options are ptoas's."""

    def refuse_short_arrays(self, report: Report, args: Sequence[Any], options: Options) -> None:
        """Past its own views of an array the kernel is at fault, and within them the array, which raises InputError."""
        declared = self.declared_bytes(args, options) if report.overrun else {}
        for name, needed in report.overrun.items():
            if needed <= declared.get(name, 0):
                raise InputError(f"the array {name} is too short; the kernel's views of it span {declared[name]} bytes")

    def declared_bytes(self, args: Sequence[Any], options: Options) -> dict[str, int]:
        """How far the views of known shape reach into each array that is given, by the parameter's name."""
        return {}
