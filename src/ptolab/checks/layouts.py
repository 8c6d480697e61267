"""Reads that get their bytes from a write which meant them otherwise: at another pitch, or as another tile."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ptolab.checks.facts import local_side
from ptolab.findings import AccessFact, Problem
from ptolab.findings.layouts import InvariantOverwritten, PitchMismatch, PoppedTileOverwritten
from ptolab.ordering.memo import memoized
from ptolab.ordering.path import Path
from ptolab.ordering.path_analysis import PathAnalysis, TraceRecord
from ptolab.target import Target
from ptolab.trace import Command, LocalAccess
from ptolab.trace import commands as c
from ptolab.trace.footprint import first_common_byte
from ptolab.trace.storage import PRIVATE
from ptolab.trace.tiles import Axis, Layout
from ptolab.traits import Trait

_PACKED_SPACES = ("left", "right", "acc", "mx_scale", "vec")


class Use(NamedTuple):
    command: Command
    access: LocalAccess


class WriteToRead(NamedTuple):
    """A read, and the last write before it that spans its first byte, and where they first pair up."""

    read: Use
    write: Use
    read_at: int
    write_at: int


def _flows(path: Path, space: str, kind: Callable[[Use], Hashable]) -> Iterator[WriteToRead]:
    """The flows in one buffer whose read and write are of different kinds. A kind of None takes no part."""
    reads: dict[int, dict[Command, Use]] = {}  # by their first byte
    writes: list[Use] = []
    for use in (Use(command, access) for command in path.commands for access in command.local):
        if use.access.space == space and use.access.owner is None:
            if use.access.writes:
                writes.append(use)
            if use.access.reads and kind(use) is not None:
                reads.setdefault(use.access.tile.start, {})[use.command] = use
    for byte, readers in reads.items():
        writers = {use.command: use for use in writes if use.access.tile.start <= byte < use.access.tile.end}
        if not writers or len({kind(use) for use in (*readers.values(), *writers.values())} - {None}) < 2:
            continue
        reads_at, writes_at = path.where(readers.__contains__), path.where(writers.__contains__)
        last = writes_at.searchsorted(reads_at) - 1
        reads_at, writes_at = reads_at[last >= 0], writes_at[last[last >= 0]]
        pairs = path.command_index[reads_at].astype(np.int64) * len(path.commands) + path.command_index[writes_at]
        for first in np.unique(pairs, return_index=True)[1]:
            read, write = readers[path[reads_at[first]]], writers[path[writes_at[first]]]
            differ = kind(write) not in (None, kind(read))
            if differ and first_common_byte(read.access.footprint, write.access.footprint) is not None:
                yield WriteToRead(read, write, int(reads_at[first]), int(writes_at[first]))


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


def _pitches_clash(read: Use, write: Use) -> bool:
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


def _boxing(use: Use) -> tuple[Axis, Axis] | None:
    layout = use.access.tile.layout
    return None if layout.plain else (layout.rows, layout.cols)


@memoized
def _pitch_flows(analysis: PathAnalysis) -> list[WriteToRead]:
    layouts = (access.tile.layout for command in analysis.path.commands for access in command.local)
    boxings = {(layout.space, layout.rows, layout.cols) for layout in layouts if not layout.plain}
    mixed = [space for space in _PACKED_SPACES if sum(boxing[0] == space for boxing in boxings) > 1]
    flows = (flow for space in mixed for flow in _flows(analysis.path, space, _boxing))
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


def _is_pop(command: Command) -> bool:
    return isinstance(command, c.Load | c.SlotArrival) and command.internal and Trait.POP in command.traits


@memoized
def _overwritten_pops(analysis: PathAnalysis) -> list[WriteToRead]:
    popped = {access.name: access.space for pop in analysis.path.commands if _is_pop(pop) for access in pop.local}
    if len(popped) < 2:
        return []

    def popped_name(use: Use) -> str | None:
        return use.access.name if use.access.name in popped else None

    flows = (flow for space in sorted(set(popped.values())) for flow in _flows(analysis.path, space, popped_name))
    return [flow for flow in flows if _is_pop(flow.write.command)]


def overwritten_pops(record: TraceRecord, target: Target) -> Iterator[Problem]:
    for flow in _overwritten_pops(record.analysis):
        read, pop = _facts(record, flow, target)
        yield PoppedTileOverwritten(
            kind="invalid", places=(read.step.location, pop.step.location), accesses=(read, pop)
        )


# Tiles that outlive a loop


def _is_own_value(uses: Sequence[Use], name: str) -> bool:
    """Whether a tile goes to global memory under its own name, and so is more than a way to write another."""
    return any(use.access.name == name and isinstance(use.command, c.Store) for use in uses)


@memoized
def _overwritten_invariants(analysis: PathAnalysis) -> list[WriteToRead]:
    """Compilers give one value several names at one address, so only the clearest case is taken for a fault.

    A tile is loaded before a loop, and only read in it. A result of the loop, which is not computed in place from that
    tile and is stored, lies on it, and the next iteration reads the tile again.
    """
    path = analysis.path
    uses = [Use(command, access) for command in path.commands if command.loops for access in command.local]
    written = {use.access.name for use in uses if use.access.writes}
    loads = (command for command in path.commands if isinstance(command, c.Load) and not command.loops)
    invariant = {access.name for load in loads for access in load.local if access.tile.start < PRIVATE} - written
    invariant &= {use.access.name for use in uses}
    if not invariant:
        return []

    def name(use: Use) -> str | None:
        is_invariant = use.access.name in invariant
        return use.access.name if use.command.loops and is_invariant != use.access.writes else None

    return [
        flow
        for flow in _flows(path, "vec", name)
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
