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

from ptolab.checks.taint.local import LocalTaint, Outcome, State, effects_of
from ptolab.checks.taint.marks import CERTAIN, ORIGIN, POSSIBLE, FirstRead, MarkArray, MarkPool, Marks, Step, doubted
from ptolab.checks.taint.rules import blurred
from ptolab.checks.taint.shadow import Shadow, summed
from ptolab.numerics import routing
from ptolab.ordering.access_table import AccessTable
from ptolab.ordering.arrays import Ints, distinct, grouped, ints
from ptolab.ordering.path_analysis import PathAnalysis, TraceRecord, per_path
from ptolab.trace import BUFFER_BITS, OFFSET_MASK, Access, Command, GlobalAccess, LocalAccess
from ptolab.trace import commands as c
from ptolab.trace.records import selecting

Use = Literal["scalar", "address", "signal", "registers", "host"]
Work = tuple[int, int, int]  # a step's position, the index of its command, and that of its first address


class _Role:
    """How a command meets marks. Plain numbers, since looking up an enum's member costs as much as a step."""

    LOCAL, SELECT, REMOTE, LOAD, STORE, WORD, OTHER = range(7)


class Consumer(NamedTuple):
    """A step that takes marked data to where it is followed no further."""

    use: Use
    step: Step


def _role(command: Command) -> int:
    if not command.gm:
        is_remote = any(access.owner is not None for access in command.local)
        return _Role.SELECT if selecting(command) else _Role.REMOTE if is_remote else _Role.LOCAL
    if len(command.gm) > 1 or type(command) is c.Work or isinstance(command, c.Copy | c.Indexed | c.Scope):
        return _Role.OTHER
    return _Role.WORD if not command.local else _Role.STORE if command.gm[0].writes else _Role.LOAD


@per_path
def _roles(analysis: PathAnalysis) -> list[int]:
    return [_role(command) for command in analysis.path.commands]


@per_path
def _work(analysis: PathAnalysis) -> list[Work]:
    path = analysis.path
    positions = path.where(lambda command: (command.local or command.gm) and not isinstance(command, c.Flush))
    columns = positions, path.command_index[positions], np.searchsorted(analysis.slots, positions)
    return list(zip(*(column.tolist() for column in columns), strict=True))


def _stretches(record: TraceRecord) -> Iterator[tuple[int, list[Work]]]:
    """A core's work in the order in which it ran, cut where the core was held up. Each part has its starting time."""
    work, tick, start = _work(record.analysis), record.began, 0
    queued = {resumption.position for resumption in record.resumptions} - {None}
    for issued, next_tick, position in (*record.resumptions, (len(record.analysis.path), 0, None)):
        stop = bisect_left(work, (issued,))
        yield tick, [step for step in work[start:stop] if step[0] not in queued] if queued else work[start:stop]
        tick, start = next_tick, stop
        if position is not None:
            yield tick, work[bisect_left(work, (position,)) : bisect_left(work, (position + 1,))]


class _Core:
    """A core that is being replayed."""

    def __init__(self, number: int, record: TraceRecord, taint: LocalTaint, now: int) -> None:
        self.number = number
        self.record = record
        self.taint = taint
        self.state = taint.start
        self.stretches = [stretch for stretch in _stretches(record) if stretch[0] >= now and stretch[1]][::-1]
        self.staged: list[MarkArray | None] = []  # what the first stage of a copy has read
        self.buffers: list[int] = []  # the shadows that it keeps alive
        self._selected: defaultdict[Command, int] = defaultdict(int)
        for tick, work in _stretches(record) if record.selectors and now > record.began else ():
            for _, index, _ in work if tick < now else ():
                self.selectors(record.analysis.path.commands[index])

    def selectors(self, command: Command) -> tuple[bytes, ...]:
        """Those of the command's next step."""
        values, count = self.record.selectors.get(command, ()), self._selected[command]
        self._selected[command] += 1
        return values[count] if count < len(values) else ()


