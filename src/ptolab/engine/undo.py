"""Keeps what the caller's arrays held before a run, so that it can be repeated.

Only the pages that the run writes are kept. A cache of keys and values may be huge, and get just one new row.
"""

from __future__ import annotations

import re
from collections import Counter
from typing import NamedTuple

import numpy as np

from ptolab.engine.buffers import GlobalBuffer
from ptolab.numerics.plan import Array
from ptolab.numerics.zeros import is_zero

PAGE = 1 << 14  # bytes

_SMALL = 1 << 22
_UNSAVED_PAGES = re.compile(b"\1+")


class SavedBytes(NamedTuple):
    buffer: GlobalBuffer
    start: int
    old: Array

    @property
    def now(self) -> Array:
        return self.buffer.data[self.start : self.start + len(self.old)]


class UndoLog:
    def __init__(self) -> None:
        self.entries: list[SavedBytes] = []  # in order of time, since buffers may share memory
        self._saved: Counter[GlobalBuffer] = Counter()  # bytes

    def guard(self, buffer: GlobalBuffer) -> None:
        buffer.unsaved = bytearray(b"\1") * -(-len(buffer.data) // PAGE)

    def save(self, buffer: GlobalBuffer, start: int, end: int) -> None:
        """Call it before these bytes of a guarded buffer are written."""
        unsaved, size = buffer.unsaved, len(buffer.data)
        wanted = start // PAGE, -(-end // PAGE)
        if unsaved.find(1, *wanted) < 0:
            return
        if size <= _SMALL or self._saved[buffer] > size // 16:  # it is then quicker to save all that is left
            wanted = 0, len(unsaved)
        for first, last in [run.span() for run in _UNSAVED_PAGES.finditer(unsaved, *wanted)]:
            unsaved[first:last] = bytes(last - first)
            part = buffer.data[first * PAGE : last * PAGE]
            old = np.zeros(len(part), np.uint8) if is_zero(part) else part.copy()  # new zeros take no memory
            self.entries.append(SavedBytes(buffer, first * PAGE, old))
            self._saved[buffer] += len(old)
        if self._saved[buffer] == size:
            unsaved.clear()

    def undo(self) -> None:
        for entry in reversed(self.entries):
            entry.now[...] = entry.old

    def original(self, buffer: GlobalBuffer, start: int = 0, end: int | None = None) -> Array:
        """Some bytes of a buffer, as they were before the run."""
        result = buffer.data[start:end].copy()
        for entry in self.entries:
            if entry.buffer is buffer:
                old = entry.old[max(start - entry.start, 0) :]
                part = result[max(entry.start - start, 0) :][: len(old)]
                part[...] = old[: len(part)]
        return result
