"""The marks in one core's buffers, as a machine with few states, which all cores on one path share.

Real kernels compute on padding in every trip of every block. The marks soon repeat, so a step mostly costs one look-up.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from operator import or_
from typing import NamedTuple

import numpy as np

from ptolab.checks.taint.marks import CERTAIN, COPIED, FirstRead, MarkArray, MarkPool, Marks, Step
from ptolab.checks.taint.rules import all_ones_where, bits, result_marks
from ptolab.ordering.cells import LocalCells
from ptolab.ordering.command_set import CommandSet
from ptolab.ordering.memo import memoized
from ptolab.ordering.path_analysis import PathAnalysis
from ptolab.trace import Access, Command, LocalAccess
from ptolab.trace import commands as c


class Effects:
    """The cells that each of some commands reads, defines and spoils. A set of cells is the bits of an integer.

    `foreign` are the writes of other cores into this one's buffers.
    """

    def __init__(self, shared: CommandSet, foreign: tuple[LocalAccess, ...]) -> None:
        self.commands = commands = shared.commands
        self.cells = LocalCells([*(access for _, access in shared.own_accesses), *foreign]) if foreign else shared.cells
        self.cells_of = self.cells.of
        self.reads, self.defines, self.spoils = ([0] * len(commands) for _ in range(3))
        for index, access in shared.own_accesses:
            if access.reads:
                self.reads[index] |= self.cells_of[access]
            if access.scratch:
                self.spoils[index] |= self.cells_of[access]
            elif access.writes and not isinstance(commands[index], c.SlotArrival):
                self.defines[index] |= self.cells_of[access]
        fickle = reduce(or_, self.spoils, 0) & reduce(or_, self.reads, 0)  # may be undefined again after a write
        effects = zip(self.reads, self.defines, self.spoils, strict=True)
        self.is_fickle = np.array(
            [bool((read | defined | spoiled) & fickle) for read, defined, spoiled in effects], bool
        )


@memoized
def effects_of(shared: CommandSet, foreign: tuple[LocalAccess, ...]) -> Effects:
    return Effects(shared, foreign)


@memoized
def read_undefined(analysis: PathAnalysis, foreign: tuple[LocalAccess, ...]) -> int:
    """The cells that a step reads when the core has not written them, or has last used them as scratch.

    Unless a command touches a cell that serves as scratch, only its first step can make a difference.
    """
    path = analysis.path.shortened or analysis.path
    effects = effects_of(path.shared, foreign)
    steps = path.members.take(path.command_index)
    matters = effects.is_fickle.take(steps)
    matters[path.firsts] = True
    reads, defines, spoils = effects.reads, effects.defines, effects.spoils
    found, undefined = 0, -1
    for index in steps[matters].tolist():
        found |= reads[index] & undefined
        undefined = (undefined | spoils[index]) & ~defines[index]
    return found


class Layer(NamedTuple):
    """What is left of one write that put marks or undefined bytes in a buffer, or of the buffer's first contents."""

    cells: int
    write: LocalAccess | None = None
    marks: Marks | None = None  # None for undefined bytes
    spoiler: Command | None = None

    def within(self, cells: int) -> Layer:
        return Layer(self.cells & cells, self.write, self.marks, self.spoiler)


class StepOutcome(NamedTuple):
    state: TaintState
    exports: tuple[tuple[Access, Marks | None], ...] = ()  # what it writes to global memory or to another core
    consumed: tuple[tuple[LocalAccess, Marks], ...] = ()  # marked inputs that go somewhere other than memory


class TaintState:
    def __init__(self, layers: frozenset[Layer]) -> None:
        self.layers = layers
        self.cells = sum(layer.cells for layer in layers)  # no two layers share a cell
        self.outcomes: dict[object, StepOutcome] = {}  # by a command's index, with what else it was given if anything
        self.after: dict[tuple[object, ...], TaintState] = {}  # by a range of a path, and what a last load is given


def _is_consumed(command: Command, access: LocalAccess) -> bool:
    if isinstance(command, c.Indexed):
        return access is command.indices
    if isinstance(command, c.Scope) and command.gm:
        return True
    return not isinstance(command, c.Inspect) and not any(a.writes for a in (*command.local, *command.gm))


