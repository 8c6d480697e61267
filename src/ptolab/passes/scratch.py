"""Supplies the scratch tiles that the IR lets an author leave out, but that pto-isa's calls take."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

from ptolab.ir import Module
from ptolab.ir import types as t
from ptolab.ops import OPS, OpView
from ptolab.ops.kinds import make_allocation
from ptolab.ops.scratch import Scratch, scratch_of
from ptolab.target import Target


def add_scratch(module: Module, target: Target, level: int) -> None:
    """Allocates each scratch tile that is missing. At level 3 nothing would place it, so the author must give it."""
    _supply(module, target, _refuse_missing if level == 3 else Scratch.missing)


def add_idle_scratch(module: Module, target: Target) -> None:
    """Gives A5's calls the tiles that they take but never touch. These get no address."""
    _supply(module, target, Scratch.missing_idle)


def _refuse_missing(scratch: Scratch, use: OpView) -> None:
    for message in scratch.unplaced(use):
        raise use.inst.error(f"{use.inst.name}: {message}")


@cache
def _scratches() -> dict[str, Scratch]:
    return {name: scratch for name, op in OPS.items() if "tmp" in op.by_role and (scratch := scratch_of(op))}


def _supply(module: Module, target: Target, missing: Callable[[Scratch, OpView], t.Tile | None]) -> None:
    scratches = _scratches()
    for function, _ in module.functions():
        for block in function.walk_blocks():
            insts = []
            for inst in block.insts:
                scratch = scratches.get(inst.name)
                if scratch and (tile := missing(scratch, OpView(OPS[inst.name], inst, target))):
                    insts.append(make_allocation("tmp", tile, inst))
                    inst.set("tmp", insts[-1].result)
                insts.append(inst)
            block.insts = insts
