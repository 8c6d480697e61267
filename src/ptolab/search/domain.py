"""The arguments that a verdict is about: all that meet the stated preconditions, and the inferred ones."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from ptolab.inputs.arguments import arrays_of
from ptolab.inputs.assumptions import Assumption
from ptolab.inputs.parameters import Parameter
from ptolab.ir import types as t
from ptolab.search.accesses import MAX_MEETINGS, inside, meetings_between_cores, position_terms
from ptolab.search.samples import Sample, nearest
from ptolab.search.solver import Solver
from ptolab.search.symbolic import terms as x
from ptolab.search.symbolic.model import KernelModel, OpNode
from ptolab.search.symbolic.scalars import FLOAT_SORTS, float_test
from ptolab.search.symbolic.terms import Expr, Variable
from ptolab.target import LANES, Target

BETWEEN_BLOCKS = ("syncall", "notify", "poll")


class TermAlgebra:
    """Gives an assumption its meaning as a term. `known` has each parameter's value or contents, or else None."""

    def __init__(self, blocks: Expr, known: Sequence[Expr | None], args: Sequence[Any]) -> None:
        self._blocks, self._known, self._args = blocks, known, args

    def blocks(self) -> Expr:
        return self._blocks

    def extent(self, position: int, axis: int) -> Expr:
        raise IndexError("a pointer has no shape")

    def parameter(self, position: int, index: int | None) -> Expr:
        known, given = self._known[position], self._args[position]
        if known is not None:
            return known if index is None else x.load(known, index)
        array = arrays_of(given)[0]
        if not hasattr(array, "reshape"):
            raise IndexError("it names a parameter that has no value to choose")
        if index is None:  # a run checks the elements themselves
            return Variable("opaque", "element", -1 - position)
        return array.reshape(-1)[index].item()

    def apply(self, operation: str, a: Expr, b: Expr) -> Expr:
        if operation in ("and", "or"):
            return (x.all_of if operation == "and" else x.any_of)([a, b])
        types = [x.type_of(side) for side in (a, b) if not x.is_constant(side)]
        is_arithmetic = operation in ("add", "sub", "mul", "floordiv", "mod")
        if any(type.is_float for type in types) or any(isinstance(side, float) for side in (a, b)):
            if operation == "sub" and a == 0 and not types:
                return -b
            if is_arithmetic or len(set(types)) > 1 or any(type.name not in FLOAT_SORTS for type in types):
                raise ArithmeticError("a float can only be compared, with a number or a float of its own type")
            return float_test("une" if operation == "ne" else f"o{operation}", (types or [t.F32])[0], a, b)
        if not is_arithmetic:
            return x.compare(operation, a, b)
        if operation in ("floordiv", "mod") and b == 0:
            return a if operation == "mod" else 0  # as for given arguments
        if operation != "mod":
            return x.integer(operation, a, b)
        return x.mod(a, b) if x.is_constant(b) and b > 0 else x.sub(a, x.mul(x.floordiv(a, b), b))


def stated(assumption: Assumption, parameters: Sequence[Parameter], model: KernelModel, args: Sequence[Any]) -> Expr:
    return assumption.meaning(parameters, TermAlgebra(model.blocks, model.arguments, args))


def assume(solver: Solver, assumption: Assumption, test: Expr) -> None:
    """`test` is what the assumption means."""
    if solver.possible(test) is False:
        raise assumption.error("no arguments meet it, with those that are given and the other assumptions")
    if test != 1:
        solver.premises.append(test)


def meets_blocks(node: OpNode) -> bool:
    """Whether an op synchronizes with other blocks."""
    return node.action in BETWEEN_BLOCKS or (node.action == "set_event" and node.inst.attrs.get("ffts_mode") == 0)


