"""Where on a path each event id is sent or received."""

from __future__ import annotations

from typing import NamedTuple

from ptolab.ordering.arrays import Ints, grouped
from ptolab.ordering.path_analysis import PathAnalysis, per_path
from ptolab.trace import INTRA_BLOCK
from ptolab.trace import commands as c


class EventUse(NamedTuple):
    """The sends or the receives of one core on one event id, in one mode."""

    sends: bool
    mode: int
    id: int

    @classmethod
    def of(cls, step: c.EventCommand) -> EventUse:
        sends = isinstance(step, c.Send)
        return cls(sends, step.mode if sends or step.mode == INTRA_BLOCK else 0, step.id)


@per_path
def uses(route: PathAnalysis) -> dict[EventUse, Ints]:
    positions = route.path.of(c.Send, c.Receive)
    numbers: dict[EventUse, int] = {}
    keys = route.path.field(c.EventCommand, lambda step: numbers.setdefault(EventUse.of(step), len(numbers)), positions)
    names = list(numbers)
    return {names[key]: positions[rows] for key, rows in grouped(keys)}
