"""Words for a broken rule, which brings its own."""

from __future__ import annotations

from ptolab.findings import BrokenRule
from ptolab.report.wording.languages import Language
from ptolab.report.wording.phrases import Words


def broken_rule(problem: BrokenRule, language: Language) -> Words:
    return Words(problem.message, why=problem.why, help=problem.help)
