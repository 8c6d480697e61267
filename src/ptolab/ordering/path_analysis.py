"""All that is worked out once for a path, and the record that is kept of each core that took it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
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
from ptolab.traits import Trait

MEMO_STEPS = 1 << 19  # how many steps' worth of paths a program keeps between runs
PATH_COST = 200  # what keeping a path costs besides its steps, in steps
Keys = TypeVarTuple("Keys")
Result = TypeVar("Result")


class Field(IntEnum):
    """The columns of `AccessBoxes.fields`."""

    START = 0
    EXTENT = 1  # from its first byte to its last
    LENGTH = 2  # of one run
    PITCH = 3  # what all its strides are a multiple of; 0 if it is one run
    WRITES = 4
    ATOMIC = 5
    CACHED = 6
    ROOT = 7  # 0 unless the assembler orders it; 1 if its pointer is not known; else a number for that pointer
    BEGINS = 8  # the chain that holds its start
    ENDS = 9  # the chain on which it ends
    OWN = 10  # it lies in the core's own buffers
    SIGNAL = 11  # 1 for a notify that adds, 2 for one that sets
    COPY = 12  # the plain store of a transfer from global memory to global memory


class AccessBox(NamedTuple):
    """One box of one touch of memory that other cores can reach."""

    step: Command
    touch: Access
    box: Box


class AccessBoxes(NamedTuple):
    """The distinct pieces of a path, and a row for each time that one of them is accessed."""

    kinds: list[AccessBox]
    fields: Ints
    kind: Ints
    position: Ints
    done: Ints  # the position by which it has ended on its chain
    slot: Ints  # its index in `Trace.addresses`


def _fields(piece: AccessBox, roots: dict[str, int]) -> tuple[int, ...]:
    step, touch, box = piece
    is_work = isinstance(step, c.Work)
    pipe = ISSUE if isinstance(step, c.AsyncCopy) else step.pipe
    return (
        box.start,
        box.end - box.start,
        box.length,
        gcd(*(stride for _, stride in box.dims)) if box.dims else 0,
        touch.writes,
        touch.atomic or isinstance(step, c.Notify),
        touch.cached and is_work,
        roots.setdefault(touch.root, len(roots) + 1) if step.auto_sync and is_work else 0,
        ISSUE if pipe == Pipe.S else pipe,
        ISSUE if pipe == Pipe.S and not touch.writes else pipe,  # the scalar unit waits for what it loads
        touch.owner is None and touch.space != "gm",
        2 - step.adds if isinstance(step, c.Notify) else 0,
        touch.writes and not touch.atomic and Trait.POINT_TO_POINT in step.traits,
    )


class PathAnalysis:
    """A path, with its order and its accesses to shared memory."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.facts: dict[object, Any] = {}  # results that depend on nothing but the path
        self.remote = [touch for step in path.commands for touch in step.local if touch.owner is not None]

    @cached_property
    def order(self) -> CoreOrder:
        return CoreOrder(local_edges(self.path))

    @cached_property
    def short(self) -> PathAnalysis | None:
        """Its short form, if more rounds only add to the order in that: each flag is awaited before it is set again.

        Then a conflict that is ordered in the short form is ordered in all the rounds that this stands for.
        """
        short, repeat = self.path.short, self.path.repeat
        if not (short and repeat):
            return None
        for flag in flags(short):
            sets, waits = (np.diff(positions.searchsorted([repeat.start, repeat.cut])) for positions in flag)
            if not flag.alternates or sets != waits:
                return None
        return PathAnalysis(short)

    def precedes(self, source: Ints, upto: Ints, chain: Ints, position: Ints) -> Mask:
        """Like `order.precedes`, but it asks the short form first."""
        repeat = self.path.repeat
        if not (self.short and repeat):
            return self.order.precedes(source, upto, chain, position)
        shift = repeat.shift(position)
        moved = np.where(upto < repeat.start, upto, np.maximum(upto - shift, repeat.start))
        result = self.short.order.precedes(source, moved, chain, position - shift)
        if not result.all():
            result[~result] = self.order.precedes(*(column[~result] for column in (source, upto, chain, position)))
        return result

    @cached_property
    def chains(self) -> list[int]:
        return sorted({ISSUE, *(int(step.pipe) for step in self.path.commands)})

    @cached_property
    def slots(self) -> Ints:
        """The position of the step that each entry of `Trace.addresses` belongs to."""
        return self.path.spread(ints(len(step.gm) for step in self.path.commands))[0]

    @cached_property
    def gm(self) -> AccessBoxes:
        """Its accesses to global memory. A poll is none: it is meant to meet a write."""
        accesses = (c.Work, c.Notify, c.AsyncCopy)
        return self.pieces([step.gm if isinstance(step, accesses) else () for step in self.path.commands])

    def pieces(self, touches: Sequence[Sequence[Access]]) -> AccessBoxes:
        """`touches` lists some of the touches of each kind of step."""
        path = self.path
        kinds, operands = [], []
        for step, of_step in zip(path.commands, touches, strict=True):
            for operand, touch in enumerate(of_step):
                kinds += [AccessBox(step, touch, box) for box in touch.footprint]
                operands += [operand] * len(touch.footprint)
        position, kind = path.spread(ints(sum(len(touch.footprint) for touch in of_step) for of_step in touches))
        roots = {"": 1}
        fields = np.array([_fields(piece, roots) for piece in kinds], np.int64).reshape(-1, len(Field))
        slot = np.arange(len(position))
        if [touch for _, touch, _ in kinds] != [touch for step in path.commands for touch in step.gm]:
            slot = np.searchsorted(self.slots, position) + ints(operands)[kind]
        done = position = position.astype(np.int32)
        if path.has(c.AsyncCopy):
            awaits = np.append(path.of(c.AwaitCopies), NEVER)
            is_async = path.column(lambda step: isinstance(step, c.AsyncCopy), position) == 1
            done = np.where(is_async, awaits[np.searchsorted(awaits, position)], position)
        return AccessBoxes(kinds, fields, kind.astype(np.int32), position, done, slot.astype(np.int32))

    def holds(self, positions: Ints) -> Ints:
        """The chains that hold these steps."""
        return held(self.path.pipes(positions))


