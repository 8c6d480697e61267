"""Adds the flags and barriers that order a function's conflicting accesses. `solver` says how they are chosen."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator

from ptolab.ir import UNIT, Block, Function, Inst, Module
from ptolab.ops import OPS
from ptolab.ops.functions import declared_kind, kinds_used, syncs_itself
from ptolab.ops.rings import find_rings
from ptolab.ops.sync import named_pipe
from ptolab.passes.aliases import MEMORY, Aliases
from ptolab.passes.calls import callee_of, callees_first
from ptolab.passes.regions import RegionAnalysis
from ptolab.passes.sync.flag_ids import Addition, additions, barrier, flag
from ptolab.passes.sync.solver import InsertionPoint, SyncSolver, Wanted
from ptolab.passes.sync.summary import Callee, FunctionSummary, SyncNode
from ptolab.target import CoreKind, Pipe, Target

SyncPlan = dict[InsertionPoint, list[Inst]]  # what to put at each spot, in order


def insert_sync(module: Module, target: Target) -> None:
    """Synchronizes each function that does not set or wait for flags itself, and ends it by draining the pipes."""
    planner = SyncPlanner(module, target, lambda function: not syncs_itself(function))
    for function in callees_first(module):
        if planner.is_ours(function):
            plan = planner.plan(function)
            # A function that only makes calls, or that others call for its scalar results, leaves nothing in flight.
            if planner.works_itself(function) or function not in planner.in_calls:
                add_tail(function, plan)
            _apply(function, plan)


class SyncPlanner:
    """Works out the sync that the functions of a module lack. `is_ours` picks those that will be given a tail."""

    def __init__(self, module: Module, target: Target, is_ours: Callable[[Function], bool]) -> None:
        self.is_ours = is_ours
        self.in_calls: set[Function] = set()  # callers and callees
        self._target = target
        self._rings = find_rings(module, target)
        self._symbols = module.symbols()
        self._kinds = {function: declared_kind(attrs) for function, attrs in module.functions()}
        self._idle: set[Function] = set()
        self._one_gm: set[Function] = set()
        functions = list(callees_first(module))
        for function in functions:
            callees = (callee_of(inst, self._symbols) for inst in function.walk() if inst.name == "func.call")
            if not self.works_itself(function) and not any(map(self.works, callees)):
                self._idle.add(function)
        for function in reversed(functions):
            self._follow_calls(function)

    def works(self, function: Function) -> bool:
        """Whether it may leave work on a pipe, or touch what its caller's pipes are using."""
        if not function.defined:
            return any(isinstance(type, MEMORY) for type in function.signature.inputs)
        return function not in self._idle

    def works_itself(self, function: Function) -> bool:
        return any(map(self._is_work, function.walk()))

    def plan(self, function: Function, wanted: Wanted | None = None, drains: bool = True) -> SyncPlan:
        """With `wanted`, only the conflicts that it picks are ordered. `drains` adds barriers at calls and jumps."""

        def solve(blocks: list[list[SyncNode]], places: RegionAnalysis) -> Iterable[Addition]:
            solver = SyncSolver(blocks, self._target, wanted)
            return additions(function, places.integers, solver.pairs, solver.barriers + solver.drains * drains)

        return self.for_each_core(function, solve)

    def for_each_core(
        self, function: Function, add: Callable[[list[list[SyncNode]], RegionAnalysis], Iterable[Addition]]
    ) -> SyncPlan:
        """Gathers what `add` makes of the function's outline, for each kind of core that runs it."""
        places = RegionAnalysis(function, self._target, self._rings, function in self._one_gm)
        sections = [inst for inst in function.walk() if inst.name.startswith("pto.section.")]
        declared, used = self._kinds[function], sorted(kinds_used(function))
        cores: list[CoreKind | None] = [declared] if declared else [*used] if sections or len(used) == 1 else [None]
        guarded = {inst for section in sections for inst in section.walk()}
        found: list[Addition] = []
        for core in cores:
            for addition in add(FunctionSummary(function, core, places, self._rings, self._callee).blocks, places):
                if sections and not declared and addition.at.inst not in guarded:
                    addition = addition._replace(insts=[_section(f"pto.section.{core}", addition.insts)])
                found.append(addition)
        plan: SyncPlan = {}
        for at, _, insts in sorted(found, key=lambda addition: addition.rank):
            plan.setdefault(at, []).extend(insts)
        return plan

    def _callee(self, call: Inst) -> Callee:
        function = callee_of(call, self._symbols)
        drains = function.defined and (_ends_drained(function) or (self.is_ours(function) and not _is_hinted(function)))
        return Callee(self.works(function), drains)

    def _is_work(self, inst: Inst) -> bool:
        op = OPS.get(inst.name)
        return op is not None and (op.pipe is not None or inst in self._rings or op.action.endswith("_flag"))

    def _follow_calls(self, function: Function) -> None:
        """Notes the functions that may be given one pointer twice."""
        calls = [inst for inst in function.walk() if inst.name == "func.call"]
        if not calls:
            return
        aliases = Aliases(function)
        for call in calls:
            callee = callee_of(call, self._symbols)
            self.in_calls |= {function, callee}
            groups = [aliases.group(value)[0] for value in call.operands if isinstance(value.type, MEMORY)]
            if len(set(groups)) < len(groups) or function in self._one_gm:
                self._one_gm.add(callee)


def _section(name: str, insts: Iterable[Inst]) -> Inst:
    """Code outside the sections runs on every core, and the other kind lacks these pipes."""
    body = Block(insts=insts)
    section = Inst.build(name, at=body.insts[0])
    section.regions = [[body]]
    return section


def _apply(owner: Inst, plan: SyncPlan) -> None:
    def expanded(insts: list[Inst]) -> Iterator[Inst]:
        for inst in insts:
            if inst.regions:
                _apply(inst, plan)
            yield from plan.get(InsertionPoint(inst, False), ())
            yield inst
            yield from plan.get(InsertionPoint(inst, True), ())

    for block in (block for region in owner.regions for block in region):
        block.insts = list(expanded(block.insts))


def _is_hinted(function: Function) -> bool:
    return bool(function.attrs.get("pto.auto_sync_tail_hint") == "mte3-to-s-event0")


def _is_full_barrier(inst: Inst) -> bool:
    return inst.name == "pto.barrier" and named_pipe(inst) is Pipe.ALL


def _ends_drained(function: Function) -> bool:
    exits = [block.insts for block in function.regions[0] if block.insts[-1].name == "func.return"]
    return all(len(insts) > 1 and _is_full_barrier(insts[-2]) for insts in exits)


def add_tail(function: Function, plan: SyncPlan) -> None:
    """Drains the pipes before each return, unless the author has."""
    for insts in (block.insts for block in function.regions[0]):
        last = insts[-1]
        if last.name != "func.return" or (len(insts) > 1 and _is_full_barrier(insts[-2])):
            continue
        if _is_hinted(function):
            tail = [flag(name, Pipe.MTE3, Pipe.S, 0, last) for name in ("set_flag", "wait_flag")]
        else:
            tail = [barrier(Pipe.ALL, last)]
            tail[0].attrs["pto.auto_sync_tail_barrier"] = UNIT
        plan.setdefault(InsertionPoint(last, False), []).extend(tail)
