"""Turns a vector core's path into the actions that blocks take in lockstep.

NumPy is fastest on arrays with no gaps. So a result is not put in UB, but *held* in an array of its own. It is
*spilled* to UB only if an op needs its bytes in some other arrangement.

A held tile whose rows are all equal, as after `tcolexpand`, is *narrow*: only one row is kept, and ops that keep rows
equal compute only that. Likewise for columns.
"""

from __future__ import annotations

from collections.abc import Iterator, Set
from math import prod
from typing import NamedTuple

from ptolab.engine.deferred.liveness import PathLiveness
from ptolab.engine.deferred.path import IssuedWork
from ptolab.numerics.stacking import Stacking
from ptolab.trace.tiles import TileSlice

Pair = tuple[int, int]  # for rows and for columns


def _pitches(tile: TileSlice) -> Pair:
    return tile.layout.rows.outer, tile.layout.cols.outer


class Held(NamedTuple):
    tile: TileSlice
    shape: Pair  # of what is kept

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


class Schedule:
    """`equal_rows` are the numbers of the loads that are known to bring the same values for each row."""

    def __init__(self, liveness: PathLiveness, equal_rows: Set[int]) -> None:
        self._liveness = liveness
        self._equal_rows = equal_rows
        self._held: list[Held] = []  # no two share a cell
        indices: dict[Action, int] = {}
        self.steps: list[tuple[int, IssuedWork]] = []  # each with the index of its action
        self.firsts: list[int] = []  # for each issue: how many steps come before it
        # The rounds of a loop are mostly alike. Equal states are one object, so that they compare by identity.
        states: dict[tuple[Held, ...], tuple[Held, ...]] = {}
        known: dict[tuple[int, int, int], tuple[list[int], tuple[Held, ...]]] = {}
        state: tuple[Held, ...] = ()
        for issue, live in zip(liveness.issues, liveness.live_after, strict=True):
            self.firsts.append(len(self.steps))
            if live is None:
                continue
            key = issue.number, id(live), id(state)
            if key not in known:
                self._held = list(state)
                taken = [indices.setdefault(action, len(indices)) for action in self._actions(issue.number, live)]
                after = tuple(held for held in self._held if liveness.touched[held.tile] & live)
                known[key] = taken, states.setdefault(after, after)
            taken, state = known[key]
            for index in taken:
                self.steps.append((index, issue))
        self.firsts.append(len(self.steps))
        self.actions = list(indices)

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
        held = Held(result, self._result_shape(number, stacking, result, sources)) if result else None
        if held:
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
        if number in self._equal_rows:
            return 1, result.shape[1]
        rows, cols = (
            1 if keeps and all(s.tile.shape[axis] == 1 or not s.strides[axis] for s in sources) else result.shape[axis]
            for axis, keeps in enumerate(stacking)
        )
        return rows, cols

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
