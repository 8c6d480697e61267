"""Each example asserts its own results against NumPy. Here they are run, and the kernels among them compiled."""

import runpy
import shutil
import subprocess
from pathlib import Path

import pytest

import ptolab
from ptolab import pto
from ptolab.dsl.testing import outputs

EXAMPLES = sorted((Path(__file__).parents[2] / "examples").glob("*.py"))
KERNELS = [path for path in EXAMPLES if ".test(" in path.read_text(encoding="utf-8")]


def stem(path):
    return path.stem


@pytest.mark.parametrize("path", EXAMPLES, ids=stem)
def test_example_runs(path, capsys):
    runpy.run_path(str(path), run_name="__main__")
    assert path not in KERNELS or capsys.readouterr().out.startswith("clean")


def launch_of(path, monkeypatch):
    """The kernel that an example tests, its arguments with arrays for the outputs, and its options."""
    calls = []
    monkeypatch.setattr(pto.Kernel, "test", lambda kernel, *args, **options: calls.append((kernel, args, options)))
    runpy.run_path(str(path), run_name="__main__")
    ((kernel, args, options),) = calls
    return kernel, [outputs(arg, "f32", []) for arg in args], options


@pytest.mark.parametrize("path", KERNELS, ids=stem)
def test_example_is_clean_once_placed_and_synchronized(path, monkeypatch):
    kernel, args, options = launch_of(path, monkeypatch)
    assert f"void {kernel.name}(" in kernel.compile(*args)
    report = ptolab.load(kernel.compile(*args, emit="ir")).check(*args, **options)
    assert report.verdict == "clean", report


@pytest.mark.skipif(not shutil.which("ptoas"), reason="needs ptoas")
@pytest.mark.parametrize("path", KERNELS, ids=stem)
def test_ptoas_compiles_example(path, monkeypatch, tmp_path):
    kernel, args, _ = launch_of(path, monkeypatch)
    program = kernel.program(*args)
    (tmp_path / "in.pto").write_text(str(program), encoding="utf-8")
    command = ["ptoas", "in.pto", "--pto-arch", program.target.name, "--enable-insert-sync", "-o", "out.cpp"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
