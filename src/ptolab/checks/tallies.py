"""What a wait on a counter learns: only from the signals without which it could not have passed, in any schedule.

First take each wait to have needed the signals that did let it through. A signal is not needed after all if those that
do not come after it, under that guess, add up to enough by themselves. Dropping such edges until none is left gives
edges that hold in every schedule: the first wait to break one would have passed on too little.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from ptolab.checks.across import Links, on_chain
from ptolab.checks.log import Points
from ptolab.events.arrays import Ints, grouped, ints
from ptolab.events.edges import CHAINS

ROUNDS = 8  # of dropping edges; after these, only those that need no other edge are kept
Known = Callable[[Points, Points], Ints]  # how far the chains of some points are done when others signal


class Tally:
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
            queues = self.signals.select(np.repeat(ints(rows[0] for rows in self.queues), count))
            follows = known(queues, self.signals.select(np.tile(np.arange(count), len(self.queues)))).reshape(-1, count)
        rest = np.zeros(count, np.int64)
        for number, rows in enumerate(self.queues):
            after = self.amounts[rows]  # each amount stands at the last of this queue's signals that it follows
            if follows is not None:
                last = np.searchsorted(self.signals.position[rows], follows[number], "right") - 1
                last[rows] = -1
                np.add.at(after, last[last >= 0], self.amounts[last >= 0])
            rest[rows] = total - np.cumsum(after[::-1])[::-1]
        return rest

    def links(self, rest: Ints | None) -> tuple[Links, bool]:
        """The edges, and whether each wait did need all the signals that let it through."""
        record, chain, position, need = np.array(self.waits, np.int64).reshape(-1, 4).T
        waits, every = Points(record, chain, position), np.arange(len(self.amounts))
        last = np.searchsorted(np.cumsum(self.amounts), need)
        sure = np.ones(len(need), bool) if rest is None else np.maximum.accumulate(rest)[last] < need
        hub = on_chain(np.full(len(every), self.hub), every)
        parts = [Links(self.signals, hub), Links(hub.select(last[sure]), waits.select(sure))]
        if rest is not None and not sure.all():
            for rows in self.queues:
                needed = np.minimum(np.searchsorted(rest[rows], need), np.searchsorted(rows, last, "right")) - 1
                some = ~sure & (needed >= 0)
                parts.append(Links(self.signals.select(rows[needed[some]]), waits.select(some)))
        return Links.join(parts), bool(sure.all())


def needed_links(found: Sequence[Tally], order: Callable[[Links], Known]) -> Links:
    """`order` gives happens-before with some links for the waits."""
    cautious = [tally.links(tally.rest(None)) for tally in found]
    doubtful = [tally for tally, (_, sure) in zip(found, cautious, strict=True) if not sure]
    settled = [links for links, sure in cautious if sure]
    links = Links.join([*settled, *(tally.links(None)[0] for tally in doubtful)])
    for _ in range(ROUNDS if doubtful else 0):
        known = order(links)
        guess, links = links, Links.join([*settled, *(tally.links(tally.rest(known))[0] for tally in doubtful)])
        if all(np.array_equal(*pair) for end in range(2) for pair in zip(guess[end], links[end], strict=True)):
            return links
    return Links.join(links for links, _ in cautious)
