"""Races between the pipes of one core, on its own buffers."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ptolab.checks.history import History
from ptolab.checks.order import CoreOrder
from ptolab.checks.routes import Record, Route, per_route
from ptolab.checks.wording import Access, by_lines, headline, line, local_bytes
from ptolab.diagnostics import Finding
from ptolab.events import Action, Step
from ptolab.events.arrays import Ints, Mask, grouped, heads
from ptolab.events.edges import ISSUE, Edges, flags, is_load
from ptolab.events.interlocks import clashes, interlocked
from ptolab.events.paths import Path, Uses
from ptolab.target import FLAG_IDS, TARGETS, Pipe, Target

PIPE_SYNC = (Action.SET, Action.WAIT, Action.BARRIER, Action.ACQUIRE, Action.RELEASE)


class Hazards(NamedTuple):
    """Pairs of positions that need an order. `loads` marks those that only a strict check takes for errors."""

    earlier: Ints
    later: Ints
    source: Ints  # the chain on which the earlier one ends
    loads: Mask

    def select(self, which: Mask | Ints) -> Hazards:
        return Hazards(self.earlier[which], self.later[which], self.source[which], self.loads[which])


def _moves_data(step: Step) -> bool:
    """An A5 pop moves nothing. It stands for the other core's write, as seen from the pipe that waited for it."""
    return step.label != "slot"


def hazards(route: Route, target: Target, strict: bool) -> Hazards:
    """The conflicts that the program's own sync has to order."""
    path, uses = route.path, route.path.local
    first, second = uses.conflicts(lingers=path.pipes(uses.position) == Pipe.S)
    earlier, later = uses.position[first], uses.position[second]
    source, dest = path.pipes(earlier), path.pipes(later)
    loads = path.both(is_load, earlier, later)
    open_ = loads | ~path.both(lambda step: step.auto, earlier, later)
    in_order = np.array([target.orders_itself(pipe) for pipe in Pipe])[source] | ~path.both(_moves_data, earlier, later)
    open_ &= (source != dest) | ~in_order
    if not strict and loads.any():
        after = np.minimum(second + 1, len(uses.cell) - 1)
        open_ &= ~loads | ((uses.cell[after] == uses.cell[second]) & uses.reads[after])
    source = np.where((source == Pipe.S) & ~uses.writes[first], ISSUE, source)  # S waits for what it loads
    return Hazards(earlier, later, source, loads).select(open_)


def unordered(route: Route, order: CoreOrder, found: Hazards, target: Target, strict: bool) -> Hazards:
    path = route.path
    found = found.select(~order.precedes(found.source, found.earlier, route.holds(found.later), found.later))
    if not len(found.later):
        return found
    # A wait may be issued before its set, which puts the later step first.
    racing = ~order.precedes(path.pipes(found.later), found.later, route.holds(found.earlier), found.earlier)
    for _, rows in grouped(path.kind[found.earlier].astype(np.int64) * len(path.kinds) + path.kind[found.later]):
        if interlocked(path[found.earlier[rows[0]]], path[found.later[rows[0]]], target, strict):
            racing[rows] = False
    found = found.select(racing)
    found = found.select(np.lexsort((found.earlier, found.later)))
    return found.select(heads(found.earlier, found.later))


def _loads_meet(path: Path) -> bool:
    """A quick test for what the assembler leaves open: two loads of one cell with no other use between them."""
    operands = path.operands
    loads = np.array([is_load(step) for step in path.kinds], bool)
    rows = np.isin(operands.cell, operands.cell[loads[operands.kind]], kind="table")
    uses = path.uses(Uses(operands.cell[rows], operands.kind[rows], operands.reads[rows], operands.writes[rows]))
    is_loaded = loads[path.kind[uses.position]]
    return bool((is_loaded[1:] & is_loaded[:-1] & (uses.cell[1:] == uses.cell[:-1])).any())


@per_route
def _races(route: Route, arch: str, strict: bool) -> Hazards:
    target = TARGETS[arch]
    is_proved = route.short and not len(_races(route.short, arch, strict).later)
    if is_proved or (all(step.auto for step in route.path.kinds) and not _loads_meet(route.path)):
        none = np.zeros(0, np.int64)
        return Hazards(none, none, none, none > 0)
    found = hazards(route, target, strict)
    return unordered(route, route.order, found, target, strict) if len(found.later) else found


