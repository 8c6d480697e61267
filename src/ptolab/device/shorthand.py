"""The form in which scalar code logs its steps while it runs ahead of its work.

A *word* of the log is a command's number, or a negative number that stands for a *phrase*: commands that always follow
each other. Blocks that take one path write the same few words, and share one list of the steps that those stand for.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

SCALARS = -1  # the word after a command that came with scalar operands
LONG_LOOP = 128  # trips; what such a loop logs is kept, in case the next block would log the same
_MAX_KNOWN_STEPS = 1 << 20  # in the paths that are kept for one kernel


class OutOfTheOrdinary(Exception):
    """The blocks have to run in the ordinary way."""


class AheadRoutine:
    """A kernel's scalar code alone. Runs in several threads may share it."""

    def __init__(self, run: Callable[..., Iterator[object]], phrases: dict[int, list[int]]) -> None:
        self.run = run
        self.phrases = phrases
        self.paths: dict[tuple[int, ...], Any] = {}  # what the device knows of each log that it has seen
        self.blocks: dict[tuple[Any, ...], Any] = {}  # and of each block whose first core ran this, by its cores' paths
        self._known_steps = 0

    def make_room(self, steps: int) -> None:
        """Call it before more steps are kept."""
        self._known_steps += steps
        if self._known_steps > _MAX_KNOWN_STEPS:
            self.paths, self.blocks, self._known_steps = {}, {}, steps
