"""A report as one HTML page. The findings and tables are plain HTML; the scripts add colour and draw the rest."""

from __future__ import annotations

import base64
import hashlib
import json
import zlib
from collections.abc import Iterator
from html import escape
from importlib.resources import files
from string import Template

from ptolab.report import profile, text
from ptolab.report.outcome import RunOutcome
from ptolab.report.page import parts
from ptolab.report.page.data import PageData

_SCRIPTS = ("common", "source", "tracks", "picking", "timeline", "controls", "graph", "memory", "main")


def _asset(name: str) -> str:
    return files(__name__).joinpath(name).read_text(encoding="utf-8")


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


def render(report: RunOutcome, title: str) -> str:
    data = PageData(report.timeline(), report.findings) if report.recording else None
    script = "\n".join(_asset(f"{name}.js") for name in _SCRIPTS)
    page = Template(_asset("page.html")).substitute(
        title=escape(title),
        verdict=report.verdict,
        summary=escape(text.summary(report).partition(": ")[2]),
        body="\n".join(_sections(report, data)),
        style=_asset("style.css"),
        data=_base64(zlib.compress(json.dumps(data and data.to_json(), separators=(",", ":")).encode(), 3)),
        script=script,
        script_hash=_base64(hashlib.sha256(script.encode()).digest()),
    )
    return page.encode(errors="replace").decode()  # a file's name may hold bytes that are not text


def _sections(report: RunOutcome, data: PageData | None) -> Iterator[str]:
    for number, finding in enumerate(report.findings):
        yield parts.finding(finding, number, data.sources if data else {}, bool(data and data.marks[number]))
    if report.mismatches:
        yield parts.wrong_values(text.wrong_values(report.mismatches))
    if data:
        timeline = data.timeline
        yield Template(_asset("views.html")).substitute(
            headline=escape(profile.headline(timeline).replace(" us ", " µs ")),
            omitted=escape(data.omitted),
            bounds="".join(f"<li>{escape(sentence)}</li>" for sentence in profile.bounds(timeline)),
            tables="".join(map(parts.table, profile.tables(timeline))),
            figures=parts.figures(timeline.figures),
        )
    yield parts.remarks(report)


def framed(report: RunOutcome) -> str:
    """For a notebook. In a sandboxed frame, the page and the notebook cannot touch each other's styles or scripts."""
    height = 760 if report.recording else min(110 + 320 * len(report.findings) + 30 * len(report.assumed), 760)
    style = f"width:100%;height:{height}px;border:0;resize:vertical"
    page = escape(render(report, "ptolab report"))
    return f'<iframe title="ptolab report" sandbox="allow-scripts" style="{style}" srcdoc="{page}"></iframe>'
