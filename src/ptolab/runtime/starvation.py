"""Finds blocks that can take every core while they wait for a signal from a block that has not started.

The runtime starts ready blocks in any order, and never takes a core back. A run tries only one order, so its signals
are replayed for each sender, with that sender held back. If the blocks that are then stuck leave it no core, a device
can hang.
"""

from __future__ import annotations

import operator
from collections import Counter, defaultdict, deque
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from ptolab.findings.runtime import WaitersTakeEveryCore
from ptolab.runtime.reachability import Reachability
from ptolab.target import LANES, Target
from ptolab.trace import CUBE, BufferInfo, Signal, Task, Trace
from ptolab.trace.commands import Command, Notify, Poll

# A signal word's address, and how often a plain store had changed it. After such a store it counts as another word.
Word = tuple[int, int]


class _SignalUse(NamedTuple):
    command: Notify | Poll
    operand: int
    words: tuple[Word, ...]


@dataclass(eq=False)
class _SignallingBlock:
    task: Task
    cubes: int
    lanes: int
    traces: list[Trace]
    uses: list[list[_SignalUse]] = field(default_factory=list)  # for each trace

    def commands(self) -> Iterator[Command]:
        return (trace.table[trace.steps[signal.position]] for trace in self.traces for signal in trace.signals)


def _blocks_progress(command: Command) -> bool:
    """A test of a signal only waits if it stands in a loop that can go on for ever."""
    return isinstance(command, Poll) and (command.blocks or any(loop.name != "scf.for" for loop in command.loops))


def _holds_core(command: Command) -> bool:
    """A wait that comes from a call is a deferred one, which the runtime watches after the kernel has ended."""
    return _blocks_progress(command) and command.site.name != "func.call"


def _addresses(trace: Trace) -> Iterator[tuple[Signal, Notify | Poll, list[int]]]:
    """Each signal of a trace, with its command and the addresses of its words."""
    entries = [0, *accumulate(len(trace.table[number].gm) for number in trace.steps)]
    for signal in trace.signals:
        command = trace.table[trace.steps[signal.position]]
        assert isinstance(command, Notify | Poll)
        pattern = command.gm[0].pattern
        offsets = np.dot(pattern.strides, np.indices(pattern.shape).reshape(len(pattern.shape), -1))
        yield signal, command, (offsets + trace.addresses[entries[signal.position]]).tolist()


def _read_uses(blocks: Sequence[_SignallingBlock]) -> dict[Word, int | None]:
    """Fills in the blocks' `uses`, and gives the first value of each word. It is None if a set has hidden it."""
    history = []
    for block in blocks:
        block.uses = [[] for _ in block.traces]
        for trace, uses in zip(block.traces, block.uses, strict=True):
            history += [(signal, command, addresses, uses) for signal, command, addresses in _addresses(trace)]
    initial: dict[Word, int | None] = {}
    latest: dict[int, tuple[Word, int]] = {}  # by address: the word, and its value
    for signal, command, addresses, uses in sorted(history, key=lambda entry: entry[0].order):
        for address, value in zip(addresses, signal.values, strict=True):
            before: int | None = value
            if isinstance(command, Notify):
                before = value - signal.operand if command.adds else None
            word, known = latest.get(address, ((address, 0), None))
            if known is not None and before not in (None, known):
                word = address, word[1] + 1
            initial.setdefault(word, before)
            latest[address] = word, value
        uses.append(_SignalUse(command, signal.operand, tuple(latest[address][0] for address in addresses)))
    return initial


