"""Happens-before over a whole run. Each part of it is built only when a question needs it."""

from __future__ import annotations

from functools import cached_property
from itertools import count

import numpy as np

from ptolab.ordering.access_table import AccessTable, Points, Rows
from ptolab.ordering.arrays import Ints, Mask, grouped, ints
from ptolab.ordering.edges import ISSUE, Edges
from ptolab.ordering.event_edges import event_links
from ptolab.ordering.inter_core import Clock, InterCoreOrder, InterTaskOrder, SyncEdges
from ptolab.ordering.poll_edges import poll_semaphores
from ptolab.ordering.semaphores import Semaphore, needed_links
from ptolab.ordering.task_order import TaskOrder
from ptolab.trace import commands as c


class HappensBefore:
    def __init__(self, log: AccessTable, tasks: TaskOrder) -> None:
        self.log = log
        self.tasks = tasks
        self._first_hub = len(log.records)  # the tasks' hubs come first
        self._hubs = count(self._first_hub + max((task.number for task in tasks.tasks), default=0) + 1)

    @cached_property
    def device(self) -> Ints:
        return ints(record.core.device for record in self.log.records)

    @cached_property
    def _signalled(self) -> tuple[SyncEdges, list[Semaphore]]:
        return event_links(self.log, self._hubs)

    @property
    def _events(self) -> SyncEdges:
        return self._signalled[0]

    @cached_property
    def _polls(self) -> SyncEdges:
        tallies = [*self._signalled[1], *poll_semaphores(self.log, self._hubs)]
        return needed_links(tallies, lambda links: self._with_tasks(links).known)

    def _with_tasks(self, polls: SyncEdges) -> InterTaskOrder:
        return InterTaskOrder(self.log, SyncEdges.join([self._events, polls]), self.tasks.tasks, self._first_hub)

    @cached_property
    def _by_events(self) -> InterCoreOrder:
        return InterCoreOrder(self.log, self._events)

    @cached_property
    def _by_anything(self) -> InterTaskOrder:
        return self._with_tasks(self._polls)

    @cached_property
    def _clock(self) -> Clock:
        return Clock(self.log)

    def times(self, rows: Rows) -> Ints:
        return self._clock.times(self.log.begins(rows))

    def precedes(self, first: Points, second: Points) -> Mask:
        """Whether each first point is done before the second starts, in every schedule."""
        log = self.log
        result = self.tasks.precedes(log.task[first.record], log.task[second.record])
        own = np.flatnonzero(first.record == second.record)
        for route, rows in log.by_path(first.record[own]):
            result[own[rows]] = route.precedes(*first.select(own[rows])[1:], *second.select(own[rows])[1:])
        if not result.all() and any(record.links for record in log.records):
            result[~result] = self._by_events.precedes(first.select(~result), second.select(~result))
        if not result.all() and self._reaches_further:
            result[~result] = self._by_anything.precedes(first.select(~result), second.select(~result))
        return result

    def still_unordered(self, records: Ints, wanted: Edges) -> Mask:
        """A round trip through another core can order what a core's own sync does not.

        For each of some cores on one route, and each edge: whether there is no such round trip either.
        """
        shape = len(records), len(wanted.source)
        if not self.log.records[records[0]].route.path.has(c.Receive, c.Poll):
            return np.broadcast_to(True, shape)
        record = np.repeat(records, shape[1])
        source, upto, dest, since = (np.tile(column, shape[0]) for column in wanted)
        return ~self.precedes(Points(record, source, upto), Points(record, dest, since)).reshape(shape)

    @cached_property
    def _reaches_further(self) -> bool:
        """Whether there are routes that events alone do not show: by a poll, or by an event and then the task graph."""
        log = self.log
        source, dest = self._events.source.record, self._events.dest.record
        real = (source < len(log.records)) & (dest < len(log.records))
        between_tasks = bool((log.task[source[real]] != log.task[dest[real]]).any())
        return between_tasks or bool(self._signalled[1]) or any(record.signals for record in log.records)

    def published(self, first: Points, second: Points) -> Mask:
        """Like `precedes`, for a write and an access by another device: a `dsb` must follow the write's end."""
        result = self.tasks.precedes(self.log.task[first.record], self.log.task[second.record])
        open_ = np.flatnonzero(~result)
        for device, rows in grouped(self.device[first.record[open_]]):
            order = self._with_tasks(self._fenced(device))
            result[open_[rows]] = order.precedes(first.select(open_[rows]), second.select(open_[rows]))
        return result

    def _fenced(self, device: int) -> SyncEdges:
        """The polls' links, where a signal that leaves `device` carries only what its sender knew at its last `dsb`."""
        (record, chain, position), dest = self._polls
        records = len(self.log.records)
        devices = np.append(self.device, -1)
        source_device, dest_device = (devices[np.minimum(end, records)] for end in (record, dest.record))
        abroad = (dest_device >= 0) & (dest_device != device)
        leaves = np.flatnonzero((source_device == device) & (abroad | np.isin(dest.record, record[abroad])))
        chain, position = chain.copy(), position.copy()
        for route, rows in self.log.by_path(record[leaves]):
            fences = np.append(0, route.path.of(c.Dsb))
            position[leaves[rows]] = fences[np.searchsorted(fences, position[leaves[rows]], "right") - 1]
        chain[leaves] = ISSUE
        return SyncEdges(Points(record, chain, position), dest)
