"""What a SIMT launch has shown: its exact accesses for the trace, and the faults among its own threads."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from math import gcd

import numpy as np

from ptolab.device.core import Core
from ptolab.engine.threads import MAX_TRIPS
from ptolab.findings import Problem
from ptolab.findings.micro import DivergentBarrier, MisalignedAccess, ThreadRace
from ptolab.numerics.plan import Array
from ptolab.steps.byte_sets import Variants, byte_accesses, outside_local_buffer, runs_of
from ptolab.trace import LocalAccess
from ptolab.trace.faults import fault
from ptolab.trace.storage import PRIVATE, arena_of
from ptolab.trace.table import CommandTable
from ptolab.trace.threads import ThreadLaunch, ThreadLog, ThreadTouch
from ptolab.trace.vector import Accessor

_WIDEST_ALIGNMENT = 8  # a longer vector is moved in pieces


def _is_plain_store(touch: ThreadTouch) -> bool:
    return touch.access.result is None


def _races(touches: Sequence[ThreadTouch]) -> Iterator[Problem]:
    """Among accesses to one space between two barriers. Each cell's accesses are compared with two of its writers."""
    if not any(touch.access.operands for touch in touches):
        return
    unit = gcd(*(touch.access.type.size for touch in touches))
    cells = [(touch.addresses[:, None] + np.arange(0, touch.access.type.size, unit)).ravel() for touch in touches]
    which = np.arange(len(touches)).repeat([len(part) for part in cells])
    thread = np.concatenate([touch.threads.repeat(touch.access.type.size // unit) for touch in touches])
    distinct, cell = np.unique(np.concatenate(cells), return_inverse=True)
    writes = np.array([bool(touch.access.operands) for touch in touches])[which]
    atomic = np.array([touch.access.combine is not None for touch in touches])[which]
    agreed = np.array([touch.agreed for touch in touches])[which]
    for rows in (np.flatnonzero(writes)[::-1], np.flatnonzero(writes)):
        writer = np.full(len(distinct), -1)
        writer[cell[rows]] = rows
        other = writer[cell]
        harmless = (atomic & atomic[other]) | (agreed & (which == which[other]))
        racing = np.flatnonzero((other >= 0) & (thread != thread[other]) & ~harmless)
        pairs = which[racing] * len(touches) + which[other[racing]]
        for row in racing[np.unique(pairs, return_index=True)[1]].tolist():
            sides = sorted((row, int(other[row])), reverse=True)
            later, earlier = (touches[which[side]] for side in sides)
            yield _race(later, earlier, (int(thread[sides[0]]), int(thread[sides[1]])))


def _race(later: ThreadTouch, earlier: ThreadTouch, threads: tuple[int, int]) -> Problem:
    """Where many threads store one value, each may well be reading what it has stored itself."""
    is_redundant = earlier.agreed and len(np.unique(earlier.addresses)) < len(earlier.addresses)
    sites = later.access.by.site, earlier.access.by.site
    return ThreadRace(
        kind="race",
        severity="warning" if is_redundant else "error",
        places=(sites[0].location, sites[1].location),
        ops=(sites[0].name, sites[1].name),
        threads=threads,
        writes=(bool(later.access.operands), bool(earlier.access.operands)),
        operand=later.access.by.pointer,
        fenced=later.fences > earlier.fences,
    )


def _misaligned(touch: ThreadTouch) -> Iterator[Problem]:
    access = touch.access
    alignment = gcd(access.type.size, _WIDEST_ALIGNMENT)
    for address in touch.addresses[touch.addresses % alignment != 0][:1].tolist():
        yield MisalignedAccess(
            kind="invalid",
            places=(access.by.site.location,),
            op=access.by.site.name,
            operand=access.by.pointer,
            address=address % PRIVATE,
            alignment=alignment,
            writes=bool(access.operands),
            unaligned_form=False,
        )


def _local_accesses(touches: Sequence[ThreadTouch]) -> Iterator[LocalAccess]:
    """A read counts only for the bytes that the launch has not written before."""
    found: dict[tuple[Accessor, bool], list[Array]] = {}
    written: dict[int, Array] = {}
    for touch in touches:
        arena = arena_of(int(touch.addresses[0]))
        offsets = (touch.addresses[:, None] - arena * PRIVATE + np.arange(touch.access.type.size)).ravel()
        known = written.get(arena, np.zeros(0, bool))
        if len(known) <= offsets.max():
            known = written[arena] = np.pad(known, (0, 2 * int(offsets.max()) + 1 - len(known)))
        if not _is_plain_store(touch):
            found.setdefault((touch.access.by, False), []).append(offsets[~known[offsets]] + arena * PRIVATE)
        if touch.access.operands:
            found.setdefault((touch.access.by, True), []).append(offsets + arena * PRIVATE)
            known[offsets] = True
    for (by, writes), parts in found.items():
        addresses = np.unique(np.concatenate(parts))
        if len(addresses):
            yield from byte_accesses(by, runs_of(addresses), writes)


class LaunchPlan:
    def __init__(self, table: CommandTable, command: ThreadLaunch) -> None:
        self.number = table.add(command)
        self._storage = table.storage
        self._command = command
        self._variants = Variants(table, command)

    def follow_up(self, core: Core) -> Callable[[ThreadLog], None]:
        """For the step that has just been logged: the call that puts what it really accessed in the trace."""
        trace, count = core.trace, len(self._command.gm)
        position, first_entry = len(trace.steps) - 1, len(trace.addresses)
        trace.addresses += [0] * count

        def observe(log: ThreadLog) -> None:
            local = [touch for touch in log.touches if touch.access.space == "vec"]
            shared = [touch for touch in log.touches if touch.access.space == "gm"]
            trace.steps[position] = self._variants.number(tuple(_local_accesses(local)))
            for entry in range(count):
                parts = [touch for touch in shared if touch.access.entry == entry]
                addresses = np.unique(np.concatenate([np.zeros(0, np.int64), *(part.addresses for part in parts)]))
                trace.addresses[first_entry + entry] = int(addresses[0]) if parts else 0
                trace.indexed[first_entry + entry] = addresses  # type: ignore[assignment]
                if parts and _is_plain_store(parts[0]):
                    footprint = parts[0].access.type.size, addresses.tobytes()
                    unchanged = all(part.unchanged for part in parts)
                    core.stored(first_entry + entry, int(addresses[0]), footprint, unchanged)
            for problem in self._problems(log, (local, shared)):
                core.report(problem)

        return observe

    def _problems(self, log: ThreadLog, spaces: Sequence[Sequence[ThreadTouch]]) -> Iterator[Problem]:
        if log.cut_short:
            yield fault("unsupported", self._command.site, f"the threads' loops pass the limit of {MAX_TRIPS} trips")
        for access, address in log.outside:
            arena = arena_of(address)
            bounds = address - arena * PRIVATE, address - arena * PRIVATE + access.type.size
            problem = outside_local_buffer(self._storage, access.by, access.space, arena, bounds, bool(access.operands))
            yield problem.replace(size=self._command.stack_bytes) if access.space == "stack" else problem
        for site, arrived in log.divergent:
            counts = {"arrived": int(arrived.sum()), "threads": len(arrived), "absent": int(arrived.argmin())}
            yield DivergentBarrier(kind="deadlock", places=(site.location,), **counts)  # type: ignore[arg-type]
        for touch in log.touches:
            yield from _misaligned(touch)
        for touches in spaces:
            for _, epoch in groupby(touches, lambda touch: touch.epoch):
                yield from _races(list(epoch))
