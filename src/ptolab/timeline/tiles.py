"""Where each function's tiles lie in the local buffers, and when they are in use."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ptolab.ordering.arrays import grouped
from ptolab.timeline.timing import UNKNOWN, Timing
from ptolab.timeline.traces import TimedTrace
from ptolab.trace import Site
from ptolab.trace.storage import PRIVATE

Extent = tuple[int, int]  # the first byte, and the one after the last


class TileSpan(NamedTuple):
    """The bytes that ops reach under one name, and the cycles from the first of those ops to the last."""

    extents: list[Extent]  # in rising order, with gaps between them; a strided window has many
    name: str
    first: int
    last: int
    site: Site  # of one of those ops
    placed: bool = True  # if not, it has no address yet, and has been put after the others

    @property
    def start(self) -> int:
        return self.extents[0][0]

    @property
    def end(self) -> int:
        return self.extents[-1][1]


class BufferMap(NamedTuple):
    function: Site
    task: str  # the first that ran the function
    space: str
    tiles: list[TileSpan]


def buffer_maps(traces: Sequence[TimedTrace]) -> list[BufferMap]:
    """Each function is shown as in the block that issued the most steps."""
    longest: dict[tuple[Site, str], TimedTrace] = {}
    for timed in traces:
        key = timed.trace.function, timed.path_timing.kind
        if key not in longest or len(timed.path_timing.issued) > len(longest[key].path_timing.issued):
            longest[key] = timed
    return [
        BufferMap(timed.trace.function, timed.trace.task.name, space, _placed(list(_merged(tiles))))
        for timed in longest.values()
        for space, tiles in _touched(timed.timing).items()
    ]


def _union(extents: Iterable[Extent]) -> list[Extent]:
    joined: list[Extent] = []
    for start, end in sorted(extents):
        if joined and start <= joined[-1][1]:
            joined[-1] = joined[-1][0], max(end, joined[-1][1])
        else:
            joined.append((start, end))
    return joined


def _touched(timing: Timing) -> dict[str, list[TileSpan]]:
    path, spaces = timing.path_timing.path, defaultdict(list)
    start, end = np.array(timing.start), np.array(timing.end)
    ran = np.flatnonzero(start != UNKNOWN)
    for index, rows in grouped(path.command_index[ran]):
        command, times = path.commands[index], (int(start[ran[rows[0]]]), int(end[ran[rows[-1]]]))
        for access in command.local:
            if access.owner is None and not access.based:
                extents = _union((at, at + box.length) for box in access.footprint for at in box.starts())
                spaces[access.space].append(TileSpan(extents, access.name, *times, command.site))
    return spaces


def _merged(tiles: list[TileSpan]) -> Iterator[TileSpan]:
    """Joins the parts of each name that lie among each other."""
    groups: list[list[TileSpan]] = []
    reached = 0
    for tile in sorted(tiles, key=lambda tile: (tile.name, tile.start, tile.first)):
        if groups and tile.name == groups[-1][0].name and tile.start < reached:
            groups[-1].append(tile)
            reached = max(reached, tile.end)
        else:
            groups.append([tile])
            reached = tile.end
    for group in groups:
        yield group[0]._replace(
            extents=_union(extent for tile in group for extent in tile.extents),
            first=min(tile.first for tile in group),
            last=max(tile.last for tile in group),
        )


def _placed(tiles: list[TileSpan]) -> list[TileSpan]:
    sizes: dict[int, int] = defaultdict(int)
    for tile in tiles:
        sizes[tile.start // PRIVATE] = max(sizes[tile.start // PRIVATE], tile.end % PRIVATE)
    shifts, top = {}, 0
    for arena, size in sorted(sizes.items()):
        shifts[arena], top = top - arena * PRIVATE, top + size

    def moved(tile: TileSpan) -> TileSpan:
        shift = shifts[tile.start // PRIVATE]
        extents = [(start + shift, end + shift) for start, end in tile.extents]
        return tile._replace(extents=extents, placed=tile.start < PRIVATE)

    return sorted(map(moved, tiles), key=lambda tile: (tile.start, tile.first))
