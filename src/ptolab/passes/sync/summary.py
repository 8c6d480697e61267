"""One core's view of a function, cut down to what matters for sync: accesses, the sync it has, and control flow."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from math import inf
from typing import NamedTuple

from ptolab.ir import Block, Function, Inst, Value
from ptolab.ir import types as t
from ptolab.ops import OPS, Effect, Op, OpView
from ptolab.ops.definition import Operand, Rect
from ptolab.ops.durations import cycles
from ptolab.ops.functions import core_of, is_section
from ptolab.ops.kinds import action_of
from ptolab.ops.matmul import sizes
from ptolab.ops.move import space_of
from ptolab.ops.move_rules import regroups_scales
from ptolab.ops.rings import Ring
from ptolab.ops.rules import BLOCK_BYTES, round_up
from ptolab.ops.sync import named_pipe, sync_id
from ptolab.passes.affine import Affine, LoopBounds
from ptolab.passes.aliases import MEMORY
from ptolab.passes.regions import ByteRegion, RegionAnalysis, StaticOpView
from ptolab.target import QUEUES, Clash, CoreKind, Pipe, long_chain

EVERY_PIPE = (1 << len(QUEUES)) - 1  # sets of pipes are bit masks
FULL_BARRIER = tuple((pipe, EVERY_PIPE) for pipe in QUEUES)
SIGNAL = "signal"  # not an access but a signal about one, which waits for its own pipe's work
ATOMIC = "atomic"  # an atomic add; two of them commute

# Indices may reach past a table, and a dump is longer than its view.
_BEYOND_THEIR_VIEWS = ("mgather", "mscatter", "tdump")


class SamePlace(NamedTuple):
    """Where an access starts, and how it would clash with another that has the same start and extent."""

    start: Affine
    clash: Clash


InterlockKey = SamePlace | str | None  # two accesses on one pipe that have the same key may need no barrier


class StaticAccess(NamedTuple):
    """An access by an op, as seen from the node that holds it, however deeply."""

    region: ByteRegion
    pipe: Pipe  # on which it starts
    last: Pipe  # on which it ends
    reads: bool
    writes: bool
    interlock_key: InterlockKey
    inst: Inst
    after: int = 0  # the pipes whose work from before the node is done when this starts
    seen: int = 0  # the pipes that, at the end of the node, have waited for this to finish

    def joined(self, other: StaticAccess) -> StaticAccess:
        """Two accesses of one op to the same region, as one."""
        key = self.interlock_key if self.interlock_key == other.interlock_key else None
        return self._replace(reads=self.reads or other.reads, writes=self.writes or other.writes, interlock_key=key)


class FlagKey(NamedTuple):
    source: Pipe
    dest: Pipe
    id: int | Value


def flag_of(inst: Inst) -> FlagKey | None:
    """The flag of a set or a wait; None if it names something that is not a queue."""
    source, dest = named_pipe(inst, "src_pipe"), named_pipe(inst, "dst_pipe")
    if source is None or dest is None or Pipe.ALL in (source, dest):
        return None
    return FlagKey(source, dest, sync_id(inst))


class SyncNode:
    """An op, a loop or a branch. The solver summarizes the blocks of the last two as `accesses`, `links`, `busy`."""

    __slots__ = ("accesses", "blocks", "busy", "drains", "inst", "links", "loop", "repeats", "sets", "waits", "work")

    def __init__(self, inst: Inst) -> None:
        self.inst = inst
        self.accesses: Sequence[StaticAccess] = ()
        self.links: Sequence[tuple[Pipe, int]] = ()  # a pipe, and the pipes whose earlier work it waits for in here
        self.busy: Sequence[tuple[Pipe, float, float]] = ()  # roughly when each pipe starts and ends
        self.blocks: Sequence[list[SyncNode]] = ()  # exactly one of them runs
        self.loop: LoopBounds | None = None
        self.repeats: LoopBounds | None = None  # the loop across whose iterations each block is ordered against itself
        self.work = 0  # the pipes that it uses
        self.drains = ""  # "before" or "after": a full barrier is to be put on that side of `inst`
        self.sets: FlagKey | None = None
        self.waits: FlagKey | None = None


def leaves(blocks: Sequence[Sequence[SyncNode]]) -> Iterator[SyncNode]:
    """The ops in some blocks, however deep."""
    for node in (node for nodes in blocks for node in nodes):
        yield from leaves(node.blocks) if node.blocks else (node,)


class Callee(NamedTuple):
    works: bool  # may touch memory or flags
    drains: bool  # ends with a full barrier


class FunctionSummary:
    def __init__(
        self,
        function: Function,
        core: CoreKind | None,
        analysis: RegionAnalysis,
        rings: Mapping[Inst, Ring],
        callee: Callable[[Inst], Callee],
    ) -> None:
        self._core = core
        self._analysis = analysis
        self._target = analysis.target
        self._rings = rings
        self._callee = callee
        self._written = {
            memory
            for inst in function.walk()
            if inst.name in OPS
            for operand, value in _memory_operands(OPS[inst.name], inst)
            if operand.effect.writes and not isinstance(value.type, t.Tile)
            for memory in analysis.memories(value)
        }
        if rings:
            self._written |= {*rings.values(), "gm"}  # by the other end of a fifo
        self._scales: dict[Ring, dict[ByteRegion, None]] = {}  # the tiles that its pushes may convert with
        self.blocks = self._region(function.regions[0], outermost=True)

    def _region(self, region: Sequence[Block], outermost: bool = False) -> list[list[SyncNode]]:
        blocks = [self._block(block, outermost and block is region[0]) for block in region]
        for block, nodes in zip(region, blocks, strict=True):
            # Jumps may form any graph, so nothing is left in flight across one.
            if block.insts and block.insts[-1].targets and _in_flight(nodes, at_start=not outermost):
                nodes.append(_barrier(block.insts[-1], "before"))
        return blocks

    def _block(self, block: Block, first: bool = False) -> list[SyncNode]:
        nodes: list[SyncNode] = []
        for inst in self._insts(block):
            op = OPS.get(inst.name)
            if inst.regions:
                node = self._compound(inst)
            elif op and op.action != "urma_transfer":  # its tables may name any memory
                node = self._op(op, inst)
            else:
                nodes += self._call(inst, nodes, first)
                continue
            if node:
                nodes.append(node)
        return nodes

    def _insts(self, block: Block) -> Iterator[Inst]:
        for inst in block.insts:
            if not is_section(inst):
                yield inst
            elif OPS[inst.name].compute == self._core:
                yield from self._insts(inst.body)

    def _call(self, inst: Inst, earlier: list[SyncNode], first: bool) -> Iterator[SyncNode]:
        """A function is synchronized on its own, so nothing may be in flight around it. The same holds for an op
        whose accesses are not known.
        """
        if inst.name == "func.call":
            callee = self._callee(inst)
        else:
            ends_block = inst.name.startswith(("scf.", "cf.", "func."))
            callee = Callee(not ends_block and any(isinstance(value.type, MEMORY) for value in inst.operands), False)
        if callee.works:
            if _in_flight(earlier, at_start=not first):
                yield _barrier(inst, "before")
            yield _barrier(inst, "" if callee.drains else "after")

    def _compound(self, inst: Inst) -> SyncNode | None:
        node = SyncNode(inst)
        regions = [self._region(region) or [[]] for region in inst.regions]
        node.blocks = [block for region in regions for block in region]
        node.loop = self._analysis.integers.loops.get(inst)
        if inst.name == "scf.while":
            test, body = node.blocks
            node.blocks = [body]
            if test:  # it runs once more than the body, so no flag can pair the two
                for nodes, region in zip((test, body), inst.regions, strict=True):
                    if _in_flight(nodes):
                        nodes.append(_barrier(region[0].insts[-1], "before"))
                node.blocks, node.loop = [test, body, []], None
        node.repeats = node.loop if node.loop and node.loop.most > 1 else None
        for block in node.blocks:
            for inner in block:
                node.work |= inner.work
        return node if any(node.blocks) else None

    def _op(self, op: Op, inst: Inst) -> SyncNode | None:
        if op.action == "barrier":
            pipe = named_pipe(inst)
            node = SyncNode(inst)
            if pipe is not None:
                node.links = FULL_BARRIER if pipe is Pipe.ALL else [(pipe, 1 << pipe)]
            return node
        if op.action in ("set_flag", "wait_flag"):
            node, flag = SyncNode(inst), flag_of(inst)
            node.sets, node.waits = (flag, None) if op.action == "set_flag" else (None, flag)
            return node
        if op.pipe and self._core and core_of(inst) not in (None, self._core):
            return None
        if inst in self._rings:
            accesses = list(self._fifo_accesses(op, inst, self._rings[inst]))
        elif op.pipe or op.action in ("async_transfer", "syncall"):
            accesses = self._work_accesses(op, inst)
        else:
            return None
        pipe = accesses[0].pipe if accesses else Pipe.S
        if op.pipe and inst not in self._rings:
            pipe = op.pipe(inst, self._target)
        if not accesses and pipe is Pipe.S:
            return None
        node = SyncNode(inst)
        node.accesses, node.work = accesses, 1 << pipe
        node.busy = [(pipe, 0, cycles(StaticOpView(op, inst, self._analysis), pipe))]
        return node

    def _work_accesses(self, op: Op, inst: Inst) -> list[StaticAccess]:
        use = StaticOpView(op, inst, self._analysis)
        pipe = op.pipe(inst, self._target) if op.pipe else Pipe.S
        last = Pipe.MTE3 if op.action in ("transfer", "collective") else pipe
        accesses: dict[ByteRegion, StaticAccess] = {}
        regroups = op.action == "move" and regroups_scales(use)  # which overwrites its inputs too
        by_scalar: list[StaticAccess] = []
        for operand, value in _memory_operands(op, inst):
            writes = operand.is_written(use, value) or regroups
            if isinstance(value.type, t.Tile):
                # pto-isa reports device faults when two pipes read one accumulator at once.
                writes = writes or (pipe is Pipe.M and value.type.space == "acc")
                regions, key = self._tile_regions(use, operand, value, pipe)
            else:
                regions = self._pointed_regions(use, value, writes)
                key = ATOMIC if inst.attrs.get("atomicType") == "atomic_add" and writes and last is pipe else None
            # The scalar unit reads the indices of a gather by rows (pto-isa `MGather.hpp`).
            indices = operand.role == "idx" and op.action in ("mgather", "mscatter") and pipe is not Pipe.V
            for region in regions:
                access = StaticAccess(region, pipe, last, operand.effect.reads, writes, key, inst)
                accesses[region] = access = access.joined(accesses[region]) if region in accesses else access
                if indices and pipe is not Pipe.S:
                    by_scalar.append(access._replace(pipe=Pipe.S, last=Pipe.S))
        return [*by_scalar, *accesses.values()]

    def _pointed_regions(self, use: OpView, value: Value, writes: bool) -> list[ByteRegion]:
        """Those behind a view or a pointer. Global memory that nothing writes can have no conflict, and is left out."""
        if not writes and space_of(value) == "gm" and self._written.isdisjoint(self._analysis.memories(value)):
            return []
        if use.op.action in ("load", "store"):
            return self._analysis.element(value, use.inst["offset"])
        regions = self._analysis.regions(value)
        if use.op.action in _BEYOND_THEIR_VIEWS:
            return [ByteRegion(region.memory, -inf, inf) for region in regions]
        return regions

    def _tile_regions(
        self, use: OpView, operand: Operand, tile: Value, pipe: Pipe
    ) -> tuple[list[ByteRegion], InterlockKey]:
        type = use.tile(tile)
        # Another core's memory is ordered by signals between the cores.
        is_foreign = self._core and (type.space == "vec") != (self._core == "vector")
        if is_foreign or operand.is_idle(use, tile):
            return [], None
        positions = (other.role for other in use.op.operands if other.affects_extent and other.role in use)
        is_placed = all(use.integer(role) is not None for role in positions)
        is_exact = is_placed and operand.effect is not Effect.SCRATCH and _has_own_pitch(use, operand)
        part = operand.extent(use, tile) if is_exact else None
        regions = self._analysis.regions(tile, _in_blocks(part, type) if part else None)
        if pipe is Pipe.M and type.space == "acc":
            return regions, self._product_key(use, tile)
        return regions, self._run_key(use, tile, part) if pipe is Pipe.V and part else None

    def _product_key(self, use: OpView, accumulator: Value) -> InterlockKey:
        first, *others = self._analysis.regions(accumulator)
        is_sized = None not in (use.known_valid("lhs")[0], use.known_valid("rhs")[1])
        if others or not first.span or first.span[0].terms or not is_sized:
            return None
        rows, _, cols = sizes(use)
        return SamePlace(first.span[0], Clash(product=(rows, cols)))

    def _run_key(self, use: OpView, tile: Value, part: Rect) -> InterlockKey:
        type = use.tile(tile)
        length = part[2] * part[3] * type.element.size
        if type.slayout != "none_box" or not long_chain(length):  # a shorter run could gain nothing by a key
            return None
        first, *others = self._analysis.regions(tile, part)
        tiles = (value for value in use.inst.operands if isinstance(value.type, t.Tile))
        if others or not first.span or first.span[1] != length or any(None in use.known_valid(v) for v in tiles):
            return None
        return SamePlace(first.span[0], Clash(same_run=length))

    def _fifo_accesses(self, op: Op, inst: Inst, ring: Ring) -> Iterator[StaticAccess]:
        """What a fifo op does to this core's memory. A signal about a slot is ordered like a write to that slot."""
        entry = inst.get("entry") or (inst.result if inst.results else None)
        pipes = ring.pipes(self._core or core_of(inst) or "vector", self._target)
        pipe = {"alloc_entry": pipes.push, "push": pipes.push, "pop": pipes.pop, "free": pipes.free}.get(op.action)
        regions = self._analysis.regions(entry) if entry and pipe is not None else []
        if op.action == "set_quant" and isinstance(inst["scale"].type, t.Tile):
            self._scales.setdefault(ring, {}).update(dict.fromkeys(self._analysis.regions(inst["scale"])))
        if pipe is None:
            return
        if op.action == "free" and not ring.gm:
            pops = (user for user in ring.users if action_of(user) == "pop")
            regions = [self._analysis.slots(ring, space_of(pop.get("entry") or pop.result)) for pop in pops][:1]
        is_tile = entry is not None and isinstance(entry.type, t.Tile)
        if op.action == "push" and is_tile:
            for region in (*regions, *self._scales.get(ring, ())):
                yield StaticAccess(region, pipe, pipe, True, False, None, inst)
        elif op.action == "pop" and is_tile and ring.gm:
            yield from (StaticAccess(region, pipe, pipe, False, True, None, inst) for region in regions)
        elif not (is_tile and ring.gm):  # the pop of a tile from global memory has already freed the slot
            for region in regions:
                yield StaticAccess(region, pipe, pipe, False, True, SIGNAL, inst, seen=1 << pipe)


