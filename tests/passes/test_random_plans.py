"""`compile` changes no result: random kernels, squeezed into the smallest buffer that the planner accepts."""

from bisect import bisect_left

import numpy as np
import pytest
from kernel_text import report_of
from passes.kernels import ROWS, kernel, with_sync
from passes.pressure import PressureKernel

import ptolab
from ptolab.driver.compile import compile_module

PATHS = [(0, 2, 0, 1), (3, 0, 1, 0), (2, 3, 1, 1), (1, 2, 0, 0)]
SYNC_FAULTS = {"race", "deadlock", "flag-misuse"}


def in_the_least_room(text, **options):
    program = ptolab.load(text)

    def compiled(size, **options):
        spaces = program.target.spaces | {"vec": program.target.spaces["vec"]._replace(usable=size)}
        try:
            return compile_module(program.module, program.target._replace(spaces=spaces), emit="ir", **options)
        except ptolab.InputError:
            return None

    sizes = range(2048, 128 << 10, 2048)
    return compiled(sizes[bisect_left(sizes, True, key=lambda size: compiled(size) is not None)], **options)


def outcome(program, x, path, **options):
    y = np.zeros_like(x)
    report = report_of(program, x, y, *path, **options)
    return y, report


def compare(seed):
    case, by_hand = PressureKernel(seed), seed % 3 == 0
    text = with_sync(case.text) if by_hand else case.text
    source, compiled = ptolab.load(text), ptolab.load(in_the_least_room(text, insert_sync=not by_hand))
    x = np.random.default_rng(seed).integers(-9, 9, (ROWS, 64)).astype(np.float32)
    for path in PATHS:
        expected = case.expected(x, *path)
        defined = ~np.isnan(expected)
        before, source_report = outcome(source, x, path, insert_sync=not by_hand)
        after, report = outcome(compiled, x, path)
        np.testing.assert_array_equal(before[defined], expected[defined])
        np.testing.assert_array_equal(after[defined], expected[defined])
        assert not SYNC_FAULTS & {finding.kind for finding in report.findings}, report
        assert report.verdict == "clean" or source_report.verdict != "clean", report


def test_barriers_alone_stay_barriers_alone():
    """A flag would keep ptoas from synchronizing the function."""
    body = "".join(f"tile v{n}\nload v{n} x {n}\nbarrier ALL\nstore v{n} y {8 * n}\n" for n in range(3))
    compiled = in_the_least_room(kernel(body + "barrier ALL"))
    x = np.arange(ROWS * 64, dtype=np.float32).reshape(ROWS, 64)
    assert "set_flag" not in compiled and compiled.count("addr = %addr0") == 3
    assert outcome(ptolab.load(compiled), x, PATHS[0])[1].verdict == "clean"


@pytest.mark.parametrize("seed", range(36))
def test_compiling_changes_no_result(seed):
    compare(seed)
