"""A progress bar for a long run. It appears only after a second, so that short runs never import its library."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Self

from ptolab.trace import BufferInfo, Task, Trace

if TYPE_CHECKING:
    import rich.progress

_QUIET_SECONDS = 1.0


class Progress:
    """An observer. The total grows as the orchestration submits more."""

    def __init__(self) -> None:
        self.started = time.monotonic()
        self.total = self.done = 0
        self.bar: rich.progress.Progress | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if self.bar:
            self.bar.stop()

    def task_started(self, task: Task) -> None:
        self.total += task.blocks

    def block_ended(self, traces: Sequence[Trace], buffers: Mapping[int, BufferInfo]) -> None:
        self.done += 1
        if self.bar is None and time.monotonic() - self.started > _QUIET_SECONDS:
            from rich.console import Console
            from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

            columns = (
                BarColumn(),
                MofNCompleteColumn(),
                "blocks",
                TimeElapsedColumn(),
                TextColumn("{task.description}", markup=False),
            )
            self.bar = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
            self.bar.add_task("")
            self.bar.start()
        if self.bar:
            self.bar.update(
                self.bar.task_ids[0], description=traces[0].task.name, completed=self.done, total=self.total
            )
