"""Findings in PyPTO's terms."""

from __future__ import annotations

from collections.abc import Sequence

from ptolab.findings import Finding
from ptolab.runtime.pypto.chip import Chip
from ptolab.scripts.python_lines import python_first


def in_pypto_terms(chips: Sequence[Chip], finding: Finding) -> Finding:
    return python_first(finding)
