"""The engine that runs by default: the reference engine, with short cuts for the commands that matter to speed.

- A plain UB tile is a NumPy view that stays in place, and a vector op is bound to its views once.
- The cube core's buffers hold matrices, which may be references to global memory or pending products (`cube.py`).
- A large product that is stored is computed later, together with others (`pending.py`).

A command that no short cut fits is performed by the reference engine's code, over these buffers.
"""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from ptolab import numerics
from ptolab.engine.buffers import GlobalBuffer
from ptolab.engine.cube import CubeBuffer, OverlapCache, Product, matrix_of, overlaps_of, own
from ptolab.engine.memory import GlobalMemory
from ptolab.engine.pending import can_defer
from ptolab.engine.reference import Call, Listener, ReferenceEngine
from ptolab.numerics.encodings import F32, DType
from ptolab.numerics.fixpipe import finish
from ptolab.numerics.formats import widen
from ptolab.numerics.plan import Array
from ptolab.numerics.routing import deposit
from ptolab.numerics.zeros import WORTH_SPARING, overwrite
from ptolab.trace import OFFSET_MASK, Command
from ptolab.trace import commands as c
from ptolab.trace.storage import LocalStorage
from ptolab.trace.tiles import TileSlice

WORTH_DEFERRING = 1 << 21  # multiplications


class _CubeBuffers(dict[str, CubeBuffer]):
    fill = 0

    def __missing__(self, space: str) -> CubeBuffer:
        return self.setdefault(space, CubeBuffer(self.fill))


