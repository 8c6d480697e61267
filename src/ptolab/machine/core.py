"""One core running one block: its scalar unit, which is a generator, and the queues of its pipes.

An op whose pipe is free runs at once, straight from the generated code. Only behind a wait that cannot end yet does
work come through `issue` and stay in the queue.
"""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable, Generator, Sequence
from typing import TYPE_CHECKING, Any

from ptolab.diagnostics import Finding
from ptolab.events import Action, Step, Trace
from ptolab.events.footprint import first_common_byte
from ptolab.machine.faults import Halt
from ptolab.machine.pad import Pad
from ptolab.target import FLAG_IDS, QUEUES, Pipe

if TYPE_CHECKING:
    from ptolab.machine.launch import Block

Credit = Sequence[tuple[Trace, int]]  # the sends that make up one event


class Pending:
    """A step that has not taken effect. `attempt` tries it, and says whether it is done."""

    __slots__ = ("attempt", "detail", "step")

    def __init__(self, step: Step, attempt: Callable[[], bool], detail: Callable[[], str] | None = None) -> None:
        self.step = step
        self.attempt = attempt
        self.detail = detail  # what it is waiting for, where the step does not say


Stall = Generator[Pending, None, Any]


def flag_index(source: Pipe, dest: Pipe, id: int) -> int:
    return (source * len(QUEUES) + dest) * FLAG_IDS + id


class Core:
    def __init__(self, block: Block, trace: Trace, pad: Pad) -> None:
        self.block = block
        self.machine = block.launch.machine
        self.trace = trace
        self.id = trace.core
        self.table = trace.table
        self.pad = pad
        self.depths = self.machine.target.queue_depths[self.id.kind]
        self.fuel = self.machine.limits.steps
        self.calls = 0
        self.flags = [0] * flag_index(Pipe.ALL, Pipe.S, 0)
        self.credits: defaultdict[int, deque[Credit]] = defaultdict(deque)
        self.tickets: defaultdict[int, list[int]] = defaultdict(lambda: [0, 0])  # buffer id: releases issued, and done
        self.queue: list[Pending] = []  # of all pipes, in program order
        self.stalled: Pending | None = None
        self.program: Stall | None = None
        self.shares = False  # it is one of two lanes
        self.launch_values = {
            "block_idx": self.id.block,
            "block_num": trace.task.blocks,
            "subblock_idx": 0,
            "subblock_num": 1,
        }

    def report(self, finding: Finding) -> None:
        self.machine.report(finding, self.trace)

    def advance(self) -> bool:
        """Goes on as far as it can, and says whether that was anywhere. `program` is None once it has ended."""
        assert self.program
        moved = bool(self.queue) and self.drain()
        before, self.stalled = self.stalled, next(self.program, None)
        if self.stalled is None:
            self.program = None
            return True
        return moved or self.stalled is not before

    def run(self, routine: Callable[..., Stall], arguments: Sequence[Any]) -> Stall:
        yield from routine(self, *arguments)
        while self.queue:
            yield self.queue[0]
        self.trace.whole = True

    def loop(self, number: int, lower: int, upper: int, step: int, cost: int) -> range:
        """Starts an `scf.for`. It is paid for at once, so one that is far too long is refused before it starts."""
        if step <= 0 and lower < upper:
            raise Halt("invalid", f"the loop's step is {step}; it must be above 0")
        step = max(step, 1)
        self.spend(cost * max(0, -((lower - upper) // step)))
        self.trace.steps.append(number)
        self.trace.loops.append((lower, step))
        return range(lower, upper, step)

    def spend(self, cost: int) -> None:
        self.fuel -= cost
        if self.fuel < 0:
            message = f"this loop takes the core past the limit of {self.machine.limits.steps} steps"
            raise Halt("unsupported", message, "if it is meant to run that long, raise the limit on steps")

    def call(self, routine: Callable[..., Stall], *arguments: Any) -> Stall:
        self.calls += 1
        self.spend(1)
        if self.calls > self.machine.limits.call_depth:
            raise Halt("unsupported", f"calls nest deeper than the limit of {self.machine.limits.call_depth}")
        results = yield from routine(self, *arguments)
        self.calls -= 1
        return results

    def spin(self, number: int, repeats: bool) -> Pending:
        """What a loop that polls memory yields. If it `repeats` its last round, only another core can end it."""
        if repeats and self.stalled and self.stalled.step is self.table[number]:
            return self.stalled
        return Pending(self.table[number], bool)

    def issue(self, number: int, *arguments: Any) -> Stall:
        def perform() -> bool:
            self.pad[number](*arguments)
            return True

        return self.submit(Pending(self.table[number], perform))

    def settle(self, number: int) -> Stall:
        """Holds the scalar unit until a step of its own may go ahead."""
        return self.submit(Pending(self.table[number], lambda: True))

    def flag(self, number: int) -> Stall:
        step, flags = self.table[number], self.flags
        setting = step.action is Action.SET
        index = flag_index(step.pipe, step.peer, step.id) if setting else flag_index(step.peer, step.pipe, step.id)

        def attempt() -> bool:
            done = setting or flags[index] > 0
            flags[index] += 1 if setting else -done
            return done

        return self.submit(Pending(step, attempt))

    def lock(self, number: int) -> Stall:
        """An A5 buffer id is a ticket lock: a get waits for every release that was issued before it."""
        step = self.table[number]
        releasing, counts = step.action is Action.RELEASE, self.tickets[step.id]
        ticket = counts[0]
        counts[0] += releasing

        def attempt() -> bool:
            done = counts[1] >= ticket or releasing == (step.mode == 0)
            counts[1] += releasing and done
            return done

        return self.submit(Pending(step, attempt))

    def submit(self, pending: Pending, patient: bool = False) -> Stall:
        """Issues a step. If it is `patient`, the scalar unit waits with it for as long as other cores can move.

        That is one of the legal timings, and it keeps the ops that follow on the fast path.
        """
        pipe, queue = pending.step.pipe, self.queue
        on_scalar_unit = pipe in (Pipe.S, Pipe.ALL)
        while self._held(pending, queue) or not pending.attempt():
            waits = on_scalar_unit or (patient and not queue and not self.machine.impatient)
            if not waits and sum(other.step.pipe is pipe for other in queue) < self.depths.get(pipe, 1):
                queue.append(pending)
                return
            yield pending
        if queue:
            self.drain()

    def drain(self) -> bool:
        """Performs what can be performed of the queue, and says whether there was any."""
        queue, before = self.queue, len(self.queue)
        while queue:
            kept: list[Pending] = []
            for pending in queue:
                if self._held(pending, kept) or not pending.attempt():
                    kept.append(pending)
            if len(kept) == len(queue):
                break
            queue[:] = kept
        return len(queue) < before

    @staticmethod
    def _held(pending: Pending, earlier: Sequence[Pending]) -> bool:
        step = pending.step
        return any(
            step.pipe is other.step.pipe or step.pipe is Pipe.ALL or (step.auto and _conflict(step, other.step))
            for other in earlier
        )


def _conflict(step: Step, other: Step) -> bool:
    """Whether the assembler would order the two: tiles by their bytes, global memory by the pointer parameter."""
    for ours in (*step.local, *step.gm):
        for theirs in (*other.local, *other.gm):
            if (ours.writes or theirs.writes) and (ours.space, ours.owner) == (theirs.space, theirs.owner):
                if ours.space == "gm":
                    if ours.root == theirs.root:
                        return True
                elif first_common_byte(ours.footprint, theirs.footprint) is not None:
                    return True
    return False
