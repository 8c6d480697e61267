"""Solves a build folder's dynamic extents from what its orchestration asks of them.

This is concolic execution. The orchestration runs without its kernels, on extents that carry a term besides their
value. When it stops at a reshape or a view, the comparison that stopped it is negated, and the solver picks again.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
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


class TracedInt(int):
    """An integer with the term that gives it. Its comparisons are logged, each as the test that turned out true."""

    term: Expr
    log: list[Expr]

    def __new__(cls, value: int, term: Expr, log: list[Expr]) -> Self:
        self = super().__new__(cls, value)
        self.term, self.log = term, log
        return self

    def __neg__(self) -> int:
        return TracedInt(-int(self), x.sub(0, self.term), self.log)

    __hash__ = int.__hash__


def _term(number: int) -> Expr:
    return number.term if isinstance(number, TracedInt) else int(number)


def _arithmetic(name: str, is_reflected: bool) -> Callable[[TracedInt, Any], Any]:
    def method(self: TracedInt, other: Any) -> Any:
        if not isinstance(other, int):
            return NotImplemented
        a, b = (other, self) if is_reflected else (self, other)
        value, term = getattr(operator, name)(int(a), int(b)), _ARITHMETIC[name](_term(a), _term(b))
        is_kept = isinstance(term, x.Term) and term.depth < _MAX_DEPTH and (name != "and_" or value == int(a))
        return TracedInt(value, term, self.log) if is_kept else value

    return method


def _comparison(name: str) -> Callable[[TracedInt, Any], Any]:
    def method(self: TracedInt, other: Any) -> Any:
        if not isinstance(other, int):
            return NotImplemented
        holds, test = getattr(operator, name)(int(self), int(other)), x.compare(name, self.term, _term(other))
        if not x.is_constant(test):
            self.log.append(test if holds else x.negated(test))
        return holds

    return method


for _name in _ARITHMETIC:
    setattr(TracedInt, f"__{_name.rstrip('_')}__", _arithmetic(_name, False))
    setattr(TracedInt, f"__r{_name.rstrip('_')}__", _arithmetic(_name, True))
for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    setattr(TracedInt, f"__{_name}__", _comparison(_name))


class Rehearsal(Machine):
    """Runs an orchestration, and ends each of its tasks at once."""

    log: Sequence[Expr] = ()
    needed: Expr | None = None  # what would have got it past its first fault

    def launch(
        self, task: Task, kernels: Kernels, arguments: Arguments, done: Callable[[], None] = lambda: None
    ) -> None:
        super().launch(task, (), arguments, done)

    def report(self, problem: Problem, trace: Trace | None = None) -> None:
        if self.needed is None and self.log and problem.kind in ("invalid", "out-of-bounds"):
            self.needed = x.negated(self.log[-1])
        super().report(problem, trace)
