"""One run: places blocks on cores, and takes turns among the cores until all have ended or none can move."""

from __future__ import annotations

import random
from collections.abc import Callable, Generator, Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np

from ptolab.device import deadlock
from ptolab.device.core import Core
from ptolab.device.launch import Arguments, FreeCores, Kernels, Launch, RunningBlock, Seat
from ptolab.device.state import MachineState
from ptolab.diagnostics import Location
from ptolab.engine import ReferenceEngine
from ptolab.engine.fast import FastEngine
from ptolab.engine.memory import GlobalMemory
from ptolab.findings import CoreFact
from ptolab.limits import Limits
from ptolab.numerics.threads import keeping_threads
from ptolab.target import CoreKind, Target
from ptolab.trace import Observer, Site, Task, Trace
from ptolab.trace.faults import Halt, fault, site_in

if TYPE_CHECKING:
    from ptolab.device.run_ahead import RunAhead

_WORTH_RUNNING_AHEAD = 8  # blocks, in a launch that is no task of the runtime


class Until(NamedTuple):
    """What host code yields to wait."""

    ready: Callable[[], bool]
    what: str
    location: Location | None = None


Actor = Generator[Until, None, None]


class Dispatcher(Protocol):
    """Told when each core starts and ends a block. `place` counts the device's cores of that kind."""

    def start(self, device: int, kind: CoreKind, place: int) -> None: ...

    def finish(self, device: int, kind: CoreKind, place: int) -> None: ...


