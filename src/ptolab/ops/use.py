"""What is known about the operands of one instruction, and the extents that follow from it."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from ptolab.ir import Attribute, Inst, Value
from ptolab.ir import types as t
from ptolab.ir.nodes import constant_of
from ptolab.target import Target

if TYPE_CHECKING:
    from ptolab.ops.row import Op

Rect = tuple[int, int, int, int]  # first row, first column, rows, columns


class Use:
    """An instruction on a target. This class knows what the text says; the machine's subclass knows a run's values.

    Where a method takes a role, it also takes the operand itself, which is how one of a list is named.
    """

    def __init__(self, op: Op, inst: Inst, target: Target) -> None:
        self.op = op
        self.inst = inst
        self.target = target

    def __contains__(self, role: str) -> bool:
        return role in self.inst.roles

    def operand(self, role: str | Value) -> Value:
        return role if isinstance(role, Value) else self.inst[role]

    def attr(self, name: str) -> Attribute:
        return self.op.attr(self.inst, name)

    def tile(self, role: str | Value) -> t.Tile:
        type = self.operand(role).type
        assert isinstance(type, t.Tile)
        return type

    def view(self, role: str | Value) -> t.View:
        type = self.operand(role).type
        assert isinstance(type, t.View)
        return type

    def element(self, role: str | Value) -> t.Scalar:
        type = self.operand(role).type
        if isinstance(type, t.Tile | t.View | t.Pointer | t.Array):
            return type.element
        assert isinstance(type, t.Scalar)
        return type

    def known_valid(self, role: str | Value) -> tuple[int | None, int | None]:
        """A tile's valid shape, with None for an extent that only a run can tell."""
        return self.tile(role).valid

    def valid(self, role: str | Value) -> tuple[int, int]:
        """A tile's valid shape, with the whole extent standing in for one that is not known."""
        (rows, cols), tile = self.known_valid(role), self.tile(role)
        return tile.rows if rows is None else rows, tile.cols if cols is None else cols

    def integer(self, role: str | Value) -> int | None:
        """The value of a `position` operand, if it is known."""
        value = constant_of(self.operand(role))
        return int(value) if isinstance(value, int) else None

    def address(self, role: str | Value) -> int | None:
        """Where a tile starts in its buffer, if that is known."""
        maker = self.operand(role).maker
        value = constant_of(maker.get("addr")) if maker else None
        return int(value) if isinstance(value, int) else None


Extent = Callable[[Use, Value], Rect]


def valid(use: Use, tile: Value) -> Rect:
    return 0, 0, *use.valid(tile)


def whole(use: Use, tile: Value) -> Rect:
    return 0, 0, *use.tile(tile).shape


def like_dst(use: Use, tile: Value) -> Rect:
    return 0, 0, *use.valid("dst")


def like_src(use: Use, tile: Value) -> Rect:
    return 0, 0, *use.valid("src")
