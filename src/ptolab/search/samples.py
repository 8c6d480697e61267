"""One choice of the unknowns, and how the solver finds one that is close to another."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ptolab.ir import types as t
from ptolab.ops.arithmetic import INTEGER
from ptolab.search.solver import Solver
from ptolab.search.symbolic import terms as x
from ptolab.search.symbolic.scalars import float_test
from ptolab.search.symbolic.terms import Expr, Term, Variable

Cell = tuple[Variable, int]  # a buffer's contents, and the index of an element
_PLAIN_FLOATS = (1.0, 0.0, -1.0, 0.5, 2.0)


@dataclass(frozen=True)
class Sample:
    """A value for each unknown. A buffer is filled with that of its `contents`, except for the `cells`."""

    values: tuple[tuple[Variable, Any], ...]
    cells: tuple[tuple[Cell, Any], ...] = ()

    def __getitem__(self, unknown: Any) -> Any:
        """Anything that is not one of its unknowns, such as a number, stands for itself."""
        return dict(self.values).get(unknown, unknown)

    def changed(self, values: Mapping[Variable, Any]) -> Sample:
        """A buffer with new contents loses its cells."""
        kept = (item for item in self.cells if values.get(item[0][0], self[item[0][0]]) == self[item[0][0]])
        return Sample(tuple((unknown, values.get(unknown, old)) for unknown, old in self.values), tuple(kept))

    def filled(self, contents: Variable, value: Any) -> Sample:
        """For a buffer that may so far have held seeded data."""
        return replace(self, values=tuple((dict(self.values) | {contents: value}).items()))

    def evaluate(self, term: Expr, others: Mapping[Term, Expr] | None = None) -> Expr:
        """The term is a number afterwards, unless it has variables that are no unknowns."""
        cells = dict(self.cells)

        def read(contents: Variable, index: Expr, version: Expr) -> Expr:
            if self[contents] is contents or not x.is_constant(index):
                return x.load(contents, index, version)
            return cells.get((contents, index), self[contents])

        return x.substitute(term, {**dict(self.values), **(others or {})}, read)


def same(type: t.Scalar, a: Expr, b: Expr) -> Expr:
    if not type.is_float:
        return x.equals(a, b)
    return float_test("uno" if b != b else "oeq", type, a, b)


def nearest(solver: Solver, goal: Expr, start: Sample, wishes: Sequence[Expr] = ()) -> Sample | None:
    """A sample that meets the goal, and those wishes that it can. Each unknown stays as in `start`, or is minimal."""
    is_possible = solver.possible(goal)
    if is_possible is False or solver.budget.is_spent:
        return None
    if any(map(_is_nonlinear, x.subterms([goal, *wishes]))):
        for fixed in _restrictions(start, x.free([goal])):
            if sample := _solve(solver, x.all_of([goal, *wishes]), start, (), fixed):
                return sample
    return _solve(solver, goal, start, wishes, {}) if is_possible else None


def _is_nonlinear(term: Term) -> bool:
    return term.op == "mul" or (term.op in INTEGER and INTEGER[term.op].divides and not x.is_constant(term.args[1]))


def _restrictions(start: Sample, mentioned: frozenset[Term]) -> Iterator[dict[Variable, Any]]:
    """Products of unknowns are hard for the solver, so it first gets a few blocks and one size at a time to choose."""
    sizes = {unknown: value for unknown, value in start.values if unknown.role == "argument" and unknown.low >= 0}
    blocks = next((unknown for unknown, _ in start.values if unknown.role == "blocks"), None)
    counts = dict.fromkeys([start[blocks], 2, 3]) if blocks else ()
    launches = [{blocks: count} for count in counts if blocks and blocks.low <= count <= blocks.high] or [{}]
    for launch in launches:
        yield from [
            launch | {s: v for s, v in sizes.items() if s != free} for free in reversed(sizes) if free in mentioned
        ] or [launch | sizes]
    yield from filter(None, launches) if sizes.keys() - mentioned or len(sizes) > 1 else ()


def met(solver: Solver, sample: Sample, wishes: Sequence[Expr]) -> list[Expr]:
    """The wishes that can hold together with a sample's scalars."""
    scalars = {unknown: value for unknown, value in sample.values if unknown.role != "contents"}
    with solver.assuming(about=wishes, fixed=scalars):
        return _grant(solver, wishes)


def _solve(
    solver: Solver, goal: Expr, start: Sample, wishes: Sequence[Expr], fixed: Mapping[Variable, Any]
) -> Sample | None:
    start, mentioned = start.changed(fixed), x.free([goal, *wishes, *solver.premises])
    loads = x.ordered(term for term in mentioned if term.op == "load" and start[term.data] is not term.data)
    wanted = (mentioned | {term.data for term in loads}) - fixed.keys()
    unknowns = [unknown for unknown, _ in start.values if unknown in wanted]
    with solver.assuming(goal, about=[*wishes, *unknowns], fixed=fixed):
        if not solver.check():
            return None
        _grant(solver, wishes)
        uniform = {same(term.data.type, term, term.data): term for term in loads}
        for test in _grant(solver, list(uniform)):
            del uniform[test]
        moved = [unknown for unknown in unknowns if not solver.keep(same(unknown.type, unknown, start[unknown]))]
        if not solver.check():
            return None
        for unknown in moved:
            _minimize(solver, unknown, unknown.type)
        for term in uniform.values():
            _minimize(solver, term.args[0], t.INDEX)
            _minimize(solver, term, term.data.type)
        if not solver.check():
            return None
        sample = start.changed(dict(zip(unknowns, solver.values(unknowns), strict=True)))
        found = {(term.data, solver.values(term.args[:1])[0]): solver.values([term])[0] for term in loads}
    cells = [(cell, value) for cell, value in (dict(sample.cells) | found).items() if value != sample[cell[0]]]
    return replace(sample, cells=tuple(sorted(cells, key=lambda item: (item[0][0].number, item[0][1]))))


def _grant(solver: Solver, wishes: Sequence[Expr]) -> list[Expr]:
    """Earlier wishes come first. Most can all be met, so they are tried together, and then by halves."""
    if solver.keep(x.all_of(wishes)):
        return list(wishes)
    half = len(wishes) // 2
    return _grant(solver, wishes[:half]) + _grant(solver, wishes[half:]) if half else []


def _minimize(solver: Solver, term: Expr, type: t.Scalar) -> None:
    """Pins a term to the least value that is not negative, or else to the negative one nearest to zero."""
    if x.is_constant(term):
        return
    if type.is_float:
        any(solver.keep(same(type, term, plain)) for plain in _PLAIN_FLOATS)
        return
    size = term if solver.keep(x.at_most(0, term)) else x.sub(0, term)
    low, high = 0, 1
    while not (answer := solver.check(x.within(size, 0, high))):
        if high >> 64 or answer is None:
            return
        low, high = high + 1, max(high * high, 16) if high >> 8 else high * 16
    high = solver.values([size])[0]
    while low < high:
        middle = (low + high) // 2
        if solver.check(x.within(size, 0, middle)):
            high = solver.values([size])[0]
        else:
            low = middle + 1
    solver.keep(x.equals(size, high))
