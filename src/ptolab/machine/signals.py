"""Events between cores: FFTS in modes 0, 1 and 2, and A5's intra-block events.

An event is a credit in a 4-bit counter of the core that receives it. Credits never merge, and round k of a gathering
mode takes the k-th set of each sender (Ascend C manual, inter-core synchronization).
"""

from __future__ import annotations

from collections import defaultdict, deque

from ptolab.events import CUBE, INTRA_BLOCK, Step, Trace
from ptolab.machine.core import Core, Pending, Stall
from ptolab.target import COUNTER_MAX, EVENT_IDS, LANES


class Gathering:
    """The sets that wait for those of the other senders."""

    def __init__(self, senders: int) -> None:
        self.senders = senders
        self.sets: defaultdict[Core, deque[tuple[Trace, int]]] = defaultdict(deque)
        self.present = 0  # senders with a set waiting


def counter(id: int, intra_block: bool) -> int:
    """The key of a counter in `Core.credits`. Intra-block events have a bank of their own."""
    return id + EVENT_IDS * intra_block


def send(core: Core, number: int) -> Stall | tuple[()]:
    step, token = core.table[number], (core.trace, len(core.trace.steps) - 1)
    if not core.queue and _deliver(core, step, token):
        return ()
    return core.submit(Pending(step, lambda: _deliver(core, step, token)), patient=True)


def receive(core: Core, number: int) -> Stall | tuple[()]:
    step, trace = core.table[number], core.trace
    id = step.id if core.id.slot == CUBE else step.id % EVENT_IDS
    credits, position = core.credits[counter(id, step.mode == INTRA_BLOCK)], len(trace.steps) - 1

    def attempt() -> bool:
        if not credits:
            return False
        trace.links[position] = credits.popleft()
        trace.received[position] = next(core.machine.clock)
        return True

    return () if not core.queue and attempt() else core.submit(Pending(step, attempt), patient=True)


def _deliver(core: Core, step: Step, token: tuple[Trace, int]) -> bool:
    """False if a counter is full, in which case nothing has changed."""
    block, launch, on_cube = core.block, core.block.launch, core.id.slot == CUBE
    if step.mode == INTRA_BLOCK:
        lane, id = divmod(step.id, EVENT_IDS)
        if on_cube:
            return _credit(core, block.lanes[lane : lane + 1], counter(id, True), (token,))
        return _credit(core, block.cubes, counter(id + EVENT_IDS * (core.id.slot - 1), True), (token,))
    if step.mode == 2 and (on_cube or len(block.lanes) == 1):
        return _credit(core, block.lanes if on_cube else block.cubes, step.id, (token,))
    if step.mode == 0:
        scope, senders = -1 - on_cube, launch.task.blocks * (1 if on_cube else len(block.lanes))
    elif len(block.cores) > 1:
        scope, senders = core.id.block, len(block.lanes)
    else:  # in a launch of vector cores alone, two blocks in a row share a cluster
        scope = core.id.block // LANES
        senders = min(LANES, launch.task.blocks - scope * LANES)
    key = step.mode, scope, step.id
    gathering = launch.gatherings.get(key) or launch.gatherings.setdefault(key, Gathering(senders))
    ours = gathering.sets[core]
    if ours or gathering.present + 1 < senders:
        if len(ours) >= COUNTER_MAX and not core.machine.overflowed:
            return False
        gathering.present += not ours
        ours.append(token)
        return True
    sends = [token if sender is core else sets[0] for sender, sets in gathering.sets.items()]
    if not _credit(core, block.cubes if step.mode == 2 else list(gathering.sets), step.id, tuple(sends)):
        return False
    for sets in gathering.sets.values():
        if sets:
            sets.popleft()
            gathering.present -= not sets
    return True


def _credit(sender: Core, receivers: list[Core], key: int, sends: tuple[tuple[Trace, int], ...]) -> bool:
    counters = [core.credits[key] for core in receivers]
    for credits in counters:
        if len(credits) >= COUNTER_MAX and not sender.machine.overflowed:
            return False
    for credits in counters:
        credits.append(sends)
    return True
