"""The call of the user's debugging hook."""

from __future__ import annotations

from typing import Any

from ptolab.events import Action
from ptolab.ir import Inst
from ptolab.ir import types as t
from ptolab.machine.pad import Call, Pad
from ptolab.machine.plans.place import Plan
from ptolab.machine.translate.writer import Writer
from ptolab.machine.watch import Snapshot
from ptolab.ops import OPS
from ptolab.target import Pipe


def watch(w: Writer, inst: Inst) -> None:
    """Calls the user's hook when the op has been performed, so on the op's own pipe."""
    hook, op = w.executable.watch, OPS.get(inst.name)
    assert hook
    shown = [value for value in w.scope if isinstance(value.type, t.Tile | t.Scalar)]
    indices = [w[loop.body.args[0]] for loop in w.loops if loop.name == "scf.for"]
    names = [value.name for value in shown]

    def bind(pad: Pad) -> Call:
        def show(values: tuple[Any, ...], iteration: tuple[int, ...]) -> None:
            if not pad.core.machine.repeating:
                hook.callback(Snapshot(pad.core, inst, dict(zip(names, values, strict=True)), iteration))

        return show

    pipe = op.pipe(inst, w.target) if op and op.pipe else Pipe.S
    number = w.executable.add(Plan(w.place.step(Action.WORK, pipe), bind))
    w.perform(
        number, [f"({''.join(w.code(part) + ',' for part in parts)})" for parts in ([w[v] for v in shown], indices)]
    )
