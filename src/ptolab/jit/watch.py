"""The debugging hook: shows the user a core's values after a chosen line."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ptolab.device.core import Core
from ptolab.diagnostics import InputError, Location
from ptolab.ir import Inst, Module
from ptolab.numerics.formats import dtype_of
from ptolab.steps.tiles import TileRef


class Watch(NamedTuple):
    """`callback` is called after each op on one of `lines`, which are lines of the IR text or of its Python origin.

    A line is a number, or "FILE:NUMBER", where the end of the file's path is enough.
    """

    lines: Collection[int | str]
    callback: Callable[[Snapshot], None]

    def covers(self, inst: Inst) -> bool:
        return any(_is_on(inst, line) for line in self.lines)

    def require_ops(self, modules: Sequence[Module]) -> None:
        """Refuses a line that has no op. Of a range, one line is enough."""
        insts = [inst for module in modules for inst in module.walk() if not inst.regions]
        empty = [line for line in self.lines if not any(_is_on(inst, line) for inst in insts)]
        if empty and not (isinstance(self.lines, range) and len(empty) < len(self.lines)):
            raise InputError(f"nothing to watch: no op is on the line {empty[0]}")


def _is_on(inst: Inst, line: int | str) -> bool:
    return any(is_line(at, line) for at in (inst.location, *inst.location.origins()))


def is_line(at: Location, line: int | str) -> bool:
    file, _, number = str(line).rpartition(":")
    return str(at.line) == number and f"/{at.file}".endswith(f"/{file}" if file else "")


class Snapshot(Mapping[str, Any]):
    """The scalars and tiles in scope, by name. A tile is read when asked for, as a copy of its valid part.

    Constants and numbered temporaries can be looked up, but are listed only if the op uses them.
    """

    def __init__(
        self,
        core: Core,
        inst: Inst,
        values: Mapping[str, Any],
        iteration: tuple[int, ...],
        constants: Collection[str] = (),
    ) -> None:
        self.op = inst.name
        self.location: Location = inst.location
        names = (value.name for value in (*inst.operands, *inst.results))
        self.operands = [name for name in dict.fromkeys(names) if name in values]  # with its results
        self.task = core.trace.task.name
        self.device, self.block, self.core = core.id.device, core.id.block, core.id.name
        self.iteration = iteration  # the index of each `scf.for` around the line, outermost first
        self._engine = core.calls.engine
        self._values = values
        self._listed = [name for name in values if name in self.operands or not (name.isdecimal() or name in constants)]

    def __getitem__(self, name: str) -> Any:
        value = self._values[name.removeprefix("%")]
        if not isinstance(value, TileRef):
            return value
        if 0 in value.valid:
            return np.empty(value.valid, dtype_of(value.layout.element))
        tile = self._engine.storage.slice(value.layout, (value.row, value.col, *value.valid))
        return self._engine.read(tile).copy()

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and name.removeprefix("%") in self._values

    def __iter__(self) -> Iterator[str]:
        return iter(self._listed)

    def __len__(self) -> int:
        return len(self._listed)
