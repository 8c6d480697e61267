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

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import count
from math import inf
from typing import NamedTuple

from ptolab.ir import Block, Function, Inst, Value
from ptolab.ir import types as t
from ptolab.ops import OPS, Effect, Op, OpView
from ptolab.ops.definition import Operand
from ptolab.ops.functions import core_of, is_section
from ptolab.ops.overlap import may_overwrite
from ptolab.passes.affine import Integers, Unknown
from ptolab.passes.aliases import Aliases
from ptolab.passes.calls import repeats
from ptolab.passes.conditions import FIRST, LATER, Bounds, decide, overshoot
from ptolab.passes.covers import Cover, Covers, on_every_side
from ptolab.passes.extents import Part, ValidShapes, read_part, written_part
from ptolab.passes.live_range import LiveRange
from ptolab.passes.variation import Variation, outermost
from ptolab.target import Target

_ALWAYS = -1  # as a set of loops: all of them
_MOST_PEELED = 4  # loops within each other; each doubles the time that its body takes

# These keep a tile's address, and it is then used where it cannot be followed.
_ESCAPING = ("tile_buf_addr", "set_quant", "handle", "tget_scale_addr", "urma_session")


Loops = tuple[LiveRange, ...]  # those around an instruction, outermost first; the first is the calls of the function


class _Write(NamedTuple):
    loops: Loops
    varies: int  # the loops whose iterations differ in whether it runs, or in the bytes that it writes
    updates: bool  # each element that it writes is computed from the one that was there


@dataclass(slots=True)
class _Uses:
    """Those of one group of tiles. Accesses that are alike are kept as one, from the first of them to the last."""

    range: LiveRange = field(default_factory=LiveRange)
    spanned: set[LiveRange] = field(default_factory=set)  # what it must outlast
    writes: dict[_Write, LiveRange] = field(default_factory=dict)
    # The reads with no cover, and those with one that holds only if some loop has any iterations.
    reads: dict[tuple[Loops, LiveRange | None], LiveRange] = field(default_factory=dict)


