"""Where each function's tiles lie in the local buffers, and when they are in use."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ptolab.ordering.arrays import grouped
from ptolab.timeline.runs import TimedTrace
from ptolab.timeline.timing import UNKNOWN, Timing
from ptolab.trace import Site
from ptolab.trace.footprint import span
from ptolab.trace.storage import PRIVATE


class TileSpan(NamedTuple):
    """The bytes that ops reach under one name, and the cycles from the first of those ops to the last."""

    start: int
    end: int
    name: str
    first: int
    last: int
    site: Site  # of one of those ops
    placed: bool = True  # if not, it has no address yet, and has been put after the others


class BufferMap(NamedTuple):
    function: Site
    task: str  # the first that ran the function
    space: str
    tiles: list[TileSpan]


def buffers(runs: Sequence[TimedTrace]) -> list[BufferMap]:
    """Each function is shown as in the block that issued the most steps."""
    longest: dict[tuple[Site, str], TimedTrace] = {}
    for run in runs:
        key = run.trace.function, run.path_timing.kind
        if key not in longest or len(run.path_timing.issued) > len(longest[key].path_timing.issued):
            longest[key] = run
    return [
        BufferMap(run.trace.function, run.trace.task.name, space, _placed(list(_merged(tiles))))
        for run in longest.values()
        for space, tiles in _touched(run.timing).items()
    ]


def _touched(timing: Timing) -> dict[str, list[TileSpan]]:
    path, spaces = timing.path_timing.path, defaultdict(list)
    start, end = np.array(timing.start), np.array(timing.end)
    ran = np.flatnonzero(start != UNKNOWN)
    for kind, rows in grouped(path.command_index[ran]):
        step, times = path.commands[kind], (int(start[ran[rows[0]]]), int(end[ran[rows[-1]]]))
        for access in step.local:
            if access.owner is None:
                spaces[access.space].append(TileSpan(*span(access.footprint), access.name, *times, step.site))
    return spaces


def _merged(tiles: list[TileSpan]) -> Iterator[TileSpan]:
    """Joins the overlapping parts of each name."""
    joined, *rest = sorted(tiles, key=lambda tile: (tile.name, tile.start, tile.first))
    for tile in rest:
        if tile.name == joined.name and tile.start < joined.end:
            joined = joined._replace(
                end=max(joined.end, tile.end), first=min(joined.first, tile.first), last=max(joined.last, tile.last)
            )
        else:
            yield joined
            joined = tile
    yield joined


def _placed(tiles: list[TileSpan]) -> list[TileSpan]:
    sizes: dict[int, int] = defaultdict(int)
    for tile in tiles:
        sizes[tile.start // PRIVATE] = max(sizes[tile.start // PRIVATE], tile.end % PRIVATE)
    shifts, top = {}, 0
    for arena, size in sorted(sizes.items()):
        shifts[arena], top = top - arena * PRIVATE, top + size
    moved = ((tile, shifts[tile.start // PRIVATE]) for tile in tiles)
    return [t._replace(start=t.start + shift, end=t.end + shift, placed=t.start < PRIVATE) for t, shift in moved]
