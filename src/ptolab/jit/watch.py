"""The debugging hook: shows the user a core's values after a chosen line."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from ptolab.device.core import Core
from ptolab.diagnostics import Location
from ptolab.ir import Inst
from ptolab.numerics.formats import dtype_of
from ptolab.steps.tiles import TileRef


class Watch(NamedTuple):
    """`callback` is called after each op on one of `lines`, which are lines of the IR text or of its Python origin."""

    lines: frozenset[int] | set[int] | tuple[int, ...] | list[int] | range
    callback: Callable[[Snapshot], None]

    def covers(self, inst: Inst) -> bool:
        at = inst.location
        return at.line in self.lines or (at.origin is not None and at.origin.line in self.lines)


class Snapshot(Mapping[str, Any]):
    """The scalars and tiles in scope, by name. A tile is read when asked for, as a copy of its valid part."""

    def __init__(self, core: Core, inst: Inst, values: Mapping[str, Any], iteration: tuple[int, ...]) -> None:
        self.op = inst.name
        self.location: Location = inst.location
        self.device, self.block, self.core = core.id.device, core.id.block, core.id.name
        self.iteration = iteration  # the index of each `scf.for` around the line, outermost first
        self._engine = core.calls.engine
        self._values = values

    def __getitem__(self, name: str) -> Any:
        value = self._values[name.removeprefix("%")]
        if not isinstance(value, TileRef):
            return value
        if 0 in value.valid:
            return np.empty(value.valid, dtype_of(value.layout.element))
        tile = self._engine.storage.slice(value.layout, (value.row, value.col, *value.valid))
        return self._engine.read(tile).copy()

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)
