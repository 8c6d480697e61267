"""A task's blocks, and the cores that each one holds while it runs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from ptolab.events import CUBE, CoreId, Task, Trace
from ptolab.machine.core import Core
from ptolab.machine.executable import Kernel
from ptolab.machine.signals import Gathering
from ptolab.target import LANES, Target

if TYPE_CHECKING:
    from ptolab.machine.scheduler import Machine

Kernels = tuple[Kernel | None, Kernel | None, Kernel | None]  # for the cube core, lane 0 and lane 1
Arguments = Callable[[int, int], Sequence[Any]]  # from a block's index and a slot, to that kernel's parameters


class Device:
    """Which cores are free: for each slot, a bit for each cluster."""

    def __init__(self, target: Target) -> None:
        self.free = [(1 << target.clusters) - 1] * (1 + LANES)

    def take(self, slots: Sequence[int]) -> list[tuple[int, int]] | None:
        """A slot and a cluster for each of `slots`, or None. A vector core on its own may be either lane."""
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

    def release(self, seats: Sequence[tuple[int, int]]) -> None:
        for slot, cluster in seats:
            self.free[slot] |= 1 << cluster


class Launch:
    def __init__(
        self, machine: Machine, task: Task, kernels: Kernels, arguments: Arguments, done: Callable[[], None]
    ) -> None:
        self.machine = machine
        self.task = task
        self.kernels = kernels
        self.slots = [slot for slot, kernel in enumerate(kernels) if kernel]
        self.arguments = arguments
        self.done = done
        self.unfinished = task.blocks if self.slots else 0
        self.waiting = list(range(self.unfinished))[::-1]  # the blocks that have not started; the last one is next
        self.gatherings: dict[tuple[int, int, int], Gathering] = {}

    @property
    def capacity(self) -> int:
        """How many of its blocks an idle device holds at once."""
        return self.machine.target.cores("vector" if self.slots in ([1], [2]) else "cube")


class Block:
    def __init__(self, launch: Launch, index: int, seats: list[tuple[int, int]]) -> None:
        self.launch = launch
        self.index = index
        self.seats = seats
        self.cores: list[Core] = []
        self.kernels: list[Kernel] = []
        for slot, (seat, cluster) in zip(launch.slots, seats, strict=True):
            kernel = launch.kernels[slot]
            assert kernel
            # A vector core on its own takes the lane that it is given.
            id = CoreId(launch.task.device, index, seat)
            place = cluster if seat == CUBE else cluster * LANES + seat - 1
            trace = Trace(launch.task, id, place, kernel.function, kernel.executable.table)
            trace.began = next(launch.machine.clock)
            core = Core(self, trace, kernel.take_pad(id.kind))
            core.pad.begin(core, launch.machine.memory)
            core.program = core.run(kernel.routine(id.kind), launch.arguments(index, seat))
            self.cores.append(core)
            self.kernels.append(kernel)
        self.cubes = [core for core in self.cores if core.id.slot == CUBE]
        self.lanes = [core for core in self.cores if core.id.slot != CUBE]
        # Which lane last stored to an address, to tell when the other one only repeats it.
        self.stored: dict[int, Core] = {}
        for lane, core in enumerate(self.lanes):
            core.shares = len(self.lanes) > 1
            core.launch_values |= {"subblock_idx": lane, "subblock_num": len(self.lanes)}

    def peer(self, slot: int) -> Core | None:
        return next((core for core in self.cores if core.id.slot == slot), None)

    def end(self) -> None:
        for core, kernel in zip(self.cores, self.kernels, strict=True):
            core.pad.end()
            kernel.return_pad(core.id.kind, core.pad)
