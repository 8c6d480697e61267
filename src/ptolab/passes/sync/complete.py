"""Works out what a partly hand-synchronized module lacks, given what a checked run of it found.

Where all of a function's sync can be followed in the text, every conflict that is left is ordered, on all paths. Other
functions may be ordered in ways that only a run shows, so there only the races that were seen are mended.
"""

from __future__ import annotations

from collections.abc import Iterator, Set
from typing import NamedTuple

from ptolab.diagnostics import Location
from ptolab.ir import Function, Inst, Module
from ptolab.ir import types as t
from ptolab.ops.functions import syncs_itself
from ptolab.ops.kinds import action_of
from ptolab.passes.calls import callees_first
from ptolab.passes.regions import RegionAnalysis
from ptolab.passes.sync.balance import balance
from ptolab.passes.sync.flag_ids import Addition
from ptolab.passes.sync.insert import SyncPlan, SyncPlanner, add_tail
from ptolab.passes.sync.solver import Wanted
from ptolab.passes.sync.summary import FlagKey, StaticAccess, SyncNode, flag_of, leaves
from ptolab.target import Pipe, Target

# Ops that order work in ways for which the solver takes no credit.
_UNFOLLOWED = frozenset(("get_buf", "set_event", "wait_event", "syncall", "fence", "notify", "poll", "open_fifo"))
_BY_HAND = ("set_flag", "wait_flag", "get_buf")
_PHASES = ("accPhase", "stPhase")


class OpPlace(NamedTuple):
    """Where an op's name stands in the text."""

    line: int
    column: int

    @classmethod
    def of(cls, location: Location) -> OpPlace:
        return cls(location.line, location.column)


Races = Set[frozenset[OpPlace]]  # each is given by its two ops


def missing_halves(module: Module, target: Target, places: Set[OpPlace]) -> SyncPlan:
    """The sets and waits that balance the flags which the ops at these places use."""

    def add(blocks: list[list[SyncNode]], analysis: RegionAnalysis) -> Iterator[Addition]:
        uses = [(flag, leaf.inst) for leaf in leaves(blocks) if (flag := leaf.sets or leaf.waits)]
        dynamic = {flag[:2] for flag, _ in uses if not isinstance(flag.id, int)}
        faulty = (flag for flag, inst in uses if OpPlace.of(inst.location) in places and flag[:2] not in dynamic)
        for flag in dict.fromkeys(faulty):
            yield from balance(blocks, flag)

    planner, functions = _planner(module, target, insert_sync=False)
    return {at: new for function in functions for at, new in planner.for_each_core(function, add).items()}


def missing_order(module: Module, target: Target, insert_sync: bool, races: Races, only_races: bool) -> SyncPlan:
    """The flags and barriers that order each function's own ops. With `only_races`, nothing else is mended.

    `insert_sync` says that the functions with no flags will be given their sync later.
    """
    planner, functions = _planner(module, target, insert_sync)
    plan: SyncPlan = {}
    for function in filter(planner.works_itself, functions):
        followed = not only_races and _is_followed(function)
        added = planner.plan(function, _wanted(function, races, followed), drains=False)
        actions = set(map(action_of, function.walk()))
        # Sync insertion leaves a function alone once it has a flag, so the first one comes with all the others.
        if not only_races and actions.isdisjoint(_BY_HAND) and (added or "barrier" not in actions):
            added = planner.plan(function)
        if added and not syncs_itself(function):
            add_tail(function, added)
        plan |= added
    return plan


def missing_drains(module: Module, target: Target, insert_sync: bool, races: Races) -> SyncPlan:
    """The full barriers at calls and jumps, for races that cross one."""
    planner, functions = _planner(module, target, insert_sync)
    plans = (planner.plan(function, _wanted(function, races, False)) for function in functions if races)
    return {at: new for plan in plans for at, new in plan.items()}


def _planner(module: Module, target: Target, insert_sync: bool) -> tuple[SyncPlanner, list[Function]]:
    planner = SyncPlanner(module, target, insert_sync)
    return planner, [function for function in callees_first(module) if not planner.gets_auto_sync(function)]


def _wanted(function: Function, races: Races, followed: bool) -> Wanted:
    places = {inst: OpPlace.of(inst.location) for inst in function.walk()}

    def wanted(earlier: StaticAccess, later: StaticAccess) -> bool:
        # A scalar read holds up the scalar unit, and with it whatever is issued later.
        sure = followed and _is_exact(earlier) and _is_exact(later) and (earlier.writes or earlier.last is not Pipe.S)
        return sure or frozenset((places[earlier.inst], places[later.inst])) in races

    return wanted


def _is_exact(access: StaticAccess) -> bool:
    tiles = (value.type for value in access.inst.operands if isinstance(value.type, t.Tile))
    return access.region.is_static and access.region.span is not None and all(None not in tile.valid for tile in tiles)


def _is_followed(function: Function) -> bool:
    """Whether its only sync is barriers, and flags that are set and then waited for within one block."""
    return all(_is_plain(block.insts) for block in function.walk_blocks())


def _is_plain(insts: list[Inst]) -> bool:
    up: set[FlagKey | None] = set()
    for inst in insts:
        action = action_of(inst)
        if action in _UNFOLLOWED or any(inst.attrs.get(name, "unspecified") != "unspecified" for name in _PHASES):
            return False
        if action in ("set_flag", "wait_flag"):
            flag = flag_of(inst)
            if inst.operands or (flag in up) != (action == "wait_flag"):
                return False
            up ^= {flag}
    return not up
