"""A problem together with its words: what a report lists."""

from __future__ import annotations

from dataclasses import dataclass, field

from ptolab.diagnostics import Kind, Location, Severity
from ptolab.findings.facts import AccessFact
from ptolab.findings.problem import Fix, Problem
from ptolab.findings.search import Witness


@dataclass(frozen=True, slots=True)
class Finding:
    """One fault: what (`message`), where (`locations`, the main one first), `why`, and what to do (`help`)."""

    kind: Kind
    severity: Severity
    message: str
    locations: tuple[Location, ...] = ()
    why: str = ""
    help: str = ""
    notes: tuple[str, ...] = ()
    count: int = 1  # how often it happened at these lines
    problem: Problem | None = field(default=None, compare=False, repr=False)  # the same fault, as data
    witness: Witness | None = field(default=None, compare=False, repr=False)  # after `check`

    @property
    def heading(self) -> str:
        return "incomplete" if self.kind == "unsupported" else self.severity

    @property
    def code(self) -> str:
        """Says which check found it, such as "pipe-race". Unlike the message, it is meant for programs."""
        return self.problem.code if self.problem else ""

    @property
    def accesses(self) -> tuple[AccessFact, ...]:
        return self.problem.accesses if self.problem else ()

    @property
    def fix(self) -> Fix | None:
        return self.problem.fix if self.problem else None

    @property
    def depends_on(self) -> frozenset[str]:
        return self.problem.depends_on if self.problem else frozenset()
