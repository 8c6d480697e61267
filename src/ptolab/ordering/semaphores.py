"""Must-happen-before for counters: a wait follows only those signals that it needs under every schedule.

First take each wait to have needed the signals that did let it through. A signal is not needed after all if those that
do not come after it, under that guess, add up to enough by themselves. Dropping such edges until none is left gives
edges that hold in every schedule: the first wait to break one would have passed before its counter was high enough.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import count, islice
from typing import NamedTuple

import numpy as np

from ptolab.ordering.access_table import Points
from ptolab.ordering.arrays import Ints, Mask, distinct, grouped, heads, ints, ranked
from ptolab.ordering.edges import ISSUE, THREADS
from ptolab.ordering.inter_core import SyncEdges, on_thread
from ptolab.ordering.vector_clocks import keyed

ROUNDS = 8  # of dropping edges; after these, only those that need no other edge are kept
Known = Callable[[Points, Points], Iterator[Ints]]  # how far the threads of some points are done when others signal


class Semaphores(NamedTuple):
    """Some counters, numbered from 0. Each of their signals brings the waits nearer to passing by some amount."""

    signals: Points  # sorted by counter, and then by arrival
    counter: Ints
    amounts: Ints
    waits: Points
    awaited: Ints  # the counter of each wait
    needs: Ints  # the amount that it needs


class _Analysis:
    """Totals run on from one counter to the next, so that one array operation serves all of them.

    The *rest* of a signal is the total of those that can arrive before it. A *queue* is the signals of one counter that
    come from one thread, and so keep their order.
    """

    def __init__(self, semaphores: Semaphores, join_nodes: count[int]) -> None:
        self._signals, counter, self._amounts, self._waits, awaited, needs = semaphores
        self._counter, self._awaited = counter, awaited
        totals, self._bounds = self._amounts.cumsum(), np.append(np.flatnonzero(heads(counter)), len(counter))
        self._total = totals[self._bounds[1:] - 1][counter]  # at the end of each signal's counter
        self._needs = (totals - self._amounts)[self._bounds[awaited]] + needs
        self._last = totals.searchsorted(self._needs)  # the last signal that each wait needed in this run
        queues, self._queue = ranked(keyed(counter, self._signals.record * THREADS + self._signals.thread))
        self._is_joined = np.bincount(queues >> 32) > 1  # the counters with several queues, which meet at a join node
        self._join_node = ints(islice(join_nodes, len(self._is_joined)))
        self._by_queue = self._queue.argsort(kind="stable")
        self._queued = np.append(0, self._amounts[self._by_queue].cumsum())  # totals in that order
        queue_ends = self._queue[self._by_queue].searchsorted(self._queue, "right")
        self.safe_rest = self._total - self._own_queue(queue_ends)  # it relies on no other counter
        self.doubtful = self._doubtful(self.safe_rest)
        if len(self.doubtful):
            rest = self._rest_in_rounds()
            self.doubtful = self._doubtful(rest)
            self.safe_rest = np.where(np.isin(counter, self.doubtful), self.safe_rest, rest)

    def _own_queue(self, stop: Ints) -> Ints:
        """The total of each signal and those after it in its queue, up to an index into `_by_queue`."""
        place = np.empty_like(self._by_queue)
        place[self._by_queue] = np.arange(len(place))
        totals: Ints = self._queued[stop] - self._queued[place]
        return totals

    def _rest_in_rounds(self) -> Ints:
        """Takes a signal to follow all that its own core's earlier waits on the same counter needed in this run.

        That is enough to prove a barrier. It holds only for a counter of which it makes every wait sure.
        """
        signals, holds = self._signals, self._waits.thread == ISSUE
        waits, size = self._waits.select(holds), len(self._counter)
        record, position = np.append(signals.record, waits.record), np.append(signals.position, waits.position)
        cores = ranked(keyed(np.append(self._counter, self._awaited[holds]), record))[1]
        order = keyed(cores, position).argsort(kind="stable")
        reached = keyed(cores, np.append(np.zeros(size, np.int64), self._last[holds] + 1))
        reached[order] = np.maximum.accumulate(reached[order])
        reached = reached[:size] & 0xFFFFFFFF  # each signal follows those of its counter below this index
        starts = self._bounds[self._counter]
        reached = np.maximum(reached, starts)
        following = np.zeros(size + 1, np.int64)
        np.add.at(following, starts, self._amounts)
        np.subtract.at(following, reached, self._amounts)
        stop = keyed(self._queue, reached)[self._by_queue].searchsorted(keyed(self._queue, np.arange(size)), "right")
        rest: Ints = self._total - following.cumsum()[:-1] - self._own_queue(stop)
        return rest

    def _sure(self, rest: Ints) -> Mask:
        """Whether each wait did need all the signals that let it through."""
        sure: Mask = np.maximum.accumulate(rest)[self._last] < self._needs
        return sure

    def _doubtful(self, rest: Ints) -> Ints:
        return distinct(self._awaited[~self._sure(rest)])

    def _queues(self, counter: int) -> list[Ints]:
        start, stop = self._bounds[counter : counter + 2]
        return [start + rows for _, rows in grouped(self._queue[start:stop])]

    def rest(self, known: Known) -> Ints:
        rest: Ints = self.safe_rest.copy()
        for counter in self.doubtful[self._is_joined[self.doubtful]].tolist():
            own, queues = np.arange(*self._bounds[counter : counter + 2]), self._queues(counter)
            follows = known(self._signals.select(ints(rows[0] for rows in queues)), self._signals.select(own))
            for rows, done in zip(queues, follows, strict=True):
                after = self._amounts[rows]  # each amount stands at the last of this queue's signals that it follows
                last = self._signals.position[rows].searchsorted(done, "right") - 1
                last[rows - own[0]] = -1
                np.add.at(after, last[last >= 0], self._amounts[own[last >= 0]])
                rest[rows] = self._total[rows] - after[::-1].cumsum()[::-1]
        return rest

    def sync_edges(self, rest: Ints | None) -> SyncEdges:
        """With no `rest`, every wait is taken to have needed the signals that let it through."""
        signals, waits, last = self._signals, self._waits, self._last
        sure = np.ones(len(last), bool) if rest is None else self._sure(rest)
        is_joined = self._is_joined[self._counter]
        nodes = on_thread(self._join_node[self._counter], np.arange(len(is_joined)))
        sources = Points(*(np.where(is_joined, *pair) for pair in zip(nodes, signals, strict=True)))
        parts = [SyncEdges(signals, nodes).select(is_joined), SyncEdges(sources.select(last), waits).select(sure)]
        unsure = np.flatnonzero(~sure)
        for counter, own in grouped(self._awaited[unsure]):
            assert rest is not None
            own = unsure[own]
            for rows in self._queues(counter):
                needed = (
                    np.minimum(rest[rows].searchsorted(self._needs[own]), rows.searchsorted(last[own], "right")) - 1
                )
                parts.append(SyncEdges(signals.select(rows[needed[needed >= 0]]), waits.select(own[needed >= 0])))
        return SyncEdges.join(parts)


def needed_edges(found: Sequence[Semaphores], join_nodes: count[int], order: Callable[[SyncEdges], Known]) -> SyncEdges:
    """`order` gives happens-before with some sync edges for the waits."""
    analyses = [_Analysis(semaphores, join_nodes) for semaphores in found if len(semaphores.needs)]
    sync_edges = SyncEdges.join(analysis.sync_edges(None) for analysis in analyses)
    if not any(len(analysis.doubtful) for analysis in analyses):
        return sync_edges
    for _ in range(ROUNDS):
        known, guess = order(sync_edges), sync_edges
        sync_edges = SyncEdges.join(analysis.sync_edges(analysis.rest(known)) for analysis in analyses)
        if all(np.array_equal(*pair) for end in range(2) for pair in zip(guess[end], sync_edges[end], strict=True)):
            return sync_edges
    return SyncEdges.join(analysis.sync_edges(analysis.safe_rest) for analysis in analyses)
