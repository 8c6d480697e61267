"""The edges of the sync that ptoas would insert: one between each two accesses of a function that conflict."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from ptolab.ordering import cells
from ptolab.ordering.arrays import Ints, Mask, among, distinct, grouped, hashed
from ptolab.ordering.command_set import CommandSet, Touches
from ptolab.ordering.edges import THREADS, Edges, between, written_edges
from ptolab.ordering.memo import memoized
from ptolab.ordering.path import Path
from ptolab.target import Pipe
from ptolab.trace import Access, Command
from ptolab.trace import commands as c
from ptolab.traits import Trait

Root = tuple[str, str]  # a function, and one of its pointer parameters


def is_auto_synced(command: Command) -> bool:
    return command.auto_sync


def _functions_of(commands: Iterable[Command]) -> list[str]:
    return sorted({command.within for command in commands if command.within and (command.local or command.gm)})


@memoized
def _shared_functions(shared: CommandSet) -> list[str]:
    return _functions_of(shared.commands)


def _has_several_functions(path: Path) -> bool:
    """Whether more than one has work on the path."""
    return len(_shared_functions(path.shared)) > 1 and len(_functions_of(path.commands)) > 1


def is_left_to_ptoas(path: Path) -> bool:
    """Whether ptoas sees all the work of a path at once."""
    return bool(path.mask(is_auto_synced).all()) and not _has_several_functions(path)


def synced_together(path: Path, earlier: Ints, later: Ints) -> Mask:
    """The pairs that ptoas sees together. It takes one function at a time, and looks into no call but a helper's."""
    together = path.both(is_auto_synced, earlier, later)
    if _has_several_functions(path):
        numbers = {name: number for number, name in enumerate(_functions_of(path.commands), 1)}
        first, second = (path.column(lambda step: numbers.get(step.within, 0), side) for side in (earlier, later))
        together &= (first == second) | (first == 0) | (second == 0)
    return together


def root_of(command: Command, access: Access) -> Root | None:
    return (command.within, access.root) if access.root else None


def is_load(command: Command) -> bool:
    """ptoas puts no barrier between two of these, even where they fill the same bytes."""
    return Trait.PLAIN_LOAD in command.traits


@memoized
def _roots(shared: CommandSet) -> Touches:
    """Global memory as ptoas sees it: one cell for each pointer parameter."""
    roots: dict[Root, int] = {}
    rows = [
        (index, roots.setdefault(root, len(roots)), access.reads, access.writes)
        for index, command in enumerate(shared.commands)
        for access in command.gm
        if command.auto_sync and isinstance(command, c.Work) and (root := root_of(command, access))
    ]
    command, cell, reads, writes = np.array(rows, np.int64).reshape(-1, 4).T
    touches = Touches.of(command, cell, reads > 0, writes > 0)
    return touches.select(among(touches.cell, touches.cell[touches.writes]))


def _edges(path: Path, parts: Iterable[Touches]) -> Edges:
    def of_part(touches: Touches) -> Edges:
        uses = path.uses(touches)
        earlier, later = (uses.position[rows] for rows in uses.conflicts())
        ordered = synced_together(path, earlier, later) & ~path.both(is_load, earlier, later)
        return between(path, earlier[ordered], later[ordered])

    def merged(*parts: Edges) -> Edges:
        edges = Edges.join(parts)
        return edges.select(cells.nearest(edges.upto, edges.since, edges.source))

    return cells.merged_parts(map(of_part, parts), merged)


def _with_local(path: Path, parts: Iterable[Touches]) -> Edges:
    by_root = _edges(path, [path.own_part(_roots(path.shared))])
    return Edges.join([*written_edges(path), _edges(path, parts), by_root])


def local_edges(path: Path) -> Edges:
    """All the edges within a core."""
    if path.mask(is_auto_synced).any():
        return _with_local(path, path.local_touches())
    return Edges.join(written_edges(path))


def _merged_cells(touches: Touches, pipes: Ints) -> Ints:
    """New numbers for the cells, such that those which only one pipe tells apart get the same.

    That makes up conflicts within that pipe, but none between two pipes. A tile that is loaded row by row and then read
    whole becomes one cell. S is left out, since a conflict within it holds all other pipes too.
    """
    count = int(touches.cell.max(initial=-1)) + 1
    signatures = np.zeros((THREADS, count), np.uint64)  # of what each pipe does to each cell
    weights = hashed(touches.command * 4 + touches.reads * 2 + touches.writes)
    np.add.at(signatures, (pipes[touches.command], touches.cell), weights)
    others = signatures.sum(axis=0) - signatures + hashed(-1 - np.arange(THREADS))[:, None]
    _, group, sizes = np.unique(others.ravel(), return_inverse=True, return_counts=True)
    group = group.reshape(THREADS, count)
    merges = sizes[group]
    merges[[Pipe.S, Pipe.ALL]] = 0
    merged: Ints = group[merges.argmax(axis=0), np.arange(count)]
    return merged


@memoized
def _crossings(shared: CommandSet) -> Touches | None:
    """The touches that can conflict across pipes, on as few cells as will do. None if they are too many to keep."""
    parts = shared.touches(np.ones(len(shared.commands), np.int64))
    touches = next(parts)
    if next(parts, None):
        return None
    touches = Touches.of(touches.command, _merged_cells(touches, shared.pipes)[touches.cell], *touches[2:])
    pipes, kept = shared.pipes[touches.command], np.zeros(len(touches.cell), bool)
    for number, (_, rows) in enumerate(grouped(touches.cell)):
        kept[rows] = pipes[rows[0]] == Pipe.S or (pipes[rows] != pipes[rows[0]]).any()
        touches.cell[rows] = number
    return touches.select(kept)


def edges_across_threads(path: Path) -> Edges | None:
    """Fewer edges than `local_edges`, with the same order between any two threads. None if it cannot be done."""
    crossings = _crossings(path.shared) if is_left_to_ptoas(path) else None
    if crossings is None:
        return None
    touches = path.own_part(crossings)
    part = np.bincount(touches.cell, path.issues[touches.command], 1).cumsum() // cells.PART_ROWS
    edges = _with_local(path, (touches.select(part[touches.cell] == number) for number in distinct(part)))
    return edges.select(edges.source != edges.dest)