class _HeldBackRun:
    """Replays the signals as far as they go while one block never starts."""

    def __init__(
        self,
        tasks: Sequence[Task],
        blocks: Sequence[_SignallingBlock],
        initial: Mapping[Word, int | None],
        held_back: _SignallingBlock,
    ) -> None:
        self.stuck: dict[tuple[_SignallingBlock, int], Command] = {}  # by block and core: the wait that cannot end
        self._held_back = held_back
        self._seen = {word: [value] for word, value in initial.items()}  # all the values that each word has had
        self._sleepers: dict[Word, list[tuple[_SignallingBlock, int, int]]] = {}
        self._runnable: deque[tuple[_SignallingBlock, int, int]] = deque()  # a block, its core and its next use
        self._blocks: dict[Task, list[_SignallingBlock]] = {task: [] for task in tasks}
        self._successors: dict[Task, list[Task]] = {task: [] for task in tasks}
        self._unfinished: Counter[Task] = Counter()  # the cores of each task
        self._pending = {task: len(task.after) for task in tasks}
        for block in blocks:
            self._blocks[block.task].append(block)
            self._unfinished[block.task] += len(block.uses)
        for task in tasks:
            for earlier in task.after:
                self._successors[earlier].append(task)
        self._ready = deque(task for task in tasks if not task.after)
        while self._ready or self._runnable:
            if self._ready:
                self._start(self._ready.popleft())
            else:
                self._advance(*self._runnable.popleft())

    def _start(self, task: Task) -> None:
        for block in self._blocks[task]:
            if block is not self._held_back:
                self._runnable += [(block, core, 0) for core in range(len(block.uses))]
        self._end_if_done(task)

    def _end_if_done(self, task: Task) -> None:
        if not self._unfinished[task]:
            for successor in self._successors[task]:
                self._pending[successor] -= 1
                if not self._pending[successor]:
                    self._ready.append(successor)

    def _advance(self, block: _SignallingBlock, core: int, start: int) -> None:
        self.stuck.pop((block, core), None)
        uses = block.uses[core]
        for position in range(start, len(uses)):
            command, operand, words = uses[position]
            if isinstance(command, Notify):
                values = self._seen[words[0]]
                values.append(operand + (values[-1] or 0) if command.adds else operand)
                self._runnable += self._sleepers.pop(words[0], ())
            elif _blocks_progress(command) and (word := self._first_failing(command, operand, words)):
                self.stuck[block, core] = command
                self._sleepers.setdefault(word, []).append((block, core, position))
                return
        self._unfinished[block.task] -= 1
        self._end_if_done(block.task)

    def _first_failing(self, poll: Poll, operand: int, words: Sequence[Word]) -> Word | None:
        """A word passes if any of its values did, so that the order of this replay cannot make a wait hang."""
        compare = getattr(operator, poll.relation)
        for word in words:
            if not any(value is not None and compare(value, operand) for value in reversed(self._seen[word])):
                return word
        return None


class _HeldCores(NamedTuple):
    cubes: int = 0
    lanes: int = 0
    blocks: int = 0
    blocks_with_lanes: int = 0

    @classmethod
    def by(cls, blocks: Collection[_SignallingBlock]) -> _HeldCores:
        lanes = [block.lanes for block in blocks if block.lanes]
        return cls(sum(block.cubes for block in blocks), sum(lanes), len(blocks), len(lanes))


def _most_held(
    tasks: Sequence[Task], waiters: Mapping[Task, list[_SignallingBlock]], order: Reachability[Task]
) -> _HeldCores:
    """An upper bound on what the tasks' waiters hold at once. Of a chain of ordered tasks, only one runs at a time."""
    chains: list[list[Task]] = []
    for task in sorted(tasks, key=lambda task: task.number):
        chain = next((chain for chain in chains if order.precedes(chain[-1], task)), None)
        if chain is None:
            chains.append([task])
        else:
            chain.append(task)
    held = np.array([np.max([_HeldCores.by(waiters[task]) for task in chain], axis=0) for chain in chains])
    return _HeldCores(*held.sum(axis=0).tolist())


