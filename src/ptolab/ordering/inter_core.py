"""Happens-before between cores, over a graph that has only their signals as edges.

The order within each core is folded in: a signal becomes one edge from each of the sender's threads, which leaves from
the last position that the sender knows to be done there.
"""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator
from functools import cached_property, reduce
from itertools import chain
from typing import NamedTuple

import numpy as np

from ptolab.ordering.access_table import AccessTable, Points
from ptolab.ordering.arrays import Ints, Mask, distinct, grouped, ints, joined
from ptolab.ordering.channels import Channels
from ptolab.ordering.edges import ISSUE, THREADS, Edges, held
from ptolab.ordering.vector_clocks import NEVER, EdgeGraph, keyed
from ptolab.trace import commands as c

START, END = 0, 1  # the positions on a task's join node


class SyncEdges(NamedTuple):
    source: Points
    dest: Points

    @classmethod
    def join(cls, parts: Iterable[SyncEdges]) -> SyncEdges:
        listed = list(parts)
        return cls(*(Points(*(joined(part[end][field] for part in listed) for field in range(3))) for end in range(2)))

    def select(self, which: Mask) -> SyncEdges:
        return SyncEdges(self.source.select(which), self.dest.select(which))


def on_thread(record: Ints, position: Ints | int, thread: int = ISSUE) -> Points:
    return Points(record, np.full(len(record), thread), np.broadcast_to(position, len(record)))


def behind(table: AccessTable, points: Points, threads: Container[int] = range(THREADS)) -> Ints:
    """For these threads of their cores, the last position that comes before each point, or -1."""
    found = np.full((THREADS, len(points.record)), -1, np.int32)
    found[ISSUE] = points.position
    real = np.flatnonzero(points.record < len(table.records))
    for analysis, rows in table.by_path(points.record[real]):
        rows, sources = real[rows], [pipe for pipe in analysis.path.busy_pipes if pipe in threads]
        if sources:
            passed = analysis.order_across_threads.passed(sources, points.thread[rows], points.position[rows])
            for source, positions in zip(sources, passed, strict=True):
                found[source, rows] = positions
    return found


def at_steps(table: AccessTable, record: Ints, position: Ints) -> Points:
    thread = np.full(len(record), ISSUE)
    real = np.flatnonzero(record < len(table.records))
    for analysis, rows in table.by_path(record[real]):
        rows = real[rows]
        rows = rows[position[rows] < len(analysis.path)]  # a core that hung is cut short
        thread[rows] = analysis.path.pipes(position[rows])
    return Points(record, thread, position)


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


def _folded(table: AccessTable, sync_edges: SyncEdges) -> Edges:
    source, dest = sync_edges
    upto = behind(table, source)
    thread, row = np.nonzero(upto >= 0)
    arrival = dest.record * THREADS + dest.thread
    return Edges(source.record[row] * THREADS + thread, upto[thread, row], arrival[row], dest.position[row])


