"""Races between the pipes of one core, on its own buffers."""

from __future__ import annotations

from collections.abc import Iterator
from functools import reduce
from operator import or_
from typing import NamedTuple

import numpy as np

from ptolab.checks.causes import on_one_core
from ptolab.checks.facts import by_sites, local_side
from ptolab.findings.races import NoPipeSync, PipeRace
from ptolab.ordering.arrays import Ints, Mask, grouped, heads
from ptolab.ordering.auto_sync import is_left_to_ptoas, is_load, synced_together
from ptolab.ordering.cells import merged_parts, nearest
from ptolab.ordering.command_set import CellAccesses, CommandSet
from ptolab.ordering.edges import ISSUE, THREADS, Edges
from ptolab.ordering.happens_before import HappensBefore
from ptolab.ordering.interlocks import chained_through_others, clashes, cross_trips, interlocked, is_long_chain
from ptolab.ordering.memo import memoized
from ptolab.ordering.path import Path
from ptolab.ordering.path_analysis import PathAnalysis, TraceRecord
from ptolab.ordering.vector_clocks import CoreOrder
from ptolab.target import TARGETS, Pipe, Target
from ptolab.trace import Command
from ptolab.trace import commands as c

PIPE_SYNC = (c.SetFlag, c.WaitFlag, c.Barrier, c.Acquire, c.Release)


class PipeHazards(NamedTuple):
    """Pairs of positions that need an order. `loads` marks those that only a strict check takes for errors."""

    earlier: Ints
    later: Ints
    source: Ints  # the thread on which the earlier one ends
    loads: Mask

    def select(self, which: Mask | Ints) -> PipeHazards:
        return PipeHazards(self.earlier[which], self.later[which], self.source[which], self.loads[which])


def _moves_data(step: Command) -> bool:
    """An A5 pop moves nothing. It stands for the other core's write, as seen from the pipe that waited for it."""
    return not isinstance(step, c.SlotArrival)


def hazards(analysis: PathAnalysis, target: Target, strict: bool) -> PipeHazards:
    """The conflicts that the program's own sync has to order."""
    path = analysis.path

    def merged(*parts: PipeHazards) -> PipeHazards:
        found = PipeHazards(*(np.concatenate(column) for column in zip(*parts, strict=True)))
        kin = (path.sites(found.earlier) * THREADS + found.source) * 2 + found.loads
        return found.select(nearest(found.earlier, found.later, kin))

    return merged_parts((_hazards_in(path, uses, target, strict) for uses in path.local_uses()), merged)


def _hazards_in(path: Path, uses: CellAccesses, target: Target, strict: bool) -> PipeHazards:
    first, second = uses.conflicts(is_posted=path.pipes(uses.position) == Pipe.S)
    earlier, later = uses.position[first], uses.position[second]
    source, dest = path.pipes(earlier), path.pipes(later)
    loads = path.both(is_load, earlier, later)
    unproved = loads | ~synced_together(path, earlier, later)
    in_order = np.array([target.orders_itself(pipe) for pipe in Pipe])[source] | ~path.both(_moves_data, earlier, later)
    unproved &= (source != dest) | ~in_order
    if not strict and loads.any():
        after = np.minimum(second + 1, len(uses.cell) - 1)
        unproved &= ~loads | ((uses.cell[after] == uses.cell[second]) & uses.reads[after])
    source = np.where((source == Pipe.S) & ~uses.writes[first], ISSUE, source)  # S waits for what it loads
    return PipeHazards(earlier, later, source, loads).select(unproved)


def unordered(
    analysis: PathAnalysis, order: CoreOrder, found: PipeHazards, target: Target, strict: bool
) -> PipeHazards:
    path = analysis.path
    found = found.select(~order.precedes(found.source, found.earlier, analysis.holds(found.later), found.later))
    if not len(found.later):
        return found
    # A wait may be issued before its set, which puts the later step first.
    racing = ~order.precedes(path.pipes(found.later), found.later, analysis.holds(found.earlier), found.earlier)
    is_interlocked, is_chain = np.zeros((2, len(racing)), bool)
    for _, rows in grouped(
        path.command_index[found.earlier].astype(np.int64) * len(path.commands) + path.command_index[found.later]
    ):
        first, second = path[found.earlier[rows[0]]], path[found.later[rows[0]]]
        if interlocked(first, second, target, strict):
            is_interlocked[rows], is_chain[rows] = True, is_long_chain(first, second)
    if not strict:
        is_chain[~is_interlocked] = chained_through_others(path, *found.select(~is_interlocked)[:2])
    if is_chain.any():
        is_interlocked[is_chain] = ~cross_trips(path, found.earlier[is_chain], found.later[is_chain])
    found = found.select(racing & ~is_interlocked)
    found = found.select(np.lexsort((found.earlier, found.later)))
    return found.select(heads(found.earlier, found.later))


