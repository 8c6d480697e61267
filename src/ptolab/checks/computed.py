"""Which bytes of a buffer a run may have stored the result of arithmetic in.

Any other byte holds a constant, or a copy of an input. A NaN or an infinity there was made by no op, so it needs no
second run to explain it.
"""

from __future__ import annotations

from collections.abc import Collection

import numpy as np

from ptolab.ordering.access_boxes import Field
from ptolab.ordering.access_table import AccessTable
from ptolab.ordering.arrays import Ints, Mask, distinct
from ptolab.ordering.path import Path
from ptolab.trace import BUFFER_BITS, Command, LocalAccess
from ptolab.trace import commands as c
from ptolab.trace.records import selecting
from ptolab.traits import Dataflow


def _data(command: Command) -> list[LocalAccess]:
    """The tiles whose values it reads, other than masks and indices."""
    selectors = selecting(command)
    return [access for access in command.local if access.reads and access not in selectors]


def _only_copies(command: Command) -> bool:
    """Whether each element that it writes is a constant, or one that it has read."""
    types = {access.tile.dtype for access in _data(command)}
    types |= {access.tile.dtype for access in command.local if access.writes and not access.scratch}
    if len(types | {access.pattern.dtype for access in command.gm}) > 1 or any(a.atomic for a in command.gm):
        return False
    if isinstance(command, c.Move | c.Store):
        return not command.epilogue.converts
    if isinstance(command, c.Compute):
        flows = [access.dataflow for access in _data(command)]
        is_moved = flows == [Dataflow.OVERLAY] or set(flows) <= {Dataflow.ROUTE, Dataflow.TRANSPOSE}
        return is_moved and not any(isinstance(argument, c.Runtime) for argument in command.arguments.values())
    return isinstance(command, c.Load)


def _computed_steps(path: Path, loads_results: Collection[int]) -> Mask:
    """The steps that may write results of arithmetic. `loads_results` are the commands that may load such results."""
    cells, effects = path.shared.cells.of, []
    for index, command in enumerate(path.commands):
        reads = writes = scratch = 0
        for access in _data(command):
            reads |= cells[access]
        for access in command.local:
            writes |= cells[access] if access.writes else 0
            scratch |= cells[access] if access.scratch else 0
        effects.append((index in loads_results or not _only_copies(command), reads, writes, scratch))
    computed, found = -1, []  # whatever a core starts with counts as computed
    for computes, reads, writes, scratch in map(effects.__getitem__, path.command_index.tolist()):
        found.append(computes or bool(computed & reads))
        computed = computed | writes if found[-1] else computed & ~writes | scratch
    return np.array(found, bool)


def _loading_from(table: AccessTable, path: Path, records: Ints, written: Mask) -> set[int]:
    """The commands of a path by which any of these records loads from a written buffer."""
    loads = path.of(c.Load)
    loads = loads[path.address_counts[path.command_index[loads]] > 0]
    addresses = table.resolve(table.addresses[table.offset[records, None] + path.slots(loads)])
    return set(path.command_index[loads[written[addresses >> BUFFER_BITS].any(axis=0)]].tolist())


def computed_bytes(table: AccessTable, number: int) -> Mask:
    """For each byte of a buffer. It errs towards True."""
    buffer = table.buffers[number]
    if any(analysis.remote for analysis in table.analyses):
        return np.ones(buffer.size, bool)
    rows = table.rows.select(table.flag(Field.WRITES, table.rows))
    written = np.zeros(table.first_local, bool)
    written[rows.start >> BUFFER_BITS] = True
    start = rows.start - buffer.origin
    end = start + table.field(Field.EXTENT, rows)
    rows, computed = rows.select((start < buffer.size) & (end > 0)), np.zeros(buffer.size, bool)
    for analysis, own in table.by_path(rows.record):
        loads_results = _loading_from(table, analysis.path, distinct(rows.record[own]), written)
        own = own[_computed_steps(analysis.path, loads_results)[rows.position[own]]]
        for index, offset in zip(rows.box_index[own].tolist(), (rows.start[own] - buffer.origin).tolist(), strict=True):
            box = table.boxes[index].box._replace(start=offset)
            if box.start < 0 or box.end > buffer.size:  # it goes through another buffer that overlaps this one
                return np.ones(buffer.size, bool)
            box.mark(computed)
    return computed
