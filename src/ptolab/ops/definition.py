"""What one row of the op table holds, and the words that rows are written in."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from enum import Enum
from functools import cached_property
from typing import NamedTuple, Protocol, Self

from ptolab.diagnostics import Kind, Severity
from ptolab.ir import Attribute, Inst, Slot, Syntax, Value
from ptolab.ir import types as t
from ptolab.ir.nodes import constant_of
from ptolab.ops.enums import ENUMS
from ptolab.target import Pipe, Target
from ptolab.traits import Dataflow, Trait

Rect = tuple[int, int, int, int]  # first row, first column, rows, columns
_HAS_ELEMENTS = (t.Tile, t.View, t.Pointer, t.Array)


class OpView:
    """An instruction on a target. This class knows what the text says; the machine's subclass knows a run's values.

    Where a method takes a role, it also takes the operand itself, which is how one of a list is named.
    """

    def __init__(self, op: Op, inst: Inst, target: Target) -> None:
        self.op = op
        self.inst = inst
        self.target = target

    def __contains__(self, role: str) -> bool:
        return role in self.inst.roles

    def operand(self, role: str | Value) -> Value:
        inst = self.inst
        return role if isinstance(role, Value) else inst.operands[inst.roles.index(role)]

    def attr(self, name: str) -> Attribute:
        return self.op.attr(self.inst, name)

    def tile(self, role: str | Value) -> t.Tile:
        type = (role if isinstance(role, Value) else self.inst[role]).type
        assert isinstance(type, t.Tile)
        return type

    def view(self, role: str | Value) -> t.View:
        type = self.operand(role).type
        assert isinstance(type, t.View)
        return type

    def element(self, role: str | Value) -> t.Scalar:
        type = self.operand(role).type
        if isinstance(type, _HAS_ELEMENTS):
            return type.element
        assert isinstance(type, t.Scalar)
        return type

    def known_valid(self, role: str | Value) -> tuple[int | None, int | None]:
        """A tile's valid shape, with None for an extent that only a run can tell."""
        return self.tile(role).valid

    def valid(self, role: str | Value) -> tuple[int, int]:
        """A tile's valid shape, with the whole extent standing in for one that is not known."""
        rows, cols = self.known_valid(role)
        return self.tile(role).rows if rows is None else rows, self.tile(role).cols if cols is None else cols

    def integer(self, role: str | Value) -> int | None:
        """The value of a `position` operand, if it is known."""
        value = constant_of(self.operand(role))
        return int(value) if isinstance(value, int) else None

    def address(self, role: str | Value) -> int | None:
        """Where a tile starts in its buffer, if that is known."""
        maker = self.operand(role).maker
        value = constant_of(maker.get("addr")) if maker else None
        return int(value) if isinstance(value, int) else None


class Strided(Protocol):
    """A tensor view in a run. Strides count elements, and the layout is "" if the view fits both nd and dn."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def strides(self) -> tuple[int, ...]: ...

    @property
    def layout(self) -> str: ...


class RunView(OpView, ABC):
    """An instruction as one execution meets it: every valid shape, position and stride is known."""

    @abstractmethod
    def extents(self, role: str | Value) -> Strided: ...

    @abstractmethod
    def start(self, role: str | Value) -> int:
        """A tile's address. One that has not been placed has an address of its own, outside the real buffer."""

    @abstractmethod
    def allocated_shape(self, role: str | Value) -> tuple[int, int]:
        """The shape of the tile that a subview is cut from, or of any other tile itself."""


class Breach(NamedTuple):
    """A limit of the device that an op breaks. `why` says what the device does, and names the header."""

    message: str
    why: str = ""
    help: str = ""
    severity: Severity = "error"
    kind: Kind = "invalid"


Limit = Callable[[RunView], Iterator[Breach]]
Extent = Callable[[OpView, Value], Rect]
# The rows (or, if the tile is stored by rows, the columns) that an instruction takes a tile of boxes to have. None
# stands for those of its type.
Pitch = Callable[[OpView], int | None]


def valid(use: OpView, tile: Value) -> Rect:
    return 0, 0, *use.valid(tile)


def whole(use: OpView, tile: Value) -> Rect:
    return 0, 0, *use.tile(tile).shape


