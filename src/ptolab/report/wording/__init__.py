"""Turns problems into findings. This is the only package that puts a fault into words."""

from __future__ import annotations

from importlib import import_module

from ptolab.findings import Finding, Problem
from ptolab.findings.names import cores_phrase
from ptolab.report.wording.languages import LANGUAGES, Language
from ptolab.report.wording.phrases import Words

__all__ = ["LANGUAGES", "Language", "worded"]


def worded(problem: Problem, language: Language) -> Finding:
    """A problem of `findings/X.py` is worded by the function of `wording/X.py` that is named after its code."""
    module = import_module(f"{__name__}.{type(problem).__module__.rpartition('.')[2]}")
    words: Words = getattr(module, problem.code.replace("-", "_"))(problem, language)
    locations, notes = tuple(words.locations) or problem.places, tuple(words.notes)
    if problem.first_on:
        core, devices = problem.first_on
        notes += (f"first seen on {cores_phrase([core], devices)}",)
        if core.task.location:
            locations += (core.task.location.labelled(f"submits {core.task.name}"),)
    kind, severity = problem.kind, problem.severity
    return Finding(kind, severity, words.message, locations, words.why, words.help, notes, problem.count, problem)