class TileLiveness:
    """The live ranges of a function's groups of tiles, and the numbers of its calls."""

    def __init__(self, function: Function, target: Target, called_again: bool) -> None:
        self.calls: dict[Inst, float] = {}
        self._target = target
        self._aliases = aliases = Aliases(function)
        self._integers = Integers(function)
        self._shapes = ValidShapes(self._integers, aliases)
        self._variation = Variation(function)
        self._covers = Covers()
        self._uses: dict[Value, _Uses] = {}
        self._spans: dict[Inst, LiveRange] = {}
        self._number(function, count())
        self._now: float = 0
        self._loops: Loops = (LiveRange(-inf, inf, outlives_call=True),)
        self._first_loop = 0 if called_again else 1  # the outermost of `_loops` that does repeat
        self._guards = 0  # the loops whose iterations differ in whether, or how often, the present block runs
        self._counters: dict[Unknown, Bounds] = {}
        self._peeled: Inst | None = None  # the loop around the present block, if this is its first iteration
        self._regions(function)
        for uses in self._uses.values():
            for (loops, source), reads in uses.reads.items():
                # If all writes are in a loop that never runs, the tile holds nothing to keep.
                if source is None or any(source not in write.loops for write in uses.writes):
                    uses.spanned.update(self._kept_across(uses, loops, reads))
            for span in uses.spanned:
                uses.range.include(span)

    def __getitem__(self, tile: Value) -> LiveRange:
        uses = self._uses.get(self._aliases.leader(tile))
        return uses.range if uses else LiveRange()

    def _number(self, inst: Inst, numbers: Iterator[int]) -> None:
        start = next(numbers)
        for block in inst.blocks:
            for inner in block.insts:
                self._number(inner, numbers)
        self._spans[inst] = LiveRange(start, next(numbers))

    def _kept_across(self, uses: _Uses, around: Loops, reads: LiveRange) -> Iterator[LiveRange]:
        """The loops across which the uncovered reads in one loop may take their data."""
        is_rewritten = is_updated = False
        for write, writes in uses.writes.items():
            shared = sum(one is other for one, other in zip(around, write.loops, strict=False))
            repeating = outermost(shared) & ~outermost(self._first_loop)
            if repeating and write.updates:
                is_updated = True
            elif repeating and (writes.end >= reads.start or write.varies & repeating):
                yield around[self._first_loop]
            elif repeating:
                is_rewritten = True
            if writes.start < reads.end:
                yield from (*around[shared : shared + 1], *write.loops[shared : shared + 1])
        if is_updated and not is_rewritten:
            yield around[self._first_loop]

    # Control flow

    def _regions(self, owner: Inst) -> None:
        outer = self._loops, self._guards, self._peeled
        if repeats(owner):
            self._loops, self._peeled = (*self._loops, self._spans[owner]), None
        if owner.name == "scf.for":
            self._for_loop(owner)
        elif owner.name == "scf.if":
            self._branch(owner)
        elif not repeats(owner) and (isinstance(owner, Function) or is_section(owner)):
            self._covers.add(self._block(owner.body))
        else:
            self._guards = _ALWAYS
            for block in owner.blocks:
                self._block(block)
        self._loops, self._guards, self._peeled = outer

    def _for_loop(self, loop: Inst) -> None:
        """If the first iteration takes other branches than the rest, as where a sum starts, it is walked apart."""
        bounds = self._integers.loops[loop]
        assert bounds.counter is not None
        trips_vary = self._variation.of(loop[role] for role in ("lower", "upper", "step"))
        self._guards |= trips_vary
        peels = len(self._counters) < _MOST_PEELED and self._starts_differently(loop, bounds.counter)
        if peels:
            self._counters[bounds.counter], self._peeled = FIRST, loop
        depth = len(self._loops) - 1
        lasting = [
            cover._replace(depth=depth, within=loop)
            for cover in self._block(loop.body)
            if not self._variation.of([cover.tile]) >> depth and max(n.depth for n in cover.part) < bounds.depth
        ]
        if peels:
            self._counters[bounds.counter], self._peeled = LATER, None
            self._block(loop.body, [cover._replace(after_iteration=None) for cover in lasting])
            del self._counters[bounds.counter]
        lasting = [cover for cover in lasting if not cover.after_iteration]
        if bounds.fewest >= 1:
            self._covers.add(lasting)
        elif not trips_vary >> self._first_loop:
            self._covers.add(cover._replace(unless_empty=cover.unless_empty or loop) for cover in lasting)

    def _starts_differently(self, loop: Inst, counter: Unknown) -> bool:
        conditions = [inst["condition"] for inst in loop.walk() if inst.name == "scf.if"]
        assumed = self._counters | {counter: FIRST}
        return any(decide(c, self._integers, assumed) != decide(c, self._integers, self._counters) for c in conditions)

    def _branch(self, branch: Inst) -> None:
        condition = branch["condition"]
        self._guards |= self._variation.of([condition])
        taken = decide(condition, self._integers, self._counters)
        sides = [
            self._block(region[0]) if region and taken in (None, value) else []
            for value, region in zip((True, False), branch.regions, strict=True)
        ]
        if taken is not None:
            self._covers.add(sides[0 if taken else 1])
            return
        self._covers.add(on_every_side(branch, sides))
        if self._peeled:  # a load for the next iteration is often guarded by whether there is one
            taken = decide(condition, self._integers, self._counters, overshoot(self._peeled, self._integers))
            if taken is not None:
                self._covers.add(cover._replace(after_iteration=self._peeled) for cover in sides[0 if taken else 1])

    def _block(self, block: Block, given: Iterable[Cover] = ()) -> list[Cover]:
        """Returns the covers that it adds. The `given` ones hold from its start."""
        self._covers.open_block()
        self._covers.add(given)
        self._shapes.forget()
        for inst in block.insts:
            self._now = self._spans[inst].start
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
        return self._covers.close_block()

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
        operands = [(operand, tile) for operand, tile in operands if not operand.is_idle(use, tile)]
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
                    self._covers.add([Cover(tile, part, len(self._loops))])
        self._note_in_place(use, operands)

    def _note_in_place(self, use: OpView, operands: list[tuple[Operand, Value]]) -> None:
        for operand, tile in operands:
            group, range = self._aliases.group(tile), self[tile]
            uses = [(other.effect, value) for other, value in operands if self._aliases.leader(value) is group[0]]
            if group == [tile] and set(uses) == {(Effect.READ, tile)} and range.end == self._now:
                range.dies_in_place = may_overwrite(use, tile)
            elif group == [tile] and uses == [(Effect.WRITE, tile)] and range.start == self._now:
                range.born_in_place = operand.role == "dst"

    def _footprint_varies(self, op: Op, inst: Inst) -> int:
        if any(map(self._aliases.is_rebound, _tiles(inst))):
            return _ALWAYS
        operands = zip(inst.roles, inst.operands, strict=True)
        shaping = (v for role, v in operands if isinstance(v.type, t.Tile | t.View) or op.by_role[role].affects_extent)
        return self._variation.of(shaping)

    def _access(self, tile: Value) -> _Uses:
        leader = self._aliases.leader(tile)
        if leader not in self._uses:
            self._uses[leader] = _Uses()
        self._uses[leader].range.include(LiveRange(self._now, self._now))
        return self._uses[leader]

    def _read(self, tile: Value, part: Part) -> None:
        uses, cover = self._access(tile), self._covers.find(tile, part)
        if cover:
            uses.spanned.update(self._loops[cover.depth : cover.depth + 1])
            if cover.within:
                uses.spanned.add(self._spans[cover.within])
        if cover is None or cover.unless_empty:
            source = self._spans[cover.unless_empty] if cover and cover.unless_empty else None
            uses.reads.setdefault((self._loops, source), LiveRange()).include(LiveRange(self._now, self._now))

    def _write(self, tile: Value, varies: int, updates: bool) -> None:
        write = _Write(self._loops, varies | self._guards, updates)
        self._access(tile).writes.setdefault(write, LiveRange()).include(LiveRange(self._now, self._now))

    def _pin(self, tile: Value) -> None:
        self._access(tile).spanned.add(LiveRange(-inf, inf))


def _updates(op: Op, operands: list[tuple[Operand, Value]], tile: Value) -> bool:
    """Whether the op works on the tile in place, element by element, so that it defines no byte that was undefined."""
    in_place = any(operand.effect is Effect.READ and value is tile for operand, value in operands)
    return in_place and (op.action == "matmul" or op.compute.startswith("elementwise."))


def _tiles(inst: Inst) -> Iterator[Value]:
    return (value for value in inst.operands if isinstance(value.type, t.Tile | t.MultiTile))
