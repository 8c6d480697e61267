"""What is left of a thread, and which of its accesses may take effect next.

A thread's state is the tree of ops that it has yet to do. An access that takes effect early is cut out of that tree:

- A load is cut out of every path on which nothing orders it, leaving the branch for the value that it read. If an
  earlier load then takes another path, the guess was simply wasted, as in a processor.
- A store passes an earlier load only if it is the same store whatever that load returns. So data, address and control
  dependencies order a store, with no need to track them.
- The load and the store of an atomic update take effect one at a time. If another write to the variable comes between
  them, the store is held for good, and an execution that needs it is dropped: a processor would have tried again.

Equal trees are one object, which merges states that differ only in values that no longer matter.
"""

from dataclasses import replace
from functools import cache
from typing import NamedTuple

from ptolab.protocols.models import BARRIER_BITS, Model
from ptolab.protocols.ops import BARRIERS, DCCI, DCCI_ON_MISS, LOADS, NO_VARIABLE, STORES, Edits, MemoryOp, OpKind
from ptolab.protocols.unfold import ReadBranch


class Transition(NamedTuple):
    """An access that may take effect now."""

    op: MemoryOp
    accepts: frozenset[int | None]  # the values with which a load goes on
    crossed: int = 0  # the barriers above it
    forwarded: int | None = None  # what a load takes from its own thread's pending store


class ResidualNode:
    """A tree. Sets of variables are bit masks of *groups*: a cache line if any thread has a cache, else a variable."""

    __slots__ = ("after", "begun", "blockers", "children", "held", "moves", "needs", "op", "reads", "spins", "writes")

    def __init__(self, op: MemoryOp, children: dict[int | None, "ResidualNode"], held: bool) -> None:
        self.op = op
        self.children = children
        self.held = held  # this store never takes effect
        self.begun = 0  # a mask of the variables whose first access, on some path, is the store of an atomic update
        self.moves: dict[Transition, dict[int | None, Transition]] = {}  # each with what it is called in each child
        self.after: dict[tuple[Transition, int | None], ResidualNode] = {}
        self.spins: bool = op.waits or (op.kind not in BARRIERS and any(child.spins for child in children.values()))
        self.reads = 0
        self.writes = 0
        # An access (kind, group, barriers above it) cannot take effect before one on any of these groups has.
        self.blockers: dict[tuple[OpKind, int, int], int] = {}
        self.needs: dict[int, int] = {}  # the same, by group alone


