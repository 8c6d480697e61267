"""An estimate's profile as tables, for the terminal and the page, and as JSON."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import PurePath
from typing import Any, NamedTuple

from ptolab.diagnostics import Location
from ptolab.report.outcome import location_to_json
from ptolab.timeline import Timeline
from ptolab.timeline.profile import Share

_ROWS = 10
_BAR = 20


class Row(NamedTuple):
    cells: tuple[str, ...]
    fraction: float  # for its bar
    location: Location | None = None


class Table(NamedTuple):
    """The first `numbers` columns hold numbers."""

    title: str
    columns: tuple[str, ...]
    numbers: int
    rows: list[Row]
    omitted: int = 0


def headline(timeline: Timeline) -> str:
    until = "" if timeline.complete else ", until the run stopped"
    return f"{timeline.cycles:,} cycles, {timeline.microseconds:,.2f} us on {timeline.target.name}{until}"


def brief(location: Location) -> str:
    return f"{PurePath(location.file).name}:{location.line}"


def _shares(title: str, shares: Sequence[Share], whole: int) -> Table:
    rows = []
    for what, pipe, at, cycles, times in shares[:_ROWS]:
        line = "" if at is None else brief(at) + (f" ({brief(at.origin)})" if at.origin else "")
        rows.append(Row((f"{cycles / whole:.1%}", f"{cycles:,}", f"{times:,}", pipe, what, line), cycles / whole, at))
    return Table(title, ("share", "cycles", "times", "pipe", "what", "line"), 3, rows, len(shares[_ROWS:]))


def tables(timeline: Timeline) -> list[Table]:
    pipes, critical, waits, _ = timeline.profile
    uses = [
        Row((f"{busy / span:.1%}", f"{waiting / span:.1%}", f"{ops:,}", f"{busy:,}", kind, pipe), busy / span)
        for kind, pipe, ops, busy, waiting, span in pipes
        if span
    ]
    columns = ("busy", "waiting", "ops", "cycles", "core", "pipe")
    every = [
        Table("Pipe use, of the time for which cores had a block", columns, 4, uses),
        _shares("Critical path", critical, timeline.cycles),
        _shares("Waits, of the time that pipes were held on all cores", waits, sum(wait.cycles for wait in waits)),
    ]
    return [table for table in every if table.rows]


def _lines(table: Table) -> list[str]:
    cells = [table.columns, *(row.cells for row in table.rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    bars = ["", *("#" * round(row.fraction * _BAR) for row in table.rows)]
    lines = [f"{table.title}:"]
    for bar, row in zip(bars, cells, strict=True):
        aligned = (
            cell.rjust(width) if index < table.numbers else cell.ljust(width)
            for index, (cell, width) in enumerate(zip(row, widths, strict=True))
        )
        lines.append("  ".join(["", *aligned, bar]).rstrip())
    return lines + [f"  and {table.omitted} more"] * bool(table.omitted) + [""]


def render(timeline: Timeline) -> str:
    lines = [f"Estimate: {headline(timeline)}. It comes from published costs, not from a device.", ""]
    lines += [line for table in tables(timeline) for line in _lines(table)]
    lines += ["Figures that are guesses:", *(f"  {figure}" for figure in timeline.guesses), ""]
    # Names from a user's file must not drive the terminal.
    return "\n".join(re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", line) for line in lines)


def _share_to_json(share: Share) -> dict[str, Any]:
    return share._asdict() | {"location": share.location and location_to_json(share.location)}


def to_json(timeline: Timeline, tables: bool) -> dict[str, Any]:
    facts: dict[str, Any] = {
        "cycles": timeline.cycles,
        "microseconds": timeline.microseconds,
        "complete": timeline.complete,
        "guesses": [str(figure) for figure in timeline.guesses],
    }
    if tables:
        facts["pipes"] = [use._asdict() for use in timeline.profile.pipes]
        facts["critical_path"] = [_share_to_json(share) for share in timeline.profile.critical]
        facts["waits"] = [_share_to_json(share) for share in timeline.profile.waits]
    return facts
