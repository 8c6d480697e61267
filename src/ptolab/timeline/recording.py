"""Keeps all that a run tells its observers."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ptolab.target import Target
from ptolab.trace import BufferInfo, Task, Trace


class Recording:
    def __init__(self, target: Target) -> None:
        self.target = target
        self.tasks: list[Task] = []
        self.blocks: list[Sequence[Trace]] = []
        self.buffers: Mapping[int, BufferInfo] = {}

    def task_started(self, task: Task) -> None:
        self.tasks.append(task)

    def block_ended(self, traces: Sequence[Trace], buffers: Mapping[int, BufferInfo]) -> None:
        self.blocks.append(traces)
        self.buffers = buffers
