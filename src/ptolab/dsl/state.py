"""Variables whose values cross the edge of a run-time loop or branch."""

from __future__ import annotations

import dis
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from itertools import zip_longest
from numbers import Real
from operator import itemgetter
from types import CodeType
from typing import Any

from ptolab.dsl.places import misuse, user_frame
from ptolab.dsl.pointers import Pointer
from ptolab.dsl.python_state import PythonState, is_same
from ptolab.dsl.scalars import Scalar, cast, common_type, scalar_of
from ptolab.dsl.tiles import Tile
from ptolab.dsl.trace import Scope, Traced, current, describe
from ptolab.ir import Block, Inst, Value

State = Scalar | Tile | Pointer


def is_usable(item: object) -> bool:
    """Whether it is a number, or something traced that still exists here."""
    return item.scope.open if isinstance(item, Traced) else isinstance(item, Real)


def lifted(name: str, item: Any, other: Any = None) -> State:
    """`item` as something that the IR can carry. A number takes a type that also suits `other`."""
    if isinstance(item, Tile | Pointer):
        return item
    if not isinstance(item, Scalar | Real):
        raise misuse(
            f"`{name}` is {describe(item)}, but only numbers, tiles and pointers can change at run time; "
            "for a tensor, change an offset and slice with that"
        )
    return cast(item, common_type(item, other) if isinstance(other, Scalar | Real) else common_type(item))  # type: ignore[arg-type]


def matching(name: str, item: object, model: State) -> Value:
    """The value of `item`, in the type of the one that it replaces."""
    new = lifted(name, item, model)
    if isinstance(new, Scalar) and isinstance(model, Scalar):
        if new.element.is_float and not model.element.is_float:
            start = f"pto.{new.dtype.__name__}(0)"
            raise misuse(f"`{name}` starts as an integer but becomes a float; start it as one, such as {start}")
        new = cast(new, model.dtype)
    if new.value.type != model.value.type:
        raise misuse(f"`{name}` must keep one type, but is both {model.value.type} and {new.value.type}")
    return new.operand()


def standing_for(model: State, value: Value) -> State:
    if isinstance(model, Scalar):
        return scalar_of(value, model.dtype)
    return Tile(value, len(model.shape)) if isinstance(model, Tile) else type(model)(value)


def _is_allocated_in(value: Value, inside: set[Inst]) -> bool:
    maker = value.maker
    if maker is None or maker not in inside:
        return False
    if maker.name == "scf.if":
        at = maker.results.index(value)
        return any(_is_allocated_in(region[0].insts[-1].operands[at], inside) for region in maker.regions)
    views = maker.name in ("pto.subview", "pto.treshape", "pto.bitcast")
    return maker.name == "pto.alloc_tile" or (views and _is_allocated_in(maker.operands[0], inside))


class Carried:
    """The variables that a loop hands from each iteration to the next."""

    def __init__(self, first: Mapping[str, object]) -> None:
        self.first = dict(first)
        self.models = {name: lifted(name, item) for name, item in first.items()}
        self.inits = {name: model.operand() for name, model in self.models.items()}

    def arguments(self, block: Block) -> dict[str, State]:
        """Gives the block, which is open, an argument for each."""
        values = [Value(name, init.type) for name, init in self.inits.items()]
        block.args += values
        return self.holding(values)

    def holding(self, values: Sequence[Value]) -> dict[str, State]:
        for name, value in zip(self.models, values, strict=True):
            value.name = name
            current().unnamed.discard(value)
        return {name: standing_for(self.models[name], value) for name, value in zip(self.models, values, strict=True)}

    def next(self, scope: Scope, last: Mapping[str, object]) -> dict[str, Value]:
        values = {name: matching(name, last[name], model) for name, model in self.models.items()}
        tiles = [name for name, model in self.models.items() if isinstance(model, Tile)]
        inside = set(scope.block.walk()) if tiles else set()
        for name in tiles:
            if _is_allocated_in(values[name], inside):
                raise misuse(
                    f"`{name}` is given a tile that this loop allocates, which the next iteration would overwrite; "
                    f"copy into it with `{name}[...] = ...`, or update it in place, as in `{name} += ...`"
                )
        return values

    def drop_unchanged(self, block: Block, values: dict[str, Value]) -> None:
        """A tile that is updated in place is not carried at all."""
        args = dict(zip(values, block.args[len(block.args) - len(values) :], strict=True))
        same = {args[name]: self.inits[name] for name in values if values[name] is args[name]}
        if not same:
            return
        for inst in block.walk():
            inst.operands = [same.get(operand, operand) for operand in inst.operands]
        block.args = [arg for arg in block.args if arg not in same]
        for name, arg in args.items():
            if arg in same:
                del values[name], self.inits[name], self.models[name]
            else:
                values[name] = same.get(values[name], values[name])


def _accesses(code: CodeType) -> dict[str, list[tuple[int, bool]]]:
    """For each variable, the offset of each instruction that names it, and whether that reads it."""
    accesses: dict[str, list[tuple[int, bool]]] = {}
    for step in dis.get_instructions(code):
        if "FAST" in step.opname or "DEREF" in step.opname:
            # From Python 3.13 on, one instruction may name two, as STORE_FAST_LOAD_FAST does.
            names = step.argval if isinstance(step.argval, tuple) else (step.argval,)
            verbs = [word for word in step.opname.split("_") if word in ("LOAD", "STORE")]
            for name, verb in zip_longest(names, verbs):
                accesses.setdefault(name, []).append((step.offset, verb == "LOAD" and "CLEAR" not in step.opname))
    return accesses


class Guard:
    """The body of a loop or branch runs once in Python, so a variable that it changes unseen would give wrong code."""

    def __init__(self) -> None:
        self.frame = user_frame()
        self.start = self.frame.f_lasti
        known = self.frame.f_locals
        self.variables = {name: held for name, held in known.items() if is_usable(held)}
        self._state = PythonState(self.frame)

    def _changed(self) -> dict[str, object]:
        now = self.frame.f_locals
        return {name: now[name] for name, old in self.variables.items() if name in now and not is_same(old, now[name])}

    def _is_read_next(self, name: str, offset: int) -> bool:
        accesses = current().unit.once(_accesses, self.frame.f_code).get(name, [])
        following = bisect_right(accesses, offset, key=itemgetter(0))
        return following < len(accesses) and accesses[following][1]

    def after_loop(self) -> None:
        for name in sorted(self._changed()):
            if self._is_read_next(name, self.start):
                raise misuse(
                    f"`{name}` changes from one iteration to the next, but this loop does not carry it; write "
                    f"`for ... in pto.range(...)` in a function marked @pto.jit or @pto.func, "
                    f"or use `.carry({name}=...)`"
                )
        self.state_unchanged("loop")

    def state_unchanged(self, kind: str) -> None:
        if name := self._state.changed():
            raise misuse(
                f"this run-time {kind} changes `{name}`, which is Python's own: that would happen once, while the "
                "kernel is traced. Keep what changes in a local variable or a pto.LocalArray, or unroll the "
                f"{kind} by giving it Python values"
            )

    def after_branch(self) -> None:
        for name, new in sorted(self._changed().items()):
            outlives = is_usable(new) and getattr(new, "scope", None) is not current().scopes[-1]
            if outlives and self._is_read_next(name, self.frame.f_lasti):
                raise misuse(
                    f"`{name}` is set in a run-time branch and read after it, where it would always have the new "
                    f"value; use pto.select, or `branch.assign({name}=...)` on both sides"
                )
        self.state_unchanged("branch")
