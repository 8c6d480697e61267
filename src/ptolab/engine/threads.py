"""What a SIMT launch means. Threads are the rows of arrays, and take each statement together, under a mask."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import prod
from typing import Any, Protocol

import numpy as np

from ptolab.engine.memory import GlobalMemory
from ptolab.numerics.formats import scalar, widen
from ptolab.numerics.lanes import SELECT
from ptolab.numerics.plan import Array
from ptolab.trace import BUFFER_BITS, Command, GlobalAccess
from ptolab.trace import threads as s

MAX_TRIPS = 1 << 17  # of all the loops of one launch


class Memories(Protocol):
    """The part of an engine that threads use."""

    memory: GlobalMemory

    def bytes_of(self, space: str, address: int) -> tuple[Array, int]: ...

    def view(self, command: Command, access: GlobalAccess, address: int) -> Array | None: ...


def run_threads(
    command: s.ThreadLaunch, engine: Memories, grid: s.ThreadGrid, done: Callable[[s.ThreadLog], None], *values: Any
) -> list[Any]:
    threads = _Threads(command, engine, grid)
    for (variable, type), value in zip(command.parameters, values, strict=True):
        threads.assign(variable, scalar(value, type.dtype).reshape(1, 1))
    threads.run(command.statements, np.ones(threads.count, bool))
    done(threads.log)
    return [widen(value).item(0) for value in threads.values_of(command.results)]


class _Threads:
    def __init__(self, command: s.ThreadLaunch, engine: Memories, grid: s.ThreadGrid) -> None:
        self.count = prod(grid.dims)
        self.log = s.ThreadLog()
        self._command = command
        self._engine = engine
        self._grid = grid
        self._values: dict[int, Array] = {}
        self._stack = np.full(self.count * command.stack_bytes, engine.memory.fill, np.uint8)
        self._epoch = self._fences = self._trips = 0

    def assign(self, variable: int, value: Array) -> None:
        self._values[variable] = value if len(value) == self.count else value.repeat(self.count, axis=0)

    def values_of(self, variables: Sequence[int]) -> list[Array]:
        return [self._values[variable] for variable in variables]

    def run(self, statements: Sequence[s.Statement], active: Array) -> None:
        for one in statements:
            match one:
                case s.Let():
                    self.assign(one.result, one.function(*self.values_of(one.operands)))
                case s.Together():
                    self.assign(one.result, one.function(self._grid, active, *self.values_of(one.operands)))
                case s.ThreadAccess():
                    self._access(one, np.flatnonzero(active))
                case s.ThreadBranch():
                    self._branch(one, active)
                case s.ThreadLoop():
                    self._loop(one, active)
                case s.ThreadSync(site, waits):
                    self._epoch += waits
                    self._fences += 1
                    if waits and not active.all():
                        self.log.divergent.append((site, active))

    # Control flow

    def _sequel(self, sequel: s.Sequel, active: Array, before: list[Array] | None) -> list[Array]:
        """What the active threads hand on. The others keep what they had `before`."""
        self.run(sequel.statements, active)
        values = self.values_of(sequel.values)
        if before is None:
            return values
        return [SELECT.call(active[:, None], new, old) for new, old in zip(values, before, strict=True)]

    def _branch(self, branch: s.ThreadBranch, active: Array) -> None:
        condition, values = self._values[branch.condition][:, 0], None
        for sequel, taking in ((branch.then, active & condition), (branch.otherwise, active & ~condition)):
            if taking.any():
                values = self._sequel(sequel, taking, values)
        self._values.update(zip(branch.results, values or (), strict=True))

    def _loop(self, loop: s.ThreadLoop, active: Array) -> None:
        carried, tested = self.values_of(loop.first), None
        while True:
            self._values.update(zip(loop.carried, carried, strict=True))
            tested = self._sequel(loop.test, active, tested)
            self._values.update(zip(loop.results, tested[1:], strict=True))
            active = active & tested[0][:, 0]
            if not active.any():
                return
            self._trips += 1
            if self._trips > MAX_TRIPS:
                self.log.cut_short = True
                return
            carried = self._sequel(loop.body, active, None)

    # Memory

    def _local(self, access: s.ThreadAccess, threads: Array, addresses: Array) -> tuple[Array, Array] | None:
        if access.space == "stack":
            data, size, offsets = self._stack, self._command.stack_bytes, addresses
        else:
            data, first = self._engine.bytes_of("vec", int(addresses[0]))
            size, offsets = len(data), addresses - first
        outside = (offsets < 0) | (offsets > size - access.type.size)
        if outside.any():
            self.log.outside.append((access, int(addresses[outside.argmax()])))
            return None
        dtype, shape = access.type.dtype, (len(data) - access.type.size + 1, access.type.lanes)
        elements: Array = np.ndarray(shape, dtype, data, 0, (1, dtype.itemsize))
        return elements, offsets + threads * size if access.space == "stack" else offsets

    def _global(self, access: s.ThreadAccess, addresses: Array) -> tuple[Array, Array] | None:
        gm = self._command.gm[access.entry]
        if any(self._engine.view(self._command, gm, int(end)) is None for end in (addresses.min(), addresses.max())):
            return None
        return self._engine.memory.entries(gm.pattern, addresses, gm.writes)

    def _access(self, access: s.ThreadAccess, everyone: Array) -> None:
        """Threads whose pointers lead to different buffers are served in turn. A refused load gives zeros."""
        loaded = np.zeros((self.count, access.type.lanes), access.type.dtype)
        every_address = self._values[access.address][everyone, 0]
        buffers = every_address >> BUFFER_BITS
        for buffer in np.unique(buffers) if (buffers != buffers[0]).any() else buffers[:1]:
            threads, addresses = everyone[buffers == buffer], every_address[buffers == buffer]
            found = self._global(access, addresses) if access.space == "gm" else self._local(access, threads, addresses)
            if found is None:
                continue
            (elements, offsets), agreed, unchanged = found, False, False
            operands = [value[threads] for value in self.values_of(access.operands)]
            if access.combine:
                loaded[threads] = _in_turns(access.combine, elements, offsets, operands)
            elif operands:
                unchanged = elements[offsets].tobytes() == operands[0].tobytes()
                elements[offsets] = operands[0]
                agreed = elements[offsets].tobytes() == operands[0].tobytes()
            else:
                loaded[threads] = elements[offsets]
            if access.space != "stack":
                touch = s.ThreadTouch(access, self._epoch, self._fences, threads, addresses, agreed, unchanged)
                self.log.touches.append(touch)
        if access.result is not None:
            self._values[access.result] = loaded


def _in_turns(combine: Callable[..., Array], elements: Array, offsets: Array, operands: list[Array]) -> Array:
    """Threads with one address update it in the order of their ids. Gives the value that each found."""
    found, waiting = elements[offsets], np.arange(len(offsets))
    while len(waiting):
        firsts = np.unique(offsets[waiting], return_index=True)[1]
        turn = waiting[firsts]
        found[turn] = elements[offsets[turn]]
        elements[offsets[turn]] = combine(found[turn], *(operand[turn] for operand in operands))
        waiting = np.delete(waiting, firsts)
    return found
