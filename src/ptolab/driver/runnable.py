"""What the driver needs of a program in order to run it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Protocol

from ptolab.driver.options import Options
from ptolab.host import relaxed_gc
from ptolab.inputs.parameters import Parameter
from ptolab.ir import Module
from ptolab.target import Target

if TYPE_CHECKING:
    from ptolab.device import Machine
    from ptolab.findings import Problem
    from ptolab.inputs.assumptions import Assumption
    from ptolab.report import Report


class ArgumentSearch(Protocol):
    """Chooses the arguments that a caller has left out."""

    def check(self) -> Report:
        """For all their values."""

    def run_once(self) -> tuple[Report, list[Any]]:
        """On typical values. It also gives the arguments as the run left them."""

    def arguments(self) -> list[Any]:
        """Those typical values, before any run."""


class Runnable(ABC):
    language = "ir"  # in whose terms findings give advice
    has_path = True  # a command line can name it
    has_blocks = True  # it is one launch, whose number of blocks the caller gives
    has_one_level = False  # a build compiles each module at one `--pto-level`, so tiles all have an address or none has

    def __init__(self, target: Target) -> None:
        self.target = target
        self.memo: dict[Any, Any] = {}  # what the checker has learned about each control path
        self._refused: dict[Module, Problem | None] = {}  # copies of the program share it, like `memo`

    @relaxed_gc()
    def execute(self, args: Sequence[Any], options: Options) -> Report:
        """One run, which raises nothing for its verdict."""
        from ptolab.driver.run import execute
        from ptolab.driver.values import ArgumentArrays
        from ptolab.inputs.assumptions import broken
        from ptolab.report.wording import LANGUAGES

        if options.watch:
            options.watch.require_ops(self.modules())
        start, results = self.bind_arguments(args, options), ArgumentArrays(self.parameters(options), args)
        stated = self.assumptions(options)
        unmet = broken(stated, self.parameters(options), args, options.blocks, options.devices) if stated else []
        known = [*unmet, *self.refusals()]
        return execute(self.target, options, start, results, self.memo, LANGUAGES[self.language], known)

    def refusals(self) -> list[Problem]:
        """What `compile` would refuse: the first fault of each module."""
        from ptolab.driver.refusals import refusal

        for module in self.modules():
            if module not in self._refused:
                self._refused[module] = refusal(module, self.target, self.has_one_level)
        return [problem for problem in self._refused.values() if problem]

    @abstractmethod
    def modules(self) -> Sequence[Module]: ...

    @abstractmethod
    def parameters(self, options: Options) -> Sequence[Parameter]: ...

    @abstractmethod
    def bind_arguments(self, args: Sequence[Any], options: Options) -> Callable[[Machine], None]:
        """Checks the arguments, and gives the call that puts them and the work on a machine."""

    @abstractmethod
    def search(self, args: Sequence[Any], options: Options) -> ArgumentSearch:
        """Over the arguments that are None. There is one for each parameter."""

    @property
    def path(self) -> str:
        """What names it on a command line."""
        return self.modules()[0].source.name

    def assumptions(self, options: Options) -> Sequence[Assumption]:
        """The preconditions that the caller and the source state."""
        from ptolab.inputs.assumptions import Assumption

        return list(map(Assumption, options.assume))

    def cases(self, options: Options) -> Sequence[Options]:
        """The runs that a check with no arguments needs to cover all of it."""
        return [options]
