"""Tiles and their operators, which add whatever ops a device needs to give NumPy's values."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NoReturn

from ptolab.dsl.places import misuse
from ptolab.dsl.rows import issue
from ptolab.dsl.scalars import (
    DTYPES,
    DType,
    Index,
    Number,
    Scalar,
    as_index,
    element_of,
)
from ptolab.dsl.slices import window
from ptolab.dsl.tile_arithmetic import combine, expanded, repeated_axes, with_number
from ptolab.dsl.tile_buffer import TileBuffer
from ptolab.dsl.tile_layouts import (
    convert,
    copy,
    fill,
    held_shape,
    is_plain,
    issue_elementwise,
)
from ptolab.dsl.tile_types import padded, static_shape
from ptolab.dsl.trace import Traced, current, describe
from ptolab.ir import Value
from ptolab.ir import types as t
from ptolab.ops.conversions import conversion_chain
from ptolab.ops.rules import round_up


def tile_operator(name: str, reflected: bool = False, in_place: bool = False) -> Callable[[Tile, Tile | Number], Tile]:
    def method(self: Tile, other: Tile | Number) -> Tile:
        if isinstance(other, Tile):
            return combine(name, self, other, self if in_place else None)
        if isinstance(other, Traced) and not isinstance(other, Scalar):
            raise misuse(f"a Tile cannot be combined with {describe(other)}; load it first, with pto.load(...)")
        return with_number(name, self, other, self if in_place else self.like(), reflected)

    return method


class Tile(TileBuffer):
    """A matrix in one of a core's buffers. An operator allocates its result; `+=` and its like work in place."""

    def fill(self, value: Number) -> Tile:
        """Sets each valid element."""
        return fill(self, value)

    def astype(self, dtype: DType) -> Tile:
        """A converted copy, rounded to the nearest and saturated. It may take several steps on the device."""
        target = current().target
        steps = conversion_chain(self.type.element, element_of(dtype), target)
        if steps is None:
            raise misuse(
                f"{target.name.upper()} cannot convert {self.type.element} to {element_of(dtype)}, even in steps"
            )
        if not steps:
            return copy(self if dtype is self.dtype else self.bitcast(dtype), self.like(dtype))
        result = self
        for step in steps:
            if result is not self:
                current().incidental(result.value, f"{self.value.name}_{result.type.element}")
            source, result = result, result.like(DTYPES[step])
            convert({"src": source, "dst": result})
        return result

    def to(self, memory_space: str) -> Tile:
        """A copy in another buffer, laid out as is usual there."""
        dst = Tile.fitted(self.extents(), self.type.shape, self.type.element, memory_space)
        if self.type.space == "acc" and self.type.compact and not _reads_packed(self.type, dst.type):
            raise misuse(
                "this move cannot read an accumulator with fewer valid rows than it has; "
                "multiply tiles that are valid over all their rows, or store the product to global memory"
            )
        return copy(self, dst)

    def __getitem__(self, key: Index | slice | tuple[Index | slice, ...]) -> Any:
        """`tile[r, c]` reads one element, and `tile[a:b, c:d]` is a tile over part of the same bytes."""
        offsets, sizes, kept = window(key, self.shape)
        offsets = [0, *offsets][-2:]
        if not any(kept):
            return self.element_at(offsets)
        rows, cols = static_shape([1, *sizes][-2:])
        type = replace(self.type, rows=rows, cols=cols, valid=(rows, cols))
        operands: dict[str, Value | list[Value]] = {"source": self.operand(), "offsets": [*map(as_index, offsets)]}
        is_line = (cols if type.blayout == "col_major" else rows) == 1
        if is_plain(self) and is_line and padded(type) != type:  # ptoas wants a single row or column in whole blocks
            type = padded(type)
            operands |= {"valid_row": as_index(rows), "valid_col": as_index(cols)}
        inst = current().emit("pto.subview", operands, {"sizes": [*type.shape]}, [type], f"{self.value.name}_part")
        lines, length, pitch = (
            (cols, rows, self.type.rows) if type.blayout == "col_major" else (rows, cols, self.type.cols)
        )
        return Tile(inst.result, self._rank, lines > 1 and (self.is_strided or length < pitch))

    def __setitem__(self, key: Index | slice | tuple[Index | slice, ...], value: Tile | Number) -> None:
        offsets, sizes, kept = window(key, self.shape)
        if not any(kept):
            issue("pto.tsetval", {"dst": self, "offset": self._position([0, *offsets][-2:]), "value": value})
            return
        is_whole = all(isinstance(size, int) and size == extent for size, extent in zip(sizes, self.shape, strict=True))
        part = self if is_whole else self[key]
        assert isinstance(part, Tile)
        if not isinstance(value, Tile):
            part.fill(value)
        elif not _same_bytes(value.value, part.value):  # as after `tile[a:b] += x`
            copy(expanded(value, part) if is_plain(value) and any(repeated_axes(value, part)) else value, part)

    __add__, __radd__, __iadd__ = tile_operator("add"), tile_operator("add", True), tile_operator("add", in_place=True)
    __sub__, __rsub__, __isub__ = tile_operator("sub"), tile_operator("sub", True), tile_operator("sub", in_place=True)
    __mul__, __rmul__, __imul__ = tile_operator("mul"), tile_operator("mul", True), tile_operator("mul", in_place=True)
    __truediv__, __rtruediv__ = tile_operator("div"), tile_operator("div", True)
    __itruediv__ = tile_operator("div", in_place=True)

    def __neg__(self) -> Tile:
        dst = self.like()
        issue_elementwise("pto.tneg", {"src": self, "dst": dst})
        return dst

    def __abs__(self) -> Tile:
        dst = self.like()
        issue_elementwise("pto.tabs", {"src": self, "dst": dst})
        return dst

    __pow__ = tile_operator("pow")

    def _no_comparison(self, other: object) -> NoReturn:
        raise misuse("comparing tiles gives a mask of bits; write pto.tile.cmp or cmps, and then pto.tile.sel")

    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = _no_comparison
    __hash__ = Traced.__hash__

    def __matmul__(self, other: Tile) -> Tile:
        """The product, in a new accumulator. A factor that is in L1 is first moved to L0A or L0B."""
        if not isinstance(other, Tile):
            raise misuse(f"`@` takes two tiles, not {describe(other)}; load it with pto.load(..., memory_space='mat')")
        if "vec" in (self.type.space, other.type.space):
            raise misuse("the cube core cannot read UB; load each factor with pto.load(..., memory_space='mat')")
        if _is_misread(self):
            raise misuse(
                "A2/A3 moves a transposed f32 factor in steps of 16 along K, but the cube reads it in steps of 8; "
                "make K a multiple of 16, or load a factor that is not transposed"
            )
        lhs = self.to("left") if self.type.space == "mat" else self
        rhs = other.to("right") if other.type.space == "mat" else other
        for moved, source in ((lhs, self), (rhs, other)):
            if moved is not source:
                current().incidental(moved.value, f"{source.value.name}_{moved.type.space}")
        dst = accumulator(lhs, rhs)
        issue("pto.tgemv" if lhs.type.rows == 1 else "pto.tmatmul", {"lhs": lhs, "rhs": rhs, "dst": dst})
        return dst

    def __iter__(self) -> NoReturn:
        raise misuse("a tile cannot be iterated; loop over indices with pto.range(...)")


