"""An engine that follows each NaN, infinity, overflow and saturation from the op that made it to all that it reaches.

Every element carries a mark that names the first such origin among the values that it was made from. The marks travel
by the same rules as those of uninitialized data. They are lost in scatters, in micro-ops and in host code.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from ptolab.checks.taint.marks import CERTAIN, ORIGIN, MarkArray
from ptolab.checks.taint.rules import result_marks
from ptolab.checks.taint.shadow import Shadow
from ptolab.device.listener import CoreListener
from ptolab.engine import Call, Listener
from ptolab.engine.fast import FastEngine
from ptolab.engine.memory import GlobalMemory
from ptolab.explain.anomalies import Arisen, Computation, numbers, scalars_of
from ptolab.explain.local_shadow import LocalShadow
from ptolab.numerics.encodings import DType, name_of
from ptolab.numerics.plan import Array
from ptolab.trace import BUFFER_BITS, OFFSET_MASK, Access, Command, GlobalAccess, LocalAccess, Trace
from ptolab.trace import commands as c
from ptolab.trace.footprint import first_common_byte
from ptolab.trace.records import selecting
from ptolab.trace.storage import LocalStorage

_EXACT_ORIGINS = ORIGIN // 2  # after so many, all the later issues of a command share one mark


class Occurrence(NamedTuple):
    """An anomaly, at one issue of a command."""

    arisen: Arisen
    element: str
    trace: Trace
    command: Command
    issue: int  # how often the core had issued the command before


class MarkedMemory(GlobalMemory):
    """Global memory with its marks, and the events that they name. An earlier event has a greater mark."""

    def __init__(self, limit: int) -> None:
        super().__init__(limit, undoable=True)
        self.shadows: dict[int, Shadow] = {}  # by buffer
        self.occurrences: dict[int, Occurrence] = {}  # by mark
        self._latest: dict[tuple[Command, str], int] = {}

    def mark_for(self, occurrence: Occurrence) -> int:
        key = occurrence.command, occurrence.arisen.anomaly
        if len(self.occurrences) < _EXACT_ORIGINS or key not in self._latest:
            self._latest[key] = mark = CERTAIN | max(ORIGIN - len(self.occurrences), 1)
            self.occurrences.setdefault(
                mark, occurrence._replace(arisen=occurrence.arisen._replace(where=np.zeros(0, bool)))
            )
        return self._latest[key]

    def marks(self, access: GlobalAccess, address: int) -> MarkArray | None:
        shadow = self.shadows.get(address >> BUFFER_BITS)
        return shadow.decoded(shadow.view(address & OFFSET_MASK, access.pattern), access.pattern) if shadow else None

    def set_marks(self, access: GlobalAccess, address: int, marks: MarkArray | None) -> None:
        number = address >> BUFFER_BITS
        if marks is not None and number not in self.shadows:
            self.shadows[number] = Shadow(self.info[number].size, blank=0)
        if number in self.shadows:
            self.shadows[number].write(address & OFFSET_MASK, access.pattern, marks)


class _Flow(NamedTuple):
    """Between which of a command's operands values pass."""

    sources: list[Access]
    dests: list[Access]
    overwritten: list[Access]  # the sources whose bytes it may change
    converts: bool  # it has one source, of another type than a result, so that a finite result may still be wrong

    @classmethod
    def of(cls, command: Command) -> _Flow:
        accesses: list[Access] = [*command.local, *command.gm]
        sources = [access for access in accesses if (access.reads or access.atomic) and not access.scratch]
        written = [access for access in accesses if access.writes]
        dests = [access for access in written if not access.scratch]
        overwritten = [source for source in sources if any(_may_overlap(source, other) for other in written)]
        converts = len(sources) == 1 and any(_dtype(dest) != _dtype(sources[0]) for dest in dests)
        return cls(sources, dests, overwritten, converts)


def _may_overlap(a: Access, b: Access) -> bool:
    return a.space == b.space and (
        isinstance(a, GlobalAccess) or first_common_byte(a.footprint, b.footprint) is not None
    )


def _dtype(access: Access) -> DType:
    assert isinstance(access, GlobalAccess | LocalAccess)
    return access.pattern.dtype if isinstance(access, GlobalAccess) else access.tile.dtype


