"""Findings as JSON."""

from __future__ import annotations

from typing import Any

from ptolab.diagnostics import Location
from ptolab.findings import Finding


def location_to_json(location: Location) -> dict[str, Any]:
    facts: dict[str, Any] = {"file": location.file, "line": location.line, "column": location.column}
    return (
        facts
        | ({"label": location.label} if location.label else {})
        | ({"origin": location_to_json(location.origin)} if location.origin else {})
    )


def finding_to_json(finding: Finding) -> dict[str, Any]:
    facts = {name: getattr(finding, name) for name in ("kind", "code", "severity", "message", "why", "help", "count")}
    return facts | {"notes": list(finding.notes), "locations": [location_to_json(at) for at in finding.locations]}
