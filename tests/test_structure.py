"""Limits that keep the source easy to find one's way in."""

import ast
import re
from collections import defaultdict
from pathlib import Path

import ptolab

SOURCE = Path(ptolab.__file__).parent
TREES = {path.relative_to(SOURCE): ast.parse(path.read_text(encoding="utf-8")) for path in SOURCE.rglob("*.py")}


def test_few_class_names_have_two_meanings():
    homes = defaultdict(list)
    for path, tree in TREES.items():
        for node in tree.body:
            if isinstance(node, ast.ClassDef) and not node.name.startswith("_"):
                homes[node.name].append(str(path))
    repeated = {name: paths for name, paths in homes.items() if len(paths) > 1}
    assert len(repeated) <= 10, repeated


def test_ops_are_named_only_where_they_are_defined_or_written():
    """Elsewhere, code asks the op's row."""
    from ptolab.ops import OPS

    families = {name[: match.end()] for name in OPS for match in re.finditer(r"[._]|$", name)} - {"pto."}
    named = [
        f"{path}:{node.lineno}: {node.value}"
        for path, tree in TREES.items()
        if path.parts[0] not in ("ops", "ir", "lower", "dsl", "cpp")
        for node in ast.walk(tree)
        if isinstance(node, ast.Constant) and node.value in families and node.value.startswith("pto.")
    ]
    assert len(named) <= 20, "\n".join(named)
