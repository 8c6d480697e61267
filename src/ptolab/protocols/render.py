"""A survey as text and as JSON."""

import textwrap
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from ptolab.diagnostics import printable
from ptolab.protocols.barriers import Advice
from ptolab.protocols.explorer import Violation
from ptolab.protocols.ops import DCCI, DCCI_ON_MISS, CodePosition, RepairEdit
from ptolab.protocols.survey import Cell, Survey

WIDTH = 110
USES = {
    "idle": "idle: it does nothing; all idle barriers can go together",
    "covered": "covered: it can go only while an idle one stays",
}


def as_text(survey: Survey) -> str:
    sections = [[survey.title], *_overview(survey)]
    if survey.explained:
        for name, cells in survey.rows.items():
            sections.extend(_traces(name, cells))
            sections.extend(_advice(name, cells))
    elif any(cell.result.violations for cells in survey.rows.values() for cell in cells):
        sections.append(["Name a version, or add --explain, for counterexamples and repairs."])
    notes = [f"{model.name} {model.caveat}" for model in survey.models if model.caveat]
    sections.append([textwrap.fill(note, WIDTH, subsequent_indent="  ") for note in notes])
    return "\n\n".join("\n".join(section) for section in sections if section)


def as_json(survey: Survey) -> dict[str, Any]:
    cells = [(name, cell) for name, row in survey.rows.items() for cell in row]
    return {
        "verdict": survey.verdict,
        "findings": [_finding(name, cell, violation) for name, cell in cells for violation in cell.result.violations],
        "results": [_result(name, cell) for name, cell in cells],
        "caveats": {model.name: f"{model.name} {model.caveat}" for model in survey.models if model.caveat},
    }


def _overview(survey: Survey) -> Iterator[list[str]]:
    notes: dict[str, int] = {}

    def note(text: str) -> str:
        return f"[{notes.setdefault(text, len(notes) + 1)}]"

    table = [["version", *(model.name + (" (hypothesis)" if model.holds_stores else "") for model in survey.models)]]
    for name, cells in survey.rows.items():
        table.append([name])
        for cell in cells:
            result = cell.result
            failures = sorted({note(violation.message) for violation in result.violations if violation.key})
            words = ["deadlock"] if result.deadlocks else []
            if failures:
                words.append(f"fails {''.join(failures)}")
            if result.incomplete:
                words.append(f"incomplete {note(result.incomplete)}")
            table[-1].append(", ".join(words) or "ok")
    yield _columns(table)
    yield [f"[{number}] {printable(text)}" for text, number in notes.items()]


def _traces(name: str, cells: Sequence[Cell]) -> Iterator[list[str]]:
    """Each violation once, with its trace under the first model that has it."""
    found: dict[CodePosition | None, list[tuple[Cell, Violation]]] = {}
    for cell in cells:
        for violation in cell.result.violations:
            found.setdefault(violation.key, []).append((cell, violation))
    for (cell, violation), *others in found.values():
        also = ", ".join(other.result.model.name for other, _ in others)
        under = cell.result.model.name + (f"; also {also}" if also else "")
        rows = [
            [f"{number:>3}", line.thread, _short(line.site), line.text + (f"  <-- {line.mark}" if line.mark else "")]
            for number, line in enumerate(violation.trace.lines, 1)
        ]
        heading = printable(f"{cell.severity}[{violation.kind}]: {violation.message} ({name}, under {under})")
        yield [heading, *(f"  --> {site}" for site in violation.sites), *_columns(rows)]


def _advice(name: str, cells: Sequence[Cell]) -> Iterator[list[str]]:
    advised = {cell.result.model.name: cell.advice for cell in cells if cell.advice}
    repairs: dict[tuple[str, ...], list[str]] = {}
    for model, advice in advised.items():
        if advice.repair != ():
            repairs.setdefault(tuple(_repair(advice)), []).append(model)
    for lines, models in repairs.items():
        yield [printable(f"smallest repair of {name} under {', '.join(models)}:"), *lines]
    uses = {model: {barrier.site: barrier.use for barrier in advice.existing} for model, advice in advised.items()}
    kinds = {barrier.site: barrier.kind for advice in advised.values() for barrier in advice.existing}
    if not kinds:
        return
    table = [["  barrier", "kind", *advised, ""]]
    for site, kind in sorted(kinds.items()):
        _, mark, comment = site.location().text.partition("#")
        table.append([f"  {_short(site)}", kind, *(use.get(site, "idle") for use in uses.values()), mark + comment])
    shown = {use for by_site in uses.values() for use in by_site.values()}
    repaired = ", with each model's repair in place" if any(advice.repair for advice in advised.values()) else ""
    legend = [f"  {text}" for use, text in USES.items() if use in shown]
    yield [printable(f"barriers of {name}{repaired}:"), *_columns(table), *legend]


def _repair(advice: Advice) -> list[str]:
    if advice.repair is None:
        return [f"  {printable(advice.why_not)}"]
    return _columns(
        [[f"  add {_described(each)} {_short(each.site)}", each.site.location().text.strip()] for each in advice.repair]
    )


def _described(edit: RepairEdit) -> str:
    if edit.kind == DCCI_ON_MISS:
        return "dcci=True to"
    what = "a dcci of this variable" if edit.kind == DCCI else f'barrier("{edit.kind}")'
    return f"{what} {_side(edit)}"


def _side(edit: RepairEdit) -> str:
    return "before" if edit.before else "after"


def _short(site: CodePosition | None) -> str:
    return f"{Path(site.file).name}:{site.line}" if site else ""


def _columns(rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        printable("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True))).rstrip()
        for row in rows
    ]


def _finding(name: str, cell: Cell, violation: Violation) -> dict[str, Any]:
    return {
        "kind": violation.kind,
        "severity": cell.severity,
        "message": violation.message,
        "locations": [site._asdict() for site in violation.sites],
        "version": name,
        "model": cell.result.model.name,
        "trace": [
            {"thread": line.thread, "location": line.site and line.site._asdict(), "text": line.text, "mark": line.mark}
            for line in violation.trace.lines
        ],
    }


def _result(name: str, cell: Cell) -> dict[str, Any]:
    result = {
        "version": name,
        "model": cell.result.model.name,
        "verdict": cell.verdict,
        "states": cell.result.states,
        "incomplete": cell.result.incomplete or None,
    }
    if cell.advice is None:
        return result
    repair = [
        {"kind": edit.kind, "place": _side(edit), "location": edit.site._asdict()} for edit in cell.advice.repair or ()
    ]
    barriers = [
        {"kind": barrier.kind, "use": barrier.use, "location": barrier.site._asdict()}
        for barrier in cell.advice.existing
    ]
    why_not = cell.advice.why_not or None
    return {**result, "repair": None if why_not else repair, "no_repair": why_not, "barriers": barriers}
