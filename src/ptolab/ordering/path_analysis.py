"""All that is worked out once for a path, and the record that is kept of each core that took it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ptolab.ordering.access_boxes import AccessBoxes, access_boxes, global_accesses
from ptolab.ordering.arrays import Ints, Mask, ints
from ptolab.ordering.auto_sync import edges_across_threads, local_edges
from ptolab.ordering.command_set import CommandSet
from ptolab.ordering.edges import ISSUE, flags, held
from ptolab.ordering.path import Path
from ptolab.ordering.vector_clocks import CoreOrder
from ptolab.target import CoreKind
from ptolab.trace import Command, CoreId, LocalAccess, Signal, Site, Task, Trace
from ptolab.trace import commands as c
from ptolab.trace.records import Resumption

MEMO_STEPS = 1 << 19  # how many steps' worth of paths a program keeps between runs
PATH_COST = 200  # what keeping a path costs besides its steps, in steps
SPARE_COMMANDS = 256  # how many more than twice its own a path may share
PathKey = tuple[int, tuple[int, ...]]  # the id of a table, and the steps


def _reaches_out(command: Command) -> bool:
    return any(access.owner is not None for access in command.local)


class PathAnalysis:
    """A path, with its order and its accesses to shared memory."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.facts: dict[object, Any] = {}  # results that depend on nothing but the path

    @cached_property
    def remote(self) -> list[LocalAccess]:
        """Its accesses to the buffers of other cores."""
        if not self.path.mask(_reaches_out).any():
            return []
        return [access for command in self.path.commands for access in command.local if access.owner is not None]

    @cached_property
    def order(self) -> CoreOrder:
        return CoreOrder(local_edges(self.path))

    @cached_property
    def order_across_threads(self) -> CoreOrder:
        """Like `order` and often much cheaper, but it does not know which steps of one thread wait for each other."""
        edges = edges_across_threads(self.path)
        return self.order if edges is None else CoreOrder(edges)

    def _precedes(self, source: Ints, upto: Ints, thread: Ints, position: Ints) -> Mask:
        order = self.order if (source == thread).any() else self.order_across_threads
        return order.precedes(source, upto, thread, position)

    @cached_property
    def shortened(self) -> PathAnalysis | None:
        """The analysis of the shortened path, if it can stand for the whole.

        It can if each flag is awaited before it is set again. Further rounds then only add edges, so a conflict that is
        ordered in the shortened path is ordered in every round.
        """
        short, summary = self.path.shortened, self.path.summary
        if not (short and summary):
            return None
        for flag in flags(short):
            sets, waits = (np.diff(positions.searchsorted([summary.start, summary.cut])) for positions in flag)
            if not flag.alternates or sets != waits:
                return None
        return PathAnalysis(short)

    def precedes(self, source: Ints, upto: Ints, thread: Ints, position: Ints) -> Mask:
        """Like `order.precedes`, but it asks the shortened path first."""
        summary = self.path.summary
        if not (self.shortened and summary):
            return self._precedes(source, upto, thread, position)
        shift = summary.shift(position)
        moved = np.where(upto < summary.start, upto, np.maximum(upto - shift, summary.start))
        result = self.shortened._precedes(source, moved, thread, position - shift)
        if not result.all():
            result[~result] = self._precedes(*(column[~result] for column in (source, upto, thread, position)))
        return result

    @cached_property
    def threads(self) -> list[int]:
        return [*self.path.busy_pipes, ISSUE]

    @cached_property
    def gm(self) -> AccessBoxes:
        return access_boxes(self.path, global_accesses)

    def holds(self, positions: Ints) -> Ints:
        """The threads that hold these steps."""
        return held(self.path.pipes(positions))


