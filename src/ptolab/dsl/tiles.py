"""Tiles: allocating them, looking at them another way, and their operators."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NoReturn

from ptolab.dsl.choices import choose
from ptolab.dsl.places import misuse
from ptolab.dsl.rows import issue
from ptolab.dsl.scalars import DTYPES, DType, Index, Number, Scalar, as_index, element_of, index, scalar_of, static
from ptolab.dsl.slices import window
from ptolab.dsl.trace import Operands, Traced, current, describe
from ptolab.ir import Value
from ptolab.ir import types as t
from ptolab.ops.descriptor_rules import block_shape
from ptolab.ops.rules import BLOCK_BYTES, dims, round_up

_MAJORS = ("row_major", "col_major")


def _operator(name: str, reflected: bool = False, in_place: bool = False) -> Callable[[Tile, Tile | Number], Tile]:
    def method(self: Tile, other: Tile | Number) -> Tile:
        if isinstance(other, Tile):
            return _combine(name, self, other, self if in_place else None)
        if isinstance(other, Traced) and not isinstance(other, Scalar):
            raise misuse(f"a Tile cannot be combined with {describe(other)}; load it first, with pto.load(...)")
        dst = self if in_place else self.like()
        if reflected and name == "sub":
            issue("pto.tmuls", {"src0": self, "src1": -1, "dst": dst})
            return dst.__iadd__(other)
        lhs, rhs = (other, self) if reflected and name == "div" else (self, other)
        issue(f"pto.t{name}s", {"src0": lhs, "src1": rhs, "dst": dst})
        return dst

    return method


def _combine(name: str, lhs: Tile, rhs: Tile, dst: Tile | None) -> Tile:
    """As in NumPy, an operand of one column or one row is repeated."""
    if dst is None and (axis := _spread(rhs, lhs)):
        if name in ("add", "mul"):
            lhs, rhs = rhs, lhs
        else:
            small, lhs = lhs, rhs.like()
            issue(f"pto.t{axis}", {"src": small, "dst": lhs})
            current().incidental(lhs.value, "repeated")
    if name == "pow" and _spread(lhs, rhs):
        raise misuse("`**` takes a number, or a tile of the same shape")
    dst = lhs.like() if dst is None else dst
    issue(f"pto.t{_spread(lhs, rhs)}{name}", {"src0": lhs, "src1": rhs, "dst": dst})
    return dst


def _spread(full: Tile, part: Tile) -> str:
    if part.type.cols == 1 and full.type.cols > 1:
        return "rowexpand"
    return "colexpand" if part.type.rows == 1 and full.type.rows > 1 else ""


class Tile(Traced):
    """A matrix in one of a core's buffers. An operator allocates its result; `+=` and its like work in place."""

    def __init__(self, value: Value, rank: int = 2) -> None:
        self._bind(value)
        assert isinstance(value.type, t.Tile)
        self.type = value.type
        self._rank = rank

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
        rows, cols = self.type.valid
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
        rows, cols = _pair(extents, "valid_shape")
        issue("pto.set_validshape", {"tile": self, "valid_row": rows, "valid_col": cols})

    def like(self, dtype: DType | None = None) -> Tile:
        """A new tile of this shape, valid shape and layout."""
        type = self.type if dtype is None else padded(replace(self.type, element=element_of(dtype)))
        return allocate(type, self.extents(), rank=self._rank)

    def fill(self, value: Number) -> Tile:
        issue("pto.texpands", {"scalar": value, "dst": self})
        return self

    def astype(self, dtype: DType) -> Tile:
        """A converted copy, rounded to the nearest."""
        dst = self.like(dtype)
        issue("pto.tmov" if dtype is self.dtype else "pto.tcvt", {"src": self, "dst": dst})
        return dst

    def to(self, memory_space: str) -> Tile:
        """A copy in another buffer, laid out as is usual there."""
        dst = fitted(self.extents(), self.type.shape, self.type.element, memory_space)
        issue("pto.tmov", {"src": self, "dst": dst})
        return dst

    def reshape(self, shape: Sequence[int], dtype: DType | None = None, blayout: str | None = None) -> Tile:
        """The same bytes with another shape. Nothing is copied."""
        type = tile_type(shape, dtype or self.dtype, self.type.space, blayout, "none_box")
        return Tile(issue("pto.treshape", {"src": self}, [type], self.value.name).result, len(shape))

    def bitcast(self, dtype: DType) -> Tile:
        """The same bytes as another element type. Nothing is copied."""
        type = replace(self.type, element=element_of(dtype))
        return Tile(issue("pto.bitcast", {"src": self}, [type], self.value.name).result, self._rank)

    def __getitem__(self, key: Index | slice | tuple[Index | slice, ...]) -> Any:
        """`tile[r, c]` reads one element, and `tile[a:b, c:d]` is a tile over part of the same bytes."""
        offsets, sizes, kept = window(key, self.shape)
        offsets = [0, *offsets][-2:]
        if not any(kept):
            given = {"src": self, "offset": self._position(offsets)}
            return scalar_of(issue("pto.tgetval", given, [self.type.element]).result)
        rows, cols = _static_shape([1, *sizes][-2:])
        type = replace(self.type, rows=rows, cols=cols, valid=(rows, cols))
        operands: Operands = {"source": self.operand(), "offsets": [as_index(offset) for offset in offsets]}
        inst = current().emit("pto.subview", operands, {"sizes": [rows, cols]}, [type], f"{self.value.name}_part")
        return Tile(inst.result, self._rank)

    def __setitem__(self, key: Index | slice | tuple[Index | slice, ...], value: Tile | Number) -> None:
        offsets, sizes, kept = window(key, self.shape)
        if not any(kept):
            issue("pto.tsetval", {"dst": self, "offset": self._position([0, *offsets][-2:]), "value": value})
            return
        part = (
            self
            if all(a is b or (type(a) is int and a == b) for a, b in zip(sizes, self.shape, strict=True))
            else self[key]
        )
        assert isinstance(part, Tile)
        if not isinstance(value, Tile):
            part.fill(value)
        elif not _same_bytes(value.value, part.value):  # as after `tile[a:b] += x`
            issue("pto.tmov", {"src": value, "dst": part})

    def _position(self, offsets: Sequence[Index]) -> Index:
        row, col = offsets
        return row * self.type.cols + col if self.type.blayout == "row_major" else col * self.type.rows + row

    __add__, __radd__, __iadd__ = _operator("add"), _operator("add", True), _operator("add", in_place=True)
    __sub__, __rsub__, __isub__ = _operator("sub"), _operator("sub", True), _operator("sub", in_place=True)
    __mul__, __rmul__, __imul__ = _operator("mul"), _operator("mul", True), _operator("mul", in_place=True)
    __truediv__, __rtruediv__ = _operator("div"), _operator("div", True)
    __itruediv__ = _operator("div", in_place=True)

    def __neg__(self) -> Tile:
        dst = self.like()
        issue("pto.tneg", {"src": self, "dst": dst})
        return dst

    def __abs__(self) -> Tile:
        dst = self.like()
        issue("pto.tabs", {"src": self, "dst": dst})
        return dst

    __pow__ = _operator("pow")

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
        lhs = self.to("left") if self.type.space == "mat" else self
        rhs = other.to("right") if other.type.space == "mat" else other
        for moved, source in ((lhs, self), (rhs, other)):
            if moved is not source:
                current().incidental(moved.value, f"{source.value.name}_{moved.type.space}")
        dst = accumulator(lhs, rhs)
        issue("pto.tmatmul", {"lhs": lhs, "rhs": rhs, "dst": dst})
        return dst

    def __iter__(self) -> NoReturn:
        raise misuse("a tile cannot be iterated; loop over indices with pto.range(...)")


