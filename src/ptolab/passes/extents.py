"""The part of a tile that an op reads or writes, with the extents that only a run knows kept as symbols."""

from __future__ import annotations

from math import prod
from typing import Any, NamedTuple

from ptolab.ir import Inst, Value
from ptolab.ir import types as t
from ptolab.ops import Op, OpView
from ptolab.ops.definition import Operand
from ptolab.ops.descriptor_rules import VALID_ROLES
from ptolab.ops.kinds import action_of
from ptolab.passes.affine import ZERO, Affine, Integers
from ptolab.passes.aliases import Aliases
from ptolab.target import Target

Extents = tuple[Affine, Affine]


class Part(NamedTuple):
    """A rectangle of a tile."""

    row: Affine
    col: Affine
    rows: Affine
    cols: Affine

    @classmethod
    def whole(cls, tile: t.Tile) -> Part:
        return cls(ZERO, ZERO, Affine(tile.rows), Affine(tile.cols))

    def contains(self, other: Part, tile: t.Tile) -> bool:
        """Whether that is so in every run. Both are parts of `tile`."""
        for axis, extent in enumerate(tile.shape):
            start, other_start = self[axis], other[axis]
            end, other_end = start.plus(self[axis + 2]), other_start.plus(other[axis + 2])
            spans_axis = start == ZERO and _at_least(end, Affine(extent))
            if not spans_axis and not (_at_least(other_start, start) and _at_least(end, other_end)):
                return False
        return True


def _at_least(one: Affine, other: Affine) -> bool:
    return one.plus(other, -1).bounds()[0] >= 0


class _Undecided(Exception):
    """An extent function has computed with a symbol, so its result cannot be stated."""


class _Symbol:
    """Stands for a run-time number in a row's extent function, which may pass it on or compare it with itself."""

    def __init__(self, value: Affine) -> None:
        self.value = value

    def __eq__(self, other: object) -> bool:
        if other is None:
            return False
        return not self.__lt__(other)

    def __lt__(self, other: object) -> bool:
        if isinstance(other, _Symbol) and other.value == self.value:
            return False
        raise _Undecided

    def _undecided(self, *_: object) -> Any:
        raise _Undecided

    __gt__ = __lt__
    __le__ = __ge__ = __eq__
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __neg__ = __bool__ = __index__ = _undecided
    __floordiv__ = __rfloordiv__ = __mod__ = __rmod__ = __divmod__ = __rdivmod__ = __hash__ = _undecided
    __truediv__ = __rtruediv__ = __and__ = __lshift__ = __rshift__ = __abs__ = _undecided


def _number(value: Affine) -> Any:
    return _Symbol(value) if value.terms else value.constant


class ValidShapes:
    """The valid shape of each tile, at the point that a walk through the function has reached."""

    def __init__(self, integers: Integers, aliases: Aliases) -> None:
        self.integers = integers
        self._aliases = aliases
        self._fixed: dict[Value, Extents] = {}
        self._current: dict[Value, Extents] = {}  # of the tiles whose valid shape some op changes

    def __getitem__(self, tile: Value) -> Extents:
        assert isinstance(tile.type, t.Tile)
        known, maker = (self._current, None) if self._aliases.is_rebound(tile) else (self._fixed, tile.maker)
        if tile not in known:
            known[tile] = self._given(tile.type, maker)
        return known[tile]

    def _given(self, type: t.Tile, maker: Inst | None) -> Extents:
        extents = []
        sizes = maker.attrs.get("sizes", type.shape) if maker else type.shape  # a subview's type may be larger
        for role, written, size in zip(VALID_ROLES, type.valid, sizes, strict=True):
            if maker and role in maker.roles:
                extents.append(self.integers[maker[role]])
            else:
                extents.append(Affine.unknown(0, 0, size) if written is None else Affine(min(written, size)))
        return extents[0], extents[1]

    def set(self, inst: Inst) -> None:
        """Follows a `set_validshape`. Other values may be the same descriptor, so their shapes are forgotten."""
        leader = self._aliases.leader(inst["tile"])
        self._current = {tile: old for tile, old in self._current.items() if self._aliases.leader(tile) is not leader}
        self._current[inst["tile"]] = self.integers[inst["valid_row"]], self.integers[inst["valid_col"]]

    def forget(self) -> None:
        """Paths meet here, and the shapes that ops change may differ among them."""
        self._current = {}


class _SymbolicView(OpView):
    def __init__(self, op: Op, inst: Inst, target: Target, shapes: ValidShapes) -> None:
        super().__init__(op, inst, target)
        self._shapes = shapes

    def known_valid(self, role: str | Value) -> tuple[int | None, int | None]:
        rows, cols = self._shapes[self.operand(role)]
        return _number(rows), _number(cols)

    def integer(self, role: str | Value) -> int | None:
        number: int = _number(self._shapes.integers[self.operand(role)])
        return number


def _exact_part(use: OpView, operand: Operand, tile: Value, shapes: ValidShapes) -> Part | None:
    try:
        rect: tuple[Any, ...] = operand.extent(_SymbolicView(use.op, use.inst, use.target, shapes), tile)
    except _Undecided:
        return None
    return Part(*(number.value if isinstance(number, _Symbol) else Affine(number) for number in rect))


def read_part(use: OpView, operand: Operand, tile: Value, shapes: ValidShapes) -> Part:
    """A part that holds all that the op may read."""
    return _exact_part(use, operand, tile, shapes) or Part.whole(use.tile(tile))


def written_part(use: OpView, operand: Operand, tile: Value, shapes: ValidShapes) -> Part | None:
    """A part that the op is sure to overwrite, if the text tells of one."""
    if use.op.action == "tload" and not _fills(use.inst["src"], shapes[tile], shapes.integers):
        return None
    if use.op.action == "tile" and use.tile(tile).space == "mat":  # in L1, only the padding is written
        return None
    return _exact_part(use, operand, tile, shapes)


def _fills(view: Value, valid: Extents, integers: Integers) -> bool:
    """Whether a load from this view writes all of the valid shape. A smaller view leaves the rest as it was."""
    assert isinstance(view.type, t.View)
    if view.maker and action_of(view.maker) == "partition_view":
        sizes = [integers[size] for size in view.maker.all("sizes")]
    else:
        sizes = [Affine.unknown(0) if extent is None else Affine(extent) for extent in view.type.shape]
    if not any(extent.terms for extent in (*sizes, *valid)):
        return prod(size.constant for size in sizes) == prod(extent.constant for extent in valid)
    one = Affine(1)
    return [size for size in sizes if size != one] == [extent for extent in valid if extent != one]
