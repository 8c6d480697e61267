"""Runs vector blocks that took one path side by side. A tile is then an array with one more axis, for the block."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from ptolab import numerics
from ptolab.engine.deferred.path import Blocks, IssuedWork
from ptolab.engine.deferred.schedule import CELL, Action, OneByOne, PathLayout, Spoil, Spread, Stacked, Stored
from ptolab.engine.fast import FastEngine
from ptolab.engine.memory import GlobalMemory
from ptolab.engine.reference import Call
from ptolab.numerics.operands import copy
from ptolab.numerics.plan import Array, Step, spoiling
from ptolab.trace import BUFFER_BITS, LocalAccess
from ptolab.trace import commands as c
from ptolab.trace.records import selecting
from ptolab.trace.storage import PRIVATE, LocalStorage, arena_of
from ptolab.trace.tiles import TileSlice

Perform = Callable[[IssuedWork], object]

_LARGE_TILE = 4096  # bytes; larger tiles are copied block by block, since indexing by an array makes a second copy


class BlockEngine(FastEngine):
    """Performs, for one of the blocks, the commands that they cannot do together."""

    def __init__(self, storage: LocalStorage, layout: PathLayout, row: Array) -> None:
        super().__init__(storage)
        self._layout = layout
        self._row = row

    def bytes_of(self, space: str, address: int) -> tuple[Array, int]:
        arena = arena_of(address)
        return self._row[self._layout.arenas[arena]], arena * PRIVATE


class Lockstep:
    """`rows` are the bytes of UB, one row for each block. `calls` are each block's commands, on a `BlockEngine`."""

    _blocks: Blocks
    _columns: Array  # a row for each entry of `Trace.addresses`
    _in_one_buffer: list[bool]  # for each entry

    def __init__(
        self,
        layout: PathLayout,
        steps: Sequence[tuple[Action, IssuedWork]],
        rows: Array,
        memory: GlobalMemory,
        calls: Sequence[Mapping[int, Call]],
    ) -> None:
        self._layout = layout
        self._rows = rows
        self._memory = memory
        self._calls = calls
        bound = {action: self._bind(action) for action in {action for action, _ in steps}}
        self._program = [(bound[action], issue) for action, issue in steps]

    def run(self, blocks: Blocks) -> None:
        self._blocks, self._columns = blocks, np.ascontiguousarray(blocks.addresses.T)
        numbers = self._columns >> BUFFER_BITS
        self._in_one_buffer = (numbers == numbers[:, :1]).all(axis=1).tolist()
        for first, end in self._layout.read_before_written:
            self._rows[:, first * CELL : end * CELL] = self._memory.fill
        for perform, issue in self._program:
            perform(issue)
        del self._blocks, self._columns

    def _view(self, tile: TileSlice, shape: tuple[int, int], stored: tuple[int, int] | None = None) -> Array:
        """The first rows and columns of each block's tile. Where only one is `stored`, it is repeated."""
        steps = zip(stored or shape, (tile.layout.rows.outer, tile.layout.cols.outer), strict=True)
        strides = self._rows.strides[0], *(step if count > 1 else 0 for count, step in steps)
        start = tile.start - self._layout.origin(tile)
        return np.ndarray((len(self._rows), *shape), tile.dtype, self._rows, start, strides)

    def _bind(self, action: Action) -> Perform:
        match action:
            case Spread((tile, shape)):
                return _always(copy(self._view(tile, shape), self._view(tile, tile.shape)))
            case Spoil(tile):
                return _always(spoiling(self._view(tile, (1, 1))))
            case OneByOne():
                return self._one_by_one
        command = self._layout.commands[action.number]
        if isinstance(command, c.Store):
            ((tile, stored),) = action.sources
            return self._bind_store(command, self._view(tile, tile.shape, stored))
        assert action.result
        result = self._view(*action.result)
        if isinstance(command, c.Load):
            return self._bind_load(command, result)
        sources = {source.tile: self._source(source, action.result) for source in action.sources}
        if isinstance(command, c.Move):
            return _always(copy(sources[command.src], result))
        assert isinstance(command, c.Compute)
        return self._bind_compute(command, action, sources, result)

    def _source(self, source: Stored, result: Stored) -> Array:
        """A source is cut to one row or column where the result is."""
        extents = zip(source.tile.shape, result.tile.shape, result.shape, strict=True)
        rows, cols = (1 if stored < whole else own for own, whole, stored in extents)
        return self._view(source.tile, (rows, cols), source.shape)

    def _one_by_one(self, issue: IssuedWork) -> None:
        for calls, (trace, scalars) in zip(self._calls, self._blocks.each(), strict=True):
            calls[issue.number](*issue.operands(trace.addresses, scalars))

    def _bind_compute(
        self, command: c.Compute, action: Stacked, sources: Mapping[TileSlice, Array], result: Array
    ) -> Perform:
        arguments: dict[str, Any] = {
            name: result if name == "dst" else sources[given.tile] if isinstance(given, LocalAccess) else given
            for name, given in command.arguments.items()
            if name != "spoiled"
        }
        step = numerics.lookup(command.function)(**arguments)
        selectors = [sources[access.tile] for access in selecting(command)]
        return partial(self._select, command, selectors, step) if selectors else _always(step)

    def _select(self, command: c.Compute, selectors: Sequence[Array], step: Step, issue: IssuedWork) -> None:
        """An op with indices. They go in each block's trace, and are usually the same for all."""
        stacks = [stack.tobytes() for stack in selectors]
        try:
            step()
        except numerics.OperandError:
            self._one_by_one(issue)
            return
        traces = self._blocks.traces
        sizes = [stack[0].nbytes for stack in selectors]
        values = tuple(stack[:size] for stack, size in zip(stacks, sizes, strict=True))
        are_equal = all(stack == first * len(traces) for stack, first in zip(stacks, values, strict=True))
        for index, trace in enumerate(traces):
            if not are_equal:
                values = tuple(stack[index].tobytes() for stack in selectors)
            trace.selectors.setdefault(command, []).append(values)

    def _bind_load(self, command: c.Load, target: Array) -> Perform:
        memory, pattern, rows = self._memory, command.gm[0].pattern, target.shape[1]
        parts = list(target) if target[0].nbytes >= _LARGE_TILE else None

        def load(issue: IssuedWork) -> None:
            assert issue.entry is not None
            addresses = self._columns[issue.entry]
            if parts or not self._in_one_buffer[issue.entry]:
                for part, address in zip(parts or target, addresses.tolist(), strict=True):
                    part[...] = memory.view(address, pattern)[:rows]
            else:
                entries, offsets = memory.entries(pattern, addresses)
                target[...] = entries[offsets, :rows]

        return load

    def _bind_store(self, command: c.Store, source: Array) -> Perform:
        memory, pattern = self._memory, command.gm[0].pattern
        parts = list(source) if source[0].nbytes >= _LARGE_TILE else None

        def store(issue: IssuedWork) -> None:
            assert issue.entry is not None
            addresses = self._columns[issue.entry]
            if parts or not self._in_one_buffer[issue.entry]:
                for part, address in zip(parts or source, addresses.tolist(), strict=True):
                    memory.view(address, pattern, write=True)[...] = part
            else:
                entries, offsets = memory.entries(pattern, addresses, write=True)
                entries[offsets] = source

        return store


def _always(step: Step) -> Perform:
    return lambda issue: step()
