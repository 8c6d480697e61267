"""What stops an orchestration, as it would stop the real runtime."""

from __future__ import annotations

from ptolab.diagnostics import Finding, Kind, Location, severity_of


class Fault(Exception):
    """Raised where the orchestration goes wrong. Whoever runs it knows the line, and turns this into a finding."""

    def __init__(self, kind: Kind, message: str, why: str = "", help: str = "") -> None:
        super().__init__(message)
        self.kind = kind
        self.message = message
        self.why = why
        self.help = help

    def finding(self, location: Location | None) -> Finding:
        locations = (location,) if location else ()
        return Finding(self.kind, severity_of(self.kind), self.message, locations, self.why, self.help)
