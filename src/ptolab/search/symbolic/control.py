"""Functions, branches, loops, jumps and calls."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ptolab.ir import Block, Function, Inst, Region, Value
from ptolab.ir import types as t
from ptolab.ir.control import TERMINATORS
from ptolab.ops import OPS
from ptolab.ops.functions import callee_name, core_of, declared_kind, is_section, syncs_itself
from ptolab.search.symbolic import operations, recurrences
from ptolab.search.symbolic import terms as x
from ptolab.search.symbolic.model import BranchNode, LoopNode, OpNode, buffer_at
from ptolab.search.symbolic.recurrences import Recurrence
from ptolab.search.symbolic.state import Meaning, SymbolicState, is_float, leaves, mapped
from ptolab.search.symbolic.terms import COMPUTED, Expr, Variable

Results = Sequence[Meaning]
_AGGREGATES = (t.Array, t.EventIds, t.Struct)
_MAX_EXECUTED = 200_000  # ops; after this many, calls are not followed, and loops get no closed forms
_ENDLESS = 1 << 31  # trips


def call(s: SymbolicState, function: Function, arguments: Results) -> Results | None:
    outer = s.auto_sync
    s.auto_sync = s.executable.insert_sync and not syncs_itself(function)
    s.calls.append(function)
    s.model.functions[function] = None
    s.shared |= _shared_aggregates(function)
    s.values.update(zip(function.body.args, arguments, strict=True))
    results = _region(s, function.regions[0])
    s.calls.pop()
    s.auto_sync = outer
    return results


def _shared_aggregates(function: Function) -> set[Value]:
    shared = {value for value in function.body.args if isinstance(value.type, _AGGREGATES)}
    for inst in function.walk():
        if inst.name not in OPS or OPS[inst.name].action == "scalar":
            arguments = (value for block in inst.blocks for value in block.args)
            shared.update(v for v in (*inst.operands, *inst.results, *arguments) if isinstance(v.type, _AGGREGATES))
    return shared


def _block(s: SymbolicState, block: Block) -> Results:
    """Gives the operands of its terminator."""
    for inst in block.insts:
        s.executed += 1
        if inst.name in TERMINATORS:
            return s.all(inst.operands)
        if core_of(inst) not in (None, s.kind):
            _define(s, inst, None)
        elif inst.name in _HANDLERS:
            _define(s, inst, _HANDLERS[inst.name](s, inst))
        elif is_section(inst):
            _block(s, inst.body)
        elif inst.regions:
            _unknown_regions(s, inst)
            _define(s, inst, None)
        else:
            operations.execute(s, inst)
    return ()


def _define(s: SymbolicState, inst: Inst, results: Results | None) -> None:
    if results is None or len(results) != len(inst.results):
        results = [s.unknown(value, [COMPUTED]) for value in inst.results]
    for value, meaning in zip(inst.results, results, strict=True):
        s.define(value, meaning)


def _changed_in(s: SymbolicState, owner: Inst) -> list[Value]:
    """The tiles and arrays from outside that its regions change in place."""
    changed: dict[Value, None] = {}
    inner: set[Value] = set()
    for inst in owner.walk():
        inner.update(inst.results, *(block.args for block in inst.blocks))
        if op := OPS.get(inst.name):
            for role, value in zip(inst.roles, inst.operands, strict=True):
                if role == op.rebinds or (isinstance(value.type, _AGGREGATES) and not inst.results):
                    changed[value] = None
    inner.update(*(block.args for block in owner.blocks))
    return [value for value in changed if value not in inner]


def _if(s: SymbolicState, inst: Inst) -> Results:
    condition = x.differs(s[inst["condition"]], 0)
    if x.is_constant(condition):
        region = inst.regions[0 if condition else 1]
        return _block(s, region[0]) if region else ()
    node, changed = BranchNode(*s.place(inst), condition, ([], [])), _changed_in(s, inst)
    s.nodes.append(node)
    before, ends = s.all(changed), []
    for region, nodes, test in zip(inst.regions, node.sides, (condition, x.negated(condition)), strict=True):
        s.values.update(zip(changed, before, strict=True))
        with s.inside(nodes, [test]):
            ends.append([*(_block(s, region[0]) if region else ()), *s.all(changed)])
    merged = [s.merged(value, condition, a, b) for value, a, b in zip([*inst.results, *changed], *ends, strict=True)]
    s.values.update(zip(changed, merged[len(inst.results) :], strict=True))
    return merged[: len(inst.results)]


def _carried(
    s: SymbolicState, loop: LoopNode, values: Sequence[Value], firsts: Results, trip: Callable[[], Results]
) -> Callable[[Expr], Results]:
    """Gives what the carried values are at the start of any trip. A trial `trip` shows how one trip changes them."""
    if not values:
        return lambda number: ()

    def symbol(value: Value, first: Meaning) -> Meaning:
        if isinstance(value.type, t.Scalar):
            return s.opaque([first], value.type)
        return mapped(lambda leaf: s.opaque([leaf]), first)

    symbols = list(map(symbol, values, firsts))
    forms: dict[Variable, recurrences.ClosedForm] = {}
    inputs = x.sources([COMPUTED, loop.counter])
    if s.executed < _MAX_EXECUTED:
        s.values.update(zip(values, symbols, strict=True))
        views, axioms = len(s.model.views), len(s.model.axioms)
        with s.inside([], [], loop):
            nexts = trip()
        del s.model.views[views:], s.model.axioms[axioms:]
        loop.inner = range(loop.counter.number, s.variables + 1)
        inputs = x.sources([*leaves((*firsts, *nexts)), loop.counter])
        parts = ([list(leaves(meaning)) for meaning in side] for side in (symbols, firsts, nexts))
        found = [
            Recurrence(*triple)
            for value, ours, first, following in zip(values, *parts, strict=False)
            if not is_float(value) and len(ours) == len(following)
            for triple in zip(ours, first, following, strict=True)
        ]
        forms = recurrences.solve(loop, found)

    def at(number: Expr) -> Results:
        def leaf(variable: Variable, first: Expr) -> Expr:
            if variable in forms:
                return forms[variable](number)
            later = s.opaque(inputs, variable.type)
            return later if variable.type.is_float else x.choice(x.equals(number, 0), first, later)

        return [mapped(leaf, *pair) for pair in zip(symbols, firsts, strict=True)]

    return at


def _for(s: SymbolicState, inst: Inst) -> Results:
    lower, upper, step = (s[inst[role]] for role in ("lower", "upper", "step"))
    (index, *carried), changed = inst.body.args, _changed_in(s, inst)
    firsts = s.all([*inst.all("inits"), *changed])
    if buffer_at(lower) != buffer_at(upper):  # one is an address, and how far it is from the other is not known
        upper = x.add(lower, s.opaque([lower, upper, COMPUTED]))
    s.require(inst, x.implies(x.less(lower, upper), x.less(0, step)), halts=True)
    step = x.maximum(step, 1)
    most = x.bounds(x.ceildiv(x.sub(upper, lower), step))[1]
    if most <= 0:
        return firsts[: len(carried)]
    loop = LoopNode(*s.place(inst), s.counter(repr(index), most, [x.sub(upper, lower), step]), lower, upper, step)
    s.nodes.append(loop)

    def trip() -> Results:
        s.define(index, x.add(lower, x.mul(loop.counter, step)))
        return [*_block(s, inst.body), *s.all(changed)]

    at = _carried(s, loop, [*carried, *changed], firsts, trip)
    s.values.update(zip([*carried, *changed], at(loop.counter), strict=True))
    with s.inside(loop.body, [loop.runs(loop.counter)], loop):
        trip()
    loop.inner = range(loop.counter.number, s.variables + 1)
    lasts = at(loop.trips)
    s.values.update(zip(changed, lasts[len(carried) :], strict=True))
    return lasts[: len(carried)]


def _while(s: SymbolicState, inst: Inst) -> Results:
    """Its first region runs once more than its second, which runs an opaque number of times."""
    before, after, changed = inst.body, inst.regions[1][0], _changed_in(s, inst)
    values, firsts = [*before.args, *changed], s.all([*inst.all("inits"), *changed])
    count = s.opaque([], bounds=(0, _ENDLESS))
    loop = LoopNode(*s.place(inst), s.counter("round", _ENDLESS + 1, []), 0, x.add(count, 1), 1)
    s.nodes.append(loop)
    tested: list[Meaning] = []

    def trip() -> Results:
        tested[:] = [*_block(s, before), *s.all(changed)]
        go_on = x.differs(tested[0], 0)
        branch = BranchNode(*s.place(inst), x.all_of([x.less(loop.counter, count), go_on]), ([], []))
        s.nodes.append(branch)
        s.values.update(zip(after.args, tested[1:], strict=False))
        with s.inside(branch.sides[0], [branch.condition]):
            return [*_block(s, after), *s.all(changed)]

    at = _carried(s, loop, values, firsts, trip)
    count.sources = loop.counter.sources = x.sources(tested[:1]) if tested else x.sources([COMPUTED])
    loop.upper = x.add(count, 1)  # again, so that it has those sources
    s.values.update(zip(values, at(loop.counter), strict=True))
    with s.inside(loop.body, [loop.runs(loop.counter)], loop):
        trip()
    loop.inner, loop.endless = range(loop.counter.number, s.variables + 1), x.equals(count, _ENDLESS)
    go_on = x.differs(tested[0], 0)
    if loop.varies(go_on) <= {loop.counter}:
        last, previous = (x.substitute(go_on, {loop.counter: x.sub(count, back)}) for back in (0, 1))
        s.model.axioms.append(x.all_of([x.implies(x.less(0, count), previous), x.implies(last, loop.endless)]))
    lasts = [mapped(lambda leaf: x.substitute(leaf, {loop.counter: count}), meaning) for meaning in tested[1:]]
    s.values.update(zip(changed, lasts[len(inst.results) :], strict=True))
    return lasts[: len(inst.results)]


def _region(s: SymbolicState, region: Region) -> Results | None:
    """Blocks are taken in the order of the text. One that a later block jumps to is reached in an unknown state."""
    if len(region) == 1:
        return _block(s, region[0])
    s.model.is_structured = False
    order = {block: number for number, block in enumerate(region)}
    heads = {to for block in region for to in block.insts[-1].targets if order[to] <= order[block]}
    arrivals: dict[Block, list[tuple[Expr, Results]]] = {block: [] for block in region}
    arrivals[region[0]].append((1, s.all(region[0].args)))
    owner = Inst("", [], (), {})
    owner.regions = [region]
    inside = [value for inst in owner.walk() for value in inst.operands if isinstance(value.type, t.Tile)]
    rebound = {v for inst in owner.walk() if (op := OPS.get(inst.name)) and (v := inst.get(op.rebinds or ""))}
    s.shared.update(value for inst in owner.walk() for value in inst.operands if isinstance(value.type, _AGGREGATES))
    for block in region:
        test = x.any_of(test for test, _ in arrivals[block])
        if block in heads:
            test = x.differs(s.opaque([test, COMPUTED]), 0)
        if test == 0:
            continue
        for at, value in enumerate(block.args):
            meaning = s.unknown(value, [COMPUTED]) if block in heads else arrivals[block][0][1][at]
            for came, operands in arrivals[block]:
                meaning = s.merged(value, came, operands[at], meaning) if block not in heads else meaning
            s.define(value, meaning)
        for value in dict.fromkeys(value for value in inside if value in rebound):
            s.define(value, s.unknown(value, []))
        with s.inside(s.nodes, [test]):
            _block(s, block)
            end = block.insts[-1]
            taken = x.differs(s[end["condition"]], 0) if len(end.targets) == 2 else 1
            if not x.is_constant(taken):
                s.nodes.append(BranchNode(*s.place(end), taken, ([], [])))
            for to, role, side in zip(end.targets, ("values", "else_values"), (taken, x.negated(taken)), strict=False):
                arrivals[to].append((x.all_of([test, side]), s.all(end.all(role))))
    return None


def _call(s: SymbolicState, inst: Inst) -> Results | None:
    callee = s.executable.symbols[callee_name(inst)]
    if declared_kind(s.executable.attrs[callee]) not in (None, s.kind):
        return None
    if not callee.defined or callee in s.calls or len(s.calls) > 32 or s.executed > _MAX_EXECUTED:
        s.model.is_complete = False
        return None
    return call(s, callee, s.all(inst.operands))


def _unknown_regions(s: SymbolicState, inst: Inst) -> None:
    """Each region may run any number of times, on any arguments."""
    s.model.is_structured = False
    s.nodes.append(OpNode(*s.place(inst), None, s.auto_sync, s.callees, [], [], {}))
    changed = _changed_in(s, inst)
    for region in filter(None, inst.regions):
        for value in (*changed, *region[0].args):
            s.define(value, s.unknown(value, s.all(inst.operands)))
        _region(s, region)
    for value in changed:
        s.define(value, s.unknown(value, s.all(inst.operands)))


_HANDLERS: dict[str, Callable[[SymbolicState, Inst], Results | None]] = {
    "scf.if": _if,
    "scf.for": _for,
    "scf.while": _while,
    "scf.execute_region": lambda s, inst: _region(s, inst.regions[0]),
    "func.call": _call,
}
