"""Decides whether a path's blocks gain by running in lockstep, and how many should run at once."""

from __future__ import annotations

from collections import Counter
from functools import cached_property
from math import ceil, prod

from ptolab.engine.deferred.liveness import PathLiveness
from ptolab.engine.deferred.path import Blocks, IssuedWork, WorkPath
from ptolab.engine.deferred.schedule import Action, Held, OneByOne, Schedule, Spill, Spoil, Stacked
from ptolab.engine.memory import GlobalMemory
from ptolab.numerics.encodings import bits_of
from ptolab.trace import commands as c
from ptolab.trace.storage import LocalStorage
from ptolab.trace.tiles import TileSlice

FEWEST_BLOCKS = 6
WORKSPACE_BYTES = 48 << 20

_BYTES_PER_CALL = 128 << 10  # what the results of one step should come to, on average, to stay in the CPU's cache
_CACHE_LINE = 64
_STAGGER = 5 * _CACHE_LINE  # bytes between the rows of blocks, so that their tiles do not compete for cache lines
_WORTH_COMPARING = 256  # steps for each load whose rows are compared
_MAX_PLANS = 4  # of one path


class LockstepPlan:
    """The workspace starts with an array for each held tile, and ends with each block's row of bytes."""

    def __init__(self, liveness: PathLiveness, equal_rows: frozenset[int]) -> None:
        schedule = Schedule(liveness, equal_rows)
        self.liveness, self.actions, self.firsts = liveness, schedule.actions, schedule.firsts
        self.order = [index for index, _ in schedule.steps]
        # The issues that come with operands, which their actions take in turn.
        self.operands = [issue for index, issue in schedule.steps if _takes_operands(self.actions[index], issue)]
        self.pitch = liveness.size + _STAGGER
        self._held_bytes = 0  # for each block
        self.homes: dict[Held, int] = {}  # where each array starts, in bytes for each block
        written = self.one_by_one = 0
        for index, times in Counter(self.order).items():
            action = self.actions[index]
            if isinstance(action, OneByOne):
                self.one_by_one += times
            elif isinstance(action, Spill):
                written += times * _size(action.dest.tile)
            elif isinstance(action, Spoil):
                self._house(action.held)
            else:
                written += times * (self._house(action.result) if action.result else _size(action.sources[0].tile))
        in_cache = _BYTES_PER_CALL * len(self.order) // max(written, 1)
        fit = min(in_cache, WORKSPACE_BYTES // (self._held_bytes + self.pitch))
        self.most = fit if 3 * self.one_by_one < len(self.order) else 0  # blocks that should run at once

    def _house(self, held: Held) -> int:
        """Makes room for a held tile, and gives its size."""
        if held not in self.homes:
            self.homes[held] = self._held_bytes
            self._held_bytes += ceil(held.size / _CACHE_LINE) * _CACHE_LINE
        return held.size


def _takes_operands(action: Action, issue: IssuedWork) -> bool:
    return isinstance(action, OneByOne) or (isinstance(action, Stacked) and issue.entry is not None)


def _size(tile: TileSlice) -> int:
    return prod(tile.shape) * tile.dtype.itemsize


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
    def _liveness(self) -> PathLiveness | None:
        """None if the path uses another buffer than UB."""
        for command in {issue.command for issue in self._path.issues}:
            if any(access.space != "vec" for access in command.local):
                return None
        return PathLiveness(self._path, self._storage)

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
        """None if lockstep is not worth while. `memory` is given if what the blocks will load is there already."""
        if self._liveness is None:
            return None
        loads = self._single_loads
        equal_rows = frozenset(load.number for load in loads if memory and _has_equal_rows(load, blocks, memory))
        if equal_rows not in self._plans and len(self._plans) >= _MAX_PLANS:
            equal_rows = frozenset()
        if equal_rows not in self._plans:
            self._plans[equal_rows] = LockstepPlan(self._liveness, equal_rows)
        plan = self._plans[equal_rows]
        return plan if plan.most >= FEWEST_BLOCKS else None


def _has_equal_rows(load: IssuedWork, blocks: Blocks, memory: GlobalMemory) -> bool:
    pattern = load.command.gm[0].pattern
    tiles = (bits_of(memory.view(address, pattern)) for address in blocks.addresses[:, load.entry].tolist())
    return all((tile == tile[0]).all() for tile in tiles)
