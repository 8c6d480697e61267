"""Each file in `cases/` is a broken kernel with its findings marked beside the lines, and with its repair.

    // check: OPTION=VALUE ...    the arch, and the options of the run
    // SEVERITY: KIND             a finding points here first; `other` marks its further lines
    // fix: LINE                  the repair adds this line, and takes out those whose comment ends in `drop`

The `.out` file beside it holds the report as the user sees it. UPDATE_SNAPSHOTS=1 rewrites those.
"""

import ast
import os
import re
from pathlib import Path

import numpy as np
import pytest
from kernel_text import report_of

from ptolab.api.load import load_source
from ptolab.diagnostics import Source

CASES = sorted((Path(__file__).parent / "cases").glob("*.pto"))


def check(name, text, **overrides):
    words = dict(word.split("=") for word in re.search(r"// check: (.*)", text)[1].split())
    program = load_source(Source(name, text), words.pop("arch"))
    options = {key: ast.literal_eval(value) for key, value in words.items()} | overrides
    elements = re.findall(r"!pto.ptr<(\w+)>", re.search(r"func.func .*", text)[0])
    arguments = [np.arange(1024, dtype=np.float32) if e == "f32" else np.zeros(16, f"int{e[1:]}") for e in elements]
    entry = re.findall(r"func.func @(\w+)", text)
    report = report_of(program, *arguments, entry=entry, **options)
    if not name.startswith("signal_left"):  # the other kernels are launched once
        report.findings[:] = [finding for finding in report.findings if finding.code != "signal-left-set"]
    return report


def written_marks(text):
    lines = enumerate(text.splitlines(), 1)
    return {
        (n, *mark.groups())
        for n, line in lines
        if (mark := re.search(r"// (error|warning|note|other): ([\w-]+)", line))
    }


def found_marks(report):
    firsts = {(f.locations[0].line, f.severity, f.kind) for f in report.findings}
    others = {
        (at.line, "other", f.kind) for f in report.findings for at in f.locations if at.line != f.locations[0].line
    }
    return firsts | {mark for mark in others if mark[0] not in {line for line, *_ in firsts}}


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
def test_the_findings_are_as_marked(path):
    text = path.read_text()
    report = check(path.name, text)
    assert found_marks(report) == written_marks(text), str(report)
    if os.environ.get("UPDATE_SNAPSHOTS"):
        path.with_suffix(".out").write_text(f"{report}\n")
    assert f"{report}\n" == path.with_suffix(".out").read_text()


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
def test_the_verdict_does_not_depend_on_the_schedule(path):
    reports = [check(path.name, path.read_text(), seed=seed) for seed in range(4)]
    assert len({frozenset((f.kind, f.severity) for f in report.findings) for report in reports}) == 1


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
def test_the_repair_is_clean(path):
    lines = [line.replace("// fix: ", "") for line in path.read_text().splitlines() if not line.endswith("drop")]
    for seed in range(2):
        report = check(path.name, "\n".join(lines), seed=seed)
        assert not report.findings, str(report)