class OriginEngine(FastEngine):
    memory: MarkedMemory
    listener: CoreListener

    def __init__(self, storage: LocalStorage) -> None:
        super().__init__(storage)
        self.shadow = LocalShadow(storage, np.uint16)
        self._issues: Counter[Command] = Counter()
        self._scalar_mark = 0  # of the last marked element that the scalar unit read

    def begin(self, memory: GlobalMemory, listener: Listener) -> None:
        super().begin(memory, listener)
        self.shadow.clear()
        self._issues.clear()
        self._scalar_mark = 0

    def bind(self, command: Command) -> Call:
        perform = super().bind(command)
        match command:
            case c.ScalarAccess():
                return partial(self._follow_scalar, command, perform)
            case _ if any(access.based for access in command.local):
                return perform
            case c.Load():
                return partial(self._follow_load, command, perform)
            case c.Compute() | c.Matmul() | c.Move() | c.Store():
                return partial(self._follow_computation, command, _Flow.of(command), perform)
            case c.Indexed() if command.gm[0].reads:
                return partial(self._follow_gather, command, perform)
            case c.Copy() | c.AsyncCopy():
                return partial(self._follow_copy, command, perform)
        return perform

    # Each of these performs a command, and moves the marks along with the values.

    def _follow_load(self, command: c.Load, perform: Call, *operands: Any) -> None:
        perform(*operands)
        marks = self.memory.marks(command.gm[0], operands[0])
        if command.padding:
            self.shadow.write(command.padding.tile, None)
        self.shadow.write(command.dst, None if marks is None else marks.reshape(command.dst.shape))

    def _follow_gather(self, command: c.Indexed, perform: Call, *operands: Any) -> None:
        perform(*operands)
        shadow = self.memory.shadows.get(operands[0] >> BUFFER_BITS)
        not_finite = ~np.isfinite(numbers(self.read(command.tile)))
        self.shadow.write(command.tile, not_finite * shadow.stored().max() if shadow and not_finite.any() else None)

    def _follow_copy(self, command: c.Copy | c.AsyncCopy, perform: Call, *operands: Any) -> None:
        perform(*operands)
        sources, dests, _ = command.transfer
        found = (self.memory.marks(access, address) for access, address in zip(sources, operands, strict=False))
        marked = [marks.ravel() for marks in found if marks is not None]
        for access, address in zip(dests, operands[len(sources) :], strict=True):
            fitting = [marks for marks in marked if marks.size == np.prod(access.pattern.shape)]
            if fitting or not access.atomic:
                self.memory.set_marks(access, address, np.maximum.reduce(fitting) if fitting else None)

    def _follow_scalar(self, command: c.ScalarAccess, perform: Call, *operands: Any) -> Any:
        """Scalar arithmetic carries no marks. A scalar that is not finite is taken to come from the last one read."""
        result, (address, *value) = perform(*operands), operands
        mark = self._scalar_mark if value and not np.isfinite(float(value[0])) else 0
        if command.gm and value:
            self.memory.set_marks(command.gm[0], address, np.full(1, mark, np.uint16) if mark else None)
        elif command.gm:
            self._scalar_mark = _greatest(self.memory.marks(command.gm[0], address)) or self._scalar_mark
        else:
            layout = command.local[0].tile.layout._replace(address=address)
            element = self.storage.slice(layout, (0, 0, 1, 1))
            if value:
                self.shadow.write(element, np.full((1, 1), mark, np.uint16) if mark else None)
            else:
                self._scalar_mark = _greatest(self.shadow.read(element)) or self._scalar_mark
        return result

    def _follow_computation(self, command: Command, flow: _Flow, perform: Call, *operands: Any) -> None:
        address = operands[0] if command.gm else 0
        before = {source: self._values(source, address).copy() for source in flow.overwritten}
        found = [(source, self._marks(source, address)) for source in flow.sources]
        marked = [(source, marks) for source, marks in found if marks is not None and marks.any()]
        perform(*operands)
        for dest in filter(self._owner, flow.dests):
            stored = self._values(dest, address)
            if not (marked or self._scalar_mark or flow.converts) and np.isfinite(numbers(stored)).all():
                self._set_marks(dest, address, None)
                continue
            inputs = {source: self._values(source, address) for source in flow.sources} | before
            computation = Computation(command, inputs, scalars_of(command, operands))
            marks = self._passed_on(computation, marked, dest, stored)
            for arisen in computation.anomalies(dest, stored):
                occurrence = Occurrence(
                    arisen, name_of(stored.dtype), self.listener.trace, command, self._issues[command]
                )
                own = arisen.where * np.uint16(self.memory.mark_for(occurrence))
                marks = own if marks is None else np.maximum(marks, own)
            self._set_marks(dest, address, marks)
        self._issues[command] += 1

    def _passed_on(
        self, computation: Computation, marked: Sequence[tuple[Access, MarkArray]], dest: Access, stored: Array
    ) -> MarkArray | None:
        """A result that is not finite owes that to inputs that are not. A -inf that vanishes was a mask."""
        command, inputs, scalars = computation
        from_scalar = 0 if np.isfinite(scalars).all() else self._scalar_mark
        if not marked:
            return np.full(dest.shape, from_scalar, np.uint16) if from_scalar else None
        selectors = [inputs[access].tobytes() for access in selecting(command)]

        def through(passes: Call) -> MarkArray:
            kept = [(source, marks * passes(numbers(inputs[source]))) for source, marks in marked]
            kept = [(source, marks) for source, marks in kept if marks.any()]
            marks = result_marks(command, [pair for pair in kept if isinstance(pair[0], LocalAccess)], dest, selectors)
            return reduce(np.maximum, (old for source, old in kept if source.atomic), marks)

        marks = through(lambda values: values != -np.inf)
        is_finite = np.isfinite(numbers(stored))
        if not is_finite.all():
            marks = np.where(is_finite, marks, through(lambda values: ~np.isfinite(values)))
        return np.maximum(np.where(marks, marks | CERTAIN, marks), np.uint16(from_scalar))

    # The values and marks of one operand, in its shape of rows and columns.

    def _owner(self, access: Access) -> OriginEngine | None:
        engine = self if access.owner is None else self.listener.peer(access.owner)
        return engine if isinstance(engine, OriginEngine) else None

    def _values(self, access: Access, address: int) -> Array:
        if isinstance(access, GlobalAccess):
            return self.memory.view(address, access.pattern).reshape(access.shape)
        owner = self._owner(access)
        assert owner and isinstance(access, LocalAccess)
        return owner.read(access.tile)

    def _marks(self, access: Access, address: int) -> MarkArray | None:
        if isinstance(access, GlobalAccess):
            marks = self.memory.marks(access, address)
            return None if marks is None else marks.reshape(access.shape)
        assert isinstance(access, LocalAccess)
        return self.shadow.read(access.tile)

    def _set_marks(self, access: Access, address: int, marks: MarkArray | None) -> None:
        if isinstance(access, GlobalAccess):
            self.memory.set_marks(access, address, marks)
        elif (owner := self._owner(access)) and isinstance(access, LocalAccess):
            owner.shadow.write(access.tile, marks)


def _greatest(marks: MarkArray | None) -> int:
    return 0 if marks is None else int(marks.max())
