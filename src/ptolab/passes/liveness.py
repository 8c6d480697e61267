"""For how long each tile of a function holds something that may still be read.

A tile keeps its address, even if it is allocated in a loop, so it holds what earlier iterations left there, and kernels
rely on that. Its live range runs from its first access to its last. For each read, it is then widened over the loops
across whose iterations the data may have been kept:

- If a write that is sure to have run covers all that the read takes, those are the loops entered since that write.
- Otherwise any write may be the source. A write that comes before the read, and fills the same bytes in every iteration
  of the loops around both, leaves nothing over from one iteration to the next. Any other write keeps the tile alive
  for all of those loops.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from math import inf
from typing import NamedTuple

from ptolab.ir import Block, Function, Inst, Value
from ptolab.ir import types as t
from ptolab.ops import OPS, Effect, Op, OpView
from ptolab.ops.definition import Operand
from ptolab.ops.functions import core_of
from ptolab.ops.overlap import may_overwrite
from ptolab.passes.affine import Integers
from ptolab.passes.aliases import Aliases, parent
from ptolab.passes.calls import repeats
from ptolab.passes.extents import Part, ValidShapes, read_part, written_part
from ptolab.passes.variation import Variation, first_iteration_branch, outermost
from ptolab.target import Target

_ALWAYS = -1  # as a set of loops: all of them
_KEPT_COVERS = 4  # for each tile

# These keep a tile's address, and it is then used where it cannot be followed.
_ESCAPING = ("tile_buf_addr", "set_quant", "handle", "tget_scale_addr", "urma_session")


@dataclass(eq=False, slots=True)
class LiveRange:
    """From the instruction numbered `start` to that numbered `end`, both included."""

    start: float = inf
    end: float = -inf
    born_in_place: bool = False  # it starts as the result of an op
    dies_in_place: bool = False  # it ends as an input that the op's result may overwrite
    outlives_call: bool = False  # it is still needed after its function has returned

    def include(self, other: LiveRange) -> None:
        if other.start < self.start:
            self.start, self.born_in_place = other.start, False
        if other.end >= self.end:
            self.end, self.dies_in_place = other.end, False
        self.outlives_call |= other.outlives_call


Loops = tuple[LiveRange, ...]  # those around an instruction, outermost first; the first is the calls of the function


class _Cover(NamedTuple):
    """A part of a tile that is written on every path to here."""

    part: Part
    depth: int  # the number of loops around the write


class _Write(NamedTuple):
    loops: Loops
    varies: int  # the loops whose iterations differ in whether it runs, or in the bytes that it writes
    once_in: int  # the loops in whose first iteration alone it runs
    updates: bool  # each element that it writes is computed from the one that was there


@dataclass(slots=True)
class _Uses:
    """Those of one group of tiles."""

    range: LiveRange = field(default_factory=LiveRange)
    spanned: set[LiveRange] = field(default_factory=set)  # loops that it must outlast, whose ends are not known yet
    writes: dict[_Write, tuple[int, int]] = field(default_factory=dict)  # the first and last of each kind
    uncovered_reads: dict[Loops, tuple[int, int]] = field(default_factory=dict)  # the first and last in each loop


class TileLiveness:
    """The live ranges of a function's groups of tiles, and the numbers of its calls."""

    def __init__(self, function: Function, target: Target, aliases: Aliases, called_again: bool) -> None:
        self.calls: dict[Inst, int] = {}
        self._target = target
        self._aliases = aliases
        self._integers = Integers(function)
        self._shapes = ValidShapes(self._integers, aliases)
        self._variation = Variation(function)
        self._uses: dict[Value, _Uses] = {}
        self._now = 0
        self._loops: Loops = (LiveRange(-inf, inf, outlives_call=True),)
        self._first_loop = 0 if called_again else 1  # the outermost of `_loops` that does repeat
        self._counted: dict[int, int] = {}  # for each loop that `Integers` counts, by depth, its index in `_loops`
        self._guards = 0  # the loops whose iterations differ in whether, or how often, the present block runs
        self._once_in = 0
        self._covers: dict[Value, tuple[_Cover, ...]] = {}
        self._undo: list[dict[Value, tuple[_Cover, ...]]] = [{}]  # what `_covers` held before each open block
        self._regions(function)
        for uses in self._uses.values():
            for loops, times in uses.uncovered_reads.items():
                uses.spanned.update(self._kept_across(uses, loops, *times))
            for loop in uses.spanned:
                uses.range.include(loop)

    def __getitem__(self, tile: Value) -> LiveRange:
        uses = self._uses.get(self._aliases.group(tile)[0])
        return uses.range if uses else LiveRange()

    def _kept_across(self, uses: _Uses, around: Loops, first_read: int, last_read: int) -> Iterator[LiveRange]:
        """The loops across which the uncovered reads in one loop may take their data."""
        is_rewritten = is_updated = False
        for write, (first_write, last_write) in uses.writes.items():
            shared = sum(one is other for one, other in zip(around, write.loops, strict=False))
            repeating = outermost(shared) & ~outermost(self._first_loop)
            if repeating and write.updates:
                is_updated = True
            elif repeating and (last_write >= first_read or write.varies & repeating):
                yield around[self._first_loop]
            else:
                is_rewritten |= bool(repeating)
            if first_write < last_read:
                yield from (*around[shared : shared + 1], *write.loops[shared : shared + 1])
                yield from (loop for index, loop in enumerate(write.loops) if write.once_in >> index & 1)
        if is_updated and not is_rewritten:
            yield around[self._first_loop]

    # Control flow

    def _regions(self, owner: Inst) -> None:
        outer = self._loops, self._guards, self._once_in
        if repeats(owner):
            self._enter_loop(owner)
        sides = [self._block(block) for block in self._blocks(owner)]
        self._now += 1
        if repeats(owner):
            self._loops[-1].end = self._now
        elif sides and all(owner.regions):  # one of the blocks runs on every path
            for tile, covers in sides[0].items():
                for cover in covers:
                    if all(self._find(side.get(tile, ()), tile, cover.part) for side in sides):
                        self._cover(tile, cover.part)
        self._loops, self._guards, self._once_in = outer

    def _enter_loop(self, loop: Inst) -> None:
        self._loops = (*self._loops, LiveRange(self._now))
        if loop in self._integers.loops:
            self._counted[self._integers.loops[loop].depth] = len(self._loops) - 1
        if loop.name == "scf.for":
            self._guards |= self._variation.of(loop[role] for role in ("lower", "upper", "step"))
        else:
            self._guards = _ALWAYS

    def _blocks(self, owner: Inst) -> Iterator[Block]:
        """Gives each block once its guards are set. The side of a branch that a first iteration takes comes first."""
        first = first_iteration_branch(owner, self._integers) if owner.name == "scf.if" else None
        regions = list(owner.regions)
        if first:
            side, depth = first
            once_in = self._once_in
            self._once_in |= 1 << self._counted[depth]
            yield from regions.pop(side)
            self._once_in = once_in
        if owner.name == "scf.if":
            self._guards |= self._variation.of([owner["condition"]])
        yield from (block for region in regions for block in region)

    def _block(self, block: Block) -> dict[Value, tuple[_Cover, ...]]:
        """Returns the covers that it adds."""
        self._undo.append({})
        self._shapes.forget()
        for inst in block.insts:
            self._now += 1
            op = OPS.get(inst.name)
            if inst.regions:
                self._regions(inst)
            elif op is None:
                self._unknown_op(inst)
            elif op.action == "set_validshape":
                self._shapes.set(inst)
            elif op.action in _ESCAPING:
                for tile in _tiles(inst):
                    self._pin(tile)
            else:
                self._operands(op, inst)
        self._shapes.forget()
        before = self._undo.pop()
        added = {tile: tuple(cover for cover in self._covers[tile] if cover not in old) for tile, old in before.items()}
        self._covers |= before
        return added

    # Accesses

    def _unknown_op(self, inst: Inst) -> None:
        if inst.name == "func.call":
            self.calls[inst] = self._now
        for tile in _tiles(inst):
            if inst.name == "func.return":
                self._access(tile).spanned.add(self._loops[0])
            elif inst.name == "func.call" and isinstance(tile.type, t.Tile):
                self._read(tile, Part.whole(tile.type))
                self._write(tile, _ALWAYS, updates=False)
            elif not inst.name.startswith(("scf.", "cf.")):
                self._pin(tile)

    def _operands(self, op: Op, inst: Inst) -> None:
        use = OpView(op, inst, self._target)
        operands = [
            (op.by_role[role], value)
            for role, value in zip(inst.roles, inst.operands, strict=True)
            if isinstance(value.type, t.Tile) and op.by_role[role].effect is not Effect.NONE
        ]
        operands = [(operand, tile) for operand, tile in operands if not is_idle_scratch(use, operand, tile)]
        for operand, tile in operands:
            if (use.tile(tile).space == "vec") != (core_of(inst) == "vector"):
                self._pin(tile)  # another core writes it, at a time that this core's order does not tell
            if operand.effect.reads:
                self._read(tile, read_part(use, operand, tile, self._shapes))
        for operand, tile in operands:
            if operand.effect is Effect.SCRATCH:
                self._access(tile)
            elif operand.effect.writes:
                self._write(tile, self._footprint_varies(op, inst), _updates(op, operands, tile))
                if part := written_part(use, operand, tile, self._shapes):
                    self._cover(tile, part)
        self._note_in_place(use, operands)

    def _note_in_place(self, use: OpView, operands: list[tuple[Operand, Value]]) -> None:
        for operand, tile in operands:
            group, range = self._aliases.group(tile), self[tile]
            uses = [(other.effect, value) for other, value in operands if self._aliases.group(value)[0] is group[0]]
            if group == [tile] and set(uses) == {(Effect.READ, tile)}:
                range.dies_in_place = may_overwrite(use, tile)
            elif group == [tile] and uses == [(Effect.WRITE, tile)] and range.start == self._now:
                range.born_in_place = operand.role == "dst"

    def _footprint_varies(self, op: Op, inst: Inst) -> int:
        if any(map(self._shapes.changes, _tiles(inst))):
            return _ALWAYS
        operands = zip(inst.roles, inst.operands, strict=True)
        shaping = (v for role, v in operands if isinstance(v.type, t.Tile | t.View) or op.by_role[role].affects_extent)
        return self._variation.of(shaping)

    def _access(self, tile: Value) -> _Uses:
        name = self._aliases.group(tile)[0]
        if name not in self._uses:
            self._uses[name] = _Uses()
        self._uses[name].range.include(LiveRange(self._now, self._now))
        return self._uses[name]

    def _read(self, tile: Value, part: Part) -> None:
        uses, base = self._access(tile), _outermost_tile(tile)
        assert isinstance(base.type, t.Tile)
        cover = self._find(self._covers.get(tile, ()), tile, part)
        if cover := cover or self._find(self._covers.get(base, ()), base, Part.whole(base.type)):
            uses.spanned.update(self._loops[cover.depth : cover.depth + 1])
        else:
            first, _ = uses.uncovered_reads.get(self._loops, (self._now, 0))
            uses.uncovered_reads[self._loops] = first, self._now

    def _write(self, tile: Value, varies: int, updates: bool) -> None:
        writes, write = self._access(tile).writes, _Write(self._loops, varies | self._guards, self._once_in, updates)
        first, _ = writes.get(write, (self._now, 0))
        writes[write] = first, self._now

    def _pin(self, tile: Value) -> None:
        self._access(tile).spanned.add(LiveRange(-inf, inf))

    def _cover(self, tile: Value, part: Part) -> None:
        old = self._covers.get(tile, ())
        self._undo[-1].setdefault(tile, old)
        new = _Cover(part, len(self._loops))
        self._covers[tile] = (new, *(cover for cover in old if cover != new))[:_KEPT_COVERS]

    @staticmethod
    def _find(covers: tuple[_Cover, ...], tile: Value, part: Part) -> _Cover | None:
        assert isinstance(tile.type, t.Tile)
        return next((cover for cover in covers if cover.part.contains(part, tile.type)), None)


def _updates(op: Op, operands: list[tuple[Operand, Value]], tile: Value) -> bool:
    """Whether the op works on the tile in place, element by element, so that it defines no byte that was undefined."""
    in_place = any(operand.effect is Effect.READ and value is tile for operand, value in operands)
    return in_place and (op.action == "matmul" or op.compute.startswith("elementwise."))


def _outermost_tile(tile: Value) -> Value:
    """The tile that this one is a window on, or another view of; or else itself."""
    while (above := parent(tile)) and isinstance(above.type, t.Tile):
        tile = above
    return tile


def is_idle_scratch(use: OpView, operand: Operand, tile: Value) -> bool:
    """Some ops take a scratch tile on every target, but leave it alone on A5."""
    return operand.effect is Effect.SCRATCH and 0 in operand.extent(use, tile)[2:]


def _tiles(inst: Inst) -> Iterator[Value]:
    return (value for value in inst.operands if isinstance(value.type, t.Tile | t.MultiTile))