class LocalTaint:
    """`undefined` are the cells that the paths read while they are undefined."""

    def __init__(self, effects: Effects, undefined: int, pool: MarkPool) -> None:
        self._undefined = undefined
        self._effects = effects
        self._pool = pool
        self._states: dict[frozenset[Layer], TaintState] = {}
        self._inputs: dict[object, Marks | None] = {}
        self._results: dict[object, Marks | None] = {}
        self.has_sources = bool(undefined)  # marks can arise in the core itself
        self.start = self._state([Layer(undefined)])

    def forget(self) -> None:
        """The states refer to each other, and would otherwise wait for the cycle collector."""
        for state in self._states.values():
            state.outcomes.clear()
            state.after.clear()

    def _state(self, layers: Sequence[Layer]) -> TaintState:
        key = frozenset(layer for layer in layers if layer.cells)
        return self._states.get(key) or self._states.setdefault(key, TaintState(key))

    def _covered(self, state: TaintState, new: Layer) -> TaintState:
        is_kept = new.marks or new.spoiler
        if not (is_kept or state.cells & new.cells):
            return state
        layers = [old.within(~new.cells) if old.cells & new.cells else old for old in state.layers]
        if new.spoiler:
            new = new.within(self._undefined)
        return self._state([*layers, new] if is_kept else layers)

    def written(self, state: TaintState, write: LocalAccess, marks: Marks | None) -> TaintState:
        return self._covered(state, Layer(self._effects.cells_of[write], write, marks))

    def outcome(
        self, state: TaintState, step: Step, index: int, loaded: Marks | None, selectors: Sequence[bytes]
    ) -> StepOutcome:
        """`loaded` are the marks of what the command reads from global memory."""
        command = self._effects.commands[index]
        if isinstance(command, c.SlotArrival):
            return StepOutcome(state)
        inputs: list[tuple[Access, Marks]] = [(command.gm[0], loaded)] if loaded else []
        consumed = []
        if state.cells & self._effects.reads[index]:
            for access in command.local:
                if access.reads and access.owner is None and (marks := self._read(state, step, command, access)):
                    if _is_consumed(command, access):
                        consumed.append((access, marks))
                    else:
                        inputs.append((access, marks))
        for access in command.local:
            if access.scratch and access.owner is None:
                state = self._covered(state, Layer(self._effects.cells_of[access], spoiler=command))
        exports = []
        for dest in (*command.local, *command.gm):
            if dest.writes and not dest.scratch:
                marks = self._result(command, inputs, dest, selectors) if inputs else None
                if isinstance(dest, LocalAccess) and dest.owner is None:
                    state = self.written(state, dest, marks)
                else:
                    exports.append((dest, marks))
        return StepOutcome(state, tuple(exports), tuple(consumed))

    def _result(
        self, command: Command, inputs: list[tuple[Access, Marks]], dest: Access, selectors: Sequence[bytes]
    ) -> Marks | None:
        if isinstance(command, c.Indexed) and dest.indexed:
            return inputs[0][1]
        key = dest, *inputs, *selectors
        if key not in self._results:
            arrays = [(access, marks.array) for access, marks in inputs]
            self._results[key] = self._pool.of(result_marks(command, arrays, dest, selectors))
        return self._results[key]

    def _read(self, state: TaintState, step: Step, command: Command, read: LocalAccess) -> Marks | None:
        cells = self._effects.cells_of[read]
        met = [layer.within(cells) for layer in state.layers if layer.cells & cells]
        if not met:
            return None
        if met[0].cells == cells and met[0].write and met[0].write.tile is read.tile:
            return met[0].marks
        is_first_read = any(layer.marks is None for layer in met)
        key = read if is_first_read else read.tile, frozenset(met)
        if key not in self._inputs:
            self._inputs[key] = self._pool.of(self._gathered(met, step, command, read))
        return self._inputs[key]

    def _gathered(self, layers: list[Layer], step: Step, command: Command, read: LocalAccess) -> MarkArray:
        """The layers may have been written through other layouts and types, so they meet the read as bytes."""
        tile, cells = read.tile, self._effects.cells
        result, undefined = np.zeros(tile.shape, np.uint16), []
        for layer in sorted(layers, key=lambda layer: layer.cells):
            other = layer.write.tile if layer.write else tile
            start, end = min(tile.start, other.start), max(tile.end, other.end)
            is_left = cells.bytes_in(layer.cells, cells.bases[read.space] + start, end - start)
            if layer.marks is None:
                undefined.append((layer, bits(tile.gather(is_left, start)) != 0))
                continue
            for mark in layer.marks.distinct:
                canvas = np.zeros(end - start, np.uint8)
                other.scatter(all_ones_where(layer.marks.array == mark, other.dtype), canvas, start)
                np.maximum(result, mark, out=result, where=bits(tile.gather(canvas & is_left, start)) != 0)
        is_plain_store = isinstance(command, c.Store) and not command.gm[0].atomic
        has_data = sum(layer.cells for layer in layers if layer.marks is None) != self._effects.cells_of[read]
        for layer, where in undefined:
            origin = self._pool.origin(command, FirstRead(step, read, layer.spoiler))
            np.maximum(result, origin | (COPIED if is_plain_store and has_data else CERTAIN), out=result, where=where)
        return result
