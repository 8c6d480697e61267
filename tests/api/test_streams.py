"""Standard output and standard error that are full or closed."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from ptolab import cli

EXAMPLES = Path(__file__).parents[2] / "examples"
FULL = "error: cannot write the output: No space left on device\n"

pytestmark = pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")


@pytest.mark.parametrize(
    ("words", "redirect", "status", "message"),
    [
        ("--help", ">/dev/full", 2, FULL),
        ("compile matmul_relu.pto", ">/dev/full", 2, FULL),
        ("compile matmul_relu.pto", ">&-", 0, ""),
        ("compile nothing.pto", "2>/dev/full", 2, ""),
        ("run matmul_relu.pto", ">/dev/full 2>&1", 2, ""),
        ("run matmul_relu.pto", "2>&-", 0, ""),
        ("exec -m this", ">&- 2>&-", 3, ""),
    ],
)
def test_the_process_gives_no_traceback(words, redirect, status, message):
    line = ["sh", "-c", f'exec "$@" {redirect}', "sh", sys.executable, "-m", "ptolab", *words.split()]
    buffered = os.environ | {"PYTHONUNBUFFERED": ""}
    done = subprocess.run(line, cwd=EXAMPLES, env=buffered, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (status, message)


def test_a_script_that_prints_to_a_full_disk_gives_no_traceback():
    line = [sys.executable, "-u", "-m", "ptolab", "exec", "-m", "this"]
    with open("/dev/full", "w") as full:
        done = subprocess.run(line, stdout=full, stderr=subprocess.PIPE, text=True, check=False)
    assert (done.returncode, done.stderr) == (2, FULL)


@pytest.mark.parametrize(
    "words", ["check matmul_relu.pto", "check matmul_relu.pto --json", "test cases --list", "explore shutdown"]
)
def test_a_command_says_that_its_output_is_lost(words, monkeypatch, capsys):
    monkeypatch.chdir(EXAMPLES)
    with open("/dev/full", "w") as full, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", full)
        assert cli.main(words.split()) == 2
    assert capsys.readouterr().err == FULL
