"""Which loads find their data in L2, and which have to go to HBM.

L2 starts empty and drops what was used longest ago. It is modelled in whole transfers, not in lines. A load hits if the
same window is there, if most of its buffer was stored lately, or if the other kind of core hands it over in the same
task. The blocks that a device runs at once advance in step.
"""

from __future__ import annotations

from collections import Counter, OrderedDict, defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ptolab import costs
from ptolab.ordering.arrays import joined
from ptolab.target import CoreKind
from ptolab.timeline.command_costs import CostModel, size
from ptolab.timeline.placement import TimedTask
from ptolab.timeline.traces import TimedTrace
from ptolab.trace import BUFFER_BITS, BufferInfo, Command
from ptolab.trace import commands as c

_LEVELS = 32  # shares are rounded to this many levels, so that like tasks come out alike and share one timing


class _Cache:
    def __init__(self, capacity: int, buffers: Mapping[int, BufferInfo]) -> None:
        self.room = capacity
        self.buffers = buffers
        self.stored: Counter[int] = Counter()  # bytes, by buffer
        self.sizes: OrderedDict[object, int] = OrderedDict()  # the least recently used comes first

    def touch(self, key: object, length: int) -> bool:
        """Brings something in, and says whether it was there already."""
        if key in self.sizes:
            self.sizes.move_to_end(key)
            return True
        self.sizes[key] = length
        self.room -= length
        while self.room < 0:
            self.room += self.sizes.popitem(last=False)[1]
        return False

    def store(self, address: int, length: int) -> None:
        self.touch((address, length), length)
        buffer = address >> BUFFER_BITS
        self.stored[buffer] += length
        if buffer in self.buffers and 2 * self.stored[buffer] > self.buffers[buffer].size:
            self.touch(buffer, 0)

    def load(self, address: int, length: int) -> bool:
        return address >> BUFFER_BITS in self.sizes or self.touch((address, length), length)


class _Transfer(NamedTuple):
    command: Command
    address: int
    kind: CoreKind


def _transfers(traces: Sequence[TimedTrace], width: int) -> list[_Transfer]:
    """The loads and stores of a task, in the order in which L2 meets them."""
    transfers: list[_Transfer] = []
    waves, turns = [], []
    for timed in traces:
        path = timed.path_timing.path
        positions = path.global_accesses()[0]
        is_transfer = np.array([isinstance(command, c.Load | c.Store) for command in path.commands], bool)
        slots = np.flatnonzero(is_transfer[path.command_index[positions]])
        indices, core = path.command_index[positions[slots]].tolist(), timed.trace.core
        transfers += [
            _Transfer(path.commands[index], timed.trace.addresses[slot], core.kind)
            for index, slot in zip(indices, slots.tolist(), strict=True)
        ]
        waves.append(np.full(len(slots), core.block // width))
        turns.append(slots)
    return [transfers[index] for index in np.lexsort((joined(turns), joined(waves))).tolist()]


def _missing_shares(transfers: Sequence[_Transfer], cache: _Cache) -> dict[Command, float]:
    lengths = {command: size(command.gm[0]) for command in {transfer.command for transfer in transfers}}
    stored = {(address >> BUFFER_BITS, kind) for command, address, kind in transfers if isinstance(command, c.Store)}
    issued: Counter[Command] = Counter()
    missed: Counter[Command] = Counter()
    for command, address, kind in transfers:
        if isinstance(command, c.Store):
            cache.store(address, lengths[command])
        elif (address >> BUFFER_BITS, "vector" if kind == "cube" else "cube") not in stored:
            issued[command] += 1
            missed[command] += not cache.load(address, lengths[command])
    return {command: round(_LEVELS * missed[command] / count) / _LEVELS for command, count in issued.items()}


def mark_misses(jobs: Sequence[TimedTask], buffers: Mapping[int, BufferInfo], cost_model: CostModel) -> None:
    """Fills in `TimedTrace.misses`. All the issues of one load in one task get the same share."""
    capacity = cost_model.use(costs.l2_size(cost_model.target)) << 20
    caches: dict[int, _Cache] = defaultdict(lambda: _Cache(capacity, buffers))
    for job in jobs:
        shares = _missing_shares(_transfers(job.traces, cost_model.target.clusters), caches[job.task.device])
        for timed in job.traces:
            timed.misses = tuple(shares.get(command, 0.0) for command in timed.path_timing.path.commands)
