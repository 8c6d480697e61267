"""The checker advises in the IR's words. The author of a Python kernel gets the same advice in Python's."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ptolab.api.kernels import KernelProgram
from ptolab.api.options import Options

if TYPE_CHECKING:
    from ptolab.report import Report

_SPELLINGS = {
    r"pto\.barrier <PIPE_(\w+)>": r"pto.pipe_barrier(pto.Pipe.\1)",
    r"pto\.fence\.barrier_all[^`]*": "pto.fence()",
    r"; `ptolab fix`.*": "",  # it edits IR only
    r"pto\.cmo\.cacheinvalid": "pto.flush_cache",
}


def _in_python(advice: str) -> str:
    for pattern, spelling in _SPELLINGS.items():
        advice = re.sub(pattern, spelling, advice)
    return advice


class TracedProgram(KernelProgram):
    def attempt(self, args: Sequence[Any], options: Options) -> Report:
        report = super().attempt(args, options)
        report.findings = [replace(finding, help=_in_python(finding.help)) for finding in report.findings]
        return report
