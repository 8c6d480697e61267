"""From traces to problems: races, misused flags, stale cache lines and uninitialized data.

The verdicts come from happens-before, so one run answers for every timing of the pipes and cores on the path it took.
"""

from ptolab.checks.checker import Checker

__all__ = ["Checker"]
