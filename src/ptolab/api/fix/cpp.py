"""`ptolab fix` for C++. It adds lines only before a statement that starts its line."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from pathlib import Path

from ptolab.api.fix.by_trial import LineDraft, fix_by_trial, with_statements
from ptolab.api.fix.result import FixResult, text_of
from ptolab.cpp.sources import without_comments
from ptolab.diagnostics import Location, Source
from ptolab.findings.fixes import AddBarrier, AddFlag
from ptolab.limits import Limits
from ptolab.passes.sync.splice import SourceLine
from ptolab.report import Report

_LEFT = (
    "in C++, only races between the pipes of one core are repaired, and only before a statement of this file that "
    "starts its line; follow the help of each finding that is left"
)


def fix_cpp(path: Path, write: bool, limits: Limits, check: Callable[[Source], Report]) -> FixResult:
    return fix_by_trial(path, write, limits, check, _with_sync, _LEFT)


def _statements(sync: AddFlag | AddBarrier) -> list[str]:
    if isinstance(sync, AddBarrier):
        return [f"pipe_barrier({sync.pipe.spelling});"]
    operands = f"{sync.source.spelling}, {sync.dest.spelling}, EVENT_ID{sync.id}"
    return [f"set_flag({operands});", f"wait_flag({operands});"]


def _starts_statement(code: Sequence[str], line: int) -> bool:
    """False in the body of an `if` or a loop with no braces, inside a statement, and inside a macro's definition."""
    before = next((text.strip() for text in reversed(code[: line - 1]) if text.strip()[:1] not in ("", "#")), "")
    continues = re.match(r"\s*(else|case|default|if|for|while|do|\})\b|\s*\}", code[line - 1])
    return before.endswith((";", "{", "}")) and not continues


def _with_sync(draft: LineDraft, sync: AddFlag | AddBarrier, places: list[Location]) -> list[SourceLine] | None:
    code = without_comments(text_of(draft.lines)).split("\n")
    line = next((place.line for place in places if _starts_statement(code, place.line)), None)
    return None if line is None else with_statements(draft.lines, line, _statements(sync))
