"""The sync to add to a kernel of micro-ops.

Pointers hide from the text which bytes an op touches, so this works from what a run has found. Each flag is set and
awaited directly before the op that must wait, which is right on every path and on every trip.
"""

from __future__ import annotations

from collections.abc import Iterable

from ptolab.diagnostics import Location
from ptolab.findings import Problem
from ptolab.findings.fixes import AddBarrier, AddFlag
from ptolab.findings.micro import MissingMemBar
from ptolab.findings.races import NoPipeSync
from ptolab.ir import Inst, Module
from ptolab.ops.kinds import make_barrier, make_flag
from ptolab.ops.micro.scopes import make_mem_bar
from ptolab.passes.sync.complete import OpPlace
from ptolab.passes.sync.insert import SyncPlan
from ptolab.passes.sync.solver import InsertionPoint


def _remedy(problem: Problem, at: dict[OpPlace, Inst]) -> tuple[Inst, object, list[Inst]] | None:
    """The op that must wait, what for, and the instructions to put before it."""

    def op(location: Location) -> Inst:
        return at[OpPlace.of(location)]

    fix = problem.fix
    if isinstance(problem, MissingMemBar):
        return op(problem.places[0]), problem.needed, [make_mem_bar(problem.needed)]
    if isinstance(fix, AddFlag):
        later = op(fix.wait_before)
        pair = [make_flag(action, fix.source, fix.dest, fix.id, later) for action in ("set_flag", "wait_flag")]
        return later, fix.source, pair
    if isinstance(fix, AddBarrier) and fix.before:
        return op(fix.before), fix.pipe, [make_barrier(fix.pipe, op(fix.before))]
    return None


def missing_micro_sync(module: Module, problems: Iterable[Problem]) -> SyncPlan:
    at = {OpPlace.of(inst.location): inst for inst in module.walk()}
    races = (race for problem in problems for race in (problem.races if isinstance(problem, NoPipeSync) else [problem]))
    remedies = {found[:2]: found[2] for race in races if (found := _remedy(race, at))}
    plan: SyncPlan = {}
    for (inst, _), insts in remedies.items():
        plan.setdefault(InsertionPoint(inst, after=False), []).extend(insts)
    return plan
