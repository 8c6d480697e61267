"""Pops that look for their data elsewhere in the slot than the push has put it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ptolab.checks.facts import local_side
from ptolab.findings import AccessFact, Problem
from ptolab.findings.layouts import PopPitchMismatch, PopRowsOverlap
from ptolab.ordering.access_table import AccessTable
from ptolab.ordering.arrays import Ints, distinct
from ptolab.ordering.memo import memoized
from ptolab.ordering.path_analysis import PathAnalysis, TraceRecord
from ptolab.target import EVENT_IDS, Target
from ptolab.trace import CUBE, Command
from ptolab.trace import commands as c
from ptolab.traits import Trait


def _slot_pitch(command: Command) -> int:
    """The bytes between the rows of a slot, or between its lines of boxes; 0 if the command moves at most one."""
    if command.gm:
        return command.gm[0].pattern.strides[0]
    if not isinstance(command, c.Move | c.SlotArrival) or not command.local:
        return 0
    tile = command.destinations[0].tile if isinstance(command, c.Move) else command.local[0].tile
    by_rows = tile.layout.rows.outer >= tile.layout.cols.outer
    axis = tile.layout.rows if by_rows else tile.layout.cols
    return axis.outer if tile.shape[0 if by_rows else 1] > axis.box else 0


def _is_push(command: Command) -> bool:
    return command.internal and Trait.PUSH in command.traits


def _is_pop(command: Command) -> bool:
    return command.internal and Trait.POP in command.traits


@memoized
def _handovers(analysis: PathAnalysis, pushing: bool) -> dict[int, tuple[Ints, Ints]]:
    """By event id: where each push or pop moves its data, and at what pitch. The event stands next to that step."""
    path, kind = analysis.path, c.Send if pushing else c.Receive
    own = path.marked(_is_push if pushing else _is_pop)
    events, data = own[path.are(kind, own)], own[path.are(c.Work, own)]
    ids = path.field(c.EventCommand, lambda event: event.id, events)
    events, ids = events[ids < EVENT_IDS], ids[ids < EVENT_IDS]  # A5's cube core repeats each event for lane 1
    if not len(data):
        return {}
    following = data.searchsorted(events)
    steps = data[np.clip(following - 1 if pushing else following, 0, len(data) - 1)]
    pitches = np.where(abs(steps - events) <= 2, path.column(_slot_pitch, steps), 0)
    return {int(id): (steps[ids == id], pitches[ids == id]) for id in distinct(ids)}


class _End(NamedTuple):
    """The pushes or the pops of one core on one fifo, in order."""

    record: TraceRecord
    positions: Ints
    pitches: Ints

    def fact(self, index: int, target: Target) -> AccessFact:
        position = int(self.positions[index])
        return local_side(self.record, position, self.record.analysis.path[position].local[0], target).fact

    def rows(self, count: int) -> Ints:
        return self.record.analysis.path.column(
            lambda step: step.gm[0].shape[0] if step.gm else 0, self.positions[:count]
        )

    def addresses(self, count: int, table: AccessTable) -> Ints:
        """Meaningless for a step with no global access."""
        last_slots = self.record.analysis.path.slots(self.positions[:count] + 1) - 1
        addresses: Ints = table.addresses[self.record.offset + last_slots]
        return addresses


def _ends(record: TraceRecord, pushing: bool) -> dict[int, _End]:
    return {id: _End(record, *steps) for id, steps in _handovers(record.analysis, pushing).items()}


def pop_faults(block: Sequence[TraceRecord], table: AccessTable) -> Iterator[Problem]:
    """The n-th pop of a fifo gets the n-th push, and both use one event id for it.

    These are warnings: PyPTO's own tests do this, and can pass because all their values are equal.
    """
    cubes = [record for record in block if record.core.slot == CUBE]
    lanes = sorted((record for record in block if record.core.slot != CUBE), key=lambda record: record.core.slot)
    for cube in cubes:
        for producer, consumer in [*((cube, lane) for lane in lanes), *((lane, cube) for lane in lanes)]:
            pops = _ends(consumer, pushing=False)
            for id, pushes in _ends(producer, pushing=True).items():
                if id in pops:
                    yield from _other_pitch(pushes, pops[id], table.target)
        for id, pushes in _ends(cube, pushing=True).items():
            halves = [half for lane in lanes if (half := _ends(lane, pushing=False).get(id))]
            if len(halves) == 2:
                yield from _other_rows(pushes, halves[0], halves[1], table)


def _other_pitch(pushes: _End, pops: _End, target: Target) -> Iterator[Problem]:
    count = min(len(pops.pitches), len(pushes.pitches))
    ours, theirs = pops.pitches[:count], pushes.pitches[:count]
    for first in np.flatnonzero((ours != theirs) & (ours > 0) & (theirs > 0))[:1]:
        pop, push = pops.fact(first, target), pushes.fact(first, target)
        yield PopPitchMismatch(
            kind="invalid",
            severity="warning",
            places=(pop.step.location, push.step.location),
            accesses=(pop, push),
            pop_pitch=int(ours[first]),
            push_pitch=int(theirs[first]),
        )


def _other_rows(pushes: _End, first: _End, second: _End, table: AccessTable) -> Iterator[Problem]:
    """Lane 1 works out where its rows start from their own number. If it has fewer than lane 0, they may overlap."""
    count = min(len(end.positions) for end in (pushes, first, second))
    above, own, pitch = first.rows(count), second.rows(count), pushes.pitches[:count]
    uneven = (own > 0) & (own < above) & (pitch > 0)
    if not uneven.any():
        return
    start = (second.addresses(count, table) - first.addresses(count, table)) // np.maximum(pitch, 1)
    for index in np.flatnonzero(uneven & (start > 0) & (start < above))[:1]:
        pop, push = second.fact(index, table.target), pushes.fact(index, table.target)
        yield PopRowsOverlap(
            kind="invalid",
            severity="warning",
            places=(pop.step.location, push.step.location),
            accesses=(pop, push),
            start=int(start[index]),
            above=int(above[index]),
        )
