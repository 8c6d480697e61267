"""What each command of a vector core's path reads and writes in UB, and which of its results are ever read.

A set of bytes is an integer, with one bit for each *cell* of 32 bytes.
"""

from __future__ import annotations

import re
from typing import NamedTuple

from ptolab.engine.deferred.path import Stretch, WorkPath
from ptolab.numerics.encodings import PAIRS
from ptolab.numerics.stacking import Stacking, stacking_of
from ptolab.trace import Command, LocalAccess
from ptolab.trace import commands as c
from ptolab.trace.records import selecting
from ptolab.trace.storage import PRIVATE, LocalStorage, arena_of
from ptolab.trace.tiles import TileSlice

CELL = 32  # bytes


class TileEffects(NamedTuple):
    stacking: Stacking | None  # None if blocks cannot do it together
    sources: tuple[TileSlice, ...]
    result: TileSlice | None = None
    spoiled: tuple[TileSlice, ...] = ()


class NeededIssue(NamedTuple):
    offset: int  # in its stretch
    number: int
    live: int  # the cells that are read later


def _is_array(tile: TileSlice) -> bool:
    return tile.layout.plain and tile.layout.element not in PAIRS


def _effects(command: Command, takes_scalars: bool) -> TileEffects:
    one_by_one = TileEffects(None, tuple(access.tile for access in command.local))
    if takes_scalars or not all(map(_is_array, one_by_one.sources)):
        return one_by_one
    if isinstance(command, c.Load) and command.is_plain:
        return TileEffects(Stacking(), (), command.dst)
    if isinstance(command, c.Store) and command.is_plain:
        return TileEffects(Stacking(), (command.src,))
    if isinstance(command, c.Move) and command.is_plain:
        return TileEffects(Stacking(rows=True, cols=True), (command.src,), command.destinations[0].tile)
    if isinstance(command, c.Compute) and (stacking := stacking_of(command.function, command.arguments)):
        tiles = {name: given for name, given in command.arguments.items() if isinstance(given, LocalAccess)}
        has_empty_tile = any(getattr(given, "ndim", 0) for given in command.arguments.values())
        if "dst" in tiles and not has_empty_tile:
            result, spoiled = tiles.pop("dst").tile, command.arguments.get("spoiled", ())
            return TileEffects(stacking, tuple(a.tile for a in tiles.values()), result, tuple(a.tile for a in spoiled))
    return one_by_one


class PathLiveness:
    """A block's UB, and the storage of each tile that has no address, lie side by side in one *row* of bytes."""

    def __init__(self, path: WorkPath, storage: LocalStorage) -> None:
        self.path = path
        self.commands = {number: path.commands[number] for number in dict.fromkeys(path.issues.numbers)}
        self.effects = {n: _effects(command, n in path.taking_scalars) for n, command in self.commands.items()}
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
        self.needed: list[list[NeededIssue]] = []  # of each stretch; equal lists are mostly one object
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
        known: dict[tuple[Stretch, int], tuple[list[NeededIssue], int]] = {}  # the rounds of a loop are mostly alike
        for stretch in reversed(self.path.stretches):
            found = known.get((stretch, live))
            if found is None:
                has_new_commands = not kept.issuperset(stretch)
                found = self._needed_in(stretch, live, kept)
                if not has_new_commands:
                    known[stretch, live] = found
            needed, live = found
            self.needed.append(needed)
        self.needed.reverse()
        return live

    def _needed_in(self, stretch: Stretch, live: int, kept: set[int]) -> tuple[list[NeededIssue], int]:
        """Also gives the cells that are live before the stretch, and adds its commands to `kept`."""
        needed = []
        for offset in reversed(range(len(stretch))):
            number = stretch[offset]
            if number not in kept or self._has_effect(number, live):
                needed.append(NeededIssue(offset, number, live))
                live = self._live_before(number, live)
                kept.add(number)
        return needed[::-1], live

    def _has_effect(self, number: int, live: int) -> bool:
        _, _, result, spoiled = self.effects[number]
        if result is None or any(self.touched[tile] & live for tile in (result, *spoiled)):
            return True
        return bool(selecting(self.commands[number]))  # an index may be out of bounds, which has to be reported

    def _live_before(self, number: int, live: int) -> int:
        _, sources, result, spoiled = self.effects[number]
        for tile in (result, *spoiled) if result else ():
            live &= ~self.covered[tile]
        for tile in sources:
            live |= self.touched[tile]
        return live
