"""Formulas about global memory: when an access leaves its view, and when two accesses meet."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from ptolab.search.symbolic import terms as x
from ptolab.search.symbolic.model import GlobalUse, KernelModel, LoopNode, Node, OpNode, SymbolicView
from ptolab.search.symbolic.state import mapped
from ptolab.search.symbolic.terms import Expr, Term, Variable
from ptolab.target import CACHE_LINE

MAX_MEETINGS = 400  # pairs of accesses that are compared across cores


def axes_inside(view: SymbolicView, shape: tuple[Expr, ...]) -> list[Expr]:
    """For each axis, that a window of this shape is empty or lies within the view. A bare pointer has no end."""
    is_empty = x.any_of(x.at_most(count, 0) for count in shape)
    if not view.extents:
        return [x.at_most(0, view.offsets[0])]
    axes = zip(view.offsets, shape, view.extents, strict=True)
    return [x.any_of([is_empty, x.within(offset, 0, x.sub(extent, count))]) for offset, count, extent in axes]


def inside(use: GlobalUse) -> Expr:
    return x.all_of(axes_inside(use.view, use.moved))


def position_terms(use: GlobalUse) -> list[Expr]:
    """What decides where it lies in its buffer."""
    return [use.view.base, *use.view.strides, *use.view.offsets, *use.moved]


def at_ends(model: KernelModel, node: Node, test: Expr) -> Iterator[Expr]:
    """That a test holds if the op runs, in the first trips of the first core, and in the last trips of the last."""
    claim = x.implies(node.guard, test)
    for is_last in (False, True):
        instance = claim
        for loop in reversed(node.loops):
            instance = x.substitute(instance, {loop.counter: x.maximum(x.sub(loop.trips, 1), 0) if is_last else 0})
        core = {model.block: x.sub(model.blocks, 1) if is_last else 0, model.lane: int(is_last)}
        yield x.substitute(
            instance, {variable: value for variable, value in core.items() if isinstance(variable, Term)}
        )


def twins(terms: Iterable[Expr], other_core: bool) -> dict[Term, Expr]:
    """Renames the variables that can differ in a second execution."""
    variables = (leaf for leaf in x.free(terms) if isinstance(leaf, Variable))
    return {v: v.twin() for v in variables if v.is_local or (other_core and v.role in ("block", "lane"))}


class Meeting(NamedTuple):
    """Two executions of ops. They touch the same bytes if `likely` holds, or nearly so, and only if `possible` does."""

    likely: Expr
    possible: Expr
    place: Expr  # the part of `likely` that is about their addresses


def on_two_cores(model: KernelModel, first: OpNode, a: GlobalUse, second: OpNode, b: GlobalUse) -> Meeting:
    """Scalar accesses meet if they share a cache line."""
    renamed = twins([second.guard, *b.view.terms, *b.moved, model.block, model.lane], other_core=True)
    block, lane = (x.substitute(term, renamed) for term in (model.block, model.lane))
    apart = [x.differs(model.block, block), first.kind != second.kind]
    if first.kind == second.kind == "vector":
        apart.append(x.differs(model.lane, lane))
    context = x.all_of([x.any_of(apart), x.less(block, model.blocks)])
    return _meeting(model, first, a, second, b, renamed, context, CACHE_LINE if a.is_scalar or b.is_scalar else 1)


def on_one_core(
    model: KernelModel, first: OpNode, a: GlobalUse, second: OpNode, b: GlobalUse, across: LoopNode | None
) -> Meeting:
    """`second` runs in a later trip of the loop `across`. If there is none, they run in one trip of all they share."""
    shared = [loop for loop in first.loops if loop in second.loops]
    fixed = {loop.counter for loop in shared[: shared.index(across)]} if across in shared else None
    renamed = twins([second.guard, *b.view.terms, *b.moved, *(loop.counter for loop in shared)], other_core=False)
    if across is None:
        fixed = {loop.counter for loop in shared}
    renamed = {variable: twin for variable, twin in renamed.items() if variable not in (fixed or ())}
    later = x.less(across.counter, renamed[across.counter]) if across and across in shared else 1
    return _meeting(model, first, a, second, b, renamed, later, 1)


def _meeting(
    model: KernelModel,
    first: OpNode,
    a: GlobalUse,
    second: OpNode,
    b: GlobalUse,
    renamed: Mapping[Term, Expr],
    context: Expr,
    grain: int,
) -> Meeting:
    view, moved = mapped(lambda term: x.substitute(term, renamed), (b.view, b.moved))
    b = b._replace(view=view, moved=moved)
    context = x.all_of([context, first.guard, x.substitute(second.guard, renamed)])
    ours, theirs = (use._replace(view=use.view._replace(shape=use.moved)) for use in (a, b))
    place = _overlap(ours, theirs, grain)[0]
    meet, is_by_axes = _overlap(a, b, grain)
    if is_by_axes:  # a window that runs over the end of a row goes on in the next
        spills = (x.negated(test) for use in (a, b) for test in _inner_axes(model, use))
        meet = x.any_of([meet, *spills])
    return Meeting(x.all_of([context, inside(a), inside(b), place]), x.all_of([context, meet]), place)


def _inner_axes(model: KernelModel, use: GlobalUse) -> list[Expr]:
    """That it stays within each axis but the outermost, where that is not a precondition on an index."""
    view, outermost = use.view, _nesting(use.view)[:1]
    tests = enumerate(axes_inside(view, view.shape))
    return [test for axis, test in tests if axis not in outermost and not model.indices([view.offsets[axis]])]


def _nesting(view: SymbolicView) -> list[int]:
    """The axes from the outermost on, if each steps over the whole of the next. Otherwise none."""
    axes = [axis for axis, extent in enumerate(view.extents) if extent != 1]
    for order in (axes, axes[::-1]):
        room = [x.mul(view.strides[axis], view.extents[axis]) for axis in order[1:]] + [1]
        if all(x.at_most(needed, view.strides[axis]) == 1 for axis, needed in zip(order, room, strict=False)):
            return order
    return []


def _overlap(a: GlobalUse, b: GlobalUse, grain: int) -> tuple[Expr, bool]:
    """Also says whether they were compared axis by axis, rather than as ranges of addresses."""
    filled = [x.less(0, count) for count in (*a.view.shape, *b.view.shape)]
    if grain == 1 and a.view[:3] == b.view[:3] and a.itemsize == b.itemsize and _nesting(a.view):
        axes = zip(a.view.offsets, a.view.shape, b.view.offsets, b.view.shape, strict=True)
        tests = [x.all_of([x.less(i, x.add(j, n)), x.less(j, x.add(i, m))]) for i, m, j, n in axes]
        return x.all_of([*filled, *tests]), True
    (first, last), (other_first, other_last) = (
        [x.floordiv(at, grain) for at in (use.view.start(use.itemsize), x.sub(use.view.end(use.itemsize), 1))]
        for use in (a, b)
    )
    backwards = (x.less(stride, 0) for stride in (*a.view.strides, *b.view.strides))
    ranges = x.all_of([x.at_most(first, other_last), x.at_most(other_first, last)])
    return x.all_of([*filled, x.any_of([ranges, *backwards])]), False


def may_conflict(a: GlobalUse, b: GlobalUse) -> bool:
    same_buffer = a.buffer == b.buffer or None in (a.buffer, b.buffer)
    return same_buffer and (a.effect.writes or b.effect.writes)


def meetings_between_cores(model: KernelModel) -> Iterator[Meeting]:
    """For each two accesses that could race, if two cores ran them."""
    if x.is_constant(model.block) and len(model.cores) == 1:
        return
    by_buffer: dict[int | None, dict[object, tuple[OpNode, GlobalUse]]] = {}
    for node, use in model.uses:
        key = node.guard, node.kind, use, is_atomic(node)
        by_buffer.setdefault(use.buffer, {}).setdefault(key, (node, use))
    groups = [list(uses.values()) for uses in by_buffer.values()]
    if None in by_buffer:  # an access to an unknown buffer may meet any other
        groups = [[pair for group in groups for pair in group]]
    for group in groups:
        for at, (first, a) in enumerate(group):
            for second, b in group[: at + 1]:
                if may_conflict(a, b) and not (is_atomic(first) and is_atomic(second)):
                    yield on_two_cores(model, first, a, second, b)


def is_atomic(node: OpNode) -> bool:
    return node.inst.attrs.get("atomicType") == "atomic_add"
