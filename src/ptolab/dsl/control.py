"""Run-time loops, branches and sections."""

from __future__ import annotations

import builtins
from collections.abc import Iterator, Mapping
from typing import Any, Self

from ptolab import ir
from ptolab.dsl.choices import choose
from ptolab.dsl.jumps import refuse_jumps, require_for_statement
from ptolab.dsl.places import misuse
from ptolab.dsl.python_state import is_same
from ptolab.dsl.scalars import Index, Number, Scalar, as_index, cast, i1, scalar_of, static
from ptolab.dsl.state import Carried, Guard, State, lifted, matching, standing_for
from ptolab.dsl.trace import Operands, Scope, current, describe
from ptolab.ir import Inst, Value
from ptolab.ir import types as t


def _is_natural(number: Index) -> bool:
    return number >= 0 if isinstance(number, int) else number.natural


class Loop:
    """An `scf.for`. It can be iterated, or used in a `with`."""

    iv: Scalar  # the counter

    def __init__(self, start: Index, stop: Index, step: Index, unroll: str | None, unroll_factor: int | None) -> None:
        self._hints: dict[str, Any] = {"pto.unroll": choose(unroll, ("full", "enable"), "unroll")} if unroll else {}
        if unroll_factor is not None:
            if not isinstance(unroll_factor, int) or not 0 < unroll_factor < 1 << 31:
                raise misuse(f"unroll_factor must be a positive Python int, not {describe(unroll_factor)}")
            self._hints["pto.unroll_factor"] = ir.Number(unroll_factor)
        self._bounds = static(start), static(stop), static(step)
        if is_same(self._bounds[2], 0):
            raise misuse("the step of a loop cannot be 0")
        self._first: Mapping[str, object] = {}
        self._values: dict[str, Any] = {}
        self._last: dict[str, object] = {}

    def carry(self, **first: object) -> Self:
        """Names values that pass from one iteration to the next. In the body they are attributes of the loop."""
        self._first = first
        return self

    def update(self, **values: object) -> None:
        """Gives the next iteration its values."""
        if unknown := values.keys() - self._first.keys():
            raise misuse(f"the loop does not carry `{min(unknown)}`; name it in .carry(...)")
        self._last |= values

    def final(self, name: str) -> Any:
        """A carried value, after the loop."""
        if name not in self._values:
            raise misuse(f"the loop does not carry `{name}`; name it in .carry(...)")
        return self._values[name]

    def __getattr__(self, name: str) -> Any:
        if name not in self.__dict__.get("_values", ()):
            raise AttributeError(f"the loop does not carry '{name}'")
        return self._values[name]

    def open(self, counter: str = "") -> dict[str, State]:
        """Starts the body, and gives the carried values as it sees them."""
        trace, (start, stop, step) = current(), self._bounds
        backwards = isinstance(step, int) and step < 0  # scf.for only counts up
        lower, upper, stride = (0, start - stop, -step) if backwards else self._bounds
        self._operands = {"lower": as_index(lower), "upper": as_index(upper), "step": as_index(stride)}
        self._carried = Carried(self._first)
        self._scope = Scope("loop", trace.unit.places.here())
        trace.enter(self._scope)
        value = Value("steps" if backwards else counter or "i", t.INDEX)
        self._scope.block.args.append(value)
        self.iv = start - scalar_of(value) if backwards else scalar_of(value)
        self.iv.natural = _is_natural(start) and not backwards
        if counter:
            self.iv.value.name = counter
        else:
            trace.unnamed.add(self.iv.value)
        self._values = self._carried.arguments(self._scope.block)
        self._last = dict(self._values)
        return self._values

    def close(self) -> dict[str, Any]:
        """Ends the body, and gives the carried values as they are after the loop."""
        trace, scope, carried = current(), self._scope, self._carried
        trace.expect(scope)
        values = carried.next(scope, self._last)
        carried.drop_unchanged(scope.block, values)
        if values:
            trace.emit("scf.yield", {"values": [*values.values()]})
        trace.leave(scope)
        operands: Operands = {**self._operands, "inits": [*carried.inits.values()]}
        inst = trace.emit(
            "scf.for", operands, self._hints, [value.type for value in values.values()], place=scope.place
        )
        inst.regions = [[scope.block]]
        self._values = carried.first | carried.holding(inst.results)
        return self._values

    def __enter__(self) -> Any:
        refuse_jumps("loop")
        self._guard = Guard()
        self.open()
        return self if self._first else self.iv

    def __exit__(self, error: object, *_: object) -> None:
        if error is None:
            self._guard.after_loop()
            self.close()

    def __iter__(self) -> Iterator[Scalar]:
        require_for_statement()
        return self._once()

    def _once(self) -> Iterator[Scalar]:
        self._guard = Guard()
        self.open()
        yield self.iv
        self.__exit__(None)


def for_(
    start: Index, stop: Index, *, step: Index = 1, unroll: str | None = None, unroll_factor: int | None = None
) -> Loop:
    """A run-time loop, as in `with pto.for_(0, n) as i:`. The last two options are hints for ptoas."""
    return Loop(start, stop, step, unroll, unroll_factor)