class FastEngine(ReferenceEngine):
    def __init__(self, storage: LocalStorage) -> None:
        super().__init__(storage)
        self._views: dict[TileSlice, Array | None] = {}
        self._cube = _CubeBuffers()
        self._sources: list[GlobalBuffer] = []  # the buffers that values in `_cube` may refer to

    def begin(self, memory: GlobalMemory, listener: Listener) -> None:
        super().begin(memory, listener)
        self._cube.fill = memory.fill
        for buffer in self._cube.values():
            buffer.fill = memory.fill

    def end(self) -> None:
        for buffer in self._cube.values():
            buffer.clear()
        while self._sources:
            self._sources.pop().readers.discard(self)
        super().end()

    def materialize(self) -> None:
        """The source that is about to be written is the one that no longer lists this engine as a reader."""
        changing = {id(source.data) for source in self._sources if self not in source.readers}
        self._sources = [source for source in self._sources if self in source.readers]
        for buffer in self._cube.values():
            buffer.detach_from(changing)

    def bind(self, command: Command) -> Call:
        plain = super().bind(command)
        match command:
            case c.Compute():
                return self._bind_compute(command, plain)
            case c.Load() if command.is_plain:
                return self._bind_load(command, plain)
            case c.Store() if can_defer(command):
                return self._bind_product_store(command, plain)
            case c.Store() if command.is_plain:
                return self._bind_store(command, plain)
            case c.Move() if command.is_plain:
                return self._bind_move(command, plain)
            case c.Matmul() if command.is_plain:
                return self._bind_matmul(command)
            case c.ScalarAccess() if command.gm and command.gm[0].reads:
                return self._bind_scalar_load(command, plain)
            case c.ScalarAccess() if command.gm:
                return self._bind_scalar_store(command, plain)
            case c.ScalarAccess() if command.local:
                return self._bind_local_element(command, plain)
        return plain

    def _bind_scope(self, command: c.Scope) -> Call:
        from ptolab.engine.batching import bind_scope
        from ptolab.trace.vector import VectorScope

        if isinstance(command, VectorScope) and not command.shows:
            return bind_scope(command, self.bytes_of)
        return super()._bind_scope(command)

    # Memory

    def _view(self, tile: TileSlice) -> Array | None:
        """The slice as an array that stays in place, if it can be one."""
        if tile not in self._views:
            in_place = tile.layout.space == "vec" and tile.layout.plain
            self._views[tile] = tile.view(*self.bytes_of("vec", tile.start)) if in_place else None
        return self._views[tile]

    def _overlaps(self, tile: TileSlice) -> OverlapCache:
        return overlaps_of(tile, self.storage)

    def read(self, tile: TileSlice) -> Array:
        if tile.layout.space != "vec":
            return matrix_of(self._cube[tile.layout.space].read(self._overlaps(tile)), tile)
        view = self._view(tile)
        return super().read(tile) if view is None else view

    def write(self, tile: TileSlice, matrix: Array) -> None:
        if tile.layout.space != "vec":
            self._cube[tile.layout.space].write(tile, own(matrix.copy()))
        elif (view := self._view(tile)) is not None:
            view[...] = matrix
        else:
            super().write(tile, matrix)

    # Short cuts. Each hands a refused access to the plain function, which reports it.

    def _bind_compute(self, command: c.Compute, plain: Call) -> Call:
        if any(self._view(access.tile) is None for access in command.local):
            return plain
        cells: dict[c.Runtime, Array] = {}
        arguments = command.filled_in(
            lambda access: self._view(access.tile),
            lambda runtime: cells.setdefault(runtime, np.zeros(runtime.shape, runtime.dtype)),
        )
        if any(runtime.shape for runtime in cells):
            return plain
        try:
            compute = numerics.lookup(command.function)(**arguments)
        except numerics.OperandError:
            return plain
        if not cells and isinstance(compute, partial) and isinstance(compute.func, np.ufunc):
            return compute  # which cannot fail
        scalars = [(cell, runtime.operand) for runtime, cell in cells.items()]

        def perform(*operands: Any) -> None:
            for cell, operand in scalars:
                cell[...] = operands[operand]
            try:
                compute()
            except numerics.OperandError as fault:
                self.listener.failed(command, fault)

        return perform

    def _bind_load(self, command: c.Load, plain: Call) -> Call:
        tile, pattern = command.dst, command.gm[0].pattern
        if tile.layout.space != "vec":
            if _is_patch(tile):
                return self._bind_row_load(command, plain)
            return plain if command.transient else self._bind_load_by_reference(command, plain)
        target = self._view(tile)
        if target is None:
            return plain

        def load(address: int) -> None:
            try:
                target[...] = self.memory.view(address, pattern)
            except LookupError:
                plain(address)

        return load

    def _bind_row_load(self, command: c.Load, plain: Call) -> Call:
        """A tile that is filled a few rows at a time stays one matrix, which each load changes in place."""
        layout, (row, col, rows, cols), pattern = command.dst.layout, command.dst.rect, command.gm[0].pattern
        editable = self._cube[layout.space].editable
        whole = self._overlaps(self.storage.slice(layout, (0, 0, *layout.shape)))
        part = np.s_[row : row + rows, col : col + cols]

        def load(address: int) -> None:
            try:
                editable(whole)[part] = self.memory.view(address, pattern)
            except LookupError:
                plain(address)

        return load

    def _bind_load_by_reference(self, command: c.Load, plain: Call) -> Call:
        tile, pattern = command.dst, command.gm[0].pattern
        live, (down, across) = self._cube[tile.layout.space].live, pattern.strides
        lead, extent = pattern.lead, pattern.extent

        def load(address: int) -> None:
            lowest = address + lead
            try:
                buffer = self.memory.buffer_at(lowest)
            except LookupError:
                plain(address)
                return
            offset = lowest & OFFSET_MASK
            if offset + extent > len(buffer.data):
                plain(address)
                return
            if self not in buffer.readers:
                buffer.readers.add(self)
                self._sources.append(buffer)
            live.pop(tile, None)  # the newest write stands last
            live[tile] = buffer.data, offset - lead, down, across

        return load

    def _bind_store(self, command: c.Store, plain: Call) -> Call:
        tile, pattern = command.src, command.gm[0].pattern
        source = self._view(tile)
        if source is None:
            return plain
        is_large = source.nbytes >= WORTH_SPARING

        def store(address: int) -> None:
            try:
                target = self.memory.view(address, pattern, write=True)
            except LookupError:
                plain(address)
                return
            if self.listener.has_twin:
                self.listener.storing(command, address, target, source)
            if is_large:
                overwrite(target, source)
            else:
                target[...] = source

        return store

    def _bind_product_store(self, command: c.Store, plain: Call) -> Call:
        """A large product is put off, unless it goes into a fifo's slot and so is needed at once."""
        accumulators, overlaps, access = self._cube["acc"], self._overlaps(command.src), command.gm[0]
        pattern, may_wait = access.pattern, not command.internal

        def store(address: int) -> None:
            product = accumulators.newest(overlaps) if may_wait else None
            is_large = isinstance(product, Product) and product.multiplications >= WORTH_DEFERRING
            if isinstance(product, Product) and is_large and self.memory.is_quiet(address, pattern):
                self.memory.defer_store(command, address, product.as_sum(), self._sources)
                return
            try:
                target = self.memory.view(address, pattern, write=True)
            except LookupError:
                plain(address)
                return
            deposit(target, finish(matrix_of(accumulators.read(overlaps), command.src), target.dtype), access.atomic)

        return store

    def _bind_move(self, command: c.Move, plain: Call) -> Call:
        """A move that converts nothing is one copy within UB, and within the cube core only passes the reference on."""
        source, dest = command.src, command.destinations[0].tile
        if source.layout.space == dest.layout.space == "vec":
            given, target = self._view(source), self._view(dest)
            return plain if given is None or target is None else partial(target.__setitem__, ..., given)
        if "vec" in (source.layout.space, dest.layout.space):
            return plain
        buffer, overlaps = self._cube[source.layout.space], self._overlaps(source)
        live = self._cube[dest.layout.space].live

        def move() -> None:
            reference = buffer.reference(overlaps) or buffer.read(overlaps)
            live.pop(dest, None)  # the newest write stands last
            live[dest] = reference

        return move

    def _bind_matmul(self, command: c.Matmul) -> Call:
        """A matmul only adds a term to the accumulator's `Product`."""
        lhs, rhs, dst, start = command.lhs, command.rhs, command.dst, command.start
        left, right, results = self._cube["left"].read, self._cube["right"].read, self._cube["acc"]
        in_left, in_right, in_acc = map(self._overlaps, (lhs, rhs, dst))
        depth, dtypes = lhs.shape[1], (lhs.dtype, rhs.dtype)

        def multiply() -> None:
            product = results.newest(in_acc) if start is dst else None
            if not isinstance(product, Product) or product.dtypes != dtypes:
                product = Product(dst.shape, dtypes, widen(self.read(start)).copy() if start else None)
                results.write(dst, product)
            product.add(left(in_left), right(in_right), depth)

        return multiply

    def _bind_scalar_load(self, command: c.ScalarAccess, plain: Call) -> Call:
        pattern = command.gm[0].pattern

        def load(address: int) -> Any:
            try:
                return self.memory.element(address, pattern)
            except LookupError:
                return plain(address)

        return load

    def _bind_scalar_store(self, command: c.ScalarAccess, plain: Call) -> Call:
        pattern = command.gm[0].pattern
        if command.gm[0].atomic or not _converts_like_c(pattern.dtype):
            return plain

        def store(address: int, value: Any) -> None:
            if self.listener.has_twin:
                plain(address, value)
                return
            try:
                self.memory.view(address, pattern, write=True)[0] = value
            except (LookupError, OverflowError, ValueError):
                plain(address, value)

        return store

    def _bind_local_element(self, command: c.ScalarAccess, plain: Call) -> Call:
        access = command.local[0]
        dtype = access.tile.dtype
        if access.space != "vec" or not _converts_like_c(dtype):
            return plain
        data, _ = self.bytes_of("vec", 0)
        elements: Array = np.ndarray(len(data) - dtype.itemsize + 1, dtype, data, 0, (1,))  # one at each address

        def read(address: int) -> Any:
            return elements.item(address) if 0 <= address < len(elements) else plain(address)

        def write(address: int, value: Any) -> None:
            try:
                elements[address if address >= 0 else len(elements)] = value
            except (IndexError, OverflowError, ValueError):
                plain(address, value)

        return write if access.writes else read


def _converts_like_c(dtype: DType) -> bool:
    """Whether NumPy stores a Python number in this type as C would, or else refuses it."""
    return dtype.kind in "iu" or dtype == F32


def _is_patch(tile: TileSlice) -> bool:
    """Whether the slice lies inside its tile, and will only be read together with other parts of it.

    That is likely if it is at most a quarter of the tile, or starts in the middle of a fractal box.
    """
    (row, col, rows, cols), (height, width) = tile.rect, tile.layout.shape
    is_inside = 0 <= row <= height - rows and 0 <= col <= width - cols
    return is_inside and (rows * cols * 4 <= height * width or row % tile.layout.rows.box > 0)