class TraceRecord(NamedTuple):
    """What is kept of a trace. Its addresses start at `offset` in the run's log."""

    task: Task
    core: CoreId
    function: Site
    analysis: PathAnalysis
    offset: int
    whole: bool
    began: int
    loops: Sequence[tuple[int, int]]
    matched_sends: dict[int, Sequence[tuple[Trace, int]]]
    received: dict[int, int]
    signals: Sequence[Signal]
    indexed: dict[int, Sequence[int]]
    equal_stores: Mapping[int, int]
    resumptions: Sequence[Resumption]
    selectors: Mapping[Command, Sequence[tuple[bytes, ...]]]


def _stuck(trace: Trace, path: Path) -> Iterator[int]:
    """The waits of a trace that never ended."""
    for sets, waits in flags(path):
        yield from waits[len(sets) :][:1].tolist()
    yield from (at for at in path.of(c.Receive).tolist() if at not in trace.matched_sends)
    answered = {signal.position for signal in trace.signals}
    yield from (at for at in path.of(c.Poll).tolist() if at not in answered)


def _share_commands(table: Sequence[Command], paths: Sequence[Path]) -> None:
    """Gives paths that have much in common one set of commands. It is never much larger than a path's own."""
    groups: list[tuple[set[int], list[Path]]] = []
    for path in sorted(paths, key=lambda path: -len(path.commands)):
        own = set(path.numbers.tolist())
        if not groups or len(groups[-1][0]) + len(own - groups[-1][0]) > 2 * len(own) + SPARE_COMMANDS:
            groups.append((set(), []))
        groups[-1][0].update(own)
        groups[-1][1].append(path)
    for union, members in groups:
        if len(members) > 1:
            numbers = sorted(union)
            commands, array = CommandSet([table[number] for number in numbers]), ints(numbers)
            for path in members:
                path.share(commands, array)


class PathCache:
    """Finds the path of a trace, among those of this run and of the program's earlier runs."""

    def __init__(self, memo: dict[Any, Any]) -> None:
        self._memo = memo
        self._seen: dict[PathKey, PathAnalysis] = {}
        self._latest: dict[tuple[int, int], tuple[list[int], PathAnalysis]] = {}  # by table and length
        self._new: dict[tuple[int, int, CoreKind], tuple[Sequence[Command], list[PathKey]]] = {}  # by function

    def of(self, trace: Trace) -> PathAnalysis:
        table, steps = trace.table, trace.steps
        if not trace.whole:
            # What stands behind a wait that never ended did not run, and so cannot race.
            path = Path(table, steps)
            return PathAnalysis(Path(table, steps[: min(_stuck(trace, path), default=len(path)) + 1]))
        latest = self._latest.get((id(table), len(steps)))
        if latest is None or not (latest[0] is steps or latest[0] == steps):  # comparing is much quicker than hashing
            analysis = PathAnalysis(Path(table, steps)) if len(steps) > MEMO_STEPS // 4 else self._look_up(trace)
            latest = self._latest[id(table), len(steps)] = steps, analysis
        return latest[1]

    def _look_up(self, trace: Trace) -> PathAnalysis:
        key = id(trace.table), tuple(trace.steps)
        analysis = self._seen.get(key)
        if analysis is None:
            kept: tuple[PathAnalysis, object] | None = self._memo.get(key)
            analysis = self._seen[key] = kept[0] if kept else PathAnalysis(Path(trace.table, trace.steps))
            if not kept:
                function = id(trace.table), id(trace.function), trace.core.kind
                self._new.setdefault(function, (trace.table, []))[1].append(key)
        return analysis

    def close(self) -> None:
        """Call it when the run has ended, and before the paths are analysed.

        Runs on other threads share the memo. The worst that they can do to each other is to repeat some work.
        """
        memo = self._memo
        for table, keys in self._new.values():
            _share_commands(table, [self._seen[key].path for key in keys])
            for key in keys:
                cost = len(key[1]) + PATH_COST
                if memo.get("cost", 0) + cost > MEMO_STEPS:
                    memo.clear()
                memo["cost"] = memo.get("cost", 0) + cost
                memo[key] = self._seen[key], table  # the table's id must stay taken
        self._seen, self._latest, self._new = {}, {}, {}
