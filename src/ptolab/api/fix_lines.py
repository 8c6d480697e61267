"""Repairs source code by trial: it adds the lines that a finding suggests, and keeps those that help."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from ptolab.diagnostics import Location, Source
from ptolab.findings import Finding
from ptolab.findings.races import NoPipeSync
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
            return tuple((at.file, self.lines[at.line - 1].number if is_in(at, file) else at.line) for at in chain)

        findings = (finding for finding in self.findings() if finding.severity != "note")
        return {(finding.code, *sorted(map(places, finding.locations[:2]))) for finding in findings}


def is_in(at: Location, file: str) -> bool:
    return os.path.abspath(at.file) == os.path.abspath(file)


def text_of(lines: Sequence[SourceLine]) -> str:
    return re.sub(r"\r\n?", "\n", b"".join(line.data for line in lines).decode("utf-8-sig", errors="replace"))


def with_statements(lines: Sequence[SourceLine], line: int, statements: Sequence[str]) -> list[SourceLine]:
    """They go before the line with this number, and take its indentation and its ending."""
    data = lines[line - 1].data
    indent, ending = data[: len(data) - len(data.lstrip(b" \t"))], data[len(data.rstrip(b"\r\n")) :] or b"\n"
    added = [SourceLine(indent + statement.encode() + ending, 0) for statement in statements]
    return [*lines[: line - 1], *added, *lines[line - 1 :]]


def fixed_by_lines(
    file: str,
    lines: list[SourceLine],
    check: Callable[[Source], Report],
    with_sync: Callable[[LineDraft, Finding, str], list[SourceLine] | None],
) -> tuple[LineDraft, LineDraft]:
    """The original and the best draft. An edit stays only if the check then finds less, and nothing new."""

    def checked(lines: list[SourceLine]) -> LineDraft:
        return LineDraft(lines, check(Source(file, text_of(lines))))

    draft = original = checked(lines)
    tried: set[bytes] = set()
    for _ in range(_ROUNDS):
        edits = filter(None, (with_sync(draft, finding, file) for finding in draft.findings()))
        edit = next((edit for edit in edits if b"".join(line.data for line in edit) not in tried), None)
        if edit is None:
            break
        tried.add(b"".join(line.data for line in edit))
        trial = checked(edit)
        if trial.faults(file) < draft.faults(file):
            draft = trial
    return original, draft
