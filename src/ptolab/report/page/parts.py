"""The parts of the page that are plain HTML. Everything that is put into them goes through `escape`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from html import escape

from ptolab.diagnostics import Location, Source
from ptolab.findings import Finding
from ptolab.report import text
from ptolab.report.outcome import RunOutcome
from ptolab.report.profile import Row, Table, brief
from ptolab.report.wording.search import exploration_lines
from ptolab.timeline import Figure

_CONTEXT = 1  # lines shown on each side of one that a finding names
_MAX_LINE = 2000
_NEWLINE = "\n"
_OPEN = 3  # findings that start unfolded


def _where(at: Location) -> str:
    return f' data-file="{escape(at.file)}" data-line="{at.line}"'


def _excerpt(file: str, places: Sequence[tuple[int, Location]], source: Source | None) -> Iterator[str]:
    """Without the source, there are only the lines that the finding itself carries."""
    lines = {at.line: at.text for _, at in places}
    if source:
        around = {line + step for line in lines for step in range(-_CONTEXT, _CONTEXT + 1)}
        lines |= {number: source.lines[number - 1] for number in around if 1 <= number <= len(source.lines)}
    indent = min((len(line) - len(line.lstrip()) for line in lines.values() if line.strip()), default=0)
    yield f'<div class="file">{escape(file)}</div>'
    for number, line in sorted(lines.items()):
        here = [(index, at) for index, at in places if at.line == number]
        styles = "line named" if here else "line"
        if number - 1 not in lines and number > min(lines):
            styles += " gap"
        link, code = _where(here[0][1]) if here else "", escape(line[indent:_MAX_LINE])
        yield f'<div class="{styles}"{link}><i>{number}</i><code>{code}</code></div>'
        for index, at in here:
            origin = f' <span class="quiet">from {escape(brief(at.origin))}</span>' if at.origin else ""
            yield f'<div class="label"><b class="pin">{index + 1}</b>{escape(at.label)}{origin}</div>'


def finding(finding: Finding, number: int, sources: Mapping[str, Source], marked: bool) -> str:
    role = finding.heading
    prose = "".join(
        f"<dt>{heading.rstrip(': ')}</dt><dd>{escape(remark)}</dd>" for heading, remark in text.remarks(finding)
    )
    button = f'<button data-finding="{number}">show on the timeline</button>' if marked else ""
    by_file: dict[str, list[tuple[int, Location]]] = {}
    for index, at in enumerate(finding.locations):
        by_file.setdefault(at.file, []).append((index, at))
    code = "".join(part for file, places in by_file.items() for part in _excerpt(file, places, sources.get(file)))
    return (
        f'<details class="finding {role}"{" open" if number < _OPEN else ""}>'
        f'<summary><span class="kind">{role}[{escape(finding.kind)}]</span> {escape(finding.message)}</summary>'
        f'<div class="sides"><div><dl>{prose}</dl>{button}</div><div class="source">{code}</div></div></details>'
    )


def wrong_values(lines: Iterable[str]) -> str:
    return (
        '<details class="finding error" open><summary><span class="kind">wrong values</span></summary>'
        f"<pre>{escape(_NEWLINE.join(lines))}</pre></details>"
    )


def _cells(tag: str, cells: Sequence[str], numbers: int = 0) -> str:
    styles = [' class="number"' if column < numbers else "" for column in range(len(cells))]
    return "".join(f"<{tag}{style}>{escape(cell)}</{tag}>" for style, cell in zip(styles, cells, strict=True))


def _subject(row: Row) -> str:
    """What a click on the row shows."""
    if row.location:
        return _where(row.location)
    return "" if row.task is None else f' data-task="{row.task}"'


def table(table: Table) -> str:
    rows = "".join(
        f'<tr style="--share:{row.fraction:.1%}"{_subject(row)}>{_cells("td", row.cells, table.numbers)}</tr>'
        for row in table.rows
    )
    more = f'<p class="hint">and {table.omitted} more</p>' if table.omitted else ""
    head = f"<tr>{_cells('th', table.columns, table.numbers)}</tr>"
    return f"<div><h3>{escape(table.title)}</h3><table>{head}{rows}</table>{more}</div>"


def figures(used: Sequence[Figure]) -> str:
    def listed(chosen: Sequence[Figure]) -> str:
        rows = (_cells("td", (figure.what, figure.amount, figure.source or "a guess")) for figure in chosen)
        return f"<table>{''.join(f'<tr>{row}</tr>' for row in rows)}</table>"

    guesses, published = ([figure for figure in used if bool(figure.source) == cited] for cited in (False, True))
    return f"{listed(guesses)}<details><summary>{len(published)} published</summary>{listed(published)}</details>"


def remarks(report: RunOutcome) -> str:
    lists = {
        "What the search covered": list(exploration_lines(report.exploration)) if report.exploration else [],
        "What was assumed": report.assumed,
        "Ops that never ran": list(map(str, report.unreached)),
        "Lines that the kernel printed": report.printed,
    }
    return "".join(
        f'<details class="remarks"><summary>{heading} ({len(lines)})</summary>'
        f"<pre>{escape(_NEWLINE.join(lines))}</pre></details>"
        for heading, lines in lists.items()
        if lines
    )
