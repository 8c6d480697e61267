"""Global memory: one address space for all devices, in which each buffer has a range to itself."""

from __future__ import annotations

import mmap
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ptolab.diagnostics import InputError
from ptolab.events import BUFFER_BITS, OFFSET_MASK, Box, BufferInfo
from ptolab.machine.backlog import Backlog
from ptolab.numerics.batch import Sum
from ptolab.numerics.fixpipe import finish

Array = NDArray[Any]
_SPARSE_FROM = 1 << 25  # bytes


class Pattern:
    """The shape of an access, apart from its address. Strides are in bytes."""

    __slots__ = ("box", "dtype", "lead", "shape", "strides")

    def __init__(self, dtype: DTypeLike, shape: Sequence[int], strides: Sequence[int]) -> None:
        self.dtype = np.dtype(dtype)
        self.shape = tuple(shape)
        self.strides = tuple(stride if count > 1 else 0 for count, stride in zip(shape, strides, strict=True))
        self.box = Box.of(0, self.dtype.itemsize, self.shape, self.strides)
        self.lead = self.box.start  # from the first element to the lowest byte: not 0 if a stride is negative


class Borrower(Protocol):
    def give_back(self) -> None:
        """Global memory is about to change: stop referring to it."""


class Windows(dict[Pattern, Array]):
    """For each pattern, an array whose first index is the offset of an access. NumPy then does the bounds check."""

    def __init__(self, data: Array) -> None:
        self.data = data

    def __missing__(self, pattern: Pattern) -> Array:
        places = len(self.data) - (pattern.box.end - pattern.lead) + 1
        if places <= 0:
            raise IndexError
        shape, strides = (places, *pattern.shape), (1, *pattern.strides)
        window = self[pattern] = np.ndarray(shape, pattern.dtype, self.data, -pattern.lead, strides)
        return window


class Buffer:
    __slots__ = ("aliased", "allocated", "borrowers", "data", "original", "pristine", "windows")

    def __init__(self, data: Array, allocated: bool) -> None:
        self.data = data
        self.allocated = allocated
        self.aliased = False
        self.windows = Windows(data)
        self.borrowers: set[Borrower] = set()  # shared by buffers that share memory
        self.pristine = False  # it is an argument that has not been written yet
        self.original: Array | None = None


def _zeros(size: int) -> Array:
    """A very large buffer tends to be sized for the worst case and barely touched. NumPy would ask for huge pages."""
    if size < _SPARSE_FROM:
        return np.zeros(size, np.uint8)
    try:
        return np.frombuffer(mmap.mmap(-1, size, access=mmap.ACCESS_COPY), np.uint8)
    except OSError:
        raise MemoryError from None


