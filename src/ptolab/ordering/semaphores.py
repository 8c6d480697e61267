"""Must-happen-before for counters: a wait follows only those signals that it needs under every schedule.

First take each wait to have needed the signals that did let it through. A signal is not needed after all if those that
do not come after it, under that guess, add up to enough by themselves. Dropping such edges until none is left gives
edges that hold in every schedule: the first wait to break one would have passed before its counter was high enough.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

import numpy as np

from ptolab.ordering.access_table import Points
from ptolab.ordering.arrays import Ints, Mask, grouped, ints
from ptolab.ordering.edges import THREADS
from ptolab.ordering.inter_core import SyncEdges, on_thread

ROUNDS = 8  # of dropping edges; after these, only those that need no other edge are kept
Known = Callable[[Points, Points], Iterator[Ints]]  # how far the threads of some points are done when others signal


class Semaphore:
    """Signals, in the order of their arrival, that each bring a wait nearer to passing by some amount."""

    def __init__(self, signals: Points, amounts: Ints, join_node: int) -> None:
        self.signals = signals
        self.amounts = amounts
        self.join_node = join_node
        self.queues = [rows for _, rows in grouped(signals.record * THREADS + signals.thread)]
        self.waits: list[tuple[int, int, int, int]] = []  # record, thread, position, and the amount that it needs

    def rest(self, known: Known | None) -> Ints:
        """For each signal, the total of those that can arrive before it.

        With no `known`, only the signals of one queue are taken to be in order.
        """
        count, total = len(self.amounts), int(self.amounts.sum())
        follows = None
        if known and len(self.queues) > 1:
            follows = known(self.signals.select(ints(rows[0] for rows in self.queues)), self.signals)
        rest = np.zeros(count, np.int64)
        for rows in self.queues:
            after = self.amounts[rows]  # each amount stands at the last of this queue's signals that it follows
            if follows is not None:
                last = np.searchsorted(self.signals.position[rows], next(follows), "right") - 1
                last[rows] = -1
                np.add.at(after, last[last >= 0], self.amounts[last >= 0])
            rest[rows] = total - np.cumsum(after[::-1])[::-1]
        return rest

    @cached_property
    def _waiting(self) -> tuple[Points, Ints, Ints]:
        """The waits, the amounts that they need, and the last signal that each needed in this run."""
        record, thread, position, need = np.array(self.waits, np.int64).reshape(-1, 4).T
        return Points(record, thread, position), need, np.searchsorted(np.cumsum(self.amounts), need)

    def sure(self, rest: Ints) -> Mask:
        """Whether each wait did need all the signals that let it through."""
        _, need, last = self._waiting
        return np.less(np.maximum.accumulate(rest)[last], need)

    def sync_edges(self, rest: Ints | None) -> SyncEdges:
        """With no `rest`, every wait is taken to have needed them."""
        (waits, need, last), every = self._waiting, np.arange(len(self.amounts))
        sure = np.ones(len(need), bool) if rest is None else self.sure(rest)
        join_node = on_thread(np.full(len(every), self.join_node), every)
        parts = [SyncEdges(self.signals, join_node), SyncEdges(join_node.select(last[sure]), waits.select(sure))]
        if rest is not None and not sure.all():
            for rows in self.queues:
                needed = np.minimum(np.searchsorted(rest[rows], need), np.searchsorted(rows, last, "right")) - 1
                some = ~sure & (needed >= 0)
                parts.append(SyncEdges(self.signals.select(rows[needed[some]]), waits.select(some)))
        return SyncEdges.join(parts)


def needed_edges(found: Sequence[Semaphore], order: Callable[[SyncEdges], Known]) -> SyncEdges:
    """`order` gives happens-before with some sync edges for the waits."""
    doubtful = [semaphore for semaphore in found if not semaphore.sure(semaphore.rest(None)).all()]
    unsure = set(doubtful)
    settled = [semaphore.sync_edges(None) for semaphore in found if semaphore not in unsure]
    sync_edges = SyncEdges.join([*settled, *(semaphore.sync_edges(None) for semaphore in doubtful)])
    for _ in range(ROUNDS if doubtful else 0):
        known = order(sync_edges)
        guess, sync_edges = (
            sync_edges,
            SyncEdges.join([*settled, *(semaphore.sync_edges(semaphore.rest(known)) for semaphore in doubtful)]),
        )
        if all(np.array_equal(*pair) for end in range(2) for pair in zip(guess[end], sync_edges[end], strict=True)):
            return sync_edges
    return SyncEdges.join([*settled, *(semaphore.sync_edges(semaphore.rest(None)) for semaphore in doubtful)])
