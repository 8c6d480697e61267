"""Global memory: one address space for all devices, in which each buffer has a range to itself."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any
from weakref import WeakSet

import numpy as np
from numpy.typing import DTypeLike

from ptolab.diagnostics import InputError
from ptolab.engine.buffers import GlobalBuffer, Lazy
from ptolab.engine.pages import PAGES
from ptolab.engine.pending import PendingMatmuls, StoreTarget
from ptolab.engine.undo import UndoLog
from ptolab.numerics.batch import Sum
from ptolab.numerics.plan import Array
from ptolab.trace import BUFFER_BITS, OFFSET_MASK, BufferInfo
from ptolab.trace.access import AccessShape
from ptolab.trace.commands import Store


class GlobalMemory:
    """Every method that takes an address raises LookupError unless the whole access lies inside one live buffer."""

    def __init__(self, limit: int, fill: int = 0, undoable: bool = False) -> None:
        self.limit = limit
        self.fill = fill  # the byte that undefined memory holds
        self.undoable = undoable
        self.buffers: dict[int, GlobalBuffer] = {}  # the live ones, by number
        self.info: dict[int, BufferInfo] = {}
        self.pending = PendingMatmuls()
        self.allocated = 0
        self.freed = 0  # bytes, since the start
        self.written: list[GlobalBuffer] = []  # of the attached buffers
        self.undo_log = UndoLog()  # stays empty unless the memory is undoable
        self.wanted: dict[int, int] = {}  # for each buffer, the size that would have held its refused accesses
        self._attached: list[tuple[int, int]] = []  # each attached buffer's host address and number

    def attach(self, array: Array, name: str, device: int = 0, defined: bool = True) -> int:
        """Maps a contiguous array in place, and returns its address."""
        data = array.reshape(-1).view(np.uint8)
        address = self._add(GlobalBuffer(data, allocated=False), name, device, defined)
        number, host = address >> BUFFER_BITS, data.ctypes.data
        self._attached.append((host, number))
        self._join_aliases(host, number)
        return address

    def _join_aliases(self, host: int, number: int) -> None:
        """Gives buffers that overlap one origin, so that observers see them as the same bytes."""
        info = self.info
        overlapping = [n for at, n in self._attached if at < host + info[number].size and host < at + info[n].size]
        if len(overlapping) < 2:
            return
        for n in overlapping:
            self.buffer_at(n << BUFFER_BITS).release_readers()
        groups = {id(self.buffers[n].readers) for n in overlapping}
        members = [(at, n) for at, n in self._attached if id(self.buffers[n].readers) in groups]
        lowest, first = min(members)
        readers, aliases = set[Lazy](), WeakSet(self.buffers[n] for _, n in members)
        for at, n in members:
            info[n] = info[n]._replace(origin=(first << BUFFER_BITS) + at - lowest)
            self.buffers[n].readers, self.buffers[n].aliases = readers, aliases

    def allocate(self, size: int, name: str, device: int = 0, zeroed: bool = False) -> int:
        if not 0 <= size <= self.limit - self.allocated:
            raise InputError(
                f"{name} needs {size} bytes, which passes the limit of {self.limit} on what a run allocates"
            )
        self.allocated += size
        data = np.full(size, self.fill, np.uint8) if self.fill and not zeroed else PAGES.take(size)
        return self._add(GlobalBuffer(data, allocated=True), name, device, zeroed)

    def _add(self, buffer: GlobalBuffer, name: str, device: int, defined: bool) -> int:
        number = len(self.info) + 1
        self.buffers[number] = buffer
        self.info[number] = BufferInfo(name, len(buffer.data), number << BUFFER_BITS, device, defined)
        return number << BUFFER_BITS

    def undefine(self, address: int) -> None:
        """Before any kernel has run: says that the contents of the buffer at this address mean nothing."""
        number = address >> BUFFER_BITS
        self.info[number] = self.info[number]._replace(defined=False)

    def free(self, address: int) -> None:
        buffer = self.buffers.pop(address >> BUFFER_BITS)
        if buffer.allocated:
            self.allocated -= len(buffer.data)
            self.freed += len(buffer.data)

    @contextmanager
    def reviving(self, buffers: Mapping[int, GlobalBuffer]) -> Iterator[None]:
        """For work that was put off. Inside the block, its buffers are live even if they have been freed since."""
        freed = buffers.keys() - self.buffers.keys()
        self.buffers.update(buffers)
        try:
            yield
        finally:
            for number in freed:
                del self.buffers[number]

    def written_names(self) -> set[str]:
        return {self.info[number].name for _, number in self._attached if not self.buffers[number].untouched}

    def buffer_at(self, address: int) -> GlobalBuffer:
        """The buffer that an address lies in, ready to be read."""
        buffer = self.buffers[address >> BUFFER_BITS]
        while buffer.writer:  # the backlog may leave products pending
            buffer.writer.materialize()
        return buffer

    def _before_write(self, buffer: GlobalBuffer, start: int, size: int) -> None:
        if buffer.readers:
            buffer.release_readers()
        if buffer.untouched:
            buffer.untouched = False
            self.written.append(buffer)
            if self.undoable:
                self.undo_log.guard(buffer)
        if buffer.unsaved:
            self.undo_log.save(buffer, start, start + size)

    def view(self, address: int, pattern: AccessShape, write: bool = False) -> Array:
        """The elements of an access, in place."""
        address += pattern.lead
        buffer = self.buffers[address >> BUFFER_BITS]
        if buffer.writer:
            self.buffer_at(address)
        if write and (buffer.untouched or buffer.readers or buffer.unsaved):
            self._before_write(buffer, address & OFFSET_MASK, pattern.extent)
        elements: Array = buffer.views[pattern][address & OFFSET_MASK]
        return elements

    def element(self, address: int, pattern: AccessShape) -> Any:
        """The number that the scalar unit reads."""
        buffer = self.buffers[address >> BUFFER_BITS]
        if buffer.writer:
            self.buffer_at(address)
        return buffer.views[pattern].item(address & OFFSET_MASK, 0)

    def elements_from(self, address: int, pattern: AccessShape) -> Array:
        """The numbers from an address to the end of its buffer, for reading. Empty if it is in no buffer."""
        if not self.holds(address, pattern):
            return np.empty(0, pattern.dtype)
        return self.buffer_at(address).views[pattern][address & OFFSET_MASK :: pattern.dtype.itemsize, 0]

    def holds(self, address: int, pattern: AccessShape) -> bool:
        """Whether an access lies inside one live buffer."""
        buffer = self.buffers.get((address + pattern.lead) >> BUFFER_BITS)
        end = ((address + pattern.lead) & OFFSET_MASK) + pattern.extent
        return buffer is not None and end <= len(buffer.data)

    def entries(self, pattern: AccessShape, addresses: Array, write: bool = False) -> tuple[Array, Array]:
        """For many accesses that are known to lie inside one buffer: an array, and their indices in it."""
        lowest = addresses + pattern.lead
        buffer, offsets = self.buffer_at(lowest.item(0)), lowest & OFFSET_MASK
        if write:
            self._before_write(buffer, offsets.item(0), pattern.extent)
            for offset in offsets.tolist() if buffer.unsaved else ():
                self.undo_log.save(buffer, offset, offset + pattern.extent)
        return buffer.views[pattern], offsets

    def evenly_spaced(self, pattern: AccessShape, first: int, gap: int, count: int, write: bool = False) -> Array:
        """For such accesses at equal distances: their elements, in place. With no gap, one stands for all."""
        buffer, start = self.buffer_at(first + pattern.lead), (first + pattern.lead) & OFFSET_MASK
        end = start + gap * (count - 1) + 1
        if write:
            self._before_write(buffer, start, pattern.extent)
            for offset in range(start, end, gap) if buffer.unsaved else ():
                self.undo_log.save(buffer, offset, offset + pattern.extent)
        return buffer.views[pattern][start : end : gap or 1]

    def is_quiet(self, address: int, pattern: AccessShape) -> bool:
        """Whether an access lies inside a buffer that nothing but pending products has still to use."""
        if not self.holds(address, pattern):
            return False
        buffer = self.buffers[(address + pattern.lead) >> BUFFER_BITS]
        return not buffer.readers and buffer.writer in (None, self.pending)

    def defer_store(self, store: Store, address: int, work: Sum, sources: Iterable[GlobalBuffer]) -> None:
        """Stores a matmul's result without computing it yet. Its factors may lie in other buffers, the `sources`."""
        access = store.gm[0]
        address += access.pattern.lead
        buffer = self.buffers[address >> BUFFER_BITS]
        self._before_write(buffer, address & OFFSET_MASK, access.pattern.extent)
        target = StoreTarget(buffer.views[access.pattern][address & OFFSET_MASK], address & OFFSET_MASK, access)
        self.pending.defer_store(work, sources, buffer, target)

    def array(
        self,
        address: int,
        dtype: DTypeLike,
        shape: Sequence[int],
        strides: Sequence[int] | None = None,
        write: bool = False,
    ) -> Array:
        """For the host: an array over global memory. Strides are in bytes."""
        buffer, number = self.buffer_at(address), address >> BUFFER_BITS
        if write:
            self._before_write(buffer, 0, len(buffer.data))
        self.info[number] = self.info[number]._replace(exposed=True)
        try:
            return np.ndarray(shape, dtype, buffer.data, address & OFFSET_MASK, strides)
        except (TypeError, ValueError):
            raise IndexError(address) from None

    def nearest(self, start: int, end: int) -> int | None:
        """For a refused access: the number of the buffer that it was meant for, if there is one."""
        number = (start + (1 << BUFFER_BITS - 1)) >> BUFFER_BITS
        if number not in self.info:
            return None
        self.wanted[number] = max(self.wanted.get(number, 0), end - (number << BUFFER_BITS))
        return number
