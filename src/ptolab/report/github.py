"""Findings as GitHub Actions workflow commands, which show as annotations on a pull request's lines."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

from ptolab.diagnostics import InputError, Location
from ptolab.report import text
from ptolab.report.outcome import Report

_LEVELS = {"error": "error", "warning": "warning", "note": "notice"}


def _escaped(value: str, also: str = "") -> str:
    return re.sub(f"[%\r\n{also}]", lambda match: f"%{ord(match[0]):02X}", value)


def _command(level: str, title: str, message: str, at: Location | None) -> str:
    properties = ({"file": at.file, "line": at.line, "col": at.column} if at else {}) | {"title": title}
    listed = ",".join(f"{key}={_escaped(str(value), ':,')}" for key, value in properties.items())
    return f"::{level} {listed}::{_escaped(message)}"


def workflow_commands(reports: Mapping[str, Report], unreadable: Mapping[str, InputError]) -> Iterator[str]:
    for error in unreadable.values():
        yield _command("error", "ptolab: bad input", error.message, error.location)
    for source, report in reports.items():
        for finding in report.findings:
            message = "\n".join(text.finding_lines(finding))
            yield _command(
                _LEVELS[finding.severity], f"ptolab: {finding.kind}", message, next(iter(finding.locations), None)
            )
        yield f"checked {_escaped(source)}: {text.summary(report)}"
