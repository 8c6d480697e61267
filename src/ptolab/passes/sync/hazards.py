"""Finds the latest access that conflicts with a new one and is not yet known to be done."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable

from ptolab.passes.affine import LoopBounds
from ptolab.passes.regions import may_overlap
from ptolab.passes.sync.clocks import Clock, pipes_in
from ptolab.passes.sync.summary import SIGNAL, StaticAccess
from ptolab.target import Pipe

# No more accesses than this are compared with a new one, which keeps the time linear. Older ones count as conflicts.
_WINDOW = 128

# Whether a conflict needs ordering, given the earlier access's node, that access, and the later one.
Matters = Callable[[int, StaticAccess, StaticAccess], bool]


class AccessHistory:
    """The accesses of a block so far. Of several that are alike only the last is kept: a pipe drains in order."""

    def __init__(self, by_inst: bool) -> None:
        """`by_inst` keeps those of different instructions apart, and all of them in view."""
        self._by_inst = by_inst
        self._memories: dict[Hashable, dict[tuple[Pipe, bool], dict[Hashable, tuple[int, StaticAccess]]]] = {}

    def add(self, index: int, accesses: Iterable[StaticAccess]) -> None:
        for access in accesses:
            queue = self._memories.setdefault(access.region.memory, {}).setdefault((access.last, access.writes), {})
            key = access.region, access.seen, access.interlock_key, access.inst if self._by_inst else None
            queue.pop(key, None)
            queue[key] = index, access

    def latest(
        self, accesses: Iterable[StaticAccess], clock: Clock, loop: LoopBounds | None, matters: Matters
    ) -> tuple[int, StaticAccess, StaticAccess] | None:
        """The node and the access to wait for first, and the one of `accesses` that needs it.

        A wait for another pipe goes before a barrier, since a round trip often makes the barrier needless.
        """
        found = None
        best = False, -1
        for later in accesses:
            low, high = later.region.low, later.region.high
            for (pipe, writes), queue in self._memories.get(later.region.memory, {}).items():
                if not (writes or later.writes) or (later.interlock_key == SIGNAL and pipe is later.pipe):
                    continue
                crosses = pipe is not later.pipe
                if best[0] and not crosses:
                    continue
                oldest = max(clock[pipe], best[1] + 1 if crosses == best[0] else 0)
                for count, (index, earlier) in enumerate(reversed(queue.values())):
                    if index < oldest:
                        break
                    if count == _WINDOW // 2:
                        halfway = index, earlier
                    if count == _WINDOW and not self._by_inst:
                        index, earlier = halfway  # so that the next accesses do not come this far again
                    elif not (
                        earlier.region.low < high
                        and low < earlier.region.high
                        and may_overlap(earlier.region, later.region, loop)
                        and not _is_seen(index, earlier, later, clock)
                        and matters(index, earlier, later)
                    ):
                        continue
                    if (crosses, index) > best:
                        found, best = (index, earlier, later), (crosses, index)
                    break
        return found


def _is_seen(index: int, earlier: StaticAccess, later: StaticAccess, clock: Clock) -> bool:
    """Whether sync inside the earlier access's own node already orders it before the later one."""
    return any(pipe is later.pipe or clock[pipe] > index for pipe in pipes_in(earlier.seen)) if earlier.seen else False
