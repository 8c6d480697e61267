"""What all the cores of one run share."""

from __future__ import annotations

from collections.abc import Callable
from itertools import count
from typing import NamedTuple

from ptolab.engine import ReferenceEngine
from ptolab.engine.memory import GlobalMemory
from ptolab.findings import Problem
from ptolab.limits import Limits
from ptolab.target import Target
from ptolab.trace import Trace
from ptolab.trace.faults import core_fact


class Intermediate(NamedTuple):
    """A tensor that an orchestration allocated."""

    name: str
    device: int
    address: int
    element: str
    shape: tuple[int, ...]


class MachineState:
    def __init__(
        self,
        target: Target,
        devices: int,
        limits: Limits,
        memory: GlobalMemory,
        engine: type[ReferenceEngine],
        output: Callable[[str], None] | None,
    ) -> None:
        limits.admit("devices", devices)
        self.target = target
        self.devices = devices
        self.limits = limits
        self.memory = memory
        self.engine = engine
        self.silent = output is None  # it runs a second time only to compare, so it shows the user nothing
        self.output = output or (lambda text: None)  # takes what kernels print
        self.clock = count(1)  # gives signals, received events and the starts of cores an order
        self.issue_past_waits = False  # no core can move unless one issues past a wait that it is stalled on
        self.overflowed = False  # a full counter has been reported; the run goes on as if it had room
        self.intermediates: list[Intermediate] | None = None  # a list asks the runtime to list them, and to free none
        self._problems: dict[object, tuple[Problem, int]] = {}

    @property
    def problems(self) -> list[Problem]:
        return [problem.replace(count=times) for problem, times in self._problems.values()]

    def report(self, problem: Problem, trace: Trace | None = None) -> None:
        """Problems of one type at the same places count as one, and the first stands for all."""
        key = type(problem), problem.kind, problem.severity, tuple(map(str, problem.places)) or problem
        if key in self._problems:
            problem, times = self._problems[key]
        else:
            times = 0
            if trace:
                problem = problem.replace(first_on=(core_fact(trace.task, trace.core), self.devices))
        self._problems[key] = problem, times + 1