def like_dst(use: OpView, tile: Value) -> Rect:
    return 0, 0, *use.valid("dst")


Rule = Callable[[OpView], Iterator[str]]  # yields a message for each thing that the target cannot do
PipeOf = Callable[[Inst, Target], Pipe]
Kinds = tuple[type[t.Type], ...]

TILE: Kinds = (t.Tile,)
VIEW: Kinds = (t.View,)
SCALAR: Kinds = (t.Scalar,)
POINTER: Kinds = (t.Pointer,)
HANDLE: Kinds = (t.Opaque,)
ANY: Kinds = (t.Type,)


class Pointed(str):
    """A rule's message that is about one piece of the op's text, and should be shown there."""

    piece: str

    def __new__(cls, message: str, piece: str) -> Self:
        self = super().__new__(cls, message)
        self.piece = piece
        return self


class Effect(Enum):
    """What an op does to the memory behind an operand."""

    NONE = 0
    READ = 1
    WRITE = 2
    UPDATE = 3  # reads it, then writes it
    SCRATCH = 4  # may overwrite it; what it held does not matter, and what it holds afterwards is undefined

    @cached_property
    def reads(self) -> bool:
        return self in (Effect.READ, Effect.UPDATE)

    @cached_property
    def writes(self) -> bool:
        return self in (Effect.WRITE, Effect.UPDATE, Effect.SCRATCH)


_OUTPUT_EFFECTS = (Effect.WRITE, Effect.UPDATE)


class SideEffect(NamedTuple):
    """What a vector op does to a tile besides what it is for, such as working in place on an input."""

    effect: Effect
    extent: Extent


class InnerSync(NamedTuple):
    """The sync inside pto-isa's code for an op. Each pair of pipes is a flag with id 0, which is set and waited for."""

    before: tuple[tuple[Pipe, Pipe], ...] = ()  # before the op touches its operands
    during: tuple[tuple[Pipe, Pipe], ...] = ()  # midway: these order earlier work before later work, but not the op
    after: tuple[tuple[Pipe, Pipe], ...] = ()
    starts_with_barrier: Pipe | None = None
    ends_in_barrier: bool = False  # on the vector pipe
    indices: str = ""  # the role of a tile that the scalar unit reads for the op


class Operand(NamedTuple):
    role: str
    kinds: Kinds
    arity: str  # "1", "?" (optional) or "*" (a list)
    effect: Effect
    extent: Extent  # the part of a tile that the effect covers
    affects_extent: bool = False  # a scalar on which some extent depends
    dataflow: Dataflow | None = None  # where its elements go, if that is not as the op's row says
    is_integer: bool = False  # an offset, size, address or id, so it must be an integer
    side_effect: SideEffect | None = None
    by_element: Callable[[OpView], bool] | None = None  # whether a vector op can take this tile at any address
    pitch: Pitch | None = None  # for a tile that the instruction does not lay out as its type says

    def is_idle(self, use: OpView, value: Value) -> bool:
        """Some ops take a scratch tile on every target, but leave it alone on A5."""
        return self.effect is Effect.SCRATCH and 0 in self.extent(use, value)[2:]

    def is_written(self, use: OpView, value: Value) -> bool:
        """Whether the op writes to it, if only as a side effect."""
        return self.effect.writes or (self.side_effect is not None and 0 not in self.side_effect.extent(use, value)[2:])


class Attr(NamedTuple):
    """An attribute that an op understands. `enum` names its entry in `ENUMS`; a default of None means required."""

    name: str
    default: Attribute = None
    enum: str = ""


def _operand(role: str, kinds: Kinds, effect: Effect, extent: Extent = valid) -> Operand:
    """A role that ends in `?` is optional, and one that ends in `*` takes a list."""
    return Operand(role.rstrip("?*"), kinds, role[-1] if role[-1] in "?*" else "1", effect, extent)


def reads(role: str, extent: Extent = valid, kinds: Kinds = TILE) -> Operand:
    return _operand(role, kinds, Effect.READ, extent)


def reads_like_dst(role: str, kinds: Kinds = TILE) -> Operand:
    """An input that is read over the valid shape of the destination, whatever its own."""
    return reads(role, like_dst, kinds)


