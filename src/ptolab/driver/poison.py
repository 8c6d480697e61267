"""A run with the hazard analysis on. It is run again only if it may have used uninitialized data."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ptolab.checks import Checker
from ptolab.checks.uninitialized import Replay, Suspect, confirmed, not_followed, suspects
from ptolab.device import Machine
from ptolab.diagnostics import InputError
from ptolab.driver.runner import Runner
from ptolab.engine.buffers import GlobalBuffer
from ptolab.findings import Problem

# All ones is a NaN, which survives even a product with zero. The second is large, and so survives a maximum.
OTHER_FILLS = 0xFF, 0x7F
LONG_RUN = 20_000  # steps; a longer run is not repeated for padding alone


def checked_problems(runner: Runner, memo: dict[Any, Any]) -> list[Problem]:
    checker = Checker(runner.target, strict=runner.options.strict, notes=runner.options.notes, memo=memo)
    machine = runner.run([checker], undoable=True)
    problems = [*machine.problems, *checker.problems()]
    # An op that was refused, or that ran before its producer, leaves bytes unwritten: that fault is the one to fix.
    if any(problem.severity == "error" for problem in problems):
        return problems
    found = suspects(checker.happens_before, _arguments(machine))
    if not found:
        return problems
    is_long = sum(len(record.analysis.path) for record in checker.happens_before.table.records) > LONG_RUN
    if is_long and not runner.options.strict and all(suspect.is_padding for suspect in found):
        return [*problems, not_followed(found)]
    for fill in OTHER_FILLS[: 1 if is_long else None]:
        if shown := _uninitialized(runner, machine, checker, found, fill):
            return [*problems, *shown]
    return problems


def _arguments(machine: Machine) -> dict[int, GlobalBuffer]:
    return {number: buffer for number, buffer in machine.memory.buffers.items() if not buffer.allocated}


def _uninitialized(
    runner: Runner, machine: Machine, checker: Checker, found: Sequence[Suspect], fill: int
) -> list[Problem]:
    """Runs again with other bytes in undefined memory and compares. The arguments keep the first run's results."""
    memory, arguments = machine.memory, _arguments(machine)
    undefined = {suspect.buffer for suspect in found} & arguments.keys()
    written = {number for number, buffer in arguments.items() if buffer.snapshot is not None}
    results = {number: arguments[number].data.copy() for number in written | undefined}
    replay = Replay(checker.happens_before.table)
    changed = {}
    second = None
    try:
        memory.undo()
        for number in undefined:
            arguments[number].data.fill(fill)
        try:
            second = runner.repeat(fill, [replay])
        except InputError:
            replay.changed = "the orchestration"
        for number, result in results.items():
            data, original = arguments[number].data, arguments[number].snapshot
            differs = data != result
            if number in undefined:  # what neither run wrote is no result
                differs &= (data != fill) | (original is not None and result != original)
            if np.any(differs):
                changed[number] = differs
    finally:
        if second is not None:
            second.memory.undo()
        for number, result in results.items():
            arguments[number].data[...] = result
    return confirmed(checker.happens_before.table, found, changed, replay.changed)
