"""The `comm.*` ops, as pto-isa's `comm/a2a3` carries them out."""

from __future__ import annotations

from ptolab.ir import Inst
from ptolab.ir import types as t
from ptolab.lower.builder import InstBuilder, pipe_attribute
from ptolab.ops import OPS
from ptolab.target import Pipe

_REDUCTIONS = {"sum": "add", "max": "maximum", "min": "minimum"}


def staged_copy(b: InstBuilder, inst: Inst) -> None:
    """The data goes through tiles in UB. Each pipe hands over to the next, and the last back to the first."""
    op = OPS[inst.name]
    operands = [(op.by_role[role], value) for role, value in zip(inst.roles, inst.operands, strict=True)]
    views = [(operand, value) for operand, value in operands if isinstance(value.type, t.View)]
    parts = {
        "src": [value for operand, value in views if operand.effect.reads],
        "dst": [value for operand, value in views if operand.effect.writes],
        "staging": [value for _, value in operands if isinstance(value.type, t.Tile)],
    }
    reduces = "reduceOp" in op.attrs
    route = _REDUCTIONS[op.attr(inst, "reduceOp")] if reduces else op.compute or "broadcast"
    atomic = inst.attrs.get("atomicType") == "atomic_add"
    stages = [Pipe.MTE2, Pipe.V, Pipe.MTE3] if reduces else [Pipe.MTE2, Pipe.MTE3]
    for pipe, following in zip(stages, [*stages[1:], Pipe.MTE2], strict=True):
        b.add("ptolab.stage", parts, pipe=pipe_attribute(pipe), route=route, atomic=atomic)
        b.hand_over(pipe, following)


def notify(b: InstBuilder, inst: Inst) -> None:
    """The barrier comes after the signal, so it does not keep the signal behind earlier stores."""
    b.insts.append(inst)
    b.dsb()
    b.barrier()
