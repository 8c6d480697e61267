"""An engine that keeps f16 and bf16 values as f32 from op to op, to tell rounding from logic.

Memory holds the narrow values as ever. Beside each lies its wide value, which counts for as long as it still rounds to
those bits. So a copy of bytes, or a write by another route, needs no care: it only loses the extra precision.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from ptolab.engine import Listener, ReferenceEngine
from ptolab.engine.memory import GlobalMemory
from ptolab.explain.local_shadow import LocalShadow
from ptolab.numerics.encodings import F32, DType, bits_of, is_float, widen
from ptolab.numerics.plan import Array
from ptolab.trace import BUFFER_BITS, OFFSET_MASK, Command
from ptolab.trace import commands as c
from ptolab.trace.access import AccessShape
from ptolab.trace.storage import LocalStorage
from ptolab.trace.tiles import TileSlice
from ptolab.traits import Dataflow

_BY_POSITION = Dataflow.ROUTE, Dataflow.INDEX, Dataflow.ANY  # such an op may depend on the size of an element


def _is_half(dtype: DType) -> bool:
    return dtype.itemsize == 2 and is_float(dtype)


def _precise(narrow: Array, wide: Array | None) -> Array:
    if wide is None:
        return widen(narrow)
    return np.where(bits_of(wide.astype(narrow.dtype)) == bits_of(narrow), wide, widen(narrow))


def _widened(argument: Any) -> Any:
    if isinstance(argument, c.Runtime) and _is_half(argument.dtype):
        return argument._replace(dtype=F32)
    return argument.astype(F32) if isinstance(argument, np.ndarray) and _is_half(argument.dtype) else argument


class WideMemory(GlobalMemory):
    def __init__(self, limit: int) -> None:
        super().__init__(limit, undoable=True)
        self._wide: dict[int, Array] = {}  # by buffer: an f32 for every two bytes

    def wide(self, address: int, pattern: AccessShape, write: bool = False) -> Array | None:
        number = address >> BUFFER_BITS
        if number not in self._wide:
            if not write:
                return None
            self._wide[number] = np.zeros(self.info[number].size // 2 + 1, F32)
        strides = [2 * stride for stride in pattern.strides]
        return np.ndarray(pattern.shape, F32, self._wide[number], 2 * (address & OFFSET_MASK), strides)


class WideEngine(ReferenceEngine):
    memory: WideMemory

    def __init__(self, storage: LocalStorage) -> None:
        super().__init__(storage)
        self._shadow = LocalShadow(storage, F32)
        self._reads_wide = False

    def begin(self, memory: GlobalMemory, listener: Listener) -> None:
        super().begin(memory, listener)
        self._shadow.clear()

    @contextmanager
    def _reading_wide(self) -> Iterator[None]:
        self._reads_wide = True
        try:
            yield
        finally:
            self._reads_wide = False

    def read(self, tile: TileSlice) -> Array:
        values = super().read(tile)
        return _precise(values, self._shadow.read(tile)) if self._reads_wide and _is_half(tile.dtype) else values

    def write(self, tile: TileSlice, matrix: Array) -> None:
        if _is_half(tile.dtype) and matrix.dtype == F32:
            self._shadow.write(tile, matrix)
            matrix = matrix.astype(tile.dtype)
        super().write(tile, matrix)

    def _compute(self, command: c.Compute, *operands: Any) -> None:
        tiles = [access for access in command.local if not access.scratch]
        if not any(_is_half(a.tile.dtype) for a in tiles) or any(a.reads and a.dataflow in _BY_POSITION for a in tiles):
            super()._compute(command, *operands)
            return
        function, arguments = command.function, {name: _widened(value) for name, value in command.arguments.items()}
        if function == "quantize.cvt" and all(a.tile.dtype == F32 or _is_half(a.tile.dtype) for a in tiles):
            function, arguments = "broadcast.expand", {name: arguments[name] for name in ("src", "dst")}
        with self._reading_wide():
            super()._compute(replace(command, function=function, arguments=arguments), *operands)

    def _matmul(self, command: c.Matmul) -> None:
        with self._reading_wide():
            super()._matmul(command)

    def _load(self, command: c.Load, address: int) -> None:
        super()._load(command, address)
        if _is_half(command.dst.dtype) and (wide := self.memory.wide(address, command.gm[0].pattern)) is not None:
            self._shadow.write(command.dst, wide.reshape(command.dst.shape))

    def _converted(self, tile: TileSlice, dtype: DType, epilogue: c.Epilogue, *scale: Any) -> Array:
        is_float_already = _is_half(tile.dtype) or (tile.dtype == F32 and tile.layout.space == "acc")
        if not (_is_half(dtype) and is_float_already) or epilogue != c.Epilogue(relu=epilogue.relu):
            return super()._converted(tile, dtype, epilogue, *scale)
        with self._reading_wide():
            return np.maximum(self.read(tile), 0) if epilogue.relu else self.read(tile)

    def _deposit(self, command: Command, address: int, target: Array, values: Array) -> None:
        is_wide = _is_half(target.dtype) and values.dtype == F32
        wide = self.memory.wide(address, command.gm[0].pattern, write=True) if is_wide else None
        if wide is None:
            super()._deposit(command, address, target, values)
            return
        wide[...] = _precise(target, wide)
        super()._deposit(command, address, wide, values)
        target[...] = wide.astype(target.dtype)
