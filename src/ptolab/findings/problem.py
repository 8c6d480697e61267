"""What every problem has."""

from __future__ import annotations

import re

from ptolab.diagnostics import Kind, Location, Severity
from ptolab.findings.facts import AccessFact, CoreFact
from ptolab.findings.frozen import Frozen


class Fix(Frozen):
    """A change to the kernel that would end a problem."""


class Problem(Frozen):
    kind: Kind
    severity: Severity = "error"
    places: tuple[Location, ...] = ()  # the one or two ops at fault; problems of one type at the same places are one
    accesses: tuple[AccessFact, ...] = ()  # in the order of `places`
    fix: Fix | None = None
    depends_on: frozenset[str] = frozenset()  # the parameters whose values decide whether it happens
    count: int = 1  # how often it happened at these places
    # Of a problem that the machine found: the first core that met it, and how many devices the run had.
    first_on: tuple[CoreFact, int] | None = None

    @property
    def code(self) -> str:
        """The name of its type, such as "pipe-race"."""
        return re.sub(r"(?<=.)(?=[A-Z])", "-", type(self).__name__).lower()


class BrokenRule(Problem):
    """An op, or a call of the runtime, that cannot be carried out as it is written.

    This is the one problem that brings its own words, because each rule states its message where the rule is defined.
    """

    message: str
    why: str = ""
    help: str = ""
