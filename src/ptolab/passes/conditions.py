"""Which way a branch goes, where that follows from what is known of the loops around it."""

from __future__ import annotations

from collections.abc import Mapping
from math import inf

from ptolab.ir import Inst, Value
from ptolab.ops import OPS
from ptolab.ops.scalar import is_unsigned, relation
from ptolab.passes.affine import Affine, Integers, Unknown

Bounds = tuple[float, float]
Counters = Mapping[Unknown, Bounds]  # tighter bounds for the counters of some loops

FIRST: Bounds = (0, 0)
LATER: Bounds = (1, inf)

# The values of `lhs - rhs` for which a comparison holds.
_HOLDS: Mapping[str, Bounds] = {"eq": (0, 0), "lt": (-inf, -1), "le": (-inf, 0), "gt": (1, inf), "ge": (0, inf)}


def decide(condition: Value, integers: Integers, counters: Counters, negative: Affine | None = None) -> bool | None:
    """None if it may go either way. `negative` is a further number that is known to be below 0."""
    test = condition.maker
    if test is None or test.name not in OPS or OPS[test.name].compute != "compare":
        return None
    lhs, rhs, predicate = integers[test["lhs"]], integers[test["rhs"]], relation(test)
    if is_unsigned(OPS[test.name], test) and min(lhs.bounds()[0], rhs.bounds()[0]) < 0:
        return None
    difference = lhs.plus(rhs, -1)
    low, high = _bounds(difference, counters)
    if negative is not None:
        high = min(high, _bounds(difference.plus(negative, -1), counters)[1] - 1)
        low = max(low, _bounds(difference.plus(negative), counters)[0] + 1)
    least, most = _HOLDS["eq" if predicate == "ne" else predicate]
    if least <= low and high <= most:
        return predicate != "ne"
    return predicate == "ne" if high < least or low > most else None


def overshoot(loop: Inst, integers: Integers) -> Affine:
    """How far the next index of an `scf.for` lies past its upper bound. It is negative if another iteration follows."""
    return integers[loop.body.args[0]].plus(integers[loop["step"]]).plus(integers[loop["upper"]], -1)


def _bounds(value: Affine, counters: Counters) -> Bounds:
    low: float = value.constant
    high = low
    for unknown, factor in value.terms:
        ends = [factor * end for end in _bounds_of_unknown(unknown, counters)]
        low, high = low + min(ends), high + max(ends)
    return low, high


def _bounds_of_unknown(unknown: Unknown, counters: Counters) -> Bounds:
    if unknown.remainder_of:
        dividend, divisor = unknown.remainder_of
        low, high = _bounds(dividend, counters)
        if low == high:
            return low % divisor, low % divisor
    return counters.get(unknown, (unknown.low, unknown.high))
