"""ptoas 0.80 is the oracle: the same calls in the same order, with the same template and tile types."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from compile.building import compiled
from compile.calls import calls_by_function

PTOAS = shutil.which("ptoas", path=Path(sys.executable).parent)
KERNELS = sorted((Path(__file__).parent / "kernels").glob("*.pto"))
CASES = [
    pytest.param(path, arch, id=f"{path.stem}-{arch}")
    for path in KERNELS
    for arch in path.read_text().partition("\n")[0].split()[2:]
]

pytestmark = pytest.mark.skipif(PTOAS is None, reason="ptoas is not installed")


def ptoas(path, *flags):
    done = subprocess.run([PTOAS, path, *flags], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize(("path", "arch"), CASES)
def test_same_calls(path, arch):
    theirs = calls_by_function(ptoas(path, f"--pto-arch={arch}"))
    ops_with_calls = path.read_text().count("\n    pto.") // 2
    assert sum(map(len, theirs.values())) >= ops_with_calls
    assert calls_by_function(compiled(path.read_text(), arch)) == theirs


@pytest.mark.parametrize(("path", "arch"), CASES)
def test_our_ir_compiles_alike_in_both(path, arch, tmp_path):
    planned = tmp_path / "planned.pto"
    planned.write_text(compiled(path.read_text(), arch, insert_sync=True, emit="ir"))
    theirs = calls_by_function(ptoas(planned, f"--pto-arch={arch}", "--pto-level=level3"))
    ours = calls_by_function(compiled(planned.read_text(), arch, level=3))
    for name, calls in theirs.items():
        assert [call for call in ours[name] if "PIPE_ALL" not in call] == [c for c in calls if "PIPE_ALL" not in c]
