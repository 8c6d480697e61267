"""Which inputs an op's result may be laid over. The memory planner and the rule read the same entry of the row."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from ptolab.ir import Value
from ptolab.ops.definition import Effect, OpView
from ptolab.ops.rules import Test, named, tiles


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
        if not (self.runs and self.size and other.runs and other.size) or self.end <= other.start:
            return False
        for start in range(self.start, min(self.end, other.end), self.pitch):
            first = max(0, (start - other.start - other.size) // other.pitch + 1)  # the first run to end after `start`
            if first < other.runs and other.start + first * other.pitch < start + self.size:
                return True
        return False


def _touched(use: OpView, role: str, value: Value, start: int) -> _Bytes:
    tile = use.tile(value)
    _, _, rows, cols = use.op.by_role[role].extent(use, value)
    runs, length, pitch = (rows, cols, tile.cols) if tile.blayout == "row_major" else (cols, rows, tile.rows)
    return _Bytes(start, runs, length * tile.element.size, pitch * tile.element.size)


def _has_own_pitch(value: Value) -> bool:
    """A subview has its parent's pitch, which its type does not tell."""
    return value.maker is None or value.maker.name != "pto.subview"


def _shared(use: OpView, role: str, value: Value) -> tuple[_Bytes, _Bytes] | None:
    """What the op writes to `dst` and reads from an input, if the two are known to meet."""
    dst = use.operand("dst")
    starts = (0, 0) if value is dst else (use.address(dst), use.address(value))
    if starts[0] is None or starts[1] is None or not -use.tile(dst).size < starts[0] - starts[1] < use.tile(value).size:
        return None
    if None in (*use.known_valid(dst), *use.known_valid(value)) and starts[0] != starts[1]:
        return None
    written, read = _touched(use, "dst", dst, starts[0]), _touched(use, role, value, starts[1])
    exact = starts[0] == starts[1] or (_has_own_pitch(dst) and _has_own_pitch(value))
    return (written, read) if exact and written.meets(read) else None


def _overtakes(use: OpView, value: Value, written: _Bytes, read: _Bytes) -> bool:
    """Whether the writes get ahead of the reads: from the start, within a row, or by the last row."""
    lead = written.start - read.start
    growth = read.size // use.element(value).size * use.element("dst").size - read.size
    drift = (read.runs - 1) * (written.pitch - read.pitch) * (_has_own_pitch(value) and _has_own_pitch(use.inst["dst"]))
    return lead + max(growth, 0) + max(drift, 0) > 0


@dataclass(frozen=True, slots=True)
class Overlap:
    """A vector op streams through its operands, so it may write where it has just read, but not where it is yet to.

    apart   the inputs that it reads out of step with its writes, or again after the first of them
    fatal   whether that is so on this target and in this form, if not always; a planner keeps them apart anyway
    """

    apart: str = ""
    fatal: Test | None = None

    def __call__(self, use: OpView) -> Iterator[str]:
        inputs = [operand.role for operand in use.op.operands if operand.effect is Effect.READ]
        for role, value, _ in tiles(use, inputs):
            shared = _shared(use, role, value)
            if shared is None:
                continue
            written, read = shared
            if role in self.apart.split():
                if self.fatal is None or self.fatal(use):
                    yield f"{named(use, 'dst')} lies over {role} {value}, which is still read after the first write"
            elif _overtakes(use, value, written, read):
                yield f"{named(use, 'dst')} lies over {role} {value}, and overwrites parts before they are read"


def on_a3(use: OpView) -> bool:
    return not use.target.is_a5


def never(use: OpView) -> bool:
    return False


def may_overwrite(use: OpView, value: Value) -> bool:
    """Whether a planner may give `dst` the address of this input, when nothing reads the input afterwards."""
    entry = next((rule for rule in use.op.rules if isinstance(rule, Overlap)), None)
    if entry is None:
        return False
    roles = [role for role, operand in zip(use.inst.roles, use.inst.operands, strict=True) if operand is value]
    if any(role in entry.apart.split() or use.op.by_role[role].effect is not Effect.READ for role in roles):
        return False
    source, result = use.tile(value), use.tile("dst")
    return (source.shape, source.element.size, source.blayout) == (result.shape, result.element.size, result.blayout)
