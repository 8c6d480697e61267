"""Shrinks the arguments that show a finding, and tells on which of them it depends."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from ptolab.search.samples import Sample
from ptolab.search.symbolic.terms import Variable

Shows = Callable[[Sample], bool | None]  # None if the sample is not allowed, or was not run
_FLOATS = (1.0, 0.0, -1.0, 0.5)
_SCANNED = 4  # the least values are all tried, since faults that depend on parity defeat a bisection


class Minimal(NamedTuple):
    sample: Sample
    needed: list[Variable]  # with another value of one of these, some run did not show it
    condition: str


def minimized(sample: Sample, shows: Shows) -> Minimal:
    for unknown, _ in sample.values:
        sample = _shrunk(sample, unknown, shows)
    needed, clauses = [], []
    for unknown, value in sample.values:
        if any(cell[0] == unknown for cell, _ in sample.cells):
            needed.append(unknown)
            clauses.append("")
            continue
        seen = {
            probe: shown
            for probe in _probes(unknown, value)
            if (shown := shows(sample.changed({unknown: probe}))) is not None
        }
        if not seen or not all(seen.values()):
            needed.append(unknown)
        if not all(seen.values()):
            clauses.append(_clause(unknown, value, seen | {value: True}))
    telling = [clause for clause in clauses if not clause.endswith(" > 0")] or clauses
    return Minimal(sample, needed, " and ".join(telling) if all(clauses) else "")


def _shrunk(sample: Sample, unknown: Variable, shows: Shows) -> Sample:
    def at(value: Any) -> Sample:
        return sample.changed({unknown: value})

    value, least = sample[unknown], int(max(unknown.low, 0)) if not unknown.type.is_float else 0
    if any(cell[0] == unknown for cell, _ in sample.cells):
        uniform = (value, *(own for cell, own in sample.cells if cell[0] == unknown))
        bare = replace(sample, cells=tuple(item for item in sample.cells if item[0][0] != unknown))
        found = next((trial for own in uniform if shows(trial := bare.changed({unknown: own}))), None)
        return _shrunk(found, unknown, shows) if found else sample
    if unknown.type.is_float:
        return sample
    for small in range(least, min(value, least + _SCANNED) if value >= 0 else _SCANNED):
        if shows(at(small)):
            return at(small)
    low = least + _SCANNED
    if value > low and not shows(at(value - 1)):
        return sample
    while low < value:
        middle = (low + value) // 2
        low, value = (low, middle) if shows(at(middle)) else (middle + 1, value)
    return at(value)


def _probes(unknown: Variable, value: Any) -> list[Any]:
    if unknown.type.is_float:
        return [probe for probe in _FLOATS if probe != value]
    near = (value - 2, value - 1, value + 1, value + 2, 2 * value + 2, 2 * value + 3, 0, 1)
    return [
        probe
        for probe in dict.fromkeys(near)
        if probe != value and max(unknown.low, min(value, 0)) <= probe <= unknown.high
    ]


def _clause(unknown: Variable, value: Any, seen: dict[Any, bool]) -> str:
    """The simplest statement that agrees with all the runs, if there is one."""
    lone = next((probe for probe, shown in seen.items() if not shown), None)
    tests: dict[str, Callable[[Any], bool]] = {f"{unknown} == {value}": lambda v: v == value}
    if unknown.type.is_float:
        tests[f"{unknown} != {lone}"] = lambda v: v != lone
    else:
        tests[f"{unknown} > {value - 1}"] = lambda v: v >= value
        tests[f"{unknown} % 2 == {value % 2}"] = lambda v: v % 2 == value % 2
        tests[f"{unknown} >= {value} and {unknown} % 2 == {value % 2}"] = lambda v: v >= value and v % 2 == value % 2
    return next((text for text, test in tests.items() if all(test(v) == shown for v, shown in seen.items())), "")
