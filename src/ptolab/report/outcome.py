"""The findings of a run, and what the verdict rests on."""

from __future__ import annotations

import linecache
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from ptolab.diagnostics import SEVERITIES, VERDICTS, InputError, Location, Verdict
from ptolab.findings import Finding
from ptolab.findings.search import Exploration

if TYPE_CHECKING:
    from ptolab.findings.values import Mismatch
    from ptolab.numerics.plan import Array
    from ptolab.timeline import Recording, Timeline

_WAIVER = re.compile(r"(?://|#)\s*ptolab:\s*allow\(([^)]*)\)")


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
        every = sorted(findings, key=lambda finding: SEVERITIES.index(finding.severity))
        kept = [finding for finding in every if not is_waived(finding)]
        return cls(kept, len(every) - len(kept), **facts)

    @property
    def verdict(self) -> Verdict:
        return verdict_of(finding.heading for finding in self.findings)

    @property
    def passed(self) -> bool:
        """Whether the verdict is clean or a warning. Wrong values have no part in the verdict."""
        return self.verdict in ("clean", "warning")

    def timeline(self) -> Timeline:
        """An estimate of when each op would run on a device. It needs `record=True`."""
        return self._timeline

    @cached_property
    def _timeline(self) -> Timeline:
        from ptolab.timeline import Timeline

        if self.recording is None:
            raise InputError("this run was not recorded; pass record=True to run or check")
        return Timeline(self.recording)


def verdict_of(headings: Iterable[str]) -> Verdict:
    """A finding's heading is the verdict that it calls for, unless it is a note."""
    present = set(headings)
    return next((verdict for verdict in VERDICTS if verdict in present), "clean")


def is_waived(finding: Finding) -> bool:
    """The comment may also stand in the Python that the text was generated from."""
    origins = (origin for at in finding.locations for origin in at.origins() if origin.file.endswith(".py"))
    lines = [at.text for at in finding.locations] + [linecache.getline(at.file, at.line) for at in origins]
    comments = (match[1] for line in lines for match in _WAIVER.finditer(line))
    return any(finding.kind in re.split(r"[\s,]+", kinds) for kinds in comments)
