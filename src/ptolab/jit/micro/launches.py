"""The three ways to start threads: `simt_launch`, a plain call after `store_vfsimt_info`, and `section.simt`."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

from ptolab.device.core import Core
from ptolab.ir import Block, Function, Inst, Value
from ptolab.ir import types as t
from ptolab.jit import control
from ptolab.jit.emitter import Handler, PyEmitter, Untranslatable
from ptolab.jit.micro.emitter import checked_op
from ptolab.jit.micro.state import REGISTERS
from ptolab.jit.values import Code
from ptolab.ops.functions import callee_name
from ptolab.ops.micro.simt import SIMT_ENTRY
from ptolab.target import Pipe
from ptolab.trace.faults import Halt

_MAX_THREADS = 2048


def _launch(
    w: PyEmitter,
    body: Block,
    parameters: Sequence[Value],
    given: Sequence[Value],
    dims: str,
    limit: int,
    pipe: Pipe = Pipe.V,
) -> Code | None:
    from ptolab.jit.micro.threads import ThreadCompiler
    from ptolab.steps.threads import LaunchPlan
    from ptolab.trace.threads import ThreadGrid

    def grid(core: Core, x: int, y: int, z: int) -> ThreadGrid:
        if min(x, y, z) < 1 or prod((x, y, z)) > limit:
            raise Halt(
                "invalid", f"a launch of {x}x{y}x{z} threads is not possible; this one may have from 1 to {limit}"
            )
        return ThreadGrid((x, y, z), core.launch_values, core.registers.setdefault("kept", {}))

    plan = LaunchPlan(w.unit.table, ThreadCompiler(w.unit.symbols).compile(w.origin, body, parameters, pipe))
    threads = w.assign(f"{w.code(grid)}(core, {dims})")
    w.emit(f"log({plan.number})")
    done = w.assign(f"{w.code(plan)}.follow_up(core)")
    operands = [threads.text, done.text, *(w.code(w[value]) for value in given)]
    if pipe is Pipe.S:
        return w.perform_now(plan.number, operands)
    w.perform(plan.number, operands)
    return None


def _launch_function(w: PyEmitter, inst: Inst, callee: Function | None, dims: str) -> None:
    given = inst.all("values")
    if callee is None or SIMT_ENTRY not in callee.attrs or not callee.defined:
        raise Untranslatable(f"@{callee_name(inst)} is not a function with the attribute {SIMT_ENTRY}", "invalid")
    if tuple(value.type for value in given) != callee.signature.inputs or callee.signature.outputs:
        raise Untranslatable(f"@{callee.symbol} is {callee.signature}, which does not fit this launch", "invalid")
    if len(callee.regions[0]) > 1:
        raise Untranslatable(f"@{callee.symbol} has branches between blocks, which are not modelled for threads")
    limit = min(int(callee.attrs.get("pto.simt_max_threads", _MAX_THREADS)), _MAX_THREADS)
    _launch(w, callee.body, callee.body.args, given, dims, limit)


def _simt_launch(w: PyEmitter, inst: Inst) -> None:
    checked_op(w)
    _launch_function(w, inst, w.unit.symbols.get(callee_name(inst)), w.codes([w[axis] for axis in "xyz"]))


def _stored_dims(registers: tuple[tuple[str, tuple[int, ...]], ...]) -> tuple[int, ...]:
    if "simt_dims" not in dict(registers):
        raise Halt("invalid", "a SIMT function is called before pto.store_vfsimt_info has said how many threads run it")
    return dict(registers)["simt_dims"][::-1]


def _call(w: PyEmitter, inst: Inst) -> None:
    callee = w.unit.symbols[callee_name(inst)]
    if SIMT_ENTRY not in callee.attrs:
        control.HANDLERS["func.call"](w, inst)
    elif w.kind == "vector":
        _launch_function(w, inst, callee, f"*{w.code(_stored_dims)}({REGISTERS})")


def _section(w: PyEmitter, inst: Inst) -> None:
    checked_op(w)
    dims = [inst.attrs[f"dim{axis}"] for axis in "XYZ"]
    if not all(isinstance(extent, int) for extent in dims):
        raise Untranslatable(f"the dimensions of {inst.name} must be integers", "invalid")
    captured = list(dict.fromkeys(value for one in inst.walk() for value in one.operands if value in w.values))
    _launch(w, inst.body, captured, captured, w.codes(dims), _MAX_THREADS)


def _outside_threads(w: PyEmitter, inst: Inst) -> None:
    """The scalar unit has the threads' arithmetic and atomics too. It runs one such op as a launch of one thread."""
    op = checked_op(w)
    on_scalars = all(type(value.type) in (t.Scalar, t.Pointer) for value in (*inst.operands, *inst.results))
    if op.compute not in ("math", "convert", "extended", "atomic") or not on_scalars:
        raise Untranslatable(f"{inst.name} is modelled only in SIMT code")
    given = list(dict.fromkeys(inst.operands))
    body = Block(insts=[inst, Inst.build("scf.yield", {"values": inst.results})])
    results = _launch(w, body, given, given, "1, 1, 1", 1, Pipe.S)
    for index, value in enumerate(inst.results):
        w.receive(value, w.assign(f"{w.code(results)}[{index}]").text)


HANDLERS: dict[str, Handler] = {
    "simt_launch": _simt_launch,
    "simt_section": _section,
    "func.call": _call,
    "thread": _outside_threads,
}
