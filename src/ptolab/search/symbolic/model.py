"""What the symbolic execution of a kernel gives.

A loop's body is there once, with a variable for the number of its trip. Whatever the execution cannot follow is an
opaque variable. So a model allows every real run, and maybe more: what is impossible in it is impossible on a device.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from ptolab.ir import Function, Inst, Value
from ptolab.ops import Effect, Op
from ptolab.search.symbolic import terms as x
from ptolab.search.symbolic.terms import Expr, Variable
from ptolab.target import CoreKind
from ptolab.traits import Trait

_BUFFER_BITS = 256  # buffers lie so far apart that no offset can hide which one an address belongs to


def address_of(position: int) -> int:
    """Where the model puts the buffer of a parameter."""
    return position + 1 << _BUFFER_BITS


def buffer_at(address: Expr) -> int | None:
    """The position of the parameter that an address derives from, if that is known."""
    number = x.linear(address)[0] + (1 << _BUFFER_BITS - 1) >> _BUFFER_BITS
    return number - 1 if number > 0 else None


class SymbolicView(NamedTuple):
    """A window of `shape` at `offsets`, in a view of `extents` that starts at the address `base`."""

    base: Expr
    extents: tuple[Expr, ...]
    strides: tuple[Expr, ...]
    offsets: tuple[Expr, ...]
    shape: tuple[Expr, ...]

    @classmethod
    def whole(cls, base: Expr, extents: Sequence[Expr], strides: Sequence[Expr]) -> SymbolicView:
        return cls(base, tuple(extents), tuple(strides), (0,) * len(extents), tuple(extents))

    @property
    def terms(self) -> tuple[Expr, ...]:
        return self.base, *self.extents, *self.strides, *self.offsets, *self.shape

    def start(self, itemsize: int) -> Expr:
        return x.add(self.base, x.mul(x.add(*map(x.mul, self.offsets, self.strides)), itemsize))

    def end(self, itemsize: int) -> Expr:
        last = x.add(*(x.mul(x.sub(count, 1), stride) for count, stride in zip(self.shape, self.strides, strict=True)))
        return x.add(self.start(itemsize), x.mul(x.add(last, 1), itemsize))


class SymbolicTile(NamedTuple):
    """`rows` by `cols` valid elements from `row` and `col` on, in an allocation of `size` bytes at `address`."""

    address: Expr
    size: Expr
    row: Expr
    col: Expr
    rows: Expr
    cols: Expr


class GlobalUse(NamedTuple):
    view: SymbolicView  # holds all that the op can touch
    moved: tuple[Expr, ...]  # the part of its shape that the op is expected to touch
    itemsize: int
    effect: Effect
    is_scalar: bool  # one element, through a pointer and the scalar cache

    @property
    def buffer(self) -> int | None:
        return buffer_at(self.view.base)


class TileUse(NamedTuple):
    operand: Value
    space: str
    tile: SymbolicTile
    effect: Effect  # with a side effect counted as a write


@dataclass(eq=False)
class Node:
    inst: Inst
    guard: Expr  # holds whenever it runs
    loops: tuple[LoopNode, ...]  # those around it, outermost first
    kind: CoreKind


@dataclass(eq=False)
class OpNode(Node):
    """An op that touches memory or synchronizes. `op` is None if it has no row."""

    op: Op | None
    auto_sync: bool
    callees: tuple[str, ...]  # the functions that lead from the kernel to this op
    tiles: list[TileUse]
    globals: list[GlobalUse]
    numbers: dict[str, Expr]  # the other operands that decide what it does, by role

    @property
    def action(self) -> str:
        return self.op.action if self.op else ""

    @cached_property
    def local_terms(self) -> list[Expr]:
        return [*(term for use in self.tiles for term in use.tile), *self.numbers.values()]

    @property
    def terms(self) -> list[Expr]:
        return [*self.local_terms, *(term for use in self.globals for term in use.view.terms)]


@dataclass(eq=False)
class BranchNode(Node):
    condition: Expr
    sides: tuple[list[Node], list[Node]]


@dataclass(eq=False)
class LoopNode(Node):
    """Its index is `lower + counter * step`. The variables of one trip have the numbers in `inner`."""

    counter: Variable
    lower: Expr
    upper: Expr
    step: Expr
    body: list[Node] = field(default_factory=list)
    inner: range = range(0)
    endless: Expr = 0  # holds if it does not end

    def runs(self, trip: Expr) -> Expr:
        """Whether it gets to a trip, counted from 0."""
        return x.less(x.add(self.lower, x.mul(trip, self.step)), self.upper)

    def has_trips(self, count: int) -> Expr:
        return x.all_of([x.negated(self.runs(count)), self.runs(count - 1) if count else 1])

    @cached_property
    def trips(self) -> Expr:
        return x.maximum(x.ceildiv(x.sub(self.upper, self.lower), self.step), 0)

    def varies(self, term: Expr) -> frozenset[x.Term]:
        """The variables of a term that belong to one trip."""
        return frozenset(v for v in x.free([term]) if isinstance(v, Variable) and v.is_local and v.number in self.inner)


@dataclass(eq=False)
class Requirement(Node):
    """What an op needs of its integers, such as an id in range. The core stops at one that `halts`."""

    holds: Expr
    halts: bool = False
    full: Expr = 1  # of a tile: that all of it is valid
    is_subview: bool = False  # it is that a part of a tile lies within it


def walk(nodes: Sequence[Node]) -> Iterator[Node]:
    for node in nodes:
        yield node
        if isinstance(node, LoopNode):
            yield from walk(node.body)
        elif isinstance(node, BranchNode):
            yield from walk([*node.sides[0], *node.sides[1]])


def terms_of(node: Node) -> list[Expr]:
    """All that decides what it does, once it is reached."""
    if isinstance(node, OpNode):
        return node.terms
    if isinstance(node, LoopNode):
        return [node.lower, node.upper, node.step]
    assert isinstance(node, BranchNode | Requirement)
    return [node.holds if isinstance(node, Requirement) else node.condition]


@dataclass
class KernelModel:
    arguments: list[Expr]  # for each parameter: its value, or the `contents` of its buffer; None if those are given
    blocks: Expr
    block: Expr
    lane: Expr
    cores: dict[CoreKind, list[Node]] = field(default_factory=dict)
    functions: dict[Function, None] = field(default_factory=dict)  # the entry's, and those that they call
    views: list[tuple[SymbolicView, int]] = field(default_factory=list)  # each that is made, with its item size
    axioms: list[Expr] = field(default_factory=list)  # what is known of opaque variables
    is_task: bool = False  # PyPTO wrote it, as one of a program's kernels
    is_block_argument: bool = False  # a task's runtime passes the block's index as a parameter
    is_structured: bool = True  # it has no jumps, and no op with regions of unknown meaning
    is_complete: bool = True  # every call was followed

    @cached_property
    def nodes(self) -> list[Node]:
        return [node for nodes in self.cores.values() for node in walk(nodes)]

    @cached_property
    def ops(self) -> list[OpNode]:
        return [node for node in self.nodes if isinstance(node, OpNode)]

    @cached_property
    def loops(self) -> list[LoopNode]:
        return [node for node in self.nodes if isinstance(node, LoopNode)]

    @cached_property
    def branches(self) -> list[BranchNode]:
        return [node for node in self.nodes if isinstance(node, BranchNode)]

    @cached_property
    def requirements(self) -> list[Requirement]:
        return [node for node in self.nodes if isinstance(node, Requirement)]

    @cached_property
    def uses(self) -> list[tuple[OpNode, GlobalUse]]:
        return [(node, use) for node in self.ops for use in node.globals]

    @cached_property
    def steering(self) -> frozenset[Variable]:
        """The inputs that can change a path, a shape, an address or an id."""
        inputs = x.sources(term for node in self.nodes for term in terms_of(node))
        return inputs | {x.COMPUTED} if self.has_micro_ops else inputs

    @cached_property
    def has_micro_ops(self) -> bool:
        """The model holds neither the bytes that they touch, nor the addresses that registers and threads work out."""
        return any(node.op and Trait.MICRO in node.op.traits for node in self.ops)

    @cached_property
    def extents(self) -> frozenset[Variable]:
        """The scalar arguments that give the shape of a view."""
        shapes = (extent for view, _ in self.views for extent in view.extents)
        return frozenset(v for v in x.sources(shapes) if v.role == "argument")

    @cached_property
    def sizes(self) -> frozenset[Variable]:
        """Those, and the scalar arguments that end a loop, unless they only move it."""
        spans = (x.sub(loop.upper, loop.lower) for loop in self.loops)
        return self.extents | {v for v in x.sources(spans) if v.role == "argument" and not v.type.is_float}

    def indices(self, terms: Sequence[Expr]) -> frozenset[Variable]:
        """Of the inputs that some terms depend on, those that are data or offsets rather than sizes."""
        inputs = x.sources(terms) - self.sizes
        return frozenset(v for v in inputs if v.role in ("argument", "contents", "computed"))

    @cached_property
    def _by_place(self) -> dict[str, list[Node]]:
        nodes: dict[str, list[Node]] = {}
        for node in self.nodes:
            nodes.setdefault(str(node.inst.location), []).append(node)
        return nodes

    def at(self, place: object) -> list[Node]:
        """The nodes of the op at a location."""
        return self._by_place.get(str(place), [])
