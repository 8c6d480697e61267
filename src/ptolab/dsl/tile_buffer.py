"""A tile as a piece of memory: its type, its valid shape, and how one is allocated."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Self, TypeVar

from ptolab.dsl.places import misuse
from ptolab.dsl.rows import issue
from ptolab.dsl.scalars import (
    DTYPES,
    DType,
    Index,
    Scalar,
    element_of,
    scalar_of,
)
from ptolab.dsl.tile_types import padded, pair, tile_type, with_compact, with_valid
from ptolab.dsl.trace import Traced, current
from ptolab.ir import Value
from ptolab.ir import types as t


class TileBuffer(Traced):
    """The part of `Tile` that its operators are built from."""

    def __init__(self, value: Value, rank: int = 2, is_strided: bool = False) -> None:
        self._bind(value)
        assert isinstance(value.type, t.Tile)
        self.type = value.type
        self._rank = rank
        self.known_valid = value.type.valid  # more than its type says, if it is a view that was given its valid shape
        self.is_strided = is_strided  # it is a part of a tile, with gaps between its rows or columns

    @property
    def shape(self) -> tuple[int, ...]:
        return self.type.shape[-self._rank :]

    @property
    def dtype(self) -> DType:
        return DTYPES[self.type.element]

    @property
    def memory_space(self) -> str:
        return self.type.space

    def extents(self) -> tuple[Index, Index]:
        """The valid rows and columns."""
        rows, cols = self.known_valid
        if rows is not None and cols is not None:
            return rows, cols
        found = issue("pto.get_validshape", {"src": self}, [t.INDEX, t.INDEX]).results
        for value, axis in zip(found, ("rows", "cols"), strict=True):
            current().incidental(value, f"{self.value.name}_{axis}")
        return scalar_of(found[0]) if rows is None else rows, scalar_of(found[1]) if cols is None else cols

    @property
    def valid_shape(self) -> Sequence[Index]:
        """The part that ops read and write. It can be set if the tile was allocated with a run-time one."""
        return self.extents()[-self._rank :]

    @valid_shape.setter
    def valid_shape(self, extents: Sequence[Index]) -> None:
        if self.type.valid != (None, None):
            raise misuse("this tile's valid shape is fixed; allocate it with valid_shape=[pto.const(r), pto.const(c)]")
        rows, cols = pair(extents, "valid_shape")
        self.known_valid = None, None
        issue("pto.set_validshape", {"tile": self, "valid_row": rows, "valid_col": cols})

    def like(self, dtype: DType | None = None) -> Self:
        """A new tile of this shape, valid shape and layout."""
        type = self.type if dtype is None else replace(self.type, element=element_of(dtype))
        if dtype is not None or type.space == "vec":
            type = padded(type)
        return self.__class__(allocated(type, self.extents()), self._rank)

    @classmethod
    def fitted(
        cls,
        valid: Sequence[Index],
        shape: Sequence[Index],
        element: t.Scalar,
        memory_space: str,
        order: str | None = None,
    ) -> Self:
        """A new tile that holds `shape`. It has the usual layout, or suits a view whose `order` is nd or dn."""
        type = tile_type(shape, DTYPES[element], memory_space)
        if order == "dn" and type.space == "mat":
            type = replace(type, blayout="row_major", slayout="col_major")
        elif order and type.space == "vec":
            type = replace(type, blayout="col_major" if order == "dn" else "row_major")
        return cls(allocated(with_compact(with_valid(padded(type), valid)), valid))

    @classmethod
    def scratch(cls, shape: Sequence[int], element: t.Scalar) -> Self:
        tile = cls.fitted(shape, shape, element, "vec", "nd")
        current().incidental(tile.value, "scratch")
        return tile

    def reshape(self, shape: Sequence[int], dtype: DType | None = None, blayout: str | None = None) -> Self:
        """The same bytes with another shape. Nothing is copied."""
        if self.is_strided:
            raise misuse("this part of a tile has gaps, so it cannot be reshaped; copy it first, with `part * 1`")
        type = tile_type(shape, dtype or self.dtype, self.type.space, blayout, "none_box")
        return self.__class__(issue("pto.treshape", {"src": self}, [type], self.value.name).result, len(shape))

    def bitcast(self, dtype: DType) -> Self:
        """The same bytes as another element type. Nothing is copied."""
        type = replace(self.type, element=element_of(dtype))
        value = issue("pto.bitcast", {"src": self}, [type], self.value.name).result
        return self.__class__(value, self._rank, self.is_strided)

    def element_at(self, offsets: Sequence[Index]) -> Scalar:
        """`offsets` are a row and a column."""
        given = {"src": self, "offset": self._position(offsets)}
        return scalar_of(issue("pto.tgetval", given, [self.type.element]).result)

    def _position(self, offsets: Sequence[Index]) -> Index:
        """The offset of an element counts along the rows, or the columns, of the tile that a part is cut from."""
        (row, col), whole = offsets, self.value
        while whole.maker and whole.maker.name == "pto.subview":
            whole = whole.maker["source"]
        assert isinstance(whole.type, t.Tile)
        return row * whole.type.cols + col if self.type.blayout == "row_major" else col * whole.type.rows + row


AnyTile = TypeVar("AnyTile", bound=TileBuffer)


def allocated(type: t.Tile, valid: Sequence[Index], addr: Index | None = None, count: int = 0) -> Value:
    """A new tile or, with a `count`, that many."""
    type = with_valid(type, valid)
    given = {"addr": addr}
    for role, known, extent in zip(("valid_row", "valid_col"), type.valid, valid, strict=True):
        given[role] = extent if known is None else None
    if count:
        return issue("pto.alloc_multi_tile", given, [t.MultiTile(type, count)], "tile").result
    return issue("pto.alloc_tile", given, [type], "tile").result
