"""One core's view of a function, cut down to what matters for sync: accesses, the sync it has, and control flow."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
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
from ptolab.passes.affine import LoopBounds
from ptolab.passes.aliases import MEMORY
from ptolab.passes.liveness import is_idle_scratch
from ptolab.passes.regions import ByteRegion, RegionAnalysis, StaticOpView
from ptolab.target import QUEUES, CoreKind, Pipe, long_chain, matmuls_interlock

EVERY_PIPE = (1 << len(QUEUES)) - 1  # sets of pipes are bit masks
FULL_BARRIER = tuple((pipe, EVERY_PIPE) for pipe in QUEUES)
SIGNAL = "signal"  # the interlock key of a signal about an access, which waits for its own pipe's work
LONG_CHAIN = "long chain"

# Indices may reach past a table, and a dump is longer than its view.
_BEYOND_THEIR_VIEWS = ("mgather", "mscatter", "tdump")


class StaticAccess(NamedTuple):
    """An access by an op, as seen from the node that holds it, however deeply."""

    region: ByteRegion
    pipe: Pipe  # on which it starts
    last: Pipe  # on which it ends
    reads: bool
    writes: bool
    interlock_key: Hashable  # the hardware orders two accesses on one pipe that have the same bond, unless that is None
    inst: Inst
    after: int = 0  # the pipes whose work from before the node is done when this starts
    seen: int = 0  # the pipes that, at the end of the node, have waited for this to finish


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
    """An op, a loop or a branch. For the last two, the solver sums up the blocks in `accesses`, `links` and `busy`."""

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
        self._written |= {*rings.values(), "gm"} if rings else set()  # by the other end of a fifo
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
        placed = all(use.integer(o.role) is not None for o in op.operands if o.affects_extent and o.role in use)
        accesses: dict[ByteRegion, StaticAccess] = {}
        regroups = op.action == "move" and regroups_scales(use)  # which overwrites its inputs too
        by_scalar: list[StaticAccess] = []
        for operand, value in _memory_operands(op, inst):
            reads, writes = operand.effect.reads, operand.is_written(use, value) or regroups
            if isinstance(value.type, t.Tile):
                if self._core and (value.type.space == "vec") != (self._core == "vector"):
                    continue  # another core's memory is ordered by signals between the cores
                if is_idle_scratch(use, operand, value):
                    continue
                is_exact = placed and operand.effect is not Effect.SCRATCH and _has_own_pitch(use, operand)
                part = operand.extent(use, value) if is_exact else None
                regions = self._analysis.regions(value, _in_blocks(part, value.type) if part else None)
                # pto-isa reports device faults when two pipes read one accumulator at once.
                writes = writes or (pipe is Pipe.M and value.type.space == "acc")
                interlock_key = self._interlock_key(use, operand, value, pipe, part)
            elif not writes and space_of(value) == "gm" and self._written.isdisjoint(self._analysis.memories(value)):
                continue
            elif op.action in ("load", "store"):
                regions, interlock_key = self._analysis.element(value, inst["offset"]), None
            else:
                regions = self._analysis.regions(value)
                if op.action in _BEYOND_THEIR_VIEWS:
                    regions = [ByteRegion(region.memory, -inf, inf) for region in regions]
                interlock_key = (
                    "atomic" if inst.attrs.get("atomicType") == "atomic_add" and writes and last is pipe else None
                )
            # The scalar unit reads the indices of a gather by rows (pto-isa `MGather.hpp`).
            indices = operand.role == "idx" and op.action in ("mgather", "mscatter") and pipe is not Pipe.V
            for region in regions:
                access = StaticAccess(region, pipe, last, reads, writes, interlock_key, inst)
                if other := accesses.get(region):
                    shared = interlock_key if interlock_key == other.interlock_key else None
                    access = access._replace(
                        reads=reads or other.reads, writes=writes or other.writes, interlock_key=shared
                    )
                accesses[region] = access
                if indices and pipe is not Pipe.S:
                    by_scalar.append(access._replace(pipe=Pipe.S, last=Pipe.S))
        return [*by_scalar, *accesses.values()]

    def _interlock_key(
        self, use: StaticOpView, operand: Operand, tile: Value, pipe: Pipe, part: Rect | None
    ) -> Hashable:
        type = use.tile(tile)
        if pipe is Pipe.M and type.space == "acc":
            if self._target.is_a5:
                return "accumulator"
            known = None not in (use.known_valid("lhs")[0], use.known_valid("rhs")[1])
            starts = tuple(region.span and region.span[0] for region in self._analysis.regions(tile))
            one_place = len(starts) == 1 and starts[0] is not None and not starts[0].terms
            return starts if known and one_place and matmuls_interlock(*sizes(use)[::2]) else None
        if pipe is not Pipe.V or part is None or self._target.orders_itself(pipe) or type.slayout != "none_box":
            return None
        if not long_chain(part[2] * part[3] * type.element.size):
            return None
        regions = self._analysis.regions(tile, part)
        tiles = (value for value in use.inst.operands if isinstance(value.type, t.Tile))
        if len(regions) > 1 or any(None in use.known_valid(value) for value in tiles):
            return None
        span = regions[0].span
        return (LONG_CHAIN, span) if span and span[1] == part[2] * part[3] * type.element.size else None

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
