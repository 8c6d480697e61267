"""Which tasks the task graph orders."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from ptolab.ordering.arrays import Ints, Mask, among, grouped, heads, ints, neighbours, ranked
from ptolab.trace import Task

WIDTH = 4096  # how many tasks one sweep over the graph follows


class TaskOrder:
    """A sweep follows a window of tasks forwards, only as far as the questions about them reach.

    Most questions are about tasks that are near each other, so the sweeps together cover the graph about once.
    """

    def __init__(self, tasks: Sequence[Task]) -> None:
        self.count = max((task.number for task in tasks), default=0) + 1  # a run that hung has gaps below this
        self._after: list[Sequence[Task]] = [()] * self.count
        for task in tasks:
            self._after[task.number] = task.after
        self._sweep: tuple[int, list[int]] = 0, []  # the latest

    @cached_property
    def edges(self) -> tuple[Ints, Ints]:
        """The numbers of the earlier and the later task of each dependency."""
        later = np.arange(len(self._after)).repeat(ints(map(len, self._after)))
        return ints(earlier.number for after in self._after for earlier in after), later

    def _ancestors(self, low: int, last: int) -> list[int]:
        """For each task from `low` to `last`: itself and the tasks that it follows, of the window that starts at `low`.

        Both the list and the bits of its integers count from `low`.
        """
        if self._sweep[0] != low:
            self._sweep = low, []
        found = self._sweep[1]
        for number in range(low + len(found), last + 1):
            bits = 1 << number - low if number < low + WIDTH else 0
            for earlier in self._after[number]:
                if earlier.number >= low:
                    bits |= found[earlier.number - low]
            found.append(bits)
        return found

    def precedes(self, first: Ints, second: Ints) -> Mask:
        result = np.zeros(len(first), bool)
        rows = np.flatnonzero(first < second)
        if len(rows):
            pairs, inverse = ranked(first[rows] << 32 | second[rows])
            answers: list[int] = []
            for window, own in grouped((pairs >> 32) // WIDTH):
                low, earlier, later = window * WIDTH, pairs[own] >> 32, pairs[own] & 0xFFFFFFFF
                ancestors = self._ancestors(low, int(later.max()))
                asked = zip((earlier - low).tolist(), (later - low).tolist(), strict=True)
                answers += [ancestors[task] >> bit & 1 for bit, task in asked]
            result[rows] = np.array(answers, bool)[inverse]
        return result

    def contended(self, place: Ints, task: Ints, writes: Mask) -> Mask:
        """Whether some task that the graph does not order against it conflicts with this task in this place.

        The rows are distinct (place, task) pairs, sorted. If a place's neighbouring conflicts are ordered, all are.
        """
        result = np.zeros(len(place), bool)
        earlier, later = neighbours(place, writes)
        unordered = ~self.precedes(task[earlier], task[later])
        result[earlier[unordered]] = result[later[unordered]] = True
        starts, which = np.flatnonzero(heads(place)), heads(place).cumsum() - 1
        stops = np.append(starts[1:], len(place))
        doubtful = np.flatnonzero(among(which, which[result]) & among(which, which[~result]))
        for window, rows in grouped(task[doubtful] // WIDTH):
            for number, own in grouped(which[doubtful[rows]]):
                asked = np.arange(doubtful[rows[own[0]]], stops[number])
                inside = asked[: len(own)]
                if result[inside].all():
                    asked = np.concatenate([inside, asked[len(own) :][~result[asked[len(own) :]]]])
                result[asked] |= self._rivals(window * WIDTH, task[asked], writes[asked])
        return result

    def _rivals(self, low: int, tasks: Ints, writes: Mask) -> Mask:
        """Marks both tasks of each unordered conflict whose earlier task lies in the window that starts at `low`."""
        ancestors, numbers = self._ancestors(low, int(tasks[-1])), (tasks - low).tolist()
        writers = users = outrun = 0
        has_rivals = []
        for number, is_writer in zip(numbers, writes.tolist(), strict=True):
            rivals = (users if is_writer else writers) & ~ancestors[number]
            outrun |= rivals
            has_rivals.append(bool(rivals))
            if number < WIDTH:
                users |= 1 << number
                if is_writer:
                    writers |= 1 << number
        return np.array([has or outrun >> number & 1 for has, number in zip(has_rivals, numbers, strict=True)], bool)
