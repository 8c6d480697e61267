"""Faults of the scalar unit's data cache."""

from __future__ import annotations

from ptolab.findings.facts import StepFact
from ptolab.findings.problem import Problem


class UnflushedStore(Problem):
    """`accesses` holds a read, and then the scalar store that it can miss."""


class StaleLine(Problem):
    """`accesses` holds a scalar load, and then the write that its cached line can predate."""

    fill: StepFact  # brings the line into the cache


class LostWrite(Problem):
    """`accesses` holds a scalar store, and then the write to the same line that its write-back can undo."""

    fill: StepFact


class BypassedStore(Problem):
    """`accesses` holds a load that bypasses L2, and then the store that can still be there."""
