"""Ops that work lane by lane, and those that make a vector from a scalar."""

from __future__ import annotations

import numpy as np

from ptolab.numerics import lanes
from ptolab.steps.vector.tape import Number, Tape, first_lanes, strided, unsigned
from ptolab.steps.vector.use import VectorUse
from ptolab.trace.vector import Register


def _as_declared(tape: Tape, use: VectorUse, role: str, value: Register) -> Register:
    return tape.view(value, unsigned(value.type.dtype.itemsize)) if use.signless_is_unsigned(role) else value


def lanewise(
    tape: Tape,
    use: VectorUse,
    mask: Register | None = None,
    acc: Register | None = None,
    src: Register | None = None,
    lhs: Register | None = None,
    rhs: Register | None = None,
    scalar: Number | None = None,
) -> Register:
    first, *others = (operand for operand in (src, acc, lhs, rhs, scalar) if operand is not None)
    assert isinstance(first, Register)
    if use.variant == "shr":
        first = _as_declared(tape, use, "src" if src else "lhs", first)
    return tape.keep(tape.arithmetic(use.variant, first, *others), mask)


def with_carry(
    tape: Tape, use: VectorUse, lhs: Register, rhs: Register, mask: Register, carry: Register | None = None
) -> tuple[Register, Register]:
    count, subtracts = lhs.type.lanes, use.variant == "sub"
    carry = tape.mask_of(carry, count) if carry else first_lanes(count if subtracts else 0, count)
    addend = tape.arithmetic("not", rhs) if subtracts else rhs
    total = tape.arithmetic("add", tape.arithmetic("add", lhs, addend), tape.convert(carry, lhs.type.dtype))
    carried = tape.apply(lanes.carry_out(subtracts), lhs, rhs, carry)
    return tape.keep(total, mask), as_predicate(tape, tape.keep(carried, mask), mask.type.lanes)


def as_predicate(tape: Tape, bits: Register, count: int) -> Register:
    """From a bit for each lane to the `count` bits of a mask."""
    return tape.place(bits, count, 0, count // bits.type.lanes)


def wide_product(tape: Tape, use: VectorUse, lhs: Register, rhs: Register, mask: Register) -> tuple[Register, ...]:
    return tuple(tape.keep(tape.arithmetic(half, lhs, rhs), mask) for half in ("mul", "mulhi"))


def compare(
    tape: Tape,
    use: VectorUse,
    mask: Register | None = None,
    src: Register | None = None,
    scalar: Number = 0,
    lhs: Register | None = None,
    rhs: Register | None = None,
) -> Register:
    first = src or lhs
    assert first
    relation = str(use.attrs.get("cmp_mode") or use.attrs.get("cmp") or use.attrs.get("predicate"))
    if first.type.dtype.kind in "iu" and len(relation) == 3:  # such as "slt"
        first = tape.view(first, np.dtype(f"{'i' if relation[0] == 's' else 'u'}{first.type.dtype.itemsize}"))
        relation = relation[1:]
    else:
        first = _as_declared(tape, use, "src" if src else "lhs", first)
    holds = tape.apply(lanes.comparison(relation), first, tape.typed(rhs or scalar, first.type.dtype))
    return as_predicate(tape, tape.keep(holds, mask), use.type.lanes)


def select(tape: Tape, use: VectorUse, lhs: Register, rhs: Register, mask: Register) -> Register:
    return tape.select(mask, lhs, rhs)


def broadcast(tape: Tape, use: VectorUse, src: Number, mask: Register | None = None) -> Register:
    if isinstance(src, Register) and src.type.lanes > 1:
        lane = src.type.lanes - 1 if use.attrs.get("position") == "HIGHEST" else 0
        src = tape.pick(src, lane, lane + 1)
    return tape.keep(tape.repeat(tape.typed(src, use.type.dtype), use.type.lanes), mask)


def iota(tape: Tape, use: VectorUse, base: Number) -> Register:
    groups = int(use.attrs.get("group", 1))
    ramp = strided(groups, 0, use.type.lanes // groups, -1 if use.attrs.get("order") == "DESC" else 1)
    return tape.arithmetic("add", tape.convert(ramp, use.type.dtype), base)
