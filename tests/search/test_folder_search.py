"""`check` on a build folder: the extents that it chooses, and the ops that the program's own runs miss."""

import pytest
from runtime.builds import TILE, kernel, load, row, single, store, task, tensor

import ptolab

NEGATE = f"pto.tneg ins(%x_tile : {TILE}) outs(%x_tile : {TILE})"


def checked(path, test, rare):
    """The orchestration passes n = 1, for which the test fails."""
    branch = f"  %rare = {test}\n  scf.if %rare {{\n{rare}\n}}\n"
    text = kernel("k", "%x: !pto.ptr<f32>, %n: index", row("x") + load("x") + branch + store("x"))
    body = task("t", 0, "add_inout(x)", "add_scalar(1)")
    return ptolab.load(single(path, body, [tensor("x")], kernels={"k": text})).check()


def test_an_op_that_the_program_misses_is_reached_in_its_kernel(tmp_path):
    report = checked(tmp_path, "arith.cmpi eq, %n, %c8 : index", NEGATE)
    assert (report.verdict, report.exploration.reached, report.exploration.dead) == ("clean", 3, 0)


def test_an_op_that_cannot_run_is_proved_dead(tmp_path):
    report = checked(tmp_path, "arith.cmpi ne, %n, %n : index", NEGATE)
    assert (report.verdict, report.exploration.reached, report.exploration.dead) == ("clean", 2, 1)


def test_a_race_that_the_program_misses_is_found_with_its_witness(tmp_path):
    """ptoas does not order two loads in a row."""
    (finding,) = checked(tmp_path, "arith.cmpi eq, %n, %c8 : index", load("x")).findings
    assert (finding.kind, finding.witness.args[1]) == ("race", 8)


@pytest.mark.parametrize(("trips", "rows"), [(0, 1), (3, 4), (50, 51)])
def test_an_extent_is_solved_from_what_the_orchestration_asks(tmp_path, trips, rows):
    body = f"int64_t n = x.shapes[0]; for (int64_t i = 0; i < {trips}; i += 1) {{ n = n - 1; }} always_assert(n == 1);"
    report = ptolab.load(single(tmp_path, body, [tensor("x", (-1, 8))], kernels={})).check()
    assert report.verdict == "clean"
    assert any(f"[{rows}, 8]" in line for line in report.assumed), report.assumed
