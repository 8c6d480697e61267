"""What each pipe has waited for, at each point of one block."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ptolab.passes.regions import BufferSlot
from ptolab.passes.sync.summary import SyncNode
from ptolab.target import QUEUES, Pipe

# Gap g of a block lies before its node g. Entry p of a clock is g if pipe p's work before gap g is known to be done.
# So 0 covers what came before the block, and -1 nothing.
Clock = tuple[int, ...]
EVERYTHING = 1 << 60


class SyncEdge(NamedTuple):
    """A flag that is set at one gap and waited for at another; or a barrier, if the two pipes are the same."""

    source: Pipe
    dest: Pipe
    start: int  # below 0: in the iteration before, counted from the end of the block
    end: int
    slot: BufferSlot | None = None  # there is one flag for each of these buffers
    written: bool = False  # by the kernel's author
    pinned: bool = False  # it is set in the last run of the block, even if `start` is 0, as other work runs in between

    @property
    def is_carried(self) -> bool:
        """Whether the wait comes first in the text."""
        return self.start < 0 or self.pinned


def pipes_in(mask: int) -> Iterator[Pipe]:
    return (pipe for pipe in QUEUES if mask >> pipe & 1)


def mask_of(clock: Clock) -> int:
    """The pipes whose work before the block the clock covers."""
    return sum(1 << pipe for pipe, gap in enumerate(clock) if gap >= 0)


class Clocks:
    """Steps through a block, or through two iterations of it. At a gap, flags are set before others are waited for."""

    def __init__(self, edges: Iterable[SyncEdge], length: int) -> None:
        self.gap = 0
        self.now: list[Clock] = [(-1,) * len(QUEUES)] * len(QUEUES)
        self._length = length
        self._history = [self.now.copy()]
        self._edges: dict[int, list[SyncEdge]] = {}
        for edge in edges:
            self._edges.setdefault(edge.end, []).append(edge)

    def sent(self, pipe: Pipe, gap: int) -> Clock:
        """What a flag tells that is set on this pipe at that gap."""
        clock = self._history[gap][pipe]
        return (*clock[:pipe], gap, *clock[pipe + 1 :])

    def wait(self, pipe: Pipe, clock: Clock) -> None:
        # While the scalar unit waits, it issues nothing to any pipe.
        for held in QUEUES if pipe is Pipe.S else (pipe,):
            self.now[held] = tuple(map(max, self.now[held], clock))

    def take_edges(self, index: int) -> None:
        """Waits for the flags at this gap of the block, but for those that no earlier iteration has set."""
        for edge in self._edges.get(index, ()):
            origin = self.gap - index
            if origin or not edge.is_carried:
                self.wait(edge.dest, self.sent(edge.source, origin + edge.start))

    def view(self, pipe: Pipe, after: int) -> Clock:
        """The clock of an access in the next node that also waits, in there, for the pipes in `after`."""
        clock = self.now[pipe]
        if after:
            for other in pipes_in(after):
                clock = tuple(map(max, clock, self.now[other]))
            clock = tuple(EVERYTHING if after >> other & 1 else gap for other, gap in enumerate(clock))
        return clock

    def pass_node(self, node: SyncNode) -> None:
        views = [(pipe, self.view(pipe, after)) for pipe, after in node.links]
        for pipe, clock in views:
            self.now[pipe] = tuple(min(gap, self.gap) for gap in clock)
        self.gap += 1
        self._history.append(self.now.copy())
        if self.gap % self._length == 0:
            self.take_edges(self._length)
