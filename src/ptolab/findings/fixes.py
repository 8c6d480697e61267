"""Changes to a kernel that would end a problem."""

from __future__ import annotations

from ptolab.diagnostics import Location
from ptolab.findings.problem import Fix
from ptolab.target import Pipe


class AddFlag(Fix):
    source: Pipe
    dest: Pipe
    id: int
    set_after: Location
    wait_before: Location
    across_trips: bool  # the wait is in the next trip of a loop, so the flag must also be set before the first


class AddSet(Fix):
    """The missing half of a flag."""

    source: Pipe
    dest: Pipe
    id: int
    before: Location
    in_loop: bool


class AddBarrier(Fix):
    pipe: Pipe
    before: Location | None  # None for the end of the function


class AwaitCopy(Fix):
    before: Location | None  # None for the end of the function


class AddFence(Fix):
    before: Location


class UsePipe(Fix):
    """Make a send or a wait between cores name another pipe."""

    op: Location
    pipe: Pipe


class FlushCache(Fix):
    before: Location


class PublishStore(Fix):
    """Flush the scalar cache, and fence."""

    after: Location
