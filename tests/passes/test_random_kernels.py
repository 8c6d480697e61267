"""The race checker judges the inserted sync. It works from the bytes of a run, and shares no analysis with it."""

import re
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from passes.kernels import ROWS, random_kernel, with_sync

import ptolab

# Each trip count for both loop bounds, and each way for both conditions, with every pair of trip counts once.
PATHS = [(n0, n1, (n0 + n1) % 2, (n0 + n1 // 2) % 2) for n0, n1 in product(range(4), repeat=2)]


def sync_faults(text, paths=PATHS):
    """The kernels read tiles that nothing wrote and overlap their operands at will, which is no fault of the sync."""
    program = ptolab.load(text)
    for path in paths:
        report = program.check(*(np.ones((ROWS, 64), np.float32) for _ in "xy"), *path)
        assert report.verdict != "incomplete", report
        yield from ((path, f) for f in report.findings if f.kind in ("race", "deadlock", "flag-misuse"))


@settings(derandomize=True, max_examples=50, deadline=None, database=None)
@given(st.integers(0, 10**6))
def test_inserted_sync_is_clean_on_every_path(seed):
    assert not list(sync_faults(with_sync(random_kernel(seed))))


@pytest.mark.parametrize("seed", range(3))
def test_the_checker_would_notice_if_it_were_not(seed):
    texts = (with_sync(random_kernel(seed + 100 * n)) for n in range(100))
    text = next(text for text in texts if text.count("set_flag") > 4)
    assert any(sync_faults(re.sub(r"pto\.(set|wait)_flag.*", "", text)))
