"""Runs vector blocks that took one path side by side. A tile is then an array with one more axis, for the block."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from ptolab import numerics
from ptolab.engine.deferred.addresses import BlockAddresses
from ptolab.engine.deferred.liveness import CELL
from ptolab.engine.deferred.path import Blocks, Issues, operands_at
from ptolab.engine.deferred.plans import LockstepPlan
from ptolab.engine.deferred.schedule import Action, Held, OneByOne, Pair, Spill, Spoil, TilePlace
from ptolab.engine.fast import FastEngine
from ptolab.engine.memory import GlobalMemory
from ptolab.engine.reference import Call, Listener
from ptolab.numerics.operands import copy
from ptolab.numerics.plan import Array, Step, spoiling
from ptolab.trace import LocalAccess, Trace
from ptolab.trace import commands as c
from ptolab.trace.access import AccessShape
from ptolab.trace.records import selecting
from ptolab.trace.storage import PRIVATE, LocalStorage, arena_of


class BlockEngine(FastEngine):
    """Performs, for one of the blocks, the commands that they cannot do together."""

    def __init__(self, storage: LocalStorage, arenas: Mapping[int, slice], row: Array) -> None:
        super().__init__(storage)
        self._parts = {arena: row[part] for arena, part in arenas.items()}

    def bytes_of(self, space: str, address: int) -> tuple[Array, int]:
        arena = arena_of(address)
        return self._parts[arena], arena * PRIVATE


class _Batch:
    """The blocks that are running, and how far they are. Bound actions refer to this, and not to what holds them."""

    blocks: Blocks
    addresses: BlockAddresses
    listener_of: Callable[[Trace], Listener]
    calls: Sequence[Mapping[int, Call]]
    issues: Issues
    coming: Iterator[int]  # the issues with operands that are still to come

    def one_by_one(self) -> None:
        issue = next(self.coming)
        number, entry, place = self.issues.numbers[issue], self.issues.entries[issue], self.issues.places[issue]
        for calls, (trace, scalars) in zip(self.calls, self.blocks.each(), strict=True):
            calls[number](*operands_at(entry, place, trace.addresses, scalars))

    def load(self, pattern: AccessShape, target: Array) -> None:
        entry: Any = self.issues.entries[next(self.coming)]
        self.addresses.load(entry, pattern, target)

    def store(self, pattern: AccessShape, source: Array) -> None:
        entry: Any = self.issues.entries[next(self.coming)]
        self.addresses.store(entry, pattern, source)

    def select(self, command: c.Compute, arguments: Mapping[str, Any], selectors: Sequence[Array], step: Step) -> None:
        """An op with indices. They go in each block's trace, and are usually the same for all."""
        traces = self.blocks.traces
        values = tuple(stack[0].tobytes() for stack in selectors)
        are_equal = all(stack.tobytes() == first * len(traces) for stack, first in zip(selectors, values, strict=True))
        for index, trace in enumerate(traces):
            if not are_equal:
                values = tuple(stack[index].tobytes() for stack in selectors)
            trace.selectors.setdefault(command, []).append(values)
        try:
            step()
        except numerics.OperandError:
            for index, trace in enumerate(traces):
                own = {name: given[index] if np.ndim(given) else given for name, given in arguments.items()}
                try:
                    numerics.lookup(command.function)(**own)()
                except numerics.OperandError as fault:
                    self.listener_of(trace).failed(command, fault)


class Lockstep:
    """A plan's actions, bound to a workspace for so many blocks. Raises `OperandError` if an op cannot be bound."""

    def __init__(self, plan: LockstepPlan, count: int, workspace: Array) -> None:
        self._plan = plan
        self._workspace = workspace
        self.rows = workspace[-count * plan.pitch :].reshape(count, plan.pitch)
        self._batch = _Batch()
        self._steps = [self._bind(action) for action in plan.schedule.actions]

    def run(
        self,
        blocks: Blocks,
        memory: GlobalMemory,
        listener_of: Callable[[Trace], Listener],
        calls: Sequence[Mapping[int, Call]],
        ends: Sequence[int],
    ) -> Iterator[None]:
        """It pauses as `WorkPath.replay` does. `calls` are each block's on a `BlockEngine`, if the plan has any."""
        batch, steps, liveness, schedule = self._batch, self._steps, self._plan.liveness, self._plan.schedule
        batch.blocks, batch.listener_of, batch.calls = blocks, listener_of, calls
        batch.issues, batch.coming = liveness.path.issues, iter(schedule.with_operands)
        batch.addresses = BlockAddresses(blocks.addresses, memory)
        for first, end in liveness.read_before_written:
            self.rows[:, first * CELL : end * CELL] = memory.fill
        for turn, (start, end) in enumerate(pairwise([0, *ends, len(batch.issues.numbers)])):
            if turn:
                yield
            for index in schedule.order[schedule.firsts[start] : schedule.firsts[end]]:
                steps[index]()
        vars(batch).clear()

    def _view(self, place: TilePlace, shape: Pair | None = None) -> Array:
        """Each block's tile, or its first rows and columns."""
        tile, home, offset, strides = place
        count, pitch = self.rows.shape
        data = self.rows
        if home:
            data, offset = self._workspace, offset + count * self._plan.homes[home]
            pitch = 0 if home.is_shared else home.size
        return np.ndarray((count, *(shape or tile.shape)), tile.dtype, data, offset, (pitch, *strides))

    def _kept(self, held: Held) -> Array:
        return self._source(TilePlace(held.tile, held, 0, held.strides), held)

    def _source(self, source: TilePlace, result: Held) -> Array:
        """A source is cut to one row, column or block where the result is."""
        extents = zip(source.tile.shape, result.tile.shape, result.shape, strict=True)
        rows, cols = (1 if kept < whole else own for own, whole, kept in extents)
        return self._view(source, (rows, cols))[: 1 if result.is_shared else None]

    def _bind(self, action: Action) -> Step:
        match action:
            case Spill(source, dest):
                return copy(self._view(source), self._view(dest))
            case Spoil(held):
                return spoiling(self._kept(held))
            case OneByOne():
                return self._batch.one_by_one
        command = self._plan.liveness.commands[action.number]
        if action.result is None:
            return partial(self._batch.store, command.gm[0].pattern, self._view(action.sources[0]))
        result = self._kept(action.result)
        if isinstance(command, c.Load):
            return partial(self._batch.load, command.gm[0].pattern, result)
        sources = {source.tile: self._source(source, action.result) for source in action.sources}
        if isinstance(command, c.Move):
            return copy(sources[command.src], result)
        assert isinstance(command, c.Compute)
        arguments = {
            name: result if name == "dst" else sources[given.tile] if isinstance(given, LocalAccess) else given
            for name, given in command.arguments.items()
            if name != "spoiled"
        }
        step = numerics.lookup(command.function)(**arguments)
        selectors = [sources[access.tile] for access in selecting(command)]
        return partial(self._batch.select, command, arguments, selectors, step) if selectors else step
