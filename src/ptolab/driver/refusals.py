"""What `compile` would refuse in a module. A run meets only the ops that it executes, and places no tile."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

from ptolab.diagnostics import InputError
from ptolab.findings import BrokenRule, Problem
from ptolab.ir import Module
from ptolab.ir import types as t
from ptolab.passes.verify import verify_at_any_level
from ptolab.target import Target


def refusals(modules: Sequence[Module], target: Target) -> Iterator[Problem]:
    """The first fault of each module."""
    for module in modules:
        try:
            verify_at_any_level(module, target)
            module.verified_for.add(target.name)
            if _may_not_fit(module, target):
                _plan(module.copy(), target)
        except InputError as error:
            places = (error.location,) if error.location else ()
            yield BrokenRule(kind="invalid", places=places, message=error.message, why="this does not compile")


def _may_not_fit(module: Module, target: Target) -> bool:
    """Whether the tiles with no address, laid end to end, fill over half a buffer. The rest is room for scratch."""
    needed: Counter[str] = Counter()
    for inst in module.walk():
        made = inst.results[0].type if inst.results and "addr" not in inst.roles else None
        if isinstance(made, t.MultiTile):
            needed[made.tile.space] += made.tile.size * made.count
        elif isinstance(made, t.Tile):
            needed[made.space] += made.size
        elif "location" in inst.attrs and "base" not in inst.attrs:
            needed[str(inst.attrs["location"])] += int(inst.attrs.get("size", 0))
    return any(space in target.spaces and size > target.spaces[space].usable // 2 for space, size in needed.items())


def _plan(module: Module, target: Target) -> None:
    from ptolab.passes.memory import plan_memory
    from ptolab.passes.normalize import normalize
    from ptolab.passes.normalize_scratch import add_scratch

    normalize(module, target)
    add_scratch(module, target, 2)
    plan_memory(module, target)
