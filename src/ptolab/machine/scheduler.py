"""One run: places blocks on cores, and takes turns among the cores until all have ended or none can move."""

from __future__ import annotations

import random
import re
from collections.abc import Callable, Generator, Hashable, Sequence
from dataclasses import replace
from itertools import count
from typing import NamedTuple, Protocol

import numpy as np

from ptolab.diagnostics import Finding, Location
from ptolab.events import Observer, Task, Trace
from ptolab.limits import Limits
from ptolab.machine import deadlock
from ptolab.machine.core import Core
from ptolab.machine.faults import Halt, fault
from ptolab.machine.launch import Arguments, Block, Device, Kernels, Launch
from ptolab.machine.memory import Memory
from ptolab.machine.translate.writer import site_in
from ptolab.target import CoreKind, Target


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


class Machine:
    def __init__(
        self,
        target: Target,
        devices: int = 1,
        *,
        seed: int = 0,
        limits: Limits | None = None,
        observers: Sequence[Observer] = (),
        fill: int = 0,
        undoable: bool = False,
        output: Callable[[str], None] | None = print,
    ) -> None:
        self.limits = limits or Limits()
        self.limits.admit("devices", devices)
        self.target = target
        self.devices = devices
        self.seed = seed
        self.random = random.Random(seed)
        self.observers = observers
        self.memory = Memory(self.limits.allocation, fill, undoable)
        self.repeating = output is None  # it runs a second time only to compare, so it shows the user nothing
        self.output = output or (lambda text: None)  # takes what kernels print
        self.dispatcher: Dispatcher | None = None
        self.tasks = 0
        self.clock = count(1)  # gives signals, received events and the starts of cores an order
        self.impatient = False  # no core can move unless one issues past a wait
        self.overflowed = False  # a full counter has been reported; the run goes on as if it had room
        self.blocks: list[Block] = []  # that have started and cannot end yet
        self.launches: list[Launch] = []  # with blocks that have not started
        self.actors: dict[Actor, Until | None] = {}
        self._devices = [Device(target) for _ in range(devices)]
        self._halted = False  # a core stopped at a fault, so others may wait for it in vain
        self._findings: dict[Hashable, tuple[Finding, int]] = {}

    @property
    def findings(self) -> list[Finding]:
        return [replace(finding, count=times) for finding, times in self._findings.values()]

    def report(self, finding: Finding, trace: Trace | None = None) -> None:
        """Findings that differ only in their numbers count as one."""
        key = finding.kind, tuple(map(str, finding.locations)), re.sub(r"-?\d\w*", "", finding.message)
        if key in self._findings:
            finding, times = self._findings[key]
        else:
            times = 0
            if trace:
                finding = replace(finding, notes=(*finding.notes, f"first on {self.describe([trace])}"))
                if trace.task.location:
                    submitted = trace.task.location.labelled(f"submits {trace.task.name}")
                    finding = replace(finding, locations=(*finding.locations, submitted))
        self._findings[key] = finding, times + 1

    def describe(self, traces: Sequence[Trace]) -> str:
        return deadlock.describe_cores(traces, self.devices > 1)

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
        launch = Launch(self, task, kernels, arguments, done)
        if self.seed:
            self.random.shuffle(launch.waiting)
        self.launches.append(launch)
        for observer in self.observers:
            observer.task_started(task)

    def spawn(self, actor: Actor) -> None:
        self.actors[actor] = None

    def run(self) -> None:
        """A deadlock is proved by a whole round in which nothing moves."""
        with np.errstate(all="ignore"):
            while self.blocks or self.launches or self.actors:
                if self._round():
                    self.impatient = False
                elif not self.impatient:
                    self.impatient = True
                    self.memory.buffers.give_back()  # a core may be polling what is owed
                elif overflows := deadlock.overflows(self):
                    for finding, trace in overflows:
                        self.report(finding, trace)
                    self.overflowed = True
                else:
                    if not self._halted:
                        self.report(deadlock.explain(self))
                    for block in self.blocks:
                        self._close(block)
                    self.blocks = []
                    break
            self.memory.buffers.give_back()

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
                moved = self._start(launch, seats)
        self.launches[:0] = [launch for launch in launches if launch.waiting]
        return moved

    def _start(self, launch: Launch, seats: list[tuple[int, int]]) -> bool:
        block = Block(launch, launch.waiting.pop(), seats)
        self.blocks.append(block)
        if self.dispatcher:
            for core in block.cores:
                self.dispatcher.start(core.id.device, core.id.kind, core.trace.place)
        self._advance(block)
        return True

    def _advance(self, block: Block) -> bool:
        moved, moving = False, True
        cores = self.random.sample(block.cores, len(block.cores)) if self.seed else block.cores
        while moving:
            moving = False
            for core in cores:
                if core.program and self._turn(core):
                    moved = True
                    # A core that polls memory gives the other blocks a turn.
                    moving |= len(cores) > 1 and not deadlock.is_spinning(core)
        if not any(core.program for core in cores):
            self.blocks.remove(block)
            self._close(block)
            launch = block.launch
            self._devices[launch.task.device].release(block.seats)
            launch.unfinished -= 1
            if not launch.unfinished:
                launch.done()
        return moved

    def _turn(self, core: Core) -> bool:
        try:
            return core.advance()
        except (Halt, ZeroDivisionError) as error:
            halt = error if isinstance(error, Halt) else Halt("invalid", "division by zero")
            core.report(fault(halt.kind, site_in(error.__traceback__) or core.trace.function, str(halt), halt.help))
            core.program, self._halted = None, True
            return True

    def _close(self, block: Block) -> None:
        block.end()
        if self.dispatcher:
            for core in block.cores:
                self.dispatcher.finish(core.id.device, core.id.kind, core.trace.place)
        for observer in self.observers:
            observer.block_ended([core.trace for core in block.cores], self.memory.info)
        block.cores = block.cubes = block.lanes = []  # breaks the cycle, so that the traces go at once

    def whereabouts(self) -> list[str]:
        """Where each open core is, for when a run is interrupted."""
        cores = [core for block in self.blocks for core in block.cores if core.trace.steps and not core.trace.whole]
        places: dict[str, list[Trace]] = {}
        for core in cores:
            site = core.table[core.trace.steps[-1]].site
            places.setdefault(f"{site.location} ({site.name})", []).append(core.trace)
        return [f"{self.describe(traces)}: {place}" for place, traces in places.items()]
