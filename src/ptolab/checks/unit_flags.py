"""Unit flags, by which a matmul and the op that takes its result out of L0C wait for each other.

Each block of L0C has one bit. A flagged matmul waits until the bits of its result are clear, and sets them if its phase
is final. A flagged store or move waits until they are set, and clears them if its phase is final (Ascend C manual,
"UnitFlag"). As with other flags, their use is judged in program order.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from ptolab.checks.facts import step_fact
from ptolab.diagnostics import Kind
from ptolab.findings import Problem
from ptolab.findings.sync import UnitFlagFault, UnitFlagMisused
from ptolab.ordering.memo import memoized
from ptolab.ordering.path_analysis import PathAnalysis, TraceRecord
from ptolab.trace import Command
from ptolab.trace import commands as c

BLOCK = 1024  # bytes in a 16x16 block. Its two bits are taken together, so that a tail of rows is no fault


class _Fault(NamedTuple):
    name: UnitFlagFault
    positions: tuple[int, ...]


def _blocks(command: Command) -> frozenset[int]:
    boxes = (box for access in command.local if access.space == "acc" for box in access.footprint)
    runs = ((start, start + box.length - 1) for box in boxes for start in box.starts())
    return frozenset(block for first, last in runs for block in range(first // BLOCK, last // BLOCK + 1))


@memoized
def _first_fault(analysis: PathAnalysis) -> _Fault | None:
    """After one fault, nothing tells which store belongs to which matmul."""
    path = analysis.path
    if not path.mask(_has_unit_flag).any():
        return None
    flagged = {command: _blocks(command) for command in path.commands if _has_unit_flag(command)}
    set_at: dict[int, int] = {}
    last_matmul: tuple[int, ...] = ()
    for position in path.marked(_has_unit_flag).tolist():
        command = path.command(position, c.Work)
        blocks, is_final = flagged[command], command.unit_flag == "final"
        if isinstance(command, c.Matmul):
            if taken := blocks & set_at.keys():
                return _Fault("not-cleared", (position, set_at[min(taken)]))
            last_matmul = (position,)
            if is_final:
                set_at |= dict.fromkeys(blocks, position)
        elif not blocks <= set_at.keys():
            return _Fault("not-set", (position, *last_matmul))
        elif is_final:
            for block in blocks:
                del set_at[block]
    return _Fault("left-set", (min(set_at.values()),)) if set_at else None


def _has_unit_flag(command: Command) -> bool:
    return isinstance(command, c.Work) and command.has_unit_flag


def unit_flag_faults(record: TraceRecord) -> Iterator[Problem]:
    fault = _first_fault(record.analysis)
    if fault and (record.whole or fault.name != "left-set"):
        steps = tuple(step_fact(record, position) for position in fault.positions)
        kind: Kind = "flag-misuse" if fault.name == "left-set" else "deadlock"
        yield UnitFlagMisused(kind=kind, places=tuple(step.location for step in steps), fault=fault.name, steps=steps)
