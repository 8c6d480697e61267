"""The pairs of element types that one `tcvt` converts, and chains of them for the other pairs.

The tables are those of pto-isa's `npu/a2a3/TCvt.hpp` and `npu/a5/TCvt.hpp`. For any other pair A5's library does not
compile, and A2/A3's compiles but issues no instruction.
"""

from __future__ import annotations

from collections import deque

from ptolab.ir import types as t
from ptolab.target import Target

_A3_PAIRS = {
    "f32": "f32 f16 bf16 i16 i32 i64",
    "f16": "f32 i32 i16 i8 ui8",
    "bf16": "f32 i32",
    "i8": "f16",
    "ui8": "f16",
    "i16": "f32 f16",
    "i32": "f32 f16 i16 i64",
    "i64": "f32 i32",
}
_A5_PAIRS = {
    "f32": "f32 f16 bf16 i16 i32 i64 f8E4M3FN f8E5M2 hif8",
    "f16": "f32 i32 i16 i8 ui8 hif8",
    "bf16": "f32 f16 i32 f4E2M1x2 f4E1M2x2",
    "i8": "f16 i16 i32",
    "ui8": "f16 ui16",
    "i16": "f32 f16 i32 ui8 ui32",
    "i32": "f32 i16 i64 ui8 ui16",
    "ui32": "i16 ui8 ui16",
    "i64": "f32 i32",
    "f8E4M3FN": "f32",
    "f8E5M2": "f32",
    "hif8": "f32",
    "f4E2M1x2": "bf16",
    "f4E1M2x2": "bf16",
}
_SIGNIFICANT_BITS = {"f32": 24, "f16": 11, "bf16": 8}


def _signless(element: t.Scalar) -> t.Scalar:
    """`si8` and `i8` are one type in C++."""
    return t.Scalar(element.name.removeprefix("s"))


def direct_conversions(source: t.Scalar, target: Target) -> list[t.Scalar]:
    """The types that one `tcvt` makes of this one."""
    pairs = _A5_PAIRS if target.is_a5 else _A3_PAIRS
    return [t.Scalar(name) for name in pairs.get(_signless(source).name, "").split()]


def converts_directly(source: t.Scalar, dest: t.Scalar, target: Target) -> bool:
    return _signless(dest) in direct_conversions(source, target)


def _holds(wide: t.Scalar, narrow: t.Scalar) -> bool:
    """Whether every value of one type is a value of the other."""
    if wide.is_float and narrow.is_float:
        return wide.name in _SIGNIFICANT_BITS and wide.bits > narrow.bits
    if wide.is_float:
        return narrow.bits <= _SIGNIFICANT_BITS.get(wide.name, 0)
    loses_sign = wide.is_unsigned and not narrow.is_unsigned
    return not narrow.is_float and wide.bits > narrow.bits and not loses_sign


def conversion_chain(source: t.Scalar, dest: t.Scalar, target: Target) -> list[t.Scalar] | None:
    """The result types of the fewest saturating `tcvt`s that convert `source` to `dest`; None if there are none.

    Each type on the way holds all values of the source or of the result. A float that becomes an integer is rounded
    only once: f32 goes to i8 by way of i16 and f16, since f16 alone would turn 2.5001 into 2.5, and that into 2.
    """
    source, goal = _signless(source), _signless(dest)
    if source == goal:
        return []
    paths = deque([[source]])
    while paths:
        path = paths.popleft()
        steps = direct_conversions(path[-1], target)
        if goal in steps:
            return [*path[1:], dest]
        for step in steps:
            rounds_once = goal.is_float or not all(element.is_float for element in (*path, step))
            if step not in path and (_holds(step, source) or (_holds(step, goal) and rounds_once)):
                paths.append([*path, step])
    return None
