"""Rewrites a vector scope so that it computes less, and leaves the same bytes in UB.

Lowered code spends whole registers on single numbers: a sum in lane 0, or one value in every lane. Here such a register
has one lane, and NumPy broadcasts it. Work on lanes that reach no store is dropped, as are masks that
hide only those.
"""

from __future__ import annotations

from functools import lru_cache
from typing import Any

import numpy as np

from ptolab.numerics import lanes
from ptolab.numerics.lanes import LaneFunction, Reach
from ptolab.trace.storage import arena_of
from ptolab.trace.vector import Instruction, Opcode, Register, RegisterType, VectorScope, register_type

_ROOM = 4  # depths are multiplied by this, to leave room for a register to be narrowed and widened again


@lru_cache(maxsize=4096)
def _first_lane_of_constant(register: Register) -> Register:
    assert register.value is not None
    return Register(register_type(register.type.dtype, 1), register.value[:, :1])


@lru_cache(maxsize=4096)
def _keeps_first_lane(function: LaneFunction, *types: RegisterType) -> bool:
    """Whether a move leaves lane 0 of its first operand in lane 0."""
    probes = [np.zeros((1, type.lanes), np.int8) for type in types]
    probes[0][0, 0] = 1
    return bool(function.call(*probes)[0, 0])


class Narrowing:
    """A register with one lane stands for any whose lanes that matter all hold that value."""

    def __init__(self, command: VectorScope) -> None:
        self._new: dict[Register, Register] = {}
        self._adapted: dict[tuple[Register, int], Register] = {}
        self._groups: dict[tuple[Any, ...], list[Instruction]] = {}
        self._depths: dict[Register, int] = {}
        for instruction, depth, live in zip(command.instructions, command.depths, command.live, strict=True):
            if live:
                self._rewrite(instruction, _ROOM * depth, live)
        self.watched = [self._whole(register) for register in command.watched]

        # The instructions in a valid order, in groups that do the same and do not depend on each other.
        self.batches = [self._groups[key] for key in sorted(self._groups, key=lambda key: key[0])]

    def _put(self, depth: int, one: Instruction) -> None:
        kind = one.detail
        if one.opcode is not Opcode.COMPUTE:
            kind = (one.opcode, kind, arena_of(one.address)) if kind else one
        self._groups.setdefault((depth, kind, one.type, *[operand.type for operand in one.operands]), []).append(one)

    def _add(self, depth: int, like: Instruction, operands: tuple[Register, ...], type: RegisterType) -> Register:
        result = Register(type)
        self._depths[result] = depth
        self._put(depth, Instruction(like.opcode, like.detail, operands, type, result, like.address))
        return result

    def _adapt(self, register: Register, function: LaneFunction, count: int) -> Register:
        if (register, count) not in self._adapted:
            type = register_type(register.type.dtype, count)
            if register.value is None:
                like = Instruction(Opcode.COMPUTE, function, (), type)
                adapted = self._add(self._depths[register] + 1, like, (register,), type)
            else:
                adapted = Register(type, function.call(register.value))
            self._adapted[register, count] = adapted
        return self._adapted[register, count]

    def _now(self, old: Register) -> Register:
        """One that was dropped, as none of its lanes matters, may be anything."""
        if old.value is not None:
            return old
        if old not in self._new:
            self._new[old] = Register(register_type(old.type.dtype, 1), np.zeros((1, 1), old.type.dtype))
        return self._new[old]

    def _whole(self, old: Register) -> Register:
        new, count = self._now(old), old.type.lanes
        return new if new.type is old.type else self._adapt(new, lanes.repeating(count), count)

    def _first(self, old: Register) -> Register:
        new = self._now(old)
        if new.type.lanes == 1:
            return new
        return self._adapt(new, lanes.picking(0, 1), 1) if new.value is None else _first_lane_of_constant(new)

    def _rewrite(self, old: Instruction, depth: int, live: int) -> None:
        if old.result is None:
            operands = tuple(map(self._now if old.opcode is Opcode.WRITE else self._whole, old.operands))
            self._put(depth, Instruction(old.opcode, old.detail, operands, old.type, None, old.address))
        elif old.opcode is Opcode.COMPUTE:
            self._new[old.result] = self._computed(old, depth, live)
        else:
            type = register_type(old.type.dtype, 1) if old.opcode is Opcode.READ and live == 1 else old.type
            self._new[old.result] = self._add(depth, old, tuple(map(self._whole, old.operands)), type)

    def _computed(self, old: Instruction, depth: int, live: int) -> Register:
        reach, first, count = old.detail.reach, old.operands[0], old.type.lanes
        if reach is Reach.SELECTED and first.active is not None and live & first.active in (0, live):
            chosen = old.operands[1 if live & first.active else 2]
            return self._first(chosen) if live == 1 and chosen.value is not None else self._now(chosen)
        if reach is Reach.REPEATED and (live == 1 or self._now(first).type.lanes == 1):
            return self._first(first)
        if reach is Reach.MOVED and live == 1 and _keeps_first_lane(old.detail, *[o.type for o in old.operands]):
            return self._first(first)
        if reach in (Reach.LANEWISE, Reach.SELECTED) and all(o.type.lanes in (1, count) for o in old.operands):
            operands = tuple(map(self._first if live == 1 else self._now, old.operands))
            widest = max(operand.type.lanes for operand in operands)
            return self._add(depth, old, operands, register_type(old.type.dtype, widest))
        return self._add(depth, old, tuple(map(self._whole, old.operands)), old.type)
