"""Happens-before between cores, over a graph that has only their signals as edges.

The order within each core is folded in: a signal becomes one edge from each of the sender's chains, which leaves from
the last position that the sender knows to be done there.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ptolab.ordering.access_table import AccessTable, Points
from ptolab.ordering.arrays import Ints, Mask, distinct, grouped, ints, joined
from ptolab.ordering.edges import CHAINS, ISSUE, Edges, held
from ptolab.ordering.vector_clocks import NEVER, EdgeGraph, keyed
from ptolab.trace import Task

START, END = 0, 1  # the positions on a task's hub


class SyncEdges(NamedTuple):
    source: Points
    dest: Points

    @classmethod
    def join(cls, parts: Iterable[SyncEdges]) -> SyncEdges:
        listed = list(parts)
        return cls(*(Points(*(joined(part[end][field] for part in listed) for field in range(3))) for end in range(2)))

    def select(self, which: Mask) -> SyncEdges:
        return SyncEdges(self.source.select(which), self.dest.select(which))


def on_chain(record: Ints, position: Ints | int, chain: int = ISSUE) -> Points:
    return Points(record, np.full(len(record), chain), np.broadcast_to(position, len(record)))


def behind(log: AccessTable, points: Points) -> Ints:
    """For each chain of their cores, the last position that comes before each point, or -1."""
    found = np.full((CHAINS, len(points.record)), -1, np.int32)
    found[ISSUE] = points.position
    real = np.flatnonzero(points.record < len(log.records))
    for route, rows in log.by_path(points.record[real]):
        _, chain, position = points.select(real[rows])
        for source in route.chains[:-1]:
            found[source, real[rows]] = route.order.passed(source, chain, position)
    return found


def at_steps(log: AccessTable, record: Ints, position: Ints) -> Points:
    chain = np.full(len(record), ISSUE)
    real = np.flatnonzero(record < len(log.records))
    for route, rows in log.by_path(record[real]):
        rows = real[rows]
        rows = rows[position[rows] < len(route.path)]  # a core that hung is cut short
        chain[rows] = route.path.pipes(position[rows])
    return Points(record, chain, position)


def _components(size: int, first: Ints, second: Ints) -> tuple[Ints, Ints]:
    """For each node, the connected component that it lies in, and its rank in there."""
    parent = list(range(size))

    def find(node: int) -> int:
        while parent[node] != node:
            parent[node] = parent[parent[node]]
            node = parent[node]
        return node

    for pair in distinct(first * size + second).tolist():
        parent[find(pair // size)] = find(pair % size)
    component = ints(map(find, range(size)))
    order = np.argsort(component, kind="stable")
    rank = np.empty(size, np.int64)
    rank[order] = np.arange(size) - np.searchsorted(component[order], component[order])
    return component, rank


def _folded(log: AccessTable, links: SyncEdges) -> Edges:
    source, dest = links
    upto = behind(log, source)
    chain, row = np.nonzero(upto >= 0)
    arrival = dest.record * CHAINS + dest.chain
    return Edges(source.record[row] * CHAINS + chain, upto[chain, row], arrival[row], dest.position[row])


class InterCoreOrder:
    """Answers for the given links. Clusters that never meet share the components of one vector clock."""

    def __init__(self, log: AccessTable, links: SyncEdges, more: Edges | None = None) -> None:
        self._log = log
        edges = Edges.join([_folded(log, links), *([more] if more else [])])
        self._graph = EdgeGraph(edges)
        self._awaited = distinct(edges.dest % CHAINS).tolist()
        size = max(len(log.records), int(max(edges.source.max(initial=0), edges.dest.max(initial=0))) // CHAINS + 1)
        self._component, self._rank = _components(size, edges.source // CHAINS, edges.dest // CHAINS)
        self._labels = self._label(*np.divmod(self._graph.source, CHAINS))

    def _label(self, record: Ints, chain: Ints) -> Ints:
        return self._rank[record] * CHAINS + chain

    def _arrivals(self, points: Points, reached: Ints) -> list[Ints]:
        base = points.record.astype(np.int64) * CHAINS
        return [self._graph.latest(base + chain, reached[chain])[0] for chain in self._awaited]

    def precedes(self, first: Points, second: Points) -> Mask:
        result = np.zeros(len(first.record), bool)
        linked = np.flatnonzero(self._component[first.record] == self._component[second.record])
        if not len(linked) or not self._awaited:
            return result
        first, second = first.select(linked), second.select(linked)
        arrivals = self._arrivals(second, behind(self._log, second))
        for label, rows in grouped(self._label(first.record, first.chain)):
            clock = self._graph.spread(self._labels == label)
            known = np.maximum.reduce([clock[arrival[rows]] for arrival in arrivals])
            result[linked[rows]] = known >= first.position[rows]
        return result

    def known(self, chains: Points, signals: Points) -> Iterator[Ints]:
        """For each chain in turn, the last position on it that is done when each signal leaves, or -1."""
        reached = behind(self._log, signals)
        arrivals = self._arrivals(signals, reached)
        for record, chain in zip(chains.record.tolist(), chains.chain.tolist(), strict=True):
            clock = self._graph.spread(self._labels == self._rank[record] * CHAINS + chain)
            known = np.maximum.reduce([clock[arrival] for arrival in arrivals])
            known[self._component[signals.record] != self._component[record]] = -1
            yield np.maximum(known, np.where(signals.record == record, reached[chain], -1))


class InterTaskOrder:
    """Also follows the task graph, for routes that take both its edges and signals. Each task is a hub."""

    def __init__(self, log: AccessTable, links: SyncEdges, tasks: Sequence[Task], first_hub: int) -> None:
        self._hub = log.task + first_hub
        ends = np.concatenate([links.source.record, links.dest.record])
        self._linked = np.zeros(len(log.records), bool)
        self._linked[ends[ends < len(log.records)]] = True
        records = np.flatnonzero(self._linked)
        pairs = [(earlier.number, END, task.number, START) for task in tasks for earlier in task.after]
        pairs += [(task.number, START, task.number, END) for task in tasks]
        earlier, upto, later, since = np.array(pairs, np.int64).reshape(-1, 4).T
        hubs, cores = self._hub[records] * CHAINS + ISSUE, records * CHAINS
        everywhere = np.ones(len(records), np.int64)
        edges = [
            Edges((earlier + first_hub) * CHAINS + ISSUE, upto, (later + first_hub) * CHAINS + ISSUE, since),
            Edges(hubs, everywhere * START, cores + ISSUE, everywhere * 0),
            *(Edges(cores + chain, everywhere * NEVER, hubs, everywhere * END) for chain in range(CHAINS)),
        ]
        self._across = InterCoreOrder(log, links, Edges.join(edges))
        self.known = self._across.known  # a core that signals has links

    def _lifted(self, points: Points, position: int) -> Points:
        """A core that has no links is as good as its task."""
        lifted = on_chain(self._hub[points.record], position)
        return Points(*(np.where(self._linked[points.record], *pair) for pair in zip(points, lifted, strict=True)))

    def precedes(self, first: Points, second: Points) -> Mask:
        return self._across.precedes(self._lifted(first, END), self._lifted(second, START))


class Clock:
    """Gives each point a time that is no earlier than that of any point before it: when its last wait ended."""

    def __init__(self, log: AccessTable) -> None:
        self._log = log
        self._began = ints(record.began for record in log.records)
        waits: list[int] = []
        for number, record in enumerate(log.records):
            for position, tick in record.received.items():
                waits += number, position, tick
            for signal in record.signals:
                waits += number, signal.position, signal.order
        record_, position_, ticks = ints(waits).reshape(-1, 3).T
        chain = held(at_steps(log, record_, position_).chain)
        keys = keyed(record_ * CHAINS + chain, position_)
        order = np.argsort(keys)
        self._keys, self._ticks = np.append(-1, keys[order]), np.append(0, ticks[order])
        self._awaited = distinct(chain).tolist()
        self._waits = np.zeros(len(log.records), bool)
        self._waits[record_] = True

    def times(self, points: Points) -> Ints:
        times = self._began[points.record]
        rows = np.flatnonzero(self._waits[points.record])
        points = points.select(rows)
        reached = behind(self._log, points)
        for awaited in self._awaited:
            chain = points.record.astype(np.int64) * CHAINS + awaited
            index = np.searchsorted(self._keys, keyed(chain, reached[awaited]), "right") - 1
            ticks = np.where(self._keys[index] >= keyed(chain, np.zeros(1, np.int64)), self._ticks[index], 0)
            times[rows] = np.maximum(times[rows], ticks)
        return times
