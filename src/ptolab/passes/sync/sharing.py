"""Orders the tiles that the memory planner has laid on the same bytes, in functions that their author synchronizes.

The author's flags order the accesses to each tile. They cannot order one tile after another that merely took its place.
"""

from __future__ import annotations

from collections.abc import Set
from functools import cache

from ptolab.ir import Function, Inst, Module, Value
from ptolab.ir import types as t
from ptolab.ops import OPS
from ptolab.ops.functions import syncs_itself
from ptolab.passes.calls import callee_of, callees_first, calls_in
from ptolab.passes.regions import ByteRegion, RegionAnalysis
from ptolab.passes.sync.insert import SyncPlanner, add_tail, apply_plan
from ptolab.passes.sync.solver import Wanted
from ptolab.passes.sync.summary import StaticAccess
from ptolab.target import Pipe, Target
from ptolab.traits import Trait


def order_shared_bytes(module: Module, target: Target, sharing: Set[Function], insert_sync: bool) -> None:
    """With `insert_sync`, the functions that have no flags are left out, as they will be given all their sync."""
    planner = SyncPlanner(module, target, insert_sync)
    symbols = module.symbols()
    synchronized: set[Function] = set()  # one with no sync at all is waiting for a later step to add it
    called = {callee_of(call, symbols) for call in calls_in(module)}
    for function in callees_first(module):
        callees = (callee_of(call, symbols) for call in calls_in(function))
        if any(map(_synchronizes, function.walk())) or not synchronized.isdisjoint(callees):
            synchronized.add(function)
        if function in sharing and function in synchronized and not planner.gets_auto_sync(function):
            # A first flag would tell ptoas, or a later run of this compiler, to leave the function alone.
            plan = planner.plan(function, _between_tiles(planner.regions(function)), flags=syncs_itself(function))
            if function in called:  # its next call starts with the tiles that this one began with
                add_tail(function, plan)
            apply_plan(function, plan)


def _synchronizes(inst: Inst) -> bool:
    return inst.name in OPS and Trait.SYNCHRONIZES in OPS[inst.name].traits


def _between_tiles(analysis: RegionAnalysis) -> Wanted:
    """Picks the conflicts that involve more than one allocation."""

    @cache
    def owners(inst: Inst, accessed: ByteRegion) -> frozenset[Value]:
        return frozenset(
            analysis.aliases.leader(value)
            for value in inst.operands
            if isinstance(value.type, t.Tile)
            for region in analysis.regions(value)
            if region.bounds_meet(accessed)
        )

    def wanted(earlier: StaticAccess, later: StaticAccess) -> bool:
        if not earlier.region.is_local:
            return False
        if earlier.last is later.pipe is Pipe.MTE2:  # these needed no order only as long as nothing read the bytes
            return True
        first, second = (owners(access.inst, access.region) for access in (earlier, later))
        return len(first) != 1 or first != second

    return wanted
