"""A suite's results as text, TSV and JUnit XML."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterator
from textwrap import indent

from ptolab.report.wording.phrases import plural
from ptolab.suite.results import STATUSES, Result, Results

# What would drive a terminal, break a line, or is not allowed in XML; surrogates stand for a file name's odd bytes.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufffe\uffff]")
_FORMULA = re.compile(r"\s*[=+\-@']")
_MAX_CELL = 32_000  # what a spreadsheet's cell holds


def one_line(text: str) -> str:
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def _lines(text: str) -> str:
    return "\n".join(map(one_line, text.split("\n")))


def cell(text: str) -> str:
    """Text on one line, which a spreadsheet will not take for a formula."""
    line = one_line(text.replace("\\", "\\\\"))
    return (f"'{line}" if _FORMULA.match(line) else line)[:_MAX_CELL]


def heading(result: Result) -> str:
    outcome = result.outcome
    return f"{outcome.status:4} {one_line(result.name)}" + (f" [{outcome.stage}]" if outcome.stage else "")


def tally(results: Results) -> str:
    return " / ".join(f"{status} {results.count_of(status)}" for status in STATUSES)


def text(results: Results) -> str:
    return "\n".join(_paragraphs(results))


def _paragraphs(results: Results) -> Iterator[str]:
    """The failures come last, next to the tally, where a log's reader looks first."""
    for status in ("OK", "SKIP"):
        for result in results.cases:
            outcome = result.outcome
            if outcome.status == status and outcome.message and not (results.interrupted and outcome.incomplete):
                yield f"{heading(result)}: {one_line(outcome.headline)}"
    for result in results.cases:
        if result.outcome.status == "FAIL":
            yield f"{heading(result)}\n{indent(_lines(result.outcome.message), ' ' * 5)}\n"
    count, cpu = len(results.cases), sum(case.outcome.cpu_seconds for case in results.cases)
    stopped = ", interrupted" if results.interrupted else ""
    yield f"{plural(count, 'case')} in {results.seconds:.1f} s ({cpu:.1f} s of CPU){stopped}"
    yield tally(results)


def tsv(results: Results) -> bytes:
    out = io.StringIO()
    table = csv.writer(out, "excel-tab", lineterminator="\n")
    table.writerow(("name", "status", "stage", "seconds", "message"))
    for name, _, outcome in results.cases:
        table.writerow((cell(name), outcome.status, outcome.stage, f"{outcome.seconds:.3f}", cell(outcome.message)))
    return out.getvalue().encode()


def junit(results: Results) -> bytes:
    from xml.etree import ElementTree

    totals = {
        "name": "ptolab",
        "tests": str(len(results.cases)),
        "failures": str(results.count_of("FAIL")),
        "errors": "0",
        "time": f"{results.seconds:.3f}",
    }
    root = ElementTree.Element("testsuites", totals)
    suite = ElementTree.SubElement(root, "testsuite", totals, skipped=str(results.count_of("SKIP")))
    for name, folder, outcome in results.cases:
        group = one_line(folder.absolute().parent.name)
        case = ElementTree.SubElement(
            suite, "testcase", name=one_line(name), classname=group, time=f"{outcome.seconds:.3f}"
        )
        if outcome.message:
            tag = {"OK": "system-out", "FAIL": "failure", "SKIP": "skipped"}[outcome.status]
            detail = ElementTree.SubElement(case, tag)
            detail.text = _lines(outcome.message)
            if outcome.status != "OK":
                detail.set("message", one_line(outcome.headline))
            if outcome.stage:
                detail.set("type", outcome.stage)
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, "utf-8", xml_declaration=True)) + b"\n"
