"""Adds the flags and barriers that order a function's conflicting accesses. `solver` says how they are chosen."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator

from ptolab.ir import UNIT, Function, Inst, Module
from ptolab.ops import OPS
from ptolab.ops.functions import declared_kind, is_section, kinds_used, syncs_itself
from ptolab.ops.kinds import TAIL_BARRIER, is_full_barrier, make_barrier, make_flag, make_section, wants_flag_tail
from ptolab.ops.rings import find_rings
from ptolab.passes.aliases import MEMORY, Aliases
from ptolab.passes.calls import callee_of, callees_first, calls_in
from ptolab.passes.regions import RegionAnalysis
from ptolab.passes.sync.flag_ids import Addition, additions
from ptolab.passes.sync.solver import InsertionPoint, SyncSolver, Wanted
from ptolab.passes.sync.summary import Callee, FunctionSummary, SyncNode
from ptolab.target import CoreKind, Pipe, Target

_WORK_WITHOUT_PIPE = ("set_flag", "wait_flag", "async_transfer", "urma_transfer")

SyncPlan = dict[InsertionPoint, list[Inst]]  # what to put at each spot, in order


def insert_sync(module: Module, target: Target) -> None:
    """Synchronizes each function that does not set or wait for flags itself, and ends it by draining the pipes."""
    planner = SyncPlanner(module, target, insert_sync=True)
    for function in callees_first(module):
        if planner.gets_auto_sync(function):
            plan = planner.plan(function)
            # A function that only makes calls, or that others call for its scalar results, leaves nothing in flight.
            if planner.works_itself(function) or function not in planner.in_calls:
                add_tail(function, plan)
            apply_plan(function, plan)


class SyncPlanner:
    """Works out the sync that the functions of a module lack."""

    def __init__(self, module: Module, target: Target, insert_sync: bool) -> None:
        self._insert_sync = insert_sync
        self.in_calls: set[Function] = set()  # callers and callees
        self._target = target
        self._rings = find_rings(module, target)
        self._symbols = module.symbols()
        self._kinds = {function: declared_kind(attrs) for function, attrs in module.functions()}
        self._idle: set[Function] = set()
        self._one_gm: set[Function] = set()  # those that may be given one pointer twice
        self._callers: dict[Function, set[Function]] = {}  # direct or not
        self._regions: dict[Function, RegionAnalysis] = {}
        functions = list(callees_first(module))
        for function in functions:
            callees = (callee_of(call, self._symbols) for call in calls_in(function))
            if not self.works_itself(function) and not any(map(self.works, callees)):
                self._idle.add(function)
        for function in reversed(functions):
            self._follow_calls(function)

    def gets_auto_sync(self, function: Function) -> bool:
        """Whether it is given all its sync, and so will end with its pipes drained."""
        return self._insert_sync and not syncs_itself(function)

    def works(self, function: Function) -> bool:
        """Whether it may leave work on a pipe, or touch what its caller's pipes are using."""
        if not function.defined:
            return any(isinstance(type, MEMORY) for type in function.signature.inputs)
        return function not in self._idle

    def works_itself(self, function: Function) -> bool:
        return any(map(self._is_work, function.walk()))

    def plan(
        self, function: Function, wanted: Wanted | None = None, drains: bool = True, flags: bool = True
    ) -> SyncPlan:
        """What to add to one function.

        wanted  picks the conflicts to order; left out, all are
        drains  whether to put full barriers at calls and jumps
        flags   whether flags may be added; otherwise full barriers take their place
        """

        def solve(blocks: list[list[SyncNode]], analysis: RegionAnalysis) -> Iterable[Addition]:
            solver = SyncSolver(blocks, self._target, wanted)
            barriers = solver.barriers + solver.drains if drains else solver.barriers
            callers = self._callers.get(function, ())
            return additions(function, callers, analysis.integers, solver.pairs, barriers, flags)

        return self.for_each_core(function, solve)

    def regions(self, function: Function) -> RegionAnalysis:
        if function not in self._regions:
            self._regions[function] = RegionAnalysis(function, self._target, self._rings, function in self._one_gm)
        return self._regions[function]

    def for_each_core(
        self, function: Function, add: Callable[[list[list[SyncNode]], RegionAnalysis], Iterable[Addition]]
    ) -> SyncPlan:
        """Gathers what `add` makes of the function's summary, for each kind of core that runs it."""
        analysis = self.regions(function)
        sections = [inst for inst in function.walk() if is_section(inst)]
        declared, used = self._kinds[function], sorted(kinds_used(function))
        cores: list[CoreKind | None] = [declared]  # None stands for a core that has every pipe
        if not declared and (sections or len(used) == 1):
            cores = [*used]
        guarded = {inst for section in sections for inst in section.walk()}
        found: list[Addition] = []
        for core in cores:
            for addition in add(FunctionSummary(function, core, analysis, self._rings, self._callee).blocks, analysis):
                # Code outside the sections runs on every core, and the other kind lacks these pipes.
                if core and sections and not declared and addition.at.inst not in guarded:
                    addition = addition._replace(insts=[make_section(core, addition.insts)])
                found.append(addition)
        plan: SyncPlan = {}
        for at, _, insts in sorted(found, key=lambda addition: addition.rank):
            plan.setdefault(at, []).extend(insts)
        return plan

    def _callee(self, call: Inst) -> Callee:
        function = callee_of(call, self._symbols)
        drains = function.defined and (
            not _undrained_returns(function) or (self.gets_auto_sync(function) and not wants_flag_tail(function.attrs))
        )
        return Callee(self.works(function), drains)

    def _is_work(self, inst: Inst) -> bool:
        op = OPS.get(inst.name)
        return op is not None and (op.pipe is not None or inst in self._rings or op.action in _WORK_WITHOUT_PIPE)

    def _follow_calls(self, function: Function) -> None:
        """Passes on to its callees what is known of a function's callers and pointers."""
        calls = calls_in(function)
        if not calls:
            return
        aliases = Aliases(function)
        for call in calls:
            callee = callee_of(call, self._symbols)
            self.in_calls |= {function, callee}
            self._callers.setdefault(callee, set()).update({function}, self._callers.get(function, ()))
            groups = [aliases.leader(value) for value in call.operands if isinstance(value.type, MEMORY)]
            if len(set(groups)) < len(groups) or function in self._one_gm or aliases.launders_pointers:
                self._one_gm.add(callee)


def apply_plan(owner: Inst, plan: SyncPlan) -> None:
    def expanded(insts: list[Inst]) -> Iterator[Inst]:
        for inst in insts:
            if inst.regions:
                apply_plan(inst, plan)
            yield from plan.get(InsertionPoint(inst, False), ())
            yield inst
            yield from plan.get(InsertionPoint(inst, True), ())

    for block in owner.blocks:
        block.insts = list(expanded(block.insts))


def _undrained_returns(function: Function) -> list[Inst]:
    exits = [block.insts for block in function.blocks if block.insts[-1].name == "func.return"]
    return [insts[-1] for insts in exits if len(insts) == 1 or not is_full_barrier(insts[-2])]


def add_tail(function: Function, plan: SyncPlan) -> None:
    """Drains the pipes before each return, unless the author has."""
    for last in _undrained_returns(function):
        if wants_flag_tail(function.attrs):
            tail = [make_flag(name, Pipe.MTE3, Pipe.S, 0, last) for name in ("set_flag", "wait_flag")]
        else:
            tail = [make_barrier(Pipe.ALL, last)]
            tail[0].attrs[TAIL_BARRIER] = UNIT
        plan.setdefault(InsertionPoint(last, False), []).extend(tail)
