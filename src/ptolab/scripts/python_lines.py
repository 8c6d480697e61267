"""Shows a finding at the Python lines that its IR was generated from."""

from __future__ import annotations

import ast
import linecache
from dataclasses import replace
from functools import lru_cache

from ptolab.diagnostics import Location
from ptolab.findings import Finding


@lru_cache(maxsize=64)
def python_tree(file: str) -> ast.Module:
    """It is empty if the file is not valid Python."""
    try:
        return ast.parse("".join(linecache.getlines(file)))
    except (SyntaxError, ValueError):
        return ast.parse("")


def python_line(origin: Location | None) -> Location | None:
    """The place with its text, if it is in a Python file that can be read."""
    if origin is None or not origin.file.endswith(".py"):
        return None
    text = linecache.getline(origin.file, origin.line).rstrip("\n")
    if not text.strip():
        return None
    indent = len(text) - len(text.lstrip())
    column = origin.column if indent < origin.column <= len(text) else indent + 1
    return replace(origin, column=column, text=text)


def python_first(finding: Finding) -> Finding:
    """The generated lines go into a note, since `why` and `help` may name them."""
    shown: list[Location] = []
    generated: dict[str, list[str]] = {}
    for location in finding.locations:
        if source := python_line(location.origin):
            shown.append(source.labelled(location.label, location.moment))
            generated.setdefault(location.file, []).append(str(location.line))
        else:
            shown.append(location)
    notes = [f"generated as {file}:{', '.join(dict.fromkeys(lines))}" for file, lines in generated.items()]
    return replace(finding, locations=tuple(shown), notes=(*finding.notes, *notes))
