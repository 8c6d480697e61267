"""The state of one translation, and the few shapes of code that all handlers write."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from ptolab.device.core import Routine
from ptolab.diagnostics import Kind
from ptolab.findings import Problem
from ptolab.ir import Block, Function, Inst, Value
from ptolab.ir import types as t
from ptolab.jit.unit import TranslationUnit
from ptolab.jit.values import UNBOUNDED, Code, Memo, ViewValue, codes_in, filled, provenance
from ptolab.lower import lower_function
from ptolab.lower.ops import ALL_OPS
from ptolab.ops import OPS, Op, OpView, broken_rule
from ptolab.ops.functions import is_helper, syncs_itself
from ptolab.steps.builder import CommandBuilder, OpContext, ViewExtents
from ptolab.target import CoreKind
from ptolab.trace import Command
from ptolab.trace.commands import Origin
from ptolab.trace.faults import SITES, Halt, fault
from ptolab.traits import Trait

Handler = Callable[["PyEmitter", Inst], None]

_PROLOGUE = (
    "run, trace, queue, flags, table = core.calls, core.trace, core.queue, core.flags, core.table",
    "log, put = trace.steps.append, trace.addresses.append",
)


class Untranslatable(Exception):
    """Raised by a handler; the core halts if it ever reaches the instruction."""

    def __init__(self, message: str, kind: Kind = "unsupported") -> None:
        super().__init__(message)
        self.kind = kind


class PyEmitter:
    """No text of the user's enters the source: names are numbered, and every object is passed in the namespace."""

    def __init__(
        self, unit: TranslationUnit, function: Function, kind: CoreKind, handlers: Mapping[str, Handler]
    ) -> None:
        self.unit = unit
        self.target = unit.target
        self.function = function
        self.attrs = unit.attrs[function]
        self.kind = kind
        self.handlers = handlers
        self.auto_sync = unit.insert_sync and not syncs_itself(function)
        self.lowered = lower_function(function, kind, unit.target, lambda: unit.rings, self.auto_sync)
        self.inst: Inst = function
        self.expanding: Inst | None = None  # the op of the user's that `inst` was lowered from, if it was
        self.values: dict[Value, Any] = {}
        self.scope: list[Value] = []
        self.passed: dict[Value, Value] = {}  # a value that a loop or branch hands on, and one that it came from
        self.loops: tuple[Inst, ...] = ()
        insts = function.walk()
        self.rebound = {i[OPS[i.name].rebinds] for i in insts if i.name in OPS and OPS[i.name].rebinds in i.roles}
        self.lines = ["", *(" " + line for line in _PROLOGUE)]
        self.sites: list[Inst] = [function] * len(self.lines)
        self.depth = 1
        self.namespace: dict[str, Any] = {SITES: self.sites, "Halt": Halt}
        self._names: dict[int, str] = {}
        self._computed: dict[str, Code] = {}  # at the open levels of indentation, oldest first
        self._count = 0
        self._within = "" if is_helper(function) else function.symbol

    def finish(self) -> Routine:
        self.emit("yield")  # never reached; it makes a generator even of a function that cannot block
        try:
            exec(compile("\n".join(self.lines), "<kernel>", "exec"), self.namespace)
        except SyntaxError as error:
            if "too many" not in error.msg:  # levels of indentation, or nested blocks
                raise
            raise self.sites[(error.lineno or 1) - 1].error("loops and branches nest too deeply to be run") from None
        routine: Routine = self.namespace["routine"]
        return routine

    @property
    def op(self) -> Op:
        return ALL_OPS.get(self.inst.name) or OPS[self.inst.name]  # micro-ops join the table later

    @property
    def site(self) -> Inst:
        """The op of the user's that is being translated."""
        return self.expanding or self.inst

    def statements(self, block: Block) -> Iterator[Inst]:
        """What to translate for a block."""
        return iter(block.insts)

    # Text

    def emit(self, line: str) -> None:
        self.lines.append(" " * self.depth + line)
        self.sites.append(self.expanding or self.inst)

    @contextmanager
    def under(self, header: str) -> Iterator[None]:
        self.emit(header + ":")
        self.depth += 1
        start, inst, computed = len(self.lines), self.inst, len(self._computed)
        try:
            yield
        finally:
            self.inst = inst
            while len(self._computed) > computed:
                self._computed.popitem()
            if len(self.lines) == start:
                self.emit("pass")
            self.depth -= 1

    def counted_loop(self, counter: str, trips: str) -> AbstractContextManager[None]:
        return self.under(f"for {counter} in {trips}")

    def fresh(self) -> str:
        self._count += 1
        return f"v{self._count}"

    def code(self, value: Any) -> str:
        if isinstance(value, Code):
            return value.text
        if isinstance(value, int):
            return str(int(value)) if value >= 0 else f"({int(value)})"
        if isinstance(value, ViewValue):
            return f"({self.codes([value.address, *value.shape, *value.strides])},)"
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
        return tuple(map(self.values.__getitem__, self.inst.all(role)))

    def address_of(self, role: str) -> Any:
        """A view's address, or any other operand as it is."""
        return self[role].address if isinstance(self[role], ViewValue) else self[role]

    def assign(self, expression: str, bound: int = UNBOUNDED) -> Code:
        name = self.fresh()
        self.emit(f"{name} = {expression}")
        return Code(name, bound)

    def compute(self, expression: str, bound: int) -> Code:
        """`assign` for an expression with no effect, which is worked out only once."""
        if (known := self._computed.get(expression)) is None:
            known = self._computed[expression] = self.assign(expression, bound)
        return known if known.bound == bound else Code(known.text, bound)

    def settled(self, value: Any) -> Any:
        """The value as it is now, in a variable of its own unless it is a constant."""
        return self.assign(value.text) if isinstance(value, Code) else value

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
        codes = list(codes_in(parts))
        if not codes:
            return function(*parts)
        return self.assign(f"{self.code(Memo(function, parts, codes))}[{', '.join(codes)}]")

    def call_with(self, function: Callable[..., Any], *parts: Any) -> str:
        """A call of `function(*parts)` that spells out no constant. Short code is compiled sooner."""
        codes = list(codes_in(parts))

        def call(*values: Any) -> Any:
            return function(*filled(parts, dict(zip(codes, values, strict=True))))

        return f"{self.code(call)}({', '.join(codes)})"

    def linear(self, base: Any, terms: Sequence[tuple[Any, ...]]) -> Any:
        """`base` plus the sum of each term's product, folded as far as it is constant."""
        constant, pieces = 0, []
        for term in [(base,), *terms]:
            factor, codes = 1, []
            for part in term:
                if isinstance(part, Code):
                    codes.append(part.text)
                else:
                    factor *= part
            if not codes:
                constant += factor
            elif factor:
                pieces.append("*".join(codes if factor == 1 else [*codes, self.code(factor)]))
        if not pieces:
            return constant
        if constant:
            pieces.append(self.code(constant))
        return Code(f"({' + '.join(pieces)})")

    def extents(self, value: Value) -> ViewExtents:
        type, view = value.type, self.values[value]
        assert isinstance(type, t.View | t.Pointer)
        root, layout = provenance(value, self.passed)
        shape, strides = (view.shape, view.strides) if isinstance(view, ViewValue) else ((), ())
        return ViewExtents(
            repr(value), type.element.name, shape, strides, self.inst.attrs.get("layout") or layout, root
        )

    # Commands

    @property
    def origin(self) -> Origin:
        site = self.site
        traits = OPS[site.name].traits if site.name in OPS else Trait.NONE
        return Origin(site, traits, self.loops, self.auto_sync, site is not self.inst, self._within)

    @property
    def context(self) -> OpContext:
        return OpContext(self.unit.table, self.unit.tiles, self.kind, self.origin)

    def add(self, command: Command) -> int:
        return self.unit.table.add(command)

    def built(self, build: Callable[..., int], *parts: Any, skip: str = "") -> Any:
        """The number that `build(builder, *parts)` gives. The builder knows the tiles, positions, views and constants.

        The operand with the role `skip` is left out, so that one command serves for all its values.
        """
        inst, op, context = self.inst, self.op, self.context
        known: dict[Value, Any] = {}
        for role, value in zip(inst.roles, inst.operands, strict=True):
            meaning = self[value]
            if isinstance(value.type, t.View):
                known[value] = self.extents(value)
            elif (
                isinstance(value.type, t.Tile)
                or isinstance(meaning, int | float)
                or (op.by_role[role].affects_extent and role != skip)
            ):
                known[value] = meaning

        def number(values: tuple[Any, ...], *rest: Any) -> int:
            return build(CommandBuilder(op, inst, context, dict(zip(known, values, strict=True))), *rest)

        return self.memo(number, tuple(known.values()), *parts)

    def mark(self, command: Command) -> int:
        """Logs a command that has nothing to perform."""
        number = self.add(command)
        self.log_number(number)
        return number

    def log_number(self, number: Any) -> None:
        self.emit(f"log({self.code(number)})")

    def log(self, number: Any, addresses: Sequence[Any] = ()) -> list[str]:
        """Logs a command with the addresses of its global accesses, which an empty transfer does not have."""
        names = [self.code(self.settled(address)) for address in addresses]
        self.log_number(number)
        if names and isinstance(number, Code):
            self.log_addresses(names, f"if table[{number.text}].gm: ")
        elif names and self.unit.table.commands[number].gm:
            self.log_addresses(names)
        return names

    def log_addresses(self, names: Sequence[str], condition: str = "") -> None:
        self.emit(condition + "; ".join(f"put({name})" for name in names))

    def perform(self, number: Any, addresses: Sequence[str] = (), scalars: Sequence[str] = ()) -> None:
        """Runs a logged command on its pipe: at once, unless work is being held."""
        arguments = [*addresses, *scalars]
        call = f"run[{self.code(number)}]({', '.join(arguments)})"
        if self.unit.queues_work:
            self.emit(f"if queue: yield from core.issue({', '.join([self.code(number), *arguments])})")
            call = f"else: {call}"
        self.emit(call)

    def settle(self, number: Any) -> None:
        """Holds the scalar unit until a logged command of its own may go ahead."""
        if self.unit.queues_work:
            self.emit(f"if queue: yield from core.settle({self.code(number)})")

    def perform_now(self, number: Any, arguments: Sequence[str] = ()) -> Code:
        """Runs a logged command of the scalar unit, and gives its result."""
        self.settle(number)
        return self.assign(f"run[{self.code(number)}]({', '.join(arguments)})")

    def check_rules(self) -> None:
        """Applies the op's rules to what the text says of its operands."""
        if self.target.name in self.unit.module.verified_for or self.site is not self.inst:
            return
        if message := broken_rule(OpView(self.op, self.inst, self.target)):
            self.report(fault("invalid", self.inst, message))

    def report(self, problem: Problem) -> None:
        self.emit(f"core.report({self.code(problem)})")

    def halt(self, kind: Kind, message: str, help: str = "") -> None:
        self.emit(f"raise Halt(*{self.code((kind, message, help))})")
