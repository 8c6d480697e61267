"""How much of simpler's task window and heap an orchestration needs.

There is one window and one heap for each depth of scope, and the last pair also serves all deeper scopes. Room is given
back in the order in which it was taken, and never while the scope that took it is open. So once the oldest open scope
holds it all, the runtime stops with a deadlock error. Source: `prepare_task` in simpler's `pto_orchestrator.cpp`.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from ptolab.diagnostics import InputError, Location
from ptolab.findings.runtime import RuntimeCapacityExceeded

DEPTHS = 4
MAX_SCOPE_DEPTH = 64
_HEAP_ALIGNMENT = 1024
# The variables with which simpler's sizes are set, and their defaults.
_WINDOW = "PTO2_RING_TASK_WINDOW", 16384
_HEAP = "PTO2_RING_HEAP", 256 << 20


def _sizes(variable: str, default: int) -> list[int]:
    """For each depth. The variable holds one size for all, or one for each."""
    words = [word.strip() for word in (os.environ.get(variable) or str(default)).split(",")]
    if len(words) not in (1, DEPTHS) or not all(word.isdecimal() for word in words):
        raise InputError(f"{variable} must be one integer, or {DEPTHS} with commas between them")
    return [int(word) for word in words] * (DEPTHS // len(words))


@contextmanager
def ring_sizes(task_window: int | Sequence[int], heap: int | Sequence[int]) -> Iterator[None]:
    """Sizes that one call asks for, for all depths or for each. They overrule the environment's, except where 0."""
    before = {variable: os.environ.get(variable) for variable, _ in (_WINDOW, _HEAP)}
    try:
        for (variable, default), given in ((_WINDOW, task_window), (_HEAP, heap)):
            wanted = [given] * DEPTHS if isinstance(given, int) else given
            if any(wanted):
                sizes = zip(wanted, _sizes(variable, default), strict=True)
                os.environ[variable] = ",".join(str(own or usual) for own, usual in sizes)
        yield
    finally:
        for variable, value in before.items():
            if value is None:
                os.environ.pop(variable, None)
            else:
                os.environ[variable] = value


@dataclass
class _Pool:
    """The window or the heap of one depth."""

    size: int
    reserved: int  # what can never be used
    used: int = 0
    peak: int = 0
    overflow: Location | None = None  # the first call that did not fit

    def take(self, amount: int, location: Location | None) -> None:
        self.used += amount
        self.peak = max(self.peak, self.used)
        if self.overflow is None and self.used + self.reserved > self.size:
            self.overflow = location


class CapacityUse:
    """With `whole`, the graph is built before it runs: all of it goes into the first window and heap, and stays."""

    def __init__(self, whole: bool) -> None:
        self._whole = whole
        self._windows = [_Pool(size, reserved=1) for size in _sizes(*_WINDOW)]
        self._heaps = [_Pool(size, reserved=0) for size in _sizes(*_HEAP)]
        self._holders: dict[int, int] = {}  # for each pool in use, the depth of the oldest open scope that uses it

    def take(self, depth: int, tasks: int, buffer_sizes: Iterable[int], location: Location | None) -> None:
        depth = 0 if self._whole else depth
        pool = min(depth, DEPTHS - 1)
        self._holders.setdefault(pool, depth)
        self._windows[pool].take(tasks, location)
        for size in buffer_sizes:
            self._heaps[pool].take(size + -size % _HEAP_ALIGNMENT, location)

    def end_scope(self, depth: int) -> None:
        pool = min(depth, DEPTHS - 1)
        if self._holders.get(pool) == depth:
            del self._holders[pool]
            self._windows[pool].used = self._heaps[pool].used = 0

    def problems(self) -> Iterator[RuntimeCapacityExceeded]:
        for pools, (variable, _) in ((self._windows, _WINDOW), (self._heaps, _HEAP)):
            full = [pool for pool in pools if pool.peak + pool.reserved > pool.size]
            if full:
                worst = max(full, key=lambda pool: pool.peak)
                is_heap = pools is self._heaps
                yield RuntimeCapacityExceeded(
                    kind="deadlock",
                    severity="warning",
                    places=(worst.overflow,) if worst.overflow else (),
                    is_heap=is_heap,
                    whole=self._whole,
                    used=worst.peak,
                    size=worst.size,
                    needed=worst.peak if is_heap else 1 << worst.peak.bit_length(),  # a window is a power of two
                    variable=variable,
                )
