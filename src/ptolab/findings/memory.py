"""Accesses outside a buffer, and reads of bytes that nothing has written."""

from __future__ import annotations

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


class UninitializedRead(Problem):
    """`accesses` holds the read."""

    escape: StepFact | None  # takes the bytes out of the core's buffers
    changed: tuple[str, int, int] | None  # the result that they change: its name, how many bytes, and the first
    diverged: str  # or else what they steer
    accumulates: bool  # the read is that of a matmul's accumulator
    others: tuple[Location, ...]  # reads that may be to blame too


class PaddingNotFollowed(Problem):
    """`accesses` holds reads of unwritten padding, which a long run does not repeat itself for."""
