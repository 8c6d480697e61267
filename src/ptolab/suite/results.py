"""What is asked of a case, and what came of it."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

from ptolab.diagnostics import Verdict
from ptolab.suite.case import Case

Status = Literal["OK", "FAIL", "SKIP"]
Stage = Literal["load", "run", "check", "compare"]

STATUSES: tuple[Status, ...] = ("OK", "FAIL", "SKIP")
DEFAULT_SECONDS = 120.0


class Settings(NamedTuple):
    """What holds for every case of a run."""

    check: bool = True
    strict: bool = False
    warnings_as_errors: bool = False
    timeout: float | None = None  # left out, it is the case's own or the default


class CaseJob(NamedTuple):
    name: str
    case: Case
    settings: Settings

    @property
    def seconds(self) -> float:
        return self.settings.timeout or self.case.timeout or DEFAULT_SECONDS


class Outcome(NamedTuple):
    status: Status
    stage: Stage | None = None  # where it failed
    message: str = ""  # why it failed or was skipped, or the warnings of one that passed; the first line sums it up
    incomplete: bool = False  # skipped, though the case did not ask for it
    findings: Sequence[dict[str, Any]] = ()  # those that were not expected, as JSON
    seconds: float = 0.0
    cpu_seconds: float = 0.0

    @property
    def headline(self) -> str:
        return self.message.partition("\n")[0]


class Result(NamedTuple):
    name: str
    folder: Path
    outcome: Outcome


class Results(NamedTuple):
    cases: Sequence[Result]
    seconds: float
    interrupted: bool = False

    def count_of(self, status: Status) -> int:
        return sum(case.outcome.status == status for case in self.cases)

    @property
    def verdict(self) -> Verdict:
        outcomes = [case.outcome for case in self.cases]
        if self.count_of("FAIL"):
            return "error"
        if any(outcome.incomplete for outcome in outcomes):
            return "incomplete"
        return "warning" if any(outcome.findings for outcome in outcomes) else "clean"

    def to_json(self) -> dict[str, Any]:
        return {
            "verdict": self.verdict,
            "findings": [finding | {"case": case.name} for case in self.cases for finding in case.outcome.findings],
            "counts": {status: self.count_of(status) for status in STATUSES},
            "seconds": round(self.seconds, 3),
            "cases": [
                {
                    "name": name,
                    "folder": str(folder),
                    "status": outcome.status,
                    "stage": outcome.stage,
                    "message": outcome.message,
                    "seconds": round(outcome.seconds, 3),
                    "cpu_seconds": round(outcome.cpu_seconds, 3),
                }
                for name, folder, outcome in self.cases
            ],
        }
