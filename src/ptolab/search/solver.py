"""Questions about terms, put to z3 as SMT-LIB text, which is many times faster than building its Python objects."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np

from ptolab.ir import types as t
from ptolab.numerics.formats import dtype_of, scalar
from ptolab.ops.arithmetic import INTEGER
from ptolab.search.budget import Budget
from ptolab.search.symbolic import terms as x
from ptolab.search.symbolic.scalars import FLOAT_SORTS
from ptolab.search.symbolic.terms import Expr, Term, Variable

# z3 counts its own work, in "resource units". A limit on those, unlike one on time, is the same on every machine.
_UNITS_PER_QUERY = 100_000
_UNITS_PER_WORK = 5
_WORK_PER_QUERY = 40
_WORK_PER_TERM = 8
_MAX_FAILURES = 2  # after so many in one scope, harder questions there are not asked
_TESTS = {"at_most_0": "(<= {} 0)", "is_0": "(= {} 0)", "is_not_0": "(distinct {} 0)"}
_VALUE = re.compile(r"\(- \d+\)|#x[0-9a-f]+|\d+")


def _held_as(type: t.Scalar) -> t.Scalar:
    """The solver lacks the narrowest floats. No arithmetic on them is followed, so an f32 can stand for one."""
    return t.F32 if type.is_float and type.name not in FLOAT_SORTS else type


def _sort(type: t.Scalar) -> str:
    type = _held_as(type)
    return "(_ FloatingPoint {} {})".format(*FLOAT_SORTS[type.name]) if type.is_float else "Int"


def _literal(number: float, type: t.Scalar = t.INDEX) -> str:
    if not type.is_float:
        return str(int(number)) if number >= 0 else f"(- {-int(number)})"
    type = _held_as(type)
    bits = int(scalar(float(number), dtype_of(type.name)).view(f"u{type.size}"))
    return "((_ to_fp {} {}) #x{:0{}x})".format(*FLOAT_SORTS[type.name], bits, 2 * type.size)


class Solver:
    """`premises` hold in every question. One that mentions a buffer's contents holds of each element that is read."""

    def __init__(self, budget: Budget) -> None:
        self.budget = budget
        self.premises: list[Expr] = []
        self._names: dict[Term, str] = {}
        self._buffers: set[Variable] = set()
        self._definitions: list[str] = []
        self._answers: dict[tuple[Expr, int], bool | None] = {}
        self._units = 0
        self._failures = 0  # how often the solver has given up in this scope

    @cached_property
    def _context(self) -> Any:
        import z3

        context = z3.Context()
        z3.Z3_eval_smtlib2_string(context.ref(), f"(set-option :reproducible-resource-limit {_UNITS_PER_QUERY})")
        return context

    def _send(self, text: str) -> str:
        import z3

        script, self._definitions = "".join(self._definitions) + text, []
        return str(z3.Z3_eval_smtlib2_string(self._context.ref(), script))

    def possible(self, *tests: Expr) -> bool | None:
        """Whether they can all hold. None if the solver gave up."""
        test = x.all_of(tests)
        if x.is_constant(test):
            return bool(test)
        key = test, len(self.premises)
        if key not in self._answers and self.budget.is_spent:
            return None
        if key not in self._answers:
            with self.assuming(test):
                self._answers[key] = self.check()
        return self._answers[key]

    def always(self, test: Expr, given: Expr = 1) -> bool:
        return self.possible(given, x.negated(test)) is False

    @contextmanager
    def assuming(
        self, *tests: Expr, about: Iterable[Expr] = (), fixed: Mapping[Variable, Any] | None = None
    ) -> Iterator[None]:
        """A scope for `check`, `keep` and `values`, which does not nest.

        `about` are other terms that will be asked about. `fixed` variables are written as their values.
        """
        facts = [*tests, *self.premises]
        leaves = x.ordered(x.free([*facts, *about]))
        for leaf in leaves:
            if leaf.op == "load" and leaf.args[1] == 0:
                facts += [x.substitute(p, {leaf.data: leaf}) for p in self.premises if leaf.data in x.free([p])]
        self._definitions, self._failures = ["(push)"], 0
        self._names = {variable: _literal(value, variable.type) for variable, value in (fixed or {}).items()}
        integers = (leaf for leaf in leaves if not x.type_of(leaf).is_float)
        ranges = [f"(<= {_literal(leaf.low)} {self._number(leaf)} {_literal(leaf.high)})" for leaf in integers]
        self._send(f"(assert (and true {' '.join([*ranges, *map(self._truth, facts)])}))")
        try:
            yield
        finally:
            self._send("(pop)")
            self._names, self._buffers = {}, set()

    def check(self, *tests: Expr) -> bool | None:
        """Whether these can hold too. If so, `values` tells how."""
        if self.budget.is_spent or (tests and self._failures >= _MAX_FAILURES):
            return None
        extra = " ".join(map(self._truth, tests))
        answer = self._send(f"(check-sat-assuming ({extra}))(get-info :rlimit)")
        units = int(re.findall(r"\d+", answer)[-1])
        self.budget.spend(_WORK_PER_QUERY + (units - self._units) // _UNITS_PER_WORK)
        self._units = units
        holds = {"sat": True, "unsat": False}.get(answer.split()[0])
        self._failures += holds is None
        return holds

    def keep(self, test: Expr) -> bool:
        """Adds a test to the scope, if it can hold."""
        if test == 1:
            return True
        if test == 0 or not self.check(test):
            return False
        self.insist(test)
        return True

    def insist(self, test: Expr) -> None:
        self._send(f"(assert {self._truth(test)})")

    def values(self, terms: Sequence[Expr]) -> list[Any]:
        """Straight after a `check` that succeeded."""
        return [self._value(term) if isinstance(term, Term) else term for term in terms]

    def _value(self, term: Term) -> float:
        type, name = _held_as(x.type_of(term)), self._number(term)
        answer = self._send(f"(eval {f'(fp.to_ieee_bv {name})' if type.is_float else name} :completion true)").strip()
        if not _VALUE.fullmatch(answer):  # a NaN has no one pattern of bits, and a division by zero no one result
            return float("nan") if type.is_float else 0
        if type.is_float:
            return float(np.array(int(answer[2:], 16), f"u{type.size}").view(dtype_of(type.name)))
        return -int(answer[3:-1]) if answer[0] == "(" else int(answer)

    # Spelling

    def _truth(self, test: Expr) -> str:
        if x.is_constant(test):
            return "true" if test else "false"
        return self._name(test) if test.op in x.TESTS else f"(distinct {self._name(test)} 0)"

    def _number(self, term: Expr, type: t.Scalar = t.INDEX) -> str:
        if x.is_constant(term):
            return _literal(term, type)
        return f"(ite {self._name(term)} 1 0)" if term.op in x.TESTS else self._name(term)

    def _name(self, term: Term) -> str:
        if term not in self._names:
            self.budget.spend(_WORK_PER_TERM)
            sort = "Bool" if term.op in x.TESTS else _sort(x.type_of(term))
            body = None if isinstance(term, Variable) else self._body(term)
            name = self._names[term] = f"t{len(self._names)}"
            self._definitions.append(
                f"(define-fun {name} () {sort} {body})" if body else f"(declare-const {name} {sort})"
            )
        return self._names[term]

    def _body(self, term: Term) -> str:
        if term.op in ("all", "any"):
            return f"({'and' if term.op == 'all' else 'or'} {' '.join(map(self._truth, term.args))})"
        if term.op == "choice":
            return f"(ite {self._truth(term.args[0])} {self._number(term.args[1])} {self._number(term.args[2])})"
        args = [self._number(arg, term.data.operand if term.op == "formula" else t.INDEX) for arg in term.args]
        if term.op in _TESTS:
            return _TESTS[term.op].format(*args)
        if term.op == "sum":
            parts = (f"(* {_literal(factor)} {arg})" for factor, arg in zip(term.data[1:], args, strict=True))
            return f"(+ {_literal(term.data[0])} {' '.join(parts)})"
        if term.op == "load":
            if term.data not in self._buffers:
                self._buffers.add(term.data)
                self._definitions.append(f"(declare-fun m{term.data.number} (Int Int) {_sort(term.data.type)})")
            return f"(m{term.data.number} {' '.join(args)})"
        formula = (
            term.data.smt if term.op == "formula" else "(mod {a} {b})" if term.op == "mod" else INTEGER[term.op].smt
        )
        return str(formula.format(a=args[0], b=args[-1]))
