"""The work of blocks whose scalar code has run ahead. It is done when something else needs the memory that it touches.

Each launch gets a *level*, above that of every earlier launch that it conflicts with. The launches of one level are
independent, so their blocks are grouped by path, and each group is performed together.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ptolab.device.known import KnownBlock
from ptolab.device.performer import Performer
from ptolab.device.state import MachineState
from ptolab.engine.buffers import GlobalBuffer
from ptolab.engine.deferred.path import Blocks, PointerUse, joined
from ptolab.trace import BUFFER_BITS

# The backlog keeps freed buffers alive, and a result should still be in the cache when its reader comes.
_MAX_FREED_BYTES = 48 << 20
_MAX_ADDRESSES = 1 << 22
_MAX_BLOCKS = 4096
_MAX_LEVELS = 256


Groups = Mapping[KnownBlock, Sequence[Blocks]]  # with a `Blocks` for each core of a block


class Span(NamedTuple):
    """All that some blocks reach through one use of a pointer lies between two addresses."""

    use: PointerUse
    number: int
    buffer: GlobalBuffer
    start: int  # counted from the buffer's origin, so that buffers which share memory have the same addresses
    end: int


def rewritten_reads(spans: Sequence[Span]) -> frozenset[PointerUse]:
    """The uses that may read what another of them writes."""
    writes = [span for span in spans if span.use.writes]
    reads = [span for span in spans if not span.use.writes]
    return frozenset(
        read.use for read in reads for write in writes if read.start < write.end and write.start < read.end
    )


class _Group(NamedTuple):
    known: KnownBlock
    rewritten: frozenset[PointerUse]


_Hulls = dict[int, tuple[int, int]]  # for each level, the lowest and highest address


class Backlog:
    def __init__(self, state: MachineState) -> None:
        self._state = state
        self._performer = Performer(state)
        self._clear()

    def _clear(self) -> None:
        self._levels: list[dict[_Group, list[Sequence[Blocks]]]] = []
        self._buffers: dict[int, GlobalBuffer] = {}
        self._read: dict[int, _Hulls] = {}
        self._written: dict[int, _Hulls] = {}
        self._addresses = self._blocks = 0
        self._freed_before = self._state.memory.freed

    def add(self, groups: Groups, spans: Sequence[Span], rewritten: frozenset[PointerUse]) -> None:
        spans = [span for span in spans if not span.use.by_scalar_unit]
        level = 1 + max(map(self._last_conflict, spans), default=-1)
        if level == len(self._levels):
            self._levels.append({})
        for span in spans:
            self._note(span, level)
        for known, cores in groups.items():
            self._levels[level].setdefault(_Group(known, rewritten), []).append(cores)
            for blocks in cores:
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
                for (known, rewritten), groups in level.items():
                    self._performer.perform(known, list(map(joined, zip(*groups, strict=True))), rewritten)
