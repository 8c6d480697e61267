"""Turns a vector core's path into the steps that blocks take in lockstep, and leaves out all the work that it can.

- A result that nothing reads is not computed.
- A tile whose rows are all equal, as after `tcolexpand`, is *narrow*: only its first row is stored, and ops that keep
  rows equal compute only that. Likewise for columns. It is *spread* over the whole tile if some op needs that.

Sets of bytes are integers with one bit for each cell of 32 bytes.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Set
from typing import NamedTuple

from ptolab.engine.deferred.path import IssuedWork, WorkPath
from ptolab.numerics.encodings import PAIRS
from ptolab.numerics.stacking import Stacking, stacking_of
from ptolab.trace import Command, LocalAccess
from ptolab.trace import commands as c
from ptolab.trace.records import selecting
from ptolab.trace.storage import PRIVATE, LocalStorage, arena_of
from ptolab.trace.tiles import TileSlice

CELL = 32  # bytes

Shape = tuple[int, int]


class Stored(NamedTuple):
    """A tile, and the shape of the part at its start that stands for all of it."""

    tile: TileSlice
    shape: Shape


class Spread(NamedTuple):
    narrow: Stored


class Spoil(NamedTuple):
    """Leaves garbage in the first element of a scratch tile, which is then narrow."""

    tile: TileSlice


class Stacked(NamedTuple):
    """One call performs the command for all blocks."""

    number: int
    sources: tuple[Stored, ...]
    result: Stored | None


class OneByOne(NamedTuple):
    """Each block's own engine performs the command."""

    number: int


Action = Spread | Spoil | Stacked | OneByOne


class _Effects(NamedTuple):
    stacking: Stacking | None  # None if blocks cannot do it together
    sources: tuple[TileSlice, ...]
    result: TileSlice | None = None
    spoiled: tuple[TileSlice, ...] = ()


def _is_array(tile: TileSlice) -> bool:
    return tile.layout.plain and tile.layout.element not in PAIRS


def _effects(issue: IssuedWork) -> _Effects:
    command = issue.command
    apart = _Effects(None, tuple(access.tile for access in command.local))
    if issue.scalars is not None or not all(map(_is_array, apart.sources)):
        return apart
    if isinstance(command, c.Load) and command.is_plain:
        return _Effects(Stacking(), (), command.dst)
    if isinstance(command, c.Store) and command.is_plain:
        return _Effects(Stacking(), (command.src,))
    if isinstance(command, c.Move) and command.is_plain:
        return _Effects(Stacking(rows=True, cols=True), (command.src,), command.destinations[0].tile)
    if isinstance(command, c.Compute) and (stacking := stacking_of(command.function, command.arguments)):
        tiles = {name: given for name, given in command.arguments.items() if isinstance(given, LocalAccess)}
        has_empty_tile = any(getattr(given, "ndim", 0) for given in command.arguments.values())
        if "dst" in tiles and not has_empty_tile:
            result, spoiled = tiles.pop("dst").tile, command.arguments.get("spoiled", ())
            return _Effects(stacking, tuple(a.tile for a in tiles.values()), result, tuple(a.tile for a in spoiled))
    return apart


def _axes(tile: TileSlice) -> list[tuple[int, int]]:
    """The number of elements along each axis, and the bytes from one to the next."""
    return list(zip(tile.shape, (tile.layout.rows.outer, tile.layout.cols.outer), strict=True))


def _seen_as(narrow: Stored, tile: TileSlice) -> Stored | None:
    """The same bytes under another tile, such as a column that is read as a row. None if they are not the same."""
    if tile is narrow.tile:
        return narrow
    kept = {axis: count for axis, count in zip(_axes(narrow.tile), narrow.shape, strict=True) if axis[0] > 1}
    same_start = (tile.start, tile.dtype.itemsize) == (narrow.tile.start, narrow.tile.dtype.itemsize)
    if not same_start or kept.keys() != {axis for axis in _axes(tile) if axis[0] > 1}:
        return None
    rows, cols = (kept.get(axis, 1) for axis in _axes(tile))
    return Stored(tile, (rows, cols))


