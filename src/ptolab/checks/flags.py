"""Misuse of one core's flags and buffer ids, and work that a task leaves running."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ptolab.checks.facts import by_sites, step_fact
from ptolab.findings import Problem
from ptolab.findings.fixes import AddBarrier, AwaitCopy
from ptolab.findings.problem import Fix
from ptolab.findings.races import LeftRunning
from ptolab.findings.sync import BufferIdFault, BufferIdMisused, FlagLeftSet, FlagSetTwice
from ptolab.ordering.arrays import Ints, grouped, ints
from ptolab.ordering.async_copies import copy_ends
from ptolab.ordering.edges import ISSUE, Edges, FlagUses, buffer_ids, flags
from ptolab.ordering.happens_before import HappensBefore
from ptolab.ordering.memo import memoized
from ptolab.ordering.path_analysis import PathAnalysis, TraceRecord
from ptolab.ordering.vector_clocks import NEVER
from ptolab.target import Pipe
from ptolab.trace import Command
from ptolab.trace import commands as c


def _double_sets(record: TraceRecord, flag: FlagUses) -> Iterator[Problem]:
    path = record.analysis.path
    taken = np.searchsorted(flag.waits, flag.sets)
    again = np.flatnonzero((taken[1:] == taken[:-1]) & (taken[1:] <= np.arange(len(taken) - 1)))
    if not len(again):
        return
    for rows in by_sites(path, flag.sets[again], flag.sets[again + 1]):
        first, second = (step_fact(record, position) for position in flag.sets[again[rows[0]] :][:2])
        yield FlagSetTwice(
            kind="flag-misuse",
            places=(second.location, first.location),
            flag=path.command(first.position, c.SetFlag).flag,
            first=first,
            second=second,
            count=len(rows),
        )


def _left_set(record: TraceRecord, flag: FlagUses) -> Iterator[Problem]:
    if record.whole and len(flag.sets) > len(flag.waits):
        first, last = step_fact(record, flag.sets[0]), step_fact(record, flag.sets[-1])
        yield FlagLeftSet(
            kind="flag-misuse",
            places=(last.location, first.location),
            flag=record.analysis.path.command(last.position, c.SetFlag).flag,
            first=first,
            last=last,
            sets=len(flag.sets),
            waits=len(flag.waits),
        )


def _brackets(record: TraceRecord, positions: Ints) -> Iterator[Problem]:
    """Reports only the first fault of an id: after it, nothing tells which release belongs to which acquire."""
    path = record.analysis.path
    releases = path.are(c.Release, positions)
    pipes = path.pipes(positions)
    wrong = releases != np.arange(len(positions)) % 2
    wrong[1::2] |= pipes[1::2] != pipes[:-1:2]
    index = int(np.argmax(wrong))
    fault: BufferIdFault
    if wrong[index] and index % 2 == 0:
        fault, involved = "not-held", [index]
    elif wrong[index]:
        fault, involved = "other-pipe" if releases[index] else "held", [index, index - 1]
    elif record.whole and len(positions) % 2:
        fault, involved = "kept", [-1]
    else:
        return
    steps = tuple((step_fact(record, positions[index]), bool(releases[index])) for index in involved)
    places, id = tuple(step.location for step, _ in steps), path.command(positions[0], c.LockCommand).id
    yield BufferIdMisused(kind="flag-misuse", places=places, id=id, fault=fault, steps=steps)


@memoized
def _flags(analysis: PathAnalysis) -> list[FlagUses]:
    """The flags that are worth a look. There are none if the shortened path can stand for the whole."""
    return [] if analysis.shortened else [flag for flag in flags(analysis.path) if not flag.alternates]


def flag_faults(record: TraceRecord) -> Iterator[Problem]:
    for flag in _flags(record.analysis):
        yield from _double_sets(record, flag)
        yield from _left_set(record, flag)
    for positions in buffer_ids(record.analysis.path):
        yield from _brackets(record, positions)


def _drains(command: Command) -> bool:
    return isinstance(command, c.Barrier) and command.pipe is Pipe.ALL


def _is_queued_work(command: Command) -> bool:
    return isinstance(command, c.Work) and command.pipe is not Pipe.S


@memoized
def _unfinished(analysis: PathAnalysis) -> Ints:
    """The last work of each pipe, where the core's own sync does not put it before the function's end."""
    path = analysis.path
    drained = path.marked(_drains).max(initial=-1)
    if drained == len(path) - 1:
        return np.zeros(0, np.int64)
    work = path.marked(_is_queued_work)
    work = work[work > drained]
    last = ints(work[rows[-1]] for _, rows in grouped(path.pipes(work)))
    return last[~analysis.precedes(*_to_the_end(analysis, last))] if len(last) else last


def _to_the_end(analysis: PathAnalysis, work: Ints) -> Edges:
    return Edges(analysis.path.pipes(work), work, np.full(len(work), ISSUE), np.full(len(work), NEVER))


def _left_running(record: TraceRecord, position: int, fix: Fix, count: int) -> LeftRunning:
    step = step_fact(record, position)
    return LeftRunning(kind="race", places=(step.location,), step=step, fix=fix, count=count)


def in_flight(happens_before: HappensBefore, records: Ints) -> Iterator[Problem]:
    """A task is done when its scalar unit returns. Only the end of a plain launch drains the pipes."""
    record = happens_before.table.records[records[0]]
    if not (record.task.managed and record.whole):
        return
    analysis = record.analysis
    if len(work := _unfinished(analysis)):
        cores = happens_before.still_unordered(records, _to_the_end(analysis, work))
        for row in np.flatnonzero(cores.any(axis=0))[np.argsort(work[cores.any(axis=0)])[-1:]]:
            late = happens_before.table.records[records[cores[:, row].argmax()]]
            fix = AddBarrier(pipe=Pipe.ALL, before=None)
            yield _left_running(late, int(work[row]), fix, int(cores[:, row].sum()))
    if analysis.path.has(c.AsyncCopy):
        for copy in analysis.path.of(c.AsyncCopy)[copy_ends(analysis.path) == NEVER][-1:].tolist():
            yield _left_running(record, copy, AwaitCopy(before=None), len(records))
