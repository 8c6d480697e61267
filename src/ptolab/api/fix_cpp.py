"""`ptolab fix` for C++. It adds lines only before a statement that starts its line."""

from __future__ import annotations

import re
from collections.abc import Sequence

from ptolab.api.fix_lines import LineDraft, text_of, with_statements
from ptolab.cpp.sources import without_comments
from ptolab.diagnostics import Location
from ptolab.findings import Finding
from ptolab.findings.fixes import AddBarrier, AddFlag
from ptolab.passes.sync.splice import SourceLine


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


def with_sync(draft: LineDraft, finding: Finding, file: str) -> list[SourceLine] | None:
    """If the op is in a header or in an unbraced branch, the sync goes before the nearest call that leads to it."""
    at, statements = _statements(finding)
    code = without_comments(text_of(draft.lines)).split("\n")
    places = [place for place in ([at, *at.origins()] if at else []) if place.file == file]
    line = next((place.line for place in places if _starts_statement(code, place.line)), None)
    return None if line is None else with_statements(draft.lines, line, statements)
