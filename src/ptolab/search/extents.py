"""Solves a build folder's dynamic extents from what its orchestration asks of them.

This is concolic execution. The orchestration runs without its kernels, on extents that carry a term besides their
value. When it stops at a reshape or a view, the comparison that stopped it is negated, and the solver picks again.
"""

from __future__ import annotations

import operator
from collections import deque
from collections.abc import Callable
from typing import Any, Self

from ptolab.device import Machine
from ptolab.device.launch import Arguments, Kernels
from ptolab.findings import Problem
from ptolab.search.symbolic import terms as x
from ptolab.search.symbolic.terms import Expr
from ptolab.trace import Task, Trace


def _remainder(a: Expr, b: Expr) -> Expr | None:
    return x.mod(a, b) if x.is_constant(b) and b > 0 else None


def _masked(a: Expr, b: Expr) -> Expr | None:
    """C's conversions are written as masks, which change nothing in an extent."""
    return a if x.is_constant(b) and b >> 30 and (b + 1).bit_count() == 1 else None


_ARITHMETIC: dict[str, Callable[..., Expr | None]] = {
    "add": x.add,
    "sub": x.sub,
    "mul": x.mul,
    "floordiv": x.floordiv,
    "mod": _remainder,
    "and_": _masked,
}
_MAX_DEPTH = 24
_LOGGED = 4096


class TracedInt(int):
    """An integer that knows how it was computed, and that logs its comparisons.

    An orchestration makes millions, and few of their terms are ever needed, so each is worked out when first asked for.
    """

    log: ComparisonLog
    depth: int  # of the recipes that are still to be followed
    _recipe: Callable[[], Expr | None]

    def __new__(cls, value: int, log: ComparisonLog, recipe: Callable[[], Expr | None], depth: int = 0) -> Self:
        self = super().__new__(cls, value)
        self.log, self._recipe, self.depth = log, recipe, depth
        return self

    def term(self) -> Expr:
        term = self._recipe()
        if not isinstance(term, x.Term) or term.depth >= _MAX_DEPTH:
            term = int(self)
        self._recipe, self.depth = lambda: term, 0
        return term

    def __neg__(self) -> int:
        return 0 - self

    __hash__ = int.__hash__


class ComparisonLog(deque[tuple[str, TracedInt, int, bool]]):
    """The latest comparisons: the relation, its two sides, and whether it held."""

    def __init__(self) -> None:
        super().__init__(maxlen=_LOGGED)

    def last_test(self) -> Expr | None:
        """Of those that other extents could have turned the other way, the last, as the test that came out true."""
        for relation, a, b, holds in reversed(self):
            if not x.is_constant(test := x.compare(relation, _term(a), _term(b))):
                return test if holds else x.negated(test)
        return None


def _term(number: int) -> Expr:
    return number.term() if isinstance(number, TracedInt) else int(number)


def _arithmetic(name: str, is_reflected: bool) -> Callable[[TracedInt, Any], Any]:
    compute, symbolic = getattr(operator, name), _ARITHMETIC[name]

    def method(self: TracedInt, other: Any) -> Any:
        if not isinstance(other, int):
            return NotImplemented
        a, b = (other, self) if is_reflected else (self, other)
        value = compute(int(a), int(b))
        if name == "and_" and value != int(a):
            return value
        depth = 1 + max(self.depth, getattr(other, "depth", 0))
        result = TracedInt(value, self.log, lambda: symbolic(_term(a), _term(b)), depth)
        return value if depth > _MAX_DEPTH and x.is_constant(result.term()) else result

    return method


def _comparison(name: str) -> Callable[[TracedInt, Any], Any]:
    compare = getattr(operator, name)

    def method(self: TracedInt, other: Any) -> Any:
        if not isinstance(other, int):
            return NotImplemented
        holds = compare(int(self), int(other))
        self.log.append((name, self, other, holds))
        return holds

    return method


for _name in _ARITHMETIC:
    setattr(TracedInt, f"__{_name.rstrip('_')}__", _arithmetic(_name, False))
    setattr(TracedInt, f"__r{_name.rstrip('_')}__", _arithmetic(_name, True))
for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    setattr(TracedInt, f"__{_name}__", _comparison(_name))


class Rehearsal(Machine):
    """Runs an orchestration, and ends each of its tasks at once."""

    log: ComparisonLog
    needed: Expr | None = None  # what would have got it past its first fault

    def launch(
        self, task: Task, kernels: Kernels, arguments: Arguments, done: Callable[[], None] = lambda: None
    ) -> None:
        super().launch(task, (), arguments, done)

    def report(self, problem: Problem, trace: Trace | None = None) -> None:
        if self.needed is None and problem.kind in ("invalid", "out-of-bounds") and (test := self.log.last_test()):
            self.needed = x.negated(test)
        super().report(problem, trace)
