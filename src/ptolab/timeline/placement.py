"""Puts blocks on cores as a device would: a task once those that it follows have ended, a block on a free core."""

from __future__ import annotations

from collections import Counter, defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from heapq import heappop, heappush
from itertools import count

from ptolab import costs
from ptolab.target import LANES
from ptolab.timeline.command_costs import Cost, CostModel
from ptolab.timeline.timing import Timing
from ptolab.timeline.traces import TimedTrace
from ptolab.trace import CUBE, Task

Seat = tuple[int, int]  # a slot and a cluster


@dataclass(eq=False)
class TimedBlock:
    traces: list[TimedTrace]
    seats: list[Seat] = field(default_factory=list)
    after: TimedBlock | None = None  # the block whose cores it had to wait for

    @property
    def slots(self) -> tuple[int, ...]:
        """The cores that it needs in one cluster. There are none for a vector core on its own: any lane will do."""
        slots = tuple(timed.trace.core.slot for timed in self.traces)
        return slots if len(slots) > 1 or slots == (CUBE,) else ()

    @property
    def begin(self) -> int:
        return self.traces[0].begin

    @property
    def end(self) -> int:
        return max(timed.end for timed in self.traces)


@dataclass(eq=False)
class TimedTask:
    """A task in time. It is `ready` to have cores; `begin` is when it first has one."""

    task: Task
    blocks: list[TimedBlock] = field(default_factory=list)
    after: list[TimedTask] = field(default_factory=list)
    ready: int = 0
    end: int = 0

    @property
    def begin(self) -> int:
        return self.blocks[0].begin if self.blocks else self.ready

    @property
    def traces(self) -> list[TimedTrace]:
        return [timed for block in self.blocks for timed in block.traces]


class _Device:
    def __init__(self, clusters: int) -> None:
        self.clusters = clusters
        self.free = [set(range(clusters)) for _ in range(1 + LANES)]  # by slot
        self.running: set[TimedTrace] = set()
        # A queue for each `TimedBlock.slots`.
        self.waiting: dict[tuple[int, ...], deque[tuple[TimedTask, deque[TimedBlock]]]] = {}

    def options(self, slots: tuple[int, ...]) -> list[Seat]:
        """Where a block's first core could be, the lowest first."""
        if slots:
            return [(slots[0], cluster) for cluster in sorted(set.intersection(*(self.free[slot] for slot in slots)))]
        seats = [(slot, cluster) for slot in range(1, 1 + LANES) for cluster in self.free[slot]]
        return sorted(seats, key=lambda seat: seat[::-1])

    def seat(self, block: TimedBlock, first: Seat) -> None:
        block.seats = [first, *((timed.trace.core.slot, first[1]) for timed in block.traces[1:])]
        for timed, (slot, cluster) in zip(block.traces, block.seats, strict=True):
            self.free[slot].remove(cluster)
            self.running.add(timed)
            timed.place = cluster if slot == CUBE else cluster * LANES + slot - 1

    def release(self, block: TimedBlock) -> None:
        self.running.difference_update(block.traces)
        for slot, cluster in block.seats:
            self.free[slot].add(cluster)

    def sharers(self, timed: TimedTrace) -> float:
        """How many cores share HBM with this one, itself included. One that loads less from there counts in part."""
        if not timed.from_hbm:
            return 0
        return sum(min(other.from_hbm, timed.from_hbm) for other in self.running) / timed.from_hbm

    def grow(self) -> None:
        for free in self.free:
            free.add(self.clusters)
        self.clusters += 1


