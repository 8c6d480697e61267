"""What the search asks the solver for. Each goal is a formula, which holds for arguments that are worth a run."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import combinations

from ptolab.search.accesses import at_ends, axes_inside, inside, position_terms
from ptolab.search.symbolic import terms as x
from ptolab.search.symbolic.model import KernelModel, LoopNode, Node, OpNode, Requirement, terms_of, walk
from ptolab.search.symbolic.terms import Expr, Term
from ptolab.target import COUNTER_MAX, FLAG_IDS

_TRIPS = (0, 1, 2, 3)
_FIFO_SLOTS = 8  # unless its attributes say otherwise
_SHORT_ROTATION = 2 * FLAG_IDS
_MAX_ROTATION = 1 << 16  # a larger modulus is that of an integer type


def _distinct(goals: Iterable[Expr]) -> list[Expr]:
    return [goal for goal in dict.fromkeys(goals) if not x.is_constant(goal)]


def safety(model: KernelModel) -> list[Expr]:
    """Wishes that keep a run from ending early, or from skipping an access, for a reason that is not its goal."""
    halting = (test for node in model.requirements if node.halts for test in at_ends(model, node, node.holds))
    others = (test for node in model.requirements if not node.halts for test in at_ends(model, node, node.holds))
    bounded = (test for node, use in model.uses if inside(use) != 1 for test in at_ends(model, node, inside(use)))
    return [wish for wish in _distinct([*halting, *others, *bounded]) if x.COMPUTED not in wish.sources]


def some_work(model: KernelModel) -> list[Expr]:
    """Wishes for a run in which every loop has a trip, and no tile is empty."""
    entered = (next(at_ends(model, loop, loop.runs(0))) for loop in model.loops)
    filled = (
        next(at_ends(model, node, x.all_of([x.less(0, use.tile.rows), x.less(0, use.tile.cols)])))
        for node in model.ops
        for use in node.tiles
        if not x.is_constant(use.tile.rows) or not x.is_constant(use.tile.cols)
    )
    return _distinct([*entered, *filled])


def whole_tiles(model: KernelModel) -> list[Expr]:
    return _distinct(test for node in model.requirements if node.full != 1 for test in at_ends(model, node, node.full))


def branch_sides(model: KernelModel) -> list[Expr]:
    return _distinct(
        x.all_of([node.guard, test]) for node in model.branches for test in (node.condition, x.negated(node.condition))
    )


def trip_counts(model: KernelModel) -> list[Expr]:
    """A few trips, and just enough to pass each rotation of buffers, ids and counters."""
    dynamic = [loop for loop in model.loops if not x.is_constant(loop.trips)]
    few = (x.all_of([loop.guard, loop.has_trips(count)]) for count in _TRIPS for loop in dynamic)
    return _distinct([*few, *(goal for loop in dynamic for goal in _rotations(loop))])


def _rotations(loop: LoopNode) -> Iterator[Expr]:
    nodes, period = list(walk(loop.body)), 1
    for node in nodes:
        for term in x.subterms(_local_terms(node)):
            if term.op in ("mod", "floordiv", "rem", "div") and loop.counter in x.free(term.args[:1]):
                dividend, modulus = term.args
                if x.is_constant(modulus) and modulus > _MAX_ROTATION:
                    continue
                is_short = x.is_constant(modulus) and modulus <= _SHORT_ROTATION
                period = max(period, modulus) if is_short else period
                for laps, extra in ((1, 0), (1, 1), (2, 0), (2, 1)) if is_short else ((1, 0), (2, 0)):
                    yield x.all_of([node.guard, x.at_most(x.add(x.mul(modulus, laps), extra), dividend)])
    actions = {node.action for node in nodes if isinstance(node, OpNode)}
    counts = {period + 1, 2 * period, 2 * period + 1}
    if actions & {"push", "pop", "alloc_entry"}:
        counts |= {_FIFO_SLOTS // 2 + 1, _FIFO_SLOTS + 1, 2 * _FIFO_SLOTS + 1}
    if "set_event" in actions:
        counts |= {5, COUNTER_MAX + 1, period * (COUNTER_MAX + 1) + 1}
    yield from (x.all_of([loop.guard, loop.runs(count - 1)]) for count in sorted(counts) if count > _TRIPS[-1])


def _local_terms(node: Node) -> list[Expr]:
    return node.local_terms if isinstance(node, OpNode) else terms_of(node)


def tails(model: KernelModel) -> list[Expr]:
    """Each side of each clamp and select, and divisions with and without a remainder."""
    goals: list[Expr] = []
    seen: set[Term] = set()
    for node in model.nodes:
        shapes = (count for use in node.globals for count in use.moved) if isinstance(node, OpNode) else ()
        for term in x.subterms([*_local_terms(node), *shapes]):
            if term not in seen and term.sources:
                seen.add(term)
                goals += (x.all_of([node.guard, case]) for case in _cases(term))
    for loop in model.loops:
        if x.is_constant(loop.step) and loop.step > 1:
            goals += (x.all_of([loop.guard, case]) for case in _remainders(x.sub(loop.upper, loop.lower), loop.step))
    return _distinct(goals)


def _cases(term: Term) -> list[Expr]:
    if term.op in ("min", "max"):
        a, b = term.args
        near = [x.equals(x.sub(a, b), gap) for gap in (-1, 1)] if term.op == "min" else []
        return [x.less(a, b), x.less(b, a), x.equals(a, b), *near]
    if term.op == "choice":
        return [term.args[0], x.negated(term.args[0])]
    if term.op in ("mod", "floordiv", "div", "rem", "ceildiv") and x.bounds(term.args[1])[0] <= _MAX_ROTATION:
        return _remainders(*term.args)
    return []


def _remainders(dividend: Expr, divisor: Expr) -> list[Expr]:
    is_constant = x.is_constant(divisor) and divisor > 0
    rest = x.mod(dividend, divisor) if is_constant else x.integer("rem", dividend, divisor)
    many = x.all_of([x.less(1, divisor), x.less(divisor, dividend)])
    return [
        x.all_of([many, x.equals(rest, 0)]),
        x.all_of([many, x.differs(rest, 0)]),
        x.within(dividend, 1, x.sub(divisor, 1)),
    ]


def block_counts(model: KernelModel) -> list[Expr]:
    """Two and three blocks, with more work than blocks and with less."""
    if x.is_constant(model.blocks):
        return []
    shared = [loop for loop in model.loops if model.block in x.sources(terms_of(loop))]
    second = x.equals(model.block, 1)
    loads = (x.all_of([second, loop.guard, loop.has_trips(count)]) for loop in shared for count in _TRIPS[:3])
    return _distinct([x.equals(model.blocks, 2), x.equals(model.blocks, 3), *loads])


def changes(model: KernelModel) -> list[Expr]:
    """A branch or an inner loop that goes one way in one trip, and the other way in the next, as data can make it."""
    goals = []
    tests = [(node, node.condition) for node in model.branches] + [(loop, loop.runs(0)) for loop in model.loops]
    for node, test in tests:
        for loop in node.loops:
            if loop.counter in x.free([test]) and any(source.role == "contents" for source in x.sources([test])):
                following = {
                    v: v.twin() for v in loop.varies(x.all_of([node.guard, test])) if isinstance(v, x.Variable)
                }
                following[loop.counter] = x.add(loop.counter, 1)
                for side in (test, x.negated(test)):
                    then = x.substitute(x.all_of([node.guard, x.negated(side)]), following)
                    goals.append(x.all_of([node.guard, side, then]))
    return _distinct(goals)


def violations(model: KernelModel) -> list[Expr]:
    """An id, a slot, a valid shape or an address out of range, and an access past its view, by sizes alone."""
    requirements = (node for node in model.requirements if not model.indices([node.holds]))
    broken = [x.all_of([node.guard, x.negated(node.holds)]) for node in requirements]
    for node, use in model.uses:
        if not model.indices(position_terms(use)):
            broken += (x.all_of([node.guard, x.negated(test)]) for test in axes_inside(use.view, use.moved))
    ids = (node for node in model.requirements if is_about_id(model, node))
    return _distinct([*broken, *(x.all_of([node.guard, x.negated(node.holds)]) for node in ids)])


def is_about_id(model: KernelModel, requirement: Requirement) -> bool:
    return any(isinstance(node, OpNode) and "id" in node.numbers for node in model.at(requirement.inst.location))


def pairs(model: KernelModel) -> Iterator[Expr]:
    """Every two of the branch sides and short trip counts at once."""
    dynamic = [loop for loop in model.loops if not x.is_constant(loop.trips)]
    few = [x.all_of([loop.guard, loop.has_trips(count)]) for loop in dynamic for count in _TRIPS]
    for a, b in combinations(_distinct([*branch_sides(model), *few]), 2):
        apart = {v: v.twin() for v in x.free([b]) if isinstance(v, x.Variable) and (v.is_local or v.role == "block")}
        yield x.all_of([a, x.substitute(b, apart), x.less(x.substitute(model.block, apart), model.blocks)])
