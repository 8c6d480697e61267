"""A report: an outcome, and the ways to show it."""

from __future__ import annotations

from typing import Any, BinaryIO

from ptolab.report import text
from ptolab.report.as_json import finding_to_json, location_to_json
from ptolab.report.outcome import RunOutcome

TRACE_OPS = 100_000  # about 13 MB


class Report(RunOutcome):
    def to_json(self) -> dict[str, Any]:
        return {
            "verdict": self.verdict,
            "findings": [finding_to_json(finding) for finding in self.findings],
            "waived": self.waived,
            "checked": self.checked,
            "assumed": self.assumed,
            "unreached": [location_to_json(location) for location in self.unreached],
            "exploration": self.exploration and self.exploration._asdict() | {"is_proved": self.exploration.is_proved},
            "printed": self.printed,
            "mismatches": [text.mismatch_text(mismatch) for mismatch in self.mismatches],
        }

    def profile(self) -> str:
        """Each pipe's use, the critical path and the waits that cost most, as tables."""
        from ptolab.report import profile

        return profile.render(self.timeline())

    def write_trace(self, file: BinaryIO, max_ops: int = TRACE_OPS) -> int:
        """Writes the timeline in the Trace Event format, which Perfetto opens.

        It shows the ops of as many blocks as `max_ops` has room for, and gives the number of the other blocks.
        """
        from ptolab.report import perfetto

        return perfetto.write(self.timeline(), file, max_ops)

    def to_html(self, title: str = "ptolab report") -> str:
        """One page that needs no other file. Without `record=True` it has only the verdict and the findings."""
        from ptolab.report import page

        return page.render(self, title)

    def _repr_html_(self) -> str:
        from ptolab.report import page

        return page.framed(self)

    def __str__(self) -> str:
        return text.render(self)

    def __repr__(self) -> str:
        return f"<Report: {text.summary(self)}>"


class KernelError(Exception):
    """A run whose verdict is error or incomplete, or whose values are not the expected ones."""

    def __init__(self, report: Report) -> None:
        super().__init__(report)
        self.report = report

    def __str__(self) -> str:
        return f"\n{self.report}"
