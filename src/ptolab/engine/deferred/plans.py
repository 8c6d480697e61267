"""Decides whether a path's blocks gain by running in lockstep, and how many should run at once."""

from __future__ import annotations

from collections import Counter
from functools import cached_property
from itertools import pairwise
from math import ceil, prod

import numpy as np

from ptolab.engine.deferred.liveness import PathLiveness
from ptolab.engine.deferred.path import Blocks, WorkPath
from ptolab.engine.deferred.schedule import AlikeLoads, Held, OneByOne, Schedule, Spill, Spoil
from ptolab.engine.memory import GlobalMemory
from ptolab.numerics.encodings import bits_of
from ptolab.trace import commands as c
from ptolab.trace.storage import LocalStorage
from ptolab.trace.tiles import TileSlice

FEWEST_BLOCKS = 6
MANY_REPEATS = 64  # of a path's commands, on average
WORKSPACE_BYTES = 48 << 20

_BYTES_PER_CALL = 128 << 10  # what the results of one step should come to, on average, to stay in the CPU's cache
_CACHE_LINE = 64
_STAGGER = 5 * _CACHE_LINE  # bytes between the rows of blocks, so that their tiles do not compete for cache lines
_WORTH_COMPARING = 256  # steps for each load whose rows are compared
_WORTH_SHARING = 32  # blocks in a row that load from the same places
_MAX_PLANS = 4  # of one path


class LockstepPlan:
    """The workspace starts with an array for each held tile, and ends with each block's row of bytes."""

    def __init__(self, liveness: PathLiveness, alike: AlikeLoads) -> None:
        self.liveness = liveness
        self.schedule = schedule = Schedule(liveness, alike)
        self.pitch = liveness.size + _STAGGER
        self._held_bytes = 0  # for each block
        self.homes: dict[Held, int] = {}  # where each array starts, in bytes for each block
        written = self.one_by_one = 0
        for index, times in Counter(schedule.order).items():
            action = schedule.actions[index]
            if isinstance(action, OneByOne):
                self.one_by_one += times
            elif isinstance(action, Spill):
                written += times * _size(action.dest.tile)
            elif isinstance(action, Spoil):
                self._house(action.held)
            else:
                written += times * (self._house(action.result) if action.result else _size(action.sources[0].tile))
        in_cache = _BYTES_PER_CALL * len(schedule.order) // max(written, 1)
        fit = min(in_cache, WORKSPACE_BYTES // (self._held_bytes + self.pitch))
        self.most = fit if 3 * self.one_by_one < len(schedule.order) else 0  # blocks that should run at once

    def _house(self, held: Held) -> int:
        """Makes room for a held tile, and gives the bytes that each block writes to it."""
        if held not in self.homes:
            self.homes[held] = self._held_bytes
            self._held_bytes += ceil(held.size / _CACHE_LINE) * _CACHE_LINE
        return 0 if held.is_shared else held.size


def _size(tile: TileSlice) -> int:
    return prod(tile.shape) * tile.dtype.itemsize


class LockstepPlans:
    """A path has one plan for each set of its loads that bring equal rows, or the same tile to all blocks.

    The cube unit takes at least 16 rows, so a kernel with a single query often repeats it 16 times, and its vector ops
    then do all their work 16 times too. And the heads of an attention layer may all read the same keys.
    """

    def __init__(self, path: WorkPath, storage: LocalStorage) -> None:
        self._path = path
        self._storage = storage
        self._plans: dict[AlikeLoads, LockstepPlan] = {}

    @cached_property
    def _liveness(self) -> PathLiveness | None:
        """None if the path uses another buffer than UB."""
        for number in set(self._path.issues.numbers):
            if any(access.space != "vec" for access in self._path.commands[number].local):
                return None
        return PathLiveness(self._path, self._storage)

    @cached_property
    def _loads(self) -> dict[int, c.Load]:
        commands = self._path.commands.items()
        return {number: command for number, command in commands if isinstance(command, c.Load) and command.is_plain}

    @cached_property
    def _single_loads(self) -> dict[int, int]:
        """The loads of several rows that a long path makes only once, and where their addresses stand."""
        addressed = self._path.addressed
        times = np.bincount(addressed)
        numbers = [number for number, load in self._loads.items() if times[number] == 1 and load.dst.shape[0] > 1]
        if len(numbers) * _WORTH_COMPARING > len(self._path.issues.numbers):
            return {}
        return {number: int((addressed == number).argmax()) for number in numbers}

    def sharing_groups(self, blocks: Blocks) -> list[Blocks]:
        """The blocks of a long path, cut where their loads move to other places, if that leaves large groups."""
        count, entries = blocks.addresses.shape
        if self._path.repeats < MANY_REPEATS or count <= _WORTH_SHARING:
            return [blocks]
        moved = np.count_nonzero(blocks.addresses[1:] != blocks.addresses[:-1], axis=1)
        cuts = [0, *(np.flatnonzero(2 * moved > entries) + 1).tolist(), count]
        if (len(cuts) - 1) * _WORTH_SHARING > count:
            return [blocks]
        return [blocks.part(first, end - first) for first, end in pairwise(cuts)]

    def choose(self, blocks: Blocks, memory: GlobalMemory | None) -> LockstepPlan | None:
        """None if lockstep is not worth while. `memory` is given if what the blocks will load is there already."""
        if self._liveness is None:
            return None
        alike = AlikeLoads(self._with_equal_rows(blocks, memory) if memory else frozenset(), self._shared(blocks))
        if alike not in self._plans and len(self._plans) >= _MAX_PLANS:
            alike = AlikeLoads()
        if alike not in self._plans:
            self._plans[alike] = LockstepPlan(self._liveness, alike)
        plan = self._plans[alike]
        return plan if plan.most >= FEWEST_BLOCKS else None

    def _with_equal_rows(self, blocks: Blocks, memory: GlobalMemory) -> frozenset[int]:
        def has_equal_rows(number: int) -> bool:
            pattern, addresses = self._loads[number].gm[0].pattern, blocks.addresses[:, self._single_loads[number]]
            tiles = (bits_of(memory.view(address, pattern)) for address in addresses.tolist())
            return all((tile == tile[0]).all() for tile in tiles)

        return frozenset(filter(has_equal_rows, self._single_loads))

    def _shared(self, blocks: Blocks) -> frozenset[int]:
        """The loads of a long path for which all the blocks always have the same address."""
        if self._path.repeats < MANY_REPEATS:
            return frozenset()
        varies = (blocks.addresses != blocks.addresses[0]).any(axis=0)
        return frozenset(self._loads.keys() - self._path.addressed[varies].tolist())
