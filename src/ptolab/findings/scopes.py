"""Races in a PyPTO program, told in terms of its scopes and tensors."""

from __future__ import annotations

from typing import Literal

from ptolab.diagnostics import Location
from ptolab.findings.problem import Problem
from ptolab.findings.races import SharedRace

# Why the runtime inferred no edge from the earlier task to the later one.
NoEdge = Literal["manual_scope", "manual_dep", "no_dep", "reader first", "pure output"]


class UnorderedScopes(Problem):
    race: SharedRace
    reason: NoEdge
    earlier: str  # the tasks' names
    later: str
    created: Location | None  # the line that makes the tensor with `manual_dep=True`


class SameConstant(Problem):
    """Two stores that nothing orders, but that put the same value there."""

    race: SharedRace
    value: float
