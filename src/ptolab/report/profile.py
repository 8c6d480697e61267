"""An estimate's profile as tables, for the terminal and the page, and as JSON."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from pathlib import PurePath
from typing import Any, NamedTuple

from ptolab.diagnostics import Location
from ptolab.report.as_json import location_to_json
from ptolab.report.text import harmless
from ptolab.report.wording.bounds import advice
from ptolab.timeline import Timeline
from ptolab.timeline.profile import TimeShare
from ptolab.timeline.throughput import Throughput

_ROWS = 10
_BAR = 20
_WIDTH = 110
_ADVISED = 5  # kernels


class Row(NamedTuple):
    cells: tuple[str, ...]
    fraction: float  # for its bar
    location: Location | None = None
    task: int | None = None  # the number of the task that it stands for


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


def _row(share: TimeShare, numbers: Sequence[str], fraction: float) -> Row:
    at = share.location
    line = "" if at is None else brief(at) + (f" ({brief(at.origin)})" if at.origin else "")
    return Row((*numbers, f"{share.times:,}", share.pipe, share.what, line), fraction, at)


def _throughput_table(title: str, totals: Sequence[Throughput], timeline: Timeline, per_task: bool) -> Table:
    rows = []
    for total in totals[:_ROWS]:
        share, seconds = total.critical / max(timeline.cycles, 1), max(total.cycles, 1) / timeline.megahertz / 1e6
        moved = total.loaded + total.stored
        cells = (
            f"{share:.1%}",
            f"{total.cycles:,}",
            f"{total.number if per_task else total.tasks:,}",
            f"{total.cores}",
            f"{moved / 1e6:,.3f}",
            f"{moved / seconds / 1e9:,.1f}",
            f"{total.flops / seconds / 1e12:,.3f}",
            f"{total.busiest.kind} {total.busiest.pipe} {total.busiest.share:.0%}",
            total.name,
        )
        rows.append(Row(cells, share, task=total.number))
    columns = "critical", "cycles", "task" if per_task else "tasks", "cores", "GM MB", "GB/s", "TFLOPS"
    return Table(title, (*columns, "busiest pipe", "kernel"), len(columns), rows, len(totals[_ROWS:]))


def bounds(timeline: Timeline) -> list[str]:
    """For the kernels that matter most: what bounds each, and what to try. A run that hung has no bounds."""
    if not timeline.complete:
        return []
    return [advice(total, timeline.target) for total in timeline.kernels[:_ADVISED]]


def tables(timeline: Timeline) -> list[Table]:
    pipes, critical, waits, _ = timeline.profile
    uses = [
        Row((f"{busy / span:.1%}", f"{waiting / span:.1%}", f"{ops:,}", f"{busy:,}", kind, pipe), busy / span)
        for kind, pipe, ops, busy, waiting, span in pipes
        if span
    ]
    whole = max(timeline.cycles, 1)
    path = [_row(op, [f"{op.cycles / whole:.1%}", f"{op.cycles:,}"], op.cycles / whole) for op in critical[:_ROWS]]
    held = [_row(wait, [f"{wait.critical:,}", f"{wait.cycles:,}"], wait.critical / whole) for wait in waits[:_ROWS]]
    by_line = "times", "pipe", "what", "line"
    every = [_throughput_table("Kernels", timeline.kernels, timeline, per_task=False)]
    if len(timeline.tasks) > 1:
        every.append(_throughput_table("Tasks", timeline.tasks, timeline, per_task=True))
    every += [
        Table("Pipe use, while a core has a block", ("busy", "waiting", "ops", "cycles", "core", "pipe"), 4, uses),
        Table("Critical path", ("share", "cycles", *by_line), 3, path, len(critical[_ROWS:])),
        Table("Waits, in idle cycles", ("critical", "all cores", *by_line), 3, held, len(waits[_ROWS:])),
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
    if table.omitted:
        lines.append(f"  and {table.omitted} more")
    return [*lines, ""]


def render(timeline: Timeline) -> str:
    lines = [f"Estimate: {headline(timeline)}. It comes from a model, not from a device.", ""]
    lines += [line for table in tables(timeline) for line in _lines(table)]
    if sentences := bounds(timeline):
        wrapped = (textwrap.wrap(text, _WIDTH, initial_indent="  ", subsequent_indent="    ") for text in sentences)
        lines += ["What bounds each kernel:", *(line for text in wrapped for line in text), ""]
    lines += ["Figures that are guesses:", *(f"  {figure}" for figure in timeline.guesses), ""]
    return "\n".join(harmless(line).replace("\n", " ") for line in lines)


def _share_to_json(share: TimeShare) -> dict[str, Any]:
    return share._asdict() | {"location": share.location and location_to_json(share.location)}


def _throughput_to_json(total: Throughput, timeline: Timeline) -> dict[str, Any]:
    return total._asdict() | {
        "location": total.location and location_to_json(total.location),
        "busiest": total.busiest._asdict(),
        "bound": total.bound.name.lower(),
        "advice": advice(total, timeline.target),
    }


def to_json(timeline: Timeline, tables: bool) -> dict[str, Any]:
    facts: dict[str, Any] = {
        "cycles": timeline.cycles,
        "microseconds": timeline.microseconds,
        "complete": timeline.complete,
        "guesses": [str(figure) for figure in timeline.guesses],
    }
    if tables:
        facts["kernels"] = [_throughput_to_json(total, timeline) for total in timeline.kernels]
        facts["tasks"] = [_throughput_to_json(total, timeline) for total in timeline.tasks]
        facts["pipes"] = [use._asdict() for use in timeline.profile.pipes]
        facts["critical_path"] = [_share_to_json(share) for share in timeline.profile.critical]
        facts["waits"] = [_share_to_json(share) for share in timeline.profile.waits]
    return facts
