"""Where and how `ptolab fix` writes sync in a Python file."""

from __future__ import annotations

import ast
from typing import ClassVar

from ptolab.api.fix.by_trial import Sync
from ptolab.findings.fixes import AddBarrier

_SIMPLE = ast.Expr, ast.Assign, ast.AugAssign, ast.AnnAssign, ast.Return


class PythonSyntax:
    remark: ClassVar[str] = (
        "in Python, only races between the pipes of one core are repaired, and only between two statements of this "
        "file; follow the help of each finding that is left"
    )

    def __init__(self, text: str) -> None:
        tree, lines = ast.parse(text), text.split("\n")
        self._module = _name_of_pto(tree)
        self._starts: dict[int, int] = {}  # for each line of a simple statement that starts its line, the first
        for node in ast.walk(tree) if self._module else ():
            if isinstance(node, _SIMPLE) and not lines[node.lineno - 1][: node.col_offset].strip():
                self._starts |= dict.fromkeys(range(node.lineno, (node.end_lineno or 0) + 1), node.lineno)

    def start(self, line: int) -> int | None:
        return self._starts.get(line)

    def statements(self, sync: Sync) -> tuple[str, ...]:
        if isinstance(sync, AddBarrier):
            return (f'{self._module}.pipe_barrier("{sync.pipe.name}")',)
        operands = f'"{sync.source.name}", "{sync.dest.name}", event_id={sync.id}'
        return f"{self._module}.set_flag({operands})", f"{self._module}.wait_flag({operands})"


def _name_of_pto(tree: ast.Module) -> str | None:
    for node in tree.body:
        if isinstance(node, ast.ImportFrom | ast.Import):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for alias in node.names:
                if prefix + alias.name == "ptolab.pto":
                    return alias.asname or alias.name
    return None
