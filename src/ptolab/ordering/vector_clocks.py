"""Happens-before over threads and edges, as vector clocks that are worked out one component at a time."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, reduce

import numpy as np

from ptolab.ordering.arrays import Ints, Mask, grouped
from ptolab.ordering.edges import ISSUE, Edges

POSITION_BITS = 32
NEVER = 1 << 30  # a position past the end of every trace
SWEEP_COST = 400  # of one sweep, in rounds
SWEEP_CELLS = 1 << 23  # how many positions a sweep holds at once


def keyed(thread: Ints, position: Ints) -> Ints:
    return (thread.astype(np.int64, copy=False) << POSITION_BITS) + position


class EdgeGraph:
    """Edges sorted by where they arrive. An edge that arrives on the thread `common` holds all the others too."""

    def __init__(self, edges: Edges, common: int | None = None) -> None:
        arrivals = keyed(edges.dest, edges.since)
        order = np.argsort(arrivals, kind="stable")
        self._arrivals = np.concatenate([[-1], arrivals[order]])  # index 0 stands for "no edge"
        self.source, self._upto = edges.source[order], edges.upto[order]
        self._common = common if common is not None and (edges.dest == common).any() else None
        self._floor = self._arrivals >> POSITION_BITS << POSITION_BITS  # keeps a running maximum within a thread
        self._feeds = self.latest(self.source, self._upto)

    def latest(self, thread: Ints, position: Ints) -> list[Ints]:
        """The last edges that hold these points, as indices into the result of `spread`."""
        found = []
        for on in [thread] if self._common is None else [thread, np.full(len(thread), self._common)]:
            index = np.searchsorted(self._arrivals, keyed(on, position), "right") - 1
            found.append(np.where(self._arrivals[index] >> POSITION_BITS == on, index, 0))
        return found

    def spread(self, seeds: Mask) -> Ints:
        """After each edge, the last position of one thread that is known to be done, or -1.

        `seeds` marks the edges that leave that thread. What is known only grows along a thread, so the best walk enters
        no thread twice, and the rounds are as few as the threads on it, however long the trace is.
        """
        return self._in_rounds(seeds)[0]

    def _in_rounds(self, seeds: Mask) -> tuple[Ints, int]:
        """Also says how many rounds it took."""
        known, rounds = np.zeros(len(self._floor), np.int64), 1
        np.add(self._upto, 1, out=known[1:], where=seeds)
        while True:
            known += self._floor
            np.maximum.accumulate(known, out=known)
            known -= self._floor
            carried = reduce(np.maximum, map(known.take, self._feeds))
            if not (carried > known[1:]).any():
                return (known - 1).astype(np.int32), rounds
            np.maximum(known[1:], carried, out=known[1:])
            rounds += 1

    def spread_each(self, labels: Ints, wanted: Sequence[int]) -> Iterator[Ints]:
        """`spread` for each wanted label, of the edges that have it.

        Where many labels take many rounds, one sweep through the edges that carries a whole vector is quicker.
        """
        for done, label in enumerate(wanted, 1):
            clock, rounds = self._in_rounds(labels == label)
            yield clock
            if rounds * (len(wanted) - done) > SWEEP_COST and self._sweep:
                yield from self._swept(labels, wanted[done:])
                return

    def _swept(self, labels: Ints, wanted: Sequence[int]) -> Iterator[Ints]:
        width = max(1, SWEEP_CELLS // len(self._arrivals))
        for start in range(0, len(wanted), width):
            some = wanted[start : start + width]
            known = np.full((len(self._arrivals), len(some)), -1, np.int32)
            np.copyto(known[1:], self._upto[:, None], where=labels[:, None] == some)
            rows = list(known)
            for edge, earlier in self._sweep:
                np.maximum(rows[edge], rows[earlier], out=rows[edge])
            yield from known.T

    @cached_property
    def _sweep(self) -> list[tuple[int, int]]:
        """Pairs of an edge and one that it learns from, which is complete by then. Empty if there is a cycle."""
        previous = np.where(self._floor[1:] == self._floor[:-1], np.arange(len(self._upto)), 0)
        needs = [(), *zip(previous.tolist(), *(feed.tolist() for feed in self._feeds), strict=True)]
        is_done, pairs = [True] + [False] * len(self._upto), []
        for first in range(1, len(needs)):
            stack = [] if is_done[first] else [first]
            while stack:
                edge = stack[-1]
                for earlier in needs[edge]:
                    if not is_done[earlier]:
                        stack.append(earlier)
                        break
                else:
                    is_done[stack.pop()] = True
                    pairs += [(edge, earlier) for earlier in needs[edge] if earlier]
                if len(stack) > len(needs):
                    return []
        return pairs


class CoreOrder:
    """The order among the steps of one path."""

    def __init__(self, edges: Edges) -> None:
        self._graph = EdgeGraph(edges, ISSUE)
        self._clocks: dict[int, Ints] = {}

    def _known(self, source: int, arrivals: list[Ints]) -> Ints:
        """The last position of `source` that is done after these edges, or -1."""
        if source not in self._clocks:
            self._clocks[source] = self._graph.spread(self._graph.source == source)
        return reduce(np.maximum, map(self._clocks[source].take, arrivals))

    def passed(self, sources: Iterable[int], thread: Ints, position: Ints) -> Iterator[Ints]:
        """For each of some pipes, its last position that a signal from these points follows, or -1.

        A signal follows all that is on its own thread.
        """
        arrivals = self._graph.latest(thread, position)
        return (np.where(thread == source, position, self._known(source, arrivals)) for source in sources)

    def precedes(self, source: Ints, upto: Ints, thread: Ints, position: Ints) -> Mask:
        result = np.zeros(len(source), bool)
        for number, rows in grouped(source):
            known = position[rows]
            if number != ISSUE:
                known = self._known(number, self._graph.latest(thread[rows], known))
            result[rows] = known >= upto[rows]
        return result
