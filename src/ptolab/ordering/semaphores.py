"""What a wait on a counter learns: only from the signals without which it could not have passed, in any schedule.

First take each wait to have needed the signals that did let it through. A signal is not needed after all if those that
do not come after it, under that guess, add up to enough by themselves. Dropping such edges until none is left gives
edges that hold in every schedule: the first wait to break one would have passed on too little.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

import numpy as np

from ptolab.ordering.access_table import Points
from ptolab.ordering.arrays import Ints, Mask, grouped, ints
from ptolab.ordering.edges import CHAINS
from ptolab.ordering.inter_core import SyncEdges, on_chain

ROUNDS = 8  # of dropping edges; after these, only those that need no other edge are kept
Known = Callable[[Points, Points], Iterator[Ints]]  # how far the chains of some points are done when others signal


class Semaphore:
    """Signals, in the order of their arrival, that each bring a wait nearer to passing by some amount."""

    def __init__(self, signals: Points, amounts: Ints, hub: int) -> None:
        self.signals = signals
        self.amounts = amounts
        self.hub = hub
        self.queues = [rows for _, rows in grouped(signals.record * CHAINS + signals.chain)]
        self.waits: list[tuple[int, int, int, int]] = []  # record, chain, position, and the amount that it needs

    def rest(self, known: Known | None) -> Ints:
        """For each signal, what can arrive without it. With no `known`, only those of one queue are in order."""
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
        record, chain, position, need = np.array(self.waits, np.int64).reshape(-1, 4).T
        return Points(record, chain, position), need, np.searchsorted(np.cumsum(self.amounts), need)

    def sure(self, rest: Ints) -> Mask:
        """Whether each wait did need all the signals that let it through."""
        _, need, last = self._waiting
        return np.less(np.maximum.accumulate(rest)[last], need)

    def links(self, rest: Ints | None) -> SyncEdges:
        """With no `rest`, every wait is taken to have needed them."""
        (waits, need, last), every = self._waiting, np.arange(len(self.amounts))
        sure = np.ones(len(need), bool) if rest is None else self.sure(rest)
        hub = on_chain(np.full(len(every), self.hub), every)
        parts = [SyncEdges(self.signals, hub), SyncEdges(hub.select(last[sure]), waits.select(sure))]
        if rest is not None and not sure.all():
            for rows in self.queues:
                needed = np.minimum(np.searchsorted(rest[rows], need), np.searchsorted(rows, last, "right")) - 1
                some = ~sure & (needed >= 0)
                parts.append(SyncEdges(self.signals.select(rows[needed[some]]), waits.select(some)))
        return SyncEdges.join(parts)


def needed_links(found: Sequence[Semaphore], order: Callable[[SyncEdges], Known]) -> SyncEdges:
    """`order` gives happens-before with some links for the waits."""
    doubtful = [tally for tally in found if not tally.sure(tally.rest(None)).all()]
    unsure = set(doubtful)
    settled = [tally.links(None) for tally in found if tally not in unsure]
    links = SyncEdges.join([*settled, *(tally.links(None) for tally in doubtful)])
    for _ in range(ROUNDS if doubtful else 0):
        known = order(links)
        guess, links = links, SyncEdges.join([*settled, *(tally.links(tally.rest(known)) for tally in doubtful)])
        if all(np.array_equal(*pair) for end in range(2) for pair in zip(guess[end], links[end], strict=True)):
            return links
    return SyncEdges.join([*settled, *(tally.links(tally.rest(None)) for tally in doubtful)])
