"""The lines of a file to be repaired, and the outcome of the repair."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ptolab.diagnostics import InputError, Source
from ptolab.files import replacing
from ptolab.limits import Limits
from ptolab.passes.sync.splice import SourceLine, unified_diff
from ptolab.report import Report


@dataclass(frozen=True)
class FixResult:
    data: bytes  # the file with the new lines
    diff: bytes  # unified; empty if nothing is added
    added: int  # lines
    before: Report
    after: Report  # its findings are those that are left, at their lines in `data`
    remarks: tuple[str, ...]  # why they are left, and what else the author should know

    def to_json(self) -> dict[str, Any]:
        facts = {"added": self.added, "diff": self.diff.decode(errors="replace"), "remarks": list(self.remarks)}
        return self.after.to_json() | facts | {"before": self.before.to_json()}


def source_lines(path: Path, limits: Limits) -> list[SourceLine]:
    if path.exists() and not path.is_file():
        raise InputError(f"{path}: fix takes one file, and not a folder or a stream")
    Source.read(path, limits.file_bytes)  # refuses what cannot be read, or is too large
    return [SourceLine(data, number) for number, data in enumerate(path.read_bytes().splitlines(keepends=True), 1)]


def _bytes_of(lines: Sequence[SourceLine]) -> bytes:
    return b"".join(line.data for line in lines)


def text_of(lines: Sequence[SourceLine]) -> str:
    """What `Source.read` would make of a file with these lines."""
    return re.sub(r"\r\n?", "\n", _bytes_of(lines).decode("utf-8-sig", errors="replace"))


def fix_result(
    path: Path, write: bool, lines: list[SourceLine], before: Report, after: Report, remarks: tuple[str, ...]
) -> FixResult:
    data, added = _bytes_of(lines), sum(line.added for line in lines)
    if write and added:
        with replacing(path) as file:
            file.write(data)
    return FixResult(data, unified_diff(os.fsencode(path), lines), added, before, after, remarks)