class Memory:
    def __init__(self, limit: int, fill: int = 0, undoable: bool = False) -> None:
        self.limit = limit
        self.fill = fill  # the byte that undefined memory holds
        self.undoable = undoable
        self.buffers = Backlog()
        self.info: dict[int, BufferInfo] = {}
        self.allocated = 0
        self.saved: list[Buffer] = []  # the attached buffers that have been written
        self.wanted: dict[int, int] = {}  # for each buffer, the size that would have held its refused accesses
        self._attached: list[tuple[int, int]] = []  # each attached buffer's host address and number

    def attach(self, array: Array, name: str, device: int = 0, defined: bool = True) -> int:
        """Maps a contiguous array in place, and returns its address."""
        data = array.reshape(-1).view(np.uint8)
        address = self._add(Buffer(data, allocated=False), name, device, defined)
        number, host = address >> BUFFER_BITS, data.ctypes.data
        self.buffers[number].pristine = True
        self._attached.append((host, number))
        self._join_aliases(host, number)
        return address

    def _join_aliases(self, host: int, number: int) -> None:
        """Gives buffers that overlap one origin, so that observers see them as the same bytes."""
        info = self.info
        overlapping = [n for at, n in self._attached if at < host + info[number].size and host < at + info[n].size]
        if len(overlapping) < 2:
            return
        groups = {id(self.buffers[n].borrowers) for n in overlapping}
        members = [(at, n) for at, n in self._attached if id(self.buffers[n].borrowers) in groups]
        lowest, first = min(members)
        for at, n in members:
            info[n] = info[n]._replace(origin=(first << BUFFER_BITS) + at - lowest)
            self.buffers[n].borrowers, self.buffers[n].aliased = self.buffers[first].borrowers, True

    def allocate(self, size: int, name: str, device: int = 0, zeroed: bool = False) -> int:
        if not 0 <= size <= self.limit - self.allocated:
            raise InputError(
                f"{name} needs {size} bytes, which passes the limit of {self.limit} on what a run allocates"
            )
        self.allocated += size
        data = np.full(size, self.fill, np.uint8) if self.fill and not zeroed else _zeros(size)
        return self._add(Buffer(data, allocated=True), name, device, zeroed)

    def _add(self, buffer: Buffer, name: str, device: int, defined: bool) -> int:
        number = len(self.info) + 1
        self.buffers[number] = buffer
        self.info[number] = BufferInfo(name, len(buffer.data), number << BUFFER_BITS, device, defined)
        return number << BUFFER_BITS

    def free(self, address: int) -> None:
        buffer = self.buffers[address >> BUFFER_BITS]
        del self.buffers[address >> BUFFER_BITS]
        self.allocated -= len(buffer.data) * buffer.allocated

    def before_write(self, buffer: Buffer) -> None:
        """Must be called first if the buffer is `pristine` or has `borrowers`."""
        if buffer.pristine:
            buffer.pristine, buffer.original = False, buffer.data.copy() if self.undoable else None
            self.saved.append(buffer)
        while buffer.borrowers:
            buffer.borrowers.pop().give_back()

    def written_names(self) -> set[str]:
        return {self.info[number].name for _, number in self._attached if not self.buffers[number].pristine}

    def undo(self) -> None:
        """Puts back what the attached arrays held at the start. Only for an `undoable` memory."""
        for buffer in reversed(self.saved):
            buffer.data[...] = buffer.original

    def at(self, address: int, pattern: Pattern, write: bool = False) -> Array:
        """Raises LookupError unless the whole access lies inside one live buffer."""
        address += pattern.lead
        buffer = self.buffers[address >> BUFFER_BITS]
        if write and (buffer.pristine or buffer.borrowers):
            self.before_write(buffer)
        return buffer.windows[pattern][address & OFFSET_MASK, ...]

    def promise(self, address: int, pattern: Pattern, work: Sum, lenders: Sequence[Buffer]) -> bool:
        """Stores a product without working it out yet, if nothing stands in the way; it says whether it has."""
        address += pattern.lead
        number = address >> BUFFER_BITS
        buffer = self.buffers.get(number) or self.buffers.owed.get(number)
        if buffer is None or buffer.aliased or buffer.borrowers:
            return False
        try:
            target = buffer.windows[pattern][address & OFFSET_MASK]
        except LookupError:
            return False
        self.before_write(buffer)
        self.buffers.postpone(
            number,
            work,
            lenders,
            lambda sums: target.__setitem__(..., finish(sums, target.dtype).reshape(target.shape)),
        )
        return True

    def array(
        self,
        address: int,
        dtype: DTypeLike,
        shape: Sequence[int],
        strides: Sequence[int] | None = None,
        write: bool = False,
    ) -> Array:
        """For the host: an array over global memory. Strides are in bytes. Raises LookupError outside a buffer."""
        buffer = self.buffers[address >> BUFFER_BITS]
        if write:
            self.before_write(buffer)
        try:
            return np.ndarray(shape, dtype, buffer.data, address & OFFSET_MASK, strides)
        except (TypeError, ValueError):
            raise IndexError(address) from None

    def explain(self, start: int, end: int) -> str:
        """Says where the bytes of a refused access lie."""
        number = (start + (1 << BUFFER_BITS - 1)) >> BUFFER_BITS
        if number not in self.info:
            return f"address {start:#x}, which is in no buffer"
        info, base = self.info[number], number << BUFFER_BITS
        self.wanted[number] = max(self.wanted.get(number, 0), end - base)
        state = f"has {info.size} bytes" if number in self.buffers or number in self.buffers.owed else "has been freed"
        return f"bytes [{start - base}, {end - base}) of {info.name}, which {state}"
