"""For how long each tile of a function holds something that is still needed."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from math import inf

from ptolab.ir import Block, Function, Inst, Value
from ptolab.ir import types as t
from ptolab.ops import OPS, Effect, Op, OpView
from ptolab.ops.definition import Operand, valid, whole
from ptolab.ops.functions import core_of
from ptolab.ops.overlap import may_overwrite
from ptolab.passes.aliases import Aliases
from ptolab.target import Target


@dataclass(slots=True)
class LiveRange:
    """From the instruction numbered `start` to that numbered `end`, both included."""

    start: float = inf
    end: float = -inf
    born_in_place: bool = False  # it starts as the result of an op
    dies_in_place: bool = False  # it ends as an input that the op's result may overwrite
    loops: list[LiveRange] = field(default_factory=list)  # that it must outlast; their ends are not known yet


class TileLiveness:
    """The lives of a function's groups of tiles, and the numbers of its calls.

    A tile that is allocated in a loop keeps its address, so it still holds what the last iteration left there, and
    kernels do rely on that. With `fresh`, this is honoured only where the first access to the tile is a read.
    """

    def __init__(self, function: Function, target: Target, aliases: Aliases, fresh: bool) -> None:
        self.calls: list[tuple[Inst, int]] = []
        self._target = target
        self._aliases = aliases
        self._fresh = fresh
        self._lives: dict[Value, LiveRange] = {}
        self._now = 0
        self._loops: list[LiveRange] = []  # those around the present instruction
        self._homes: dict[Value, int] = {}  # how many loops are around each allocation
        self._first_loops: dict[
            Value, list[LiveRange]
        ] = {}  # the outermost loop, if any, that repeats the first access
        self._filled: dict[Value, int] = {}  # how many are around the last write that replaced all of a tile
        self._undo: list[dict[Value, int | None]] = [{}]  # what `_filled` held before each open block
        self._regions(function)
        for life in self._lives.values():
            for loop in life.loops:
                if loop.start < life.start:
                    life.start, life.born_in_place = loop.start, False
                if loop.end >= life.end:
                    life.end, life.dies_in_place = loop.end, False

    def __getitem__(self, tile: Value) -> LiveRange:
        return self._lives.get(self._aliases.group(tile)[0]) or LiveRange()

    def _regions(self, owner: Inst) -> None:
        # Jumps between blocks may form any loop, so they count as one around them all.
        repeats = owner.name in ("scf.for", "scf.while") or len(owner.regions[0]) > 1
        if repeats:
            self._loops.append(LiveRange(self._now))
        filled = [self._block(block) for region in owner.regions for block in region]
        self._now += 1
        if repeats:
            self._loops.pop().end = self._now
        elif filled and all(owner.regions):  # no path goes round all of the blocks
            for tile in set.intersection(*filled):
                self._fill(tile, len(self._loops))

    def _block(self, block: Block) -> set[Value]:
        """Returns the tiles that it overwrites on every path."""
        self._undo.append({})
        for inst in block.insts:
            self._now += 1
            op = OPS.get(inst.name)
            if inst.regions:
                self._regions(inst)
            elif op is None:
                self._opaque(inst)
            elif op.action in ("alloc_tile", "alloc_multi_tile"):
                self._homes[inst.result] = len(self._loops)
            elif op.action in ("tile_buf_addr", "set_quant", "handle", "tget_scale_addr"):
                for tile in _tiles(inst):  # the address is kept, and used where it cannot be followed
                    self._pin(tile)
            else:
                self._operands(op, inst)
        undo = self._undo.pop()
        depth = len(self._loops)
        filled = {tile for tile in undo if self._filled[tile] == depth}
        for tile, before in undo.items():
            if before is None:
                del self._filled[tile]
            else:
                self._filled[tile] = before
        return filled

    def _opaque(self, inst: Inst) -> None:
        if inst.name == "func.call":
            self.calls.append((inst, self._now))
        for tile in _tiles(inst):
            if inst.name == "func.return":
                self._pin(tile)
            elif not inst.name.startswith(("scf.", "cf.")):
                self._access(tile, Effect.UPDATE)

    def _operands(self, op: Op, inst: Inst) -> None:
        accesses = [
            (op.by_role[role], value)
            for role, value in zip(inst.roles, inst.operands, strict=True)
            if isinstance(value.type, t.Tile) and op.by_role[role].effect is not Effect.NONE
        ]
        use = OpView(op, inst, self._target)
        for operand, tile in sorted(accesses, key=lambda access: not access[0].effect.reads):
            if is_idle_scratch(use, operand, tile):
                continue
            if (use.tile(tile).space == "vec") != (core_of(inst) == "vector"):
                self._pin(tile)  # another core writes it, at a time that this core's order does not tell
            life = self._access(tile, operand.effect, self._replaces(use, operand, tile))
            group = self._aliases.group(tile)
            effects = {o.effect if v is tile else None for o, v in accesses if self._aliases.group(v)[0] is group[0]}
            if group == [tile] and effects == {Effect.READ}:
                life.dies_in_place = may_overwrite(use, tile)
            elif group == [tile] and effects == {Effect.WRITE} and life.start == self._now:
                life.born_in_place = operand.role == "dst"

    def _replaces(self, use: OpView, operand: Operand, tile: Value) -> bool:
        """Whether nothing that the tile held before the op can matter after it."""
        if operand.effect.reads or self._aliases.group(tile) != [tile]:
            return False
        if operand.effect is Effect.SCRATCH:
            return True
        if tile in self._aliases.rebound or any(other.affects_extent for other in use.op.operands):
            return False
        return operand.extent(use, tile) in (valid(use, tile), whole(use, tile))

    def _access(self, tile: Value, effect: Effect, replaces: bool = False) -> LiveRange:
        group = self._aliases.group(tile)
        name = group[0]
        first = name not in self._lives
        life = self._lives.setdefault(name, LiveRange())
        life.start, life.end = min(life.start, self._now), max(life.end, self._now)
        life.dies_in_place = False
        if first:
            is_new = self._fresh and not effect.reads and len(group) == 1
            self._homes[name] = home = self._homes.get(name, 0) if is_new else 0
            self._first_loops[name] = self._loops[home : home + 1]
        if replaces:
            self._fill(name, len(self._loops))
            return life
        # What it holds now may have been written at any time since it was last filled, in any iteration.
        depth = self._filled.get(name, self._homes[name])
        life.loops += self._loops[depth : depth + 1]
        if name not in self._filled:
            life.loops += self._first_loops.pop(name, ())
        return life

    def _fill(self, tile: Value, depth: int) -> None:
        self._undo[-1].setdefault(tile, self._filled.get(tile))
        self._filled[tile] = depth

    def _pin(self, tile: Value) -> None:
        self._access(tile, Effect.UPDATE).loops.append(LiveRange(-inf, inf))


def is_idle_scratch(use: OpView, operand: Operand, tile: Value) -> bool:
    """Some ops take a scratch tile on every target, but leave it alone on A5."""
    return operand.effect is Effect.SCRATCH and 0 in operand.extent(use, tile)[2:]


def _tiles(inst: Inst) -> Iterator[Value]:
    return (value for value in inst.operands if isinstance(value.type, t.Tile | t.MultiTile))
