"""Repairs source code by trial: it adds the lines that a finding suggests, and keeps those that help."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from ptolab.api.fix.result import FixResult, bytes_of, fix_result, source_lines, text_of
from ptolab.diagnostics import Location, Source
from ptolab.findings import Finding
from ptolab.findings.fixes import AddBarrier, AddFlag
from ptolab.findings.races import NoPipeSync
from ptolab.limits import Limits
from ptolab.passes.sync.splice import SourceLine
from ptolab.report import Report
from ptolab.report.wording import LANGUAGES, worded

_ROUNDS = 40  # each costs a compilation and a check


class LineDraft(NamedTuple):
    lines: list[SourceLine]
    report: Report

    def findings(self) -> Iterator[Finding]:
        """A function with no sync at all has one finding, which stands for all of its races."""
        for finding in self.report.findings:
            if isinstance(finding.problem, NoPipeSync):
                yield from (worded(race, LANGUAGES["ir"]) for race in finding.problem.races)
            else:
                yield finding

    def faults(self, file: str) -> set[tuple[object, ...]]:
        """Each finding, by what it is and by its places in the original text."""

        def places(location: Location) -> tuple[tuple[str, int], ...]:
            chain = location, *location.origins()
            return tuple((at.file, self.lines[at.line - 1].number if _is_in(at, file) else at.line) for at in chain)

        findings = (finding for finding in self.findings() if finding.severity != "note")
        return {(finding.code, *sorted(map(places, finding.locations[:2]))) for finding in findings}


def _is_in(at: Location, file: str) -> bool:
    return os.path.abspath(at.file) == os.path.abspath(file)


def with_statements(lines: Sequence[SourceLine], line: int, statements: Sequence[str]) -> list[SourceLine]:
    """They go before the line with this number, and take its indentation and its ending."""
    data = lines[line - 1].data
    indent, ending = data[: len(data) - len(data.lstrip(b" \t"))], data[len(data.rstrip(b"\r\n")) :] or b"\n"
    added = [SourceLine(indent + statement.encode() + ending) for statement in statements]
    return [*lines[: line - 1], *added, *lines[line - 1 :]]


def fix_by_trial(
    path: Path,
    write: bool,
    limits: Limits,
    check: Callable[[Source], Report],
    with_sync: Callable[[LineDraft, AddFlag | AddBarrier, list[Location]], list[SourceLine] | None],
    remark: str,
) -> FixResult:
    """An edit stays only if the check then finds less, and nothing new. The remark is made if an error is left.

    `with_sync` writes the sync before the first of the places that allows it. These are the op that must wait and then
    the calls that lead to it, as far as they are in this file. A set and its wait go side by side, which is right on
    every path and for every caller of a helper.
    """
    file = str(path)

    def checked(lines: list[SourceLine]) -> LineDraft:
        return LineDraft(lines, check(Source(file, text_of(lines))))

    def edits(draft: LineDraft) -> Iterator[list[SourceLine]]:
        for finding in draft.findings():
            if isinstance(sync := finding.fix, AddFlag | AddBarrier):
                at = sync.wait_before if isinstance(sync, AddFlag) else sync.before
                places = [place for place in (at, *at.origins()) if _is_in(place, file)] if at else []
                if edit := with_sync(draft, sync, places):
                    yield edit

    draft = original = checked(source_lines(path, limits))
    tried: set[bytes] = set()
    for _ in range(_ROUNDS):
        edit = next((edit for edit in edits(draft) if bytes_of(edit) not in tried), None)
        if edit is None:
            break
        tried.add(bytes_of(edit))
        trial = checked(edit)
        if trial.faults(file) < draft.faults(file):
            draft = trial
    remarks = (remark,) if draft.report.verdict == "error" else ()
    return fix_result(path, write, draft.lines, original.report, draft.report, remarks)
