"""Replays the steps that can meet a mark, in the order in which they ran, and notes where the marks end up.

A global buffer gets a shadow when a step reads unwritten bytes of it, or stores marks in it. A core is replayed if it
reads undefined bytes of its own, or uses a buffer that has a shadow. The rest of the run costs nothing.
"""

from __future__ import annotations

import heapq
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from math import prod
from typing import Literal, NamedTuple

import numpy as np

from ptolab.checks.taint.cores import LOAD, OTHER, SELECT, WORD, ReplayedCore
from ptolab.checks.taint.local import LocalTaint, StepOutcome, TaintState, effects_of, read_undefined
from ptolab.checks.taint.marks import CERTAIN, ORIGIN, POSSIBLE, FirstRead, MarkArray, MarkPool, Marks, Step, doubted
from ptolab.checks.taint.rules import blurred
from ptolab.checks.taint.shadow import Shadow, summed
from ptolab.numerics import routing
from ptolab.ordering.access_table import AccessTable
from ptolab.ordering.arrays import Ints, distinct, ints
from ptolab.ordering.path_analysis import TraceRecord
from ptolab.trace import BUFFER_BITS, OFFSET_MASK, Access, Command, GlobalAccess, LocalAccess
from ptolab.trace import commands as c

Use = Literal["scalar", "address", "signal", "registers", "host"]


class Consumer(NamedTuple):
    """A step that takes marked data to where it is followed no further."""

    use: Use
    step: Step


