"""Decides where flags and barriers go.

Each block is solved on its own, inner blocks first. Going through its nodes in order, an access that conflicts with an
earlier one, and that no sync so far orders after it, gets a flag: set straight after the earlier node, and waited for
straight before its own. A loop's body is gone through a second time for conflicts with the iteration before. Then the
block is summarized as one node of the block around it.

Both halves of a flag thus lie in one block, so they pair up on every path, whichever branches and trip counts it takes.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from math import inf
from typing import NamedTuple

from ptolab.ir import Inst
from ptolab.passes.affine import LoopBounds
from ptolab.passes.regions import BufferSlot, ByteRegion
from ptolab.passes.sync.clocks import Clocks, SyncEdge, mask_of, pipes_in
from ptolab.passes.sync.hazards import AccessHistory, Matters
from ptolab.passes.sync.merging import estimate, merge
from ptolab.passes.sync.summary import EVERY_PIPE, FlagKey, StaticAccess, SyncNode, leaves
from ptolab.target import QUEUES, Clash, Pipe, Target

_MOST_COMPARISONS = 4096  # between the tiles on the two sides of a branch
_MOST_SLOT_INDICES = 4  # in one loop; each takes a pass of its own over the body

Wanted = Callable[[StaticAccess, StaticAccess], bool]


class InsertionPoint(NamedTuple):
    inst: Inst
    after: bool


class PlacedBarrier(NamedTuple):
    pipe: Pipe
    at: InsertionPoint


class FlagPair(NamedTuple):
    """A set and its wait."""

    source: Pipe
    dest: Pipe
    set: InsertionPoint
    wait: InsertionPoint
    around: Inst | None  # the wait comes first, so the flag is also set before this loop and waited for after it
    slot: BufferSlot | None


class SyncSolver:
    def __init__(self, blocks: Sequence[list[SyncNode]], target: Target, wanted: Wanted | None = None) -> None:
        """With `wanted`, only the conflicts that it picks are ordered."""
        self.pairs: list[FlagPair] = []
        self.barriers: list[PlacedBarrier] = []
        self.drains: list[PlacedBarrier] = []  # the full barriers at calls and jumps
        self._target = target
        self._wanted = wanted
        self._read: dict[Hashable, set[tuple[float, float]]] = {}
        self._is_read: dict[ByteRegion, bool] = {}
        self._calls = any(leaf.inst.name == "func.call" for leaf in leaves(blocks))
        for access in (access for leaf in leaves(blocks) for access in leaf.accesses):
            if access.reads:
                self._read.setdefault(access.region.memory, set()).add((access.region.low, access.region.high))
        for nodes in blocks:
            self._solve(nodes, None, {})

    def _solve(self, nodes: list[SyncNode], owner: SyncNode | None, priming_loops: dict[Pipe, Inst]) -> list[SyncEdge]:
        """`priming_loops` has, for some pipes, a loop outside `owner` around which to prime and drain their flags."""
        loop = owner.repeats if owner else None
        shared = once = 0  # the pipes that several of the nodes use, and those that any does
        for node in nodes:
            shared |= once & node.work
            once |= node.work
        for node in nodes:
            if node.blocks:
                if loop and not node.work & shared & ~(1 << Pipe.S) and _has_separate_branches(node):
                    node.repeats = loop
                # If only one inner block uses a pipe, its flags stay up from one run of that block to the next.
                exclusive = node.work & ~shared if node.loop else EVERY_PIPE
                alone = pipes_in(exclusive if loop and node.repeats else 0)
                self._summarize(node, {pipe: priming_loops.get(pipe, owner.inst) for pipe in alone if owner})
            elif node.drains:
                self.drains.append(PlacedBarrier(Pipe.ALL, InsertionPoint(node.inst, node.drains == "after")))
        if not nodes:
            return []
        edges = list(_written_edges(nodes, loop))
        history = AccessHistory(by_inst=self._wanted is not None)
        clocks = Clocks(edges, len(nodes))
        for index, node in enumerate(nodes):
            clocks.take_edges(index)
            edges += self._order(index, node, clocks, history, None, self._within_iteration)
            history.add(index, node.accesses)
            clocks.pass_node(node)
        if loop:
            alternates = owner is not None and len([block for block in owner.blocks if block]) > 1
            self._order_iterations(nodes, edges, history, loop, alternates)
        edges = merge(nodes, edges, loop)
        self._record(nodes, edges, owner, priming_loops)
        return edges

    def _order(
        self,
        index: int,
        node: SyncNode,
        clocks: Clocks,
        history: AccessHistory,
        loop: LoopBounds | None,
        matters: Matters,
        slot: BufferSlot | None = None,
        pinned: bool = False,
    ) -> Iterable[SyncEdge]:
        """The edges that one node needs. With a loop, the accesses are those of the iteration before."""
        groups: dict[tuple[Pipe, int], list[StaticAccess]] = {}
        for access in node.accesses:
            groups.setdefault((access.pipe, access.after), []).append(access)
        origin = clocks.gap - index
        edges: dict[tuple[Pipe, Pipe], SyncEdge] = {}
        for (pipe, after), accesses in groups.items():
            while hazard := history.latest(accesses, clocks.view(pipe, after), loop, matters):
                position, earlier, _ = hazard
                if earlier.last is pipe:
                    edge = SyncEdge(pipe, pipe, index, index)
                elif loop and position < index:  # this iteration's set would come before the wait for the last one's
                    edge = SyncEdge(earlier.last, pipe, 0, index)
                else:
                    edge = SyncEdge(earlier.last, pipe, position + 1 - origin, index, slot, pinned=pinned)
                clocks.wait(pipe, clocks.sent(edge.source, origin + edge.start))
                edges[edge.source, pipe] = edge
        return edges.values()

    def _order_iterations(
        self, nodes: list[SyncNode], edges: list[SyncEdge], history: AccessHistory, loop: LoopBounds, alternates: bool
    ) -> None:
        """Adds the edges for conflicts between iterations: first the plain ones, then those within one slot."""
        slots = {
            (slot.number, slot.choices): slot
            for node in nodes
            for access in node.accesses
            if (slot := access.region.slot) and access.region.span and access.region.span[0].depth >= loop.depth
        }
        chosen = dict(list(slots.items())[:_MOST_SLOT_INDICES])
        current = 0
        turn: BufferSlot | None = None

        def matters(position: int, earlier: StaticAccess, later: StaticAccess) -> bool:
            if position == current and _orders_its_own_runs(nodes[position], earlier.region, later.region):
                return False
            slot = earlier.region.slot
            same = chosen.get((slot.number, slot.choices)) if slot and slot == later.region.slot else None
            return same is turn and self._conflicts(earlier, later)

        for turn in (None, *chosen.values()):
            clocks = Clocks([edge for edge in edges if edge.slot is None], len(nodes))
            for index, node in enumerate(nodes):
                clocks.take_edges(index)
                clocks.pass_node(node)
            for current, node in enumerate(nodes):
                clocks.take_edges(current)
                edges += self._order(current, node, clocks, history, loop, matters, turn, alternates or bool(turn))
                clocks.pass_node(node)

    def _within_iteration(self, position: int, earlier: StaticAccess, later: StaticAccess) -> bool:
        return self._conflicts(earlier, later, same_iteration=True)

    def _interlocked(self, earlier: StaticAccess, later: StaticAccess, same_iteration: bool) -> bool:
        key = earlier.interlock_key if earlier.interlock_key == later.interlock_key else None
        if isinstance(key, str):
            return True
        clash = key.clash._replace(read_after_write=earlier.writes and later.reads) if key else Clash()
        return self._target.interlocks(later.pipe, [clash], same_iteration)

    def _conflicts(self, earlier: StaticAccess, later: StaticAccess, same_iteration: bool = False) -> bool:
        if earlier.last is later.pipe:
            if self._interlocked(earlier, later, same_iteration):
                return False
            if later.pipe is Pipe.MTE2 and not (earlier.reads or later.reads or self._is_ever_read(later.region)):
                return False
        return self._wanted is None or self._wanted(earlier, later)

    def _is_ever_read(self, region: ByteRegion) -> bool:
        if self._calls or region.low == -inf:  # another function may read it
            return True
        if region not in self._is_read:
            spans = self._read.get(region.memory, ())
            self._is_read[region] = any(low < region.high and region.low < high for low, high in spans)
        return self._is_read[region]

    def _record(
        self, nodes: list[SyncNode], edges: list[SyncEdge], owner: SyncNode | None, priming_loops: dict[Pipe, Inst]
    ) -> None:
        for edge in edges:
            source, dest, start, end, slot, written, _ = edge
            if written:
                continue
            wait = InsertionPoint(nodes[end].inst, False) if end < len(nodes) else _point_after(nodes[-1])
            if source is dest:
                self.barriers.append(PlacedBarrier(dest, wait))
                continue
            around = None
            if owner and edge.is_carried:
                around = owner.inst if slot else priming_loops.get(source, owner.inst)
            gap = start + len(nodes) if edge.is_carried else start
            at = _point_after(nodes[gap - 1]) if gap else InsertionPoint(nodes[0].inst, False)
            self.pairs.append(FlagPair(source, dest, at, wait, around, slot))

    def _summarize(self, node: SyncNode, priming_loops: dict[Pipe, Inst]) -> None:
        """Solves the blocks of a loop or branch, and describes it as if it were one op."""
        accesses: dict[Hashable, StaticAccess] = {}
        links = dict.fromkeys(QUEUES, EVERY_PIPE)
        busy: dict[Pipe, tuple[float, float]] = {}
        for nodes in node.blocks:
            edges = self._solve(nodes, node, priming_loops)
            primed = [e for e in edges if e.is_carried and not e.written and (e.slot or e.source not in priming_loops)]
            inner, clocks = _replay(nodes, edges, primed)
            for access in _as_seen_outside(node.inst, inner):
                # Unless `wanted` tells their ops apart, accesses that are alike count as one.
                accesses[access if self._wanted else access._replace(inst=node.inst)] = access
            for pipe in QUEUES:
                links[pipe] &= mask_of(clocks.now[pipe])
                if node.loop and node.loop.fewest < 1:
                    links[pipe] &= sum({1 << edge.source for edge in primed if edge.dest is pipe})
            for pipe, lead, finish in estimate(nodes, edges, node.loop):
                other_lead, other_finish = busy.get(pipe, (lead, finish))
                busy[pipe] = min(lead, other_lead), max(finish, other_finish)
        node.accesses = list(accesses.values())
        node.links = [(pipe, after) for pipe, after in links.items() if after]
        node.busy = [(pipe, *times) for pipe, times in busy.items()]


def _has_separate_branches(node: SyncNode) -> bool:
    """Whether it is an `if` whose two sides share no tile that either writes, as when they take turns on two buffers.

    Each side is then ordered against its own last run only, so that it overlaps with the other.
    """
    if node.inst.name != "scf.if":
        return False
    accesses = ((access for leaf in leaves([nodes]) for access in leaf.accesses) for nodes in node.blocks)
    one, other = (
        {(access.region.bounds_only(), access.writes) for access in side if access.region.is_local} for side in accesses
    )
    return len(one) * len(other) <= _MOST_COMPARISONS and not any(
        (writes or other_writes) and region.bounds_meet(other_region)
        for region, writes in one
        for other_region, other_writes in other
    )


def _orders_its_own_runs(node: SyncNode, earlier: ByteRegion, later: ByteRegion) -> bool:
    """Whether the flags that order an inner block's iterations also order its next run after its last."""
    return bool(node.repeats and (node.loop or earlier.is_local)) and earlier.is_static and later.is_static


