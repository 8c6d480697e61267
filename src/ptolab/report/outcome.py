"""The findings of a run, and what the verdict rests on."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from ptolab.diagnostics import InputError, Location, Verdict
from ptolab.findings import Finding
from ptolab.findings.search import Exploration

if TYPE_CHECKING:
    from ptolab.findings.values import Mismatch
    from ptolab.numerics.plan import Array
    from ptolab.timeline import Recording, Timeline

_WAIVER = re.compile(r"(?://|#)\s*ptolab:\s*allow\(([^)]*)\)")
_SEVERITIES = ("error", "warning", "note")


@dataclass(repr=False)
class RunOutcome:
    findings: list[Finding] = field(default_factory=list)  # errors first
    waived: int = 0  # findings that a `// ptolab: allow(KIND)` comment took out
    checked: bool = True  # whether the hazard analysis ran
    assumed: list[str] = field(default_factory=list)  # the preconditions of a search, or what one run made up
    unreached: list[Location] = field(default_factory=list)  # after `check`: ops that never ran, and may not be dead
    printed: list[str] = field(default_factory=list)  # by `tprint` and `print`
    written: set[str] = field(default_factory=set)  # the names of the arguments that were stored to
    overrun: dict[str, int] = field(default_factory=dict)  # the bytes that arguments read or written past would need
    mismatches: list[Mismatch] = field(default_factory=list)  # with `expect`: the earliest task's first
    intermediates: dict[str, Array] = field(default_factory=dict)  # with `intermediates=True`, by name
    recording: Recording | None = None  # with `record=True`
    exploration: Exploration | None = None  # if `check` had arguments to choose

    @classmethod
    def of(cls, findings: Iterable[Finding], **facts: Any) -> Self:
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

    def timeline(self) -> Timeline:
        """An estimate of when each op would run on a device. It needs `record=True`."""
        return self._timeline

    @cached_property
    def _timeline(self) -> Timeline:
        from ptolab.timeline import Timeline

        if self.recording is None:
            raise InputError("this run was not recorded; pass record=True to run or check")
        return Timeline(self.recording)


def _is_waived(finding: Finding) -> bool:
    comments = (match[1] for location in finding.locations for match in _WAIVER.finditer(location.text))
    return any(finding.kind in re.split(r"[\s,]+", kinds) for kinds in comments)
