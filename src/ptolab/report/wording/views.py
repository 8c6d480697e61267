"""Words for a transfer that leaves its view."""

from __future__ import annotations

from ptolab.findings.views import OutsideView
from ptolab.report.wording.languages import Language
from ptolab.report.wording.phrases import Words


def outside_view(problem: OutsideView, language: Language) -> Words:
    verb = "writes" if problem.writes else "reads"
    return Words(
        f"{problem.op.removeprefix('pto.')} {verb} [{problem.start}, {problem.end}) on axis {problem.axis} of "
        f"{problem.view}, whose length is {problem.extent}",
        [problem.places[0], problem.places[1].labelled("takes this window")],
        f"a device only adds offsets to an address, so it {verb} the data next to the view",
        "keep the window inside the view: shorten the last one, and give its tile the same valid shape",
    )
