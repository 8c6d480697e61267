"""Decides whether a path's blocks gain by running in lockstep, and how many should run at once."""

from __future__ import annotations

from collections import Counter
from functools import cached_property
from math import prod

from ptolab.engine.deferred.path import Blocks, IssuedWork, WorkPath
from ptolab.engine.deferred.schedule import OneByOne, PathLayout, Scheduling, Spread, Stacked
from ptolab.engine.memory import GlobalMemory
from ptolab.numerics.encodings import bits_of
from ptolab.trace import commands as c
from ptolab.trace.records import selecting
from ptolab.trace.storage import LocalStorage

FEWEST_BLOCKS = 8
WORKSPACE_BYTES = 32 << 20

_BYTES_PER_CALL = 256 << 10  # what the results of one step should come to, on average, to stay in the CPU's cache
_STAGGER = 320  # bytes between the rows of blocks, so that their tiles do not all compete for the same cache lines
_WORTH_COMPARING = 256  # steps for each load whose rows are compared
_MAX_PLANS = 4  # of one path


class LockstepPlan:
    def __init__(self, layout: PathLayout, equal_rows: frozenset[int]) -> None:
        self.layout = layout
        self.steps = list(Scheduling(layout, equal_rows).steps())
        self.pitch = layout.size + _STAGGER
        written = apart = 0
        self.needs_engines = False
        for action, times in Counter(action for action, _ in self.steps).items():
            if isinstance(action, OneByOne):
                apart += times
                self.needs_engines = True
            elif isinstance(action, Spread):
                written += times * prod(action.narrow.tile.shape) * action.narrow.tile.dtype.itemsize
            elif isinstance(action, Stacked):
                tile, shape = action.result or action.sources[0]
                written += times * prod(shape) * tile.dtype.itemsize
                self.needs_engines |= bool(selecting(layout.commands[action.number]))
        fit = min(_BYTES_PER_CALL * len(self.steps) // max(written, 1), WORKSPACE_BYTES // self.pitch)
        self._most = fit if 3 * apart < len(self.steps) else 0

    def next_count(self, waiting: int) -> int:
        """How many of the waiting blocks to run next; 0 if none. Each count is bound anew, so it is a power of two."""
        count = min(waiting, self._most)
        return 1 << count.bit_length() - 1 if count >= FEWEST_BLOCKS else 0


class LockstepPlans:
    """A path has one plan for each set of its loads that bring equal rows.

    The cube unit takes at least 16 rows, so a kernel with a single query often repeats it 16 times, and its vector ops
    then do all their work 16 times too.
    """

    def __init__(self, path: WorkPath, storage: LocalStorage) -> None:
        self._path = path
        self._storage = storage
        self._plans: dict[frozenset[int], LockstepPlan] = {}

    @cached_property
    def _layout(self) -> PathLayout | None:
        """None if the blocks have to run one by one: the order of atomic stores decides how their sums round."""
        for command in {issue.command for issue in self._path.issues}:
            if any(access.space != "vec" for access in command.local) or any(access.atomic for access in command.gm):
                return None
        return PathLayout(self._path, self._storage)

    @cached_property
    def _single_loads(self) -> list[IssuedWork]:
        """The loads of several rows that a long path makes only once."""
        issues = self._path.issues
        times = Counter(issue.number for issue in issues)
        loads = [
            issue
            for issue in issues
            if times[issue.number] == 1 and isinstance(issue.command, c.Load) and issue.command.is_plain
            if issue.command.dst.shape[0] > 1
        ]
        return loads if len(loads) * _WORTH_COMPARING <= len(issues) else []

    def choose(self, blocks: Blocks, memory: GlobalMemory | None) -> LockstepPlan | None:
        """`memory` is given if what the blocks will load is there already."""
        if self._layout is None:
            return None
        loads = self._single_loads
        equal_rows = frozenset(load.number for load in loads if memory and _has_equal_rows(load, blocks, memory))
        if equal_rows not in self._plans and len(self._plans) >= _MAX_PLANS:
            equal_rows = frozenset()
        if equal_rows not in self._plans:
            self._plans[equal_rows] = LockstepPlan(self._layout, equal_rows)
        return self._plans[equal_rows]


def _has_equal_rows(load: IssuedWork, blocks: Blocks, memory: GlobalMemory) -> bool:
    pattern = load.command.gm[0].pattern
    tiles = (bits_of(memory.view(address, pattern)) for address in blocks.addresses[:, load.entry].tolist())
    return all((tile == tile[0]).all() for tile in tiles)
