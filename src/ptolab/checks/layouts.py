"""Reads that get their bytes from a write which meant them otherwise: at another pitch, or as another tile."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ptolab.checks.facts import local_side
from ptolab.findings import AccessFact, Problem
from ptolab.findings.layouts import InvariantOverwritten, PitchMismatch, PoppedTileOverwritten
from ptolab.ordering.arrays import Ints, among, ints
from ptolab.ordering.command_set import CommandSet
from ptolab.ordering.memo import memoized
from ptolab.ordering.path import Path
from ptolab.ordering.path_analysis import PathAnalysis, TraceRecord
from ptolab.ordering.vector_clocks import keyed
from ptolab.target import Target
from ptolab.trace import Command, LocalAccess
from ptolab.trace import commands as c
from ptolab.trace.footprint import first_common_byte
from ptolab.trace.storage import PRIVATE
from ptolab.trace.tiles import Axis, Layout
from ptolab.traits import Trait

_PACKED_SPACES = ("left", "right", "acc", "mx_scale", "vec")


class TileUse(NamedTuple):
    command: Command
    access: LocalAccess


class WriteToRead(NamedTuple):
    """A read, and the last write before it that spans its first byte, and where they first pair up."""

    read: TileUse
    write: TileUse
    read_at: int
    write_at: int


KindOf = Callable[[TileUse], Hashable]  # a kind of None takes no part


class _Meeting(NamedTuple):
    """The reads that start at one byte, and the writes that span it, by the index of their command."""

    readers: dict[int, TileUse]
    writers: dict[int, TileUse]


def _meetings(commands: Sequence[Command], space: str, kind: KindOf) -> Iterator[_Meeting]:
    """Those in one buffer whose reads and writes are not all of one kind."""
    reads: dict[int, dict[int, TileUse]] = {}
    writes: list[tuple[int, TileUse]] = []
    for index, command in enumerate(commands):
        for access in command.local:
            if access.space == space and access.owner is None:
                use = TileUse(command, access)
                if access.writes:
                    writes.append((index, use))
                if access.reads and kind(use) is not None:
                    reads.setdefault(access.tile.start, {})[index] = use
    for byte, readers in reads.items():
        writers = {index: use for index, use in writes if use.access.tile.start <= byte < use.access.tile.end}
        if writers and len({kind(use) for use in (*readers.values(), *writers.values())} - {None}) > 1:
            yield _Meeting(readers, writers)


def _flows(path: Path, members: Ints, meetings: Iterable[_Meeting], kind: KindOf) -> Iterator[WriteToRead]:
    """The flows whose read and write are of different kinds. `members` has the meetings' index for each command."""
    steps = members[path.command_index]
    for readers, writers in meetings:
        reads_at, writes_at = (path.positions_of(among(members, ints(uses))) for uses in (readers, writers))
        last = writes_at.searchsorted(reads_at) - 1
        reads_at, writes_at = reads_at[last >= 0], writes_at[last[last >= 0]]
        for first in np.unique(keyed(steps[reads_at], steps[writes_at]), return_index=True)[1]:
            read, write = readers[int(steps[reads_at[first]])], writers[int(steps[writes_at[first]])]
            differ = kind(write) not in (None, kind(read))
            if differ and first_common_byte(read.access.footprint, write.access.footprint) is not None:
                yield WriteToRead(read, write, int(reads_at[first]), int(writes_at[first]))


def _own_flows(path: Path, space: str, kind: KindOf) -> Iterator[WriteToRead]:
    return _flows(path, np.arange(len(path.commands)), _meetings(path.commands, space, kind), kind)


def _facts(record: TraceRecord, flow: WriteToRead, target: Target) -> tuple[AccessFact, AccessFact]:
    return (
        local_side(record, flow.read_at, flow.read.access, target).fact,
        local_side(record, flow.write_at, flow.write.access, target).fact,
    )


# Pitches of boxes


def _pitch(layout: Layout, by_rows: bool) -> int:
    """In columns if the boxes are stored by rows, and else in rows."""
    major, minor = (layout.rows, layout.cols) if by_rows else (layout.cols, layout.rows)
    return major.outer // minor.outer * minor.box


def _pitches_clash(read: TileUse, write: TileUse) -> bool:
    """A pitch matters only to an access that goes beyond the first line of boxes."""
    ours, theirs = read.access.tile, write.access.tile
    boxes = [(tile.layout.rows[:2], tile.layout.cols[:2]) for tile in (ours, theirs)]
    strides = [(tile.layout.rows.outer, tile.layout.cols.outer) for tile in (ours, theirs)]
    changed = [axis for axis in (0, 1) if strides[0][axis] != strides[1][axis]]
    if boxes[0] != boxes[1] or len(changed) != 1:
        return False
    (axis,) = changed
    box = boxes[0][axis][0]
    return all(tile.rect[axis] + tile.shape[axis] > box for tile in (ours, theirs))


def _boxing(use: TileUse) -> tuple[Axis, Axis] | None:
    layout = use.access.tile.layout
    return None if layout.plain else (layout.rows, layout.cols)


def _may_clash(meeting: _Meeting) -> bool:
    reads, writes = ({use.access.tile: use for use in uses.values()}.values() for uses in meeting)
    return any(_pitches_clash(read, write) for read in reads for write in writes)


@memoized
def _pitch_meetings(shared: CommandSet) -> list[_Meeting]:
    layouts = {id(access.tile.layout): access.tile.layout for _, access in shared.own_accesses}.values()
    boxings = {(layout.space, layout.rows, layout.cols) for layout in layouts if not layout.plain}
    mixed = [space for space in _PACKED_SPACES if sum(boxing[0] == space for boxing in boxings) > 1]
    return [meeting for space in mixed for meeting in _meetings(shared.commands, space, _boxing) if _may_clash(meeting)]