def _memory_operands(op: Op, inst: Inst) -> Iterator[tuple[Operand, Value]]:
    for role, value in zip(inst.roles, inst.operands, strict=True):
        operand = op.by_role[role]
        if operand.effect is not Effect.NONE and isinstance(value.type, MEMORY):
            yield operand, value


def _has_own_pitch(use: OpView, operand: Operand) -> bool:
    """Whether the instruction lays the tile out as its type says."""
    return operand.pitch is None or operand.pitch(use) is None


def _in_blocks(part: Rect, tile: t.Tile) -> Rect:
    """The part, widened to whole blocks along the axis that is contiguous, or to whole fractals."""
    row, col, rows, cols = part
    unit = max(BLOCK_BYTES // tile.element.size, 1)
    by_rows, by_cols = (1, unit) if tile.blayout == "row_major" else (unit, 1)
    if tile.slayout != "none_box":
        by_rows = by_cols = max(unit, 16)
    row_end, col_end = round_up(max(row + rows, 1), by_rows), round_up(max(col + cols, 1), by_cols)
    row_end, col_end = min(row_end, max(tile.rows, row + rows)), min(col_end, max(tile.cols, col + cols))
    row, col = row - row % by_rows, col - col % by_cols
    return row, col, row_end - row, col_end - col


def _barrier(inst: Inst, side: str) -> SyncNode:
    node = SyncNode(inst)
    node.links, node.drains = FULL_BARRIER, side
    return node


def _in_flight(nodes: Sequence[SyncNode], at_start: bool = False) -> bool:
    """Whether work may still be running after these nodes, given whether any was before them."""
    for node in reversed(nodes):
        if node.work:
            return True
        if node.links is FULL_BARRIER:
            return False
    return at_start
