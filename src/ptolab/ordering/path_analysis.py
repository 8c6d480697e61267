"""All that is worked out once for a path, and the record that is kept of each core that took it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from enum import IntEnum
from functools import cached_property, wraps
from math import gcd
from typing import Any, NamedTuple, TypeVar, TypeVarTuple

import numpy as np

from ptolab.ordering.arrays import Ints, Mask, ints
from ptolab.ordering.edges import ISSUE, flags, held, local_edges
from ptolab.ordering.path import Path
from ptolab.ordering.vector_clocks import NEVER, CoreOrder
from ptolab.target import Pipe
from ptolab.trace import Access, Box, Command, CoreId, Signal, Site, Task, Trace
from ptolab.trace import commands as c
from ptolab.trace.records import Resumption
from ptolab.traits import Trait

MEMO_STEPS = 1 << 19  # how many steps' worth of paths a program keeps between runs
PATH_COST = 200  # what keeping a path costs besides its steps, in steps
_ATOMIC_KINDS = "add", "max", "min", "set"  # by their first three letters
Keys = TypeVarTuple("Keys")
Result = TypeVar("Result")


class Field(IntEnum):
    """The columns of `AccessBoxes.fields`."""

    START = 0
    EXTENT = 1  # from its first byte to its last
    LENGTH = 2  # of one run
    PITCH = 3  # what all its strides are a multiple of; 0 if it is one run
    WRITES = 4
    ATOMIC = 5  # 0, or a number that it shares with the updates that give the same result in either order
    CACHED = 6
    ROOT = 7  # 0 unless ptoas orders it; 1 if its pointer is not known; else a number for that pointer
    BEGINS = 8  # the thread that holds its start
    ENDS = 9  # the thread on which it ends
    OWN = 10  # it lies in the core's own buffers
    SIGNAL = 11  # 1 for a notify that adds, 2 for one that sets
    COPY = 12  # the plain store of a transfer from global memory to global memory
    BYPASSES_L2 = 13


class AccessBox(NamedTuple):
    """One box of one access of memory that other cores can reach."""

    command: Command
    access: Access
    box: Box


class AccessBoxes(NamedTuple):
    """The distinct boxes of a path, and a row for each time that one of them is accessed."""

    boxes: list[AccessBox]
    fields: Ints
    box_index: Ints
    position: Ints
    done: Ints  # the position by which it has ended on its thread
    slot: Ints  # its index in `Trace.addresses`


def _atomic_kind(command: Command, access: Access) -> int:
    """Notifies that set count as one kind, since a wait only asks which of them it may have seen."""
    if isinstance(command, c.Notify):
        return _ATOMIC_KINDS.index("add" if command.adds else "set") + 1
    if not access.atomic:
        return 0
    return _ATOMIC_KINDS.index(command.combine[:3] if isinstance(command, c.Indexed | c.Store) else "add") + 1


def _is_plain_copy(command: Command) -> bool:
    if not (isinstance(command, c.Copy | c.AsyncCopy) and Trait.POINT_TO_POINT in command.traits):
        return False
    source, dest = command.transfer.sources[0].pattern, command.transfer.dests[0].pattern
    return (source.shape, source.strides) == (dest.shape, dest.strides)


def _fields(access_box: AccessBox, roots: dict[str, int]) -> tuple[int, ...]:
    command, access, box = access_box
    is_work = isinstance(command, c.Work)
    pipe = ISSUE if isinstance(command, c.AsyncCopy) else command.pipe
    return (
        box.start,
        box.end - box.start,
        box.length,
        gcd(*(stride for _, stride in box.dims)) if box.dims else 0,
        access.writes,
        _atomic_kind(command, access),
        access.cached and is_work,
        roots.setdefault(access.root, len(roots) + 1) if command.auto_sync and is_work else 0,
        ISSUE if pipe == Pipe.S else pipe,
        ISSUE if pipe == Pipe.S and not access.writes else pipe,  # the scalar unit waits for what it loads
        access.owner is None and access.space != "gm",
        2 - command.adds if isinstance(command, c.Notify) else 0,
        access.writes and not access.atomic and _is_plain_copy(command),
        isinstance(command, c.Load) and command.bypasses_l2,
    )


class PathAnalysis:
    """A path, with its order and its accesses to shared memory."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.facts: dict[object, Any] = {}  # results that depend on nothing but the path
        self.remote = [access for command in path.commands for access in command.local if access.owner is not None]

    @cached_property
    def order(self) -> CoreOrder:
        return CoreOrder(local_edges(self.path))

    @cached_property
    def shortened(self) -> PathAnalysis | None:
        """The analysis of the shortened path, if it can stand for the whole.

        It can if each flag is awaited before it is set again. Further rounds then only add edges, so a conflict that is
        ordered in the shortened path is ordered in every round.
        """
        short, repeat = self.path.shortened, self.path.summary
        if not (short and repeat):
            return None
        for flag in flags(short):
            sets, waits = (np.diff(positions.searchsorted([repeat.start, repeat.cut])) for positions in flag)
            if not flag.alternates or sets != waits:
                return None
        return PathAnalysis(short)

    def precedes(self, source: Ints, upto: Ints, thread: Ints, position: Ints) -> Mask:
        """Like `order.precedes`, but it asks the short form first."""
        repeat = self.path.summary
        if not (self.shortened and repeat):
            return self.order.precedes(source, upto, thread, position)
        shift = repeat.shift(position)
        moved = np.where(upto < repeat.start, upto, np.maximum(upto - shift, repeat.start))
        result = self.shortened.order.precedes(source, moved, thread, position - shift)
        if not result.all():
            result[~result] = self.order.precedes(*(column[~result] for column in (source, upto, thread, position)))
        return result

    @cached_property
    def threads(self) -> list[int]:
        return sorted({ISSUE, *(int(command.pipe) for command in self.path.commands)})

    @cached_property
    def slots(self) -> Ints:
        """The position of the step that each entry of `Trace.addresses` belongs to."""
        return self.path.global_accesses()[0]

    @cached_property
    def gm(self) -> AccessBoxes:
        """Its accesses to global memory. Polls are left out, since a poll is meant to race with a write."""
        accesses = (c.Work, c.Notify, c.AsyncCopy)
        return self.access_boxes(
            [command.gm if isinstance(command, accesses) else () for command in self.path.commands]
        )

    def access_boxes(self, accesses: Sequence[Sequence[Access]]) -> AccessBoxes:
        """`accesses` lists some of the accesses of each command."""
        path = self.path
        kinds, operands = [], []
        for command, of_step in zip(path.commands, accesses, strict=True):
            for operand, access in enumerate(of_step):
                kinds += [AccessBox(command, access, box) for box in access.footprint]
                operands += [operand] * len(access.footprint)
        position, kind = path.spread(ints(sum(len(access.footprint) for access in of_step) for of_step in accesses))
        roots = {"": 1}
        fields = np.array([_fields(access_box, roots) for access_box in kinds], np.int64).reshape(-1, len(Field))
        slot = np.arange(len(position))
        if [access for _, access, _ in kinds] != [access for command in path.commands for access in command.gm]:
            slot = np.searchsorted(self.slots, position) + ints(operands)[kind]
        done = position = position.astype(np.int32)
        if path.has(c.AsyncCopy):
            awaits = np.append(path.of(c.AwaitCopies), NEVER)
            is_async = path.column(lambda command: isinstance(command, c.AsyncCopy), position) == 1
            done = np.where(is_async, awaits[np.searchsorted(awaits, position)], position)
        return AccessBoxes(kinds, fields, kind.astype(np.int32), position, done, slot.astype(np.int32))

    def holds(self, positions: Ints) -> Ints:
        """The threads that hold these steps."""
        return held(self.path.pipes(positions))