@memoized
def _pitch_flows(analysis: PathAnalysis) -> list[WriteToRead]:
    path = analysis.path
    if not (meetings := _pitch_meetings(path.shared)):
        return []
    flows = _flows(path, path.members, meetings, _boxing)
    return [flow for flow in flows if _pitches_clash(flow.read, flow.write)]


def pitch_faults(record: TraceRecord, target: Target) -> Iterator[Problem]:
    """A misread factor is a warning, since the rows or columns of the product that it spoils may go unused."""
    for flow in _pitch_flows(record.analysis):
        read, write = _facts(record, flow, target)
        ours, theirs = flow.read.access.tile.layout, flow.write.access.tile.layout
        by_rows = ours.rows.outer != theirs.rows.outer
        yield PitchMismatch(
            kind="invalid",
            severity="error" if ours.space in ("acc", "vec") else "warning",
            places=(read.step.location, write.step.location),
            accesses=(read, write),
            by_rows=by_rows,
            read_pitch=_pitch(ours, by_rows),
            write_pitch=_pitch(theirs, by_rows),
            moved_out=isinstance(flow.read.command, c.Move),
        )


# Fifos


def _fills_popped_tile(command: Command) -> bool:
    return isinstance(command, c.Load | c.SlotArrival) and command.internal and Trait.POP in command.traits


def _popped(commands: Sequence[Command]) -> dict[str, str]:
    """The buffer of each tile that is popped, by name."""
    return {access.name: access.space for pop in commands if _fills_popped_tile(pop) for access in pop.local}


@memoized
def _pops_overlap(shared: CommandSet) -> bool:
    """A quick test: whether a pop fills bytes that are read under the name of another popped tile."""
    popped, cells = _popped(shared.commands), shared.cells.of
    filled: defaultdict[str, int] = defaultdict(int)
    read: defaultdict[str, int] = defaultdict(int)
    for index, access in shared.own_accesses:
        if access.name in popped:
            filled[access.name] |= cells[access] if _fills_popped_tile(shared.commands[index]) else 0
            read[access.name] |= cells[access] if access.reads else 0
    return any(filled[name] & read[other] for name in filled for other in read if name != other)


@memoized
def _overwritten_pops(analysis: PathAnalysis) -> list[WriteToRead]:
    path = analysis.path
    if not (path.mask(_fills_popped_tile).any() and _pops_overlap(path.shared)):
        return []
    popped = _popped(path.commands)

    def popped_name(use: TileUse) -> str | None:
        return use.access.name if use.access.name in popped else None

    flows = (flow for space in sorted(set(popped.values())) for flow in _own_flows(path, space, popped_name))
    return [flow for flow in flows if _fills_popped_tile(flow.write.command)]


def overwritten_pops(record: TraceRecord, target: Target) -> Iterator[Problem]:
    for flow in _overwritten_pops(record.analysis):
        read, pop = _facts(record, flow, target)
        yield PoppedTileOverwritten(
            kind="invalid", places=(read.step.location, pop.step.location), accesses=(read, pop)
        )


# Tiles that outlive a loop


def _is_own_value(uses: Sequence[TileUse], name: str) -> bool:
    """Whether a tile goes to global memory under its own name, and so is more than a way to write another."""
    return any(use.access.name == name and isinstance(use.command, c.Store) for use in uses)


def _loaded_outside_loops(commands: Sequence[Command]) -> set[str]:
    loads = (command for command in commands if isinstance(command, c.Load) and not command.loops)
    return {access.name for load in loads for access in load.local if access.tile.start < PRIVATE}


@memoized
def _loops_write_on_loads(shared: CommandSet) -> bool:
    """A quick test: whether loops both write some bytes, and read them as a tile that is loaded outside loops."""
    loaded, read, written = _loaded_outside_loops(shared.commands), 0, 0
    for index, access in shared.own_accesses if loaded else ():
        if shared.commands[index].loops:
            read |= shared.cells.of[access] if access.reads and access.name in loaded else 0
            written |= shared.cells.of[access] if access.writes else 0
    return bool(read & written)


@memoized
def _overwritten_invariants(analysis: PathAnalysis) -> list[WriteToRead]:
    """Compilers give one value several names at one address, so only the clearest case is taken for a fault.

    A tile is loaded before a loop, and only read in it. A result of the loop, which is not computed in place from that
    tile and is stored, lies on it, and the next iteration reads the tile again.
    """
    path = analysis.path
    if not _loops_write_on_loads(path.shared):
        return []
    uses = [TileUse(command, access) for command in path.commands if command.loops for access in command.local]
    written = {use.access.name for use in uses if use.access.writes}
    invariant = (_loaded_outside_loops(path.commands) - written) & {use.access.name for use in uses}
    if not invariant:
        return []

    def name(use: TileUse) -> str | None:
        is_invariant = use.access.name in invariant
        return use.access.name if use.command.loops and is_invariant != use.access.writes else None

    return [
        flow
        for flow in _own_flows(path, "vec", name)
        if flow.read.access.name in invariant
        and all(access.name != flow.read.access.name for access in flow.write.command.local)
        and flow.read_at > flow.write_at > path.firsts[path.command_index[flow.read_at]]
        and _is_own_value(uses, flow.write.access.name)
    ]


def overwritten_invariants(record: TraceRecord, target: Target) -> Iterator[Problem]:
    for flow in _overwritten_invariants(record.analysis):
        read, write = _facts(record, flow, target)
        places = read.step.location, write.step.location
        yield InvariantOverwritten(kind="invalid", severity="warning", places=places, accesses=(read, write))
