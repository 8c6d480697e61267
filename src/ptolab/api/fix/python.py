"""`ptolab fix` for a Python file."""

from __future__ import annotations

import ast
from collections.abc import Callable
from pathlib import Path

from ptolab.api.fix.by_trial import LineDraft, fix_by_trial, with_statements
from ptolab.api.fix.result import FixResult, text_of
from ptolab.diagnostics import Location, Source
from ptolab.findings.fixes import AddBarrier, AddFlag
from ptolab.limits import Limits
from ptolab.passes.sync.splice import SourceLine
from ptolab.report import Report

_SIMPLE = ast.Expr, ast.Assign, ast.AugAssign, ast.AnnAssign, ast.Return
_LEFT = (
    "in Python, only races between the pipes of one core are repaired, and only between two statements of this file; "
    "follow the help of each finding that is left"
)


def fix_python(path: Path, write: bool, limits: Limits, check: Callable[[Source], Report]) -> FixResult:
    return fix_by_trial(path, write, limits, check, _with_sync, _LEFT)


def _calls(sync: AddFlag | AddBarrier) -> list[str]:
    if isinstance(sync, AddBarrier):
        return [f'pipe_barrier("{sync.pipe.name}")']
    operands = f'"{sync.source.name}", "{sync.dest.name}", event_id={sync.id}'
    return [f"set_flag({operands})", f"wait_flag({operands})"]


def _name_of_pto(tree: ast.Module) -> str | None:
    for node in tree.body:
        if isinstance(node, ast.ImportFrom | ast.Import):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for alias in node.names:
                if prefix + alias.name == "ptolab.pto":
                    return alias.asname or alias.name
    return None


def _with_sync(draft: LineDraft, sync: AddFlag | AddBarrier, places: list[Location]) -> list[SourceLine] | None:
    """The sync goes before a simple statement that starts its line."""
    text = text_of(draft.lines)
    tree, lines = ast.parse(text), text.split("\n")
    statements = [node for node in ast.walk(tree) if isinstance(node, ast.stmt)]
    module = _name_of_pto(tree)
    if module is None:
        return None
    for place in places:
        around = [node for node in statements if node.lineno <= place.line <= (node.end_lineno or 0)]
        own = around[-1] if around else None
        if isinstance(own, _SIMPLE) and not lines[own.lineno - 1][: own.col_offset].strip():
            return with_statements(draft.lines, own.lineno, [f"{module}.{call}" for call in _calls(sync)])
    return None
