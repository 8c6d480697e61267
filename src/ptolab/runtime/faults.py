"""What stops an orchestration, as it would stop the real runtime."""

from __future__ import annotations

from ptolab.diagnostics import Finding, Kind, Location, Severity


class Fault(Exception):
    """Raised where the orchestration goes wrong. Whoever runs it knows the line, and turns this into a finding."""

    def __init__(self, kind: Kind, message: str, why: str = "", help: str = "") -> None:
        super().__init__(message)
        self.kind = kind
        self.message = message
        self.why = why
        self.help = help

    def finding(self, location: Location | None) -> Finding:
        severity: Severity = "warning" if self.kind == "unsupported" else "error"
        return Finding(self.kind, severity, self.message, (location,) if location else (), self.why, self.help)
