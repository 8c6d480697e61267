"""The findings that a project has accepted, by keys that survive edits elsewhere in a file."""

from __future__ import annotations

import ast
import json
import linecache
import os
import re
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

from ptolab.diagnostics import InputError, Location, Source
from ptolab.files import replacing
from ptolab.findings import Finding
from ptolab.scripts.python_lines import python_line, python_tree

FORMAT_VERSION = 1
FindingKey = tuple[str, ...]  # what was found, and then each place


def key_of(finding: Finding, root: Path) -> FindingKey:
    """It holds no line number, and nothing that depends on the schedule. Python files are named from `root`."""
    places = finding.problem.places if finding.problem and finding.problem.places else finding.locations
    what = f"{finding.severity}[{finding.kind}] {finding.code}"
    buffers = {_without_numbers(access.buffer) for access in finding.accesses if access.space == "gm"}
    if buffers:
        what += f" on {', '.join(sorted(buffers))}"
    return what, *(sorted(_place(place, root) for place in places) or [_without_numbers(finding.message)])


def _without_numbers(text: str) -> str:
    return re.sub(r"\d+", "N", text)


def _place(place: Location, root: Path) -> str:
    source = python_line(place.origin)
    if source is None:  # generated code lies in a new folder each time, and its names are numbered anew
        text = re.sub(r"(?<=[A-Za-z_%])\d+", "N", " ".join(place.text.split()))
        return f"{Path(place.file).name}: {text}"
    op = re.search(r"\bpto\.([\w.]+)", place.text)
    function, first = _function_at(source.file, source.line)
    text = " ".join(source.text.split())
    above = linecache.getlines(source.file)[first - 1 : source.line - 1]
    repeats = sum(" ".join(line.split()) == text for line in above)
    file = Path(os.path.relpath(source.file, root)).as_posix()
    place_name = f"{file}::{function}: {text}" + (f" (repeat {repeats})" if repeats else "")
    return f"{place_name} -> {op[1]}" if op else place_name


@lru_cache(maxsize=64)
def _definitions(file: str) -> list[tuple[int, int, str]]:
    nodes = (node for node in ast.walk(python_tree(file)) if isinstance(node, ast.FunctionDef | ast.ClassDef))
    return sorted((node.lineno, node.end_lineno or node.lineno, node.name) for node in nodes)


def _function_at(file: str, line: int) -> tuple[str, int]:
    """The dotted name of the innermost definition around a line, and where that starts."""
    around = [(first, name) for first, last, name in _definitions(file) if first <= line <= last]
    return ".".join(name for _, name in around), around[-1][0] if around else 1


def read_baseline(path: Path) -> set[FindingKey]:
    source = Source.read(path)
    try:
        content = json.loads(source.text)
    except json.JSONDecodeError as error:
        raise InputError(f"this is not a baseline: {error.msg}", source.locate(error.pos)) from None
    except (RecursionError, ValueError):
        content = None
    match content:
        case {"ptolab_baseline": version} if version != FORMAT_VERSION:
            raise InputError(f"{path} has format version {version!r}, but this ptolab reads version {FORMAT_VERSION}")
        case {"ptolab_baseline": _, "findings": list(keys)} if all(map(_is_key, keys)):
            return set(map(tuple, keys))
    raise InputError(f"{path} is not a baseline that ptolab wrote")


def _is_key(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(part, str) for part in value)


def write_baseline(path: Path, keys: Iterable[FindingKey]) -> None:
    content = {"ptolab_baseline": FORMAT_VERSION, "findings": sorted(keys)}
    with replacing(path) as file:
        file.write(json.dumps(content, indent=1).encode() + b"\n")
