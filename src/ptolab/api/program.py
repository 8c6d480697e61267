"""What a loaded kernel file and a loaded build folder have in common."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Unpack

from ptolab.api.options import Keywords, Options
from ptolab.diagnostics import InputError
from ptolab.ir import Module
from ptolab.target import Target

if TYPE_CHECKING:
    from ptolab.machine import Machine
    from ptolab.report import Report


class Parameter(NamedTuple):
    name: str
    element: str  # a name of `ir.types.Scalar`
    is_array: bool
    optional: bool = False


class MadeUp(NamedTuple):
    arguments: list[Any]
    assumed: list[str]  # a line for the user about each thing that was made up
    guessed: frozenset[str] = frozenset()  # the names of the parameters whose value, or size, is a guess


class Program(ABC):
    """Made by `ptolab.load`. It keeps its translated code, so later runs are faster, and threads may share it."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.memo: dict[Any, Any] = {}  # what the checker has learned about each control path

    def run(self, *args: Any, **keywords: Unpack[Keywords]) -> Report:
        """Runs it on `args`, whose arrays are updated in place. The keywords are the fields of `Options`.

        It goes on as far as it can, then raises KernelError if the verdict is error or incomplete.
        """
        from ptolab.report import KernelError

        report = self.attempt(args, Options.of(keywords))
        if report.verdict in ("error", "incomplete"):
            raise KernelError(report)
        return report

    def check(self, *args: Any, **keywords: Unpack[Keywords]) -> Report:
        """Like `run`, but it changes no argument, makes up those that are left out or None, and only reports."""
        return self.improvise(args, Options.of(keywords))[0]

    def attempt(self, args: Sequence[Any], options: Options) -> Report:
        """`run`, without raising for a verdict."""
        from ptolab.api.running import execute

        return execute(self.target, options, self.starter(args, options), self.memo)

    def improvise(self, args: Sequence[Any], options: Options) -> tuple[Report, list[Any]]:
        """`check`, which also gives the arguments as the run left them."""
        from ptolab.api.improvising import improvise

        return improvise(self, args, options)

    @abstractmethod
    def compile(
        self, level: int = 2, insert_sync: bool = False, emit: str = "cpp", *, builtin_intrinsics: bool = False
    ) -> str:
        """C++ for pto-isa, or with `emit` "ir" or "vpto" the IR after the passes. The options are ptoas's."""

    @abstractmethod
    def modules(self) -> Sequence[Module]: ...

    @abstractmethod
    def parameters(self, options: Options) -> Sequence[Parameter]: ...

    @abstractmethod
    def starter(self, args: Sequence[Any], options: Options) -> Callable[[Machine], None]:
        """Checks the arguments, and gives the call that puts them and the work on a machine."""

    @abstractmethod
    def make_up(self, args: Sequence[Any], options: Options) -> MadeUp:
        """Fills in the arguments that are None. There is one for each parameter."""

    def refuse_short_arrays(self, report: Report, args: Sequence[Any], options: Options) -> None:
        """Past its own views of an array the kernel is at fault, and within them the array, which raises InputError."""
        declared = self.declared_bytes(args, options) if report.overrun else {}
        for name, needed in report.overrun.items():
            if needed <= declared.get(name, 0):
                raise InputError(f"the array {name} is too short; the kernel's views of it span {declared[name]} bytes")

    def declared_bytes(self, args: Sequence[Any], options: Options) -> dict[str, int]:
        """How far the views of known shape reach into each array that is given, by the parameter's name."""
        return {}

    def cases(self, options: Options) -> Sequence[Options]:
        """The runs that a check with no arguments needs to cover all of it."""
        return [options]
