"""`--profile`, `--trace` and `--report`."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from ptolab.cli import main

EXAMPLE = str(Path(__file__).parents[2] / "examples" / "matmul_relu.pto")


@pytest.mark.parametrize("command", ["run", "check"])
def test_all_three_at_once(command, tmp_path, capsys):
    trace, page = tmp_path / "trace.json", tmp_path / "page.html"
    assert main([command, EXAMPLE, "--profile", "--trace", str(trace), "--report", str(page)]) == 0
    printed = capsys.readouterr().out
    for part in ("Estimate: 1,496 cycles", "Pipe use", "Critical path", "matmul_relu.pto:", "Waits", "are guesses"):
        assert part in printed
    assert json.loads(trace.read_text())["otherData"]["estimate"].startswith("1,496 cycles")
    assert "matmul_relu.pto</h1>" in page.read_text(encoding="utf-8")


def test_json_has_every_row(capsys):
    assert main(["check", EXAMPLE, "--profile", "--json"]) == 0
    estimate = json.loads(capsys.readouterr().out)["estimate"]
    assert sum(row["cycles"] for row in estimate["critical_path"]) == estimate["cycles"] == 1496
    assert estimate["waits"][0]["location"]["file"] == EXAMPLE


@pytest.mark.parametrize("option", ["--trace", "--report"])
def test_a_file_that_cannot_be_written(option, tmp_path, capsys):
    assert main(["check", EXAMPLE, option, str(tmp_path / "absent" / "file")]) == 2
    assert "cannot write" in capsys.readouterr().err


def test_a_plain_run_imports_none_of_it():
    script = f"import sys, ptolab.cli; ptolab.cli.main(['run', {EXAMPLE!r}]); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert "ptolab.cli.viewing" in modules
    assert not {"ptolab.timeline", "ptolab.report.page", "ptolab.report.profile"} & set(modules)
