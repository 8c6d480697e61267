"""The phrases that findings are made of: who, where in memory, and in which iteration."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ptolab.checks.routes import Record
from ptolab.diagnostics import Location
from ptolab.events import Action, Site, Step, Touch
from ptolab.events.arrays import Ints, grouped
from ptolab.events.footprint import span
from ptolab.events.paths import Path
from ptolab.events.steps import PRIVATE
from ptolab.target import Target


def op_name(step: Step) -> str:
    return step.site.name.removeprefix("pto.").removeprefix("comm.")


def line(step: Step) -> int:
    return step.site.location.line


def core_name(record: Record) -> str:
    core = record.core
    block = f"block {core.block} " if record.task.blocks > 1 else ""
    device = f"device {core.device} " if core.device else ""
    return f"{device}{block}{core.name}"


def _trip(record: Record, loop: Site, position: int) -> str:
    path = record.route.path
    starts = path.of(Action.LOOP)
    own = np.flatnonzero(path.column(lambda step: step.site is loop, starts) & (starts < position))
    if not len(own):
        return ""
    start = int(starts[own[-1]])
    trips = path.where(lambda step: step.action is Action.ITERATION and step.site is loop)
    trip = int(np.searchsorted(trips, position) - np.searchsorted(trips, start)) - 1
    first, stride = record.loops[own[-1]]
    return f"{path[start].label} = {first + trip * stride}" if path[start].label else f"{trip}"


def whereabouts(record: Record, position: int) -> str:
    """Such as `on aiv0 MTE2, iteration %i = 1`."""
    step = record.route.path[position]
    unit = "DMA engine" if step.action is Action.ASYNC else step.pipe.name
    trips = ", ".join(filter(None, (_trip(record, loop, position) for loop in step.loops)))
    return f"on {core_name(record)} {unit}" + (f", iteration {trips}" if trips else "")


def at(record: Record, position: int, what: str) -> Location:
    moment = record.task.number, record.core.block, record.core.slot, position
    return record.route.path[position].site.location.labelled(f"{what} {whereabouts(record, position)}", moment)


def byte_range(name: str, start: int, end: int) -> str:
    bounds = f"[{start:#06x}, {end:#06x})"
    return f"bytes {bounds} of {name}" if " " in name else name + bounds


def local_bytes(target: Target, touch: Touch) -> str:
    label = target.spaces[touch.space].label if touch.space in target.spaces else touch.space
    start, end = span(touch.footprint)
    if start >= PRIVATE:
        return f"{byte_range(touch.name, start % PRIVATE, start % PRIVATE + end - start)} in {label}"
    return byte_range(label, start, end)


class Access(NamedTuple):
    """One side of a conflict."""

    record: Record
    position: int
    touch: Touch
    memory: str

    @property
    def step(self) -> Step:
        return self.record.route.path[self.position]

    @property
    def location(self) -> Location:
        touch = self.touch
        verb = "adds to" if touch.atomic else "writes" if touch.writes else "reads"
        return at(self.record, self.position, f"{verb} {self.memory}{' as scratch' if touch.scratch else ''}")


def headline(first: Access, second: Access, name: str, whose: str = "") -> str:
    """Says what goes wrong if `second` does not wait for `first`."""
    earlier, later = op_name(first.step) + whose, op_name(second.step)
    if not second.touch.writes:
        return f"{later} can read {name} before {earlier} has written it"
    if not first.touch.writes:
        return f"{later} can overwrite {name} while {earlier} is still reading it"
    return f"{later} and {'another ' * (later == op_name(first.step))}{earlier} can write {name} in either order"


def by_lines(path: Path, *positions: Ints) -> list[Ints]:
    """Groups tuples of positions by their instructions. Gives the indices in each group."""
    sites: dict[int, int] = {}
    key = np.zeros(len(positions[0]), np.int64)
    for column in positions:
        key = key * len(path.kinds) + path.column(lambda step: sites.setdefault(id(step.site), len(sites)), column)
    return sorted((rows for _, rows in grouped(key)), key=lambda rows: int(rows[0]))