class StarvationCheck:
    """An observer. Ask for its `problems` once every task has ended."""

    def __init__(self, target: Target) -> None:
        self._clusters = target.clusters
        self._tasks: list[Task] = []
        self._blocks: list[_SignallingBlock] = []

    def task_started(self, task: Task) -> None:
        self._tasks.append(task)

    def block_ended(self, traces: Sequence[Trace], buffers: Mapping[int, BufferInfo]) -> None:
        if signalling := [trace for trace in traces if trace.signals]:
            cubes = sum(trace.core.slot == CUBE for trace in traces)
            self._blocks.append(_SignallingBlock(traces[0].task, cubes, len(traces) - cubes, signalling))

    def problems(self) -> Iterator[WaitersTakeEveryCore]:
        initial = None
        reported, replayed = set(), set()
        for sender in self._suspects():
            if (sender.task.name, sender.task.location) in reported:
                continue
            initial = initial or _read_uses(self._blocks)
            alike = sender.task, tuple(map(tuple, sender.uses))
            if alike in replayed:
                continue
            replayed.add(alike)
            stuck = _HeldBackRun(self._tasks, self._blocks, initial, sender).stuck
            waits = {block: wait for (block, _), wait in stuck.items() if _holds_core(wait) and _compete(block, sender)}
            held = _HeldCores.by(waits)
            if not self._can_shut_out(held, sender):
                continue
            reported.add((sender.task.name, sender.task.location))
            waiter, wait = next(iter(waits.items()))
            notify = next(command for command in sender.commands() if isinstance(command, Notify))
            yield WaitersTakeEveryCore(
                kind="deadlock",
                severity="error" if self._can_shut_out(held, sender, packed=True) else "warning",
                places=(wait.site.location, notify.site.location),
                waiter=waiter.task.name,
                waiters=len(waits),
                sender=sender.task.name,
                submitted=sender.task.location,
                same_task=waiter.task is sender.task,
            )

    def _suspects(self) -> Iterator[_SignallingBlock]:
        """The senders that enough waiting blocks may start before, whatever those wait for."""
        waiters: dict[Task, list[_SignallingBlock]] = {}
        for block in self._blocks:
            if any(map(_holds_core, block.commands())):
                waiters.setdefault(block.task, []).append(block)
        if not waiters:
            return
        order = Reachability(self._tasks, lambda task: task.after, waiters)
        by_device: defaultdict[int, list[Task]] = defaultdict(list)
        for task in waiters:
            by_device[task.device].append(task)
        most_held = {device: _most_held(tasks, waiters, order) for device, tasks in by_device.items()}
        rivals: dict[Task, list[_SignallingBlock]] = {}
        for sender in self._blocks:
            if not self._can_shut_out(most_held.get(sender.task.device, _HeldCores()), sender):
                continue
            if not any(isinstance(command, Notify) for command in sender.commands()):
                continue
            if sender.task not in rivals:
                unordered = [task for task in by_device[sender.task.device] if not order.are_ordered(task, sender.task)]
                rivals[sender.task] = [block for task in unordered for block in waiters[task]]
            if self._can_shut_out(_HeldCores.by([b for b in rivals[sender.task] if _compete(b, sender)]), sender):
                yield sender

    def _can_shut_out(self, held: _HeldCores, sender: _SignallingBlock, packed: bool = False) -> bool:
        """Whether the cores can be so placed that the sender does not fit. `packed` lanes share clusters."""
        needed = sender.task.blocks if sender.task.together else 1
        cubes, lanes = held.cubes, held.lanes
        if sender.cubes + sender.lanes == 1:
            return (self._clusters - cubes if sender.cubes else self._clusters * LANES - lanes) < needed
        # The sender needs several cores of one cluster, so any one of them can spoil that cluster.
        if packed:
            spoilt = max(cubes if sender.cubes else 0, lanes // LANES)
        else:
            spoilt = held.blocks if sender.cubes else held.blocks_with_lanes
        return self._clusters - spoilt < needed


def _compete(block: _SignallingBlock, sender: _SignallingBlock) -> bool:
    """Whether a block may get its cores while the sender has none."""
    if block.task is sender.task:
        return block is not sender and not sender.task.together
    return block.task.device == sender.task.device
