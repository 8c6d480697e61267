"""What stops an orchestration, as it would stop the real runtime."""

from __future__ import annotations

from ptolab.diagnostics import Kind, Location, severity_of
from ptolab.findings import BrokenRule


class RuntimeFault(Exception):
    """Raised where the orchestration goes wrong. Whoever runs it knows the line, and turns this into a problem."""

    def __init__(self, kind: Kind, message: str, why: str = "", help: str = "") -> None:
        super().__init__(message)
        self.kind = kind
        self.message = message
        self.why = why
        self.help = help

    def problem(self, location: Location | None) -> BrokenRule:
        kind, places = self.kind, (location,) if location else ()
        severity = severity_of(kind)
        return BrokenRule(
            kind=kind, severity=severity, places=places, message=self.message, why=self.why, help=self.help
        )
