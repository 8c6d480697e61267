"""Findings as text for a terminal: what, where (every end), why, and what to do."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from ptolab.diagnostics import Location
from ptolab.findings import Finding
from ptolab.report.outcome import RunOutcome
from ptolab.report.wording.phrases import plural
from ptolab.report.wording.search import clean_verdict, exploration_lines

_COLOURS = {"error": 31, "warning": 33, "incomplete": 33, "note": 36, "clean": 32, "gutter": 34}
_WIDTH = 110
_MAX_UNREACHED = 12
_EXPLAINED = 3

if TYPE_CHECKING:
    from ptolab.findings.values import Mismatch


def _painted(text: str, role: str, colour: bool) -> str:
    return f"\x1b[1;{_COLOURS[role]}m{text}\x1b[0m" if colour else text


def harmless(text: str) -> str:
    """Names from a user's file must not drive the terminal."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", " ", text)


def _excerpt(at: Location) -> tuple[str, int, int]:
    """The line with its long types left out, and the offset and width of the op's name in it."""
    before, after = at.text[: at.column - 1], at.text[at.column - 1 :]
    after = re.sub(r'\s+loc\((?:callsite\()?".*', "", after)
    if len(before + after) > _WIDTH:
        after = re.sub(r" : !pto\.[^()]*\)", " : ...)", after)
        after = re.sub(r" : !pto\.[^()]*$", " : ...", after)
    shown, column = Location(at.file, at.line, at.column, text=before + after).excerpt(_WIDTH)
    name = re.match(r'[\w."]+', after)
    return shown, column, len(name[0]) if name else 1


def _places(locations: Sequence[Location], width: int, role: str, colour: bool) -> Iterator[str]:
    margin, file = " " * width, None
    bar = _painted("|", "gutter", colour)
    for index, at in enumerate(locations):
        if at.file != file:
            file = at.file
            yield f"{margin}{_painted(':::' if index else '-->', 'gutter', colour)} {harmless(str(at))}"
        shown, column, length = _excerpt(at)
        marks = _painted(("-" if index else "^") * length, "gutter" if index else role, colour)
        yield f"{_painted(str(at.line).rjust(width), 'gutter', colour)} {bar} {shown}"
        yield f"{margin} {bar} {' ' * column}{marks} {harmless(at.label)}".rstrip()
        for origin in at.origins():
            yield f"{margin} {bar} {' ' * column}from {harmless(str(origin))}"


def mismatch_text(mismatch: Mismatch, colour: bool = False) -> str:
    from ptolab.report.wording import values

    parts = list(values.details(mismatch))
    width = max((len(str(part.line)) for part in parts if isinstance(part, Location)), default=1)
    lines = [harmless(values.headline(mismatch))]
    for part in parts:
        if isinstance(part, Location):
            lines += _places([part], width, "error", colour)
        else:
            lines.append(f"{' ' * width} = {harmless(part)}")
    return "\n".join(lines)


def wrong_values(mismatches: Sequence[Mismatch], colour: bool = False) -> Iterator[str]:
    """A fault spreads, so of a program's arrays only the first to diverge is explained."""
    from ptolab.report.wording import values

    first = values.first_to_diverge(mismatches)
    explained = 1 if first else _EXPLAINED
    for mismatch in mismatches[:explained]:
        yield f"wrong values in {mismatch_text(mismatch, colour)}"
    if rest := mismatches[explained:]:
        yield harmless(f"wrong values also in {', '.join(mismatch.name for mismatch in rest)}")
    if first:
        yield harmless(first)


def remarks(finding: Finding) -> list[tuple[str, str]]:
    """All that follows a finding's source lines, each part with the words that lead to it."""
    parts = [("why: ", finding.why), ("help: ", finding.help), *(("note: ", note) for note in finding.notes)]
    if finding.count > 1:
        parts.append(("seen ", f"{finding.count} times at {'these lines' if finding.locations[1:] else 'this line'}"))
    if finding.witness and finding.witness.is_chosen:
        parts += [("happens ", finding.witness.condition), ("to see it again: ", finding.witness.command)]
    return [(heading, remark) for heading, remark in parts if remark]


def finding_lines(finding: Finding, colour: bool = False) -> Iterator[str]:
    role = finding.heading
    yield f"{_painted(f'{role}[{finding.kind}]', role, colour)}: {harmless(finding.message)}"
    width = max((len(str(at.line)) for at in finding.locations), default=1)
    margin = " " * width
    yield from _places(finding.locations, width, role, colour)
    for heading, remark in remarks(finding):
        indent = " " * (width + 3 + len(heading))
        yield f"{margin} = {heading}" + harmless(remark).replace("\n", f"\n{indent}")


def counted(headings: Iterable[str]) -> list[str]:
    """Such as "2 errors", for each heading that the findings have."""
    counts = Counter("unmodelled part" if heading == "incomplete" else heading for heading in headings)
    return [plural(count, what) for what, count in counts.items()]


def summary(report: RunOutcome, colour: bool = False) -> str:
    parts = counted(finding.heading for finding in report.findings)
    if report.verdict == "clean" and report.checked and report.exploration:
        parts.insert(0, clean_verdict(report.exploration))
    elif report.verdict == "clean":
        parts.insert(
            0, "no race, hang or stale read on the path that ran" if report.checked else "no hang or bad access"
        )
    if report.waived:
        parts.append(f"{report.waived} waived")
    if not report.checked:
        parts.append("hazards were not checked")
    return f"{_painted(report.verdict, report.verdict, colour)}: {', '.join(parts)}"


def render(report: RunOutcome, colour: bool = False) -> str:
    blocks = ["\n".join(finding_lines(finding, colour)) + "\n" for finding in report.findings]
    blocks += [f"assumed: {harmless(assumption)}" for assumption in report.assumed]
    by_file: dict[str, list[int]] = {}
    for file, line in dict.fromkeys((at.file, at.line) for at in report.unreached):
        by_file.setdefault(file, []).append(line)
    for file, lines in by_file.items():
        more = f" and {len(lines) - _MAX_UNREACHED} more" if len(lines) > _MAX_UNREACHED else ""
        listed = ", ".join(map(str, lines[:_MAX_UNREACHED]))
        blocks.append(f"never ran: {harmless(file)}, {'lines' if len(lines) > 1 else 'line'} {listed}{more}")
    wrong = wrong_values(report.mismatches, colour) if report.mismatches else ()
    blocks += exploration_lines(report.exploration) if report.exploration else []
    return "\n".join([*blocks, summary(report, colour), *wrong])
