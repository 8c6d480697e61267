"""Tiles and their operators, which add whatever ops a device needs to give NumPy's values."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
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
    cast,
    element_of,
    index,
    scalar_of,
)
from ptolab.dsl.slices import window
from ptolab.dsl.tile_types import padded, pair, static_shape, tile_type, with_compact, with_valid
from ptolab.dsl.trace import Traced, current, describe
from ptolab.ir import Value
from ptolab.ir import types as t
from ptolab.ops.conversions import conversion_chain
from ptolab.ops.rules import BLOCK_BYTES, round_up

_DATA_ROLES = ("src", "src0", "src1", "src2", "dst")
_MULTIPLIABLE = ("f16", "f32", "i16", "i32")  # on A2/A3
_I16 = t.Scalar("i16")


def tile_operator(name: str, reflected: bool = False, in_place: bool = False) -> Callable[[Tile, Tile | Number], Tile]:
    def method(self: Tile, other: Tile | Number) -> Tile:
        if isinstance(other, Tile):
            return _combine(name, self, other, self if in_place else None)
        if isinstance(other, Traced) and not isinstance(other, Scalar):
            raise misuse(f"a Tile cannot be combined with {describe(other)}; load it first, with pto.load(...)")
        return _with_number(name, self, other, self if in_place else self.like(), reflected)

    return method


class Tile(Traced):
    """A matrix in one of a core's buffers. An operator allocates its result; `+=` and its like work in place."""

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

    def like(self, dtype: DType | None = None) -> Tile:
        """A new tile of this shape, valid shape and layout."""
        type = self.type if dtype is None else replace(self.type, element=element_of(dtype))
        if dtype is not None or type.space == "vec":
            type = padded(type)
        return Tile(allocated(type, self.extents()), self._rank)

    def fill(self, value: Number) -> Tile:
        """A2/A3 fills one run of elements if the valid columns are static, so a tile with gaps needs a detour."""
        is_on_a3 = is_plain(self) and not current().target.is_a5
        if is_on_a3 and self.is_strided:
            return _copy(_incidental(self.like().fill(value), self), self)
        dst = transposed_by_rows(self) if _is_column_major(self) and not self.is_strided else self
        if is_on_a3 and dst.type.valid[1] not in (None, dst.type.cols) and not unit_axes(dst)[0]:
            run_time = [extent if isinstance(extent, Scalar) else index(extent) for extent in dst.extents()]
            dst = _incidental(_reinterpreted(dst, dst.type, run_time), dst)
        issue("pto.texpands", {"scalar": value, "dst": dst})
        return self

    def astype(self, dtype: DType) -> Tile:
        """A converted copy, rounded to the nearest and saturated. It may take several steps on the device."""
        target = current().target
        steps = conversion_chain(self.type.element, element_of(dtype), target)
        if steps is None:
            raise misuse(
                f"{target.name.upper()} cannot convert {self.type.element} to {element_of(dtype)}, even in steps"
            )
        if not steps:
            return _copy(self if dtype is self.dtype else self.bitcast(dtype), self.like(dtype))
        result = self
        for step in steps:
            if result is not self:
                current().incidental(result.value, f"{self.value.name}_{result.type.element}")
            source, result = result, result.like(DTYPES[step])
            convert({"src": source, "dst": result})
        return result

    def to(self, memory_space: str) -> Tile:
        """A copy in another buffer, laid out as is usual there."""
        dst = fitted(self.extents(), self.type.shape, self.type.element, memory_space)
        if self.type.space == "acc" and self.type.compact and not _reads_packed(self.type, dst.type):
            raise misuse(
                "this move cannot read an accumulator with fewer valid rows than it has; "
                "multiply tiles that are valid over all their rows, or store the product to global memory"
            )
        return _copy(self, dst)

    def reshape(self, shape: Sequence[int], dtype: DType | None = None, blayout: str | None = None) -> Tile:
        """The same bytes with another shape. Nothing is copied."""
        if self.is_strided:
            raise misuse("this part of a tile has gaps, so it cannot be reshaped; copy it first, with `part * 1`")
        type = tile_type(shape, dtype or self.dtype, self.type.space, blayout, "none_box")
        return Tile(issue("pto.treshape", {"src": self}, [type], self.value.name).result, len(shape))

    def bitcast(self, dtype: DType) -> Tile:
        """The same bytes as another element type. Nothing is copied."""
        type = replace(self.type, element=element_of(dtype))
        return Tile(issue("pto.bitcast", {"src": self}, [type], self.value.name).result, self._rank, self.is_strided)

    def __getitem__(self, key: Index | slice | tuple[Index | slice, ...]) -> Any:
        """`tile[r, c]` reads one element, and `tile[a:b, c:d]` is a tile over part of the same bytes."""
        offsets, sizes, kept = window(key, self.shape)
        offsets = [0, *offsets][-2:]
        if not any(kept):
            given = {"src": self, "offset": self._position(offsets)}
            return scalar_of(issue("pto.tgetval", given, [self.type.element]).result)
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
            _copy(_expanded(value, part) if is_plain(value) and any(_repeated_axes(value, part)) else value, part)

    def _position(self, offsets: Sequence[Index]) -> Index:
        """The offset of an element counts along the rows, or the columns, of the tile that a part is cut from."""
        (row, col), whole = offsets, self.value
        while whole.maker and whole.maker.name == "pto.subview":
            whole = whole.maker["source"]
        assert isinstance(whole.type, t.Tile)
        return row * whole.type.cols + col if self.type.blayout == "row_major" else col * whole.type.rows + row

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


