"""From positions in the traces to the facts that problems are made of."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

import numpy as np

from ptolab.diagnostics import Location
from ptolab.findings import AccessFact, StepFact
from ptolab.ordering.access_table import AccessTable, Rows
from ptolab.ordering.arrays import Ints, grouped, ints
from ptolab.ordering.memo import memoized
from ptolab.ordering.path import Path
from ptolab.ordering.path_analysis import TraceRecord
from ptolab.target import Target
from ptolab.trace import BUFFER_BITS, Access, Box, BufferInfo, Command, Site, Trace
from ptolab.trace import commands as c
from ptolab.trace.faults import core_fact
from ptolab.trace.footprint import span
from ptolab.trace.storage import PRIVATE

_NOWHERE = BufferInfo("unmapped memory", 0, 0, 0, True)


@memoized
def _loop_marks(path: Path, loop: Site) -> tuple[Ints, Ints, Ints]:
    """Which of the path's loop starts are this loop's, their positions, and those of its trips."""
    starts = path.of(c.LoopStart)
    own = np.flatnonzero(path.column(lambda command: command.site is loop, starts))
    return own, starts[own], path.where(lambda command: isinstance(command, c.Iteration) and command.site is loop)


def _iteration(path: Path, bounds: Sequence[tuple[int, int]], loop: Site, position: int) -> tuple[str, int] | None:
    """The loop's variable, and its value at this position."""
    own, starts, trips = _loop_marks(path, loop)
    last = int(starts.searchsorted(position)) - 1
    if last < 0:
        return None
    start = int(starts[last])
    trip = int(trips.searchsorted(position) - trips.searchsorted(start)) - 1
    first, stride = bounds[own[last]]
    return path.command(start, c.LoopStart).index, first + trip * stride


def step_fact(record: TraceRecord, position: int) -> StepFact:
    return step_in_path(record.analysis.path, record, position)


def step_in_path(path: Path, record: TraceRecord | Trace, position: int) -> StepFact:
    command = path[position]
    return StepFact(
        op=command.site.name,
        location=command.site.location,
        core=core_fact(record.task, record.core),
        pipe=None if isinstance(command, c.AsyncCopy) else command.pipe,
        position=int(position),
        iterations=tuple(filter(None, (_iteration(path, record.loops, loop, position) for loop in command.loops))),
        internal=command.internal,
    )


class Side(NamedTuple):
    """One side of a conflict."""

    record: TraceRecord
    position: int
    access: Access
    fact: AccessFact

    @property
    def command(self) -> Command:
        return self.record.analysis.path[self.position]

    @property
    def location(self) -> Location:
        """Of the whole command, as sync cannot go inside a vector scope."""
        return self.command.site.location


def _side(
    record: TraceRecord,
    position: int,
    access: Access,
    space: str,
    buffer: str,
    bounds: tuple[int, int],
    runs: tuple[int, int] | None = None,
) -> Side:
    step = step_fact(record, position)
    fact = AccessFact(
        step=step.replace(op=access.site.name, location=access.site.location) if access.site else step,
        effect="add" if access.atomic else "scratch" if access.scratch else "write" if access.writes else "read",
        operand=access.name,
        space=space,
        buffer=buffer,
        start=bounds[0],
        end=bounds[1],
        runs=runs,
        owner=access.owner,
    )
    return Side(record, position, access, fact)


def local_side(record: TraceRecord, position: int, access: Access, target: Target) -> Side:
    space = target.spaces[access.space].label if access.space in target.spaces else access.space
    start, end = span(access.footprint)
    if start < PRIVATE:
        return _side(record, position, access, space, "", (start, end))
    return _side(record, position, access, space, access.name, (start % PRIVATE, start % PRIVATE + end - start))


def side_of(table: AccessTable, rows: Rows, row: int) -> Side:
    record, position = table.records[rows.record[row]], int(rows.position[row])
    _, access, box = table.boxes[rows.box_index[row]]
    if rows.slot[row] < 0:
        return local_side(record, position, access, table.target)
    return _global_side(table, record, position, access, box, int(rows.slot[row]), int(rows.start[row]))


def global_side(table: AccessTable, record: TraceRecord, position: int, access: Access) -> Side:
    """For an access that need not have a row in the table."""
    path = record.analysis.path
    slot = int(path.slots(ints([position]))[0]) + path[position].gm.index(access)
    box, address = access.footprint[0], table.resolve(table.addresses[[record.offset + slot]])
    return _global_side(table, record, position, access, box, slot, int(address[0]) + box.start)


def _global_side(
    table: AccessTable, record: TraceRecord, position: int, access: Access, box: Box, slot: int, start: int
) -> Side:
    buffer = table.buffers.get(int(table.addresses[record.offset + slot]) >> BUFFER_BITS, _NOWHERE)
    start -= buffer.origin
    runs = (prod(count for count, _ in box.dims), box.length) if box.dims else None
    return _side(record, position, access, "gm", buffer.name, (max(start, 0), start + box.end - box.start), runs)


def by_sites(path: Path, *positions: Ints) -> list[Ints]:
    """Groups tuples of positions by their ops. Gives the indices in each group."""
    key = np.zeros(len(positions[0]), np.int64)
    for column in positions:
        key = key * len(path.commands) + path.sites(column)
    return sorted((rows for _, rows in grouped(key)), key=lambda rows: int(rows[0]))
