"""One core running one block. Its public methods and attributes are all that a front end sees of the device.

To issue a command, a front end appends its number to `trace.steps` and its global addresses to `trace.addresses`. It
then calls the method for that kind of command. A method that returns a `Coroutine` may stall the scalar unit, and must
be run with `yield from`. While `queue` is empty, a work command may be performed directly, as `calls[number](...)`.
"""

from __future__ import annotations

import operator
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

from ptolab.device.calls import BoundCommands
from ptolab.device.events import Counters, Credit, EventRouter
from ptolab.device.listener import CoreListener
from ptolab.device.pipes import Coroutine, Pending, PipeQueues
from ptolab.device.scalar_unit import ScalarUnit, flag_index
from ptolab.device.state import MachineState
from ptolab.findings import CoreFact
from ptolab.findings.hangs import BlocksNotResident
from ptolab.trace import Command, Signal, Site
from ptolab.trace import commands as c
from ptolab.trace.faults import Halt, core_fact
from ptolab.trace.records import Resumption

Routine = Callable[..., Coroutine]  # a generator function of a core and the kernel's parameters
_MAX_CALL_DEPTH = 256  # what Python's own stack allows
MAX_DEFERRED_POLLS = 64  # `MAX_COMPLETIONS_PER_TASK` in simpler
_Kind = TypeVar("_Kind", bound=Command)


