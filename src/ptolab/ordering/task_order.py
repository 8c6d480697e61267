"""Which tasks the task graph orders."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from ptolab.ordering.arrays import Ints, Mask, heads
from ptolab.trace import Task


class TaskOrder:
    def __init__(self, tasks: Sequence[Task]) -> None:
        self.tasks = sorted(tasks, key=lambda task: task.number)

    @cached_property
    def _ancestors(self) -> dict[int, int]:
        """For each task, the numbers of those that end before it starts, as the bits of an integer."""
        found: dict[int, int] = {}
        for task in self.tasks:
            bits = 0
            for earlier in task.after:
                bits |= found.get(earlier.number, 0) | 1 << earlier.number
            found[task.number] = bits
        return found

    def precedes(self, first: Ints, second: Ints) -> Mask:
        result = np.zeros(len(first), bool)
        rows = np.flatnonzero(first < second)
        if len(rows):
            pairs, inverse = np.unique(first[rows] << 32 | second[rows], return_inverse=True)
            ancestors = self._ancestors
            answers = [ancestors[pair & 0xFFFFFFFF] >> (pair >> 32) & 1 for pair in pairs.tolist()]
            result[rows] = np.array(answers, bool)[inverse]
        return result

    def contended(self, place: Ints, task: Ints, writes: Mask) -> Mask:
        """Whether some task that the graph does not order against it conflicts with this task in this place.

        The rows are distinct (place, task) pairs, sorted.
        """
        result = np.zeros(len(place), bool)
        starts = np.flatnonzero(heads(place))
        stops = np.append(starts[1:], len(place))
        shared = stops - starts > 1
        for start, stop in zip(starts[shared].tolist(), stops[shared].tolist(), strict=True):
            numbers = task[start:stop].tolist()
            writers = users = contended = 0
            for number, is_writer in zip(numbers, writes[start:stop].tolist(), strict=True):
                bit = 1 << number
                rivals = (users if is_writer else writers) & ~self._ancestors[number]
                if rivals:
                    contended |= rivals | bit
                users |= bit
                if is_writer:
                    writers |= bit
            if contended:
                result[start:stop] = [contended >> number & 1 for number in numbers]
        return result
