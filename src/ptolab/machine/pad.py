"""A core's local buffers, and the steps bound to them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ptolab.events.steps import PRIVATE
from ptolab.machine.cube_store import CubeBuffer, matrix_of, own
from ptolab.machine.memory import Array, Buffer, Memory
from ptolab.machine.tiles import Region

if TYPE_CHECKING:
    from ptolab.machine.core import Core
    from ptolab.machine.executable import Executable

Call = Callable[..., Any]


class Pad(dict[int, Call]):
    """Maps a step's number to the call that performs it here.

    Binding a step costs far more than running it, so a pad is kept with its kernel and lent to one block after another.
    """

    core: Core
    memory: Memory
    buffers: dict[int, Buffer]
    __hash__ = object.__hash__  # type: ignore[assignment]
    __eq__ = object.__eq__

    def __init__(self, executable: Executable) -> None:
        self.executable = executable
        self.fill = 0
        self.arenas: dict[int, Array] = {}  # UB itself is number 0; the others are tiles with no address
        self.cube: defaultdict[str, CubeBuffer] = defaultdict(self._new_cube_buffer)
        self.lenders: list[Buffer] = []
        self._writers: dict[Region, Callable[[Array], None]] = {}

    def __missing__(self, number: int) -> Call:
        call = self[number] = self.executable.bind(number, self)
        return call

    def _new_cube_buffer(self) -> CubeBuffer:
        buffer = CubeBuffer()
        buffer.fill = self.fill
        return buffer

    def begin(self, core: Core, memory: Memory) -> None:
        """Nothing of the last block is left, so that a result never depends on which pad a block was given."""
        self.core, self.memory, self.buffers, self.fill = core, memory, memory.buffers, memory.fill
        for arena in self.arenas.values():
            arena.fill(self.fill)
        for buffer in self.cube.values():
            buffer.fill = self.fill

    def end(self) -> None:
        for buffer in self.cube.values():
            buffer.live.clear()
            buffer.unshared.clear()
        while self.lenders:
            self.lenders.pop().borrowers.discard(self)
        del self.core, self.memory, self.buffers

    def borrow(self, buffer: Buffer) -> None:
        buffer.borrowers.add(self)
        self.lenders.append(buffer)

    def give_back(self) -> None:
        for buffer in self.cube.values():
            buffer.detach()

    def _arena(self, region: Region) -> tuple[Array, int]:
        number = region.start // PRIVATE
        if number not in self.arenas:
            self.arenas[number] = np.full(self.executable.capacity("vec", number), self.fill, np.uint8)
        return self.arenas[number], number * PRIVATE

    def view(self, region: Region) -> Array | None:
        """The region as an array that stays in place, if it can be one."""
        return region.view(*self._arena(region)) if region.layout.space == "vec" and region.layout.plain else None

    def reader(self, region: Region) -> Callable[[], Array]:
        """The array that the call returns must not be changed, and holds only until the next write."""
        if region.layout.space != "vec":
            read, overlaps = self.cube[region.layout.space].read, self.executable.overlaps(region)
            return lambda: matrix_of(read(overlaps), region)
        view = self.view(region)
        return partial(region.gather, *self._arena(region)) if view is None else lambda: view

    def writer(self, region: Region) -> Callable[[Array], None]:
        """The call copies a matrix of the region's shape and type into it."""
        if region not in self._writers:
            self._writers[region] = self._make_writer(region)
        return self._writers[region]

    def _make_writer(self, region: Region) -> Callable[[Array], None]:
        if region.layout.space != "vec":
            write = self.cube[region.layout.space].write
            return lambda matrix: write(region, own(matrix.copy()))
        if (view := self.view(region)) is not None:
            return partial(view.__setitem__, ...)
        data, base = self._arena(region)
        return lambda matrix: region.scatter(matrix.copy(), data, base)
