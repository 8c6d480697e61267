"""What followed the manual of release 0.1 still runs.

`release_0_1/` has the code blocks of that manual and its examples. Never edit a program there: each stands for one that
a user has written. Of the output, only verdicts, kinds of finding and values are kept: words may change.
"""

import runpy
from pathlib import Path

import pytest
from test_docs import run_page

from ptolab.cli import main

RELEASE = Path(__file__).parent / "release_0_1"
LAUNCH = "--inputs --arg --entry --blocks --devices --pto-arch --enable-insert-sync --strict --seed --limit"
VIEWS = "--notes --profile --trace --report"
OPTIONS = {
    "run": f"{LAUNCH} {VIEWS} -o --expect --rtol --atol --save-case --no-check",
    "check": f"{LAUNCH} {VIEWS} --format",
    "fix": f"{LAUNCH} --write",
    "compile": "-o --pto-arch --pto-level --enable-insert-sync --emit-pto-ir --emit-vpto",
    "test": "-k --exclude --failed --failed-in --list -j --scheduler --timeout --no-check --strict --tsv --junit -v",
    "explore": "--model --cores --platform --explain --no-explain --limit",
}


@pytest.mark.parametrize("page", sorted(RELEASE.glob("*.md")), ids=lambda page: page.stem)
def test_the_programs_of_a_page_run(page, tmp_path, monkeypatch):
    run_page(page, RELEASE / "examples", tmp_path, monkeypatch)


@pytest.mark.parametrize("example", sorted(RELEASE.glob("examples/*.py")), ids=lambda example: example.stem)
def test_an_example_runs(example, capsys):
    """Those that run a kernel compare its values with NumPy's."""
    runpy.run_path(str(example), run_name="__main__")
    if ".test(" in example.read_text(encoding="utf-8"):
        assert capsys.readouterr().out.splitlines()[-1].startswith("clean")


@pytest.mark.parametrize("command", OPTIONS)
def test_a_command_keeps_its_options(command, capsys):
    with pytest.raises(SystemExit):
        main([command, "--help"])
    offered = capsys.readouterr().out.replace(",", " ").split()
    assert {*OPTIONS[command].split(), "--json", "--warnings-as-errors"} <= set(offered)
