"""Repairs source code by trial: it adds the lines that a finding suggests, and keeps those that help."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import ClassVar, NamedTuple, Protocol

from ptolab.api.fix.result import FixResult, fix_result, source_lines, text_of
from ptolab.diagnostics import Location, Source
from ptolab.findings import Finding
from ptolab.findings.fixes import AddBarrier, AddFlag
from ptolab.findings.races import NoPipeSync
from ptolab.limits import Limits
from ptolab.passes.sync.splice import SourceLine
from ptolab.report import Report
from ptolab.report.wording import LANGUAGES, worded

_MAX_FAILURES = 40  # trials that do not help; each costs a compilation and a check
Sync = AddFlag | AddBarrier


class SourceSyntax(Protocol):
    """What a language allows in one text."""

    remark: ClassVar[str]  # says what cannot be repaired

    def __init__(self, text: str) -> None: ...

    def start(self, line: int) -> int | None:
        """The line before which sync can go, to precede an op or a call on this line."""

    def statements(self, sync: Sync) -> tuple[str, ...]:
        """A set and its wait go side by side, which is right on every path and for every caller of a helper."""


class _Edit(NamedTuple):
    line: int  # the statements go before it
    statements: tuple[str, ...]
    since: int | None  # the line of the op to wait for, if that plainly stands above


class _Draft(NamedTuple):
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

    def edits(self, file: str, syntax: SourceSyntax) -> Iterator[_Edit]:
        """Sync goes before the op that must wait or, if it cannot, before the nearest call that leads to the op."""

        def lines_of(at: Location | None) -> list[int]:
            return [place.line for place in (at, *at.origins()) if _is_in(place, file)] if at else []

        for finding in self.findings():
            if isinstance(sync := finding.fix, Sync):
                later = lines_of(sync.wait_before if isinstance(sync, AddFlag) else sync.before)
                if line := next(filter(None, map(syntax.start, later)), None):
                    earlier = lines_of(finding.locations[1]) if finding.locations[1:] else []
                    is_plain = len(earlier) == len(later) == 1 and earlier[0] < line
                    yield _Edit(line, syntax.statements(sync), earlier[0] if is_plain else None)

    def key_of(self, edit: _Edit) -> tuple[int, tuple[str, ...]]:
        """It stays the same as lines are added."""
        return self.lines[edit.line - 1].number, edit.statements


def _is_in(at: Location, file: str) -> bool:
    return os.path.abspath(at.file) == os.path.abspath(file)


def _batch(edits: Sequence[_Edit]) -> list[_Edit]:
    """The first edit, or the fewest like it that order all their races. Each trial is dear, so it should mend many."""
    if edits[0].since is None:
        return [edits[0]]
    batch: list[_Edit] = []
    for edit in sorted(edits, key=lambda edit: edit.line):
        is_alike = edit.statements == edits[0].statements
        if is_alike and edit.since is not None and not (batch and edit.since < batch[-1].line):
            batch.append(edit)
    return batch


def _applied(lines: Sequence[SourceLine], edits: Sequence[_Edit]) -> list[SourceLine]:
    """New lines take the indentation and the ending of the line below them."""
    edited = list(lines)
    for line, statements, _ in reversed(edits):
        data = lines[line - 1].data
        indent, ending = data[: len(data) - len(data.lstrip(b" \t"))], data[len(data.rstrip(b"\r\n")) :] or b"\n"
        edited[line - 1 : line - 1] = [SourceLine(indent + statement.encode() + ending) for statement in statements]
    return edited


def fix_by_trial(
    path: Path, write: bool, limits: Limits, syntax: type[SourceSyntax], check: Callable[[Source], Report]
) -> FixResult:
    """Edits stay only if the check then finds less, and nothing new. A batch that fails is tried again by halves."""
    file = str(path)

    def checked(lines: list[SourceLine]) -> _Draft:
        return _Draft(lines, check(Source(file, text_of(lines))))

    draft = original = checked(source_lines(path, limits))
    failed: dict[object, _Draft] = {}  # on which draft each edit last failed
    failures = 0
    while failures < _MAX_FAILURES:
        edits = list(draft.edits(file, syntax(text_of(draft.lines))))
        fresh = [edit for edit in edits if draft.key_of(edit) not in failed]
        untried = fresh or [edit for edit in edits if failed[draft.key_of(edit)] is not draft]
        if not untried:
            break
        batch, faults = _batch(untried), draft.faults(file)
        while batch:
            trial = checked(_applied(draft.lines, batch))
            if trial.faults(file) < faults:
                draft = trial
                break
            if len(batch) == 1:
                failed[draft.key_of(batch[0])] = draft
            batch, failures = batch[: len(batch) // 2], failures + 1
    remarks = (syntax.remark,) if draft.report.verdict == "error" else ()
    return fix_result(path, write, draft.lines, original.report, draft.report, remarks)
