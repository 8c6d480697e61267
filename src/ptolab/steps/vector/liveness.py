"""Which lanes of each register matter: those that can reach a store.

A load reads its whole width, so the last one of a row runs into whatever lies behind it. That is no access to check.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import lru_cache

import numpy as np

from ptolab.numerics.lanes import LaneFunction, Reach
from ptolab.numerics.plan import Array
from ptolab.trace.vector import Instruction, Opcode, Register, lane_mask, lane_set

Observed = Mapping[Register, Array]  # the values that a run found in the masks and offsets of accesses


@lru_cache(maxsize=16384)
def rescaled(lanes: int, count: int, new_count: int) -> int:
    """The lanes of a register with `new_count` that lie alongside these."""
    common = np.lcm(count, new_count)
    return lane_set(lane_mask(lanes, count).repeat(common // count).reshape(new_count, -1).max(axis=1))


@lru_cache(maxsize=16384)
def _sources(function: LaneFunction, lanes: int, *counts: int) -> list[int]:
    """Finds where a move takes these lanes from, by letting it move the lanes' own numbers."""
    starts = np.cumsum([1, *counts])
    moved = function.call(
        *(np.arange(start, start + count)[None] for start, count in zip(starts, counts, strict=False))
    )[0]
    used = np.zeros(starts[-1], bool)
    used[moved[lane_mask(lanes, len(moved))]] = True
    return [lane_set(used[start : start + count]) for start, count in zip(starts, counts, strict=False)]


def _needs(instruction: Instruction, lanes: int) -> Sequence[int]:
    """The lanes of each operand of a computation that these lanes of its result depend on."""
    operands, reach, count = instruction.operands, instruction.detail.reach, instruction.type.lanes
    if reach in (Reach.LANEWISE, Reach.REPEATED, Reach.ALONGSIDE):
        return [lanes if o.type.lanes == count else rescaled(lanes, count, o.type.lanes) for o in operands]
    if reach is Reach.MOVED:
        return _sources(instruction.detail, lanes, *[operand.type.lanes for operand in operands])
    if reach is Reach.SELECTED:
        active = operands[0].active
        return (lanes, lanes, lanes) if active is None else (0, lanes & active, lanes & ~active)
    return [operand.type.every_lane for operand in operands]


def active_lanes(mask: Register, observed: Observed) -> int:
    """All lanes, if the mask is not known."""
    if mask.active is not None:
        return mask.active
    return lane_set(observed[mask]) if mask in observed else mask.type.every_lane


def live_lanes(instructions: Sequence[Instruction], observed: Observed) -> dict[Register, int]:
    live: dict[Register, int] = {}
    for instruction in reversed(instructions):
        opcode, operands = instruction.opcode, instruction.operands
        lanes = live.get(instruction.result) if instruction.result else instruction.type.every_lane
        if not operands or (not lanes and opcode is not Opcode.SHOW):
            continue
        assert lanes is not None
        if opcode is Opcode.COMPUTE:
            needs = _needs(instruction, lanes)
        elif opcode in (Opcode.GATHER, Opcode.SCATTER):
            needs = [*[lanes & active_lanes(operands[-1], observed)] * (len(operands) - 1), lanes]
        elif opcode is Opcode.SHOW:
            needs = [0] * len(operands)
        else:
            needs = [lanes]
        for operand, needed in zip(operands, needs, strict=True):
            if needed and operand.value is None:
                live[operand] = live.get(operand, 0) | needed
    return live
