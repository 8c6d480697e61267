"""The `comm.*` ops, as the steps that pto-isa's `comm/a2a3` makes of them."""

from __future__ import annotations

from typing import Any

from ptolab.events import Action
from ptolab.ir import Inst
from ptolab.ir import types as t
from ptolab.machine.plans.comm import plan_async, plan_notify, plan_poll, plan_stage
from ptolab.machine.plans.place import Plan
from ptolab.machine.translate import sync
from ptolab.machine.translate.descriptors import settled
from ptolab.machine.translate.writer import Handler, Writer
from ptolab.ops import OPS
from ptolab.target import Pipe


def _addresses(w: Writer, inst: Inst, written: bool) -> list[Any]:
    operands = zip(inst.roles, inst.operands, strict=True)
    by_role = OPS[inst.name].by_role
    return [
        settled(w, w[v].address)
        for r, v in operands
        if isinstance(v.type, t.View) and by_role[r].effect.writes == written
    ]


def _staged(w: Writer, inst: Inst) -> None:
    sources, dests = _addresses(w, inst, written=False), _addresses(w, inst, written=True)
    stages = [Pipe.MTE2, Pipe.V, Pipe.MTE3] if "acc" in inst.roles else [Pipe.MTE2, Pipe.MTE3]
    for pipe, following in zip(stages, [*stages[1:], Pipe.MTE2], strict=True):
        number = w.drafted(plan_stage, pipe)
        w.log(number, {Pipe.MTE2: sources, Pipe.MTE3: dests}.get(pipe, []))
        w.perform(number, [w.code(address) for address in sources + dests])
        sync.hand_over(w, pipe, following)


def _async_transfer(w: Writer, inst: Inst) -> None:
    number = w.drafted(plan_async)
    w.perform_now(number, w.log(number, _addresses(w, inst, written=False) + _addresses(w, inst, written=True)))
    w.define(inst.result, 0)


def _await_transfer(w: Writer, inst: Inst) -> None:
    w.mark(Action.AWAIT)
    w.define(inst.result, 1)


def _notify(w: Writer, inst: Inst) -> None:
    """The barrier comes after the signal, so it does not keep the signal behind earlier stores."""
    number = w.drafted(plan_notify, w.extents(inst["signal"]), inst.attrs["notifyOp"] == "atomic_add")
    w.emit(f"run[{w.code(number)}]({w.log(number, [w['signal'].address])[0]}, {w.code(w['value'])})")
    w.mark(Action.DSB, internal=True)
    sync.barrier(w, internal=True)


def _poll(w: Writer, inst: Inst) -> None:
    number = w.code(w.drafted(plan_poll, w.extents(inst["signal"]), str(inst.attrs["cmp"]), not inst.results))
    passed = w.assign(f"bool((yield from run[{number}]({number}, {w.codes([w['signal'].address, w['value']])})))", 1)
    if inst.results:
        w.define(inst.result, passed)
        if all(loop.name == "scf.for" for loop in w.loops):  # other loops give way by themselves
            pause = w.executable.add(Plan(w.place.step(Action.ITERATION, Pipe.S)))
            w.emit(f"if not {passed.text}: yield core.spin({pause}, False)")


HANDLERS: dict[str, Handler] = {
    "transfer": _staged,
    "collective": _staged,
    "async_transfer": _async_transfer,
    "await_transfer": _await_transfer,
    "notify": _notify,
    "poll": _poll,
}
