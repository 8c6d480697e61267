"""Decides whether one case passes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from ptolab.diagnostics import InputError, Location
from ptolab.findings import Finding
from ptolab.report import Report, text
from ptolab.report.as_json import finding_to_json
from ptolab.suite.case import Case, ExpectedFault
from ptolab.suite.results import CaseJob, Outcome, Stage
from ptolab.suite.trial import CaseRun, load_program

_HAZARDS = ("race", "flag-misuse", "stale-cache", "uninitialized")  # the other kinds stop the run itself
_SHOWN = 3


class Judge:
    """`entered` is told each stage as it begins, so that a crash can be placed."""

    def __init__(self, job: CaseJob, entered: Callable[[Stage], None]) -> None:
        self.settings = job.settings
        self.case = job.case._replace(strict=job.case.strict or job.settings.strict)
        self.entered = entered

    def decide(self) -> Outcome:
        """The worst outcome among the case's programs and targets."""
        worst = Outcome("OK")
        for label, outcome in self._outcomes():
            if _badness(outcome) > _badness(worst):
                worst = outcome._replace(message=label + outcome.message)
            if worst.status == "FAIL":
                break
        return worst

    def _outcomes(self) -> Iterator[tuple[str, Outcome]]:
        case = self.case
        sound = case._replace(fault=None, check=case.check and self.settings.check)
        runs = [case if case.fault else sound]
        if case.repaired:
            runs.append(sound._replace(program=case.repaired))
        for arch in case.archs:
            for run in runs:
                label = f"on {arch or 'its own arch'}: " if len(case.archs) > 1 else ""
                yield f"{label}{run.program.name}: " if len(runs) > 1 else label, self._outcome(run, arch)

    def _outcome(self, case: Case, arch: str | None) -> Outcome:
        try:
            self.entered("load")
            trial = CaseRun(case, load_program(case, arch))
            if misfit := trial.misfit():
                return Outcome("FAIL", "compare", misfit)
            self.entered("run")
            report = trial.run()
        except InputError as error:
            # A run reports faults as findings, so this is a refusal of the program or of its arguments.
            if case.fault and _is_refusal(error, case.fault, case.program):
                return Outcome("OK")
            return Outcome("FAIL", "load", str(error))
        if case.fault:
            return _seek(case.fault, case.program, report)
        return self._weigh(trial, report)

    def _weigh(self, trial: CaseRun, report: Report) -> Outcome:
        errors = [finding for finding in report.findings if finding.severity == "error"]
        if stops := [finding for finding in errors if finding.kind not in _HAZARDS]:
            return _with(Outcome("FAIL", "run"), [*stops, *(error for error in errors if error.kind in _HAZARDS)])
        if report.verdict == "incomplete":
            return _incomplete(report)
        self.entered("compare")
        wrong = list(text.wrong_values(report.mismatches)) if report.mismatches else []
        warnings = [finding for finding in report.findings if finding.severity == "warning"]
        if errors or (warnings and self.settings.warnings_as_errors):
            return _with(Outcome("FAIL", "check"), errors or warnings, after=wrong)
        return _with(Outcome("FAIL", "compare") if wrong else Outcome("OK"), warnings, before=wrong)


def _badness(outcome: Outcome) -> tuple[int, bool]:
    return ("OK", "SKIP", "FAIL").index(outcome.status), bool(outcome.findings)


def _with(
    outcome: Outcome, findings: Sequence[Finding], before: Iterable[str] = (), after: Iterable[str] = ()
) -> Outcome:
    lines = [line for finding in findings[:_SHOWN] for line in text.finding_lines(finding)]
    if len(findings) > _SHOWN:
        lines.append(f"and {len(findings) - _SHOWN} more")
    message = "\n".join([*before, *lines, *after])
    return outcome._replace(message=message, findings=[finding_to_json(finding) for finding in findings])


def _incomplete(report: Report) -> Outcome:
    unmodelled = [finding for finding in report.findings if finding.kind == "unsupported"]
    return _with(Outcome("SKIP", incomplete=True), unmodelled)


def _seek(fault: ExpectedFault, program: Path, report: Report) -> Outcome:
    if any(f.kind in fault.kinds and _is_placed(fault, program, f.locations) for f in report.findings):
        return Outcome("OK")
    if report.verdict == "incomplete":
        return _incomplete(report)
    lines = f" at line {' or '.join(map(str, fault.lines))}" if fault.lines else ""
    wanted = " or ".join(fault.kinds) + lines + (f" in {fault.file}" if fault.file else "")
    found = "only these were found:" if report.findings else "nothing was found"
    return _with(Outcome("FAIL", "check"), report.findings, before=[f"expected {wanted}, but {found}"])


def _is_placed(fault: ExpectedFault, program: Path, locations: Sequence[Location]) -> bool:
    in_file = [at for at in locations if not fault.file or Path(at.file) == program / fault.file]
    if fault.lines:
        return any(at.line in fault.lines for at in in_file)
    return bool(in_file) or not fault.file


def _is_refusal(error: InputError, fault: ExpectedFault, program: Path) -> bool:
    """Whether the program was refused as the case expects. Without lines, any mistake in the case would pass."""
    at = error.location
    if at is None or not fault.lines or "invalid" not in fault.kinds:
        return False
    return Path(at.file).is_relative_to(program) and _is_placed(fault, program, [at])
