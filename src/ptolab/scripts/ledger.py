"""The findings of all the launches of a script or a test suite: each is shown once, and they give one verdict."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, TypedDict

from ptolab.diagnostics import Verdict
from ptolab.findings import Finding
from ptolab.report import Report, text
from ptolab.report.as_json import finding_to_json
from ptolab.report.outcome import verdict_of
from ptolab.report.wording.phrases import plural
from ptolab.scripts.baseline import FindingKey, key_of, read_baseline, write_baseline


class LedgerEntry(TypedDict):
    key: list[str]
    heading: str  # "error", "incomplete", "warning" or "note"
    text: str
    facts: dict[str, Any]  # as `--json` gives them


class LaunchRecord(TypedDict):
    """Plain data, so that a pytest worker can send it to the main process."""

    findings: list[LedgerEntry]
    waived: int
    checked: bool
    wrong_values: list[str]


class Ledger:
    """A baseline that does not exist yet is recorded, but accepts nothing, so that a mistyped name passes no gate."""

    def __init__(self, baseline: Path | None = None, update: bool = False) -> None:
        self._baseline = baseline
        self._root = baseline.parent if baseline else Path.cwd()
        self._update = update
        self._is_new = bool(baseline and not baseline.exists())
        self._accepted = read_baseline(baseline) if baseline and not self._is_new else set()
        self._entries: dict[FindingKey, LedgerEntry] = {}
        self._records: list[LaunchRecord] = []

    def record_of(self, report: Report, colour: bool = False) -> LaunchRecord:
        entries = [
            LedgerEntry(
                key=list(key_of(finding, self._root)),
                heading=finding.heading,
                text="\n".join(text.finding_lines(finding, colour)),
                facts=finding_to_json(finding),
            )
            for finding in report.findings
        ]
        wrong = list(text.wrong_values(report.mismatches, colour)) if report.mismatches else []
        return LaunchRecord(findings=entries, waived=report.waived, checked=report.checked, wrong_values=wrong)

    def add(self, record: LaunchRecord) -> list[str]:
        """Gives the texts that have not been shown yet."""
        self._records.append(record)
        fresh = []
        for entry in record["findings"]:
            if self._entries.setdefault(tuple(entry["key"]), entry) is entry and not self._is_accepted(entry):
                fresh.append(entry["text"])
        return fresh + record["wrong_values"]

    def accepts(self, finding: Finding) -> bool:
        return self._update or key_of(finding, self._root) in self._accepted

    def _is_accepted(self, entry: LedgerEntry) -> bool:
        """What was not modelled is never accepted, as nothing is known about it."""
        return entry["heading"] != "incomplete" and (self._update or tuple(entry["key"]) in self._accepted)

    def _open(self, entries: Iterable[LedgerEntry]) -> list[LedgerEntry]:
        return [entry for entry in entries if not self._is_accepted(entry)]

    def failures(self, record: LaunchRecord, warnings_as_errors: bool) -> list[str]:
        """The texts of what makes this launch fail."""
        passing = ("note",) if warnings_as_errors else ("note", "warning")
        failing = [entry["text"] for entry in self._open(record["findings"]) if entry["heading"] not in passing]
        return failing + record["wrong_values"]

    @property
    def verdict(self) -> Verdict:
        if any(record["wrong_values"] for record in self._records):
            return "error"
        headings = [entry["heading"] for entry in self._open(self._entries.values())]
        return verdict_of(headings) if self._records else "incomplete"

    def summary(self) -> Iterator[str]:
        """A line for each finding that counts, and then the verdict."""
        entries = self._open(self._entries.values())
        for entry in entries:
            if entry["heading"] != "note":
                places = entry["facts"]["locations"][:1]
                yield "".join(f"{at['file']}:{at['line']}: " for at in places) + entry["text"].partition("\n")[0]
        if not self._records:
            yield "incomplete: no kernel was launched through PyPTO, ptodsl or simpler, so nothing was checked"
            return
        launches = "1 launch" if len(self._records) == 1 else f"{len(self._records)} launches"
        parts = [launches, *text.counted(entry["heading"] for entry in entries)]
        if accepted := len(self._entries) - len(entries):
            parts.append(f"{accepted} in the baseline")
        if waived := sum(record["waived"] for record in self._records):
            parts.append(f"{waived} waived")
        if any(record["wrong_values"] for record in self._records):
            parts.append("wrong values")
        if not all(record["checked"] for record in self._records):
            parts.append("hazards were not checked")
        yield f"{self.verdict}: {', '.join(parts)}"

    def to_json(self) -> dict[str, Any]:
        entries = self._open(self._entries.values())
        return {
            "verdict": self.verdict,
            "launches": len(self._records),
            "findings": [entry["facts"] for entry in entries],
            "in_baseline": len(self._entries) - len(entries),
            "waived": sum(record["waived"] for record in self._records),
            "checked": all(record["checked"] for record in self._records),
            "mismatches": [wrong for record in self._records for wrong in record["wrong_values"]],
        }

    def save(self) -> str | None:
        """Writes the baseline if that is due, and says so. Several scripts may share one, so nothing is taken out."""
        if not (self._baseline and self._records and (self._is_new or self._update)):
            return None
        found = {key for key, entry in self._entries.items() if entry["heading"] != "incomplete"}
        write_baseline(self._baseline, self._accepted | found)
        added = plural(len(found - self._accepted), "finding")
        return f"recorded {added} in {self._baseline}; from now on only new ones count"
