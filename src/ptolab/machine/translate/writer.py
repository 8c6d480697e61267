"""The state of one translation, and the few shapes of code that all handlers write."""

from __future__ import annotations

import math
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from types import TracebackType
from typing import TYPE_CHECKING, Any

from ptolab.diagnostics import Finding, Kind
from ptolab.events import Action
from ptolab.ir import Function, Inst, Value
from ptolab.ir import types as t
from ptolab.machine.core import Stall
from ptolab.machine.faults import Halt
from ptolab.machine.plans.place import Draft, Extents, Place, Plan
from ptolab.machine.translate.values import UNBOUNDED, Code, Memo, ViewValue, codes_in, provenance
from ptolab.ops import OPS
from ptolab.ops.functions import syncs_itself
from ptolab.target import CoreKind, Pipe

if TYPE_CHECKING:
    from ptolab.machine.executable import Executable

Handler = Callable[["Writer", Inst], None]

_PROLOGUE = (
    "run, trace, queue, flags, table = core.pad, core.trace, core.queue, core.flags, core.table",
    "log, put = trace.steps.append, trace.addresses.append",
)


class Untranslatable(Exception):
    """Raised by a handler; the core halts if it ever reaches the instruction."""

    def __init__(self, message: str, kind: Kind = "unsupported") -> None:
        super().__init__(message)
        self.kind = kind


def site_in(traceback: TracebackType | None) -> Inst | None:
    """The instruction that generated code was at when an exception passed through it."""
    site = None
    while traceback:
        if sites := traceback.tb_frame.f_globals.get("__sites__"):
            site = sites[traceback.tb_lineno - 1]
        traceback = traceback.tb_next
    return site