class Machine(MachineState):
    def __init__(
        self,
        target: Target,
        memory: GlobalMemory,
        devices: int = 1,
        *,
        seed: int = 0,
        limits: Limits | None = None,
        observers: Sequence[Observer] = (),
        engine: type[ReferenceEngine] = FastEngine,
        output: Callable[[str], None] | None = print,
    ) -> None:
        super().__init__(target, devices, limits or Limits(), memory, engine, output)
        self.seed = seed
        self.random = random.Random(seed)
        self.observers = observers
        self.dispatcher: Dispatcher | None = None
        self.tasks = 0
        self.blocks: list[RunningBlock] = []  # that have started and cannot end yet
        self.launches: list[Launch] = []  # with blocks that have not started
        self.actors: dict[Actor, Until | None] = {}
        self._devices = [FreeCores(target) for _ in range(devices)]
        self._ahead: RunAhead | None = None
        self._halted = False  # a core stopped at a fault, so others may wait for it in vain

    def task(
        self,
        name: str,
        device: int = 0,
        blocks: int = 1,
        after: Sequence[Task] = (),
        location: Location | None = None,
        managed: bool = False,
        together: bool = False,
    ) -> Task:
        self.limits.admit("blocks", blocks, location)
        self.tasks += 1
        return Task(name, self.tasks - 1, device, blocks, after, location, managed, together)

    def launch(
        self, task: Task, kernels: Kernels, arguments: Arguments, done: Callable[[], None] = lambda: None
    ) -> None:
        """The task's predecessors must have ended. `done` is called from `run`, never from here."""
        launch = Launch(self.target, task, kernels, arguments, done)
        if self.seed:
            self.random.shuffle(launch.waiting)
        self.launches.append(launch)
        for observer in self.observers:
            observer.task_started(task)

    def spawn(self, actor: Actor) -> None:
        self.actors[actor] = None

    def run(self) -> None:
        """A deadlock is proved by a whole round in which nothing moves."""
        with np.errstate(all="ignore"), keeping_threads():
            while self.blocks or self.launches or self.actors:
                if self._round():
                    self.issue_past_waits = False
                elif not self.issue_past_waits:
                    self.issue_past_waits = True
                elif overflows := deadlock.overflows(self, self.blocks):
                    for problem, trace in overflows:
                        self.report(problem, trace)
                    self.overflowed = True
                else:
                    if not self._halted:
                        hosts = [(until.what, until.location) for until in self.actors.values() if until]
                        self.report(deadlock.explain(self, self.blocks, self.launches, hosts))
                    for block in self.blocks:
                        self._close(block)
                    self.blocks = []
                    break
            if self._ahead:
                self._ahead.backlog.materialize()
                self._ahead = None  # which refers to this machine, and would keep its memory alive
            self.memory.pending.materialize()
        # These refer back to the machine, whose memory would then wait for the cycle collector.
        self._ahead, self.dispatcher, self.observers = None, None, ()

    def _round(self) -> bool:
        moved = False
        for actor, until in list(self.actors.items()):
            if until is None or until.ready():
                moved = True
                if (until := next(actor, None)) is None:
                    del self.actors[actor]
                else:
                    self.actors[actor] = until
        for block in self.random.sample(self.blocks, len(self.blocks)) if self.seed else list(self.blocks):
            moved |= self._advance(block)
        return self._start_blocks() or moved

    def _start_blocks(self) -> bool:
        """Runs each new block as far as it goes before starting the next, so that few are ever open at once."""
        moved, launches, self.launches = False, self.launches, []
        if self.seed:
            self.random.shuffle(launches)
        for launch in launches:
            if not launch.unfinished:
                moved = True
                launch.done()
            device = self._devices[launch.task.device]
            if launch.task.together:
                seating = [seats for _ in launch.waiting if (seats := device.take(launch.slots))]
                if len(seating) < len(launch.waiting):
                    device.release([seat for seats in seating for seat in seats])
                    continue
                for seats in seating:
                    moved = self._start(launch, seats)
            while launch.waiting and (seats := device.take(launch.slots)):
                moved = self._run_ahead(launch, seats) or self._start(launch, seats)
        self.launches[:0] = [launch for launch in launches if launch.waiting]
        return moved

    def _run_ahead(self, launch: Launch, seats: list[Seat]) -> bool:
        """Takes many blocks to their end at once, if it can. Their work is done later."""
        is_worth_it = launch.task.managed or launch.task.blocks >= _WORTH_RUNNING_AHEAD
        # With a seed, the cores of a block take turns at random. After an overflow, counters have no limit.
        is_usual = len(seats) == 1 or not (self.seed or self.overflowed)
        if self.engine is not FastEngine or not is_worth_it or not is_usual:
            return False
        if self._ahead is None:
            from ptolab.device.run_ahead import RunAhead

            self._ahead = RunAhead(self)
        blocks = self._ahead.next_blocks(launch, seats)
        if not blocks:
            return False
        self._devices[launch.task.device].release(seats)
        for traces in blocks:
            if self.dispatcher:
                for tell in (self.dispatcher.start, self.dispatcher.finish):
                    for trace in traces:
                        tell(trace.core.device, trace.core.kind, trace.place)
            self._tell_observers(traces)
        launch.count_ended(len(blocks))
        return True

    def _start(self, launch: Launch, seats: list[Seat]) -> bool:
        block = RunningBlock(self, launch, launch.waiting.pop(), seats)
        self.blocks.append(block)
        if self.dispatcher:
            for core in block.cores:
                self.dispatcher.start(core.id.device, core.id.kind, core.trace.place)
        self._advance(block)
        return True

    def _advance(self, block: RunningBlock) -> bool:
        moved, moving = False, True
        cores = self.random.sample(block.cores, len(block.cores)) if self.seed else block.cores
        while moving:
            moving = False
            for core in cores:
                if core.program and self._turn(core):
                    moved = True
                    # A core that polls memory gives the other blocks a turn.
                    moving |= len(cores) > 1 and not deadlock.is_spinning(core)
        if block.seats and all(core.is_free or not core.program for core in cores):
            self._vacate(block)
        if not any(core.program for core in cores):
            self.blocks.remove(block)
            self._close(block)
            block.launch.count_ended(1)
        return moved

    def _turn(self, core: Core) -> bool:
        try:
            return core.advance()
        except (Halt, ZeroDivisionError) as error:
            halt = error if isinstance(error, Halt) else Halt("invalid", "division by zero")
            core.report(fault(halt.kind, site_in(error.__traceback__) or core.trace.function, str(halt), halt.help))
            core.program, self._halted = None, True
            return True

    def _vacate(self, block: RunningBlock) -> None:
        """Gives the block's cores back."""
        self._devices[block.launch.task.device].release(block.seats)
        block.seats = []
        if self.dispatcher:
            for core in block.cores:
                self.dispatcher.finish(core.id.device, core.id.kind, core.trace.place)

    def _close(self, block: RunningBlock) -> None:
        block.end()
        if block.seats:
            self._vacate(block)
        self._tell_observers([core.trace for core in block.cores])

    def _tell_observers(self, traces: list[Trace]) -> None:
        for observer in self.observers:
            observer.block_ended(traces, self.memory.info)

    def whereabouts(self) -> dict[Site, list[CoreFact]]:
        """The op that each open core is at, for when a run is interrupted."""
        sites: dict[Site, list[CoreFact]] = {}
        for core in (core for block in self.blocks for core in block.cores):
            if core.trace.steps and not core.trace.whole:
                sites.setdefault(core.table[core.trace.steps[-1]].site, []).append(core.fact)
        return sites
