"""Proves order by a short search backwards from each point, whose cost does not grow with the number of threads."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from ptolab.ordering.arrays import Ints, Mask, heads, ranges, ranked
from ptolab.ordering.edges import Edges
from ptolab.ordering.vector_clocks import POSITION_BITS, keyed

BATCH = 1 << 13  # questions, whose arrays then stay in the CPU's cache
BUDGET = 8  # points that a search may visit, for each question and each edge
ASKED_OFTEN = 8  # questions in a row about one source, on average
HOPS = 8  # the most edges on a walk that is tried


class Channels:
    """A *channel* is all the edges from one thread to one other."""

    def __init__(self, edges: Edges) -> None:
        self._keys, channel = ranked(keyed(edges.dest, edges.source))
        self._dests, self._sources = np.divmod(self._keys, 1 << POSITION_BITS)
        arrivals = keyed(channel, edges.since)
        order = arrivals.argsort(kind="stable")
        self._arrivals = np.append(-1, arrivals[order])  # index 0 stands for "no edge"
        self._known = np.append(-1, np.maximum.accumulate(keyed(channel, edges.upto)[order]))
        self._edges = edges

    @cached_property
    def _departures(self) -> tuple[Ints, Ints]:
        """The points from which edges leave, in rising order, and the index of the edge of each."""
        departures = keyed(self._edges.source, self._edges.upto)
        order = departures.argsort(kind="stable")
        return departures[order], order

    def _upto(self, channel: Ints, position: Ints) -> Ints:
        """The last position of each channel's source that is done at `position` of its destination, or below 0."""
        index = self._arrivals.searchsorted(keyed(channel, position), "right") - 1
        upto: Ints = self._known[index] - (channel << POSITION_BITS)
        return upto

    def prove(self, source: Ints, upto: Ints, threads: Ints, positions: Ints) -> Mask:
        """For each question, whether a walk was found from `source` at `upto` to one of the points in its column.

        False proves nothing. A position of -1 is no point.
        """
        budget = BUDGET * (len(source) + len(self._known)) // max(len(source), 1)  # for each question
        batches = (slice(start, start + BATCH) for start in range(0, len(source), BATCH))
        found = (self._prove_batch(source[at], upto[at], threads[:, at], positions[:, at], budget) for at in batches)
        return np.concatenate(list(found))

    def _prove_batch(self, source: Ints, upto: Ints, threads: Ints, positions: Ints, budget: int) -> Mask:
        """Where all cores meet at a barrier, each source is asked about many times, and its next edge leads there."""
        is_new = heads(source, upto)
        if np.count_nonzero(is_new) * ASKED_OFTEN > len(source):
            return self._search(source, upto, threads, positions, budget)
        (departures, edges), which = self._departures, is_new.cumsum() - 1
        edge = edges.take(departures.searchsorted(keyed(source[is_new], upto[is_new])), mode="clip")
        follows = (self._edges.source[edge] == source[is_new]) & (self._edges.upto[edge] >= upto[is_new])
        hub, since = self._edges.dest[edge][which], self._edges.since[edge][which]
        arrives = [self._is_one_edge(hub, since, *point) for point in zip(threads, positions, strict=True)]
        proved: Mask = follows[which] & np.any(arrives, axis=0)
        if len(rest := np.flatnonzero(~proved)):
            proved[rest] = self._search(source[rest], upto[rest], threads[:, rest], positions[:, rest], budget)
        return proved

    def _is_one_edge(self, source: Ints, upto: Ints, thread: Ints, position: Ints) -> Mask:
        key = keyed(thread, source)
        channel = np.minimum(self._keys.searchsorted(key), len(self._keys) - 1)
        found: Mask = (self._keys[channel] == key) & (position >= 0)
        direct = np.flatnonzero(found)
        found[direct] = self._upto(channel[direct], position[direct]) >= upto[direct]
        return found

    def _search(self, source: Ints, upto: Ints, threads: Ints, positions: Ints, budget: int) -> Mask:
        is_point = positions >= 0
        question, thread, position = is_point.nonzero()[1], threads[is_point], positions[is_point]
        budget *= len(source)
        proved = np.zeros(len(source), bool)
        for _ in range(HOPS):
            proved[question[self._is_one_edge(source[question], upto[question], thread, position)]] = True
            still_open = np.flatnonzero(~proved[question])
            points, which = ranked(keyed(thread[still_open], position[still_open]))  # many questions share a point
            thread, position = np.divmod(points, 1 << POSITION_BITS)
            first, stop = (self._dests.searchsorted(thread, side) for side in ("left", "right"))
            budget -= int((stop - first)[which].sum())
            if budget < 0 or not len(still_open):
                break
            counts, thread, position = self._one_hop_back(first, stop, position)
            asker, reached = ranges((counts.cumsum() - counts)[which], counts[which])
            question, thread, position = question[still_open[asker]], thread[reached], position[reached]
        return proved

    def _one_hop_back(self, first: Ints, stop: Ints, position: Ints) -> tuple[Ints, Ints, Ints]:
        """For each position and its range of channels, how many points come before it. Then all those points."""
        point, channel = ranges(first, stop - first)
        upto = self._upto(channel, position[point])
        reached = np.flatnonzero(upto >= 0)
        return np.bincount(point[reached], minlength=len(first)), self._sources[channel[reached]], upto[reached]
