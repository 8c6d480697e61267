"""Runs the scalar code of many blocks ahead of their work, which goes into the backlog.

That is possible if the scalar code never waits for the work, as in most kernels for one kind of core. Running ahead has
no effect on the machine. So if anything out of the ordinary happens, such as a fault, the blocks are simply run again
in the ordinary way, and that reports it.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NoReturn

import numpy as np

from ptolab.device.backlog import Backlog, KnownPath, Span, reads_own_writes
from ptolab.device.launch import Launch, Launchable, Seat, launch_values, new_trace
from ptolab.device.scalar_unit import ScalarUnit
from ptolab.device.shorthand import SCALARS, AheadRoutine
from ptolab.device.state import MachineState
from ptolab.engine.deferred.path import Blocks, PointerUse, WorkPath
from ptolab.engine.memory import GlobalMemory
from ptolab.trace import BUFFER_BITS, CUBE, OFFSET_MASK, Trace
from ptolab.trace.faults import Halt

_MAX_BLOCKS = 512  # that run ahead at once
_MAX_ADDRESSES = 1 << 18
_MAX_KNOWN_STEPS = 1 << 20  # in the paths that are kept for one kernel


class OutOfTheOrdinary(Exception):
    pass


class AheadCore(ScalarUnit):
    """Stands in for a `Core`. Its trace's steps are in shorthand."""

    calls = None
    queue = ()

    def __init__(self, state: MachineState, trace: Trace, values: dict[str, int]) -> None:
        super().__init__(state, trace, values)
        self.scalars: list[tuple[Any, ...]] = []

    def give_up(self, *_: object) -> NoReturn:
        raise OutOfTheOrdinary

    report = give_up
    flag = give_up  # only called for a wait that has to hold its pipe


class RunAhead:
    def __init__(self, state: MachineState) -> None:
        self._state = state
        self.backlog = Backlog(state)
        self._given_up: set[Launchable] = set()

    def next_blocks(self, launch: Launch, seat: Seat) -> list[Trace]:
        """Takes some of the launch's waiting blocks, and gives their traces. Takes none if they cannot run ahead."""
        (kernel,) = launch.kernels
        routine = None if kernel in self._given_up else kernel.ahead_routine("cube" if seat[0] == CUBE else "vector")
        if routine is None:
            return []
        try:
            ended = list(self._run_scalar_code(launch, seat, routine))
            groups = _by_path(ended)
            spans = checked_spans(self._state.memory, groups)
        except (OutOfTheOrdinary, Halt, ArithmeticError, LookupError):
            self._given_up.add(kernel)
            return []
        del launch.waiting[-len(ended) :]
        self.backlog.add(groups, spans)
        return [core.trace for _, core in ended]

    def _run_scalar_code(
        self, launch: Launch, seat: Seat, routine: AheadRoutine
    ) -> Iterator[tuple[KnownPath, AheadCore]]:
        addresses = 0
        for block in reversed(launch.waiting[-_MAX_BLOCKS:]):
            trace = new_trace(self._state, launch, launch.kernels[0], block, seat)
            core = AheadCore(self._state, trace, launch_values(launch, block, seat[0], [seat]))
            next(routine.run(core, *launch.arguments(block, seat[0])), None)
            known = _path_of(launch, routine, trace)
            trace.steps, trace.whole = known.path.steps, True
            yield known, core
            addresses += len(trace.addresses)
            if addresses > _MAX_ADDRESSES:
                return


def _path_of(launch: Launch, routine: AheadRoutine, trace: Trace) -> KnownPath:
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
    engines = launch.kernels[0].engines
    if not engines.table.faults.keys().isdisjoint(steps):
        raise OutOfTheOrdinary
    routine.known_steps += len(steps)
    if routine.known_steps > _MAX_KNOWN_STEPS:
        routine.paths, routine.known_steps = {}, len(steps)
    known = routine.paths[key] = KnownPath(WorkPath(trace.table, steps, with_scalars), engines, trace.core.kind)
    return known


def _by_path(ended: Sequence[tuple[KnownPath, AheadCore]]) -> dict[KnownPath, Blocks]:
    groups: dict[KnownPath, list[AheadCore]] = {}
    for known, core in ended:
        groups.setdefault(known, []).append(core)
    return {
        known: Blocks(
            [core.trace for core in cores],
            [core.scalars for core in cores],
            np.array([core.trace.addresses for core in cores], np.int64),
        )
        for known, cores in groups.items()
    }


def checked_spans(memory: GlobalMemory, groups: Mapping[KnownPath, Blocks]) -> list[Span]:
    """What the blocks reach. It must lie inside its buffers, and the scalar code must not have read any result."""
    hulls: dict[tuple[PointerUse, int], tuple[int, int]] = {}
    for known, blocks in groups.items():
        for use, start, end in known.path.spans(blocks.addresses):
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
    if reads_own_writes(spans, by_scalar_unit=True):
        raise OutOfTheOrdinary
    return spans