class Residuals:
    """Builds and rewrites trees under one model."""

    def __init__(self, model: Model, groups: list[int]) -> None:
        self._model = model
        self._groups = groups
        self._nodes: dict[tuple[object, ...], ResidualNode] = {}
        self._orders: dict[tuple[OpKind, bool, bool, OpKind, int], bool] = {}
        self._interrupted: dict[tuple[ResidualNode, int], ResidualNode] = {}

    def root(self, branch: ReadBranch, edits: Edits, cached: bool) -> ResidualNode:
        added: dict[object, list[str]] = {}
        for edit in sorted(edits.added):
            added.setdefault((edit.site, edit.before), []).append(edit.kind)

        @cache
        def guards(op: MemoryOp, before: bool) -> list[MemoryOp]:
            kinds = added.get((op.site, before), ())
            return [_added_op(kind, op, cached) for kind in kinds if kind != DCCI_ON_MISS]

        @cache
        def edited(op: MemoryOp) -> MemoryOp:
            return replace(op, dcci=True) if DCCI_ON_MISS in added.get((op.site, False), ()) else op

        def guard(op: MemoryOp, before: bool, node: ResidualNode) -> ResidualNode:
            if not node.op.ends_update:  # nothing goes between the two halves of an atomic update
                for extra in guards(op, before):
                    node = self.node(extra, {None: node})
            return node

        def convert(branch: ReadBranch) -> ResidualNode:
            op = branch.op
            if op.kind is OpKind.BARRIER and op.site in edits.removed:
                return convert(branch.children[None])
            children: dict[int | None, ResidualNode] = {}
            for value, child in branch.children.items():
                children[value] = guard(op, False, convert(child))
            if branch.alike:
                children.update(dict.fromkeys(branch.alike, children.pop(None)))
            return guard(op, True, self.node(edited(op), children))

        return _past_barriers(convert(branch))

    def node(self, op: MemoryOp, children: dict[int | None, ResidualNode], held: bool = False) -> ResidualNode:
        key = (op, held, *children.items())
        node = self._nodes.get(key)
        if node is None:
            node = self._nodes[key] = ResidualNode(op, children, held)
            for child in children.values():
                node.begun |= child.begun
            if op.kind in BARRIERS:
                self._summarize_barrier(node)
            elif op.variable != NO_VARIABLE:
                self._summarize_access(node)
            for (kind, group, _), blockers in node.blockers.items():
                node.needs[group] = node.needs.get(group, 0) | blockers
                if kind in STORES:
                    node.writes |= group
                else:
                    node.reads |= group
        return node

    def perform(self, node: ResidualNode, move: Transition, value: int | None) -> ResidualNode:
        """The tree once `move` has taken effect; `value` is what a load read."""
        return _past_barriers(self._cut(node, move, value))

    def interrupt(self, node: ResidualNode, written: int) -> ResidualNode:
        """The tree once someone else has written the variables in the mask `written`."""
        written &= node.begun
        if not written:
            return node
        if (node, written) not in self._interrupted:
            own = 0 if node.op.kind in BARRIERS else 1 << node.op.variable
            children = {key: self.interrupt(child, written & ~own) for key, child in node.children.items()}
            self._interrupted[node, written] = self.node(node.op, children, node.held or bool(written & own))
        return self._interrupted[node, written]

    def _cut(self, node: ResidualNode, move: Transition, value: int | None) -> ResidualNode:
        if node.op is move.op:
            return node.children[value]
        result = node.after.get((move, value))
        if result is None:
            children = dict(node.children)
            for key, inner in node.moves[move].items():
                children[key] = self._cut(children[key], inner, value)
            result = node.after[move, value] = self.node(node.op, children, node.held)
        return result

    def _summarize_barrier(self, node: ResidualNode) -> None:
        bit = BARRIER_BITS[node.op.value]
        child = node.children[None]
        for move in child.moves:
            node.moves.setdefault(Transition(move.op, move.accepts, move.crossed | bit, move.forwarded), {None: move})
        for (kind, group, crossed), blockers in child.blockers.items():
            key = (kind, group, crossed | bit)
            node.blockers[key] = node.blockers.get(key, 0) | blockers

    def _summarize_access(self, node: ResidualNode) -> None:
        op = node.op
        own = self._groups[op.variable]
        implied = self._model.implied_barriers(op)
        node.begun &= ~(1 << op.variable)
        if not node.held:
            node.moves[Transition(op, frozenset(node.children), implied)] = {}
            if op.ends_update:
                node.begun |= 1 << op.variable
        node.blockers[op.kind, own, implied] = 0
        for value, child in node.children.items():
            for key, blockers in child.blockers.items():
                ordered = self._ordered(op, key[0], key[2])
                node.blockers[key] = node.blockers.get(key, 0) | (own if ordered else blockers)
            for move in child.moves:
                lifted = self._lift(op, move)
                if lifted is not None and not _acquires_update(op, child, move):
                    node.moves.setdefault(lifted, {})[value] = move
        if op.kind in LOADS:
            for move, links in list(node.moves.items()):
                if move.op.kind in STORES and len(links) < len(node.children):
                    del node.moves[move]
                    node.blockers[move.op.kind, self._groups[move.op.variable], move.crossed] |= own

    def _lift(self, op: MemoryOp, move: Transition) -> Transition | None:
        """`move` as it is seen from above `op`, or None if it cannot pass."""
        if self._ordered(op, move.op.kind, move.crossed):
            return None
        if op.variable != move.op.variable or move.forwarded is not None:
            return move
        if op.kind in STORES and move.op.kind in LOADS:
            return Transition(move.op, move.accepts, move.crossed, op.value)
        return None

    def _ordered(self, earlier: MemoryOp, later: OpKind, crossed: int) -> bool:
        key = (earlier.kind, earlier.waits, earlier.atomic, later, crossed)
        ordered = self._orders.get(key)
        if ordered is None:
            ordered = self._orders[key] = self._model.orders(earlier, later, crossed)
        return ordered


def _added_op(kind: str, access: MemoryOp, cached: bool) -> MemoryOp:
    if kind != DCCI:
        return MemoryOp(OpKind.BARRIER, access.site, value=kind)
    if cached and access.variable != NO_VARIABLE:
        return MemoryOp(OpKind.DCCI, access.site, access.variable)
    return MemoryOp(OpKind.FENCE, access.site, value="full")


def _acquires_update(op: MemoryOp, child: ResidualNode, move: Transition) -> bool:
    """Whether `move` acquires what the update that begins with `op` writes. Arm orders it after `op` (`aob`)."""
    return (
        op.atomic
        and op.kind in LOADS
        and child.op.ends_update
        and move.op.kind is OpKind.ACQUIRE
        and move.op.variable == child.op.variable == op.variable
        and child.moves[move][None].forwarded is None
    )


def _past_barriers(node: ResidualNode) -> ResidualNode:
    """A barrier with nothing left before it has done its work."""
    while node.op.kind in BARRIERS:
        node = node.children[None]
    return node
