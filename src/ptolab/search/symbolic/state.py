"""The state of one symbolic execution, which all its handlers share."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from ptolab.ir import Function, Inst, Value
from ptolab.ir import types as t
from ptolab.jit import Executable
from ptolab.search.symbolic import terms as x
from ptolab.search.symbolic.model import (
    KernelModel,
    LoopNode,
    Node,
    Requirement,
    SymbolicTile,
    SymbolicView,
    address_of,
    buffer_at,
)
from ptolab.search.symbolic.terms import COMPUTED, Expr, Term, Variable
from ptolab.target import CoreKind

Meaning = Any  # an `Expr`, or nested tuples of them: a view, a tile, or the elements of a small array
_MAX_DEPTH = 48  # a deeper term becomes opaque
_MAX_ELEMENTS = 16  # a longer array's elements are opaque


def leaves(meaning: Meaning) -> Iterator[Expr]:
    if isinstance(meaning, tuple):
        for part in meaning:
            yield from leaves(part)
    else:
        yield meaning


def mapped(function: Callable[..., Expr], *meanings: Meaning) -> Meaning:
    """Applies a function to the leaves of meanings that have one form."""
    first = meanings[0]
    if not isinstance(first, tuple):
        return function(*meanings)
    parts = [mapped(function, *group) for group in zip(*meanings, strict=True)]
    return first._make(parts) if hasattr(first, "_make") else tuple(parts)


def is_float(value: Value) -> bool:
    return isinstance(value.type, t.Scalar) and value.type.is_float


def is_followed_array(type: t.Type) -> bool:
    if isinstance(type, t.Array):
        return type.count <= _MAX_ELEMENTS and not type.element.is_float
    return isinstance(type, t.EventIds) and type.count <= _MAX_ELEMENTS


class SymbolicState:
    def __init__(
        self, executable: Executable, model: KernelModel, written: frozenset[int] | None, given: Mapping[int, Any]
    ) -> None:
        self.executable = executable
        self.target = executable.target
        self.model = model
        self.written = written  # the buffers that the kernel can change; None if that is not known
        self.given = given  # the caller's own arrays, by position
        self.kind: CoreKind = "vector"
        self.launch: dict[str, Expr] = {}
        self.calls: list[Function] = []
        self.auto_sync = False  # the function at hand is left to ptoas's sync insertion
        self.shared: set[Value] = set()  # arrays that have a second name, through which they may change
        self.values: dict[Value, Meaning] = {}
        self.filled_from: dict[Value, SymbolicView] = {}  # the view that each tile was last loaded from
        self.guard: Expr = 1
        self.loops: tuple[LoopNode, ...] = ()
        self.nodes: list[Node] = []
        self.variables = 0  # how many counters and opaque variables there are
        self.executed = 0

    def __getitem__(self, value: Value) -> Meaning:
        if value not in self.values:  # a jump can lead to its use before its definition has been seen
            self.values[value] = self.unknown(value, [COMPUTED])
        return self.values[value]

    def all(self, values: Iterable[Value]) -> tuple[Meaning, ...]:
        return tuple(self[value] for value in values)

    def define(self, value: Value, meaning: Meaning) -> None:
        too_deep = isinstance(meaning, Term) and meaning.depth > _MAX_DEPTH
        self.values[value] = self.unknown(value, [meaning]) if too_deep else meaning

    def opaque(
        self, depends_on: Iterable[Expr], type: t.Scalar = t.INDEX, bounds: tuple[float, float] | None = None
    ) -> Variable:
        self.variables += 1
        return Variable("opaque", f"opaque{self.variables}", self.variables, type, bounds, depends_on)

    def counter(self, name: str, most: float, depends_on: Iterable[Expr]) -> Variable:
        self.variables += 1
        return Variable("counter", name, self.variables, t.INDEX, (0, max(most - 1, 0)), depends_on)

    def unknown(self, value: Value, depends_on: Iterable[Meaning]) -> Meaning:
        """Any meaning of the value's type."""
        type, inputs = value.type, x.sources(leaves(tuple(depends_on)))
        if isinstance(type, t.Scalar):
            return self.opaque(inputs, type)
        form: Meaning = 0
        if isinstance(type, t.View):
            form = SymbolicView.whole(0, [0] * len(type.shape), [0] * len(type.shape))
        elif isinstance(type, t.Tile | t.MultiTile):
            form = SymbolicTile(0, 0, 0, 0, 0, 0)
        elif isinstance(type, t.Array | t.EventIds) and is_followed_array(type):
            form = (0,) * type.count
        return mapped(lambda _: self.opaque(inputs), form)

    def merged(self, value: Value, test: Expr, a: Meaning, b: Meaning) -> Meaning:
        """`a` if the test holds, and else `b`."""
        if x.is_constant(test) or a == b:
            return b if test == 0 else a
        if is_float(value) or len([*leaves(a)]) != len([*leaves(b)]):
            return self.unknown(value, [test, a, b])
        return mapped(lambda ours, theirs: _chosen(test, ours, theirs), a, b)

    def place(self, inst: Inst) -> tuple[Inst, Expr, tuple[LoopNode, ...], CoreKind]:
        """The fields that every node has."""
        return inst, self.guard, self.loops, self.kind

    @property
    def callees(self) -> tuple[str, ...]:
        return tuple(function.symbol for function in self.calls[1:])

    def require(self, inst: Inst, holds: Expr, halts: bool = False, full: Expr = 1) -> None:
        if not x.is_constant(holds) or not x.is_constant(full):
            self.nodes.append(Requirement(*self.place(inst), holds, halts, full))

    @contextmanager
    def inside(self, nodes: list[Node], tests: Sequence[Expr], loop: LoopNode | None = None) -> Iterator[None]:
        outer = self.nodes, self.guard, self.loops
        self.nodes, self.guard = nodes, x.all_of([self.guard, *tests])
        self.loops = (*self.loops, loop) if loop else self.loops
        try:
            yield
        finally:
            self.nodes, self.guard, self.loops = outer


def _chosen(test: Expr, a: Expr, b: Expr) -> Expr:
    """The start of a buffer stays outside the choice, so that an address still shows which it is in."""
    if (buffer := buffer_at(a)) is None or buffer != buffer_at(b):
        return x.choice(test, a, b)
    base = address_of(buffer)
    return x.add(base, x.choice(test, x.sub(a, base), x.sub(b, base)))
