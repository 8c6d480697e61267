"""Reductions. VPTO's put their results in the first lanes of a register, and zero the rest."""

from __future__ import annotations

from ptolab.numerics import lanes
from ptolab.ops.rules import BLOCK_BYTES
from ptolab.steps.vector.arithmetic import as_predicate
from ptolab.steps.vector.tape import Tape, filled
from ptolab.steps.vector.use import VectorUse
from ptolab.trace.vector import Register


def _active(tape: Tape, name: str, src: Register, mask: Register) -> Register:
    return tape.select(mask, src, filled(lanes.identity(name, src.type.dtype), src.type))


def _reduced(tape: Tape, use: VectorUse, name: str, src: Register, mask: Register, groups: int = 1) -> Register:
    return tape.apply(lanes.reduction(name, groups, use.type.dtype), _active(tape, name, src, mask))


def total(tape: Tape, use: VectorUse, src: Register, mask: Register) -> Register:
    return tape.place(_reduced(tape, use, "add", src, mask), use.type.lanes)


def extreme(tape: Tape, use: VectorUse, src: Register, mask: Register) -> Register:
    """The value, and then its first index."""
    index = tape.apply(lanes.first_extreme(use.variant), _active(tape, use.variant, src, mask))
    both = tape.apply(lanes.JOIN, _reduced(tape, use, use.variant, src, mask), tape.view(index, use.type.dtype))
    return tape.place(both, use.type.lanes)


def marked_extreme(tape: Tape, use: VectorUse, src: Register, mask: Register) -> tuple[Register, Register]:
    value = _reduced(tape, use, use.variant, src, mask)
    matches = tape.keep(tape.apply(lanes.comparison("eq"), src, value), mask)
    return tape.place(value, use.type.lanes), as_predicate(tape, matches, mask.type.lanes)


def by_blocks(tape: Tape, use: VectorUse, src: Register, mask: Register) -> Register:
    return tape.place(_reduced(tape, use, use.variant, src, mask, src.type.size // BLOCK_BYTES), use.type.lanes)


def by_groups(tape: Tape, use: VectorUse, src: Register, mask: Register) -> Register:
    """VMI's result has a lane for each group."""
    groups = use.groups or 1
    return tape.place(_reduced(tape, use, use.variant, src, mask, groups), use.type.lanes)


def prefix_sum(tape: Tape, use: VectorUse, src: Register, mask: Register) -> Register:
    return tape.keep(tape.arithmetic("prefix_sum", tape.keep(src, mask)), mask)


def histogram(tape: Tape, use: VectorUse, acc: Register, src: Register, mask: Register, half: int = 0) -> Register:
    bins = acc.type.lanes
    function = lanes.histogram(half * bins, bins, use.variant == "cumulative")
    counts = tape.apply(function, tape.keep(src, mask), tape.mask_of(mask, src.type.lanes))
    return tape.arithmetic("add", acc, counts)