def per_path(function: Callable[[PathAnalysis, *Keys], Result]) -> Callable[[PathAnalysis, *Keys], Result]:
    """Keeps a function's results with the route, and so for later runs."""

    @wraps(function)
    def kept(route: PathAnalysis, *keys: *Keys) -> Result:
        key = function, *keys
        if key not in route.facts:
            route.facts[key] = function(route, *keys)
        result: Result = route.facts[key]
        return result

    return kept


class CoreTrace(NamedTuple):
    """What is kept of a trace. Its addresses start at `offset` in the run's log."""

    task: Task
    core: CoreId
    function: Site
    route: PathAnalysis
    offset: int
    whole: bool
    began: int
    loops: Sequence[tuple[int, int]]
    links: dict[int, Sequence[tuple[Trace, int]]]
    received: dict[int, int]
    signals: Sequence[Signal]
    indexed: dict[int, Sequence[int]]
    duplicate_stores: set[int]


def _stuck(trace: Trace, path: Path) -> Iterator[int]:
    """The waits of a trace that never ended."""
    for sets, waits in flags(path):
        yield from waits[len(sets) :][:1].tolist()
    yield from (at for at in path.of(c.Receive).tolist() if at not in trace.links)
    answered = {signal.position for signal in trace.signals}
    yield from (at for at in path.of(c.Poll).tolist() if at not in answered)


class PathCache:
    """Finds the route of a trace, among those of this run and of the program's earlier runs."""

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
        route = self._seen.get(key)
        if route is None:
            route = self._seen[key] = self._recall(key, trace)
        return route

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