class Walk:
    """`unwritten` are the buffers of which some step reads unwritten bytes; `results` keep their shadows to the end."""

    def __init__(self, table: AccessTable, unwritten: Collection[int], results: Collection[int]) -> None:
        self._table = table
        self._results = results
        self.pool = MarkPool()
        self.shadows: dict[int, Shadow] = {}
        self.consumers: dict[int, Consumer] = {}  # for each mark, the first
        self.stores: dict[tuple[int, int], Step] = {}  # the first to put each mark in each buffer
        self._cores: dict[int, _Core | None] = {}  # None once it has ended
        self._taints: dict[object, LocalTaint] = {}
        self._users: dict[int, set[int]] = {}
        self._loaded: dict[tuple[GlobalAccess, int, bytes], Marks | None] = {}
        self._queue: list[tuple[int, int]] = []
        self._now = 0
        for buffer in unwritten:
            self._add_shadow(buffer, POSSIBLE if table.buffers[buffer].exposed else CERTAIN)
        seeds = np.array([bool(a.remote or effects_of(a, ()).read_undefined) for a in table.analyses], bool)
        for number in np.flatnonzero(seeds[table.analysis]).tolist():
            self._wake(number)
        while self._queue:
            self._now, number = heapq.heappop(self._queue)
            self._advance(number)

    # Which cores to replay

    def _mates(self, number: int) -> dict[int, int]:
        """The records of a block, by slot."""
        block, records = self._table.block, self._table.records
        nearby = range(max(number - 2, 0), min(number + 3, len(records)))
        return {records[other].core.slot: other for other in nearby if block[other] == block[number]}

    def _wake(self, number: int) -> _Core | None:
        if number in self._cores:
            return self._cores[number]
        records = self._table.records
        record, core = records[number], None
        if (record.resumptions[-1].tick if record.resumptions else record.began) >= self._now:
            remote = (access for mate in self._mates(number).values() for access in records[mate].analysis.remote)
            foreign = tuple(access for access in remote if access.owner == record.core.slot)
            if (key := (record.analysis, foreign)) not in self._taints:
                self._taints[key] = LocalTaint(effects_of(*key), self.pool)
            core = _Core(number, record, self._taints[key], self._now)
            if core.stretches:
                heapq.heappush(self._queue, (core.stretches[-1][0], number))
        self._cores[number] = core if core and core.stretches else None
        return self._cores[number]

    @cached_property
    def _addresses(self) -> Ints:
        return self._table.resolve(self._table.addresses)

    @cached_property
    def _entries_by_buffer(self) -> dict[int, Ints]:
        return dict(grouped(self._addresses >> BUFFER_BITS))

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
        users = distinct(np.searchsorted(self._table.offset, self._entries_by_buffer[buffer], "right") - 1)
        cores = [core for number in users.tolist() if (core := self._wake(number))]
        self._users[buffer] = {core.number for core in cores}
        for core in cores:
            core.buffers.append(buffer)
        return shadow

    def _end(self, core: _Core) -> None:
        self._cores[core.number] = None
        for buffer in core.buffers:
            self._users[buffer].remove(core.number)
            if not self._users[buffer] and buffer not in self._results:
                del self.shadows[buffer]

    # Steps

    def _advance(self, number: int) -> None:
        core = self._cores[number]
        assert core
        record, shadows, state = core.record, self.shadows, core.state
        commands, roles = record.analysis.path.commands, _roles(record.analysis)
        work = core.stretches.pop()[1]
        first = work[0][2]
        addresses = self._addresses[record.offset + first : record.offset + work[-1][2] + 1].tolist()
        for position, index, slot in work:
            role = roles[index]
            if role == _Role.LOCAL and (outcome := state.outcomes.get(index)):
                state = outcome.state
                continue
            command, address = commands[index], 0 if role < _Role.LOAD else addresses[slot - first]
            has_shadow = address >> BUFFER_BITS in shadows
            if role >= _Role.WORD:
                if has_shadow or role == _Role.OTHER:
                    core.state = state
                    self._other(core, Step(number, position), index, record.offset + slot)
                    state = core.state
                continue
            loaded: Marks | None = None
            selectors = core.selectors(command) if role == _Role.SELECT else ()
            if has_shadow and role == _Role.LOAD:
                loaded = self._load(Step(number, position), command, command.gm[0], address)
            key = (index, loaded, selectors) if loaded or (selectors and state.cells) else index
            outcome = state.outcomes.get(key)
            if outcome is None:
                outcome = state.outcomes[key] = self._outcome(core, state, position, index, loaded, selectors)
            state = outcome.state
            for access, marks in outcome.exports:
                if access.owner is not None:
                    self._write_to_mate(number, access, marks)
                elif marks or has_shadow:
                    self._store(Step(number, position), command, command.gm[0], address, _array(marks))
        core.state = state
        if core.stretches:
            heapq.heappush(self._queue, (core.stretches[-1][0], number))
        else:
            self._end(core)

    def _outcome(
        self, core: _Core, state: State, position: int, index: int, loaded: Marks | None, selectors: Sequence[bytes]
    ) -> Outcome:
        step, command = Step(core.number, position), core.record.analysis.path.commands[index]
        outcome = core.taint.outcome(state, step, index, loaded, selectors)
        for _, marks in outcome.consumed:
            self._consume(step, command, marks)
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
        view = shadow.view(address & OFFSET_MASK, access.pattern)
        key = access, shadow.blank, view.tobytes()
        if key not in self._loaded:
            marks = shadow.decoded(view)
            if shadow.blank and (is_unwritten := marks == shadow.blank).any():
                marks[is_unwritten] |= self.pool.origin(command, FirstRead(step, access, None))
            shape = access.shape if prod(access.shape) == marks.size else (-1, marks.shape[-1])
            self._loaded[key] = self.pool.of(marks.reshape(shape))
        return self._loaded[key]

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
        shadow.write(address & OFFSET_MASK, access.pattern, marks)

    # Steps that are no plain load or store

    def _other(self, core: _Core, step: Step, index: int, entry: int) -> None:
        command = core.record.analysis.path.commands[index]
        accesses = list(zip(command.gm, self._addresses[entry : entry + len(command.gm)].tolist(), strict=True))
        if isinstance(command, c.Indexed):
            self._indexed(core, step, index, entry)
            return
        if any(access.indexed for access in command.gm):
            accesses = list(self._each_address(core.record, accesses, entry))
        if command.local:
            core.state = self._outcome(core, core.state, step.position, index, None, ()).state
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

    def _indexed(self, core: _Core, step: Step, index: int, entry: int) -> None:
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
        outcome = self._outcome(core, core.state, step.position, index, loaded, ())
        core.state = outcome.state
        for _, marks in outcome.exports:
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
