"""Reads that get their bytes from a write which meant them otherwise: at another pitch, or as another popped tile."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ptolab.checks.facts import local_side
from ptolab.findings import AccessFact, Problem
from ptolab.findings.layouts import PitchMismatch, PoppedTileOverwritten
from ptolab.ordering.path import Path
from ptolab.ordering.path_analysis import PathAnalysis, TraceRecord, per_path
from ptolab.target import Target
from ptolab.trace import Command, LocalAccess
from ptolab.trace import commands as c
from ptolab.trace.footprint import first_common_byte
from ptolab.trace.tiles import Layout
from ptolab.traits import Trait

_PACKED_SPACES = ("left", "right", "acc", "mx_scale", "vec")


class Use(NamedTuple):
    command: Command
    access: LocalAccess


class Flow(NamedTuple):
    """A read, and the last write before it that overlaps it, with the first positions at which they pair up."""

    read: Use
    write: Use
    read_at: int
    write_at: int


def _overlap(first: LocalAccess, second: LocalAccess) -> bool:
    return first.tile.start < second.tile.end and second.tile.start < first.tile.end


def _flows(path: Path, space: str, wanted: Callable[[Use], bool], clash: Callable[[Use, Use], bool]) -> Iterator[Flow]:
    """The flows in one buffer whose read and write are both `wanted`, and `clash`."""
    uses = [Use(command, access) for command in path.commands for access in command.local if access.space == space]
    uses = [use for use in uses if use.access.owner is None]
    writes = [use for use in uses if use.access.writes]
    suspects = [use for use in writes if wanted(use)]
    for read in (use for use in uses if suspects and use.access.reads and wanted(use)):
        clashing = [write for write in suspects if _overlap(read.access, write.access) and clash(read, write)]
        clashing = [w for w in clashing if first_common_byte(read.access.footprint, w.access.footprint) is not None]
        if not clashing:
            continue
        reads_at = path.where({read.command}.__contains__)
        writes_at = path.where({write.command for write in writes if _overlap(read.access, write.access)}.__contains__)
        last = writes_at.searchsorted(reads_at) - 1
        reads_at, writes_at = reads_at[last >= 0], writes_at[last[last >= 0]]
        by_command = {write.command: write for write in clashing}
        for first in np.unique(path.command_index[writes_at], return_index=True)[1]:
            if write := by_command.get(path[writes_at[first]]):
                yield Flow(read, write, int(reads_at[first]), int(writes_at[first]))


def _facts(record: TraceRecord, flow: Flow, target: Target) -> tuple[AccessFact, AccessFact]:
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


@per_path
def _pitch_flows(analysis: PathAnalysis) -> list[Flow]:
    layouts = {access.tile.layout for command in analysis.path.commands for access in command.local}
    kinds = {(layout.space, layout.rows, layout.cols) for layout in layouts if not layout.plain}
    mixed = [space for space in _PACKED_SPACES if sum(kind[0] == space for kind in kinds) > 1]
    return [
        flow
        for space in mixed
        for flow in _flows(analysis.path, space, lambda use: not use.access.tile.layout.plain, _pitches_clash)
    ]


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


@per_path
def _overwritten_pops(analysis: PathAnalysis) -> list[Flow]:
    popped = {access.name: access.space for pop in analysis.path.commands if _is_pop(pop) for access in pop.local}
    if len(popped) < 2:
        return []
    return [
        flow
        for space in sorted(set(popped.values()))
        for flow in _flows(
            analysis.path,
            space,
            lambda use: use.access.name in popped,
            lambda read, write: _is_pop(write.command) and read.access.name != write.access.name,
        )
    ]


def overwritten_pops(record: TraceRecord, target: Target) -> Iterator[Problem]:
    for flow in _overwritten_pops(record.analysis):
        read, pop = _facts(record, flow, target)
        yield PoppedTileOverwritten(
            kind="invalid", places=(read.step.location, pop.step.location), accesses=(read, pop)
        )
