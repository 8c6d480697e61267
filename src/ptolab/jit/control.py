"""Functions, blocks, loops, branches and calls."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ptolab.diagnostics import did_you_mean
from ptolab.ir import Block, Inst, Region, Value
from ptolab.ir import types as t
from ptolab.ir.control import TERMINATORS
from ptolab.jit import descriptors, inspection
from ptolab.jit.emitter import Handler, PyEmitter, Untranslatable
from ptolab.jit.values import Code
from ptolab.lower.builder import CannotLower, InstBuilder
from ptolab.lower.comm import DEFERRED_WAIT, deferred_wait
from ptolab.lower.ops import ALL_OPS
from ptolab.ops import OPS
from ptolab.ops.functions import callee_name, core_of, declared_kind, is_section
from ptolab.trace.commands import Iteration, LoopStart
from ptolab.traits import Trait

_MAX_LOOP_DEPTH = 18  # CPython compiles at most 20 nested blocks


def function_body(w: PyEmitter) -> None:
    names = [w.fresh() for _ in w.function.body.args]
    w.lines[0] = f"def routine({', '.join(['core', *names])}):"
    for value, name in zip(w.function.body.args, names, strict=True):
        w.receive(value, name)
    _expansion(w, w.function, w.lowered.prologue)
    _region(w, w.function.regions[0], lambda end: w.emit(f"return {w.codes([w[value] for value in end.operands])}"))


def translate_block(w: PyEmitter, block: Block) -> Inst | None:
    """Translates all but the terminator, which it returns. That is None also if the end cannot be reached."""
    known, end = len(w.scope), None
    w.scope += block.args
    for inst in w.statements(block):
        if inst.name in TERMINATORS:
            end = inst
        elif not _instruction(w, inst):
            del w.scope[known:]
            return None
    for site, insts in w.lowered.closings.get(block, ()):
        _expansion(w, site, insts)
    del w.scope[known:]
    w.inst = end or w.inst
    return end


def _instruction(w: PyEmitter, inst: Inst) -> bool:
    """Says whether the core can get past the instruction."""
    w.inst = inst
    if w.expanding:
        return _handle(w, inst)
    if inst in w.lowered.expansions:
        if w.op.pipe:
            w.check_rules()
        goes_on = _expansion(w, inst, w.lowered.expansions[inst])
    else:
        goes_on = _handle(w, inst)
    w.inst = inst
    w.scope += inst.results
    if goes_on and w.unit.watch and not inst.regions and w.unit.watch.covers(inst):
        w.handlers.get("ptolab.watch", inspection.watch)(w, inst)
    return goes_on


def _expansion(w: PyEmitter, site: Inst, insts: Sequence[Inst]) -> bool:
    w.expanding = site
    try:
        for inst in insts:
            if not _instruction(w, inst):
                return False
            # Lowering does not set the makers of values, which is how a view is traced back to its parameter.
            origins = [value for value in inst.operands if isinstance(value.type, t.Pointer | t.View)]
            w.passed.update(zip(inst.results, origins, strict=False))
        return True
    finally:
        w.expanding = None


def _handle(w: PyEmitter, inst: Inst) -> bool:
    op, owner = ALL_OPS.get(inst.name) if w.expanding else OPS.get(inst.name), core_of(inst)
    try:
        if owner and owner != w.kind and not w.expanding:
            if declared_kind(w.attrs) and not is_section(inst):
                message = f"{inst.name} needs a {owner} core, but this function runs on a {w.kind} core"
                raise Untranslatable(message, "invalid")
            _skip(w, inst)  # as ptoas would, by cutting the function into sections
        elif (op or inst.name not in ALL_OPS) and (handler := w.handlers.get(op.action if op else inst.name)):
            handler(w, inst)
        else:
            hint = "" if op else did_you_mean(inst.name, OPS, cutoff=0.85)
            raise Untranslatable(f"{inst.name} is not supported{hint}")
    except Untranslatable as error:
        w.inst = inst
        w.halt(error.kind, str(error))
        return False
    return inst.name != "ptolab.halt"


def _halt(w: PyEmitter, inst: Inst) -> None:
    kind, message = inst.attrs["kind"], inst.attrs["message"]
    if "value" in inst.roles:
        w.emit(f"raise Halt({w.code(kind)}, {w.code(message)}.format({w.code(w['value'])}))")
    else:
        w.halt(kind, message)


def _skip(w: PyEmitter, inst: Inst) -> None:
    if inst.regions and "inferred" in inst.attrs:  # scalar code that stood between its vector ops is for every core
        for inner in inst.body.insts:
            _instruction(w, inner)
    for value in inst.results:
        if isinstance(value.type, t.Tile):
            w.define(value, descriptors.stand_in_tile(w, value))
        else:
            w.receive(value, w.assign("(0,) * 32" if isinstance(value.type, t.View) else "0").text)


def _variables(w: PyEmitter, values: Sequence[Value]) -> list[str]:
    return [w.fresh() for _ in values]


def _hand_on(w: PyEmitter, variables: Sequence[str], sources: Sequence[Value], receivers: Sequence[Value] = ()) -> None:
    if variables:
        w.emit(f"{', '.join(variables)} = {w.codes([w[value] for value in sources])}")
    for receiver, source in zip(receivers, sources, strict=False):
        w.passed.setdefault(receiver, source)


def _receive(w: PyEmitter, values: Sequence[Value], variables: Sequence[str]) -> None:
    for value, variable in zip(values, variables, strict=True):
        w.receive(value, variable)


def _open_loop(w: PyEmitter, inst: Inst) -> None:
    if len(w.loops) >= _MAX_LOOP_DEPTH:
        raise Untranslatable(f"loops nest deeper than the limit of {_MAX_LOOP_DEPTH}")
    w.loops = (*w.loops, inst)


def _cost(inst: Inst) -> int:
    """The instructions of one round. Inner loops pay for their own rounds."""
    inner = (child for region in inst.regions for block in region for child in block.insts)
    return 1 + sum(_cost(child) if child.name not in ("scf.for", "scf.while") else 1 for child in inner)


def _for(w: PyEmitter, inst: Inst) -> None:
    if w.expanding:  # a loop inside a library op is not one that the user could look for
        with w.under(f"for _ in range({w.code(w['upper'])})"):
            translate_block(w, inst.body)
        return
    index, *carried = inst.body.args
    variables, counter, outer = _variables(w, carried), w.fresh(), w.loops
    _hand_on(w, variables, inst.all("inits"), carried)
    w.passed.update(zip(inst.results, carried, strict=True))
    bounds = [w["lower"], w["upper"], w["step"]]
    start = w.add(LoopStart(w.origin, index=repr(index)))
    _open_loop(w, inst)
    with w.counted_loop(counter, f"core.loop({start}, {w.codes(bounds)}, {_cost(inst)})"):
        w.mark(Iteration(w.origin))
        w.define(index, Code(counter, max(b.bound if isinstance(b, Code) else abs(b) for b in bounds[:2])))
        _receive(w, carried, variables)
        if end := translate_block(w, inst.body):
            _hand_on(w, variables, end.operands)
    w.loops = outer
    _receive(w, inst.results, variables)


def _if(w: PyEmitter, inst: Inst) -> None:
    if w.expanding and not isinstance(w["condition"], Code):  # most tests inside library ops fold away
        if w["condition"]:
            translate_block(w, inst.body)
        return
    variables, condition = _variables(w, inst.results), w.code(w["condition"])
    for header, region in zip((f"if {condition}", "else"), inst.regions, strict=True):
        if region:
            with w.under(header):
                if end := translate_block(w, region[0]):
                    _hand_on(w, variables, end.operands, inst.results)
    _receive(w, inst.results, variables)


def _round_end(w: PyEmitter, inst: Inst, iteration: int, seen: str, state: Sequence[str]) -> None:
    """Ends a round of a loop with no fixed count. One that polls memory lets the other cores run."""
    w.emit(f"core.spend({_cost(inst)})")
    ops = [OPS[child.name] for child in inst.walk() if child.name in OPS]
    calls = any(child.name == "func.call" for child in inst.walk())
    if calls or any(Trait.POLLS in op.traits for op in ops):
        works = calls or any(
            Trait.STATEFUL in op.traits or (op.pipe and Trait.IDEMPOTENT not in op.traits) for op in ops
        )
        repeats = "False" if works else f"{seen} == ({seen} := ({''.join(name + ',' for name in state)}))"
        w.emit(f"yield core.spin({iteration}, {repeats})")


def _while(w: PyEmitter, inst: Inst) -> None:
    before, after = inst.body, inst.regions[1][0]
    carried, results, outer = _variables(w, before.args), _variables(w, inst.results), w.loops
    _hand_on(w, carried, inst.all("inits"), before.args)
    seen = w.assign("None").text
    w.mark(LoopStart(w.origin, index="round"))
    w.emit("trace.loops.append((0, 1))")
    _open_loop(w, inst)
    with w.under("while True"):
        iteration = w.mark(Iteration(w.origin))
        _receive(w, before.args, carried)
        if test := translate_block(w, before):
            go_on = w.assign(w.code(w["condition"])).text
            _hand_on(w, results, test.all("values"), after.args)
            w.passed.update(zip(inst.results, after.args, strict=True))
            w.emit(f"if not {go_on}: break")
            _receive(w, after.args, results)
            if end := translate_block(w, after):
                _hand_on(w, carried, end.operands)
                w.inst = inst
                _round_end(w, inst, iteration, seen, carried)
    w.loops = outer
    _receive(w, inst.results, results)


def _region(w: PyEmitter, region: Region, leave: Callable[[Inst], None]) -> None:
    """A region of several blocks is a loop that picks the next block by its number."""
    if len(region) == 1:
        if end := translate_block(w, region[0]):
            leave(end)
        return
    owner, outer = w.inst, w.loops
    numbers = {block: number for number, block in enumerate(region)}
    variables = {block: _variables(w, block.args) for block in region[1:]}
    current, seen = w.assign("0").text, w.assign("None").text
    state = [current, *(name for names in variables.values() for name in names)]
    w.emit(f"{' = '.join(state)} = 0")
    iteration = w.add(Iteration(w.origin))
    _open_loop(w, owner)
    w.loops = outer

    def jump(end: Inst, role: str, target: Block, source: Block) -> None:
        _hand_on(w, variables[target], end.all(role), target.args)
        w.emit(f"{current} = {numbers[target]}")
        if numbers[target] <= numbers[source]:
            _round_end(w, owner, iteration, seen, state)

    with w.under("while True"):
        for block in _reachable(region):
            with w.under(f"if {current} == {numbers[block]}"):
                _receive(w, block.args if block in variables else (), variables.get(block, ()))
                end = translate_block(w, block)
                if end and end.name == "cf.br":
                    jump(end, "values", end.targets[0], block)
                elif end and end.name == "cf.cond_br":
                    headers = f"if {w.code(w['condition'])}", "else"
                    for header, role, target in zip(headers, ("values", "else_values"), end.targets, strict=True):
                        with w.under(header):
                            jump(end, role, target, block)
                elif end:
                    leave(end)
                    w.emit("break")


def _reachable(region: Region) -> list[Block]:
    seen, pending = {region[0]}, [region[0]]
    while pending:
        targets = set(pending.pop().insts[-1].targets) - seen
        seen |= targets
        pending += targets
    return [block for block in region if block in seen]


def _execute_region(w: PyEmitter, inst: Inst) -> None:
    variables = _variables(w, inst.results)
    _region(w, inst.regions[0], lambda end: _hand_on(w, variables, end.operands, inst.results))
    _receive(w, inst.results, variables)


def _section(w: PyEmitter, inst: Inst) -> None:
    translate_block(w, inst.body)


def _call(w: PyEmitter, inst: Inst) -> None:
    unit, kind = w.unit, w.kind
    callee = unit.symbols[callee_name(inst)]
    if declared_kind(unit.attrs[callee]) not in (None, kind):
        return _skip(w, inst)
    if not callee.defined and callee.symbol == DEFERRED_WAIT:
        builder = InstBuilder(inst, kind, unit.target)
        try:
            deferred_wait(builder, inst)
        except CannotLower as error:
            raise Untranslatable(str(error), error.kind) from None
        _expansion(w, inst, builder.insts)
        return None
    if not callee.defined:
        raise Untranslatable(f"@{callee.symbol} is only declared, so there is nothing to run")
    # Looked up at the call, as the callee may be this very function.
    routine = f"{w.code(unit.routine)}({w.code(callee)}, {kind!r})"
    variables = _variables(w, inst.results)
    call = f"yield from core.call({', '.join([routine, *(w.code(w[value]) for value in inst.operands)])})"
    w.emit(f"{', '.join(variables)} = {call}" if variables else call)
    return _receive(w, inst.results, variables)


HANDLERS: dict[str, Handler] = {
    "scf.for": _for,
    "scf.if": _if,
    "scf.while": _while,
    "scf.execute_region": _execute_region,
    "section": _section,
    "func.call": _call,
    "ptolab.halt": _halt,
    "ptolab.exit": lambda w, inst: w.emit("return"),
}
