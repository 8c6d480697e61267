"""Findings as JSON."""

from __future__ import annotations

from math import isfinite, prod
from typing import Any

from ptolab.diagnostics import Location
from ptolab.findings import Finding
from ptolab.findings.search import Witness

_MAX_ELEMENTS = 64


def location_to_json(location: Location) -> dict[str, Any]:
    facts: dict[str, Any] = {"file": location.file, "line": location.line, "column": location.column}
    return (
        facts
        | ({"label": location.label} if location.label else {})
        | ({"origin": location_to_json(location.origin)} if location.origin else {})
    )


def _argument_to_json(arg: Any) -> Any:
    """A long array is given by its shape alone, and a number that JSON lacks as text."""
    if hasattr(arg, "shape") and hasattr(arg, "tolist"):
        return _argument_to_json(arg.tolist()) if prod(arg.shape) <= _MAX_ELEMENTS else {"shape": list(arg.shape)}
    if isinstance(arg, list | tuple):
        return [_argument_to_json(item) for item in arg]
    if arg is None or isinstance(arg, int) or (isinstance(arg, float) and isfinite(arg)):
        return arg
    return str(arg) if isinstance(arg, float) else getattr(arg, "name", type(arg).__name__).lower()


def _witness_to_json(witness: Witness) -> dict[str, Any]:
    return witness._asdict() | {"args": _argument_to_json(witness.args)}


def finding_to_json(finding: Finding) -> dict[str, Any]:
    facts = {name: getattr(finding, name) for name in ("kind", "code", "severity", "message", "why", "help", "count")}
    facts |= {
        "depends_on": sorted(finding.depends_on),
        "witness": finding.witness and _witness_to_json(finding.witness),
    }
    return facts | {"notes": list(finding.notes), "locations": [location_to_json(at) for at in finding.locations]}