class PathLayout:
    """Where a path's tiles lie in one block's row of bytes, and which of its work is needed."""

    def __init__(self, path: WorkPath, storage: LocalStorage) -> None:
        self.issues = path.issues
        self.commands: dict[int, Command] = {issue.number: issue.command for issue in path.issues}
        self.effects = {issue.number: _effects(issue) for issue in {i.number: i for i in path.issues}.values()}
        tiles = {access.tile for command in self.commands.values() for access in command.local}
        self.arenas: dict[int, slice] = {}  # side by side
        self.size = 0
        for arena in sorted({arena_of(tile.start) for tile in tiles}):
            self.arenas[arena] = slice(self.size, self.size + storage.capacity("vec", arena))
            self.size = -(-self.arenas[arena].stop // CELL) * CELL
        self.touched: dict[TileSlice, int] = {}
        self.covered: dict[TileSlice, int] = {}
        for tile in tiles:
            self.touched[tile], self.covered[tile] = self._cells(tile)
        self.live_after: list[
            int | None
        ] = []  # for each issue: the cells that are read later; None if it is not needed
        cells = f"{self._find_live_cells():b}"[::-1]
        self.read_before_written = [run.span() for run in re.finditer("1+", cells)]  # ranges of cells

    def origin(self, tile: TileSlice) -> int:
        """The address that the first byte of a block's row would have, seen from this tile."""
        arena = arena_of(tile.start)
        first: int = self.arenas[arena].start
        return arena * PRIVATE - first

    def _cells(self, tile: TileSlice) -> tuple[int, int]:
        touched = covered = 0
        origin = self.origin(tile)
        for box in tile.footprint:
            for start in box.starts():
                first, end = start - origin, start - origin + box.length
                touched |= (1 << -(-end // CELL)) - (1 << first // CELL)
                covered |= max((1 << end // CELL) - (1 << -(-first // CELL)), 0)
        return touched, covered

    def _find_live_cells(self) -> int:
        """Gives those that are live at the start. Each command is kept once, so that a fault in binding it shows."""
        live, kept = 0, set[int]()
        known: dict[tuple[int, int], tuple[int, bool]] = {}  # the rounds of a loop are mostly alike
        for issue in reversed(self.issues):
            key = issue.number, live
            if issue.number in kept:
                before, is_needed = known.get(key) or known.setdefault(key, self._live_before(*key, may_drop=True))
            else:
                before, is_needed = self._live_before(*key, may_drop=False)
                kept.add(issue.number)
            self.live_after.append(live if is_needed else None)
            live = before
        self.live_after.reverse()
        return live

    def _live_before(self, number: int, live: int, may_drop: bool) -> tuple[int, bool]:
        _, sources, result, spoiled = self.effects[number]
        written = (result, *spoiled) if result else ()
        if may_drop and written and not self.may_fail(number) and not any(self.touched[t] & live for t in written):
            return live, False
        for tile in written:
            live &= ~self.covered[tile]
        for tile in sources:
            live |= self.touched[tile]
        return live, True

    def may_fail(self, number: int) -> bool:
        """Whether the op can find a fault in its operands' values. Each block's own engine then reports it."""
        return self.effects[number].stacking is None or bool(selecting(self.commands[number]))


class Scheduling:
    """`equal_rows` are the numbers of the loads that are known to bring the same values for each row."""

    def __init__(self, layout: PathLayout, equal_rows: Set[int]) -> None:
        self._layout = layout
        self._equal_rows = equal_rows
        self._narrow: list[Stored] = []  # no two share a cell

    def steps(self) -> Iterator[tuple[Action, IssuedWork]]:
        known: dict[tuple[object, ...], tuple[list[Action], tuple[Stored, ...]]] = {}
        narrow: tuple[Stored, ...] = ()
        for issue, live in zip(self._layout.issues, self._layout.live_after, strict=True):
            if live is None:
                continue
            key = issue.number, id(live), narrow
            if key not in known:
                self._narrow = list(narrow)
                known[key] = list(self._actions(issue.number, live)), tuple(self._narrow)
            actions, narrow = known[key]
            for action in actions:
                yield action, issue

    def _actions(self, number: int, live: int) -> Iterator[Action]:
        stacking, tiles, result, spoiled = self._layout.effects[number]
        touched = self._layout.touched
        for tile in tiles:
            if self._layout.may_fail(number) or not self._as_narrow(tile):
                yield from self._spread(touched[tile])
        if stacking is None:
            yield OneByOne(number)
            return
        if result is None:
            yield Stacked(number, self._stored(tiles), None)
            return
        shape = self._result_shape(number, stacking, result, self._stored(tiles))
        for source in self._stored(tiles):  # an op may write a part of its result before it reads the rest of a source
            extents = zip(source.shape, source.tile.shape, shape, strict=True)
            if any(stored < min(whole, wanted) for stored, whole, wanted in extents):
                yield from self._spread(touched[source.tile] & touched[result])
        sources = self._stored(tiles)
        yield from self._overwrite(Stored(result, shape), live)
        yield Stacked(number, sources, Stored(result, shape))
        for tile in spoiled:
            if touched[tile] & live:
                yield from self._overwrite(Stored(tile, (1, 1)), live)
                yield Spoil(tile)

    def _as_narrow(self, tile: TileSlice) -> Stored | None:
        return next(filter(None, (_seen_as(narrow, tile) for narrow in self._narrow)), None)

    def _stored(self, tiles: tuple[TileSlice, ...]) -> tuple[Stored, ...]:
        return tuple(self._as_narrow(tile) or Stored(tile, tile.shape) for tile in tiles)

    def _result_shape(self, number: int, stacking: Stacking, result: TileSlice, sources: tuple[Stored, ...]) -> Shape:
        if number in self._equal_rows:
            return 1, result.shape[1]
        rows, cols = (
            1 if keeps and all(source.shape[axis] == 1 for source in sources) else result.shape[axis]
            for axis, keeps in enumerate(stacking)
        )
        return rows, cols

    def _spread(self, cells: int) -> Iterator[Spread]:
        for narrow in [narrow for narrow in self._narrow if self._layout.touched[narrow.tile] & cells]:
            self._narrow.remove(narrow)
            yield Spread(narrow)

    def _overwrite(self, new: Stored, live: int) -> Iterator[Spread]:
        """What is left of a narrow tile that is partly overwritten is spread first, if anything will read it."""
        touched = self._layout.touched
        left = live & ~self._layout.covered[new.tile]
        self._narrow = [
            old for old in self._narrow if touched[old.tile] & left or not touched[old.tile] & touched[new.tile]
        ]
        yield from self._spread(touched[new.tile])
        if new.shape != new.tile.shape:
            self._narrow.append(new)
