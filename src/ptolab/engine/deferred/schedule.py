"""Turns a vector core's path into the actions that blocks take in lockstep.

NumPy is fastest on arrays with no gaps. So a result is not put in UB, but *held* in an array of its own. It is
*spilled* to UB only if an op needs its bytes in some other arrangement.

A held tile whose rows are all equal, as after `tcolexpand`, is *narrow*: only one row is kept, and ops that keep rows
equal compute only that. Likewise for columns. One that is the same in all blocks is *shared*, and computed once.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from math import prod
from typing import NamedTuple

from ptolab.engine.deferred.liveness import NeededIssue, PathLiveness
from ptolab.numerics.stacking import Stacking
from ptolab.trace.records import selecting
from ptolab.trace.tiles import TileSlice

Pair = tuple[int, int]  # for rows and for columns


def _pitches(tile: TileSlice) -> Pair:
    return tile.layout.rows.outer, tile.layout.cols.outer


class Held(NamedTuple):
    tile: TileSlice
    shape: Pair  # of what is kept
    is_shared: bool = False

    @property
    def size(self) -> int:
        return prod(self.shape) * self.tile.dtype.itemsize

    @property
    def strides(self) -> Pair:
        """Its elements keep the order that they have in UB. Where only one is kept, the stride is 0."""
        (rows, cols), size, (down, across) = self.shape, self.tile.dtype.itemsize, _pitches(self.tile)
        down, across = (cols * size, size) if down >= across else (size, rows * size)
        return down if rows > 1 else 0, across if cols > 1 else 0


class TilePlace(NamedTuple):
    """Where each block has the elements of a tile."""

    tile: TileSlice
    home: Held | None  # or else its row of bytes
    offset: int
    strides: Pair


class Spill(NamedTuple):
    source: TilePlace
    dest: TilePlace


class Spoil(NamedTuple):
    """Leaves garbage in a scratch tile."""

    held: Held


class Stacked(NamedTuple):
    """One call performs the command for all blocks."""

    number: int
    sources: tuple[TilePlace, ...]
    result: Held | None


class OneByOne(NamedTuple):
    """Each block's own engine performs the command, in UB."""

    number: int


Action = Spill | Spoil | Stacked | OneByOne


def place_in(held: Held, tile: TileSlice) -> TilePlace | None:
    """A tile as a view of a held one: a part of it, or the same bytes in another shape. None if it is no such view."""
    whole, distance = held.tile, tile.start - held.tile.start
    if tile is whole:
        return TilePlace(tile, held, 0, held.strides)
    if distance < 0 or tile.end > whole.end:
        return None
    if held.shape == whole.shape and held.size == whole.end - whole.start:
        return TilePlace(tile, held, distance, _pitches(tile))
    offset, strides = 0, {}
    wanted = {pitch: count for count, pitch in zip(tile.shape, _pitches(tile), strict=True) if count > 1}
    for pitch, count, stride in sorted(zip(_pitches(whole), whole.shape, held.strides, strict=True), reverse=True):
        if count > 1:
            first, distance = divmod(distance, pitch)
            if first + wanted.pop(pitch, 1) > count:
                return None
            offset, strides[pitch] = offset + first * stride, stride
    if distance or wanted or tile.dtype.itemsize != whole.dtype.itemsize:
        return None
    down, across = (strides.get(pitch, 0) for pitch in _pitches(tile))
    return TilePlace(tile, held, offset, (down, across))


class AlikeLoads(NamedTuple):
    """The numbers of the loads that are known to bring the same values over and over."""

    for_each_row: frozenset[int] = frozenset()
    for_each_block: frozenset[int] = frozenset()


class _Scheduled(NamedTuple):
    """What becomes of one stretch."""

    order: list[int]
    with_operands: list[int]  # offsets in the stretch
    held: tuple[Held, ...]  # afterwards


