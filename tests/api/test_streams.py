"""Standard output that is full or closed."""

import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[2] / "examples" / "matmul_relu.pto"


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
@pytest.mark.parametrize("command", ["run", "compile"])
@pytest.mark.parametrize(
    ("redirect", "status", "message"),
    [(">/dev/full", 2, "error: cannot write the output: No space left on device\n"), (">&-", 0, "")],
)
def test_it_gives_no_traceback(command, redirect, status, message):
    line = ["sh", "-c", f'exec "$@" {redirect}', "sh", sys.executable, "-m", "ptolab", command, EXAMPLE]
    done = subprocess.run(line, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (status, message)
