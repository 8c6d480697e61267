"""`ptolab fix` for a Python file."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from pathlib import Path

from ptolab.api.fix import Fix, fix_result, source_lines
from ptolab.api.fix_lines import LineDraft, fixed_by_lines, is_in, text_of, with_statements
from ptolab.diagnostics import Location, Source
from ptolab.findings import Finding
from ptolab.findings.fixes import AddBarrier, AddFlag
from ptolab.passes.sync.splice import SourceLine
from ptolab.report import Report

_SIMPLE = ast.Expr, ast.Assign, ast.AugAssign, ast.AnnAssign, ast.Return
_LEFT = (
    "in Python, only races between the pipes of one core are repaired, and only between two statements of this file; "
    "follow the help of each finding that is left"
)


def fix_python(path: Path, write: bool, check: Callable[[Source], Report]) -> Fix:
    first, best = fixed_by_lines(str(path), source_lines(path), check, _with_sync)
    remarks = (_LEFT,) if best.report.verdict == "error" else ()
    return fix_result(path, write, best.lines, first.report, best.report, remarks)


def _calls(finding: Finding) -> tuple[Location | None, Sequence[str]]:
    """A set and its wait stand side by side, which is right on every path and for every caller of a helper."""
    match fix := finding.fix:
        case AddFlag():
            operands = f'"{fix.source.name}", "{fix.dest.name}", event_id={fix.id}'
            return fix.wait_before, [f"set_flag({operands})", f"wait_flag({operands})"]
        case AddBarrier():
            return fix.before, [f'pipe_barrier("{fix.pipe.name}")']
    return None, []


def _name_of_pto(tree: ast.Module) -> str | None:
    for node in tree.body:
        if isinstance(node, ast.ImportFrom | ast.Import):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for alias in node.names:
                if prefix + alias.name == "ptolab.pto":
                    return alias.asname or alias.name
    return None


def _with_sync(draft: LineDraft, finding: Finding, file: str) -> list[SourceLine] | None:
    """If the op is in another file, or its statement shares a line, the sync goes before the call that leads to it."""
    at, calls = _calls(finding)
    text = text_of(draft.lines)
    tree, lines = ast.parse(text), text.split("\n")
    statements = [node for node in ast.walk(tree) if isinstance(node, ast.stmt)]
    module = _name_of_pto(tree)
    for place in [at, *at.origins()] if at and module else []:
        around = [node for node in statements if node.lineno <= place.line <= (node.end_lineno or 0)]
        own = around[-1] if around and is_in(place, file) else None
        if isinstance(own, _SIMPLE) and not lines[own.lineno - 1][: own.col_offset].strip():
            return with_statements(draft.lines, own.lineno, [f"{module}.{call}" for call in calls])
    return None
