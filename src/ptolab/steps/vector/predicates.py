"""Ops that make masks, or change their width."""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from ptolab.ir import types as t
from ptolab.steps.vector.rearrange import halves
from ptolab.steps.vector.tape import Tape, constant, first_lanes
from ptolab.steps.vector.use import VectorUse
from ptolab.trace.faults import Halt
from ptolab.trace.vector import Register

_FRACTIONS = {"PAT_ALL": 1, "PAT_H": 2, "PAT_Q": 4}
_PERIODS = {"PAT_M3": 3, "PAT_M4": 4}


def _bits_for_a_lane(use: VectorUse) -> int:
    type = use.inst.result.type
    assert isinstance(type, t.VMask)
    return 1 if type.lanes else int(type.granularity[1:]) // 8


@lru_cache(maxsize=4096)
def _periodic(count: int, period: int, lanes: int) -> Register:
    return constant(np.arange(lanes) % period < count)


def pattern(tape: Tape, use: VectorUse) -> Register:
    name, bits, step = str(use.attrs["pattern"]), use.type.lanes, _bits_for_a_lane(use)
    if name in _PERIODS:
        return _periodic(1, _PERIODS[name] * step, bits)
    if name in _FRACTIONS:
        return first_lanes(bits // step // _FRACTIONS[name], bits, step)
    count = "0" if name == "PAT_ALLF" else name.removeprefix("PAT_VL")
    if not count.isdecimal():
        raise Halt("invalid", f"{name} is not a pattern of {use.inst.name}")
    if "group" in use.attrs:
        return _periodic(int(count), bits // int(use.attrs["group"]), bits)
    return first_lanes(int(count), bits, step)


def tail(tape: Tape, use: VectorUse, count: int) -> tuple[Register, int]:
    step = _bits_for_a_lane(use)
    lanes = use.type.lanes // step
    return first_lanes(min(count, lanes), use.type.lanes, step), max(count - lanes, 0)


def tail_of_trip(tape: Tape, use: VectorUse, trip: int, count: int) -> Register:
    return tail(tape, use, count - trip * use.type.lanes // _bits_for_a_lane(use))[0]


def first_of_each_group(tape: Tape, use: VectorUse, count: int) -> Register:
    size = int(use.attrs.get("group_size", use.type.lanes))
    return _periodic(min(count, size), size, use.type.lanes)


def complement(tape: Tape, use: VectorUse, src: Register, mask: Register) -> Register:
    return tape.keep(tape.arithmetic("not", src), mask)


def pack(tape: Tape, use: VectorUse, src: Register) -> Register:
    bits = src.type.lanes
    return tape.place(tape.pick(src, 0, None, 2), bits, bits // 2 if use.attrs["part"] == "HIGHER" else 0)


def unpack(tape: Tape, use: VectorUse, src: Register) -> Register:
    low, high = halves(tape, src)
    return tape.place(high if use.attrs["part"] == "HIGHER" else low, src.type.lanes, 0, 2)
