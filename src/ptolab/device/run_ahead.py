"""Runs the scalar code of many blocks ahead of their work, which goes into the backlog.

That is possible if the scalar code never reads what the work writes, and no block waits for another. Running ahead has
no effect on the machine. So if anything out of the ordinary happens, such as a fault, the blocks are simply run again
in the ordinary way, and that reports it.
"""

from __future__ import annotations

import struct
from collections.abc import Hashable, Iterator, Sequence

import numpy as np

from ptolab.device.ahead_core import AheadCore, LoopLog
from ptolab.device.backlog import Backlog, Groups, Span, rewritten_reads
from ptolab.device.known import KnownBlock, KnownPath
from ptolab.device.launch import Launch, Launchable, Seat, launch_values, new_trace
from ptolab.device.shorthand import SCALARS, AheadRoutine, OutOfTheOrdinary
from ptolab.device.state import MachineState
from ptolab.engine.deferred.path import Blocks, PointerUse, WorkPath
from ptolab.engine.memory import GlobalMemory
from ptolab.target import LANES
from ptolab.trace import BUFFER_BITS, CUBE, OFFSET_MASK, Trace
from ptolab.trace.faults import Halt

_MAX_BLOCKS = 512  # that run ahead at once
_MAX_ADDRESSES = 1 << 18


class RunAhead:
    def __init__(self, state: MachineState) -> None:
        self._state = state
        self.backlog = Backlog(state)
        self._given_up: set[Launchable] = set()
        self._last_logs: dict[Hashable, LoopLog] = {}

    def next_blocks(self, launch: Launch, seats: Sequence[Seat]) -> list[list[Trace]]:
        """Takes some of the launch's waiting blocks, and gives their traces. Takes none if they cannot run ahead."""
        kernels, state = launch.kernels, self._state
        if kernels[0] in self._given_up or not all(kernel.can_run_ahead(len(seats) > 1) for kernel in kernels):
            return []
        try:
            ended = list(self._run_scalar_code(launch, seats))
            groups = _by_path(ended)
            spans = checked_spans(state.memory, groups)
            rewritten = rewritten_reads(spans)
            if any(use.by_scalar_unit for use in rewritten) or any(map(_lanes_store_alike, groups.items())):
                raise OutOfTheOrdinary
        except (OutOfTheOrdinary, Halt, ArithmeticError, LookupError, struct.error):
            self._given_up.add(kernels[0])
            return []
        del launch.waiting[-len(ended) :]
        self.backlog.add(groups, spans, rewritten)
        return [[core.trace for core in cores] for _, cores in ended]

    def _run_scalar_code(self, launch: Launch, seats: Sequence[Seat]) -> Iterator[tuple[KnownBlock, list[AheadCore]]]:
        state, addresses = self._state, 0
        seated = [
            (kernel, seat, kernel.ahead_routine("cube" if seat[0] == CUBE else "vector"))
            for kernel, seat in zip(launch.kernels, seats, strict=True)
        ]
        for block in reversed(launch.waiting[-_MAX_BLOCKS:]):
            cores, traces, paths = [], [], []
            for kernel, seat, routine in seated:
                trace = new_trace(state, launch, kernel, block, seat)
                core = AheadCore(state, trace, launch_values(launch, block, seat[0], seats), self._last_logs)
                next(routine.run(core, *launch.arguments(block, seat[0])), None)
                core.end()
                path = _path_of(kernel, routine, trace)
                trace.steps = path.path.steps
                addresses += len(trace.addresses)
                cores.append(core)
                traces.append(trace)
                paths.append(path)
            known = _block_of(state, seated[0][2], paths, traces)
            known.turns.record(traces, state.clock)
            yield known, cores
            if addresses > _MAX_ADDRESSES:
                return


def _block_of(state: MachineState, first: AheadRoutine, paths: list[KnownPath], traces: list[Trace]) -> KnownBlock:
    key = *paths, traces[-1].core.slot if len(paths) > 1 else None  # a single lane's events depend on which it is
    known: KnownBlock | None = first.blocks.get(key)
    if known is None:
        first.make_room(sum(len(trace.steps) for trace in traces[1:]))
        known = first.blocks[key] = KnownBlock(state, paths, traces)
    return known


def _path_of(kernel: Launchable, routine: AheadRoutine, trace: Trace) -> KnownPath:
    key = tuple(trace.steps)
    known: KnownPath | None = routine.paths.get(key)
    if known is not None:
        return known
    steps: list[int] = []
    with_scalars: list[int] = []
    for word in key:
        if word >= 0:
            steps.append(word)
        elif word == SCALARS:
            with_scalars.append(len(steps) - 1)
        else:
            steps += routine.phrases[word]
    engines, numbers = kernel.engines, set(steps)
    reaches_another_core = any(access.owner is not None for number in numbers for access in trace.table[number].local)
    if reaches_another_core or not numbers.isdisjoint(engines.table.faults):
        raise OutOfTheOrdinary
    routine.make_room(len(steps))
    known = routine.paths[key] = KnownPath(WorkPath(trace.table, steps, with_scalars), engines, trace.core.kind)
    return known


def _by_path(ended: Sequence[tuple[KnownBlock, list[AheadCore]]]) -> Groups:
    groups: dict[KnownBlock, list[list[AheadCore]]] = {}
    for known, cores in ended:
        groups.setdefault(known, []).append(cores)
    return {known: [_blocks_of(alike) for alike in zip(*blocks, strict=True)] for known, blocks in groups.items()}


def _blocks_of(cores: Sequence[AheadCore]) -> Blocks:
    packed = b"".join([core.trace.packed_addresses() for core in cores])
    addresses = np.frombuffer(packed, np.int64).reshape(len(cores), -1)
    return Blocks([core.trace for core in cores], [core.scalars for core in cores], addresses)


def _lanes_store_alike(group: tuple[KnownBlock, Sequence[Blocks]]) -> bool:
    """Whether both lanes store to one address. Only the values, at that very time, show if that is a race."""
    known, cores = group
    if len(cores) < LANES or known.cores[-LANES].kind == "cube":
        return False
    first, second = (
        blocks.addresses[:, core.path.stores] for core, blocks in zip(known.cores[-LANES:], cores[-LANES:], strict=True)
    )
    return not set(first.ravel().tolist()).isdisjoint(second.ravel().tolist())


def checked_spans(memory: GlobalMemory, groups: Groups) -> list[Span]:
    """What the blocks reach. It must lie inside its buffers."""
    hulls: dict[tuple[PointerUse, int], tuple[int, int]] = {}
    for known, cores in groups.items():
        for core, blocks in zip(known.cores, cores, strict=True):
            for use, start, end in core.path.spans(blocks.addresses):
                if end <= start:  # the sum has wrapped around
                    raise OutOfTheOrdinary
                low, high = hulls.get((use, start >> BUFFER_BITS), (start, end))
                hulls[use, start >> BUFFER_BITS] = min(low, start), max(high, end)
    spans = []
    for (use, number), (start, end) in hulls.items():
        buffer, origin, offset = memory.buffers[number], memory.info[number].origin, start & OFFSET_MASK
        if offset + end - start > len(buffer.data):
            raise OutOfTheOrdinary
        spans.append(Span(use, number, buffer, origin + offset, origin + offset + end - start))
    return spans
