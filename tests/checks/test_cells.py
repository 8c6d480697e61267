"""Pairing accesses a few cells at a time gives the same verdicts as pairing them all at once."""

import numpy as np
import pytest
from checks.test_cases import CASES, check

from ptolab.ordering import cells, conflicts


@pytest.mark.parametrize("seed", range(5))
def test_regions_share_a_cell_exactly_if_they_overlap(seed, monkeypatch):
    monkeypatch.setattr(cells, "PART_ROWS", 7)
    rng = np.random.default_rng(seed)
    start = rng.integers(0, 200, 30)
    end = start + rng.integers(1, 40, 30)
    shared = np.zeros((30, 30), bool)
    parts = list(cells.Cells(np.arange(30), start, end).parts(np.ones(30, np.int64)))
    for region, cell in parts:
        ours, theirs = np.nonzero(cell[:, None] == cell)
        shared[region[ours], region[theirs]] = True
    assert len(parts) > 1
    assert (shared == (start[:, None] < end) & (start < end[:, None])).all()


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
def test_small_parts_give_the_same_findings(path, monkeypatch):
    def findings():
        report = check(path.name, path.read_text())
        return {(f.code, f.severity, *(at.line for at in f.locations[:2])) for f in report.findings}

    whole = findings()
    monkeypatch.setattr(cells, "PART_ROWS", 1)
    monkeypatch.setattr(conflicts, "PART_ROWS", 1)
    assert findings() == whole
