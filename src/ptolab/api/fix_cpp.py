"""`ptolab fix` for C++. It adds lines only before a statement that starts its line, and keeps those that help."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ptolab.cpp.sources import without_comments
from ptolab.diagnostics import Location, Source
from ptolab.findings import Finding
from ptolab.findings.fixes import AddBarrier, AddFlag
from ptolab.passes.sync.splice import SourceLine
from ptolab.report import Report

_ROUNDS = 40  # each costs a run of clang and a check


class CppDraft(NamedTuple):
    lines: list[SourceLine]
    report: Report

    def faults(self, file: str) -> set[tuple[object, ...]]:
        """Each finding, by what it is and by its lines in the original text."""

        def place(at: Location) -> tuple[str, int]:
            return at.file, self.lines[at.line - 1].number if at.file == file else at.line

        findings = (finding for finding in self.report.findings if finding.severity != "note")
        return {(finding.code, *sorted(map(place, finding.locations[:2]))) for finding in findings}


def _statements(finding: Finding) -> tuple[Location | None, Sequence[str]]:
    """A set and its wait stand side by side, which is right on every path and in every copy of an inlined line."""
    match fix := finding.fix:
        case AddFlag():
            operands = f"{fix.source.spelling}, {fix.dest.spelling}, EVENT_ID{fix.id}"
            return fix.wait_before, [f"set_flag({operands});", f"wait_flag({operands});"]
        case AddBarrier():
            return fix.before, [f"pipe_barrier({fix.pipe.spelling});"]
    return None, []


def _starts_statement(code: Sequence[str], line: int) -> bool:
    """False in the body of an `if` or a loop with no braces, inside a statement, and inside a macro's definition."""
    before = next((text.strip() for text in reversed(code[: line - 1]) if text.strip()[:1] not in ("", "#")), "")
    continues = re.match(r"\s*(else|case|default|if|for|while|do|\})\b|\s*\}", code[line - 1])
    return before.endswith((";", "{", "}")) and not continues


def _text(lines: Sequence[SourceLine]) -> str:
    return re.sub(r"\r\n?", "\n", b"".join(line.data for line in lines).decode("utf-8-sig", errors="replace"))


def _with_sync(draft: CppDraft, finding: Finding, file: str) -> list[SourceLine] | None:
    """If the op is in a header or in an unbraced branch, the sync goes before the nearest call that leads to it."""
    at, statements = _statements(finding)
    code = without_comments(_text(draft.lines)).split("\n")
    places = [place for place in ([at, *at.origins()] if at else []) if place.file == file]
    line = next((place.line for place in places if _starts_statement(code, place.line)), None)
    if line is None:
        return None
    data = draft.lines[line - 1].data
    indent, ending = data[: len(data) - len(data.lstrip(b" \t"))], data[len(data.rstrip(b"\r\n")) :] or b"\n"
    added = [SourceLine(indent + statement.encode() + ending, 0) for statement in statements]
    return [*draft.lines[: line - 1], *added, *draft.lines[line - 1 :]]


def fixed_cpp(file: str, lines: list[SourceLine], check: Callable[[Source], Report]) -> tuple[CppDraft, CppDraft]:
    """The original and the best draft. An edit stays only if the check then finds less, and nothing new."""

    def checked(lines: list[SourceLine]) -> CppDraft:
        return CppDraft(lines, check(Source(file, _text(lines))))

    draft = original = checked(lines)
    tried: set[bytes] = set()
    for _ in range(_ROUNDS):
        edits = filter(None, (_with_sync(draft, finding, file) for finding in draft.report.findings))
        edit = next((edit for edit in edits if b"".join(line.data for line in edit) not in tried), None)
        if edit is None:
            break
        tried.add(b"".join(line.data for line in edit))
        trial = checked(edit)
        if trial.faults(file) < draft.faults(file):
            draft = trial
    return original, draft