def _is_subview(value: Value) -> bool:
    return value.maker is not None and value.maker.name == "pto.subview"


def _same_bytes(first: Value, second: Value) -> bool:
    a, b = first.maker, second.maker
    alike = a and b and a.name == b.name == "pto.subview" and a.operands == b.operands and a.attrs == b.attrs
    return first is second or bool(alike)


def _is_misread(lhs: Tile) -> bool:
    """Whether the move to L0A would leave a gap after each row of boxes; see `ops.pitch.moved_to`."""
    (rows, depth), is_transposed = _held_shape(lhs), lhs.type.space == "mat" and lhs.type.slayout == "col_major"
    is_affected = is_transposed and lhs.type.element.size == 4 and not current().target.is_a5
    return is_affected and rows > 16 and round_up(depth, 8) != round_up(depth, 16)


def _reads_packed(source: t.Tile, dest: t.Tile) -> bool:
    """Whether a `tmov` reads a compact accumulator as the cube left it; see `ops.pitch.moved_from`."""
    return current().target.is_a5 and source.valid[0] is None and dest.slayout == "none_box"


# Allocation


def allocated(type: t.Tile, valid: Sequence[Index], addr: Index | None = None, count: int = 0) -> Value:
    """A new tile or, with a `count`, that many."""
    type = with_valid(type, valid)
    given = {"addr": addr}
    for role, known, extent in zip(("valid_row", "valid_col"), type.valid, valid, strict=True):
        given[role] = extent if known is None else None
    if count:
        return issue("pto.alloc_multi_tile", given, [t.MultiTile(type, count)], "tile").result
    return issue("pto.alloc_tile", given, [type], "tile").result


def fitted(
    valid: Sequence[Index], shape: Sequence[Index], element: t.Scalar, memory_space: str, order: str | None = None
) -> Tile:
    """A new tile that holds `shape`. Its layout is the usual one, or else suits a view whose `order` is nd or dn."""
    type = tile_type(shape, DTYPES[element], memory_space)
    if order == "dn" and type.space == "mat":
        type = replace(type, blayout="row_major", slayout="col_major")
    elif order and type.space == "vec":
        type = replace(type, blayout="col_major" if order == "dn" else "row_major")
    return Tile(allocated(with_compact(with_valid(padded(type), valid)), valid))


def accumulator(lhs: Tile, rhs: Tile) -> Tile:
    """It has no more rows than it needs, where that is known, since not every move can read a compact one."""
    valid, shape = (lhs.extents()[0], rhs.extents()[1]), (lhs.type.valid[0] or lhs.type.rows, rhs.type.cols)
    return fitted(valid, shape, t.F32 if lhs.type.element.is_float else t.I32, "acc")


def scratch(shape: Sequence[int], element: t.Scalar) -> Tile:
    tile = fitted(shape, shape, element, "vec", "nd")
    current().incidental(tile.value, "scratch")
    return tile


# Layouts in UB. Vector ops work along rows, while reductions give, and broadcasts take, a column-major column.


def is_plain(tile: Tile) -> bool:
    return tile.type.space == "vec" and tile.type.slayout == "none_box"


def _is_column_major(tile: Tile) -> bool:
    return is_plain(tile) and tile.type.blayout == "col_major"


def unit_axes(tile: Tile) -> tuple[bool, bool]:
    """Whether it is known to have just one valid row, and just one valid column."""
    return 1 in (tile.type.rows, tile.known_valid[0]), 1 in (tile.type.cols, tile.known_valid[1])


