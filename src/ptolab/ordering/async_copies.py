"""When the transfers of a DMA engine are known to have ended."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Hashable

from ptolab.ordering.arrays import Ints, ints
from ptolab.ordering.path import Path
from ptolab.ordering.vector_clocks import NEVER
from ptolab.trace import commands as c


def copy_ends(path: Path) -> Ints:
    """For each asynchronous copy, the position of the first wait that covers it, or else `NEVER`.

    A wait covers the copy that gave its event, and those before it in that session (pto-isa `TPUT_ASYNC.md`).
    """
    ends: dict[int, int] = {}
    running: defaultdict[Hashable, deque[int]] = defaultdict(deque)
    started: list[tuple[Hashable, int]] = []
    for position in path.of(c.AsyncCopy, c.AwaitCopies).tolist():
        match path[position]:
            case c.AsyncCopy(session=session):
                ends[position] = NEVER
                started.append((session, position))
                running[session].append(position)
            case c.AwaitCopies(later=None):
                ends.update((copy, position) for copies in running.values() for copy in copies)
                running.clear()
            case c.AwaitCopies(later=int(later)) if later < len(started):  # a shortened path may lack that copy
                session, last = started[-1 - later]
                while running[session] and running[session][0] <= last:
                    ends[running[session].popleft()] = position
    return ints(ends.values())
