"""The call of the user's debugging hook."""

from __future__ import annotations

from typing import Any

from ptolab.device.core import Core
from ptolab.ir import Inst
from ptolab.ir import types as t
from ptolab.ir.nodes import constant_of
from ptolab.jit.emitter import PyEmitter
from ptolab.jit.watch import Snapshot
from ptolab.ops import OPS
from ptolab.target import Pipe
from ptolab.trace.commands import Inspect


def watch(w: PyEmitter, inst: Inst) -> None:
    """Calls the user's hook when the op has been performed, so on the op's own pipe."""
    hook, op = w.unit.watch, OPS.get(inst.name)
    assert hook
    shown = [value for value in w.scope if isinstance(value.type, t.Tile | t.Scalar)]
    indices = [w[loop.body.args[0]] for loop in w.loops if loop.name == "scf.for"]
    names = [value.name for value in shown]
    constants = {value.name for value in shown if constant_of(value) is not None}

    def show(core: Core, values: tuple[Any, ...], iteration: tuple[int, ...]) -> None:
        if not core.state.silent:
            hook.callback(Snapshot(core, inst, dict(zip(names, values, strict=True)), iteration, constants))

    pipe = op.pipe(inst, w.target) if op and op.pipe else Pipe.S
    tuples = (f"({''.join(w.code(part) + ',' for part in parts)})" for parts in ([w[v] for v in shown], indices))
    w.perform(w.add(Inspect(w.origin, pipe, hook=show)), scalars=["core", *tuples])
