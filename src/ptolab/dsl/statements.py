"""What `rewrite` turns Python's own statements into. Each behaves as plain Python until it meets a run-time value.

After every step, the rewritten code copies `values` into its variables.
"""

from __future__ import annotations

import builtins
from collections.abc import Callable, Iterable, Iterator, Sequence
from numbers import Real
from typing import Any

from ptolab.dsl import control
from ptolab.dsl.control import Branch, Loop
from ptolab.dsl.places import user_frame
from ptolab.dsl.scalars import Scalar, cast, i1
from ptolab.dsl.state import Carried, Guard, State, lifted
from ptolab.dsl.trace import Scope, Traced, current


def _variables(names: Iterable[str]) -> dict[str, Any]:
    known = user_frame().f_locals
    return {name: known[name] for name in names if name in known}


def span(function: Callable[..., Any], *bounds: Any, **options: Any) -> Any:
    """A call of something named `range`. Python's own becomes a run-time loop if a bound is a run-time value."""
    if function is builtins.range and any(isinstance(bound, Scalar) for bound in bounds):
        function = control.range
    return function(*bounds, **options)


class _Repeated:
    def __init__(self, names: Sequence[str]) -> None:
        self.names = names  # the variables that the body sets, and whose values it or later code may read
        self.values: dict[str, Any] = {}

    def first(self) -> dict[str, Any]:
        self._guard = Guard()
        known = _variables(self.names)
        known = {name: item for name, item in known.items() if not isinstance(item, Traced) or item.scope.open}
        self._fixed = {name: item for name, item in known.items() if not isinstance(item, State | Real)}
        return {name: item for name, item in known.items() if name not in self._fixed}

    def last(self) -> dict[str, Any]:
        self._guard.state_unchanged("loop")
        for name, item in _variables(self._fixed).items():
            if item is not self._fixed[name]:
                lifted(name, self._fixed[name])  # refuses it, and says why
        return self.values | _variables(self.values)


class For(_Repeated):
    def over(self, items: Iterable[Any], counter: str) -> Iterable[Any]:
        return self._traced(items, counter) if isinstance(items, Loop) else items

    def _traced(self, loop: Loop, counter: str) -> Iterator[Scalar]:
        self.values = loop.carry(**self.first()).open(counter)
        yield loop.iv
        loop.update(**self.last())
        self.values = loop.close()


class While(_Repeated):
    """Runs as `while begin(): if not test(condition): continue; body`.

    The first run-time condition only shows that the loop is one. It is traced again inside an `scf.while`.
    """

    def __init__(self, names: Sequence[str]) -> None:
        super().__init__(names)
        self._state = "python"

    def begin(self) -> bool:
        trace = current()
        if self._state == "python":
            self._mark = len(trace.scopes[-1].block.insts)
        elif self._state == "found":
            del trace.scopes[-1].block.insts[self._mark :]
            self._carried = Carried(self.first())
            self._before = self._enter()
            self._state = "traced"
        elif self._state == "traced":
            self._close()
        return self._state != "done"

    def _enter(self) -> Scope:
        scope = Scope("loop", current().unit.places.here())
        current().enter(scope)
        self.values = self._carried.arguments(scope.block)
        return scope

    def test(self, condition: Any) -> bool:
        if self._state == "python":
            self._state = "found" if isinstance(condition, Scalar) else "python" if condition else "done"
            return self._state == "python"
        operands = {"condition": cast(condition, i1).operand(), "values": self._before.block.args}
        current().emit("scf.condition", operands)  # type: ignore[arg-type]
        current().leave(self._before)
        self._body = self._enter()
        return True

    def _close(self) -> None:
        trace, inits = current(), [*self._carried.inits.values()]
        trace.expect(self._body)
        trace.emit("scf.yield", {"values": [*self._carried.next(self._body, self.last()).values()]})
        trace.leave(self._body)
        inst = trace.emit("scf.while", {"inits": inits}, None, [init.type for init in inits])
        inst.regions = [[self._before.block], [self._body.block]]
        self.values, self._state = self._carried.holding(inst.results), "done"


class If:
    """Runs as `if first(): body`, `if second(): other body`, `join()`."""

    def __init__(self, names: Sequence[str], wanted: Sequence[str], condition: Any) -> None:
        self._names = names  # the variables that either side sets
        self._wanted = wanted  # those that later code may read
        self._branch = Branch(condition) if isinstance(condition, Scalar) else None
        self._taken = bool(self._branch or condition)
        self.values: dict[str, Any] = {}

    def first(self) -> bool:
        if self._branch:
            self._before, self._guard = _variables(self._names), Guard()
            self._branch.open()
        return self._taken

    def second(self) -> bool:
        if self._branch is None:
            return not self._taken
        self._then, self.values = _variables(self._wanted), self._before
        self._branch.switch(1)
        return True

    def join(self) -> None:
        if self._branch is None:
            return
        self._guard.state_unchanged("branch")
        otherwise = _variables(self._then)
        # What one side leaves undefined, or holds from an earlier loop, is an error only if it is used.
        sides = self._branch.scopes
        names = [n for n, item in self._then.items() if _exists(item, sides[0]) and _exists(otherwise[n], sides[1])]
        self._branch.assign(**{name: otherwise[name] for name in names})
        self._branch.switch(0)
        self._branch.assign(**{name: self._then[name] for name in names})
        self.values = self._branch.close()


def _exists(item: object, scope: Scope) -> bool:
    return (
        not isinstance(item, Traced)
        or item.scope is scope
        or (item.scope.open and item.scope is not current().scopes[-1])
    )


def either(condition: Any, then: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
    """`then() if condition else otherwise()`"""
    if not isinstance(condition, Scalar):
        return then() if condition else otherwise()
    branch = Branch(condition)
    branch.open()
    branch.assign(choice=then())
    branch.switch(1)
    branch.assign(choice=otherwise())
    return branch.close()["choice"]


def conjunction(first: Any, second: Callable[[], Any]) -> Any:
    return either(first, second, lambda: first)


def disjunction(first: Any, second: Callable[[], Any]) -> Any:
    return either(first, lambda: first, second)


def negation(value: Any) -> Any:
    return ~cast(value, i1) if isinstance(value, Scalar) else not value
