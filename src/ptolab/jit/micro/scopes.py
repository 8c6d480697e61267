"""Vector scopes. The scalar part of one runs only for values that it has not met before; a plan is kept for each.

plan = plans.get(key)
if plan is None:
    def record(core):      # `core` is a tape
        ...                # the scope's loops and addresses, and a call for each vector op
    plan = plans[key] = make_plan(record)
log(plan.number); run[plan.number](...)
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from ptolab.device.core import Core
from ptolab.ir import Inst, Value
from ptolab.ir import types as t
from ptolab.jit import control
from ptolab.jit.emitter import Handler, PyEmitter, Untranslatable
from ptolab.jit.micro.emitter import MicroEmitter, checked_op, micro
from ptolab.jit.values import Code
from ptolab.jit.watch import Snapshot
from ptolab.numerics.formats import dtype_of
from ptolab.ops import OPS
from ptolab.ops.micro.scopes import is_vector_op, scalar_side
from ptolab.steps.vector.plan import ScopePlan
from ptolab.steps.vector.tape import Tape
from ptolab.steps.vector.use import VectorUse, type_in_registers
from ptolab.target import FLAG_IDS, Pipe
from ptolab.trace.commands import SetFlag, WaitFlag
from ptolab.trace.faults import Halt, fault
from ptolab.trace.vector import LiveRegister, Register, register_type

_SCALAR_UNIT = "outer"  # the name by which code inside a scope knows the real core


def _scope(w: PyEmitter, inst: Inst) -> None:
    emitter = micro(w)
    if not w.target.is_a5:
        raise Untranslatable(f"vector micro-ops are not supported on {w.target.name}: only A5's are modelled")
    for argument, capture in zip(inst.body.args, inst.operands, strict=False):
        w.define(argument, w[capture])
    if all(map(emitter.scopes.fits, inst.body.insts)):
        _Scope(emitter, inst).translate()
        return
    accesses = [op for one in inst.walk() if is_vector_op(one) and (op := OPS[one.name].by_role.get("ptr"))]
    if any(access.effect.writes for access in accesses):
        other = next(one for one in inst.walk() if not (one.regions or emitter.scopes.fits(one)))
        message = f"{other.name} divides this vector scope, and the need for mem_bar across it is not examined"
        w.report(fault("unsupported", other, message))
    # The scalar accesses inside a scope belong to the vector pipe, so the scalar unit keeps step with that.
    _order(w, Pipe.V, Pipe.S)
    control.translate_block(w, inst.body)
    w.inst = inst
    _order(w, Pipe.S, Pipe.V)


class _Scope:
    def __init__(self, w: MicroEmitter, scope: Inst) -> None:
        self.w = w
        self.scope = scope
        insts = list(scope.walk())
        made = {value for inst in insts for value in inst.results}
        made |= {value for inst in insts for block in inst.blocks for value in block.args}
        uses = Counter(value for inst in insts for value in inst.operands)
        self.outputs = [value for inst in scope.body.insts for value in inst.results if w.uses[value] > uses[value]]
        captured = [value for value in uses if value not in made and isinstance(w.values[value], Code)]
        steering = {value for inst in insts for value in _steering_operands(inst)}
        self.inputs = [value for value in captured if type_in_registers(value.type) or value not in steering]
        self.keys = [w[value].text for value in captured if value not in self.inputs]
        self.keys += [f"{w[value].text}.constant" for value in self.inputs if type_in_registers(value.type)]
        asked = {OPS[i.name].compute for i in w.scopes.inside(scope) if _action(i) == "launch_value"}
        self.keys += [f"core.launch_values[{name!r}]" for name in sorted(asked)]
        self.is_watched = bool(w.unit.watch and any(map(w.unit.watch.covers, w.scopes.inside(scope))))

    def translate(self) -> None:
        w, table, origin = self.w, self.w.unit.table, self.w.origin

        def make_plan(record: Callable[..., tuple[Any, ...]], core: Core) -> ScopePlan:
            tape = Tape(table.storage, core.spend)
            return ScopePlan(table, origin, tape, record(tape, core))

        plans, key = w.code({}), f"({''.join(part + ', ' for part in dict.fromkeys(self.keys))})"
        plan, record = w.assign("None" if self.is_watched else f"{plans}.get({key})").text, w.fresh()
        with w.under(f"if {plan} is None"):
            with w.under(f"def {record}(core, {_SCALAR_UNIT})"):
                self._record()
            w.emit(f"{plan} = {plans}[{key}] = {w.code(make_plan)}({record}, core)")
        with w.under("else"):
            w.emit(f"core.spend({plan}.steps)")
        operands = [w[value].text for value in self.inputs]
        for index, value in enumerate(self.outputs):
            result = f"{plan}.results[{index}]"
            if type_in_registers(value.type):
                w.receive(value, w.assign(f"{w.code(LiveRegister)}({result})").text)
                operands.append(w[value].text)
            elif isinstance(w.values.get(value, Code("")), Code):
                w.receive(value, w.assign(result).text)
        number = w.assign(f"{plan}.number")
        w.log(number)
        w.perform(number, [*operands, f"{plan}.follow_up(core)"])

    def _record(self) -> None:
        w = self.w
        outside = {value: w[value] for value in self.inputs}
        for index, (value, code) in enumerate(outside.items()):
            type = type_in_registers(value.type) or register_type(dtype_of(str(getattr(value.type, "name", ""))), 1)
            w.values[value] = w.assign(f"core.receive({index}, {w.code(type)}, {code.text})")
        handlers, w.recording = w.handlers, True
        w.handlers = {**handlers, **_INSIDE}
        try:
            control.translate_block(w, self.scope.body)
        finally:
            w.handlers, w.recording, w.inst = handlers, False, self.scope
        w.values |= outside
        results, operand = [], len(self.inputs)
        for value in self.outputs:
            result = w.code(w.values.get(value, 0))
            if type_in_registers(value.type):
                result, operand = f"core.leave({operand}, {result})", operand + 1
            results.append(f"{w.code(_left_open)}({result})" if isinstance(value.type, t.Align) else result)
        w.emit(f"return ({''.join(result + ', ' for result in results)})")


def _left_open(stream: Any) -> Any:
    if stream.held or stream.squeezes:
        raise Halt("unsupported", "a stream of unaligned stores that goes on in a later vector scope is not modelled")
    return stream


def _action(inst: Inst) -> str:
    return OPS[inst.name].action if inst.name in OPS else ""


def _steering_operands(inst: Inst) -> Sequence[Value]:
    """All but the scalars that a vector op only computes with, which can come with each issue."""
    if not is_vector_op(inst):
        return inst.operands
    roles = OPS[inst.name].by_role
    pairs = zip(inst.roles, inst.operands, strict=True)
    return [value for role, value in pairs if roles[role].is_integer or not isinstance(value.type, t.Scalar)]


def _vector_op(w: PyEmitter, inst: Inst) -> None:
    op = checked_op(w)
    operands = ["core"]
    for role in dict.fromkeys(inst.roles):
        given = w.codes(w.all(role))
        operands.append(f"{role}=({given},)" if op.by_role[role].arity == "*" else f"{role}={given}")
    names = [w.fresh() for _ in inst.results]
    call = f"{w.code(VectorUse(op, inst).record)}({', '.join(operands)})"
    w.emit(f"{', '.join(names)}, = {call}" if names else call)
    for value, name in zip(inst.results, names, strict=True):
        w.receive(value, name)


def _inline(w: PyEmitter, inst: Inst) -> None:
    callee = micro(w).scopes.callee(inst)
    for parameter, argument in zip(callee.body.args, inst.operands, strict=True):
        w.define(parameter, w[argument])
    end = control.translate_block(w, callee.body)
    for index, result in enumerate(inst.results):
        w.define(result, w[end.operands[index]] if end else Code("None"))


def _launch_value(w: PyEmitter, inst: Inst) -> None:
    w.receive(inst.result, w.assign(f"{_SCALAR_UNIT}.launch_values[{w.op.compute!r}]").text)


def _watch(w: PyEmitter, inst: Inst) -> None:
    """The hook is called when the scope runs, with the registers as arrays of their lanes."""
    hook = w.unit.watch
    assert hook
    shown = [value for value in w.scope if isinstance(value.type, t.Scalar | t.VReg | t.VMask | t.Tile)]
    indices = [w[loop.body.args[0]] for loop in w.loops if loop.name == "scf.for"]

    def record(tape: Tape, core: Core, values: Sequence[Any], iteration: Sequence[int]) -> None:
        named = {value.name: given for value, given in zip(shown, values, strict=True)}
        registers = {name: given for name, given in named.items() if isinstance(given, Register)}
        scalars = {value.name for value in shown if isinstance(value.type, t.Scalar)}

        def show(*arrays: Any) -> None:
            lanes = {name: data[0].copy() for name, data in zip(registers, arrays, strict=True)}
            earlier = {name: given.constant.value[0] if given.constant else given.data[0] for name, given in live}
            seen = named | earlier | {name: data.item() if name in scalars else data for name, data in lanes.items()}
            if not core.state.silent:
                hook.callback(Snapshot(core, inst, seen, tuple(iteration)))

        live: Any = [(name, given) for name, given in named.items() if isinstance(given, LiveRegister)]
        tape.show(show, *registers.values())

    w.emit(f"{w.code(record)}(core, {_SCALAR_UNIT}, [{w.codes([w[value] for value in shown])}], [{w.codes(indices)}])")


def _order(w: PyEmitter, source: Pipe, dest: Pipe) -> None:
    origin = w.origin._replace(internal=True)
    for kind, pipe in ((SetFlag, source), (WaitFlag, dest)):
        number = w.mark(kind(origin, pipe, source=source, dest=dest, id=FLAG_IDS - 1))
        w.emit(f"yield from core.flag({number})")


def _outside_a_scope(w: PyEmitter, inst: Inst) -> None:
    if scalar_side(inst) is None:
        raise Untranslatable(f"{inst.name} does not take operands or give results of these types", "invalid")
    # A `mem_bar` with the scalar unit on one side orders that and the vector pipe, as a flag would.
    checked_op(w)
    _order(w, *((Pipe.S, Pipe.V) if scalar_side(inst) == 0 else (Pipe.V, Pipe.S)))


_INSIDE: dict[str, Handler] = {
    "vector": _vector_op,
    "func.call": _inline,
    "launch_value": _launch_value,
    "ptolab.watch": _watch,
}
HANDLERS: dict[str, Handler] = {"vecscope": _scope, "vector": _outside_a_scope}
