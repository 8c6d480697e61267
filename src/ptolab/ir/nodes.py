"""The IR tree: a module holds functions, whose regions hold blocks of instructions."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from ptolab.diagnostics import InputError, Location, Source
from ptolab.ir.attributes import Attribute, Elements, quote, unquote
from ptolab.ir.types import Signature, Type

_NOWHERE = Source("<generated>", "")

MAX_CALLERS = 8  # that a location keeps


class Value:
    """An SSA value. `name` is the author's, without the `%`; `maker` is None for the argument of a block."""

    __slots__ = ("maker", "name", "type")

    def __init__(self, name: str, type: Type, maker: Inst | None = None) -> None:
        self.name = name
        self.type = type
        self.maker = maker

    def __repr__(self) -> str:
        return f"%{self.name}"


class Block:
    __slots__ = ("args", "insts", "label")

    def __init__(self, args: Iterable[Value] = (), insts: Iterable[Inst] = (), label: str = "bb0") -> None:
        self.args = list(args)
        self.insts = list(insts)
        self.label = label

    def walk(self) -> Iterator[Inst]:
        """Its instructions and those inside them, in the order of the text."""
        for inst in self.insts:
            yield inst
            if inst.regions:
                yield from inst.walk()

    def copy(self) -> Block:
        """A deep copy of its instructions. It shares their operands from outside, and the block's own arguments."""
        values: dict[Value, Value] = {}
        return Block(self.args, [_copy(inst, values, {}) for inst in self.insts], self.label)


Region = list[Block]


class Inst:
    """One use of an op. Each operand has a role, named in the op's row; a role repeats if it takes a list."""

    __slots__ = ("attrs", "loc", "name", "offset", "operands", "regions", "results", "roles", "source", "targets")

    def __init__(
        self,
        name: str,
        operands: list[Value],
        roles: Sequence[str],
        attrs: dict[str, Attribute],
        source: Source = _NOWHERE,
        offset: int = 0,
    ) -> None:
        self.name = name
        self.operands = operands
        self.roles = roles
        self.attrs = attrs
        self.source = source
        self.offset = offset
        self.results: list[Value] = []
        self.regions: Sequence[Region] = ()
        self.targets: Sequence[Block] = ()  # of a branch
        self.loc = ""  # the `loc(...)` as written

    @classmethod
    def build(
        cls,
        name: str,
        operands: Mapping[str, Value | Sequence[Value] | None] | None = None,
        attrs: Mapping[str, Attribute] | None = None,
        results: Mapping[str, Type] | None = None,
        at: Inst | None = None,
    ) -> Inst:
        """Makes an instruction from its operands by role and its result types by name, located where `at` is."""
        inst = cls(name, [], (), dict(attrs or {}))
        for role, given in (operands or {}).items():
            inst.set(role, given)
        inst.results = [Value(key, type, inst) for key, type in (results or {}).items()]
        if at:
            inst.source, inst.offset, inst.loc = at.source, at.offset, at.loc
        return inst

    def __getitem__(self, role: str) -> Value:
        return self.operands[self.roles.index(role)]

    def get(self, role: str) -> Value | None:
        return self.operands[self.roles.index(role)] if role in self.roles else None

    def all(self, role: str) -> list[Value]:
        return [self.operands[at] for at, name in enumerate(self.roles) if name == role]

    def set(self, role: str, given: Value | Sequence[Value] | None) -> None:
        """Replaces the operands of a role; None removes them."""
        new = [given] if isinstance(given, Value) else list(given or ())
        if role in self.roles:
            self.operands = [value for name, value in zip(self.roles, self.operands, strict=True) if name != role]
            self.roles = [name for name in self.roles if name != role]
        self.roles, self.operands = [*self.roles, *[role] * len(new)], self.operands + new

    @property
    def result(self) -> Value:
        return self.results[0]

    @property
    def body(self) -> Block:
        return self.regions[0][0]

    @property
    def blocks(self) -> list[Block]:
        """Those of its own regions."""
        return [block for region in self.regions for block in region]

    @property
    def location(self) -> Location:
        return self.source.locate(self.offset, self.origin)

    @property
    def origin(self) -> Location | None:
        return place_named(self.loc)

    def error(self, message: str) -> InputError:
        return InputError(message, self.location)

    def walk(self) -> Iterator[Inst]:
        """Every instruction inside this one, in the order of the text."""
        pending = [iter(block.insts) for block in reversed(self.blocks)]
        while pending:
            for inst in pending[-1]:
                yield inst
                if inst.regions:
                    pending += [iter(block.insts) for block in reversed(inst.blocks)]
                    break
            else:
                pending.pop()

    def walk_blocks(self) -> list[Block]:
        """Every block inside this instruction, each before those inside it."""
        return [block for owner in (self, *self.walk()) if owner.regions for block in owner.blocks]

    def __repr__(self) -> str:
        return f"<{self.name} at {self.location}>"


