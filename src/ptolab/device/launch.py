"""A task's blocks, and the cores that each one holds while it runs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Protocol

from ptolab.device.calls import EnginePool
from ptolab.device.core import Core, Routine
from ptolab.device.events import Counters, EventRouter, RendezvousTable
from ptolab.device.listener import Cluster, CoreListener
from ptolab.device.shorthand import AheadRoutine
from ptolab.device.state import MachineState
from ptolab.target import LANES, CoreKind, Target
from ptolab.trace import CUBE, CoreId, Site, Task, Trace


class Launchable(Protocol):
    """A kernel, as a front end hands it to the device."""

    engines: EnginePool

    @property
    def function(self) -> Site: ...

    def routine(self, kind: CoreKind) -> Routine: ...

    def can_run_ahead(self, in_cluster: bool) -> bool:
        """Whether its scalar code could run ahead of its work. `in_cluster`: each block has several cores."""

    def ahead_routine(self, kind: CoreKind) -> AheadRoutine:
        """That scalar code alone."""


Kernels = Sequence[Launchable | None]  # for the cube core, lane 0 and lane 1
Arguments = Callable[[int, int], Sequence[Any]]  # from a block's index and a slot, to that kernel's parameters
Seat = tuple[int, int]  # a core: its slot and its cluster


class FreeCores:
    """The cores of one device that no block holds: for each slot, a bit for each cluster."""

    def __init__(self, target: Target) -> None:
        self.free = [(1 << target.clusters) - 1] * (1 + LANES)

    def take(self, slots: Sequence[int]) -> list[Seat] | None:
        """Cores of one cluster for all of `slots`, or None. A vector core on its own may be either lane."""
        free = self.free
        if len(slots) == 1 and slots[0] != CUBE:
            lowest = (free[1] | free[2]) & -(free[1] | free[2])
            slots = [1 if free[1] & lowest else 2]
        else:
            common = -1
            for slot in slots:
                common &= free[slot]
            lowest = common & -common
        if not lowest:
            return None
        for slot in slots:
            free[slot] ^= lowest
        return [(slot, lowest.bit_length() - 1) for slot in slots]

    def release(self, seats: Sequence[Seat]) -> None:
        for slot, cluster in seats:
            self.free[slot] |= 1 << cluster


class Launch:
    def __init__(
        self, target: Target, task: Task, kernels: Kernels, arguments: Arguments, done: Callable[[], None]
    ) -> None:
        self.task = task
        self.kernels = [kernel for kernel in kernels if kernel]
        self.slots = [slot for slot, kernel in enumerate(kernels) if kernel]
        self.arguments = arguments
        self.done = done
        self.unfinished = task.blocks if self.slots else 0
        self.waiting = list(range(self.unfinished))[::-1]  # the blocks that have not started; the last one is next
        self.rendezvous: RendezvousTable = {}
        # How many of its blocks an idle device holds at once.
        self.capacity = target.cores("vector" if self.slots in ([1], [2]) else "cube")

    def count_ended(self, blocks: int) -> None:
        self.unfinished -= blocks
        if not self.unfinished:
            self.done()


def new_trace(state: MachineState, launch: Launch, kernel: Launchable, block: int, seat: Seat) -> Trace:
    task, (slot, cluster) = launch.task, seat
    place = cluster if slot == CUBE else cluster * LANES + slot - 1
    trace = Trace(task, CoreId(task.device, block, slot), place, kernel.function, kernel.engines.table.commands)
    trace.began = next(state.clock)
    return trace


def launch_values(launch: Launch, block: int, slot: int, seats: Sequence[Seat]) -> dict[str, int]:
    """What the core in one slot can ask about its launch."""
    lanes = [slot for slot, _ in seats if slot != CUBE]
    return {
        "block_idx": block,
        "block_num": launch.task.blocks,
        "subblock_idx": 0 if slot == CUBE else lanes.index(slot),
        "subblock_num": 1 if slot == CUBE else len(lanes),
        "cores_per_block": len(seats),
        "capacity": launch.capacity,
    }


class RunningBlock:
    def __init__(self, state: MachineState, launch: Launch, index: int, seats: list[Seat]) -> None:
        self.launch = launch
        self.seats = seats
        self.cores: list[Core] = []
        seated = zip(launch.kernels, seats, strict=True)
        counters = [Counters(new_trace(state, launch, kernel, index, seat)) for kernel, seat in seated]
        router, neighbours = EventRouter(state, counters, launch.rendezvous), Cluster()
        for kernel, own in zip(launch.kernels, counters, strict=True):
            slot, kind = own.slot, own.trace.core.kind
            values = launch_values(launch, index, slot, seats)
            calls = kernel.engines.take(state.engine, kind, poisons=state.memory.fill != 0)
            neighbours.engines[slot] = calls.engine
            listener = CoreListener(state, own.trace, neighbours, has_twin=values["subblock_num"] > 1)
            core = Core(state, calls, listener, own, router, values)
            core.start(kernel.routine(kind), launch.arguments(index, slot))
            self.cores.append(core)

    def end(self) -> None:
        for core, kernel in zip(self.cores, self.launch.kernels, strict=True):
            kernel.engines.give_back(core.calls, core.id.kind)
            core.program = None  # a core that hung would be kept alive by its own frames
