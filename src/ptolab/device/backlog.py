"""The work of blocks whose scalar code has run ahead. It is done when something else needs the memory that it touches.

Each launch gets a *level*, above that of every earlier launch that it conflicts with. The launches of one level are
independent, so their blocks are grouped by path, and each group takes the best short cut that it has.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from ptolab.device.calls import BoundCommands, EnginePool
from ptolab.device.listener import Cluster, CoreListener
from ptolab.device.state import MachineState
from ptolab.engine.buffers import GlobalBuffer
from ptolab.engine.deferred.lockstep import BlockEngine, Lockstep
from ptolab.engine.deferred.path import Blocks, PointerUse, Scalars, WorkPath, joined
from ptolab.engine.deferred.plans import FEWEST_BLOCKS, WORKSPACE_BYTES, LockstepPlan, LockstepPlans
from ptolab.engine.deferred.products import ProductForms
from ptolab.engine.pages import PAGES
from ptolab.numerics import OperandError
from ptolab.numerics.plan import Array
from ptolab.target import CoreKind
from ptolab.trace import BUFFER_BITS, Trace

# The backlog keeps freed buffers alive, and a result should still be in the cache when its reader comes.
_MAX_FREED_BYTES = 48 << 20
_MAX_ADDRESSES = 1 << 20
_MAX_BLOCKS = 4096
_MAX_LEVELS = 256


class KnownPath:
    """A path, with what has been worked out about it. It is kept from one run to the next, and holds no values."""

    def __init__(self, path: WorkPath, engines: EnginePool, kind: CoreKind) -> None:
        self.path = path
        self.engines = engines
        self.kind = kind

    @cached_property
    def products(self) -> ProductForms:
        return ProductForms(self.path, self.engines.table.storage)

    @cached_property
    def plans(self) -> LockstepPlans:
        return LockstepPlans(self.path, self.engines.table.storage)


class Span(NamedTuple):
    """All that some blocks reach through one use of a pointer lies between two addresses."""

    use: PointerUse
    number: int
    buffer: GlobalBuffer
    start: int  # counted from the buffer's origin, so that buffers which share memory have the same addresses
    end: int


def reads_own_writes(spans: Sequence[Span], by_scalar_unit: bool) -> bool:
    reads = [span for span in spans if not span.use.writes and span.use.by_scalar_unit == by_scalar_unit]
    writes = [span for span in spans if span.use.writes]
    return any(read.start < write.end and write.start < read.end for read in reads for write in writes)


class _Group(NamedTuple):
    known: KnownPath
    in_place: bool  # its launch may read what it writes


_Hulls = dict[int, tuple[int, int]]  # for each level, the lowest and highest address


class Backlog:
    def __init__(self, state: MachineState) -> None:
        self._state = state
        self._locksteps: dict[tuple[LockstepPlan, int], tuple[Lockstep, list[BoundCommands]]] = {}
        self._clear()

    def _clear(self) -> None:
        self._levels: list[dict[_Group, list[Blocks]]] = []
        self._buffers: dict[int, GlobalBuffer] = {}
        self._read: dict[int, _Hulls] = {}
        self._written: dict[int, _Hulls] = {}
        self._addresses = self._blocks = 0
        self._freed_before = self._state.memory.freed

    def add(self, groups: Mapping[KnownPath, Blocks], spans: Sequence[Span]) -> None:
        spans = [span for span in spans if not span.use.by_scalar_unit]
        level = 1 + max(map(self._last_conflict, spans), default=-1)
        if level == len(self._levels):
            self._levels.append({})
        for span in spans:
            self._note(span, level)
        in_place = reads_own_writes(spans, by_scalar_unit=False)
        for known, blocks in groups.items():
            self._levels[level].setdefault(_Group(known, in_place), []).append(blocks)
            self._addresses += blocks.addresses.size
            self._blocks += len(blocks.traces)
        if (
            self._addresses > _MAX_ADDRESSES
            or self._blocks > _MAX_BLOCKS
            or len(self._levels) > _MAX_LEVELS
            or self._state.memory.freed - self._freed_before > _MAX_FREED_BYTES
        ):
            self.materialize()

    def _last_conflict(self, span: Span) -> int:
        last = -1
        for hulls in (self._written, self._read) if span.use.writes else (self._written,):
            for level, (start, end) in hulls.get(span.start >> BUFFER_BITS, {}).items():
                if level > last and start < span.end and span.start < end:
                    last = level
        return last

    def _note(self, span: Span, level: int) -> None:
        use, number, buffer, start, end = span
        self._buffers[number] = buffer
        hulls = (self._written if use.writes else self._read).setdefault(start >> BUFFER_BITS, {})
        low, high = hulls.get(level, (start, end))
        hulls[level] = min(low, start), max(high, end)
        if not use.writes:
            buffer.readers.add(self)
        elif buffer.writer is not self:
            if buffer.writer:
                buffer.writer.materialize()
            buffer.set_writer(self)

    def materialize(self) -> None:
        levels, buffers = self._levels, self._buffers
        for buffer in buffers.values():
            buffer.readers.discard(self)
            if buffer.writer is self:
                buffer.set_writer(None)
        self._clear()
        with self._state.memory.reviving(buffers):
            for level in levels:
                for (known, in_place), groups in level.items():
                    self._perform(known, joined(groups), in_place)

    def _perform(self, known: KnownPath, blocks: Blocks, in_place: bool) -> None:
        memory = self._state.memory
        if known.kind == "cube" and not in_place:
            for form, (trace, scalars) in zip(known.products.of(blocks), blocks.each(), strict=True):
                if form is None:
                    self._replay(known, trace, scalars)
                else:
                    known.products.store(form, trace.addresses, memory)
            return
        # A run that looks for undefined data fills scratch tiles in its own way, which only single engines do.
        if known.kind == "vector" and len(blocks.traces) >= FEWEST_BLOCKS and not memory.fill:
            blocks = self._in_lockstep(known, blocks, in_place)
        for trace, scalars in blocks.each():
            self._replay(known, trace, scalars)

    def _listener(self, trace: Trace) -> CoreListener:
        return CoreListener(self._state, trace, Cluster(), has_twin=False)

    def _replay(self, known: KnownPath, trace: Trace, scalars: Scalars) -> None:
        state = self._state
        calls = known.engines.take(state.engine, known.kind, poisons=state.memory.fill != 0)
        calls.begin(state.memory, self._listener(trace))
        known.path.replay(calls, trace.addresses, scalars)
        known.engines.give_back(calls, known.kind)

    @cached_property
    def _workspace(self) -> Array:
        return PAGES.take(WORKSPACE_BYTES, zeroed=False)

    def _in_lockstep(self, known: KnownPath, blocks: Blocks, in_place: bool) -> Blocks:
        """Runs as many of the blocks in lockstep as is worth while, and gives back the rest."""
        memory = self._state.memory
        plan = known.plans.choose(blocks, None if in_place else memory)
        while plan and (count := plan.next_count(len(blocks.traces))):
            try:
                lockstep, calls = self._lockstep(known, plan, count)
            except OperandError:
                break
            batch, blocks = blocks.split(count)
            for own, trace in zip(calls, batch.traces, strict=False):
                own.begin(memory, self._listener(trace))
            lockstep.run(batch, memory, self._listener, calls)
            for own in calls:
                own.end()
        return blocks

    def _lockstep(self, known: KnownPath, plan: LockstepPlan, count: int) -> tuple[Lockstep, list[BoundCommands]]:
        if (plan, count) not in self._locksteps:
            lockstep, table = Lockstep(plan, count, self._workspace), known.engines.table
            rows = lockstep.rows if plan.one_by_one else ()
            engines = [BlockEngine(table.storage, plan.liveness.arenas, row) for row in rows]
            self._locksteps[plan, count] = lockstep, [BoundCommands(table, engine, poisons=False) for engine in engines]
        return self._locksteps[plan, count]
