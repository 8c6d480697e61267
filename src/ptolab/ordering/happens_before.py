"""Happens-before over a whole run. Each part of it is built only when a question needs it."""

from __future__ import annotations

from functools import cached_property
from itertools import count

import numpy as np

from ptolab.ordering.access_table import AccessTable, Points, Rows
from ptolab.ordering.arrays import Ints, Mask, grouped, ints, picked
from ptolab.ordering.edges import ISSUE, Edges
from ptolab.ordering.event_edges import edges_within_blocks, event_edges, on_several_pipes, open_records
from ptolab.ordering.inter_core import Clock, InterCoreOrder, InterTaskOrder, SyncEdges
from ptolab.ordering.poll_edges import poll_semaphores
from ptolab.ordering.semaphores import Semaphores, needed_edges
from ptolab.ordering.signal_log import SignalLog
from ptolab.ordering.vector_clocks import keyed
from ptolab.trace import commands as c


class HappensBefore:
    def __init__(self, table: AccessTable) -> None:
        self.table = table
        self._first_join_node = len(table.records)  # the tasks' join nodes come first
        self._join_nodes = count(self._first_join_node + table.tasks.count)

    @cached_property
    def device(self) -> Ints:
        return ints(record.core.device for record in self.table.records)

    @cached_property
    def _within_blocks(self) -> tuple[InterCoreOrder, Ints]:
        sync_edges, stand_in = edges_within_blocks(self.table)
        return InterCoreOrder(self.table, sync_edges), stand_in

    @cached_property
    def _open(self) -> Ints:
        return open_records(self.table)

    @cached_property
    def _events(self) -> tuple[SyncEdges, list[Semaphores]]:
        return event_edges(self.table, self._open, self._join_nodes)

    @cached_property
    def signals(self) -> SignalLog:
        return SignalLog(self.table)

    @cached_property
    def _polls(self) -> SyncEdges:
        semaphores = [*self._events[1], *poll_semaphores(self.signals)]
        return needed_edges(semaphores, self._join_nodes, lambda sync_edges: self._with_tasks(sync_edges).known)

    def _with_tasks(self, polls: SyncEdges) -> InterTaskOrder:
        return InterTaskOrder(self.table, SyncEdges.join([self._events[0], polls]), self._first_join_node)

    @cached_property
    def _by_events(self) -> InterCoreOrder:
        return InterCoreOrder(self.table, self._events[0])

    @cached_property
    def _by_anything(self) -> InterTaskOrder:
        return self._with_tasks(self._polls)

    @cached_property
    def _clock(self) -> Clock:
        return Clock(self.table, self.signals.times)

    def by_time(self, rows: Rows) -> Ints:
        """Sorts rows into an order in which they can have started. No two cores have a time in common."""
        return keyed(self._clock.times(self.table.begins(rows)), rows.position).argsort(kind="stable")

    def by_tasks(self, first: Ints, second: Ints) -> Mask:
        """Whether the task graph alone puts each first record before the second."""
        return self.table.tasks.precedes(self.table.task[first], self.table.task[second])

    def precedes(self, first: Points, second: Points) -> Mask:
        """Whether each first point is done before the second starts, in every schedule."""
        table = self.table
        result = self.by_tasks(first.record, second.record)
        own = np.flatnonzero(first.record == second.record)
        for analysis, rows in table.by_path(first.record[own]):
            result[own[rows]] = analysis.precedes(*first.select(own[rows])[1:], *second.select(own[rows])[1:])
        rows, unproved = np.arange(len(result)), ~result
        for level in (self._within_block, self._within_task, self._across_tasks):
            if not unproved.any():
                break
            (rows,), first, second = picked([rows], unproved), first.select(unproved), second.select(unproved)
            unproved = ~level(first, second)
            result[rows[~unproved]] = True
        return result

    def _within_block(self, first: Points, second: Points) -> Mask:
        result: Mask = self.table.block[first.record] == self.table.block[second.record]
        if result.any() and len(self.table.having(c.Receive)):
            order, stand_in = self._within_blocks
            first, second = (points.select(result) for points in (first, second))
            result[result] = order.precedes(
                *(points._replace(record=stand_in[points.record]) for points in (first, second))
            )
            return result
        return np.zeros_like(result)

    def _within_task(self, first: Points, second: Points) -> Mask:
        task = self.table.task
        result: Mask = np.isin(task, task[self._open])[first.record]
        result[result] = task[first.record[result]] == task[second.record[result]]
        if result.any():
            result[result] = self._by_events.precedes(first.select(result), second.select(result))
        return result

    def _across_tasks(self, first: Points, second: Points) -> Mask:
        """Only signal words, and events that may overtake each other, give more order than the levels before."""
        if len(self.table.having(c.Notify, c.Poll)) or any(map(on_several_pipes, self.table.analyses)):
            return self._by_anything.precedes(first, second)
        return np.zeros(len(first.record), bool)

    def still_unordered(self, records: Ints, wanted: Edges) -> Mask:
        """A round trip through another core can order what a core's own sync does not.

        For each of some cores on one path, and each edge: whether there is no such round trip either.
        """
        shape = len(records), len(wanted.source)
        if not self.table.records[records[0]].analysis.path.has(c.Receive, c.Poll):
            return np.broadcast_to(True, shape)
        record = np.repeat(records, shape[1])
        source, upto, dest, since = (np.tile(column, shape[0]) for column in wanted)
        return ~self.precedes(Points(record, source, upto), Points(record, dest, since)).reshape(shape)

    def published(self, first: Points, second: Points) -> Mask:
        """Like `precedes`, for a write and an access by another device: a `dsb` must follow the write's end."""
        result = self.by_tasks(first.record, second.record)
        unproved = np.flatnonzero(~result)
        for device, rows in grouped(self.device[first.record[unproved]]):
            order = self._with_tasks(self._fenced(device))
            result[unproved[rows]] = order.precedes(first.select(unproved[rows]), second.select(unproved[rows]))
        return result

    def _fenced(self, device: int) -> SyncEdges:
        """The polls' edges, if a signal from `device` carries only what its sender knew at its last `dsb`."""
        (record, thread, position), dest = self._polls
        records = len(self.table.records)
        devices = np.append(self.device, -1)
        source_device, dest_device = (devices[np.minimum(end, records)] for end in (record, dest.record))
        abroad = (dest_device >= 0) & (dest_device != device)
        leaves = np.flatnonzero((source_device == device) & (abroad | np.isin(dest.record, record[abroad])))
        thread, position = thread.copy(), position.copy()
        for analysis, rows in self.table.by_path(record[leaves]):
            fences = np.append(0, analysis.path.of(c.Dsb))
            position[leaves[rows]] = fences[np.searchsorted(fences, position[leaves[rows]], "right") - 1]
        thread[leaves] = ISSUE
        return SyncEdges(Points(record, thread, position), dest)
