"""Closed forms for the integers that a loop carries from one trip to the next."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from ptolab.search.symbolic import terms as x
from ptolab.search.symbolic.model import LoopNode
from ptolab.search.symbolic.terms import Expr, Term, Variable

ClosedForm = Callable[[Expr], Expr]  # from the number of a trip to the value at its start
_MAX_STATES = 256  # of a cycle that is followed by trying it
_MAX_TABLE = 16


class Recurrence(NamedTuple):
    variable: Variable  # stands for the value at the start of a trip
    first: Expr
    next: Expr


def solve(loop: LoopNode, recurrences: Sequence[Recurrence]) -> dict[Variable, ClosedForm]:
    forms = {r.variable: form for r in recurrences if (form := _progression(loop, r))}
    cycling = [r for r in recurrences if r.variable not in forms and x.is_constant(r.first)]
    while outside := [r for r in cycling if not x.free([r.next]) <= {other.variable for other in cycling}]:
        cycling = [r for r in cycling if r not in outside]
    return forms | _cycles(cycling)


def _progression(loop: LoopNode, recurrence: Recurrence) -> ClosedForm | None:
    """For a value that grows by a fixed step, perhaps modulo some number, or that does not depend on its past."""
    variable, first, following = recurrence
    if not loop.varies(step := x.sub(following, variable)):
        return lambda trip: x.add(first, x.mul(trip, step))
    if loop.varies(following) <= {loop.counter}:
        return lambda trip: x.choice(x.equals(trip, 0), first, x.substitute(following, {loop.counter: x.sub(trip, 1)}))
    shift, parts = x.linear(following)
    (part, factor), *others = parts.items()
    if others or factor != 1 or part.op != "mod":
        return None
    inner, modulus = part.args
    stride = x.add(x.sub(inner, variable), shift)
    low, high = x.bounds(x.sub(first, shift))
    if loop.varies(stride) or low < 0 or high >= modulus:
        return None
    return lambda trip: x.add(x.mod(x.add(first, -shift, x.mul(trip, stride)), modulus), shift)


def _cycles(recurrences: Sequence[Recurrence]) -> dict[Variable, ClosedForm]:
    """For values that start as constants and depend only on each other, as two buffers that swap places do."""
    variables = [r.variable for r in recurrences]
    seen: dict[tuple[int, ...], int] = {}
    state = tuple(r.first for r in recurrences)
    while state not in seen:
        if len(seen) > _MAX_STATES:
            return {}
        seen[state] = len(seen)
        values: dict[Term, Expr] = dict(zip(variables, state, strict=True))
        state = tuple(x.substitute(r.next, values) for r in recurrences)
    start = seen[state]
    columns = zip(variables, zip(*seen, strict=True), strict=True)
    return {variable: form for variable, column in columns if (form := _table(column[:start], column[start:]))}


def _table(lead_in: Sequence[int], cycle: Sequence[int]) -> ClosedForm | None:
    step = cycle[1] - cycle[0] if cycle[1:] else 0
    is_even = all(value == cycle[0] + step * at for at, value in enumerate(cycle))
    if len(lead_in) > _MAX_TABLE or (len(cycle) > _MAX_TABLE and not is_even):
        return None

    def form(trip: Expr) -> Expr:
        phase = x.mod(x.sub(trip, len(lead_in)), len(cycle))
        value = x.add(cycle[0], x.mul(phase, step)) if is_even else lookup(cycle, phase)
        return x.choice(x.less(trip, len(lead_in)), lookup(lead_in, trip), value) if lead_in else value

    return form


def lookup(table: Sequence[Expr], index: Expr) -> Expr:
    """`table[index]`, by bisection. An index outside it gives the nearer end."""
    if len(table) == 1:
        return table[0]
    half = len(table) // 2
    test = x.less(index, half)
    if x.is_constant(test):
        return lookup(table[:half], index) if test else lookup(table[half:], x.sub(index, half))
    return x.choice(test, lookup(table[:half], index), lookup(table[half:], x.sub(index, half)))
