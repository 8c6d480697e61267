"""What one core's sync has ordered so far, in a form that has only finitely many values.

It follows the rules of `ordering/edges.py`. For each access that may still be running, it keeps who is sure to come
after it: pipes, raised flags and released buffer ids. A newer execution of an op stands for the older ones, as
whatever follows it follows them too.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

from ptolab.search.symbolic.model import LoopNode, OpNode
from ptolab.target import Pipe
from ptolab.trace import Command
from ptolab.trace.footprint import Footprint


class LocalRange(NamedTuple):
    space: str
    footprint: Footprint
    writes: bool


@dataclass(frozen=True, eq=False)
class Activity:
    """The accesses of one op on one pipe, at given local addresses."""

    number: int  # in the order in which the proof met them
    node: OpNode
    pipe: Pipe
    local: tuple[LocalRange, ...]
    command: Command | None  # if every execution issues just this one


Instance = tuple[Activity, LoopNode | None]  # with the outermost loop that has begun a new trip since
Followers = frozenset[Hashable]


class SyncState(NamedTuple):
    raised: frozenset[Hashable] = frozenset()  # flags, and buffer ids with the pipe that holds each
    running: frozenset[tuple[Instance, Followers]] = frozenset()

    def started(self, activity: Activity) -> SyncState:
        others = (item for item in self.running if item[0] != (activity, None))
        return self._replace(running=frozenset([*others, ((activity, None), frozenset())]))

    def signalled(self, pipe: Pipe, token: Hashable) -> SyncState:
        """A flag or a buffer id now stands for all that the pipe has done, or has waited for."""
        return self._replace(
            running=frozenset(
                (instance, after | {token} if instance[0].pipe is pipe or pipe in after else after - {token})
                for instance, after in self.running
            )
        )

    def awaited(self, pipe: Pipe, token: Hashable, consumes: bool = True) -> SyncState:
        """What the scalar unit has waited for has ended for everyone, since nothing later has been issued."""
        gone = {token} if consumes else set()
        return self._replace(
            running=frozenset(
                (instance, (after | {pipe}) - gone if token in after else after)
                for instance, after in self.running
                if not (pipe is Pipe.S and token in after)
            )
        )

    def barrier(self, pipe: Pipe) -> SyncState:
        if pipe is Pipe.ALL:
            return self._replace(running=frozenset())
        return self.signalled(pipe, "barrier").awaited(pipe, "barrier")

    def next_trip(self, loop: LoopNode) -> SyncState:
        aged = (
            ((activity, since if since in loop.loops else loop), after) for (activity, since), after in self.running
        )
        return self._replace(running=_weakest(aged))

    def joined(self, other: SyncState) -> SyncState:
        """Of two states with the same flags raised, one that has ordered no more than either."""
        return self._replace(running=_weakest([*self.running, *other.running]))

    def covers(self, other: SyncState) -> bool:
        return self.raised == other.raised and (other.running <= self.running or self.joined(other) == self)


def _weakest(items: Iterable[tuple[Instance, Followers]]) -> frozenset[tuple[Instance, Followers]]:
    merged: dict[Instance, Followers] = {}
    for instance, after in items:
        merged[instance] = merged.get(instance, after) & after
    return frozenset(merged.items())