class Function(Inst):
    """`func.func`. One that is only declared has an empty region."""

    __slots__ = ()

    @property
    def symbol(self) -> str:
        return str(self.attrs["sym_name"])

    @property
    def signature(self) -> Signature:
        signature: Signature = self.attrs["function_type"]
        return signature

    @property
    def defined(self) -> bool:
        return bool(self.regions[0])


class Module(Inst):
    """`builtin.module`"""

    __slots__ = ("verified_for",)

    def __init__(self, *args: Any, **keywords: Any) -> None:
        super().__init__(*args, **keywords)
        self.verified_for: set[str] = set()  # the targets on which its ops are known to keep their rules

    @classmethod
    def around(cls, members: Sequence[Inst], attrs: dict[str, Attribute]) -> Module:
        """A module of these functions or modules, located where the first is."""
        module = cls("builtin.module", [], (), attrs, members[0].source, members[0].offset)
        module.regions = [[Block(insts=members)]]
        return module

    def functions(self) -> Iterator[tuple[Function, dict[str, Attribute]]]:
        """Each function, nested modules included, with its attributes laid over those of the modules around it."""
        for inst in self.body.insts:
            if isinstance(inst, Function):
                yield inst, self.attrs | inst.attrs
            elif isinstance(inst, Module):
                yield from ((function, self.attrs | attrs) for function, attrs in inst.functions())

    def symbols(self) -> dict[str, Function]:
        """Functions by name. A definition wins over a declaration in another module."""
        ordered = sorted((function for function, _ in self.functions()), key=lambda function: function.defined)
        return {function.symbol: function for function in ordered}

    def copy(self) -> Module:
        """A deep copy, for passes that rewrite in place."""
        clone = _copy(self, {}, {})
        assert isinstance(clone, Module)
        return clone


def loc_of(places: Sequence[tuple[str, int, int]]) -> str:
    """The `loc(...)` for a file, a line and a column, and for those of its callers. It is empty if there are none."""
    chain = ""
    for file, line, column in reversed(places[: MAX_CALLERS + 1]):
        own = f"{quote(file)}:{line}:{column}"
        chain = f"callsite({own} at {chain})" if chain else own
    return chain and f"loc({chain})"


def place_named(loc: str) -> Location | None:
    """The place in a `loc(...)`. In a `callsite`, each caller is the origin of the place before it."""
    places = re.findall(r'("(?:[^"\\]|\\.)*"):(\d{1,9}):(\d{1,9})', loc)
    origin = None
    for file, line, column in reversed(places[: MAX_CALLERS + 1 if loc.startswith("loc(callsite") else 1]):
        origin = Location(unquote(file), int(line), int(column), origin=origin)
    return origin


def constant_of(value: Value | None) -> Attribute | None:
    """The value of a constant, or None for anything else."""
    maker = value.maker if value else None
    if maker and maker.name in ("arith.constant", "pto.constant") and not isinstance(maker.attrs["value"], Elements):
        return maker.attrs["value"]
    return None


def _copy(inst: Inst, values: dict[Value, Value], blocks: dict[Block, Block]) -> Inst:
    operands = [values.get(value, value) for value in inst.operands]
    clone = type(inst)(inst.name, operands, inst.roles, dict(inst.attrs), inst.source, inst.offset)
    clone.loc = inst.loc
    clone.results = [values.setdefault(value, type(value)(value.name, value.type, clone)) for value in inst.results]
    if inst.targets:
        clone.targets = [blocks[block] for block in inst.targets]
    if inst.regions:
        for block in inst.blocks:
            args = (values.setdefault(value, type(value)(value.name, value.type)) for value in block.args)
            blocks[block] = Block(args, label=block.label)
        for block in inst.blocks:
            blocks[block].insts = [_copy(child, values, blocks) for child in block.insts]
        clone.regions = [[blocks[block] for block in region] for region in inst.regions]
    return clone