def flipped(tile: Tile) -> Tile:
    """The transpose over the same bytes: a column-major tile seen as a row-major one, or the other way round."""
    if tile.is_strided:
        raise misuse("this part of a tile has gaps, so it cannot be read in the other order; slice the tensor instead")
    blayout = "row_major" if tile.type.blayout == "col_major" else "col_major"
    type = replace(tile.type, rows=tile.type.cols, cols=tile.type.rows, blayout=blayout)
    return _reinterpreted(tile, type, tile.extents()[::-1])


def _reinterpreted(tile: Tile, type: t.Tile, valid: Sequence[Index]) -> Tile:
    """The same bytes as another type. `treshape` takes no valid shape, so one that is not static is set afterwards."""
    type = with_valid(type, valid)
    is_static = None not in type.valid
    declared = type if is_static else replace(type, valid=(None, None))
    result = Tile(issue("pto.treshape", {"src": tile}, [declared], tile.value.name).result)
    if not is_static:
        result.valid_shape = valid
        result.known_valid = type.valid
    return result


def _incidental(tile: Tile, source: Tile) -> Tile:
    current().incidental(tile.value, f"{source.value.name}_t")
    return tile


def _held_shape(tile: Tile) -> tuple[int, int]:
    """The valid shape, with the whole extent where that is not known."""
    return tile.known_valid[0] or tile.type.rows, tile.known_valid[1] or tile.type.cols


def _transpose(src: Tile, dst: Tile) -> None:
    """Both are row-major. ptoas supplies the scratch tile only if the valid shape is static."""
    if src.is_strided:
        src = _incidental(_copy(src, src.like()), src)
    tmp = None
    if None in src.type.valid:
        tmp = scratch((src.type.cols, round_up(src.type.rows, BLOCK_BYTES)), src.type.element)
    issue("pto.ttrans", {"src": src, "tmp": tmp, "dst": dst})


def transposed_by_rows(tile: Tile) -> Tile:
    """A row-major tile that holds the transpose."""
    if _is_column_major(tile):
        return _incidental(flipped(tile), tile)
    result = fitted(tile.extents()[::-1], _held_shape(tile)[::-1], tile.type.element, "vec", "nd")
    _transpose(tile, result)
    return _incidental(result, tile)


def by_rows(tile: Tile) -> Tile:
    """The tile, or a row-major copy of it."""
    if not _is_column_major(tile):
        return tile
    result = fitted(tile.extents(), _held_shape(tile), tile.type.element, "vec", "nd")
    _transpose(transposed_by_rows(tile), result)
    return _incidental(result, tile)


def by_columns(tile: Tile) -> Tile:
    """The tile, or a column-major copy of it."""
    if _is_column_major(tile) or not is_plain(tile):
        return tile
    result = fitted(tile.extents(), _held_shape(tile), tile.type.element, "vec", "dn")
    _transpose(tile, transposed_by_rows(result))
    return _incidental(result, tile)


def issue_elementwise(name: str, given: Mapping[str, object]) -> None:
    """The op only ever sees row-major tiles. For a column-major result, it works on the transposes."""
    dst = given["dst"]
    tiles = {role: tile for role in _DATA_ROLES if isinstance(tile := given.get(role), Tile)}
    if isinstance(dst, Tile) and all(map(is_plain, tiles.values())):
        arrange = transposed_by_rows if _is_column_major(dst) else by_rows
        arranged = {id(tile): arrange(tile) for tile in {id(tile): tile for tile in tiles.values()}.values()}
        given = {**given, **{role: arranged[id(tile)] for role, tile in tiles.items()}}
    issue(name, given)


def convert(given: Mapping[str, object]) -> None:
    """`tcvt`. ptoas wants both tiles of one shape, but a narrower type may need more padding than the source has."""
    src, dst = given["src"], given["dst"]
    if isinstance(src, Tile) and isinstance(dst, Tile) and is_plain(src) and src.type.blayout == dst.type.blayout:
        alike = replace(dst.type, element=src.type.element)
        is_packed = any(tile.type.element.name.endswith("x2") for tile in (src, dst))  # two numbers to an element
        fits = all(ours <= theirs for ours, theirs in zip(_held_shape(src), alike.shape, strict=True))
        if (src.type.shape != alike.shape or src.is_strided) and padded(alike) == alike and fits and not is_packed:
            given = {**given, "src": _incidental(_copy(src, Tile(allocated(alike, src.extents()))), src)}
    issue_elementwise("pto.tcvt", given)


