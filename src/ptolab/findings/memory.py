"""Accesses outside a buffer, and reads of bytes that nothing has written."""

from __future__ import annotations

from typing import NamedTuple

from ptolab.diagnostics import Location
from ptolab.findings.facts import StepFact
from ptolab.findings.problem import Problem


class OutsideBuffer(Problem):
    """An access that was refused, and skipped."""

    op: str
    operand: str
    writes: bool
    buffer: str | None  # None if the address is near no buffer, and then `start` is that address
    start: int
    end: int
    size: int | None  # of the buffer; None if it has been freed


class Spoiled(NamedTuple):
    """The bytes of an argument that depend on unwritten ones."""

    buffer: str
    size: int
    first: int


class UninitializedRead(Problem):
    """`accesses` holds the read."""

    escape: StepFact | None  # takes the bytes to the result, or to what they steer
    result: Spoiled | None
    steers: str  # if they reach no result
    scratch_of: tuple[str, Location] | None  # the op that left the bytes undefined
    accumulates: bool  # the read is that of a matmul's accumulator
    others: tuple[Location, ...]  # reads that may be to blame too


class UninitializedReadUndecided(Problem):
    """Unwritten bytes reach the scalar unit, and the other contents that were tried changed nothing."""

    use: StepFact
