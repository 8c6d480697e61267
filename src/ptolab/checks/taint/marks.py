"""A *mark* labels an element that depends on unwritten bytes. It holds a grade and an origin, and 0 is no mark.

Where several marks meet, the greatest stands for all.
"""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ptolab.trace import Access, Command

MarkArray = NDArray[np.uint16]

COPIED = 1 << 14  # padding that a store took along beside real data, and that nothing has computed on
POSSIBLE = 2 << 14  # whether the element depends on those bytes is decided by values that the trace does not hold
CERTAIN = 3 << 14
GRADE = 3 << 14
ORIGIN = COPIED - 1  # the other bits: the number of the read that first met the bytes, or 0 until there is one


def computed(marks: MarkArray) -> MarkArray:
    """The marks of data that has been computed on."""
    return np.where(marks & GRADE == COPIED, marks | CERTAIN, marks)


def doubted(marks: MarkArray) -> MarkArray:
    return np.where(marks != 0, marks & ORIGIN | POSSIBLE, marks)


def distinct_marks(marks: MarkArray) -> list[int]:
    """The greatest comes first. There are seldom more than two."""
    found = []
    while greatest := int(marks.max(initial=0)):
        found.append(greatest)
        marks = marks[marks < greatest]
    return found


class Marks:
    """The marks of one operand's elements. Equal ones are one object, so that they can be keys."""

    def __init__(self, array: MarkArray) -> None:
        self.array = array

    @cached_property
    def distinct(self) -> list[int]:
        return distinct_marks(self.array)

    @cached_property
    def grain(self) -> int:
        """The elements, taken in order, come in groups of this many that have one mark."""
        flat = self.array.ravel()
        return int(np.gcd.reduce(np.flatnonzero(flat[1:] != flat[:-1]) + 1, initial=len(flat)))


class Step(NamedTuple):
    record: int
    position: int


class FirstRead(NamedTuple):
    """The origin of a mark."""

    step: Step
    access: Access
    spoiler: Command | None  # left the bytes undefined, by using them as scratch


class MarkPool:
    """Numbers the origins of one run, and makes its `Marks`."""

    def __init__(self) -> None:
        self.origins: dict[int, FirstRead] = {}
        self._numbers: dict[tuple[int, str, int], int] = {}
        self._marks: dict[tuple[tuple[int, ...], bytes], Marks | None] = {}
        self._by_array: dict[int, Marks] = {}

    def origin(self, command: Command, read: FirstRead) -> int:
        """One for each operand of an op. Past the last number, reads share it: the blame may be wrong, but not lost."""
        key = id(read.access.site or command.site), read.access.role, id(read.spoiler and read.spoiler.site)
        number = self._numbers.setdefault(key, min(len(self._numbers) + 1, ORIGIN))
        self.origins.setdefault(number, read)
        return number

    def of(self, array: MarkArray) -> Marks | None:
        """None if no element is marked."""
        if known := self._by_array.get(id(array)):
            return known
        key = array.shape, array.tobytes()
        if key not in self._marks:
            if not array.any():
                return self._marks.setdefault(key, None)
            marks = self._marks[key] = Marks(np.frombuffer(key[1], np.uint16).reshape(array.shape))
            self._by_array[id(marks.array)] = marks
        return self._marks[key]