class Writer:
    """No text of the user's enters the source: names are numbered, and every object is passed in the namespace."""

    def __init__(
        self, executable: Executable, function: Function, kind: CoreKind, handlers: Mapping[str, Handler]
    ) -> None:
        self.executable = executable
        self.target = executable.target
        self.function = function
        self.attrs = executable.attrs[function]
        self.kind = kind
        self.handlers = handlers
        self.auto = executable.insert_sync and not syncs_itself(function)
        self.inst: Inst = function
        self.values: dict[Value, Any] = {}
        self.scope: list[Value] = []
        self.passed: dict[Value, Value] = {}  # a value that a loop or branch hands on, and one that it came from
        self.loops: tuple[Inst, ...] = ()
        self.state: dict[Any, Any] = {}  # for handlers that must remember something
        self.cleanups: list[Callable[[], None]] = []  # write what C++ destructors do when the open blocks end
        insts = list(function.walk())
        self.actions = {OPS[inst.name].action for inst in insts if inst.name in OPS}
        self.rebound = {i[OPS[i.name].rebinds] for i in insts if i.name in OPS and OPS[i.name].rebinds in i.roles}
        self.lines = ["", *(" " + line for line in _PROLOGUE)]
        self.sites: list[Inst] = [function] * len(self.lines)
        self.depth = 1
        self.namespace: dict[str, Any] = {"__sites__": self.sites, "Halt": Halt}
        self._names: dict[int, str] = {}
        self._computed: ChainMap[str, Code] = ChainMap()  # a map for each open level of indentation
        self._count = 0

    def finish(self) -> Callable[..., Stall]:
        self.emit("yield")  # never reached; it makes a generator even of a function that cannot block
        try:
            exec(compile("\n".join(self.lines), "<kernel>", "exec"), self.namespace)
        except SyntaxError as error:
            if "too many" not in error.msg:  # levels of indentation, or nested blocks
                raise
            raise self.sites[(error.lineno or 1) - 1].error("loops and branches nest too deeply to be run") from None
        routine: Callable[..., Stall] = self.namespace["routine"]
        return routine

    # Text

    def emit(self, line: str) -> None:
        self.lines.append(" " * self.depth + line)
        self.sites.append(self.inst)

    @contextmanager
    def under(self, header: str) -> Iterator[None]:
        self.emit(header + ":")
        self.depth += 1
        start, inst, self._computed = len(self.lines), self.inst, self._computed.new_child()
        try:
            yield
        finally:
            self.inst, self._computed = inst, self._computed.parents
            if len(self.lines) == start:
                self.emit("pass")
            self.depth -= 1

    def fresh(self) -> str:
        self._count += 1
        return f"v{self._count}"

    def code(self, value: Any) -> str:
        if isinstance(value, Code):
            return value.text
        if isinstance(value, ViewValue):
            return f"({self.codes([value.address, *value.shape, *value.strides])},)"
        if isinstance(value, int):
            return str(int(value)) if value >= 0 else f"({int(value)})"
        if isinstance(value, float) and math.isfinite(value):
            return f"({float(value)!r})"
        if id(value) not in self._names:
            self._names[id(value)] = name = f"k{len(self._names)}"
            self.namespace[name] = value
        return self._names[id(value)]

    def codes(self, values: Sequence[Any]) -> str:
        return ", ".join(map(self.code, values))

    # Values

    def __getitem__(self, role: str | Value) -> Any:
        return self.values[role if isinstance(role, Value) else self.inst[role]]

    def all(self, role: str) -> tuple[Any, ...]:
        return tuple(self.values[value] for value in self.inst.all(role))

    def assign(self, expression: str, bound: int = UNBOUNDED) -> Code:
        name = self.fresh()
        self.emit(f"{name} = {expression}")
        return Code(name, bound)

    def compute(self, expression: str, bound: int) -> Code:
        """`assign` for an expression with no effect, which is worked out only once."""
        if (known := self._computed.get(expression)) is None:
            known = self._computed[expression] = self.assign(expression, bound)
        return Code(known.text, bound)

    def define(self, value: Value, meaning: Any) -> None:
        """A value that some op changes in place gets a variable of its own."""
        if value in self.rebound and isinstance(meaning, ViewValue):
            meaning = meaning._replace(address=self.assign(self.code(meaning.address)))
        elif value in self.rebound:
            meaning = self.assign(self.code(meaning))
        self.values[value] = meaning

    def receive(self, value: Value, variable: str) -> None:
        """Defines a value that arrives in a variable: a parameter, or what a loop, branch or call hands on."""
        type = value.type
        if isinstance(type, t.View):
            rank = len(type.shape)
            parts = [Code(f"{variable}[{index}]") for index in range(-2 * rank, 0)]
            self.define(value, ViewValue(Code(f"{variable}[0]"), tuple(parts[:rank]), tuple(parts[rank:])))
        else:
            self.define(value, Code(variable, 1 << type.bits if isinstance(type, t.Scalar) else UNBOUNDED))

    def memo(self, function: Callable[..., Any], *parts: Any) -> Any:
        """`function(*parts)`: now if they are all constants, else once for each set of values that they take."""
        codes = list(dict.fromkeys(codes_in(parts)))
        if not codes:
            return function(*parts)
        return self.assign(f"{self.code(Memo(function, parts, codes))}[{self.codes(codes)}]")

    def linear(self, base: Any, terms: Sequence[tuple[Any, ...]]) -> Any:
        """`base` plus the sum of each term's product, folded as far as it is constant."""
        constant, pieces = 0, []
        for term in [(base,), *terms]:
            factor = math.prod(part for part in term if not isinstance(part, Code))
            codes = [part.text for part in term if isinstance(part, Code)]
            if not codes:
                constant += factor
            elif factor:
                pieces.append("*".join(codes + [self.code(factor)] * (factor != 1)))
        if not pieces:
            return constant
        return Code(f"({' + '.join(pieces + [self.code(constant)] * bool(constant))})")

    def extents(self, value: Value) -> Extents:
        type, view = value.type, self.values[value]
        assert isinstance(type, t.View | t.Pointer)
        root, layout = provenance(value, self.passed)
        shape, strides = (view.shape, view.strides) if isinstance(view, ViewValue) else ((), ())
        return Extents(repr(value), type.element.name, shape, strides, self.inst.attrs.get("layout") or layout, root)

    # Steps

    @property
    def place(self) -> Place:
        return Place(self.executable, self.inst, self.kind, self.auto, self.loops)

    def step(self, make: Callable[..., Plan], *parts: Any) -> Any:
        """The number of the step that `make(place, *parts)` plans."""
        executable, place = self.executable, self.place
        return self.memo(lambda *known: executable.add(make(place, *known)), *parts)

    def drafted(self, make: Callable[..., Plan], *parts: Any) -> Any:
        """The same for `make(draft, *parts)`, where the draft knows the tiles, positions, views and constants."""
        inst, op = self.inst, OPS[self.inst.name]
        known: dict[Value, Any] = {}
        for role, value in zip(inst.roles, inst.operands, strict=True):
            if isinstance(value.type, t.View):
                known[value] = self.extents(value)
            elif isinstance(value.type, t.Tile) or op.by_role[role].places or isinstance(self[value], int | float):
                known[value] = self[value]

        def plan(place: Place, values: tuple[Any, ...], *rest: Any) -> Plan:
            return make(Draft(place, dict(zip(known, values, strict=True))), *rest)

        return self.step(plan, tuple(known.values()), *parts)

    def mark(self, action: Action, pipe: Pipe = Pipe.S, **fields: Any) -> int:
        """Logs a step that has nothing to perform."""
        number = self.executable.add(Plan(self.place.step(action, pipe, **fields)))
        self.emit(f"log({number})")
        return number

    def log(self, number: Any, addresses: Sequence[Any] = ()) -> list[str]:
        """Logs a step with the addresses of its global touches, which an empty transfer does not have."""
        names = [
            self.code(a if not isinstance(a, Code) or a.text.isalnum() else self.assign(a.text)) for a in addresses
        ]
        self.emit(f"log({self.code(number)})")
        puts = "; ".join(f"put({name})" for name in names)
        if puts and isinstance(number, Code):
            self.emit(f"if table[{number.text}].gm: {puts}")
        elif puts and self.executable.table[number].gm:
            self.emit(puts)
        return names

    def perform(self, number: Any, arguments: Sequence[str] = ()) -> None:
        """Runs a logged step on its pipe: at once, unless work is being held."""
        call = f"run[{self.code(number)}]({', '.join(arguments)})"
        if self.executable.defers:
            self.emit(f"if queue: yield from core.issue({', '.join([self.code(number), *arguments])})")
            call = f"else: {call}"
        self.emit(call)

    def perform_now(self, number: Any, arguments: Sequence[str] = ()) -> Code:
        """Runs a logged step of the scalar unit, and gives its result."""
        if self.executable.defers:
            self.emit(f"if queue: yield from core.settle({self.code(number)})")
        return self.assign(f"run[{self.code(number)}]({', '.join(arguments)})")

    def report(self, finding: Finding) -> None:
        self.emit(f"core.report({self.code(finding)})")

    def halt(self, kind: Kind, message: str, help: str = "") -> None:
        self.emit(f"raise Halt(*{self.code((kind, message, help))})")
