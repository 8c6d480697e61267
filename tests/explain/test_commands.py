"""`--dump`, `--watch` and `ptolab diff`."""

from pathlib import Path

import numpy as np
import pytest

import ptolab
from ptolab.cli import main

EXAMPLE = Path(__file__).parents[2] / "examples" / "matmul_relu.pto"
LINES = EXAMPLE.read_text().splitlines()
RELU = next(number for number, line in enumerate(LINES, 1) if "pto.trelu" in line)


@pytest.fixture
def with_abs(tmp_path):
    path = tmp_path / "abs.pto"
    path.write_text(EXAMPLE.read_text().replace("pto.trelu", "pto.tabs"))
    return str(path)


def test_a_dump_is_what_expect_takes(tmp_path, with_abs, capsys):
    dump = tmp_path / "dump"
    assert main(["run", str(EXAMPLE), "--dump", str(dump)]) == 0
    np.testing.assert_array_equal(np.load(dump / "out.npy"), np.maximum(np.load(dump / "product.npy"), 0))
    assert main(["run", str(EXAMPLE), "--expect", str(dump)]) == 0
    assert main(["run", with_abs, "--expect", str(dump)]) == 1
    assert "stored by: tstore" in capsys.readouterr().out
    assert main(["run", str(EXAMPLE), "--dump", str(dump)]) == 2


def test_a_broken_dump_is_refused(tmp_path, capsys):
    (tmp_path / "out.npy").write_bytes(b"not an array")
    assert main(["run", str(EXAMPLE), "--expect", str(tmp_path)]) == 2
    assert "out.npy: not an .npy file" in capsys.readouterr().err


def test_diff(with_abs, capsys):
    assert main(["diff", str(EXAMPLE), str(EXAMPLE)]) == 0
    assert main(["diff", with_abs, str(EXAMPLE)]) == 1
    printed = capsys.readouterr().out
    assert "wrong values in out" in printed
    assert "wrong values in product" not in printed


def test_watch_prints_the_operands(capsys):
    assert main(["run", str(EXAMPLE), "--watch", f"matmul_relu.pto:{RELU}"]) == 0
    printed = capsys.readouterr().err
    assert printed.count("pto.trelu in") == printed.count("%y = [[") == 2


@pytest.mark.parametrize("line", [1, f"relu.pto:{RELU}", "matmul_relu.pto:x"])
def test_a_line_with_no_op_is_refused(line):
    with pytest.raises(ptolab.InputError, match="nothing to watch"):
        ptolab.load(EXAMPLE).check(watch=ptolab.Watch([RELU, line], print))


def test_a_snapshot_lists_no_constants():
    seen = []
    ptolab.load(EXAMPLE).check(watch=ptolab.Watch([RELU], lambda at: seen.append((at.task, set(at), at["c0"]))))
    task, names, zero = seen[0]
    assert (task, zero) == ("matmul_relu", 0)
    assert "y" in names
    assert "c0" not in names