def _same_bytes(first: Value, second: Value) -> bool:
    a, b = first.maker, second.maker
    alike = a and b and a.name == b.name == "pto.subview" and a.operands == b.operands and a.attrs == b.attrs
    return first is second or bool(alike)


class Tiles(Traced):
    """Several tiles of one type, of which a run-time index picks one."""

    def __init__(self, value: Value, rank: int) -> None:
        self._bind(value)
        assert isinstance(value.type, t.MultiTile)
        self._type = value.type
        self._rank = rank

    def __len__(self) -> int:
        return self._type.count

    def __getitem__(self, slot: Index) -> Tile:
        operands = {"source": self.operand(), "slot": as_index(slot)}
        inst = current().emit("pto.multi_tile_get", operands, None, [self._type.tile], f"{self.value.name}_slot")
        return Tile(inst.result, self._rank)

    def __iter__(self) -> Iterator[Tile]:
        return (self[slot] for slot in range(len(self)))


def _pair(extents: Sequence[Index], what: str) -> tuple[Index, Index]:
    if not isinstance(extents, list | tuple) or len(extents) not in (1, 2):
        raise misuse(f"a tile's {what} is [rows, columns] or [columns], not {extents!r}")
    if len(extents) == 2:
        return extents[0], extents[1]
    return index(1) if isinstance(extents[0], Scalar) else 1, extents[0]  # ptoas sets both extents or neither


def _static_shape(shape: Sequence[Index]) -> tuple[int, int]:
    rows, cols = map(static, _pair(shape, "shape"))
    if not isinstance(rows, int) or not isinstance(cols, int):
        raise misuse(
            "a tile's shape must be known while the kernel is traced; "
            "allocate the largest with pto.alloc_tile(...), and give the run-time size as its valid_shape"
        )
    if min(rows, cols) < 1:
        raise misuse(f"a tile cannot have the shape {rows}x{cols}")
    return rows, cols


