"""Functions, blocks, loops, branches and calls."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from difflib import get_close_matches

from ptolab.events import Action
from ptolab.ir import Block, Inst, Region, Value
from ptolab.ir import types as t
from ptolab.ir.control import TERMINATORS
from ptolab.machine.plans.place import Plan
from ptolab.machine.translate import descriptors, fifos, inspection, sync
from ptolab.machine.translate.values import Code
from ptolab.machine.translate.writer import Handler, Untranslatable, Writer
from ptolab.ops import OPS
from ptolab.ops.functions import core_of, declared_kind
from ptolab.target import Pipe

_MAX_LOOP_DEPTH = 18  # CPython compiles at most 20 nested blocks
_POLLS = ("load", "poll", "tload")
_CHANGES_NOTHING = (
    *_POLLS,
    "scalar",
    "constant",
    "flush_cache",
    "dsb",
    "fence",
    "barrier",
    "tgetval",
    "set_flag",
    "wait_flag",
)


def function_body(w: Writer) -> None:
    names = [w.fresh() for _ in w.function.body.args]
    w.lines[0] = f"def routine({', '.join(['core', *names])}):"
    for value, name in zip(w.function.body.args, names, strict=True):
        w.receive(value, name)
    if fifos.idles_second_lane(w) and not w.function.signature.outputs:
        w.emit("if core.launch_values['subblock_idx']: return")
    _region(w, w.function.regions[0], lambda end: _return(w, end))


def _block(w: Writer, block: Block) -> Inst | None:
    """Translates all but the terminator, which it returns. That is None also if the end cannot be reached."""
    outer, known = len(w.cleanups), len(w.scope)
    w.scope += block.args
    end = None
    for inst in block.insts:
        w.inst = inst
        if inst.name in TERMINATORS:
            end = inst
        elif not _instruction(w, inst):
            del w.cleanups[outer:], w.scope[known:]
            return None
    if end is None or end.name != "func.return":
        while len(w.cleanups) > outer:
            w.cleanups.pop()()
    del w.scope[known:]
    w.inst = end or w.inst
    return end


def _instruction(w: Writer, inst: Inst) -> bool:
    op, owner = OPS.get(inst.name), core_of(inst)
    try:
        if owner and owner != w.kind:
            if declared_kind(w.attrs) and op and op.action != "section":
                raise Untranslatable(
                    f"{inst.name} needs a {owner} core, but this function runs on a {w.kind} core", "invalid"
                )
            _skip(w, inst)  # as ptoas would, by cutting the function into sections
        elif handler := w.handlers.get(op.action if op else inst.name):
            handler(w, inst)
        else:
            close = get_close_matches(inst.name, OPS, n=1, cutoff=0.85)
            hint = f"; did you mean {close[0]}?" if close and not op else ""
            raise Untranslatable(f"{inst.name} is not supported: only tile-level ops run, and no micro-ops{hint}")
    except Untranslatable as error:
        w.inst = inst
        w.halt(error.kind, str(error))
        return False
    w.scope += inst.results
    if w.executable.watch and not inst.regions and w.executable.watch.covers(inst):
        inspection.watch(w, inst)
    return True


def _skip(w: Writer, inst: Inst) -> None:
    for value in inst.results:
        if isinstance(value.type, t.Tile):
            w.define(value, descriptors.stand_in_tile(w, value))
        else:
            w.receive(value, w.assign("(0,) * 32" if isinstance(value.type, t.View) else "0").text)


def _variables(w: Writer, values: Sequence[Value]) -> list[str]:
    return [w.fresh() for _ in values]


def _hand_on(w: Writer, variables: Sequence[str], sources: Sequence[Value], receivers: Sequence[Value] = ()) -> None:
    if variables:
        w.emit(f"{', '.join(variables)} = {w.codes([w[value] for value in sources])}")
    for receiver, source in zip(receivers, sources, strict=False):
        w.passed.setdefault(receiver, source)


def _receive(w: Writer, values: Sequence[Value], variables: Sequence[str]) -> None:
    for value, variable in zip(values, variables, strict=True):
        w.receive(value, variable)


def _open_loop(w: Writer, inst: Inst) -> None:
    if len(w.loops) >= _MAX_LOOP_DEPTH:
        raise Untranslatable(f"loops nest deeper than the limit of {_MAX_LOOP_DEPTH}")
    w.loops = (*w.loops, inst)


def _cost(inst: Inst) -> int:
    """The instructions of one round. Inner loops pay for their own rounds."""
    inner = (child for region in inst.regions for block in region for child in block.insts)
    return 1 + sum(_cost(child) if child.name not in ("scf.for", "scf.while") else 1 for child in inner)


def _for(w: Writer, inst: Inst) -> None:
    index, *carried = inst.body.args
    variables, counter, outer = _variables(w, carried), w.fresh(), w.loops
    _hand_on(w, variables, inst.all("inits"), carried)
    w.passed.update(zip(inst.results, carried, strict=True))
    bounds = [w["lower"], w["upper"], w["step"]]
    start = w.executable.add(Plan(w.place.step(Action.LOOP, Pipe.S, label=repr(index))))
    _open_loop(w, inst)
    with w.under(f"for {counter} in core.loop({start}, {w.codes(bounds)}, {_cost(inst)})"):
        w.mark(Action.ITERATION)
        w.define(index, Code(counter, max(b.bound if isinstance(b, Code) else abs(b) for b in bounds[:2])))
        _receive(w, carried, variables)
        if end := _block(w, inst.body):
            _hand_on(w, variables, end.operands)
    w.loops = outer
    _receive(w, inst.results, variables)


def _if(w: Writer, inst: Inst) -> None:
    variables, condition = _variables(w, inst.results), w.code(w["condition"])
    for header, region in zip((f"if {condition}", "else"), inst.regions, strict=True):
        if region:
            with w.under(header):
                if end := _block(w, region[0]):
                    _hand_on(w, variables, end.operands, inst.results)
    _receive(w, inst.results, variables)


def _round_end(w: Writer, inst: Inst, iteration: int, seen: str, state: Sequence[str]) -> None:
    """Ends a round of a loop with no fixed count. One that polls memory lets the other cores run."""
    w.emit(f"core.spend({_cost(inst)})")
    actions = {OPS[child.name].action if child.name in OPS else child.name for child in inst.walk()}
    if actions & {*_POLLS, "func.call"}:
        works = any(
            OPS[c.name].pipe and OPS[c.name].action not in _CHANGES_NOTHING for c in inst.walk() if c.name in OPS
        )
        works = works or bool(
            actions & {"func.call", "set_event", "wait_event", "syncall", "pop", "array_set", "struct_set"}
        )
        repeats = "False" if works else f"{seen} == ({seen} := ({''.join(name + ',' for name in state)}))"
        w.emit(f"yield core.spin({iteration}, {repeats})")


def _while(w: Writer, inst: Inst) -> None:
    before, after = inst.body, inst.regions[1][0]
    carried, results, outer = _variables(w, before.args), _variables(w, inst.results), w.loops
    _hand_on(w, carried, inst.all("inits"), before.args)
    seen = w.assign("None").text
    w.mark(Action.LOOP, label="round")
    w.emit("trace.loops.append((0, 1))")
    _open_loop(w, inst)
    with w.under("while True"):
        iteration = w.mark(Action.ITERATION)
        _receive(w, before.args, carried)
        if test := _block(w, before):
            go_on = w.assign(w.code(w["condition"])).text
            _hand_on(w, results, test.all("values"), after.args)
            w.passed.update(zip(inst.results, after.args, strict=True))
            w.emit(f"if not {go_on}: break")
            _receive(w, after.args, results)
            if end := _block(w, after):
                _hand_on(w, carried, end.operands)
                w.inst = inst
                _round_end(w, inst, iteration, seen, carried)
    w.loops = outer
    _receive(w, inst.results, results)


def _region(w: Writer, region: Region, leave: Callable[[Inst], None]) -> None:
    """A region of several blocks is a loop that picks the next block by its number."""
    if len(region) == 1:
        if end := _block(w, region[0]):
            leave(end)
        return
    owner, outer = w.inst, w.loops
    numbers = {block: number for number, block in enumerate(region)}
    variables = {block: _variables(w, block.args) for block in region[1:]}
    current, seen = w.assign("0").text, w.assign("None").text
    state = [current, *(name for names in variables.values() for name in names)]
    w.emit(f"{' = '.join(state)} = 0")
    iteration = w.executable.add(Plan(w.place.step(Action.ITERATION, Pipe.S)))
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
                end = _block(w, block)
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


def _execute_region(w: Writer, inst: Inst) -> None:
    variables = _variables(w, inst.results)
    _region(w, inst.regions[0], lambda end: _hand_on(w, variables, end.operands, inst.results))
    _receive(w, inst.results, variables)


def _section(w: Writer, inst: Inst) -> None:
    _block(w, inst.body)


def _return(w: Writer, inst: Inst) -> None:
    for cleanup in reversed(w.cleanups):
        cleanup()
    w.inst = inst
    sync.function_end(w)
    w.emit(f"return {w.codes([w[value] for value in inst.operands])}")


def _call(w: Writer, inst: Inst) -> None:
    executable, kind = w.executable, w.kind
    callee = executable.symbols[inst.attrs["callee"].rpartition("::")[2]]
    if declared_kind(executable.attrs[callee]) not in (None, kind):
        return _skip(w, inst)
    if not callee.defined:
        raise Untranslatable(f"@{callee.symbol} is only declared, so there is nothing to run")
    # Looked up at the call, as the callee may be this very function.
    routine = f"{w.code(executable.kernel(callee.symbol))}.routine({kind!r})"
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
}