def _copy(src: Tile, dst: Tile) -> Tile:
    """On A2/A3 a move within UB takes two tiles of one shape, and writes whole blocks. Others are multiplied by 1."""
    if not (is_plain(src) and is_plain(dst)):
        issue("pto.tmov", {"src": src, "dst": dst})
        return dst
    arrange = transposed_by_rows if _is_column_major(dst) else by_rows
    source, dest, element = arrange(src), arrange(dst), dst.type.element
    is_part = source.is_strided or dest.is_strided
    spills = _held_shape(dest)[1] * element.size % BLOCK_BYTES and _is_subview(dst.value)
    suits_move = source.type.shape == dest.type.shape and not is_part and not spills
    can_multiply = src.type.element == element and element.size > 1 and (element.name in _MULTIPLIABLE or not is_part)
    if suits_move or current().target.is_a5 or not can_multiply:
        issue("pto.tmov", {"src": source, "dst": dest})
    elif element.name in _MULTIPLIABLE:
        issue("pto.tmuls", {"src0": source, "src1": 1, "dst": dest})
    else:
        issue("pto.tmuls", {"src0": _as_halfwords(source), "src1": 1, "dst": _as_halfwords(dest)})
    return dst


def _as_halfwords(tile: Tile) -> Tile:
    """The bytes of a row-major tile, as i16."""
    (rows, cols), parts = tile.extents(), tile.type.element.size // 2
    if parts == 1:
        return _incidental(tile.bitcast(DTYPES[_I16]), tile)
    type = replace(tile.type, element=_I16, cols=tile.type.cols * parts)
    return _incidental(_reinterpreted(tile, type, (rows, cols * parts)), tile)


# Arithmetic


def _with_number(name: str, tile: Tile, number: Number, dst: Tile, reflected: bool = False) -> Tile:
    if name == "sub" and reflected:
        return _with_number("add", _with_number("mul", tile, -1, dst), number, dst)
    if name == "sub" and not tile.type.element.is_float and not tile.type.element.is_unsigned:
        # On A2/A3 `tsubs` negates its number as an f32, which rounds a large integer.
        name, number = "add", -cast(number, tile.dtype)
    lhs, rhs = (number, tile) if reflected and name == "div" else (tile, number)
    issue_elementwise(f"pto.t{name}s", {"src0": lhs, "src1": rhs, "dst": dst})
    return dst


def _repeated_axes(tile: Tile, other: Tile) -> tuple[bool, bool]:
    """Whether the tile's one row, and its one column, must be repeated to match the other."""
    (one_row, one_col), (other_row, other_col) = unit_axes(tile), unit_axes(other)
    return one_row and not other_row, one_col and not other_col


def _first_element(tile: Tile) -> Scalar:
    element: Scalar = tile[(0,) * len(tile.shape)]
    return element


def _expanded(tile: Tile, other: Tile) -> Tile:
    """A row, a column or one element, repeated to match the other tile."""
    down, across = _repeated_axes(tile, other)
    tall, wide = other if down else tile, other if across else tile
    valid, shape = (tall.extents()[0], wide.extents()[1]), (_held_shape(tall)[0], _held_shape(wide)[1])
    result = fitted(valid, shape, tile.type.element, "vec", "nd")
    current().incidental(result.value, "repeated")
    if all(unit_axes(tile)):
        return result.fill(_first_element(tile))
    issue("pto.tcolexpand" if down else "pto.trowexpand", {"src": by_rows(tile) if down else tile, "dst": result})
    return result


def _combine(name: str, lhs: Tile, rhs: Tile, dst: Tile | None) -> Tile:
    """As in NumPy, an operand of one column or one row is repeated."""
    if dst is None and any(_repeated_axes(lhs, rhs)):
        if name in ("add", "mul") and not any(_repeated_axes(rhs, lhs)):
            lhs, rhs = rhs, lhs
        else:
            lhs = _expanded(lhs, rhs)
    down, across = _repeated_axes(rhs, lhs)
    dst = lhs.like() if dst is None else dst
    if not (down or across):
        issue_elementwise(f"pto.t{name}", {"src0": lhs, "src1": rhs, "dst": dst})
    elif name == "pow":
        raise misuse("`**` takes a number, or a tile of the same shape")
    elif all(unit_axes(rhs)):
        _with_number(name, lhs, _first_element(rhs), dst)
    elif _is_column_major(dst):
        full = transposed_by_rows(lhs)
        _combine(name, full, transposed_by_rows(rhs), full if dst is lhs else transposed_by_rows(dst))
    elif across:
        issue(f"pto.trowexpand{name}", {"src0": lhs, "src1": by_columns(rhs), "dst": dst})
    else:
        issue(f"pto.tcolexpand{name}", {"src0": lhs, "src1": by_rows(rhs), "dst": dst})
    return dst
