"""Finds the steps that last stored some elements of global memory, from a run's traces."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from ptolab.checks.facts import step_in_path
from ptolab.explain.elements import BufferElements
from ptolab.findings import StepFact
from ptolab.findings.values import WrongStores
from ptolab.numerics.plan import Array
from ptolab.ordering.path import Path
from ptolab.timeline.recording import Recording
from ptolab.trace import BUFFER_BITS, OFFSET_MASK, Command, GlobalAccess, Site, Task, Trace

_NUMBER = np.dtype(np.int32)


class TracedStore(NamedTuple):
    trace: Trace
    position: int
    site: Site
    access: GlobalAccess
    addresses: Sequence[int]  # a scatter has many


def stores_in(trace: Trace, path: Path) -> Iterator[TracedStore]:
    """A core's stores to global memory, in order. `path` is that of the trace, not shortened."""
    accesses = [(command.site, access) for command in path.commands for access in command.gm]
    positions, items = path.global_accesses()
    for slot in np.flatnonzero(np.array([access.writes for _, access in accesses], bool)[items]).tolist():
        addresses = trace.indexed.get(slot, trace.addresses[slot : slot + 1])
        if len(addresses):
            site, access = accesses[items[slot]]
            yield TracedStore(trace, int(positions[slot]), site, access, addresses)


class StoreLog:
    def __init__(self, recording: Recording) -> None:
        self._buffers = recording.buffers
        self._path = cache(lambda trace: Path(trace.table, trace.steps, shorten=False))
        self._stores: dict[int, list[TracedStore]] = defaultdict(list)  # by buffer, in the order in which blocks ended
        for traces in recording.blocks:
            for trace in traces:
                for store in stores_in(trace, self._path(trace)):
                    self._stores[store.addresses[0] >> BUFFER_BITS].append(store)

    def step(self, trace: Trace, position: int) -> StepFact:
        return step_in_path(self._path(trace), trace, position)

    def issue(self, trace: Trace, command: Command, number: int) -> StepFact:
        """One of the steps at which a core issued a command."""
        return self.step(trace, int(self._path(trace).where(lambda other: other is command)[number]))

    def _last_stores(self, elements: BufferElements) -> Array:
        """For each element, one more than the index of its last store, or 0."""
        last = np.zeros(self._buffers[elements.buffer].size, _NUMBER)  # only the pages that are touched take memory
        for number, store in enumerate(self._stores[elements.buffer], 1):
            pattern = store.access.pattern
            shape = *pattern.shape, pattern.dtype.itemsize
            strides = [stride * _NUMBER.itemsize for stride in (*pattern.strides, 1)]
            for address in store.addresses:
                np.ndarray(shape, _NUMBER, last, (int(address) & OFFSET_MASK) * _NUMBER.itemsize, strides)[...] = number
        return last[elements.offsets]

    def blame(self, located: Iterable[BufferElements], count: int) -> tuple[list[WrongStores], int]:
        """The ops that stored `count` elements, task by task, and how many of the elements nothing stored."""
        stored = np.zeros(count, bool)
        found = []
        for elements in located:
            stores, numbers = self._stores[elements.buffer], self._last_stores(elements)
            stored[elements.picks[numbers > 0]] = True
            wrong = np.bincount(numbers, minlength=len(stores) + 1)[1:].tolist()
            by_op: dict[tuple[Task, Site], list[tuple[TracedStore, int]]] = defaultdict(list)
            for store, share in zip(stores, wrong, strict=True):
                by_op[store.trace.task, store.site].append((store, share))
            found += [self._summary(group) for group in by_op.values() if any(share for _, share in group)]
        found.sort(key=lambda stores: (stores.first.core.task.number, -stores.elements))
        return found, count - int(stored.sum())

    def _summary(self, group: Sequence[tuple[TracedStore, int]]) -> WrongStores:
        """`group` has all the stores of one op in one task, each with the number of wrong elements that it left."""
        wrong = [store for store, share in group if share]
        lasts = {store.trace: store.position for store, _ in group}
        firsts = {store.trace: store.position for store, _ in reversed(group)}
        repeats = max(Counter(store.trace for store, _ in group).values()) > 1
        first = min(wrong, key=lambda store: (store.trace.core.block, store.position))
        return WrongStores(
            first=self.step(first.trace, first.position),
            elements=sum(share for _, share in group),
            blocks=tuple(sorted({store.trace.core.block for store in wrong})),
            all_blocks=len({store.trace.core.block for store, _ in group}),
            stores=len(wrong),
            all_stores=len(group),
            only_last=repeats and all(lasts[store.trace] == store.position for store in wrong),
            only_first=repeats and all(firsts[store.trace] == store.position for store in wrong),
        )
