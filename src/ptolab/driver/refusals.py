"""What `compile` would refuse in a module. A run meets only the ops that it executes, and places no tile."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

from ptolab.diagnostics import InputError
from ptolab.findings import BrokenRule, Problem
from ptolab.ir import Inst, Module
from ptolab.ir import types as t
from ptolab.ops.kinds import action_of
from ptolab.passes.verify import verify_at_any_level, verify_level
from ptolab.target import Target

_ALLOCATIONS = ("alloc_tile", "alloc_multi_tile", "reserve_buffer")


def refusal(module: Module, target: Target, at_one_level: bool) -> Problem | None:
    """The module's first fault. With `at_one_level`, it must give either all its buffers an address, or none."""
    try:
        verify_at_any_level(module, target)
        module.verified_for.add(target.name)
        buffers = [inst for inst in module.walk() if action_of(inst) in _ALLOCATIONS]
        unplaced = [inst for inst in buffers if "addr" not in inst.roles and "base" not in inst.attrs]
        if at_one_level:
            verify_level(module, 2 if len(unplaced) == len(buffers) else 3)
        if _may_not_fit(unplaced, target):
            _plan(module.copy(), target)
    except InputError as error:
        places = (error.location,) if error.location else ()
        return BrokenRule(kind="invalid", places=places, message=error.message, why="this does not compile")
    return None


def _may_not_fit(allocations: Iterable[Inst], target: Target) -> bool:
    """Whether they fill over half a buffer when laid end to end. The other half is room for scratch tiles."""
    needed: Counter[str] = Counter()
    for inst in allocations:
        made = inst.result.type
        if isinstance(made, t.MultiTile):
            needed[made.tile.space] += made.tile.size * made.count
        elif isinstance(made, t.Tile):
            needed[made.space] += made.size
        else:
            needed[str(inst.attrs["location"])] += int(inst.attrs.get("size", 0))
    return any(space in target.spaces and size > target.spaces[space].usable // 2 for space, size in needed.items())


def _plan(module: Module, target: Target) -> None:
    from ptolab.passes.memory import plan_memory
    from ptolab.passes.normalize import normalize
    from ptolab.passes.scratch import add_scratch

    normalize(module, target)
    add_scratch(module, target, 2)
    plan_memory(module, target)