def syncall_counts(model: KernelModel) -> Iterator[Expr]:
    """That each barrier with a count of cores gets just that many."""
    for node in model.ops:
        count = node.numbers.get("cores", 0)
        if node.action == "syncall" and all(v.role in ("argument", "blocks") for v in x.sources([count])):
            lanes = LANES if "cube" in model.cores else 1
            vectors = lanes if "vector" in model.cores else 0
            each = {"aic_only": 1, "aiv_only": lanes}.get(
                node.inst.attrs["core_type"], vectors + ("cube" in model.cores)
            )
            yield x.any_of([x.equals(count, 0), x.equals(count, x.mul(model.blocks, each))])


def intended_blocks(model: KernelModel, solver: Solver, target: Target) -> range:
    """The numbers of blocks that the kernel is written for."""
    blocks, most = model.blocks, int(model.blocks.high)
    asks = model.block in model.steering or blocks in model.steering
    if any(map(meets_blocks, model.ops)):  # blocks that wait for each other must all be running
        most = min(most, target.cores("cube" if "cube" in model.cores else "vector"))
    exact = _least(model, solver, x.all_of(syncall_counts(model))) or 1
    room = _room(model, solver)
    if exact > 1 or not asks:
        exact = min(exact, room or exact)  # a barrier for more blocks than the views have room for is a fault
        return range(exact, exact + 1)
    if blocks not in model.steering:
        most = min(most, _stride(model, solver) or most)
    if blocks in model.steering or model.sizes & model.steering:
        return range(1, min(room or most, most) + 1)
    # Nothing tells it how much work there is, so its author had one number in mind, or a greatest one.
    has_own_part = any(model.block in x.sources(position_terms(use)) for _, use in model.uses if use.effect.writes)
    if has_own_part and not any(map(meets_blocks, model.ops)):
        return range(1, min(room or most, most) + 1)
    sides = (
        x.all_of([node.guard, test]) for node in model.branches for test in (node.condition, x.negated(node.condition))
    )
    exact = room or max([1 + has_own_part, *(_least(model, solver, side) or 1 for side in sides)])
    return range(min(exact, most), min(exact, most) + 1)


def _least(model: KernelModel, solver: Solver, test: Expr) -> int | None:
    """The fewest blocks with which a test can hold."""
    if x.free([test]).isdisjoint([model.block, model.blocks]):
        return 1 if test != 0 else None
    sample = nearest(solver, test, Sample(((model.blocks, 1),)))
    return sample[model.blocks] if sample else None


def _stride(model: KernelModel, solver: Solver) -> int | None:
    """The n of a loop in which a block takes every n-th item. With more blocks than that, two take the same."""
    counts = []
    for meeting in islice(meetings_between_cores(model), MAX_MEETINGS):
        counters = {
            leaf: 0 for leaf in x.free([meeting.likely]) if isinstance(leaf, Variable) and leaf.role == "counter"
        }
        if counters and not model.indices([meeting.place]):
            count = _least(model, solver, meeting.likely) or 0
            with_fewer = x.all_of([meeting.likely, x.less(model.blocks, count)])
            in_first_trips = x.all_of([x.substitute(meeting.likely, counters), x.equals(model.blocks, count)])
            if count > 2 and solver.possible(x.any_of([with_fewer, in_first_trips])) is False:
                counts.append(count - 1)
    return min(counts, default=None)


def _room(model: KernelModel, solver: Solver) -> int | None:
    """How many blocks the views of fixed shape have room for, if each block takes the part that its index picks."""
    overruns = []
    for node, use in model.uses:
        inputs = x.sources([inside(use)])
        if model.block in inputs and model.blocks not in inputs:
            others = {variable: 0 for variable in inputs if variable.role == "argument"}
            if inputs - {model.block, model.lane} <= others.keys() and model.sizes.isdisjoint(others):
                overruns.append(x.all_of([node.guard, x.negated(x.substitute(inside(use), others))]))
    counts = [count - 1 for overrun in dict.fromkeys(overruns) if (count := _least(model, solver, overrun))]
    return min(filter(None, counts), default=None)
