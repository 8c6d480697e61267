"""What an orchestration says about a task when it submits it."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from enum import Enum
from typing import NamedTuple

from ptolab.runtime.jobs import RuntimeJob
from ptolab.runtime.tensors import TaskTensor

MAX_TENSORS, MAX_SCALARS = 32, 16  # of one task
MAX_GRAPH_TENSORS, MAX_GRAPH_SCALARS, MAX_GRAPH_TASKS = 128, 64, 1024  # of one recorded graph
COMPARISONS = {name: getattr(operator, name.lower()) for name in ("EQ", "NE", "LT", "LE", "GT", "GE")}


class Role(Enum):
    """What a task claims to do with a tensor. Edges come from these claims, never from what its kernel does."""

    INPUT = 0  # waits for the writers
    INOUT = 1  # waits for the writers, and is one
    OUTPUT = 2  # is a writer, and waits for none
    NO_DEP = 3
    NEW = 4  # an output that is allocated for it


class Predicate(NamedTuple):
    """The task runs only if this element, read as a signed integer when the task is ready, passes."""

    element: TaskTensor
    comparison: str
    target: int


class Request:
    """`CoreTaskArgs`"""

    __slots__ = ("after", "blocks", "predicate", "scalars", "tensors", "together")

    def __init__(self) -> None:
        self.tensors: list[tuple[TaskTensor, Role]] = []
        self.scalars: list[int] = []  # as bits
        self.after: Sequence[RuntimeJob] = ()
        self.blocks = 1
        self.together = False
        self.predicate: Predicate | None = None
