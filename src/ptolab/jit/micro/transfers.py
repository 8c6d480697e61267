"""Copies and products: each execution looks up its commands by the values of its operands, and issues them."""

from __future__ import annotations

from typing import Any

from ptolab.ir import Inst
from ptolab.ir import types as t
from ptolab.jit import memory_ops, sync
from ptolab.jit.emitter import Handler, PyEmitter
from ptolab.jit.micro.emitter import checked_op
from ptolab.jit.micro.state import MERGED, REGISTERS
from ptolab.jit.values import Code
from ptolab.ops import OPS
from ptolab.steps.addressed.builder import Issue, Registers, TransferBuilder
from ptolab.trace.commands import Flush


def _transfer(w: PyEmitter, inst: Inst) -> None:
    _issue(w, inst, checked_op(w).compute)


def _tile_matmul(w: PyEmitter, inst: Inst) -> None:
    """Scales that a micro-op has loaded are not in the op's scale tiles."""
    loads_scales = any(OPS[one.name].compute == "cube.load_scales" for one in w.function.walk() if one.name in OPS)
    if "lhs_scale" in inst.roles and loads_scales:
        _issue(w, inst, "cube.multiply_tiles")
    else:
        memory_ops.HANDLERS["matmul"](w, inst)


def _issue(w: PyEmitter, inst: Inst, compute: str) -> None:
    op, context = w.op, w.context
    in_gm = [value for value in inst.operands if isinstance(value.type, t.Pointer) and value.type.space == "gm"]
    known = {value: w.extents(value) if value in in_gm else w[value] for value in inst.operands}

    def build(values: tuple[Any, ...], registers: Registers) -> tuple[Issue, ...]:
        return TransferBuilder(op, inst, context, dict(zip(known, values, strict=True)), registers).build(compute)

    issues = w.memo(build, tuple(known.values()), Code(REGISTERS))
    number, offset = Code(w.fresh()), Code(w.fresh())
    with w.under(f"for {number.text}, {offset.text} in {issues.text}"):
        addresses = w.log(number, [w.linear(w[pointer], [(offset,)]) for pointer in in_gm])
        w.perform(number, [MERGED] if "lengths" in inst.roles else addresses)


def _dcci(w: PyEmitter, inst: Inst) -> None:
    checked_op(w)
    if "ENTIRE" in str(inst.attrs["cache"]).upper():
        w.mark(Flush(w.origin))
    elif getattr(inst["addr"].type, "space", "") == "gm":
        sync.HANDLERS["flush_cache"](w, inst)


def _uncached(w: PyEmitter, inst: Inst) -> None:
    checked_op(w)
    memory_ops.HANDLERS["load"](w, inst)


HANDLERS: dict[str, Handler] = {"addressed": _transfer, "matmul": _tile_matmul, "dcci": _dcci, "uncached": _uncached}
