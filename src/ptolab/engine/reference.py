"""What each work command means, stated as plainly as possible: local buffers are bytes, and nothing is put off."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, Protocol

import numpy as np

from ptolab import numerics
from ptolab.engine.memory import GlobalMemory
from ptolab.numerics import fixpipe, routing
from ptolab.numerics.encodings import DType
from ptolab.numerics.formats import scalar, widen
from ptolab.numerics.matmul import saturated, scaled, sum_of_products
from ptolab.numerics.plan import Array
from ptolab.numerics.tf32 import to_tf32
from ptolab.trace import Access, Command, GlobalAccess, LocalAccess
from ptolab.trace import commands as c
from ptolab.trace.storage import PRIVATE, LocalStorage, arena_of
from ptolab.trace.tiles import TileSlice

Call = Callable[..., Any]

_ATOMICS = {"add": np.add, "max": np.maximum, "min": np.minimum}


class Listener(Protocol):
    """The core that an engine works for, as far as the engine knows it."""

    has_twin: bool  # it is one of two lanes, and wants to hear of every plain store

    def peer(self, slot: int) -> ReferenceEngine | None:
        """The engine of another core in the cluster, if the block has that core."""

    def refused(self, command: Command, access: Access, address: int) -> None:
        """An access left its buffer, and was skipped."""

    def failed(self, command: Command, fault: numerics.OperandError) -> None:
        """A function of `numerics` could not take these operands."""

    def storing(self, command: Command, address: int, old: Array, new: Array) -> None:
        """A plain store is about to replace `old` with `new`."""

    def picked(self, command: Command, addresses: Array) -> None:
        """A gather or a scatter reached the entries at these addresses."""


class ReferenceEngine:
    """Holds one core's local buffers. It is reused for one block after another, between `begin` and `end`."""

    memory: GlobalMemory
    listener: Listener

    def __init__(self, storage: LocalStorage) -> None:
        self.storage = storage
        self._arenas: dict[tuple[str, int], Array] = {}

    def begin(self, memory: GlobalMemory, listener: Listener) -> None:
        """Nothing of the last block is left, so that a result never depends on which engine a block was given."""
        self.memory, self.listener = memory, listener
        for arena in self._arenas.values():
            arena.fill(memory.fill)

    def end(self) -> None:
        del self.memory, self.listener

    def bind(self, command: Command) -> Call:
        """The function that performs a command, given its operands."""
        if isinstance(command, c.Scope):
            return self._bind_scope(command)
        return partial(getattr(self, _METHODS.get(type(command), "_check_bounds")), command)

    def _bind_scope(self, command: c.Scope) -> Call:
        from ptolab.engine.threads import run_threads
        from ptolab.engine.vector import run_scope
        from ptolab.trace.threads import ThreadLaunch
        from ptolab.trace.vector import VectorScope

        if isinstance(command, ThreadLaunch):
            return partial(run_threads, command, self)
        assert isinstance(command, VectorScope)
        return partial(run_scope, command, self.bytes_of)

    # Memory

    def bytes_of(self, space: str, address: int) -> tuple[Array, int]:
        """The bytes of the local buffer that an address lies in, and the address of the first."""
        arena = arena_of(address)
        if (space, arena) not in self._arenas:
            self._arenas[space, arena] = np.full(self.storage.capacity(space, arena), self.memory.fill, np.uint8)
        return self._arenas[space, arena], arena * PRIVATE

    def read(self, tile: TileSlice) -> Array:
        """The result must not be changed, and holds only until the next write."""
        return tile.gather(*self.bytes_of(tile.layout.space, tile.start))

    def write(self, tile: TileSlice, matrix: Array) -> None:
        tile.scatter(matrix.copy(), *self.bytes_of(tile.layout.space, tile.start))

    def view(self, command: Command, access: GlobalAccess, address: int) -> Array | None:
        """The elements of a global access, in place. None if they leave their buffer."""
        try:
            return self.memory.view(address, access.pattern, access.writes)
        except LookupError:
            self.listener.refused(command, access, address)
            return None

    # Commands

    def _check_bounds(self, command: Command, *operands: Any) -> int:
        """For work that changes no value. A refused read of the scalar unit gives 0."""
        for access, address in zip(command.gm, operands, strict=False):
            self.view(command, access, address)
        return 0

    def _compute(self, command: c.Compute, *operands: Any) -> None:
        results: list[tuple[TileSlice, Array]] = []
        vectors: list[tuple[list[Any], Array]] = []  # an op may write a short vector of the scalar unit

        def tile_of(access: LocalAccess) -> Array:
            array = self.read(access.tile).copy()
            if access.writes:
                results.append((access.tile, array))
            return array

        def operand_of(runtime: c.Runtime) -> Array:
            array = np.array(operands[runtime.operand]).astype(runtime.dtype)
            if runtime.shape:
                vectors.append((operands[runtime.operand], array))
            return array

        try:
            numerics.lookup(command.function)(**command.filled_in(tile_of, operand_of))()
        except numerics.OperandError as fault:
            self.listener.failed(command, fault)
        for tile, array in results:
            self.write(tile, array)
        for vector, array in vectors:
            vector[:] = array.tolist()

    def _load(self, command: c.Load, address: int) -> None:
        source = self.view(command, command.gm[0], address)
        if source is None:
            return
        if padding := command.padding:
            self.write(padding.tile, np.full(padding.tile.shape, padding.value))
        self.write(command.dst, source.reshape(command.dst.shape))

    def _converted(self, tile: TileSlice, dtype: DType, epilogue: c.Epilogue, *scale: Any) -> Array:
        """A tile's values as they leave it. Only the fixpipe converts; other pipes copy bits."""
        values = self.read(tile)
        if epilogue.write_back:
            words, slopes = (self.read(tile) if tile else None for tile in (epilogue.scales, epilogue.slopes))
            return epilogue.write_back.finish(values, dtype, words, slopes)
        if epilogue.scales:
            return fixpipe.finish(values, dtype, epilogue.relu, self.read(epilogue.scales))
        if epilogue.scalar:
            return fixpipe.finish(values, dtype, epilogue.relu, fixpipe.quant_word(*scale))
        if epilogue.relu or tile.layout.space == "acc" or tile.dtype.itemsize != dtype.itemsize:
            return fixpipe.finish(values, dtype, epilogue.relu)
        return values if tile.dtype == dtype else values.view(dtype)

    def _store(self, command: c.Store, address: int, *scale: Any) -> None:
        target = self.view(command, command.gm[0], address)
        if target is not None:
            values = self._converted(command.src, target.dtype, command.epilogue, *scale)
            self._deposit(command, address, target, values.reshape(target.shape))

    def _deposit(self, command: Command, address: int, target: Array, values: Array) -> None:
        if command.gm[0].atomic:
            combine = command.combine if isinstance(command, c.Store) else "add"
            _ATOMICS[combine](target, values, out=target)
            return
        if self.listener.has_twin:
            self.listener.storing(command, address, target, values)
        target[...] = values

    def _move(self, command: c.Move, *scale: Any) -> None:
        values = self._converted(command.src, command.destinations[0].tile.dtype, command.epilogue, *scale)
        for tile, owner, row, col in command.destinations:
            engine = self if owner is None else self.listener.peer(owner)
            if engine:
                engine.write(tile, values[row : row + tile.shape[0], col : col + tile.shape[1]])

    def _matmul(self, command: c.Matmul) -> None:
        lhs, rhs = self.read(command.lhs), self.read(command.rhs)
        if command.saturates:
            lhs, rhs = saturated(lhs), saturated(rhs.T).T
        if command.scales:
            lhs_scales, rhs_scales = map(self.read, command.scales)
            lhs, rhs = scaled(lhs, lhs_scales, command.scale_group), scaled(rhs.T, rhs_scales.T, command.scale_group).T
        if command.tf32:
            lhs, rhs = to_tf32(lhs, command.tf32), to_tf32(rhs, command.tf32)
        start = widen(self.read(command.start)) if command.start else None
        total = sum_of_products([(lhs, rhs)], start).astype(command.dst.dtype)
        self.write(command.dst, saturated(total) if command.saturates else total)

    def _indexed(self, command: c.Indexed, address: int, *index_address: int) -> None:
        table, tile, given = command.gm[0], command.tile, command.indices
        indices = self.read(given.tile) if isinstance(given, LocalAccess) else self.view(command, given, *index_address)
        if indices is None:
            indices = np.zeros(command.index_shape, np.int64)
        picks, kept = routing.limited(indices.reshape(command.index_shape), command.entries, command.out_of_range)
        addresses = address + picks[kept] * command.pitch
        ends = (int(addresses.min()), int(addresses.max())) if addresses.size else ()
        if not all(self.view(command, table, end) is not None for end in ends):
            self.listener.picked(command, addresses[:0])
            return
        self.listener.picked(command, addresses)
        values = np.zeros(tile.shape, tile.dtype) if table.reads else self.read(tile)
        if addresses.size:
            entries, offsets = self.memory.entries(table.pattern, addresses, table.writes)
            chosen = values[kept]
            if table.reads:
                values[kept] = entries[offsets].reshape(chosen.shape)
            elif command.combine:
                getattr(np, command.combine).at(entries, offsets, chosen.reshape(len(offsets), -1))
            else:
                entries[offsets] = chosen.reshape(len(offsets), -1)
        if table.reads:
            self.write(tile, values)

    def _scalar_access(self, command: c.ScalarAccess, address: int, *value: Any) -> Any:
        if command.gm:
            element = self.view(command, command.gm[0], address)
        else:
            element = self._local_element(command, command.local[0], address)
        if element is None:
            return 0
        if not value:
            return element.item()
        new = scalar(value[0], element.dtype)
        if command.gm:
            self._deposit(command, address, element, new)
        else:
            element[...] = new
        return None

    def _local_element(self, command: Command, access: LocalAccess, base: int) -> Array | None:
        data, first = self.bytes_of(access.space, base)
        dtype = access.tile.dtype
        if first <= base <= first + len(data) - dtype.itemsize:
            return np.ndarray((), dtype, data, base - first)
        self.listener.refused(command, access, base)
        return None

    def _copy(self, command: c.Copy | c.AsyncCopy, *addresses: int) -> None:
        sources, dests, route = command.transfer
        views = [self.view(command, *pair) for pair in zip(sources + dests, addresses, strict=True)]
        arrays = [view for view in views if view is not None]
        if len(arrays) == len(views):
            parts = routing.routed(route, arrays[: len(sources)], len(dests))
            for access, target, values in zip(dests, arrays[len(sources) :], parts, strict=True):
                routing.deposit(target, values.view(target.dtype), access.atomic)

    def _inspect(self, command: c.Inspect, *operands: Any) -> None:
        if command.gm:
            values = self.view(command, command.gm[0], operands[0])
            if values is not None:
                command.hook(values, *operands[1:])
        else:
            command.hook(*(self.read(access.tile) for access in command.local), *operands)


_METHODS: dict[type[Command], str] = {
    c.Compute: "_compute",
    c.Load: "_load",
    c.Store: "_store",
    c.Move: "_move",
    c.Matmul: "_matmul",
    c.Indexed: "_indexed",
    c.ScalarAccess: "_scalar_access",
    c.Copy: "_copy",
    c.AsyncCopy: "_copy",
    c.Inspect: "_inspect",
}
