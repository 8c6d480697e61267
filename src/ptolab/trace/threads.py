"""A SIMT launch as a command: structured scalar code that all threads run together.

A *variable* is a number. Its value is an array with a row for each thread, and a column for each lane.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ptolab.numerics.plan import Array
from ptolab.trace.commands import Scope, Site
from ptolab.trace.frozen import frozen
from ptolab.trace.vector import Accessor, RegisterType


class Let(NamedTuple):
    result: int
    function: Callable[..., Array]  # may give one row for all threads
    operands: tuple[int, ...] = ()


class Together(NamedTuple):
    """Like `Let`, but the function first takes the `ThreadGrid`, and which threads are active."""

    result: int
    function: Callable[..., Array]
    operands: tuple[int, ...] = ()


class ThreadAccess(NamedTuple):
    """A load has a result, a store an operand, and an atomic op both."""

    by: Accessor
    space: str  # "vec", "gm" or "stack"
    type: RegisterType
    address: int
    result: int | None = None
    operands: tuple[int, ...] = ()
    combine: Callable[..., Array] | None = None  # of an atomic op: the new value, from the old and the operands
    entry: int = 0  # of an access to global memory: its place in `Command.gm`


class Sequel(NamedTuple):
    """Statements, and the variables that they hand on."""

    statements: Sequence[Statement]
    values: tuple[int, ...] = ()


class ThreadBranch(NamedTuple):
    results: tuple[int, ...]
    condition: int
    then: Sequel
    otherwise: Sequel


class ThreadLoop(NamedTuple):
    """`test` hands on a condition and the `results`. Where that holds, `body` hands on the next `carried`."""

    results: tuple[int, ...]
    carried: tuple[int, ...]
    first: tuple[int, ...]
    test: Sequel
    body: Sequel


class ThreadSync(NamedTuple):
    site: Site
    waits: bool  # a barrier; otherwise a fence


Statement = Let | Together | ThreadAccess | ThreadBranch | ThreadLoop | ThreadSync


class ThreadGrid(NamedTuple):
    """The first operand of a launch. The second takes its `ThreadLog`, and the others are its parameters."""

    dims: tuple[int, int, int]  # x, y and z
    launch_values: Mapping[str, int]
    kept: dict[int, Any]  # what `keep` has left in each slot, on this core


class ThreadTouch(NamedTuple):
    """One execution of an access."""

    access: ThreadAccess
    epoch: int  # the number of barriers before it
    fences: int
    threads: Array
    addresses: Array
    agreed: bool  # of a store: threads that share an address store the same value
    unchanged: bool  # it is a plain store, and memory held its values already


@dataclass
class ThreadLog:
    touches: list[ThreadTouch] = field(default_factory=list)
    outside: list[tuple[ThreadAccess, int]] = field(default_factory=list)  # local accesses that left their buffer
    divergent: list[tuple[Site, Array]] = field(default_factory=list)  # barriers, and the threads that came
    cut_short: bool = False


@frozen(kw_only=True)
class ThreadLaunch(Scope):
    parameters: tuple[tuple[int, RegisterType], ...]
    statements: Sequence[Statement]
    stack_bytes: int
    results: tuple[int, ...]  # it returns the first thread's values of these; the scalar unit runs some ops this way
