"""A report: the findings of a run, and what the verdict rests on."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, BinaryIO

from ptolab.diagnostics import Finding, InputError, Location, Verdict
from ptolab.report import text

if TYPE_CHECKING:
    from ptolab.timeline import Recording, Timeline

_WAIVER = re.compile(r"(?://|#)\s*ptolab:\s*allow\(([^)]*)\)")
_SEVERITIES = ("error", "warning", "note")


@dataclass(repr=False)
class Report:
    findings: list[Finding] = field(default_factory=list)  # errors first
    waived: int = 0  # findings that a `// ptolab: allow(KIND)` comment took out
    checked: bool = True  # whether the hazard analysis ran
    assumed: list[str] = field(default_factory=list)  # arguments that were made up
    unreached: list[Location] = field(default_factory=list)  # with made-up arguments: ops that never ran
    printed: list[str] = field(default_factory=list)  # by `tprint` and `print`
    written: set[str] = field(default_factory=set)  # the names of the arguments that were stored to
    overrun: dict[str, int] = field(default_factory=dict)  # the bytes that arguments read or written past would need
    recording: Recording | None = None  # with `record=True`

    @classmethod
    def of(cls, findings: Iterable[Finding], **facts: Any) -> Report:
        """Applies the waivers."""
        every = sorted(findings, key=lambda finding: _SEVERITIES.index(finding.severity))
        kept = [finding for finding in every if not _is_waived(finding)]
        return cls(kept, len(every) - len(kept), **facts)

    @property
    def verdict(self) -> Verdict:
        severities = {finding.severity for finding in self.findings}
        if "error" in severities:
            return "error"
        if any(finding.kind == "unsupported" for finding in self.findings):
            return "incomplete"
        return "warning" if "warning" in severities else "clean"

    def to_json(self) -> dict[str, Any]:
        return {
            "verdict": self.verdict,
            "findings": [finding_to_json(finding) for finding in self.findings],
            "waived": self.waived,
            "checked": self.checked,
            "assumed": self.assumed,
            "unreached": [location_to_json(location) for location in self.unreached],
            "printed": self.printed,
        }

    def timeline(self) -> Timeline:
        """An estimate of when each op would run on a device. Like the next two, it needs `record=True`."""
        return self._timeline

    def profile(self) -> str:
        """Each pipe's use, the critical path and the waits that cost most, as tables."""
        from ptolab.report import profile

        return profile.render(self.timeline())

    def write_trace(self, file: BinaryIO) -> None:
        """The timeline in the Trace Event format, which Perfetto opens."""
        from ptolab.report import perfetto

        perfetto.write(self.timeline(), file)

    def to_html(self, title: str = "ptolab report") -> str:
        """One page that needs no other file. Without `record=True` it has only the verdict and the findings."""
        from ptolab.report import page

        return page.render(self, title)

    def _repr_html_(self) -> str:
        from ptolab.report import page

        return page.framed(self)

    @cached_property
    def _timeline(self) -> Timeline:
        from ptolab.timeline import Timeline

        if self.recording is None:
            raise InputError("this run was not recorded; pass record=True to run or check")
        return Timeline(self.recording)

    def __str__(self) -> str:
        return text.render(self)

    def __repr__(self) -> str:
        return f"<Report: {text.summary(self)}>"


class KernelError(Exception):
    """A run whose verdict is error or incomplete."""

    def __init__(self, report: Report) -> None:
        super().__init__(report)
        self.report = report

    def __str__(self) -> str:
        return f"\n{self.report}"


def _is_waived(finding: Finding) -> bool:
    comments = (match[1] for location in finding.locations for match in _WAIVER.finditer(location.text))
    return any(finding.kind in re.split(r"[\s,]+", kinds) for kinds in comments)


def location_to_json(location: Location) -> dict[str, Any]:
    facts: dict[str, Any] = {"file": location.file, "line": location.line, "column": location.column}
    return (
        facts
        | ({"label": location.label} if location.label else {})
        | ({"origin": location_to_json(location.origin)} if location.origin else {})
    )


def finding_to_json(finding: Finding) -> dict[str, Any]:
    facts = {name: getattr(finding, name) for name in ("kind", "severity", "message", "why", "help", "count")}
    return facts | {"notes": list(finding.notes), "locations": [location_to_json(at) for at in finding.locations]}
