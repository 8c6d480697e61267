"""Findings as GitHub Actions workflow commands, which show as annotations on a pull request's lines."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping

from ptolab.diagnostics import InputError, Location
from ptolab.report import text
from ptolab.report.report import Report

_LEVELS = {"error": "error", "warning": "warning", "note": "notice"}


def _escaped(value: str, also: str = "") -> str:
    return re.sub(f"[%\r\n{also}]", lambda match: f"%{ord(match[0]):02X}", value)


def _place(source: str, at: Location | None) -> dict[str, object]:
    """GitHub takes a relative path from the root of the workspace, whatever folder the step runs in."""
    file = at.file if at else source
    if file in ("-", "<stdin>"):
        return {}
    place = {"file": os.path.abspath(file) if "GITHUB_WORKSPACE" in os.environ else file}
    return {**place, "line": at.line, "col": at.column} if at else dict(place)


def _command(level: str, title: str, message: str, place: Mapping[str, object]) -> str:
    properties = {**place, "title": title}
    listed = ",".join(f"{key}={_escaped(str(value), ':,')}" for key, value in properties.items())
    return f"::{level} {listed}::{_escaped(message)}"


def workflow_commands(reports: Mapping[str, Report], unreadable: Mapping[str, InputError]) -> Iterator[str]:
    for source, error in unreadable.items():
        yield _command("error", "ptolab: bad input", error.message, _place(source, error.location))
    for source, report in reports.items():
        for finding in report.findings:
            message = "\n".join(text.finding_lines(finding))
            yield _command(
                _LEVELS[finding.severity],
                f"ptolab: {finding.kind}",
                message,
                _place(source, next(iter(finding.locations), None)),
            )
        yield f"checked {_escaped(source)}: {text.summary(report)}"