def _point_after(node: SyncNode) -> InsertionPoint:
    return InsertionPoint(node.inst, node.drains != "before")


def _written_edges(nodes: Sequence[SyncNode], loop: LoopBounds | None) -> Iterator[SyncEdge]:
    """The author's flags of which both halves lie in this block, with no use of the flag in between."""
    last_set: dict[FlagKey, int] = {}
    for origin in (-len(nodes), 0) if loop else (0,):
        for index, node in enumerate(nodes):
            if node.sets:
                last_set[node.sets] = origin + index + 1
            elif node.waits and node.waits in last_set:
                source, dest, id = node.waits
                start = last_set.pop(node.waits)
                if origin == 0 and source is not dest and (start > 0 or isinstance(id, int)):
                    yield SyncEdge(source, dest, start, index, written=True, pinned=start <= 0)
            elif node.blocks and last_set:
                for leaf in leaves(node.blocks):
                    if flag := leaf.sets or leaf.waits:
                        last_set.pop(flag, None)


def _replay(
    nodes: Sequence[SyncNode], edges: Sequence[SyncEdge], primed: Sequence[SyncEdge]
) -> tuple[list[StaticAccess], Clocks]:
    """The block's accesses as seen from outside it, and the clocks at its end."""
    clocks = Clocks([*edges, *(edge._replace(start=0, pinned=False) for edge in primed)], len(nodes))
    entering: list[tuple[int, StaticAccess, int]] = []
    for index, node in enumerate(nodes):
        clocks.take_edges(index)
        masks = {(access.pipe, access.after): 0 for access in node.accesses}
        masks = {key: mask_of(clocks.view(*key)) for key in masks}
        entering += [(index, access, masks[access.pipe, access.after]) for access in node.accesses]
        clocks.pass_node(node)
    for edge in primed:
        clocks.wait(edge.dest, clocks.sent(edge.source, edge.start + len(nodes)))
    columns = list(zip(*clocks.now, strict=True))
    accesses = []
    for index, access, after in entering:
        seen = access.seen
        for sender in (access.last, *pipes_in(seen)) if seen else (access.last,):
            seen |= sum(1 << pipe for pipe, gap in enumerate(columns[sender]) if gap > index)
        key = None if access.pipe is Pipe.V else access.interlock_key  # a chain holds only within one block
        accesses.append(access._replace(interlock_key=key, after=after, seen=seen))
    return accesses, clocks


def _as_seen_outside(owner: Inst, accesses: list[StaticAccess]) -> Iterator[StaticAccess]:
    """Forgets the slots whose index cannot be named outside `owner`."""
    if not any(access.region.slot for access in accesses):
        yield from accesses
        return
    inside = {value for inst in (owner, *owner.walk()) for value in inst.results}
    inside |= {value for block in owner.walk_blocks() for value in block.args}
    for access in accesses:
        hidden = access.region.slot and access.region.slot.number in inside
        yield access._replace(region=access.region._replace(slot=None)) if hidden else access