class Schedule:
    def __init__(self, liveness: PathLiveness, alike: AlikeLoads) -> None:
        self._liveness = liveness
        self._alike = alike
        self._held: list[Held] = []  # no two share a cell
        self._indices: dict[Action, int] = {}
        self.order: list[int] = []  # indices into `actions`
        self.with_operands: list[int] = []  # the issues that come with operands, which their actions take in turn
        self.firsts = {0: 0}  # for the issues at which stretches meet: how much of `order` comes before
        known: dict[tuple[int, tuple[Held, ...]], _Scheduled] = {}  # the rounds of a loop are mostly alike
        held: tuple[Held, ...] = ()
        first = 0
        for stretch, needed in zip(liveness.path.stretches, liveness.needed, strict=True):
            key = id(needed), held
            order, offsets, held = known.get(key) or known.setdefault(key, self._schedule(needed, held))
            self.order += order
            self.with_operands += [first + offset for offset in offsets]
            first += len(stretch)
            self.firsts[first] = len(self.order)
        self.actions = list(self._indices)

    def _schedule(self, needed: Sequence[NeededIssue], held: Sequence[Held]) -> _Scheduled:
        liveness, indices, self._held = self._liveness, self._indices, list(held)
        order, with_operands = [], []
        for offset, number, live in needed:
            order += [indices.setdefault(action, len(indices)) for action in self._actions(number, live)]
            self._held = [held for held in self._held if liveness.touched[held.tile] & live]
            if liveness.effects[number].stacking is None or liveness.commands[number].gm:
                with_operands.append(offset)
        return _Scheduled(order, with_operands, tuple(self._held))

    def _actions(self, number: int, live: int) -> Iterator[Action]:
        stacking, tiles, result, spoiled = self._liveness.effects[number]
        touched = self._liveness.touched
        for tile in tiles:
            if stacking is None or self._place(tile).home is None:
                yield from self._spill(touched[tile])
        if stacking is None:
            yield OneByOne(number)
            return
        sources = tuple(map(self._place, tiles))
        held = None
        if result:
            held = Held(result, self._result_shape(number, stacking, result, sources), self._is_shared(number, sources))
            yield from self._overwrite(held, live)
        yield Stacked(number, sources, held)
        for garbage in (Held(tile, (1, 1)) for tile in spoiled if touched[tile] & live):
            yield from self._overwrite(garbage, live)
            yield Spoil(garbage)

    def _in_ub(self, tile: TileSlice) -> TilePlace:
        return TilePlace(tile, None, tile.start - self._liveness.origin(tile), _pitches(tile))

    def _place(self, tile: TileSlice) -> TilePlace:
        touched = self._liveness.touched
        places = (place_in(held, tile) for held in self._held if touched[held.tile] & touched[tile])
        return next(filter(None, places), None) or self._in_ub(tile)

    def _result_shape(self, number: int, stacking: Stacking, result: TileSlice, sources: tuple[TilePlace, ...]) -> Pair:
        if number in self._alike.for_each_row:
            return 1, result.shape[1]
        rows, cols = (
            1 if keeps and all(s.tile.shape[axis] == 1 or not s.strides[axis] for s in sources) else result.shape[axis]
            for axis, keeps in enumerate(stacking)
        )
        return rows, cols

    def _is_shared(self, number: int, sources: tuple[TilePlace, ...]) -> bool:
        """An op with indices enters them in each block's trace, and so is never done for one block only."""
        if not sources:
            return number in self._alike.for_each_block
        are_shared = all(source.home and source.home.is_shared for source in sources)
        return are_shared and not selecting(self._liveness.commands[number])

    def _spill(self, cells: int) -> Iterator[Spill]:
        for held in [held for held in self._held if self._liveness.touched[held.tile] & cells]:
            self._held.remove(held)
            yield Spill(TilePlace(held.tile, held, 0, held.strides), self._in_ub(held.tile))

    def _overwrite(self, new: Held, live: int) -> Iterator[Spill]:
        """A held tile that is partly overwritten is spilled first, if anything will read the rest of it."""
        touched = self._liveness.touched
        cells, left = touched[new.tile], live & ~self._liveness.covered[new.tile]
        self._held = [old for old in self._held if touched[old.tile] & left or not touched[old.tile] & cells]
        yield from self._spill(cells)
        self._held.append(new)
