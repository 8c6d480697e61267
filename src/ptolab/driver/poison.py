"""A run with the hazard analysis on. It is run again only if values decide where uninitialized data goes."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from ptolab.checks import Checker
from ptolab.checks.uninitialized import Replay, UninitializedData
from ptolab.device import Machine
from ptolab.diagnostics import InputError
from ptolab.driver.runner import Runner
from ptolab.engine.buffers import GlobalBuffer
from ptolab.engine.memory import GlobalMemory
from ptolab.findings import Problem
from ptolab.findings.search import NeedsValues

# In every float format the first is a NaN, which survives a product with zero. The others are far above and below zero.
OTHER_FILLS = 0xFF, 0x7F, 0xF0
# An op that was refused, a hang, or a read that ran before its producer leaves bytes unwritten.
_LEAVE_BYTES_UNWRITTEN = "invalid", "out-of-bounds", "unsupported", "deadlock", "race"


def checked_problems(runner: Runner, checker: Checker, is_waived: Callable[[Problem], bool]) -> list[Problem]:
    machine = runner.run([checker])
    problems = [*machine.problems, *checker.problems(is_waived, partial(_word, machine))]
    causes = [p for p in problems if p.severity == "error" and p.kind in _LEAVE_BYTES_UNWRITTEN and not is_waived(p)]
    if any(cause.kind != "race" for cause in causes):
        return problems
    data = UninitializedData(checker.happens_before, _arguments(machine))
    found = data.known()
    if data.undecided and runner.options.engine == "skeleton":
        found += (NeedsValues(kind="uninitialized", severity="note", places=(at,)) for at in data.undecided_places())
    elif data.undecided:
        tries = (_with_other_contents(runner, machine, checker, data, fill) for fill in OTHER_FILLS)
        found += next((shown for shown in tries if shown), data.unconfirmed())
    racing = {str(place) for cause in causes for place in cause.places}
    return [*problems, *(problem for problem in found if str(problem.places[0]) not in racing)]


def _arguments(machine: Machine) -> dict[int, GlobalBuffer]:
    return {number: buffer for number, buffer in machine.memory.buffers.items() if not buffer.allocated}


def _word(machine: Machine, address: int) -> tuple[int, int] | None:
    """What an i32 in one of the caller's arrays held before the run, and holds now."""
    for number, buffer in machine.memory.buffers.items():
        offset = address - machine.memory.info[number].origin
        if buffer in machine.memory.written and 0 <= offset <= len(buffer.data) - 4:
            words = machine.memory.undo_log.original(buffer, offset, offset + 4), buffer.data[offset : offset + 4]
            before, after = (word.view(np.int32).item() for word in words)
            return before, after
    return None


def _with_other_contents(
    runner: Runner, machine: Machine, checker: Checker, data: UninitializedData, fill: int
) -> list[Problem]:
    """Runs again with other bytes in undefined memory and compares. The arguments keep the first run's results."""
    arguments = _arguments(machine)
    undefined = data.unwritten & arguments.keys()
    written = {number for number, buffer in arguments.items() if not buffer.untouched}
    results = {number: arguments[number].data.copy() for number in written | undefined}
    originals = {number: machine.memory.undo_log.original(arguments[number]) for number in undefined}
    replay = Replay(checker.happens_before.table)
    changed = {}
    memory, blank = GlobalMemory(runner.allocation, fill, undoable=True), [arguments[number] for number in undefined]
    try:
        with runner.repeated(memory, [replay], blank=blank):
            for number, result in results.items():
                now = arguments[number].data
                differs = now != result
                if number in undefined:  # what neither run wrote is no result
                    differs &= (now != fill) | (result != originals[number])
                if np.any(differs):
                    changed[number] = differs
    except InputError:
        replay.changed = "the orchestration"
    return data.confirmed(changed, replay.changed)
