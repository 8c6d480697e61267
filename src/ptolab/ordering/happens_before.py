"""Happens-before over a whole run. Each part of it is built only when a question needs it."""

from __future__ import annotations

from functools import cached_property
from itertools import count

import numpy as np

from ptolab.ordering.access_table import AccessTable, Points, Rows
from ptolab.ordering.arrays import Ints, Mask, grouped, ints
from ptolab.ordering.edges import ISSUE, Edges
from ptolab.ordering.event_edges import Events, event_edges
from ptolab.ordering.inter_core import Clock, InterCoreOrder, InterTaskOrder, SyncEdges
from ptolab.ordering.poll_edges import poll_semaphores
from ptolab.ordering.semaphores import needed_edges
from ptolab.ordering.task_order import TaskOrder
from ptolab.ordering.vector_clocks import keyed
from ptolab.trace import commands as c


class HappensBefore:
    def __init__(self, table: AccessTable, tasks: TaskOrder) -> None:
        self.table = table
        self.tasks = tasks
        self._first_join_node = len(table.records)  # the tasks' join nodes come first
        self._join_nodes = count(self._first_join_node + max((task.number for task in tasks.tasks), default=0) + 1)

    @cached_property
    def device(self) -> Ints:
        return ints(record.core.device for record in self.table.records)

    @cached_property
    def _events(self) -> Events:
        return event_edges(self.table, self._join_nodes)

    @cached_property
    def _polls(self) -> SyncEdges:
        semaphores = [*self._events.semaphores, *poll_semaphores(self.table, self._join_nodes)]
        return needed_edges(semaphores, lambda sync_edges: self._with_tasks(sync_edges).known)

    def _with_tasks(self, polls: SyncEdges) -> InterTaskOrder:
        return InterTaskOrder(
            self.table, SyncEdges.join([self._events.between_blocks, polls]), self.tasks.tasks, self._first_join_node
        )

    @cached_property
    def _by_events(self) -> InterCoreOrder:
        return InterCoreOrder(self.table, SyncEdges.join([self._events.within_blocks, self._events.between_blocks]))

    @cached_property
    def _by_anything(self) -> InterTaskOrder:
        return self._with_tasks(self._polls)

    @cached_property
    def _clock(self) -> Clock:
        return Clock(self.table)

    def by_time(self, rows: Rows) -> Ints:
        """Sorts rows into an order in which they can have started. No two cores have a time in common."""
        return keyed(self._clock.times(self.table.begins(rows)), rows.position).argsort(kind="stable")

    def precedes(self, first: Points, second: Points) -> Mask:
        """Whether each first point is done before the second starts, in every schedule."""
        table = self.table
        result = self.tasks.precedes(table.task[first.record], table.task[second.record])
        own = np.flatnonzero(first.record == second.record)
        for analysis, rows in table.by_path(first.record[own]):
            result[own[rows]] = analysis.precedes(*first.select(own[rows])[1:], *second.select(own[rows])[1:])
        if not result.all() and len(table.having(c.Receive)):
            result[~result] = self._precedes_by_events(first.select(~result), second.select(~result))
        if not result.all() and self._reaches_further:
            result[~result] = self._by_anything.precedes(first.select(~result), second.select(~result))
        return result

    def _precedes_by_events(self, first: Points, second: Points) -> Mask:
        block, stand_in = self.table.block, self._events.stand_in
        in_one_block = block[first.record] == block[second.record]
        first, second = (
            p._replace(record=np.where(in_one_block, stand_in[p.record], p.record)) for p in (first, second)
        )
        return self._by_events.precedes(first, second)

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

    @cached_property
    def _reaches_further(self) -> bool:
        """Whether there is order that the sure edges of events do not show."""
        return bool(self._events.semaphores) or any(record.signals for record in self.table.records)

    def published(self, first: Points, second: Points) -> Mask:
        """Like `precedes`, for a write and an access by another device: a `dsb` must follow the write's end."""
        result = self.tasks.precedes(self.table.task[first.record], self.table.task[second.record])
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