class _VectorClocks:
    """The clocks over some edges between cores. Clusters that never meet share the components of one clock."""

    def __init__(self, edges: Edges, records: int) -> None:
        self.graph = EdgeGraph(edges)
        size = max(records, int(max(edges.source.max(initial=0), edges.dest.max(initial=0))) // THREADS + 1)
        self.component, self._rank = _components(size, edges.source // THREADS, edges.dest // THREADS)
        self.labels = self.label(*np.divmod(self.graph.source, THREADS))

    def label(self, record: Ints, thread: Ints) -> Ints:
        """Which component of the clock a thread has."""
        return self._rank[record] * THREADS + thread


class InterCoreOrder:
    """Answers for the given sync edges."""

    def __init__(self, table: AccessTable, sync_edges: SyncEdges, more: Edges | None = None) -> None:
        self._table = table
        self._edges = Edges.join([_folded(table, sync_edges), *([more] if more else [])])
        self._awaited = np.flatnonzero(np.bincount(self._edges.dest % THREADS)).tolist()

    @cached_property
    def _channels(self) -> Channels:
        return Channels(self._edges)

    @cached_property
    def _clocks(self) -> _VectorClocks:
        return _VectorClocks(self._edges, len(self._table.records))

    def _arrivals(self, points: Points, reached: Ints) -> list[Ints]:
        base = points.record.astype(np.int64) * THREADS
        return [self._clocks.graph.latest(base + thread, reached[thread])[0] for thread in self._awaited]

    def precedes(self, first: Points, second: Points) -> Mask:
        """Most pairs are a few edges apart. Only the others are left to the vector clocks."""
        if not (self._awaited and len(first.record)):
            return np.zeros(len(first.record), bool)
        reached = behind(self._table, second, self._awaited)
        source, awaited = first.record.astype(np.int64) * THREADS + first.thread, ints(self._awaited)
        threads = second.record.astype(np.int64) * THREADS + awaited[:, None]
        result = self._channels.prove(source, first.position, threads, reached[awaited])
        if len(rows := np.flatnonzero(~result)):
            result[rows] = self._by_clocks(first.select(rows), second.select(rows), reached[:, rows])
        return result

    def _by_clocks(self, first: Points, second: Points, reached: Ints) -> Mask:
        clocks, arrivals = self._clocks, self._arrivals(second, reached)
        result = np.zeros(len(first.record), bool)
        linked = np.flatnonzero(clocks.component[first.record] == clocks.component[second.record])
        groups = dict(grouped(clocks.label(first.record, first.thread)[linked]))
        for own, clock in zip(groups.values(), clocks.graph.spread_each(clocks.labels, list(groups)), strict=True):
            rows = linked[own]
            result[rows] = reduce(np.maximum, (clock[arrival[rows]] for arrival in arrivals)) >= first.position[rows]
        return result

    def known(self, threads: Points, signals: Points) -> Iterator[Ints]:
        """For each thread in turn, the last position on it that is done when each signal leaves, or -1."""
        clocks, reached = self._clocks, behind(self._table, signals)
        arrivals, labels = self._arrivals(signals, reached), clocks.label(threads.record, threads.thread)
        spread = clocks.graph.spread_each(clocks.labels, labels.tolist())
        for record, thread, clock in zip(threads.record, threads.thread, spread, strict=True):
            known = reduce(np.maximum, (clock[arrival] for arrival in arrivals))
            known[clocks.component[signals.record] != clocks.component[record]] = -1
            yield np.maximum(known, np.where(signals.record == record, reached[thread], -1))


def _at(source: Ints, upto: int, dest: Ints, since: int) -> Edges:
    return Edges(source, np.full(len(source), upto), dest, np.full(len(source), since))


class InterTaskOrder:
    """Also follows the task graph, for routes that take both its edges and signals. Each task is a join node."""

    def __init__(self, table: AccessTable, sync_edges: SyncEdges, first_join_node: int) -> None:
        self._join_node = table.task + first_join_node
        ends = np.concatenate([sync_edges.source.record, sync_edges.dest.record])
        self._linked = np.zeros(len(table.records), bool)
        self._linked[ends[ends < len(table.records)]] = True
        records = np.flatnonzero(self._linked)
        tasks = (np.arange(table.tasks.count) + first_join_node) * THREADS + ISSUE  # the threads of their join nodes
        earlier, later = table.tasks.edges
        own, cores = tasks[table.task[records]], records * THREADS
        edges = [
            _at(tasks[earlier], END, tasks[later], START),
            _at(tasks, START, tasks, END),
            _at(own, START, cores + ISSUE, 0),
            *(_at(cores + thread, NEVER, own, END) for thread in range(THREADS)),
        ]
        self._across = InterCoreOrder(table, sync_edges, Edges.join(edges))
        self.known = self._across.known  # a core that signals has sync edges

    def _lifted(self, points: Points, position: int) -> Points:
        """A core with no sync edges is ordered only through its task, so the task's join node stands for it."""
        if self._linked.all():
            return points
        lifted = on_thread(self._join_node[points.record], position)
        return Points(*(np.where(self._linked[points.record], *pair) for pair in zip(points, lifted, strict=True)))

    def precedes(self, first: Points, second: Points) -> Mask:
        return self._across.precedes(self._lifted(first, END), self._lifted(second, START))


class Clock:
    """Gives each point the time at which its last wait ended. These times never contradict happens-before."""

    def __init__(self, table: AccessTable, signals: tuple[Ints, Ints, Ints]) -> None:
        """`signals` are the record, the position and the time of each notify and poll."""
        self._table = table
        numbers = table.having(c.Receive)
        received = [table.records[number].received for number in numbers.tolist()]
        positions, times = ints(chain.from_iterable(received)), ints(chain.from_iterable(map(dict.values, received)))
        events = numbers.repeat(ints(map(len, received))), positions, times
        record_, position_, ticks = map(np.append, events, signals)
        thread = held(at_steps(table, record_, position_).thread)
        keys = keyed(record_ * THREADS + thread, position_)
        order = np.argsort(keys, kind="stable")
        self._keys, self._ticks = np.append(-1, keys[order]), np.append(0, ticks[order])
        self._awaited = distinct(thread).tolist()
        self._waits = np.zeros(len(table.records), bool)
        self._waits[record_] = True

    def times(self, points: Points) -> Ints:
        times = self._table.began[points.record]
        rows = np.flatnonzero(self._waits[points.record])
        points = points.select(rows)
        reached = behind(self._table, points, self._awaited)
        for awaited in self._awaited:
            thread = points.record.astype(np.int64) * THREADS + awaited
            index = np.searchsorted(self._keys, keyed(thread, reached[awaited]), "right") - 1
            ticks = np.where(self._keys[index] >= keyed(thread, np.zeros(1, np.int64)), self._ticks[index], 0)
            times[rows] = np.maximum(times[rows], ticks)
        return times
