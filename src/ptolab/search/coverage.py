"""What runs executed, and what that cost."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence

from ptolab.findings import Finding
from ptolab.findings.search import OpsUnreached
from ptolab.ir import Inst, Module
from ptolab.ops.functions import is_working
from ptolab.trace import BufferInfo, Command, Site, Task, Trace
from ptolab.trace import commands as c

_WORK_PER_CORE = 50
_WORK_PER_COMMAND = 60  # for building it, the first time
BYTES_PER_WORK = 8192  # of tiles that are computed on


def identity(finding: Finding) -> Hashable:
    """What two runs' findings share if they are the same fault."""
    places = finding.problem.places[:2] if finding.problem else ()
    return finding.code, finding.kind, frozenset(map(str, places)) or finding.message


class OverBudget(Exception):
    """Ends a run that has done more work than it was allowed."""


class Coverage:
    """An observer of one run. `known` holds the commands of all the runs so far."""

    def __init__(self, known: dict[Command, None], allowed: float = float("inf")) -> None:
        self.sites: set[Site] = set()
        self.work = 0
        self.arithmetic = 0  # the further work that the run takes if tiles are computed
        self._known = known
        self._allowed = allowed

    def task_started(self, task: Task) -> None:
        pass

    def block_ended(self, traces: Sequence[Trace], buffers: Mapping[int, BufferInfo]) -> None:
        for trace in traces:
            self.sites.add(trace.function)
            self.work += _WORK_PER_CORE + len(trace.steps)
            for number, count in Counter(trace.steps).items():
                command = trace.table[number]
                size = 1 + command.issues if isinstance(command, c.Scope) else 1
                if command not in self._known:
                    self._known[command] = None
                    self.work += size * _WORK_PER_COMMAND
                self.sites.add(command.site)
                if isinstance(command, c.Scope):
                    self.sites |= command.sites
                    self.work += count * size
                elements = sum(access.shape[0] * access.shape[1] for access in command.local)
                self.arithmetic += count * (2 + 4 * elements // BYTES_PER_WORK) if command.local else 0
        if self.work > self._allowed:
            raise OverBudget


def is_logged(inst: Inst) -> bool:
    """Whether it is an op that a trace shows whenever it runs. A test of a signal that fails leaves no mark."""
    return is_working(inst) and not (inst.results and inst.attrs.get("cmp"))


def never_ran(modules: Iterable[Module], sites: set[Site]) -> list[Inst]:
    """The ops that touch memory or synchronize, and never ran. A function never entered stands for its own."""
    missed: list[Inst] = []
    for function, _ in (pair for module in modules for pair in module.functions()):
        working = list(filter(is_logged, function.walk()))
        if function in sites or not sites.isdisjoint(function.walk()):
            missed += [inst for inst in working if inst not in sites]
        elif working:
            missed.append(function)
    return missed


def ops_unreached(insts: Sequence[Inst]) -> OpsUnreached:
    return OpsUnreached(kind="unsupported", severity="warning", places=(insts[0].location,), ops=len(insts))


def by_site(commands: Iterable[Command]) -> dict[Site, list[Command]]:
    found: dict[Site, list[Command]] = {}
    for command in commands:
        if not isinstance(command, c.LoopStart | c.Iteration):
            found.setdefault(command.site, []).append(command)
    return found
