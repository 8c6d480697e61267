"""Which loads find their data in L2, and which have to go to HBM.

L2 starts empty and drops what was used longest ago. It is modelled in whole transfers, not in lines: a load hits if the
same window is there, or if its buffer was stored to lately. The blocks that a device runs at once advance in step.
"""

from __future__ import annotations

from collections import Counter, OrderedDict, defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from ptolab.ordering.arrays import ints, joined
from ptolab.timeline.command_costs import size
from ptolab.timeline.runs import TimedTrace
from ptolab.trace import BUFFER_BITS, Command, Task
from ptolab.trace import commands as c

_STEPS = 32  # shares are rounded to this many steps, so that like tasks come out alike and share one timing


class _Cache:
    def __init__(self, capacity: int) -> None:
        self.room = capacity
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
        self.touch(address >> BUFFER_BITS, 0)

    def load(self, address: int, length: int) -> bool:
        return address >> BUFFER_BITS in self.sizes or self.touch((address, length), length)


def _transfers(runs: Sequence[TimedTrace], width: int) -> Iterable[tuple[Command, int]]:
    """The loads and stores of a task with their addresses, in the order in which L2 meets them."""
    commands: list[Command] = []
    waves, turns, addresses = [], [], []
    for run in runs:
        path = run.path_timing.path
        positions = path.spread(ints(len(command.gm) for command in path.commands))[0]
        is_transfer = np.array([isinstance(command, c.Load | c.Store) for command in path.commands], bool)
        slots = np.flatnonzero(is_transfer[path.command_index[positions]])
        commands += [path.commands[index] for index in path.command_index[positions[slots]].tolist()]
        waves.append(np.full(len(slots), run.trace.core.block // width))
        turns.append(slots)
        addresses.append(ints(run.trace.addresses)[slots])
    order = np.lexsort((joined(turns), joined(waves)))
    return zip(map(commands.__getitem__, order.tolist()), joined(addresses)[order].tolist(), strict=True)


def mark_misses(tasks: Iterable[tuple[Task, Sequence[TimedTrace]]], capacity: int, clusters: int) -> None:
    """Fills in `TimedTrace.misses`. All the issues of one load in one task get the same share."""
    caches: dict[int, _Cache] = defaultdict(lambda: _Cache(capacity))
    lengths: dict[Command, int] = {}
    for task, runs in tasks:
        cache = caches[task.device]
        issued: Counter[Command] = Counter()
        missed: Counter[Command] = Counter()
        for command, address in _transfers(runs, clusters):
            if command not in lengths:
                lengths[command] = size(command.gm[0])
            if isinstance(command, c.Store):
                cache.store(address, lengths[command])
            else:
                issued[command] += 1
                missed[command] += not cache.load(address, lengths[command])
        shares = {command: round(_STEPS * missed[command] / count) / _STEPS for command, count in issued.items()}
        for run in runs:
            run.misses = tuple(shares.get(command, 0.0) for command in run.path_timing.path.commands)
