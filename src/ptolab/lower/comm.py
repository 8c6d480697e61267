"""The `comm.*` ops, as pto-isa's `comm/a2a3` carries them out."""

from __future__ import annotations

from ptolab.ir import Enum, Inst, Value
from ptolab.ir import types as t
from ptolab.lower.builder import CannotLower, InstBuilder, pipe_attribute
from ptolab.ops import OPS
from ptolab.target import Pipe

DEFERRED_WAIT = "pypto_register_counter_completion"  # a function that PyPTO's kernel wrapper defines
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


def deferred_wait(b: InstBuilder, call: Inst) -> None:
    """Makes the task complete only once `counters[index]` has reached `expected`. The kernel itself goes on.

    Source: `_DEFERRED_COMPLETION_ADAPTER` in PyPTO's `backend/pto_backend.py`.
    """
    if call.results or [value.type for value in call.operands[1:]] != [t.Pointer(t.I32), t.I64, t.I64]:
        raise CannotLower(f"@{DEFERRED_WAIT} takes the task's arguments, a pointer to i32, an index and a value")
    counters, index, expected = call.operands[1], b.index(call.operands[2]), b.index(call.operands[3])
    with b.when(b.compare(index, "slt", 0)):
        b.halt("out-of-bounds", "the counter of this deferred wait is outside its tensor")
    with b.when(b.compare(expected, "uge", 1 << 31)):
        b.halt("invalid", "a deferred wait cannot expect {}; the value must be from 0 to 2147483647", expected)
    counter = b.view_at(counters, b.times(index, t.I32.size), [1], [1], Value(counters.name, t.View((1,), t.I32)))
    b.add("pto.comm.twait", {"signal": counter, "value": expected}, cmp=Enum("ge"), deferred=True)