def writes(role: str = "dst", extent: Extent = valid, kinds: Kinds = TILE) -> Operand:
    return _operand(role, kinds, Effect.WRITE, extent)


def updates(role: str = "dst", extent: Extent = valid, kinds: Kinds = TILE) -> Operand:
    return _operand(role, kinds, Effect.UPDATE, extent)


def scratch(role: str = "tmp?", extent: Extent = valid, kinds: Kinds = TILE) -> Operand:
    return _operand(role, kinds, Effect.SCRATCH, extent)


def takes(role: str, kinds: Kinds = SCALAR) -> Operand:
    """An operand whose memory, if it has any, is not touched."""
    return _operand(role, kinds, Effect.NONE)


def integer(role: str) -> Operand:
    return takes(role)._replace(is_integer=True)


def position(role: str) -> Operand:
    return integer(role)._replace(affects_extent=True)


def always(pipe: Pipe) -> PipeOf:
    return lambda inst, target: pipe


def typed(*types: t.Type) -> Callable[[Inst], Sequence[t.Type]]:
    return lambda inst: types


def like(role: str) -> Callable[[Inst], Sequence[t.Type]]:
    return lambda inst: [inst[role].type]


def listed(operands: Sequence[Operand]) -> str:
    """The part of a form that has these operands between commas."""
    pieces = (f"[?, ${o.role}?]" if o.arity == "?" else f", ${o.role}" for o in operands)
    return "".join(pieces).removeprefix(", ")


def ins_outs(operands: Sequence[Operand], inner: str = "") -> str:
    """The usual form of a tile op. The attributes named by `inner` stand inside `ins`."""
    outs = [operand for operand in operands if operand.effect in _OUTPUT_EFFECTS]
    ins = [operand for operand in operands if operand.effect not in _OUTPUT_EFFECTS]
    return f"ins({listed(ins)}{f'{{{inner}}}' if inner else ''} : types) outs({listed(outs)} : types)"


