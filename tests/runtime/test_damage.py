"""A build folder whose files have been damaged is refused or run, but never ends in a traceback."""

import re
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from runtime.builds import FIRST_LINE, add, buffer, fill, outcome, rows, scalar, single, tensor

import ptolab

BODY = (
    "int64_t n = from_u64<int64_t>(orch_args.scalar(0));\n"
    + buffer("middle")
    + "for (int64_t i = 0; i < std::min<int64_t>(n, 3); i += 1) {\nif (i % 2 == 0) {\n"
    + add("first", "x", "middle", 1.0)
    + add("second", "middle", "out", 2.0)
    + "} else {\n"
    + fill("third", "middle", 5.0)
    + "}\n}\n"
)
FILES = ["orchestration/main.cpp"] * 3 + ["kernel_config.py", "compiled_meta.json"]


def build(path):
    return single(path, BODY, [tensor("x"), tensor("out"), scalar("n", "int64")])


def test_the_whole_folder_runs(tmp_path):
    out = rows()
    ptolab.load(build(tmp_path)).run(rows(), out, 1)
    assert (out == rows() + 3).all()


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(st.sampled_from(FILES), st.data())
def test_a_changed_token_never_crashes(tmp_path_factory, name, data):
    path = build(tmp_path_factory.mktemp("damaged")) / name
    tokens = re.findall(r'\s*(?:\w+|"[^"]*"|.)', path.read_text())
    others = ["", "-1", "0", "1.5", "4294967296", "[]", "{}", "null", '""', *tokens]
    tokens[data.draw(st.integers(0, len(tokens) - 1))] = " " + data.draw(st.sampled_from(others))
    path.write_text("".join(tokens))
    with suppress(ptolab.InputError):
        report = ptolab.load(path.parents[name.count("/")]).check(limits=ptolab.Limits(steps=10_000, blocks=64))
        assert all(finding.locations for finding in report.findings)


@pytest.mark.parametrize(("body", "limit"), [("", "steps"), (fill("again", "out", 1.0), "tasks")])
def test_an_endless_loop_is_incomplete_at_its_line(tmp_path, body, limit):
    folder = single(tmp_path, f"for (int64_t i = 0; i < 1; i += 0) {{ {body} }}", [tensor("out")])
    report = outcome(folder, rows(), limits=ptolab.Limits(**{limit: 100}), check=False)
    (finding,) = report.findings
    assert report.verdict == "incomplete"
    assert f"limit of 100 {limit}" in finding.message
    assert finding.locations[0].line == FIRST_LINE