def range(
    first: Index,
    stop: Index | None = None,
    step: Index = 1,
    /,
    *,
    unroll: str | None = None,
    unroll_factor: int | None = None,
) -> Loop:
    """Like Python's, but the loop runs on the device: its body is traced once. A run-time step must be positive."""
    start, end = (0, first) if stop is None else (first, stop)
    return Loop(start, end, step, unroll, unroll_factor)


def static_range(*bounds: int) -> builtins.range:
    """A loop that is unrolled while the kernel is traced."""
    return builtins.range(*bounds)


class _Side:
    def __init__(self, branch: Branch, side: int) -> None:
        self._branch, self._side = branch, side

    def __enter__(self) -> None:
        self._branch.switch(self._side)
        self._guard = Guard()

    def __exit__(self, error: object, *_: object) -> None:
        if error is None:
            self._guard.after_branch()


class Branch:
    """An `scf.if`. Its body is the side that is taken; `then_` and `else_` spell out both."""

    def __init__(self, condition: Number) -> None:
        self._condition = cast(condition if isinstance(condition, Scalar) else bool(condition), i1).operand()
        place = current().unit.places.here()
        self.scopes = Scope("branch", place), Scope("branch", place)
        self._assigned: tuple[dict[str, object], dict[str, object]] = {}, {}
        self._side = 0
        self._values: dict[str, Any] = {}
        self.then_, self.else_ = _Side(self, 0), _Side(self, 1)

    def open(self) -> None:
        current().enter(self.scopes[0])

    def switch(self, side: int) -> None:
        current().leave(self.scopes[self._side])
        self._side = side
        current().enter(self.scopes[side])

    def assign(self, **values: object) -> None:
        """Gives values that outlive the branch, as its attributes. Both sides must give the same names."""
        self._assigned[self._side].update(values)

    def get(self, name: str) -> Any:
        if name not in self._values:
            raise misuse(
                f"the branch gives no `{name}`; give it with .assign(...) on both sides, and read it afterwards"
            )
        return self._values[name]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return self.get(name)

    def close(self) -> dict[str, Any]:
        trace, (then, otherwise) = current(), self._assigned
        if lone := then.keys() ^ otherwise.keys():
            raise misuse(f"`{min(lone)}` is assigned on only one side of the branch; assign it on both")
        self._values = {name: item for name, item in then.items() if is_same(item, otherwise[name])}
        self.switch(0)
        models = {name: lifted(name, item, otherwise[name]) for name, item in then.items() if name not in self._values}
        for side in (0, 1) if models else ():
            self.switch(side)
            given = otherwise if side else models
            trace.emit("scf.yield", {"values": [matching(name, given[name], models[name]) for name in models]})
        trace.leave(self.scopes[self._side])
        first, second = self.scopes
        types = [model.value.type for model in models.values()]
        inst = trace.emit("scf.if", {"condition": self._condition}, None, types, place=first.place)
        inst.regions = [[first.block], [second.block] if second.block.insts else []]
        for (name, model), value in zip(models.items(), inst.results, strict=True):
            value.name = name
            self._values[name] = standing_for(model, value)
        return self._values

    def __enter__(self) -> Self:
        refuse_jumps("branch")
        self.open()
        self._guard = Guard()
        return self

    def __exit__(self, error: object, *_: object) -> None:
        if error is None:
            self._guard.after_branch()
            self.close()


def if_(cond: Number) -> Branch:
    """A run-time branch, as in `with pto.if_(i == 0):`."""
    return Branch(cond)


class else_:
    """The other side of the `with pto.if_(...)` just before it."""

    def __enter__(self) -> None:
        trace = current()
        before: list[Inst] = trace.scopes[-1].block.insts[-1:]
        if not before or before[0].name != "scf.if" or before[0].regions[1]:
            raise misuse("pto.else_() must come straight after a `with pto.if_(...)` that has only one side")
        refuse_jumps("branch")
        self._scope, self._guard = Scope("branch", trace.unit.places.here()), Guard()
        before[0].regions = [before[0].regions[0], [self._scope.block]]
        trace.enter(self._scope)

    def __exit__(self, error: object, *_: object) -> None:
        if error is None:
            self._guard.after_branch()
            current().leave(self._scope)


class section:
    """Code for one kind of core, "cube" or "vector". What is outside any section runs on all of a block's cores."""

    def __init__(self, kind: str) -> None:
        self._kind = choose(kind, ("cube", "vector"), "the kind of core")

    def __enter__(self) -> None:
        trace = current()
        if trace.core not in (None, self._kind):
            raise misuse(f"this code is already for the {trace.core} core, so it cannot be for the {self._kind} core")
        self._scope = None if trace.core else Scope("section", trace.unit.places.here())
        if self._scope:
            trace.emit(f"pto.section.{self._kind}").regions = [[self._scope.block]]
            trace.enter(self._scope)
            trace.core = self._kind

    def __exit__(self, error: object, *_: object) -> None:
        if self._scope and error is None:
            current().leave(self._scope)
            current().core = None
