"""The function that is being traced: its open blocks, its constants, and the one way to add an instruction."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from typing import Any, NoReturn, TypeVar

from ptolab.diagnostics import InputError
from ptolab.dsl.places import Place, PlacedInst, Places, misuse, outermost_call, variable_holding
from ptolab.ir import Attribute, Block, Function, Inst, Number, Value
from ptolab.ir import types as t
from ptolab.ir.attributes import Real
from ptolab.ops import OPS, Op, OpView, broken_rule
from ptolab.target import Target

Operands = Mapping[str, Value | Sequence[Value] | None]
_Subject = TypeVar("_Subject")
_Fact = TypeVar("_Fact")

NO_JUMPS = (
    "a run-time {} cannot be left with `break`, `continue` or `return`, as its body is traced once; "
    "put what should be skipped under `with pto.if_(...)`, or write a `while` loop"
)
_ADVICE = {
    "loop": "make it before the loop; to get a scalar out of a loop, give its variable a first value before the loop",
    "branch": "make it before the branch; to get a scalar out of a branch, use pto.select or `branch.assign(...)`",
    "section": "make it before the section; cores share data only through global memory or a pto.pipe",
}


class Scope:
    """A block that instructions go into. `kind` is "kernel", "loop", "branch" or "section"."""

    def __init__(self, kind: str, place: Place, block: Block | None = None) -> None:
        self.kind = kind
        self.place = place
        self.block = block or Block()
        self.open = False


class Unit:
    """The module that is being traced. It has several functions if a kernel calls others."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.places = Places()
        self.functions: dict[Any, Function] = {}
        self._facts: dict[tuple[object, int], tuple[object, Any]] = {}

    def once(self, derive: Callable[[_Subject], _Fact], subject: _Subject) -> _Fact:
        """`derive(subject)`, kept by identity. Hashing a code object or a file's lines would read all of them."""
        key = derive, id(subject)
        if key not in self._facts:
            self._facts[key] = subject, derive(subject)  # holding it keeps its id from being reused
        fact: _Fact = self._facts[key][1]
        return fact


class FunctionTrace:
    def __init__(self, unit: Unit, place: Place, core: str | None) -> None:
        self.unit = unit
        self.target = unit.target
        self.core = core  # "cube" or "vector" where the code is for one kind of core
        self.root = Scope("kernel", place)
        self.scopes: list[Scope] = []
        self.unnamed: set[Value] = set()  # values that no variable of the user's is known to hold
        self._constants: dict[tuple[str, t.Scalar], Value] = {}
        self._prologue: list[Inst] = []
        self._verified: set[tuple[object, ...]] = set()

    def enter(self, scope: Scope) -> None:
        scope.open = True
        self.scopes.append(scope)

    def expect(self, scope: Scope) -> None:
        """Another scope is still open only if Python jumped out of its body."""
        inner = self.scopes[-1]
        if inner is not scope:
            raise InputError(NO_JUMPS.format(inner.kind), inner.place.location)

    def leave(self, scope: Scope) -> None:
        self.expect(scope)
        self.scopes.pop().open = False

    def constant(self, number: float, type: t.Scalar) -> Value:
        """Constants stand at the top of the function, each once."""
        key = repr(number), type
        if key not in self._constants:
            value = Real(number, type) if type.is_float else bool(number) if type is t.I1 else Number(int(number), type)
            name = f"c{number}{'' if type == t.INDEX else f'_{type.name}'}"
            inst = Inst.build("arith.constant", None, {"value": value}, {name: type})
            inst.source, inst.offset = self.root.place[:2]
            self._prologue.append(inst)
            self._constants[key] = inst.result
        return self._constants[key]

    def emit(
        self,
        name: str,
        operands: Operands | None = None,
        attrs: dict[str, Attribute] | None = None,
        results: Sequence[t.Type] = (),
        stem: str = "v",
        place: Place | None = None,
    ) -> Inst:
        """Adds an instruction at the user's line, if its rules allow. `stem` names a result that the user has not."""
        place = place or self.unit.places.here()
        values: list[Value] = []
        roles: list[str] = []
        for role, given in (operands or {}).items():
            if isinstance(given, Value):
                values.append(given)
                roles.append(role)
            elif given:
                values += given
                roles += [role] * len(given)
        inst = PlacedInst(name, values, roles, attrs or {}, place.source, place.offset)
        inst.loc = place.loc
        if results:
            inst.results = [Value(place.name or stem, type, inst) for type in results]
            if not place.name:
                self.unnamed.update(inst.results)
        op = OPS.get(name)
        if op and op.rules:
            self._verify(op, inst)
        self.scopes[-1].block.insts.append(inst)
        return inst

    def _verify(self, op: Op, inst: Inst) -> None:
        """An unrolled loop applies one op to the same tiles many times, and the rules need to see only the first."""
        if not inst.results and not inst.attrs:
            key = (op, *inst.roles, *inst.operands)
            if key in self._verified:
                return
            self._verified.add(key)
        if message := broken_rule(OpView(op, inst, self.target)):
            self._verified.clear()  # the user may catch the error, and try the op again
            raise inst.error(message)

    def incidental(self, value: Value, name: str) -> None:
        """Marks a value that a statement made on its way, so that it does not pass for the statement's variable."""
        value.name = name
        self.unnamed.add(value)

    def name(self, value: Value, variable: str) -> None:
        """Marks a value as the one that a variable of the user's holds."""
        value.name = variable
        self.unnamed.discard(value)

    def run(self, body: Callable[[], None]) -> Block:
        token = _ACTIVE.set(self)
        try:
            self.enter(self.root)
            outermost_call(body)
            self.emit("func.return", place=self.root.place)
            self.leave(self.root)
        finally:
            _ACTIVE.reset(token)
            for scope in self.scopes:
                scope.open = False
        self.root.block.insts[:0] = self._prologue
        self.unnamed.update(self._constants.values())
        self._sweep(self.root.block, set())
        self._keep_names_apart()
        return self.root.block

    def _keep_names_apart(self) -> None:
        """A watch looks values up by name, so none may hide a variable of the user's."""
        values = [*self.root.block.args]
        for inst in self.root.block.walk():
            values += inst.results
            if inst.regions:
                values += (arg for block in inst.blocks for arg in block.args)
        variables = {value.name for value in values if value not in self.unnamed}
        for value in self.unnamed:
            while value.name in variables:
                value.name += "_"

    def _sweep(self, block: Block, used: set[Value]) -> None:
        """Drops arithmetic that nothing uses, such as the end of a slice whose length is known."""
        kept = []
        for inst in reversed(block.insts):
            if inst.name.startswith("arith.") and inst.result not in used and inst.result in self.unnamed:
                continue
            for region in inst.regions:
                for inner in region:
                    self._sweep(inner, used)
            used.update(inst.operands)
            kept.append(inst)
        block.insts = kept[::-1]


