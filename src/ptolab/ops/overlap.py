"""Which inputs an op's result may be laid over. The memory planner and the rule read the same entry of the row."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from ptolab.ir import Value
from ptolab.ir.types import Tile
from ptolab.ops.definition import Effect, Op, OpView, RunView
from ptolab.ops.rules import Test, named


class _Bytes(NamedTuple):
    """`runs` runs of `size` bytes, `pitch` apart."""

    start: int
    runs: int
    size: int
    pitch: int

    @property
    def end(self) -> int:
        return self.start + (self.runs - 1) * self.pitch + self.size

    def meets(self, other: _Bytes) -> bool:
        end, other_end = self.end, other.end
        if end <= other.start or other_end <= self.start or min(self.runs, self.size, other.runs, other.size) <= 0:
            return False
        for start in range(self.start, min(end, other_end), self.pitch):
            first = max(0, (start - other.start - other.size) // other.pitch + 1)  # the first run to end after `start`
            if first < other.runs and other.start + first * other.pitch < start + self.size:
                return True
        return False


def _touched(use: OpView, role: str, value: Value, start: int) -> _Bytes:
    tile = use.tile(value)
    size = tile.element.size
    _, _, rows, cols = use.op.by_role[role].extent(use, value)
    height, width = use.allocated_shape(value) if isinstance(use, RunView) else tile.shape
    if tile.blayout == "row_major":
        return _Bytes(start, rows, cols * size, width * size)
    return _Bytes(start, cols, rows * size, height * size)


def _starts(use: OpView, first: Value, second: Value) -> tuple[int, int] | None:
    """Where two tiles start, if enough is known to tell which bytes they share. The text alone places no subview."""
    if isinstance(use, RunView):
        return use.start(first), use.start(second)
    one, other = (0, 0) if first is second else (use.address(first), use.address(second))
    if one is None or other is None or (one != other and None in (*use.known_valid(first), *use.known_valid(second))):
        return None
    return one, other


def _shared(use: OpView, written_role: str, role: str, value: Value) -> tuple[_Bytes, _Bytes] | None:
    """What the op writes to one tile and touches of another, if the two are known to meet."""
    target = use.operand(written_role)
    starts = _starts(use, target, value)
    if starts is None:
        return None
    written, other = _touched(use, written_role, target, starts[0]), _touched(use, role, value, starts[1])
    return (written, other) if written.meets(other) else None


def share_bytes(use: OpView, written_role: str, role: str, value: Value) -> bool:
    return _shared(use, written_role, role, value) is not None


def _overtakes(use: OpView, value: Value, written: _Bytes, read: _Bytes) -> bool:
    """Whether the writes get ahead of the reads: from the start, within a row, or by the last row."""
    lead = written.start - read.start
    growth = read.size // use.element(value).size * use.element("dst").size - read.size
    drift = (min(read.runs, written.runs) - 1) * (written.pitch - read.pitch)
    return lead + max(growth, 0) + max(drift, 0) > 0


@cache
def _input_roles(op: Op) -> list[str]:
    return [operand.role for operand in op.operands if operand.effect is Effect.READ]


def never(use: OpView) -> bool:
    return False


class Overlap:
    """A vector op streams through its operands, so it may write where it has just read, but not where it is yet to.

    apart    the inputs that it reads out of step with its writes, or again after the first of them
    fatal    whether that is so on this target and in this form, if not always; a planner keeps them apart anyway
    staged   whether, where it is not so, the op does not stream either, but reads what it overwrites beforehand
    """

    def __init__(self, apart: str = "", fatal: Test | None = None, staged: bool = False) -> None:
        self.apart = apart.split()
        self.fatal = fatal
        self.staged = staged

    def __call__(self, use: OpView) -> Iterator[str]:
        inputs = _input_roles(use.op)
        for role, value in zip(use.inst.roles, use.inst.operands, strict=True):
            shared = _shared(use, "dst", role, value) if role in inputs and isinstance(value.type, Tile) else None
            if shared is None:
                continue
            is_apart = role in self.apart
            if is_apart and (self.fatal is None or self.fatal(use)):
                yield f"{named(use, 'dst')} lies over {role} {value}, which is still read after the first write"
            elif not (is_apart and self.staged) and _overtakes(use, value, *shared):
                yield f"{named(use, 'dst')} lies over {role} {value}, and overwrites parts before they are read"


def may_overwrite(use: OpView, value: Value) -> bool:
    """Whether a planner may give `dst` the address of this input, when nothing reads the input afterwards."""
    entry = next((rule for rule in use.op.rules if isinstance(rule, Overlap)), None)
    if entry is None:
        return False
    roles = [role for role, operand in zip(use.inst.roles, use.inst.operands, strict=True) if operand is value]
    if any(role in entry.apart or use.op.by_role[role].effect is not Effect.READ for role in roles):
        return False
    source, result = use.tile(value), use.tile("dst")
    return (source.shape, source.element.size, source.blayout) == (result.shape, result.element.size, result.blayout)
