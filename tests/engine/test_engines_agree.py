"""The fast engine must give what the reference engine gives."""

from pathlib import Path

import pytest
from engine.random_commands import Stream, run

import ptolab
from ptolab.engine import FastEngine, ReferenceEngine, cube, fast

ROOT = Path(__file__).parents[2]
KERNELS = sorted([*ROOT.glob("examples/**/*.pto"), *ROOT.glob("tests/checks/cases/*.pto")])


@pytest.mark.parametrize("first", range(0, 400, 100))
def test_random_commands_give_the_same_bytes(first, monkeypatch):
    monkeypatch.setattr(fast, "WORTH_DEFERRING", 0)  # so that these small products take every short cut
    monkeypatch.setattr(cube, "_MAX_TERMS", 3)
    for seed in range(first, first + 100):
        stream, fill = Stream(seed), 0xA5 if seed % 2 else 0
        assert run(stream, FastEngine, fill) == run(stream, ReferenceEngine, fill), f"seed {seed}"


@pytest.mark.parametrize("path", KERNELS, ids=lambda path: path.stem)
def test_kernels_give_the_same_findings(path):
    program = ptolab.load(path, arch="a5" if "arch=a5" in path.read_text() else None)
    reports = [program.check(engine=engine, output=lambda text: None) for engine in ("fast", "reference")]
    assert str(reports[0]) == str(reports[1])


def test_an_unknown_engine_is_refused():
    with pytest.raises(ptolab.InputError, match="'fast' or 'reference'"):
        ptolab.load(ROOT / "examples/matmul_relu.pto").check(engine="quick")