class Placement:
    """Steps from one moment at which a block ends or a task becomes ready to the next."""

    def __init__(self, jobs: Sequence[TimedTask], cost_model: CostModel) -> None:
        self.cost_model = cost_model
        self.devices: dict[int, _Device] = defaultdict(lambda: _Device(cost_model.target.clusters))
        self.jobs = {job.task: job for job in jobs}
        self.followers: dict[TimedTask, list[TimedTask]] = defaultdict(list)
        self.pending = Counter({job: len(job.after) for job in jobs})  # first its predecessors, then its blocks
        self.open: list[TimedBlock] = []  # their end depends on a block that has no place yet
        self.alike: dict[object, list[Timing]] = {}
        self.known_costs: dict[object, tuple[Cost, ...]] = {}
        self.moments: list[tuple[int, int, TimedTask | TimedBlock]] = []
        self.order = count()
        self.now = 0
        self.freed: TimedBlock | None = None  # the last block to have ended
        for job in jobs:
            for earlier in job.after:
                self.followers[earlier].append(job)
            if not job.after:
                self._expect(0, job)

    def run(self) -> None:
        while self.moments or self.open:
            if not self.moments:
                self._unblock()
            if self.moments:
                self.now = max(self.now, self.moments[0][0])
            while self.moments and self.moments[0][0] <= self.now:
                subject = heappop(self.moments)[2]
                if isinstance(subject, TimedTask):
                    self._admit(subject)
                else:
                    self._retire(subject)
            if sum(self._fill(device) for device in self.devices.values()):
                self._advance()

    def _unblock(self) -> None:
        """The open blocks hang, unless they only hold the cores of blocks that the run did find room for."""
        crowded = [device for device in self.devices.values() if device.waiting]
        for device in crowded:
            device.grow()
        if not crowded:
            for block in self.open:
                self._expect(block.end, block)
            self.open = []

    def _expect(self, time: int, subject: TimedTask | TimedBlock) -> None:
        heappush(self.moments, (time, next(self.order), subject))

    def _admit(self, job: TimedTask) -> None:
        job.ready = job.end = self.now
        self.pending[job] = len(job.blocks)
        if job.blocks:
            waiting = self.devices[job.task.device].waiting
            waiting.setdefault(job.blocks[0].slots, deque()).append((job, deque(job.blocks)))
        else:
            self._finish(job)

    def _retire(self, block: TimedBlock) -> None:
        job, self.freed = self.jobs[block.traces[0].trace.task], block
        self.devices[job.task.device].release(block)
        job.end = max(job.end, block.end)
        self.pending[job] -= 1
        if not self.pending[job]:
            self._finish(job)

    def _finish(self, job: TimedTask) -> None:
        for follower in self.followers[job]:
            self.pending[follower] -= 1
            if not self.pending[follower]:
                dispatched = follower.task.managed and follower.blocks
                self._expect(self.now + (self.cost_model.use(costs.DISPATCH) if dispatched else 0), follower)

    def _fill(self, device: _Device) -> bool:
        """The task that has been ready for longest goes first, of those that the free cores suit."""
        seated, queues = [], dict(device.waiting)
        while queues:
            slots = min(queues, key=lambda slots: (queues[slots][0][0].ready, queues[slots][0][0].task.number))
            (job, blocks), seats = queues[slots][0], device.options(slots)
            for seat in seats[: len(blocks)] if len(seats) >= len(blocks) or not job.task.together else ():
                block = blocks.popleft()
                block.after = self.freed if self.now > job.ready else None
                device.seat(block, seat)
                seated.append(block)
            if not blocks:
                queues[slots].popleft()
            if not queues[slots]:
                del device.waiting[slots]
            if blocks or not queues[slots]:
                del queues[slots]
        for block in seated:
            self._start(block, device)
        return bool(seated)

    def _costs(self, timed: TimedTrace, sharers: float) -> tuple[Cost, ...]:
        key = timed.path_timing, timed.misses, round(sharers)
        if key not in self.known_costs:
            shares = zip(timed.path_timing.path.commands, timed.misses, strict=True)
            self.known_costs[key] = tuple(
                self.cost_model.with_misses(command, share, sharers) for command, share in shares
            )
        return self.known_costs[key]

    def _start(self, block: TimedBlock, device: _Device) -> None:
        """A block that waits for no other block reuses the times of the first one with its paths and costs."""
        traces = block.traces
        alone = all(link.timed in traces for timed in traces for links in timed.links.values() for link in links)
        plain = alone and all(timed.trace.whole and not timed.trace.signals for timed in traces)
        each = [self._costs(timed, device.sharers(timed)) for timed in traces]
        key = *(timed.path_timing for timed in traces), *each
        timings = self.alike.get(key) if plain else None
        for index, timed in enumerate(traces):
            timed.begin = self.now
            timed.timing = (
                timings[index] if timings else Timing(timed.path_timing, each[index], self.cost_model, timed.arrival)
            )
        if plain and not timings:
            while sum(timed.timing.advance() for timed in traces):
                pass
            self.alike[key] = [timed.timing for timed in traces]
        if plain:
            self._expect(block.end, block)
        else:
            self.open.append(block)

    def _advance(self) -> None:
        while sum(timed.timing.advance() for block in self.open for timed in block.traces):
            blocks, self.open = self.open, []
            for block in blocks:
                if all(timed.timing.finished for timed in block.traces):
                    self._expect(block.end, block)
                else:
                    self.open.append(block)
