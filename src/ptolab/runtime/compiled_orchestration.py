"""An orchestration that may use all of C++. It is compiled and lifted as a kernel is, but runs on no core."""

from __future__ import annotations

from collections import deque
from collections.abc import Mapping, Sequence
from pathlib import Path
from traceback import walk_tb
from types import SimpleNamespace
from typing import Any, cast

from ptolab.device.core import Routine
from ptolab.device.scheduler import Actor
from ptolab.diagnostics import Location, Source
from ptolab.jit import Executable
from ptolab.limits import Limits
from ptolab.runtime.cpp_api import OrchestrationApi
from ptolab.runtime.elements import DATA_TYPES
from ptolab.runtime.faults import RuntimeFault
from ptolab.runtime.kernel_group import KernelGroup
from ptolab.runtime.orchestrator import Orchestrator
from ptolab.runtime.requests import COMPARISONS
from ptolab.runtime.tensors import TaskTensor
from ptolab.target import Target
from ptolab.trace.faults import Halt, site_in


class _HostCore:
    """As much of a core as scalar code uses. It keeps no trace."""

    calls = queue = flags = table = None

    def __init__(self, orchestrator: Orchestrator, api: OrchestrationApi) -> None:
        discarded = deque[Any](maxlen=0)
        self.trace = SimpleNamespace(steps=discarded, addresses=discarded, loops=discarded)
        self.state = SimpleNamespace(output=lambda line: None)
        self.spend = orchestrator.spend
        self.ask_runtime = api.answer

    def loop(self, number: int, lower: int, upper: int, step: int, cost: int) -> range:
        self.spend(cost * max(0, -((lower - upper) // step)))
        return range(lower, upper, step)


class CompiledOrchestration:
    def __init__(self, source: Source, entry: str, include: Sequence[Path]) -> None:
        self.source = source
        self.entry = entry
        self.include = include
        self.kernel_ids: dict[int, Location] = {}  # none is known before a run
        self._routines: dict[str, Routine] = {}

    def _routine(self, target: Target, limits: Limits) -> Routine:
        from ptolab.cpp.kernel import CppKernels
        from ptolab.cpp.sources import KernelSources

        if target.name not in self._routines:
            sources = KernelSources(self.source, self.include, limits.file_bytes)
            enums = {"PTOLAB_DATA_TYPES": ",".join(DATA_TYPES), "PTOLAB_COMPARISONS": ",".join(COMPARISONS)}
            module = CppKernels(sources, target, enums, limits).orchestration_module(self.entry)
            kernel = Executable(module, target, insert_sync=False).kernel(self.entry)
            self._routines[target.name] = kernel.routine("vector")
        return self._routines[target.name]

    def run(
        self,
        orchestrator: Orchestrator,
        groups: Mapping[tuple[int, int, int], KernelGroup],
        tensors: Sequence[TaskTensor],
        scalars: Sequence[int],
    ) -> Actor:
        routine = self._routine(orchestrator.target, orchestrator.machine.limits)
        core = _HostCore(orchestrator, OrchestrationApi(orchestrator, groups, tensors, scalars))
        try:
            yield from cast(Actor, routine(core))
        except RuntimeFault as fault:
            _fail(orchestrator, fault, fault)
        except Halt as halt:
            _fail(orchestrator, RuntimeFault(halt.kind, str(halt), help=halt.help), halt)
        except ZeroDivisionError as error:
            if any(frame.f_code is OrchestrationApi.answer.__code__ for frame, _ in walk_tb(error.__traceback__)):
                raise  # from a stand-in
            _fail(orchestrator, RuntimeFault("invalid", "the orchestration divides by zero"), error)


def _fail(orchestrator: Orchestrator, fault: RuntimeFault, error: BaseException) -> None:
    """Reports a fault at the line that raised the error."""
    site = site_in(error.__traceback__)
    orchestrator.fail(fault, site.location if site else None)
