"""`ptolab explore` as a user sees it."""

import argparse
import json
import re
from pathlib import Path

import pytest

from ptolab.cli import explore
from ptolab.diagnostics import InputError

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
HEADER = "from ptolab.protocols import Protocol\np = Protocol('mine')\nx = p.variable('x')\n"
THREAD = HEADER + "@p.thread\ndef main(t):\n    "


@pytest.fixture
def run(capsys):
    def run(*words):
        parser = argparse.ArgumentParser()
        parser.add_argument("--json", action="store_true")
        parser.add_argument("--warnings-as-errors", action="store_true")
        explore.configure(parser)
        status = explore.execute(parser.parse_args(map(str, words)))
        return status, capsys.readouterr().out

    return run


def test_the_table(run):
    status, text = run("handshake")
    rows = [re.split(r"  +", line) for line in text.splitlines()]
    assert status == 1
    assert ["version", "sc", "tso", "armv8", "lazy (hypothesis)"] in rows
    assert ["unfixed", "ok", "ok", "fails [1][2]", "deadlock"] in rows
    assert ["hardened", "ok", "ok", "ok", "ok"] in rows
    assert "Armv8 does not allow it" in text
    assert "armv8 leaves out" in text


@pytest.mark.parametrize(
    ("words", "status", "verdict"),
    [
        ("handshake hardened", 0, "clean"),
        ("handshake hardened --limit 30", 3, "incomplete"),
        ("shutdown current", 0, "warning"),
        ("shutdown current --warnings-as-errors", 1, "warning"),
        ("shutdown current --model lazy", 1, "error"),
        ("shutdown --platform silicon --cores 1", 1, "error"),
    ],
)
def test_exit_status(run, words, status, verdict):
    found, text = run(*words.split(), "--json")
    assert (found, json.loads(text)["verdict"]) == (status, verdict)


def test_a_file_gets_a_trace_and_a_repair_in_its_own_lines(run):
    path = EXAMPLES / "protocol_mailbox.py"
    status, text = run(path)
    assert status == 1
    assert "protocol_mailbox.py:13  stores flag = 1  <-- reordered before the store to letter (line 12)" in text
    report = json.loads(run(path, "--json", "--model", "armv8")[1])
    (finding,) = report["findings"]
    (result,) = report["results"]
    assert [step["location"]["line"] for step in finding["trace"]] == [13, 19, 20, 20]
    assert [(fix["kind"], fix["place"], fix["location"]["line"]) for fix in result["repair"]] == [
        ("store", "after", 12),
        ("load", "after", 19),
    ]
    assert [(barrier["location"]["line"], barrier["use"]) for barrier in result["barriers"]] == [(14, "idle")]


def test_a_file_with_several_versions(run):
    path = EXAMPLES / "protocol_cache_line.py"
    assert "wipes record.task (5 back to 0)" in run(path)[1]
    assert run(path, "report-first")[0] == 0


def test_prints_bom_and_crlf_do_no_harm(run, tmp_path):
    path = tmp_path / "mine.py"
    path.write_text(THREAD + "print('größe')\n    assert t.load(x)\n", encoding="utf-8-sig", newline="\r\n")
    finding = json.loads(run(path, "--json")[1])["findings"][0]
    assert (finding["message"], finding["locations"][0]["line"]) == ("`assert t.load(x)` fails", 7)


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("def f(:", r"mine.py:1:\d+: SyntaxError"),
        ("\nimport json\njson.loads('')", r"mine.py:3:1: JSONDecodeError"),
        ("raise SystemExit(0)", r"mine.py:1:1: SystemExit"),
        ("x = 1", "defines no"),
        (HEADER, "has no threads"),
        (HEADER + "q = Protocol('mine')", "two protocols are named mine"),
        (HEADER + "p.variable('x')", "mine.py:4:1: protocol mine already has"),
        (HEADER + "p.variable('y', 'a')", "mine.py:4:1: y must start as an integer"),
        (HEADER + "@p.thread\ndef main(): pass", r"mine.py:4:1: TypeError"),
        (THREAD + "t.store(y, 1)", r"mine.py:6:13: NameError"),
        (THREAD + "t.store(x, 1.5)", "mine.py:6:5: shared variables hold integers"),
        (THREAD + "t.load('x')", "mine.py:6:5: expected a shared variable"),
        (THREAD + "t.load(Protocol('other').variable('x'))", "not declared in this protocol"),
        (THREAD + "t.atomic_add(x, 1)", "mine.py:6:5: a thread has no op `atomic_add`; it has load, .*fetch_add"),
        (THREAD + "t.exchange(x, 1, 'consume')", "mine.py:6:5: there is no order 'consume'"),
        (THREAD + "t.exchange(x, None)", r"mine.py:6:5: shared variables hold integers"),
        (THREAD + "t.fetch_update(x, lambda v: t.load(x))", "may only look at the value"),
        (THREAD + "if x == 1: pass", "mine.py:6:8: x is a shared variable, not its value"),
        (THREAD + "while not x: pass", r"mine.py:6:\d+: x is a shared variable, not its value"),
        (THREAD + "t.barrier('st')", "mine.py:6:5: there is no 'st' barrier"),
        (THREAD + "t.wait_until(x, lambda v: t.load(x))", "may only look at the value"),
        (THREAD + "t.store(x, 1)\n    t.wait_until(x, lambda v: v == 0 or v.y)", r"mine.py:7:\d+: AttributeError"),
        (THREAD + "return [t.load(x)]", "must be hashable"),
        (THREAD + "yield t.load(x)", "plain function"),
        (THREAD + "t.store(x, next(n))\n    t.load(x)\nn = iter(range(9))", "did something else when run again"),
        (THREAD + "pass\np.at_end(lambda end: end['y'])", r"mine.py:7:\d+: KeyError"),
        (THREAD + "pass\np.at_end(lambda end: end['x'] == 1)", "must assert"),
    ],
)
def test_a_bad_file_is_a_located_input_error(run, tmp_path, text, error):
    path = tmp_path / "mine.py"
    path.write_text(text, encoding="utf-8")
    with pytest.raises(InputError, match=error):
        run(path)


@pytest.mark.parametrize(
    "words", ["nothing", "missing.py", "handshake v9", "handshake --cores 0", "handshake --limit 0", "a.py --cores 2"]
)
def test_bad_arguments(run, words):
    with pytest.raises(InputError):
        run(*words.split())