def per_path(function: Callable[[PathAnalysis, *Keys], Result]) -> Callable[[PathAnalysis, *Keys], Result]:
    """Keeps a function's results with the path, and so for later runs."""

    @wraps(function)
    def kept(analysis: PathAnalysis, *keys: *Keys) -> Result:
        key = function, *keys
        if key not in analysis.facts:
            analysis.facts[key] = function(analysis, *keys)
        result: Result = analysis.facts[key]
        return result

    return kept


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


class PathCache:
    """Finds the path of a trace, among those of this run and of the program's earlier runs."""

    def __init__(self, memo: dict[Any, Any]) -> None:
        self._memo = memo
        self._seen: dict[tuple[int, tuple[int, ...]], PathAnalysis] = {}

    def of(self, trace: Trace) -> PathAnalysis:
        if not trace.whole:
            # What stands behind a wait that never ended did not run, and so cannot race.
            path = Path(trace.table, trace.steps)
            return PathAnalysis(Path(trace.table, trace.steps[: min(_stuck(trace, path), default=len(path)) + 1]))
        if len(trace.steps) > MEMO_STEPS // 4:
            return PathAnalysis(Path(trace.table, trace.steps))
        key = id(trace.table), tuple(trace.steps)
        analysis = self._seen.get(key)
        if analysis is None:
            analysis = self._seen[key] = self._recall(key, trace)
        return analysis

    def _recall(self, key: tuple[int, tuple[int, ...]], trace: Trace) -> PathAnalysis:
        """Runs on other threads share the memo. The worst that they can do to each other is to repeat some work."""
        memo = self._memo
        kept: tuple[PathAnalysis, object] | None = memo.get(key)
        if kept is None:
            cost = len(trace.steps) + PATH_COST
            if memo.get("cost", 0) + cost > MEMO_STEPS:
                memo.clear()
            memo["cost"] = memo.get("cost", 0) + cost
            kept = memo[key] = (
                PathAnalysis(Path(trace.table, trace.steps)),
                trace.table,
            )  # the table's id must stay taken
        return kept[0]
