"""A task as a node of the dependency graph."""

from __future__ import annotations

from ptolab.trace import Task


class RuntimeJob:
    __slots__ = ("done", "pending", "successors", "task")

    def __init__(self, task: Task) -> None:
        self.task = task
        self.pending = 0  # predecessors that have not ended
        self.successors: list[RuntimeJob] = []
        self.done = False

    def __repr__(self) -> str:
        return repr(self.task)