class TaintWalk:
    """`unwritten` are the buffers of which some step reads unwritten bytes; `results` keep their shadows to the end."""

    def __init__(self, table: AccessTable, unwritten: Collection[int], results: Collection[int]) -> None:
        self._table = table
        self._results = results
        self.pool = MarkPool()
        self.shadows: dict[int, Shadow] = {}
        self.consumers: dict[int, Consumer] = {}  # for each mark, the first
        self.stores: dict[tuple[int, int], Step] = {}  # the first to put each mark in each buffer
        self._cores: dict[int, ReplayedCore | None] = {}  # None once it has ended
        self._taints: dict[object, LocalTaint] = {}
        self._users: dict[int, set[int]] = {}
        self._last_loaded: dict[tuple[GlobalAccess, int], tuple[bytes, Marks | None]] = {}
        self._queue: list[tuple[int, int]] = []
        self._now = 0
        for buffer in unwritten:
            self._add_shadow(buffer, POSSIBLE if table.buffers[buffer].exposed else CERTAIN)
        seeds = np.array([bool(a.remote or read_undefined(a, ())) for a in table.analyses], bool)
        for number in np.flatnonzero(seeds[table.analysis]).tolist():
            self._wake(number)
        while self._queue:
            self._now, number = heapq.heappop(self._queue)
            self._advance(number)
        for taint in self._taints.values():
            taint.forget()

    # Which cores to replay

    def _mates(self, number: int) -> dict[int, int]:
        """The records of a block, by slot."""
        block, records = self._table.block, self._table.records
        nearby = range(max(number - 2, 0), min(number + 3, len(records)))
        return {records[other].core.slot: other for other in nearby if block[other] == block[number]}

    def _wake(self, number: int) -> ReplayedCore | None:
        if number in self._cores:
            return self._cores[number]
        records = self._table.records
        record, core = records[number], None
        if (record.resumptions[-1].tick if record.resumptions else record.began) >= self._now:
            remote = (access for mate in self._mates(number).values() for access in records[mate].analysis.remote)
            foreign = tuple(access for access in remote if access.owner == record.core.slot)
            key = effects_of(record.analysis.path.shared, foreign), read_undefined(record.analysis, foreign)
            if key not in self._taints:
                self._taints[key] = LocalTaint(*key, self.pool)
            core = ReplayedCore(number, record, self._taints[key], self._now)
            if core.ranges:
                heapq.heappush(self._queue, (core.ranges[-1].tick, number))
        self._cores[number] = core if core and core.ranges else None
        return self._cores[number]

    @cached_property
    def _addresses(self) -> Ints:
        return self._table.resolve(self._table.addresses)

    @cached_property
    def _sizes(self) -> dict[int, int]:
        """Buffers that share memory share a shadow, under the number of their origin."""
        sizes: defaultdict[int, int] = defaultdict(int)
        for buffer in self._table.buffers.values():
            number = buffer.origin >> BUFFER_BITS
            sizes[number] = max(sizes[number], (buffer.origin & OFFSET_MASK) + buffer.size)
        return sizes

    def _add_shadow(self, buffer: int, blank: int) -> Shadow:
        shadow = self.shadows[buffer] = Shadow(self._sizes[buffer], blank)
        cores = [core for number in self._table.users[buffer].tolist() if (core := self._wake(number))]
        self._users[buffer] = {core.number for core in cores}
        for core in cores:
            core.buffers.append(buffer)
        return shadow

    def _end(self, core: ReplayedCore) -> None:
        self._cores[core.number] = None
        for buffer in core.buffers:
            self._users[buffer].remove(core.number)
            if not self._users[buffer] and buffer not in self._results:
                del self.shadows[buffer]

    # Steps

    def _advance(self, number: int) -> None:
        core = self._cores[number]
        assert core
        steps, shadows, offset = core.steps, self.shadows, core.record.offset
        _, done, stop = core.ranges.pop()
        first = steps.slots[done]
        addresses = self._addresses[offset + first : offset + steps.slots[stop - 1] + 1].tolist()
        for at, role, slot, command in steps.at_stops[bisect_left(steps.stops, done) : bisect_left(steps.stops, stop)]:
            address = addresses[slot - first] if role >= LOAD else 0
            if role in (LOAD, WORD):
                shadow = shadows.get(address >> BUFFER_BITS)
                if shadow is None:
                    continue
                if role == LOAD and (seen := (command.gm[0], address & OFFSET_MASK)) in shadow.seen:
                    if loaded := shadow.seen[seen]:
                        key = steps, done, at, loaded
                        core.state = core.state.after.get(key) or self._run_to_load(core, done, at, loaded)
                        done = at + 1
                    continue
            if done < at:
                self._run_alone(core, done, at)
            self._step(core, at, role, command, address)
            done = at + 1
        self._run_alone(core, done, stop)
        if core.ranges:
            heapq.heappush(self._queue, (core.ranges[-1].tick, number))
        else:
            self._end(core)

    def _run_alone(self, core: ReplayedCore, start: int, stop: int) -> None:
        """Steps whose outcome depends on nothing but the marks in the core's own buffers."""
        state, steps = core.state, core.steps
        after = state.after.get((steps, start, stop))
        if after is None:
            for at in range(start, stop) if state.cells or core.taint.has_sources else ():
                if steps.roles[at] != WORD:
                    self._apply(core, at)
            after = state.after[steps, start, stop] = core.state
        core.state = after

    def _run_to_load(self, core: ReplayedCore, start: int, at: int, loaded: Marks) -> TaintState:
        before = core.state
        self._run_alone(core, start, at)
        before.after[core.steps, start, at, loaded] = self._apply(core, at, loaded).state
        return core.state

    def _step(self, core: ReplayedCore, at: int, role: int, command: Command, address: int) -> None:
        step = Step(core.number, core.steps.positions[at])
        if role == WORD and command.gm[0].writes and not command.gm[0].indexed:
            self._store(step, command, command.gm[0], address, None)
        elif role in (WORD, OTHER):
            self._other(core, step, at)
        elif role == LOAD:
            self._apply(core, at, self._load(step, command, command.gm[0], address))
        else:
            selectors = core.selectors(command) if role == SELECT else ()
            for access, marks in self._apply(core, at, None, selectors if core.state.cells else ()).exports:
                if access.owner is not None:
                    self._write_to_mate(core.number, access, marks)
                elif marks or address >> BUFFER_BITS in self.shadows:
                    self._store(step, command, command.gm[0], address, _array(marks))

    def _apply(
        self, core: ReplayedCore, at: int, loaded: Marks | None = None, selectors: tuple[bytes, ...] = ()
    ) -> StepOutcome:
        """Takes the core's own buffers through one step."""
        index, outcomes = core.steps.commands[at], core.state.outcomes
        key = (index, loaded, selectors) if loaded or selectors else index
        outcome = outcomes.get(key)
        if outcome is None:
            step = Step(core.number, core.steps.positions[at])
            outcome = outcomes[key] = core.taint.outcome(core.state, step, index, loaded, selectors)
            for _, marks in outcome.consumed:
                self._consume(step, core.record.analysis.path.shared.commands[index], marks)
        core.state = outcome.state
        return outcome

    def _consume(self, step: Step, command: Command, marks: Marks) -> None:
        use: Use = "registers"
        if isinstance(command, c.ScalarAccess):
            use = "scalar"
        elif isinstance(command, c.Poll | c.Indexed):
            use = "signal" if isinstance(command, c.Poll) else "address"
        for mark in marks.distinct:
            self.consumers.setdefault(mark, Consumer(use, step))

    def _write_to_mate(self, number: int, access: Access, marks: Marks | None) -> None:
        assert isinstance(access, LocalAccess)
        mates = self._mates(number)
        if access.owner in mates and (mate := self._wake(mates[access.owner])):
            mate.state = mate.taint.written(mate.state, access, marks)

    def _load(self, step: Step, command: Command, access: GlobalAccess, address: int) -> Marks | None:
        shadow = self.shadows.get(address >> BUFFER_BITS)
        if shadow is None:
            return None
        offset = address & OFFSET_MASK
        if (access, offset) not in shadow.seen:
            view = shadow.view(offset, access.pattern)
            raw, last = view.tobytes(), self._last_loaded.get((access, shadow.blank))
            if last is None or last[0] != raw:
                last = self._last_loaded[access, shadow.blank] = raw, self._marks(step, command, access, shadow, view)
            shadow.seen[access, offset] = last[1]
        return shadow.seen[access, offset]

    def _marks(
        self, step: Step, command: Command, access: GlobalAccess, shadow: Shadow, view: MarkArray
    ) -> Marks | None:
        marks = shadow.decoded(view, access.pattern)
        if shadow.blank and (is_unwritten := marks == shadow.blank).any():
            marks[is_unwritten] |= self.pool.origin(command, FirstRead(step, access, None))
        return self.pool.of(marks.reshape(access.shape if prod(access.shape) == marks.size else (-1, marks.shape[-1])))

    def _store(self, step: Step, command: Command, access: GlobalAccess, address: int, marks: MarkArray | None) -> None:
        buffer = address >> BUFFER_BITS
        if access.atomic:
            old = self._load(step, command, access, address)
            marks = summed(_array(old), marks)
        if not buffer or (marks is None and buffer not in self.shadows):
            return
        if stored := None if marks is None else self.pool.of(marks):
            if self._table.buffers[buffer].exposed and buffer not in self._results:
                marks = doubted(stored.array)
                for mark in stored.distinct:
                    self.consumers.setdefault(mark, Consumer("host", step))
            for mark in stored.distinct:
                self.stores.setdefault((buffer, mark & ORIGIN), step)
        shadow = self.shadows.get(buffer) or self._add_shadow(buffer, 0)
        shadow.write(address & OFFSET_MASK, access.pattern, marks, stored.grain if stored else 1)

    # Steps that are no plain load or store

    def _other(self, core: ReplayedCore, step: Step, at: int) -> None:
        command = core.record.analysis.path.shared.commands[core.steps.commands[at]]
        entry = core.record.offset + core.steps.slots[at]
        accesses = list(zip(command.gm, self._addresses[entry : entry + len(command.gm)].tolist(), strict=True))
        if isinstance(command, c.Indexed):
            self._indexed(core, step, at, entry)
            return
        if any(access.indexed for access in command.gm):
            accesses = list(self._each_address(core.record, accesses, entry))
        if command.local:
            self._apply(core, at)
        reads = [self._load(step, command, *pair) for pair in accesses if pair[0].reads and not pair[0].writes]
        writes = [pair for pair in accesses if pair[0].writes]
        if isinstance(command, c.ScalarAccess | c.Poll | c.Scope):
            for marks in filter(None, reads):
                self._consume(step, command, marks)
        elif reads:
            core.staged = list(map(_array, reads))
        parts: Sequence[MarkArray | None] = [None] * len(writes)
        if isinstance(command, c.Copy | c.AsyncCopy):
            parts, core.staged = _transferred(command.transfer, core.staged), []
        for (access, address), part in zip(writes, parts, strict=True):
            self._store(step, command, access, address, part)

    def _each_address(
        self, record: TraceRecord, accesses: Sequence[tuple[GlobalAccess, int]], entry: int
    ) -> Iterator[tuple[GlobalAccess, int]]:
        for slot, (access, address) in enumerate(accesses, entry - record.offset):
            if not access.indexed:
                yield access, address
            elif len(found := record.indexed.get(slot, ())):
                addresses = self._table.resolve(np.asarray(found, np.int64))
                has_shadow = np.isin(addresses >> BUFFER_BITS, list(self.shadows))
                yield from ((access, each) for each in distinct(addresses[has_shadow]).tolist())

    def _indexed(self, core: ReplayedCore, step: Step, at: int, entry: int) -> None:
        """Where the range of the indices has left entries out, it is not known which."""
        record, table = core.record, self._table
        command = record.analysis.path.command(step.position, c.Indexed)
        access, count = command.gm[0], prod(command.index_shape)
        if isinstance(command.indices, GlobalAccess) and (
            indices := self._load(step, command, command.indices, int(self._addresses[entry + 1]))
        ):
            self._consume(step, command, indices)
        addresses = table.resolve(ints(record.indexed.get(entry - record.offset, ()))).tolist()
        has_shadow = bool(addresses) and addresses[0] >> BUFFER_BITS in self.shadows
        loaded = None
        if access.reads and not access.writes and has_shadow:
            rows = np.zeros((len(addresses), prod(access.pattern.shape)), np.uint16)
            for row, address in zip(rows, addresses, strict=True):
                if marks := self._load(step, command, access, address):
                    row[:] = marks.array.ravel()
            shape = command.tile.shape
            loaded = self.pool.of(rows.reshape(shape) if len(rows) == count else np.broadcast_to(blurred(rows), shape))
        for _, marks in self._apply(core, at, loaded).exports:
            rows = np.zeros((count, prod(access.pattern.shape)), np.uint16) if marks is None else marks.array
            rows = rows.reshape(count, -1) if len(addresses) == count else np.broadcast_to(blurred(rows), rows.shape)
            for row, address in zip(rows.reshape(count, -1), addresses if marks or has_shadow else (), strict=False):
                self._store(step, command, access, address, row)


def _array(marks: Marks | None) -> MarkArray | None:
    return marks.array if marks else None


def _transferred(transfer: c.Transfer, staged: Sequence[MarkArray | None]) -> Sequence[MarkArray | None]:
    if all(marks is None for marks in staged):
        return [None] * len(transfer.dests)
    sources = [
        np.zeros(access.pattern.shape, np.uint16) if marks is None else marks.reshape(access.pattern.shape)
        for access, marks in zip(transfer.sources, staged, strict=True)
    ]
    route = transfer.route if transfer.route in ("broadcast", "scatter", "gather") else "maximum"
    results = [np.zeros(access.pattern.shape, np.uint16) for access in transfer.dests]
    for result, part in zip(results, routing.routed(route, sources, len(results)), strict=True):
        routing.deposit(result, part, adds=False)
    return results