@memoized
def _loaded_cells(shared: CommandSet) -> tuple[list[int], list[int], Mask]:
    """For each command, the cells that it loads, all but those that it uses otherwise, and whether it matters."""
    loads, uses = [0] * len(shared.commands), [0] * len(shared.commands)
    loading = shared.mask(is_load).tolist()
    for index, access in shared.own_accesses:
        (loads if loading[index] else uses)[index] |= shared.cells.of[access]
    loaded = reduce(or_, loads, 0)
    matters = [bool(loaded & (ours | theirs)) for ours, theirs in zip(loads, uses, strict=True)]
    return loads, [~cells for cells in uses], np.array(matters, bool)


def _loads_meet(path: Path) -> bool:
    """A quick test for what ptoas leaves open: two loads of one cell with no other use between them."""
    loads, spares, matters = _loaded_cells(path.shared)
    unused = 0  # the cells whose last use was a load
    for index in path.shared_steps(matters):
        if unused & loads[index]:
            return True
        unused = unused & spares[index] | loads[index]
    return False


@memoized
def _races(analysis: PathAnalysis, arch: str, strict: bool) -> PipeHazards:
    target = TARGETS[arch]
    is_proved = analysis.shortened and not len(_races(analysis.shortened, arch, strict).later)
    if is_proved or (is_left_to_ptoas(analysis.path) and not _loads_meet(analysis.path)):
        none = np.zeros(0, np.int64)
        return PipeHazards(none, none, none, none > 0)
    found = hazards(analysis, target, strict)
    return unordered(analysis, analysis.order, found, target, strict) if len(found.later) else found


def _race(record: TraceRecord, found: PipeHazards, row: int, target: Target, strict: bool) -> PipeRace:
    path, earlier, later = record.analysis.path, int(found.earlier[row]), int(found.later[row])
    a, b = min(clashes(path[earlier], path[later]), key=lambda pair: (not pair[0].writes, pair[1].writes))
    first, second = local_side(record, earlier, a, target), local_side(record, later, b, target)
    cause, fix = on_one_core(first, second)
    return PipeRace(
        kind="race",
        severity="warning" if found.loads[row] and not strict else "error",
        places=(second.location, first.location),
        accesses=(second.fact, first.fact),
        cause=cause,
        fix=fix,
        between_loads=bool(found.loads[row]),
    )


def pipe_races(happens_before: HappensBefore, records: Ints, strict: bool) -> Iterator[PipeRace]:
    """For cores that all took one path."""
    table = happens_before.table
    analysis = table.records[records[0]].analysis
    found = _races(analysis, table.target.name, strict)
    if not len(found.later):
        return
    cores = happens_before.still_unordered(
        records, Edges(found.source, found.earlier, analysis.holds(found.later), found.later)
    )
    racing = np.flatnonzero(cores.any(axis=0))
    found, cores = found.select(racing), cores[:, racing]
    for rows in by_sites(analysis.path, found.earlier, found.later):
        row = rows[0]
        record, count = table.records[records[cores[:, row].argmax()]], int(cores[:, rows].sum())
        yield _race(record, found, row, table.target, strict).replace(count=count)


def lacks_sync(analysis: PathAnalysis) -> bool:
    return not any(
        step.auto_sync or (isinstance(step, PIPE_SYNC) and not step.internal) for step in analysis.path.commands
    )


def unsynchronized(races: list[PipeRace]) -> NoPipeSync:
    first, count = races[0], sum(race.count for race in races)
    return NoPipeSync(kind="race", places=first.places, accesses=first.accesses, races=tuple(races), count=count)
