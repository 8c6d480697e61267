"""What A5 asks of the operands of micro-ops."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import pairwise

from ptolab.ir import types as t
from ptolab.ops.definition import OpView, Rule
from ptolab.target import REPEAT_BYTES

_MAX_COUNT = 1 << 16


def _registers(use: OpView) -> list[t.VReg]:
    return [v.type for v in (*use.inst.operands, *use.inst.results) if isinstance(v.type, t.VReg)]


def whole_registers(use: OpView) -> Iterator[str]:
    for type in _registers(use):
        if not type.logical and type.lanes * type.element.size != REPEAT_BYTES:
            yield f"a vector register holds {REPEAT_BYTES} bytes, but {type} has {type.lanes * type.element.size}"


def same_lanes(use: OpView) -> Iterator[str]:
    """Signedness may differ, as ptoas leaves it out of many types."""
    for first, type in pairwise(_registers(use)):
        kinds = {one.element.name if one.element.is_float else one.element.bits for one in (first, type)}
        if type.lanes != first.lanes or len(kinds) > 1:
            yield f"its vectors must be of one type, but {first} and {type} differ"


def mask_fits(use: OpView) -> Iterator[str]:
    mask, registers = use.inst.get("mask"), _registers(use)
    if mask and registers and isinstance(mask.type, t.VMask) and mask.type.lanes not in (None, registers[0].lanes):
        yield f"{mask} has {mask.type.lanes} lanes, but {registers[0]} has {registers[0].lanes}"


def floats(use: OpView) -> Iterator[str]:
    for type in _registers(use)[:1]:
        if not type.element.is_float:
            yield f"it takes floats, not {type.element}"


def whole_numbers(use: OpView) -> Iterator[str]:
    for type in _registers(use)[:1]:
        if type.element.is_float:
            yield f"it takes integers, not {type.element}"


def spaces(**wanted: str) -> Rule:
    """Each of these operands, if it is a pointer, must point into that buffer."""

    def rule(use: OpView) -> Iterator[str]:
        for role, space in wanted.items():
            for value in use.inst.all(role):
                if isinstance(value.type, t.Pointer) and value.type.space != space:
                    want, have = (t.POINTER_SPACES.get(name, name) for name in (space, value.type.space))
                    yield f"its {role} must point into {want}, but {value} points into {have}"

    return rule


def one_of(name: str, words: Sequence[str]) -> Rule:
    def rule(use: OpView) -> Iterator[str]:
        if name in use.inst.attrs and use.inst.attrs[name] not in words:
            yield f"its {name} must be one of {', '.join(words)}, not {use.inst.attrs[name]}"

    return rule


def counts(*names: str) -> Rule:
    """Each of these attributes, if it is given, counts lanes or groups of them."""

    def rule(use: OpView) -> Iterator[str]:
        for name in names:
            count = use.inst.attrs.get(name, 0)
            if not (isinstance(count, int) and 0 <= count <= _MAX_COUNT):
                yield f"its {name} must be a whole number up to {_MAX_COUNT}, not {count}"

    return rule


def gives_a_predicate(use: OpView) -> Iterator[str]:
    if not isinstance(type := use.inst.results[0].type, t.VMask):
        yield f"it gives a predicate, not {type}"


IN_UB = spaces(ptr="vec")