class Core(ScalarUnit):
    def __init__(
        self,
        state: MachineState,
        calls: BoundCommands,
        listener: CoreListener,
        counters: Counters,
        router: EventRouter,
        launch_values: dict[str, int],
    ) -> None:
        super().__init__(state, counters.trace, launch_values)
        self.id = self.trace.core
        self.calls = calls
        self.router = router
        self.registers: dict[str, Any] = {}  # the state that micro-ops keep outside SSA
        self.report = listener.report
        self.stored = listener.stored
        self._listener = listener
        self._counters = counters
        self._pipes = PipeQueues(state.target.queue_depths[self.id.kind])
        self.queue = self._pipes.waiting
        self._tickets: defaultdict[int, list[int]] = defaultdict(lambda: [0, 0])  # buffer id: releases issued, and done
        self._call_depth = 0
        self.stalled: Pending | None = None
        self.program: Coroutine | None = None
        self.is_free = False  # its kernel has ended, though its task may still be waiting for deferred polls
        self._deferred_polls: list[tuple[int, int, int]] = []
        calls.begin(state.memory, listener)

    @property
    def fact(self) -> CoreFact:
        return core_fact(self.trace.task, self.id)

    # For the scheduler

    def start(self, routine: Routine, arguments: Sequence[Any]) -> None:
        def program() -> Coroutine:
            yield from routine(self, *arguments)
            while self.queue:
                yield self.queue[0]
            self.is_free = True
            for poll in self._deferred_polls:
                yield from self.poll(*poll, blocking=True)
            self.trace.whole = True

        self.program = program()

    def advance(self) -> bool:
        """Goes on as far as it can, and says whether that was anywhere. `program` is None once it has ended."""
        assert self.program
        if self.stalled and not (self.stalled.needs or self.queue or self.state.issue_past_waits):
            return False
        moved = bool(self.queue) and self._pipes.drain()
        before, self.stalled = self.stalled, next(self.program, None)
        if self.stalled is None:
            self.program = None
            return True
        return moved or self.stalled is not before

    # Control flow

    def call(self, routine: Routine, *arguments: Any) -> Coroutine:
        self._call_depth += 1
        self.spend(1)
        if self._call_depth > (limit := min(self.state.limits.call_depth, _MAX_CALL_DEPTH)):
            raise Halt("unsupported", f"calls nest deeper than the limit of {limit}")
        results = yield from routine(self, *arguments)
        self._call_depth -= 1
        return results

    def spin(self, number: int, repeats: bool) -> Pending:
        """What a loop that polls memory yields. If it `repeats` its last round, only another core can end it."""
        if repeats and self.stalled and self.stalled.command is self.table[number]:
            return self.stalled
        return Pending(self.table[number], bool)

    # Work

    def issue(self, number: int, *operands: Any) -> Coroutine:
        """Puts a work command behind whatever holds its pipe."""
        listener, issued_at, position = self._listener, len(self.trace.addresses), len(self.trace.steps) - 1

        def perform() -> bool:
            self._resume(position)
            listener.issued_at = issued_at
            self.calls[number](*operands)
            listener.issued_at = None
            return True

        return self._pipes.submit(Pending(self.table[number], perform))

    def _resume(self, position: int | None = None) -> int:
        """Logs that the core goes on after a wait, and gives the time."""
        tick = next(self.state.clock)
        self.trace.resumptions.append(Resumption(len(self.trace.steps), tick, position))
        return tick

    def settle(self, number: int) -> Coroutine:
        """Holds the scalar unit until a command of its own, or a barrier on all pipes, may go ahead."""
        return self._pipes.submit(Pending(self.table[number], lambda: True))

    # Sync

    def _command(self, number: int, kind: type[_Kind]) -> _Kind:
        command = self.table[number]
        assert isinstance(command, kind)
        return command

    def flag(self, number: int) -> Coroutine:
        command, flags = self._command(number, c.FlagCommand), self.flags
        index = flag_index(*command.flag)

        def set_flag() -> bool:
            flags[index] += 1
            return True

        def wait_flag() -> bool:
            if flags[index] <= 0:
                return False
            flags[index] -= 1
            return True

        return self._pipes.submit(Pending(command, set_flag if isinstance(command, c.SetFlag) else wait_flag))

    def lock(self, number: int) -> Coroutine:
        """An A5 buffer id is a ticket lock: a get waits for every release that was issued before it."""
        command = self._command(number, c.LockCommand)
        releasing, counts = isinstance(command, c.Release), self._tickets[command.id]
        ticket = counts[0]
        counts[0] += releasing

        def attempt() -> bool:
            done = counts[1] >= ticket or releasing == (command.mode == 0)
            counts[1] += releasing and done
            return done

        return self._pipes.submit(Pending(command, attempt))

    def _stalls_first(self) -> bool:
        """The scalar unit waits with an event for as long as other cores can move.

        That is one of the legal timings, and it keeps the commands that follow on the fast path.
        """
        return not self.state.issue_past_waits

    def send(self, number: int) -> Coroutine | tuple[()]:
        command, token = self._command(number, c.Send), (self.trace, len(self.trace.steps) - 1)
        if command.mode == 0:
            self.require_residency(command.site)
        if not self.queue and self.router.deliver(self._counters, command, token):
            return ()
        attempt = partial(self.router.deliver, self._counters, command, token)
        return self._pipes.submit(Pending(command, attempt), self._stalls_first)

    def receive(self, number: int) -> Coroutine | tuple[()]:
        command = self._command(number, c.Receive)
        credits, position = self._counters.awaited_by(command), len(self.trace.steps) - 1
        if credits and not self.queue:
            self._take(credits, position)
            return ()
        pending = Pending(command, partial(self._take, credits, position))
        pending.needs = credits
        return self._pipes.submit(pending, self._stalls_first)

    def _take(self, credits: deque[Credit], position: int) -> bool:
        if not credits:
            return False
        self.trace.matched_sends[position] = credits.popleft()
        self.trace.received[position] = self._resume()
        return True

    def require_residency(self, site: Site) -> None:
        """For a barrier among all blocks. The runtime starts them as cores come free, unless it is told otherwise."""
        task, capacity = self.trace.task, self.launch_values["capacity"]
        if not task.managed or task.blocks == 1 or task.together:
            return
        problem = BlocksNotResident(
            kind="deadlock",
            severity="warning" if task.blocks <= capacity else "error",
            places=(site.location,),
            op=site.name,
            blocks=task.blocks,
            capacity=capacity,
        )
        self.report(problem)

    # Signal words

    def _signal_words(self, number: int, address: int) -> Any:
        """The words of a `Notify` or a `Poll`, in place. None if the command is broken or they are in no buffer."""
        command = self.table[number]
        for problem in self.calls.table.faults.get(number, ()):
            self.report(problem)
        return self.calls.engine.view(command, command.gm[0], address) if command.gm else None

    def _record_signal(self, operand: int, words: list[int]) -> None:
        self.trace.signals.append(Signal(len(self.trace.steps) - 1, self._resume(), operand, tuple(words)))

    def notify(self, number: int, address: int, value: int) -> int:
        word = self._signal_words(number, address)
        if word is None:
            return 0
        before: int = word.item()
        total = int(value) + (before if self._command(number, c.Notify).adds else 0)
        word[...] = (total + (1 << 31)) % (1 << 32) - (1 << 31)
        self._record_signal(value, word.tolist())
        return before

    def defer_poll(self, number: int, address: int, value: int) -> None:
        """Leaves a poll to the runtime, which makes it once the kernel has ended and needs no core for it."""
        if len(self._deferred_polls) == MAX_DEFERRED_POLLS:
            raise Halt("invalid", f"a task can defer at most {MAX_DEFERRED_POLLS} waits")
        self._deferred_polls.append((number, address, value))

    def poll(self, number: int, address: int, value: int, blocking: bool) -> Coroutine:
        """Says whether all the words passed. It logs the command itself, because a test that fails orders nothing."""
        command, trace, memory = self.table[number], self.trace, self.state.memory
        trace.steps.append(number)
        if command.gm:
            trace.addresses.append(address)
        if self._signal_words(number, address) is None:
            del trace.steps[-1:], trace.addresses[len(trace.addresses) - len(command.gm) :]
            return True
        compare, words = getattr(operator, self._command(number, c.Poll).relation), list[int]()

        def passes() -> bool:
            words[:] = memory.view(address, command.gm[0].pattern).ravel().tolist()
            return all(compare(word, value) for word in words)

        if not (blocking or passes()):
            del trace.steps[-1], trace.addresses[-1]
            return False
        pending = Pending(command, passes)
        pending.seen = value, words
        yield from self._pipes.submit(pending)
        self._record_signal(value, words)
        return True