_ACTIVE: ContextVar[FunctionTrace | None] = ContextVar("trace", default=None)
active = _ACTIVE.get


def current() -> FunctionTrace:
    trace = active()
    if trace is None:
        raise misuse("this works only while a kernel is traced; call it from a function marked @pto.jit")
    return trace


class Traced:
    """What the user holds in place of something that exists only when the kernel runs."""

    __array_priority__ = 100  # makes NumPy's scalars defer to our reflected operators
    value: Value
    scope: Scope

    def _bind(self, value: Value) -> None:
        self.value = value
        self.scope = current().scopes[-1]

    def operand(self) -> Value:
        """Its value, for use at the user's current line."""
        trace, scope = current(), self.scope
        if self.value in trace.unnamed and (name := variable_holding(self)):
            trace.name(self.value, name)
        if scope not in trace.scopes:
            what = "this value" if self.value in trace.unnamed else f"`{self.value.name}`"
            if scope.kind == "kernel":
                raise misuse(f"{what} belongs to another kernel, or to an earlier trace; pass it as an argument")
            raise misuse(
                f"{what} was made inside the {scope.kind} on line {scope.place.location.line} and does not exist "
                f"outside it; {_ADVICE[scope.kind]}"
            )
        return self.value

    def __bool__(self) -> NoReturn:
        raise misuse(
            "Python cannot branch on a run-time value. For `if`, write `with pto.if_(condition):`; for a choice of "
            "values, pto.select, pto.min or pto.max; for `and`, `or` and `not`, write `&`, `|` and `~`. "
            "Or have them translated, with @pto.jit(ast_rewrite=True)"
        )

    def __array__(self, *_: object, **__: object) -> NoReturn:
        raise misuse("NumPy cannot compute on a run-time value; use the ops in pto.tile, or pto.exp and its like")

    def __format__(self, spec: str) -> str:
        raise misuse('a run-time value has no text while the kernel is traced; write pto.print("x = %d", x)')

    def __repr__(self) -> str:
        return f"<{self.value}: {self.value.type}, known at run time; pto.print shows it>"


class Handle(Traced):
    """A session, an event or the like, which is only passed on to other ops."""

    def __init__(self, value: Value) -> None:
        self._bind(value)


def describe(item: object) -> str:
    """What something is, for an error message."""
    if isinstance(item, Traced):
        kind = type(item).__name__
        return f"a run-time {kind}" if isinstance(item.value.type, t.Scalar) else f"a {kind}"
    return repr(item) if item is None or isinstance(item, int | float | str) else f"a Python {type(item).__name__}"