class Op:
    """One op. The parser, the verifier, the machine, the sync inserter and the C++ emitter all read this row.

    operands  in the order of the generic form; their effects are what the race checker and the inserter see
    forms     its syntax (see `ir.syntax`); left out, it is `ins(...) outs(...)`
    action    which of a back end's handlers takes it; ops that mean the same thing share one
    compute   for the actions "tile" and "scalar", the name of the function that gives its values
    pipe      where it runs; None if it only makes a value or a descriptor
    rebinds   the operand whose address or valid shape it changes in place
    traits    properties that passes and checks ask about (see `ptolab.traits`)
    dataflow  which elements of its result each element of an input can reach
    instruction  the vector instruction that does most of its work, and so gives its cost (see `ptolab.costs`)
    rules     what a target asks of its operands (see `ops.rules`)
    limits    what a device asks besides, though ptoas lets it pass; only a run applies them, so `compile` does not
    inner_sync  the flags and barriers inside its pto-isa call, as far as the text tells
    cpp       its pto-isa call: a template, or a function that picks one for a use

    In a C++ template, each line is a statement; the last gives the result, if the op has one.

        $role       an operand, or all of a list
        $result     the op's result, declared beforehand, for a call that fills it in
        ^role       its C++ type; `^role.element` is the type of its elements
        @name       an attribute: a number, a bool, a string, or a case as `Enumeration.cpp` spells it
        @name?      the same, but nothing if the attribute has its default

    What comes to nothing, such as an absent operand, takes its comma with it, and an empty `<>` is dropped. Left out,
    the template is the op's name in capitals, `<@precisionType?>` if it has that attribute, then the operands that it
    writes and the others, each in the order of the row: `TDIV<@precisionType?>($dst, $src0, $src1)`.
    """

    def __init__(
        self,
        name: str,
        operands: Sequence[Operand] = (),
        *forms: str,
        action: str = "",
        compute: str = "",
        pipe: PipeOf | None = None,
        attrs: Sequence[Attr] = (),
        results: int = 0,
        infer: Callable[[Inst], Sequence[t.Type]] | None = None,
        rebinds: str = "",
        traits: Trait = Trait.NONE,
        dataflow: Dataflow = Dataflow.ELEMENT,
        instruction: str = "",
        rules: Sequence[Rule] = (),
        limits: Sequence[Limit] = (),
        inner_sync: Callable[[OpView], InnerSync | None] | None = None,
        cpp: str | Callable[[OpView], str] = "",
        aliases: Mapping[str, str] | None = None,
        keywords: Mapping[str, Sequence[str]] | None = None,
    ) -> None:
        self.name = name if name.startswith(("arith.", "builtin.", "llvm.", "memref.", "ptolab.")) else f"pto.{name}"
        self.operands = tuple(operands)
        self.action = action or name
        self.compute = compute
        self.pipe = pipe
        self.attrs = {attr.name: attr for attr in attrs}
        self.rebinds = rebinds
        self.traits = traits
        self.is_micro = Trait.MICRO in traits
        self.is_in_dialect = not self.name.startswith("ptolab.")
        self.dataflow = dataflow
        self.instruction = instruction
        self.rules = tuple(rules)
        self.limits = tuple(limits)
        self.inner_sync = inner_sync
        self.cpp = cpp
        self._integer_roles = [operand.role for operand in operands if operand.is_integer]
        slots = [Slot(operand.role, operand.kinds, operand.arity) for operand in operands]
        self.syntax = Syntax(forms or [ins_outs(operands)], slots, results, infer, aliases, keywords)

    @cached_property
    def by_role(self) -> dict[str, Operand]:
        return {operand.role: operand for operand in self.operands}

    def template(self, use: OpView) -> str:
        """The C++ template for this use."""
        return self.cpp(use) if callable(self.cpp) else self.cpp or self.plain_call

    @cached_property
    def plain_call(self) -> str:
        ordered = sorted(self.operands, key=lambda operand: operand.effect not in _OUTPUT_EFFECTS)
        callee = self.name.partition(".")[2].replace(".", "_").upper()
        precision = "<@precisionType?>" if "precisionType" in self.attrs else ""
        return f"{callee}{precision}({', '.join(f'${operand.role}' for operand in ordered)})"

    def attr(self, inst: Inst, name: str) -> Attribute:
        """The attribute as written, or else its default."""
        return inst.attrs.get(name, self.attrs[name].default)

    def malformed(self, inst: Inst) -> Iterator[str]:
        """What is wrong with the attributes and the integer operands on any target. Later code may rely on them."""
        if self._integer_roles:
            for role, value in zip(inst.roles, inst.operands, strict=True):
                if role in self._integer_roles and (not isinstance(value.type, t.Scalar) or value.type.is_float):
                    yield f"the {role} of {self.name} must be an integer, but {value} is {value.type}"
        for name, default, enum in self.attrs.values():
            given = inst.attrs.get(name, default)
            if given is None:
                yield f"{self.name} needs the attribute '{name}'"
            elif enum and name in inst.attrs and given not in ENUMS[enum].cases:
                yield f"the {name} of {self.name} must be one of {', '.join(ENUMS[enum].cases)}, not {given}"
            elif not enum and isinstance(default, int) and not isinstance(given, int):
                wanted = "true or false" if isinstance(default, bool) else "an integer"
                yield f"the {name} of {self.name} must be {wanted}"


def tile_op(
    name: str,
    compute: str,
    operands: Sequence[Operand],
    *forms: str,
    pipe: PipeOf = always(Pipe.V),  # noqa: B008
    dataflow: Dataflow = Dataflow.ANY,
    instruction: str = "",
    attrs: Sequence[Attr] = (),
    rules: Sequence[Rule] = (),
    limits: Sequence[Limit] = (),
    inner_sync: Callable[[OpView], InnerSync | None] | None = None,
    cpp: str | Callable[[OpView], str] = "",
    aliases: Mapping[str, str] | None = None,
) -> Op:
    """An op that computes tiles from tiles and scalars with one function of `numerics`."""
    return Op(
        name,
        operands,
        *forms,
        action="tile",
        compute=compute,
        pipe=pipe,
        dataflow=dataflow,
        instruction=instruction,
        attrs=attrs,
        rules=rules,
        limits=limits,
        inner_sync=inner_sync,
        cpp=cpp,
        aliases=aliases,
    )
