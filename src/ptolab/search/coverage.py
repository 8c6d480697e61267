"""Which ops a run reached, so that a clean verdict is not overstated."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ptolab.ir import Function, Inst, Module
from ptolab.ops import OPS
from ptolab.trace import BufferInfo, Site, Task, Trace
from ptolab.traits import Trait


class Coverage:
    """An observer."""

    def __init__(self) -> None:
        self.sites: set[Site] = set()

    def task_started(self, task: Task) -> None:
        pass

    def block_ended(self, traces: Sequence[Trace], buffers: Mapping[int, BufferInfo]) -> None:
        for trace in traces:
            self.sites.add(trace.function)
            self.sites.update(trace.table[number].site for number in set(trace.steps))

    def missed(self, modules: Sequence[Module]) -> list[Inst]:
        """The ops that touch memory or synchronize, and never ran. A function never entered stands for its own."""
        missed: list[Inst] = []
        for function, _ in (pair for module in modules for pair in module.functions()):
            working = [inst for inst in function.walk() if _is_logged(inst)]
            missed += (
                [inst for inst in working if inst not in self.sites]
                if self._entered(function)
                else [function] * bool(working)
            )
        return missed

    def _entered(self, function: Function) -> bool:
        return function in self.sites or any(inst in self.sites for inst in function.walk())


def _is_logged(inst: Inst) -> bool:
    op = OPS.get(inst.name)
    return op is not None and inst.name != "pto.comm.ttest" and (op.pipe is not None or Trait.SYNCHRONIZES in op.traits)
