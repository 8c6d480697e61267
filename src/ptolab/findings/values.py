"""Results that are wrong or not finite, and where they came from."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby
from typing import Literal

from ptolab.findings.facts import StepFact
from ptolab.findings.frozen import Frozen
from ptolab.findings.problem import Problem

Anomaly = Literal["nan", "infinity", "overflow", "saturation"]  # "infinity" is an exact one, as from 1 / 0


def unbroken_runs(numbers: Sequence[int]) -> tuple[range, ...]:
    """Rising numbers, as the fewest ranges with a step of 1."""
    runs = ([number for _, number in run] for _, run in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0]))
    return tuple(range(run[0], run[-1] + 1) for run in runs)


def ranges_of(indices: Sequence[int]) -> tuple[range, ...]:
    """Rising indices as ranges: one with a stride if they are evenly spaced, and otherwise each unbroken run."""
    if len(indices) > 2:
        strided = range(indices[0], indices[-1] + 1, indices[1] - indices[0])
        if list(strided) == list(indices):
            return (strided,)
    return unbroken_runs(indices)


class ValueOrigin(Frozen):
    """The step at which a value first left the range of its type, or became NaN."""

    anomaly: Anomaly
    step: StepFact
    element: str  # the type of the result
    index: tuple[int, int]  # of one such element, in the result tile
    operands: tuple[float, ...]  # what that element was made from, if the op works element by element
    result: float
    reached: int  # how many of the elements in question it reaches


class NotFinite(Problem):
    """A NaN or an infinity that an op made has reached an output."""

    output: str
    origin: ValueOrigin


class WrongValue(Frozen):
    index: tuple[int, ...]
    got: float
    expected: float


class WrongStores(Frozen):
    """The stores of one op, in one task, that left wrong elements."""

    first: StepFact
    elements: int
    blocks: tuple[int, ...]
    all_blocks: int  # how many blocks ran the op
    stores: int
    all_stores: int  # how often the op ran
    only_last: bool  # each of them is the last that its core made
    only_first: bool


class Mismatch(Frozen):
    """How an array differs from the one that was expected."""

    name: str
    shape: tuple[int, ...]
    wrong: int
    examples: tuple[WrongValue, ...]  # the first few
    worst: WrongValue
    spread: tuple[tuple[range, ...], ...]  # for each axis, the indices that have a wrong element
    stores: tuple[WrongStores, ...] = ()  # the earliest task first
    unstored: int = 0  # wrong elements that no kernel stored
    origin: ValueOrigin | None = None
    wrong_when_widened: int | None = None  # in a run that keeps 16-bit floats as f32