def _usual_layout(space: str, rows: int, cols: int) -> tuple[str, str]:
    """As pto-isa's `TileLeft`, `TileRight` and `TileAcc` have them."""
    if space == "left":
        return "col_major" if current().target.is_a5 and rows > 1 else "row_major", "row_major"
    if space == "right":
        return "row_major", "col_major"
    if space == "acc" or (space == "mat" and rows > 1):
        return "col_major", "row_major"
    return "col_major" if cols == 1 < rows else "row_major", "none_box"


def tile_type(
    shape: Sequence[Index],
    dtype: DType,
    memory_space: str = "ub",
    blayout: str | None = None,
    slayout: str | None = None,
) -> t.Tile:
    """The type of a tile, for where one is described and not allocated."""
    rows, cols = _static_shape(shape)
    space = choose(memory_space, current().target.spaces, "memory_space")
    if blayout is slayout is None:
        blayout, slayout = _usual_layout(space, rows, cols)
    outer = choose(blayout or _usual_layout("vec", rows, cols)[0], _MAJORS, "blayout")
    inner = choose(slayout or "none_box", ("none_box", *_MAJORS), "slayout")
    return t.Tile(space, rows, cols, element_of(dtype), (rows, cols), outer, inner, 1024 if space == "acc" else 512)


def padded(type: t.Tile) -> t.Tile:
    """The type, grown to whole blocks."""
    across = BLOCK_BYTES // type.element.size
    plain = (1, across) if type.blayout == "row_major" else (across, 1)
    rows, cols = plain if type.slayout == "none_box" else block_shape(type)
    return replace(type, rows=round_up(type.rows, rows), cols=round_up(type.cols, cols))


def _placed(name: str, type: t.Tile, valid: Sequence[Index], addr: Index | None, count: int = 0) -> Value:
    # A run-time constant stays a run-time extent: that is how to ask for a valid shape that can be set.
    rows, cols = (None if isinstance(extent, Scalar) else int(static(extent)) for extent in valid)
    if not (0 <= (rows or 0) <= type.rows and 0 <= (cols or 0) <= type.cols):
        raise misuse(f"the valid shape {dims((rows, cols))} does not fit in a tile of {dims(type.shape)}")
    type = replace(type, valid=(rows, cols))
    given = {"addr": addr, "valid_row": valid[0] if rows is None else None}
    given["valid_col"] = valid[1] if cols is None else None
    return issue(name, given, [t.MultiTile(type, count) if count else type], "tile").result


def allocate(type: t.Tile, valid: Sequence[Index], addr: Index | None = None, rank: int = 2) -> Tile:
    return Tile(_placed("pto.alloc_tile", type, valid, addr), rank)


def fitted(
    valid: Sequence[Index], shape: Sequence[Index], element: t.Scalar, memory_space: str, transposed: bool = False
) -> Tile:
    """A new tile that holds `shape`, in the usual layout or in the one that a transposed tensor loads into."""
    type = tile_type(shape, DTYPES[element], memory_space)
    if transposed:
        blayout, slayout = ("row_major", "col_major") if type.space == "mat" else ("col_major", "none_box")
        type = replace(type, blayout=blayout, slayout=slayout)
    return allocate(padded(type), valid)


def accumulator(lhs: Tile, rhs: Tile) -> Tile:
    valid, shape = (lhs.extents()[0], rhs.extents()[1]), (lhs.type.rows, rhs.type.cols)
    return fitted(valid, shape, t.F32 if lhs.type.element.is_float else t.I32, "acc")


def alloc_tile(
    shape: Sequence[int],
    dtype: DType,
    memory_space: str = "ub",
    *,
    valid_shape: Sequence[Index] | None = None,
    blayout: str | None = None,
    slayout: str | None = None,
    fractal_size: int | None = None,
    pad: str = "null",
    addr: Index | None = None,
) -> Tile:
    """A tile with undefined contents. Left out, its layout is the usual one in its buffer, and `compile` places it."""
    type = tile_type(shape, dtype, memory_space, blayout, slayout)
    type = replace(type, fractal=fractal_size or type.fractal, pad=choose(pad, t.PADS, "pad"))
    valid = type.shape if valid_shape is None else _pair(valid_shape, "valid_shape")
    return allocate(type, valid, addr, len(shape))


def alloc_tiles(
    count: int,
    shape: Sequence[int],
    dtype: DType,
    memory_space: str = "ub",
    *,
    valid_shape: Sequence[Index] | None = None,
    blayout: str | None = None,
    slayout: str | None = None,
    addr: Index | None = None,
) -> Tiles:
    """`count` tiles for multi-buffering: `tiles[i % count]` picks one at run time."""
    type = tile_type(shape, dtype, memory_space, blayout, slayout)
    valid = type.shape if valid_shape is None else _pair(valid_shape, "valid_shape")
    if not isinstance(count, int) or count < 2:
        raise misuse(f"count must be a Python int of at least 2, not {describe(count)}")
    return Tiles(_placed("pto.alloc_multi_tile", type, valid, addr, count), len(shape))