def _same_bytes(first: Value, second: Value) -> bool:
    a, b = first.maker, second.maker
    alike = a and b and a.name == b.name == "pto.subview" and a.operands == b.operands and a.attrs == b.attrs
    return first is second or bool(alike)


def _is_misread(lhs: Tile) -> bool:
    """Whether the move to L0A would leave a gap after each row of boxes; see `ops.pitch.moved_to`."""
    (rows, depth), is_transposed = held_shape(lhs), lhs.type.space == "mat" and lhs.type.slayout == "col_major"
    is_affected = is_transposed and lhs.type.element.size == 4 and not current().target.is_a5
    return is_affected and rows > 16 and round_up(depth, 8) != round_up(depth, 16)


def _reads_packed(source: t.Tile, dest: t.Tile) -> bool:
    """Whether a `tmov` reads a compact accumulator as the cube left it; see `ops.pitch.moved_from`."""
    return current().target.is_a5 and source.valid[0] is None and dest.slayout == "none_box"


def accumulator(lhs: Tile, rhs: Tile) -> Tile:
    """It has no more rows than it needs, where that is known, since not every move can read a compact one."""
    valid, shape = (lhs.extents()[0], rhs.extents()[1]), (lhs.type.valid[0] or lhs.type.rows, rhs.type.cols)
    return Tile.fitted(valid, shape, t.F32 if lhs.type.element.is_float else t.I32, "acc")