def _why_flags_fail(route: Route, earlier: int, later: int) -> str:
    path = route.path
    source, dest = path[earlier].pipe, path[later].pipe
    nothing = f"nothing orders {source.name} before {dest.name}"
    near: list[tuple[int, int, str]] = []
    for sets, waits in flags(path):
        count = min(len(sets), len(waits))
        if not count or path[sets[0]].internal:
            continue
        pipes = path[sets[0]].pipe, path[sets[0]].peer
        taken = int(np.searchsorted(waits[:count], later))
        if pipes == (source, dest) and taken:
            text = f"the wait on line {line(path[waits[taken - 1]])} takes the flag that line "
            text += f"{line(path[sets[taken - 1]])} set before line {line(path[earlier])} was issued"
            near.append((1, later - waits[taken - 1], text))
        if pipes == (source, dest) and taken < count and earlier < sets[taken] < later:
            text = f"the flag set on line {line(path[sets[taken]])} is not awaited until line "
            near.append((0, waits[taken] - later, text + f"{line(path[waits[taken]])}, which is too late"))
        if pipes == (dest, source):
            text = f"the flag on line {line(path[sets[0]])} orders {dest.name} before {source.name}; {nothing}"
            near.append((2, abs(sets[0] - later), text))
    if near:
        return min(near)[2]
    barriers = path.where(lambda step: step.action is Action.BARRIER and step.pipe in (source, dest))
    for position in barriers[(earlier < barriers) & (barriers < later)][:1]:
        step = path[position]
        return f"the barrier on line {line(step)} orders {step.pipe.name} only against itself; {nothing}"
    return f"each pipe runs at its own pace, and {nothing}"


def advice(route: Route, earlier: int, later: int) -> tuple[str, str]:
    """Why nothing orders two steps of one core, and what would."""
    first, second = route.path[earlier], route.path[later]
    if first.action is Action.ASYNC:
        why = "the copy runs outside the pipes, and has not been awaited"
        return why, f"wait for its event with pto.comm.wait_async_event before line {line(second)}"
    dest = Pipe.S if second.action is Action.ASYNC else second.pipe
    if first.pipe is dest:
        why = f"{dest.name} starts its ops in order, but one may start before the last has finished"
        return why, f"put `pto.barrier <{dest.spelling}>` before line {line(second)}"
    taken = {s.id for s in route.path.kinds if s.action is Action.SET and (s.pipe, s.peer) == (first.pipe, dest)}
    free = min(set(range(FLAG_IDS)) - taken, default=None)
    why = _why_flags_fail(route, earlier, later)
    if free is None:
        return why, f"put `pto.barrier <PIPE_ALL>` before line {line(second)}"
    fix = f"set {first.pipe.name}->{dest.name} EVENT_ID{free} after line {line(first)} "
    fix += f"and wait for it before line {line(second)}"
    if line(second) <= line(first) and first.loops and second.loops:
        fix += "; set it once before the loop and wait for it once after"
    return why, fix


def _finding(record: Record, earlier: int, later: int, count: int, target: Target) -> Finding:
    path = record.route.path
    a, b = min(clashes(path[earlier], path[later]), key=lambda pair: (not pair[0].writes, pair[1].writes))
    first = Access(record, earlier, a, local_bytes(target, a))
    second = Access(record, later, b, local_bytes(target, b))
    why, fix = advice(record.route, earlier, later)
    notes = (f"{b.name} and {a.name} share these bytes",) if a.name != b.name else ()
    message = headline(first, second, b.name)
    return Finding("race", "error", message, (second.location, first.location), why, fix, notes, count)


def pipe_races(history: History, records: Ints, strict: bool) -> Iterator[Finding]:
    """For cores that all took one route."""
    log = history.log
    route = log.records[records[0]].route
    found = _races(route, log.target.name, strict)
    if not len(found.later):
        return
    cores = history.still_unordered(records, Edges(found.source, found.earlier, route.holds(found.later), found.later))
    racing = np.flatnonzero(cores.any(axis=0))
    found, cores = found.select(racing), cores[:, racing]
    for rows in by_lines(route.path, found.earlier, found.later):
        row = rows[0]
        record, count = log.records[records[cores[:, row].argmax()]], int(cores[:, rows].sum())
        finding = _finding(record, int(found.earlier[row]), int(found.later[row]), count, log.target)
        if found.loads[row]:
            note = "ptoas puts no barrier between two loads; the Ascend C manual asks for one"
            finding = replace(finding, severity="error" if strict else "warning", notes=(*finding.notes, note))
        yield finding


def lacks_sync(route: Route) -> bool:
    return not any(step.auto or (step.action in PIPE_SYNC and not step.internal) for step in route.path.kinds)


def unsynchronized(found: list[Finding]) -> Finding:
    """One finding that stands for all the races of a function with no sync of its own."""
    places = {(place.file, place.line): place for finding in reversed(found) for place in finding.locations}
    shown = found[0].locations
    others = sorted({number for _, number in places} - {place.line for place in shown})
    return Finding(
        "race",
        "error",
        f"the function has no pipe sync at all: {found[0].message}",
        shown,
        "each pipe runs at its own pace, and the function holds no flag or barrier",
        "it probably needs --enable-insert-sync (insert_sync=True); `ptolab fix` writes the sync into the file",
        (f"other lines that race: {', '.join(map(str, others))}",) if others else (),
        sum(finding.count for finding in found),
    )
