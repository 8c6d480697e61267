"""A tile as a run-time value, and where its type puts each element."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace
from functools import lru_cache

from ptolab.findings import Problem
from ptolab.ir import types as t
from ptolab.ops.move import is_mx_scale
from ptolab.ops.rules import round_up
from ptolab.trace.faults import Halt
from ptolab.trace.storage import MX_RIGHT_SIDE
from ptolab.trace.tiles import Axis, Layout


@lru_cache(maxsize=4096)
def layout_of(type: t.Tile, address: int) -> Layout:
    size, (height, width) = type.element.size, type.box
    if type.space == "acc" and (height, width) == (16, 8) and type.cols % 16 == 0:
        width = 16  # the cube writes boxes of 16 by 16, whatever fractal size the type states
    inner = (width * size, size) if type.slayout != "col_major" else (size, height * size)
    box, spare = height * width * size, int(type.compact == 2)
    if type.blayout == "row_major":
        outer = (round_up(type.cols, width) + spare) * height * size, box
    else:
        outer = box, (round_up(type.rows, height) + spare) * width * size
    rows, cols = (Axis(n, i if n > 1 else 0, o) for n, i, o in zip((height, width), inner, outer, strict=True))
    space = "mx_scale" if is_mx_scale(type) else type.space
    if space == "mx_scale" and type.slayout == "col_major":
        address += MX_RIGHT_SIDE
    return Layout(space, address, type.element.name, rows, cols, type.shape)


class TileRef:
    """A window, at `row` and `col`, on a layout."""

    __slots__ = ("address", "col", "faults", "layout", "row", "type", "valid")

    def __init__(
        self, type: t.Tile, layout: Layout, row: int, col: int, valid: tuple[int, int], faults: tuple[Problem, ...]
    ) -> None:
        self.type = type
        self.layout = layout
        self.row = row
        self.col = col
        self.valid = valid
        self.faults = faults  # reported if an op uses it
        self.address = layout.offset(row, col)

    def element_address(self, offset: int) -> int:
        """The offset counts elements in the order in which they are stored, from the tile's first.

        pto-isa adds it to the tile's address (`common/pto_tile.hpp`), so in a subview it runs along the source's rows.
        """
        type = self.type
        if type.blayout == "row_major":
            row, col = divmod(offset, self.layout.shape[1] or 1)
        else:
            col, row = divmod(offset, self.layout.shape[0] or 1)
        if offset < 0 or row >= type.rows or col >= type.cols:
            message = f"element {offset} is at row {row} and column {col}, outside a tile of {type.rows}x{type.cols}"
            raise Halt("out-of-bounds", message, "in a subview, count the offset by the rows of the whole tile")
        return self.address + offset * type.element.size


class TileRefs:
    """Makes equal tiles one object, so that they hash fast."""

    def __init__(self) -> None:
        self._known: dict[Hashable, TileRef] = {}

    def get(
        self, type: t.Tile, layout: Layout, row: int, col: int, valid: tuple[int, int], faults: tuple[Problem, ...] = ()
    ) -> TileRef:
        key = type, layout, row, col, valid, faults
        return self._known.get(key) or self._known.setdefault(key, TileRef(*key))

    def repitched(self, ref: TileRef, pitch: int) -> TileRef:
        """The tile as an instruction sees it that takes it to have `pitch` rows, or columns if it is stored by rows."""
        type, own = ref.type, ref.layout
        packed = replace(type, cols=pitch) if type.blayout == "row_major" else replace(type, rows=pitch)
        layout = layout_of(packed, 0)
        if (layout.rows, layout.cols) == (own.rows, own.cols):
            return ref
        layout = layout._replace(address=ref.address, shape=own.shape)
        return self.get(type, layout, 0, 0, ref.valid, ref.faults)

    def whole(self, type: t.Tile, address: int) -> TileRef:
        return self.get(type, layout_of(type, address), 0, 0, type.shape)
