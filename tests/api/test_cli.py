"""`ptolab run` and `ptolab check`."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from kernel_text import ROW, function, load, store

from ptolab.cli import main

EXAMPLE = Path(__file__).parents[2] / "examples/matmul_relu.pto"
SCALE = function(
    f"%a = pto.alloc_tile : {ROW}\n{load('in', '%x', '%a', ROW, 1, 8)}"
    f"pto.tmuls ins(%a, %by : {ROW}, f32) outs(%a : {ROW})\n{store('to', '%out', '%a', ROW, 1, 8)}",
    "%x: !pto.ptr<f32>, %out: !pto.ptr<f32>, %by: f32",
)
X = np.arange(8, dtype=np.float32)
RUN = "run k.pto --enable-insert-sync --inputs in.npz --arg by=2"


@pytest.fixture
def ptolab(tmp_path, monkeypatch, capsys):
    """Runs a command line in a folder with k.pto and in.npz, and gives its status and all that it printed."""
    monkeypatch.chdir(tmp_path)
    Path("k.pto").write_text(SCALE)
    np.savez("in.npz", x=X, arg1=np.zeros(8, np.float32))

    def call(line):
        status = main(line.split())
        return status, "".join(capsys.readouterr())

    return call


@pytest.mark.parametrize("arrays", [{}, {"out": X[:0]}, {"out": X, "out_mask": X < 0}])
def test_an_expectation_that_compares_nothing_is_refused(ptolab, arrays):
    np.savez("nothing.npz", **arrays)
    status, text = ptolab(f"{RUN} --expect nothing.npz")
    assert status == 2
    assert "no element to compare" in text


def test_run_saves_and_compares(ptolab):
    np.savez("right.npz", out=2 * X)
    np.savez("wrong.npz", out=2 * X + (X == 3))
    np.savez("masked.npz", out=2 * X + (X == 3), out_mask=X != 3)
    assert ptolab(f"{RUN} -o out.npz --expect right.npz")[0] == ptolab(f"{RUN} --expect masked.npz")[0] == 0
    assert (np.load("out.npz")["out"] == 2 * X).all()
    status, text = ptolab(f"{RUN} --expect wrong.npz")
    assert status == 1
    assert "out: 1 of 8 values differ: [3] is 6.0, expected 7.0" in text


def test_the_exit_status_follows_the_verdict(ptolab):
    Path("odd.pto").write_text(function("%t = pto.get_clock64 : i64"))
    assert ptolab("check k.pto --enable-insert-sync")[0] == 0
    assert ptolab("check k.pto")[0] == 1
    assert ptolab("check odd.pto")[0] == 3
    assert ptolab("check odd.pto k.pto")[0] == 1
    assert ptolab("check odd.pto missing.pto")[0] == 2


def test_json_has_the_same_facts(ptolab):
    report = json.loads(ptolab("check k.pto --json")[1])
    assert report["verdict"] == "error"
    assert report["findings"][0]["kind"] == "race"
    assert {"file", "line", "column"} <= report["findings"][0]["locations"][0].keys()


def test_github_annotations_are_one_line_each(ptolab):
    annotation, summary = ptolab("check k.pto --format github")[1].splitlines()
    assert annotation.startswith("::error file=k.pto,line=")
    assert "%25a" in annotation
    assert summary == "checked k.pto: error: 1 error"


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("unpickled"),)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("run missing.pto", "No such file"),
        ("run empty.pto", "no module or function"),
        ("run cut.pto", "cut.pto:"),
        ("run in.npz", "in.npz:1:"),
        ("run .", "build folder"),
        ("run k.pto --pto-arch a9", "unknown arch"),
        ("run k.pto --inputs k.pto", "not an .npz file"),
        ("run k.pto --inputs pickled.npz", "not an .npz file"),
        ("run k.pto --inputs misnamed.npz", "no parameter 'y'; there are x, out, by"),
        ("run k.pto --inputs in.npz", "nothing is given for by"),
        ("run k.pto --inputs doubles.npz --arg by=2", "must have f32 elements"),
        ("run k.pto --inputs short.npz --arg by=2", "too short"),
        ("run k.pto --inputs short.npz --arg by=2 --save-case saved", "too short"),
        ("run k.pto --arg by=1e99", "does not fit in f32"),
        ("run k.pto --arg by=two", "not a number"),
        ("run k.pto --arg by", "NAME=VALUE"),
        ("run k.pto --limit speed=3", "no limit 'speed'"),
        (f"{RUN} --expect misnamed.npz", "no parameter 'y'"),
        (f"{RUN} -o nowhere/out.npz", "cannot write"),
    ],
)
def test_bad_input_is_refused_and_spoils_nothing(ptolab, line, words):
    Path("empty.pto").touch()
    Path("cut.pto").write_text(SCALE[:700])
    Path("kept.npz").write_text("earlier results")
    np.savez("pickled.npz", x=np.array([Trap()]))
    np.savez("misnamed.npz", y=X)
    np.savez("doubles.npz", x=X.astype(float), out=X)
    np.savez("short.npz", x=X[:4], out=X)
    before = set(Path().iterdir())
    status, text = ptolab(line + " -o kept.npz" * (" -o " not in line))
    assert (status, words in text) == (2, True), text
    assert set(Path().iterdir()) == before
    assert Path("kept.npz").read_text() == "earlier results"


def test_check_reads_standard_input():
    command = [sys.executable, "-m", "ptolab", "check", "-"]
    broken = EXAMPLE.read_text().replace("pto.sync.set", "// ")
    done = subprocess.run(command, input=broken, capture_output=True, text=True)
    assert done.returncode == 1
    assert "error[deadlock]" in done.stdout
    assert "--> <stdin>:" in done.stdout


@pytest.mark.parametrize("command", ["fix", "audit"])
def test_fix_and_audit_keep_to_the_limits_and_refuse_what_they_would_ignore(command, tmp_path, capsys):
    kernel = tmp_path / "k.pto"
    kernel.write_text("module {}\n")
    assert main([command, str(kernel), "--limit", "file_bytes=9"]) == 2
    assert "larger than the limit of 9" in capsys.readouterr().err
    with pytest.raises(SystemExit):
        main([command, str(kernel), "--trace", "t.json"])
