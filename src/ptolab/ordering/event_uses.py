"""Where on a path each event id is sent or received."""

from __future__ import annotations

from typing import NamedTuple

from ptolab.ordering.arrays import Ints, grouped
from ptolab.ordering.memo import memoized
from ptolab.ordering.path_analysis import PathAnalysis
from ptolab.trace import INTRA_BLOCK
from ptolab.trace import commands as c

ALL_BLOCKS, BOTH_LANES = 0, 1  # FFTS modes; in mode 2 the cube and its lanes signal each other


class EventUse(NamedTuple):
    """The sends or the receives of one core on one event id, in one mode."""

    sends: bool
    mode: int
    id: int

    @classmethod
    def of(cls, command: c.EventCommand) -> EventUse:
        sends = isinstance(command, c.Send)
        return cls(sends, command.mode if sends or command.mode == INTRA_BLOCK else 0, command.id)


@memoized
def uses(analysis: PathAnalysis) -> dict[EventUse, Ints]:
    positions = analysis.path.of(c.Send, c.Receive)
    numbers: dict[EventUse, int] = {}
    keys = analysis.path.field(
        c.EventCommand, lambda command: numbers.setdefault(EventUse.of(command), len(numbers)), positions
    )
    names = list(numbers)
    return {names[key]: positions[rows] for key, rows in grouped(keys)}
