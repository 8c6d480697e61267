"""Which of the cases run."""

from __future__ import annotations

import csv
import hashlib
import io
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from ptolab.diagnostics import InputError, Source
from ptolab.host import cache_folder
from ptolab.suite.results import STATUSES, Result
from ptolab.suite.writers import cell

Cases = Mapping[str, Path]


def matching(cases: Cases, wanted: Sequence[str], unwanted: Sequence[str]) -> Cases:
    keep, drop = ([_pattern(text) for text in texts] for texts in (wanted, unwanted))
    chosen = {
        name: folder
        for name, folder in cases.items()
        if (not keep or any(p.search(name) for p in keep)) and not any(p.search(name) for p in drop)
    }
    if not chosen:
        raise InputError(f"the patterns leave none of the {len(cases)} cases")
    return chosen


def _pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except (re.error, OverflowError) as error:
        raise InputError(f"'{text}' is not a regular expression: {error}") from None


def failed_in(cases: Cases, table: Path) -> Cases:
    """Those that a table of results lists as failed."""
    rows = csv.DictReader(io.StringIO(Source.read(table).text), dialect="excel-tab", restval="")
    failed = set()
    known = {cell(name) for name in cases}
    try:
        if not {"name", "status"} <= set(rows.fieldnames or ()):
            raise InputError(f"{table}:1:1: not a table from --tsv: it lacks the columns name and status")
        for row in rows:
            name, status = row["name"], row["status"].strip().upper()
            if status not in STATUSES and (status or name.strip()):
                raise InputError(f"{table}:{rows.line_num}:1: the status '{status}' is not OK, FAIL or SKIP")
            if status == "FAIL":
                if name not in known:
                    raise InputError(f"{table}:{rows.line_num}:1: there is no case '{name}'; give the same folders")
                failed.add(name)
    except csv.Error as error:
        raise InputError(f"{table}:{rows.line_num}:1: {error}") from None
    return {name: folder for name, folder in cases.items() if cell(name) in failed}


def _mark(folder: Path) -> Path:
    """The file that exists while a case's latest result is a failure. With one for each, runs at once cannot clash."""
    return cache_folder() / "failed" / hashlib.sha256(os.fsencode(os.path.realpath(folder))).hexdigest()


def failed_last(cases: Cases) -> Cases:
    chosen = {name: folder for name, folder in cases.items() if os.path.exists(_mark(folder))}
    if not chosen:  # on a fresh machine, an empty run that passed would hide every failure
        raise InputError("none of these cases failed when it last ran on this machine")
    return chosen


def remember(results: Iterable[Result]) -> None:
    for _, folder, outcome in results:
        mark = _mark(folder)
        with suppress(OSError):  # a read-only home must not fail a suite
            if outcome.status == "FAIL":
                mark.parent.mkdir(parents=True, exist_ok=True)
                mark.touch()
            elif not outcome.incomplete:
                mark.unlink()
