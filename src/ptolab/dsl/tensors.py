"""Tensors in global memory, and moving data between a tensor and a tile."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from math import prod
from typing import Any, NamedTuple, NoReturn

from ptolab.dsl.choices import choose
from ptolab.dsl.places import misuse
from ptolab.dsl.pointers import Pointer
from ptolab.dsl.rows import issue
from ptolab.dsl.scalars import DType, Index, Number, as_index, element_of, static
from ptolab.dsl.slices import window
from ptolab.dsl.tile_layouts import by_columns, by_rows, flipped, is_plain, transposed_by_rows, unit_axes
from ptolab.dsl.tiles import Tile
from ptolab.dsl.trace import Traced, current, describe
from ptolab.ir import Value
from ptolab.ir import types as t
from ptolab.ops.enums import ENUMS
from ptolab.ops.rules import dims
from ptolab.ops.views import layout_from_strides

Key = Any  # what may stand in square brackets


class TensorType(NamedTuple):
    """What `pto.Tensor[dtype, *shape]` gives. With no shape, that of the argument is taken."""

    element: t.Scalar
    shape: tuple[int, ...] | None


def _sum(lhs: Index, rhs: Index) -> Index:
    return rhs if isinstance(lhs, int) and not lhs else lhs if isinstance(rhs, int) and not rhs else lhs + rhs


def _product(lhs: Index, rhs: Index) -> Index:
    for known, other in ((lhs, rhs), (rhs, lhs)):
        if isinstance(known, int) and known in (0, 1):
            return other if known else 0
    return lhs * rhs


def _known(extents: Sequence[Index]) -> t.Shape:
    return tuple(extent if isinstance(extent, int) else None for extent in extents)


def _key(extent: Index) -> Hashable:
    """Equal for two extents only if they must have the same value."""
    return extent if isinstance(extent, int) else extent.value


def _dense_strides(shape: Sequence[Index]) -> list[Index]:
    strides: list[Index] = [1]
    for extent in reversed(shape[1:]):
        strides.insert(0, _product(strides[0], extent))
    return strides


class Tensor(Traced):
    """A strided window on global memory, sliced as in NumPy. `tensor[...] = tile` stores a tile.

    As an annotation, `Tensor[pto.f32, 64, 64]` fixes a parameter's element type and shape.
    """

    def __init__(self, pointer: Pointer, shape: Sequence[Index], strides: Sequence[Index], layout: str | None) -> None:
        self._pointer = pointer
        self._whole = list(shape)
        self._strides = list(strides)
        self._layout = layout
        self._offsets: list[Index] = [0] * len(shape)
        self._sizes = list(shape)
        self._axes = list(range(len(shape)))  # those that no integer subscript has removed
        self._addressed = True
        self.is_part = False
        attrs = {"layout": ENUMS["layout"](choose(layout, ENUMS["layout"].cases, "layout"))} if layout else None
        operands: dict[str, Value | list[Value]] = {"ptr": pointer.operand()}
        operands |= {"shape": [*map(as_index, shape)], "strides": [*map(as_index, strides)]}
        type = t.View(_known(shape), pointer.type.element)
        self._bind(current().emit("pto.make_tensor_view", operands, attrs, [type], f"{pointer.value.name}_view").result)

    def __class_getitem__(cls, key: Key) -> TensorType:
        dtype, *shape = key if isinstance(key, tuple) else (key,)
        if not all(isinstance(extent, int) and extent > 0 for extent in shape):
            raise misuse("write the element type and then each extent, as in pto.Tensor[pto.f32, 64, 64]")
        return TensorType(element_of(dtype), tuple(shape) or None)

    @property
    def shape(self) -> tuple[Any, ...]:
        """Python ints where the extents are known while tracing."""
        return tuple(self._sizes[axis] for axis in self._axes)

    @property
    def strides(self) -> tuple[Index, ...]:
        """In elements."""
        return tuple(self._strides[axis] for axis in self._axes)

    @property
    def dtype(self) -> DType:
        return self._pointer.dtype

    @property
    def T(self) -> Tensor:
        """The same memory with the last two axes swapped."""
        if len(self._axes) < 2:
            raise misuse("only a tensor of two or more axes can be transposed")
        *outer, rows, cols = self._axes
        result = self._rearranged([*outer, cols, rows], "dn" if self._is_by_columns(cols, rows) else None)
        result.is_part = False
        return result

    def _is_by_columns(self, rows: int, cols: int) -> bool:
        """Whether, with these two axes as its rows and its columns, each column lies side by side in memory."""
        strides = _known(self._strides)
        return strides[rows] == 1 and strides[cols] != 1

    def _rearranged(self, axes: Sequence[int | None], layout: str | None) -> Tensor:
        """The same window, with `axes` last and as its only axes. None adds an axis; any other must be of size 1."""
        order = [*(axis for axis in range(len(self._whole)) if axis not in axes), *axes]

        def reordered(values: Sequence[Index], added: int) -> list[Index]:
            return [added if axis is None else values[axis] for axis in order]

        if order == list(range(len(self._whole))) and (layout or "nd") == (self._layout or self._implied_layout()):
            result = self._copy()
        else:
            result = Tensor(self._base(), reordered(self._whole, 1), reordered(self._strides, 1), layout)
        result._offsets, result._sizes = reordered(self._offsets, 0), reordered(self._sizes, 1)
        result._axes, result.is_part = list(range(len(order) - len(axes), len(order))), True
        return result

    def _implied_layout(self) -> str:
        return layout_from_strides([*map(_key, self._whole)], [*map(_key, self._strides)]) or "nd"

    def _can_be_rearranged(self) -> bool:
        return self._addressed and self._layout in (None, "nd", "dn") and bool(self._axes)

    def for_cube(self) -> Tensor:
        """The same window, as L1 and the accumulator take it: with its two axes last, and its layout named."""
        if len(self._axes) != 2 or not self._can_be_rearranged():
            return self
        return self._rearranged(self._axes, "dn" if self._layout == "dn" or self._is_by_columns(*self._axes) else "nd")

    def for_row_major_tile(self, as_column: bool = False) -> tuple[Tensor, bool]:
        """The same window, as a row-major tile in UB can move it, and whether that is its transpose.

        A device moves each row of the tile as one run of bytes. Elements with gaps between them need a row each,
        which `as_column` asks for even if there are none.
        """
        if not self._can_be_rearranged():
            return self, False
        last = self._axes[-1]
        long = [axis for axis in self._axes if _known(self._sizes)[axis] != 1]
        if len(long) == 1:
            (axis,) = long
            if _known(self._strides)[axis] == 1 and not as_column:
                return self._rearranged([axis], "nd"), axis != last
            has_unit_column = axis == len(self._whole) - 2 and _known(self._strides)[-1] == 1
            return self._rearranged([axis, axis + 1 if has_unit_column else None], "nd"), axis == last
        if len(long) == 2 and long[1] == last and self._is_by_columns(*long):
            return self._rearranged(long[::-1], "nd"), True
        return self._rearranged(self._axes, "nd"), False

    def reshape(self, *shape: Index) -> Tensor:
        """The same memory with another shape. One extent may be -1."""
        extents = [static(extent) for extent in (shape[0] if isinstance(shape[0], list | tuple) else shape)]
        dense = zip(_known(self.shape), _known(self.strides), _known(_dense_strides(self.shape)), strict=True)
        if any(extent != 1 and (stride is None or stride != wanted) for extent, stride, wanted in dense):
            raise misuse("only a tensor that is known to be contiguous can be reshaped; use pto.make_tensor_view(...)")
        if -1 in _known(extents):
            at = _known(extents).index(-1)
            extents[at] = prod(self.shape) // prod(extents[:at] + extents[at + 1 :])
        old, new = _known(self.shape), _known(extents)
        if None not in old + new and prod(self.shape) != prod(extent or 0 for extent in new):
            raise misuse(f"a tensor of {dims(old)} cannot be reshaped to {dims(new)}")
        return make_tensor_view(self.as_ptr(), shape=extents)

    def _first(self) -> Index:
        total: Index = 0
        for offset, stride in zip(self._offsets, self._strides, strict=True):
            total = _sum(total, _product(offset, stride))
        return total

    def as_ptr(self) -> Pointer:
        """The address of its first element."""
        first = self._first()
        return self._base() if isinstance(first, int) and not first else self._base() + first

    def moved(self, count: Index) -> Tensor:
        """The same window, `count` elements further on in memory."""
        other = Tensor(self._base() + count, self._whole, self._strides, self._layout)
        other._offsets, other._sizes, other._axes, other.is_part = self._offsets, self._sizes, self._axes, self.is_part
        return other

    def _copy(self) -> Tensor:
        other = object.__new__(Tensor)
        vars(other).update(vars(self))
        return other

    def over(self, view: Value) -> Tensor:
        """A tensor of this shape over a view that an op gave, such as a ring's slot."""
        other = self._copy()
        other._bind(view)
        other._addressed = False
        return other

    def _base(self) -> Pointer:
        if not self._addressed:
            raise misuse("a pipe's slot has no pointer; it can only be sliced, loaded and stored")
        return self._pointer

    def part(self, offsets: Sequence[Index], sizes: Sequence[Index], kept: Sequence[bool] = ()) -> Tensor:
        if not len(offsets) == len(sizes) == len(self._axes):
            raise misuse(f"the tensor has {len(self._axes)} axes, and each needs an offset and a size")
        part = self._copy()
        part._offsets, part._sizes, part.is_part = list(self._offsets), list(self._sizes), True
        for axis, offset, size in zip(self._axes, offsets, sizes, strict=True):
            part._offsets[axis], part._sizes[axis] = _sum(self._offsets[axis], static(offset)), static(size)
        if kept:
            part._axes = [axis for axis, stays in zip(self._axes, kept, strict=True) if stays]
        return part

    def __getitem__(self, key: Key) -> Any:
        """A part of the tensor or, if every subscript is an integer, one element."""
        part = self.part(*window(key, self.shape))
        return part if part._axes else self._base()[part._first()]

    def __setitem__(self, key: Key, value: Tile | Number) -> None:
        part = self.part(*window(key, self.shape))
        if isinstance(value, Tile):
            part._require_alike(value)
        if part._axes or isinstance(value, Tile):
            store_any(value, part)  # type: ignore[arg-type]
        else:
            self._base()[part._first()] = value

    def _require_alike(self, tile: Tile) -> None:
        """`tstore` copies bits, and fills only a corner of a larger slice. An assignment should do neither."""
        ours, (rows, cols), shape = self.dtype.element, tile.type.valid, _known(self.shape)
        if (
            tile.memory_space != "acc"
            and tile.dtype is not self.dtype
            and (ours.is_float or tile.type.element.is_float)
        ):
            wanted = f"pto.{self.dtype.__name__}"
            raise misuse(f"the tensor holds {wanted}, but the tile does not; convert it with .astype({wanted})")
        if rows and cols and None not in shape and prod(self.shape) != rows * cols:
            raise misuse(
                f"the slice is {dims(shape) or 1}, but the tile's valid shape is {rows}x{cols}; make them alike"
            )

    def whole(self) -> Value:
        """The view that was made, for the few ops that take no partition."""
        return super().operand()

    def operand(self) -> Value:
        source, offsets, sizes = self.whole(), [*map(as_index, self._offsets)], [*map(as_index, self._sizes)]
        type = t.View(_known(self._sizes), self._pointer.type.element, partition=True)
        inst = current().emit(
            "pto.partition_view", {"source": source, "offsets": offsets, "sizes": sizes}, None, [type]
        )
        inst.result.name = f"{source.name.removesuffix('_view')}_part"
        return inst.result

    def _no_arithmetic(self, *_: object) -> NoReturn:
        raise misuse("a tensor is in global memory, where nothing is computed; load a tile of it with pto.load(...)")

    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __matmul__ = __neg__ = _no_arithmetic

    def __len__(self) -> int:
        return int(self.shape[0])

    def __iter__(self) -> NoReturn:
        raise misuse("a tensor cannot be iterated; loop over indices with pto.range(...)")


def make_tensor_view(
    ptr: Pointer | Tensor, *, shape: Sequence[Index], strides: Sequence[Index] | None = None, layout: str | None = None
) -> Tensor:
    """A tensor over the memory at `ptr`. Strides count elements; left out, they are those of a C array."""
    if not isinstance(ptr, Pointer | Tensor):
        raise misuse(f"a view is made from a pointer, not from {describe(ptr)}")
    if not isinstance(shape, list | tuple) or not shape:
        raise misuse(f"shape is a list of extents, not {describe(shape)}")
    extents = [static(extent) for extent in shape]
    steps = _dense_strides(extents) if strides is None else [static(stride) for stride in strides]
    return Tensor(ptr if isinstance(ptr, Pointer) else ptr.as_ptr(), extents, steps, layout)


def partition_view(tv: Tensor, *, offsets: Sequence[Index], sizes: Sequence[Index]) -> Tensor:
    """A part of a tensor. Slicing does the same."""
    return _tensor(tv).part(offsets, sizes)


def _tensor(given: object) -> Tensor:
    if not isinstance(given, Tensor):
        hint = "; give it a shape with pto.make_tensor_view(...)" if isinstance(given, Pointer) else ""
        raise misuse(f"expected a Tensor, not {describe(given)}{hint}")
    return given


def _matrix(shape: Sequence[Index]) -> tuple[Index, Index]:
    """A tensor's outer axes all count as rows."""
    rows: Index = 1
    for extent in shape[:-1]:
        rows = _product(rows, extent)
    return rows, shape[-1]


def _transferred(
    tensor: Tensor, tile: object, offsets: Sequence[Index] | None, sizes: Sequence[Index] | None
) -> Tensor:
    """As in PTODSL, a tensor that has not been sliced is cut to the tile's valid shape."""
    if not isinstance(tile, Tile):
        raise misuse(f"expected a Tile, not {describe(tile)}; data moves between a tensor and a tile")
    if tensor.is_part and offsets is None and sizes is None:
        shape, (rows, cols) = _known(tensor.shape), tile.type.valid
        if rows and cols and None not in shape and prod(tensor.shape) < rows * cols:
            raise misuse(
                f"the slice is {dims(shape)}, but the tile's valid shape is {rows}x{cols}; "
                "slice as much as the tile holds, or give the tile a smaller valid_shape"
            )
        return tensor
    rank = len(tensor.shape)
    if sizes is None:
        rows, cols = _known(_matrix(tensor.shape))
        if offsets is None and (rows, cols) == tile.type.valid and None not in (rows, cols):
            return tensor
        if rank == 1 and 1 not in (tile.type.rows, tile.type.valid[0]):
            raise misuse(f"a tile of {dims(tile.type.valid)} needs a tensor of two axes; reshape it, or slice it")
        sizes = [*[1] * rank, *tile.extents()][-rank:]  # the outer axes have one element each
    return tensor.part([0] * rank if offsets is None else offsets, sizes)


def _load_new(src: Tensor, memory_space: str) -> Tile:
    """In UB, a column and a transposed matrix come out column-major, and anything else row-major."""
    is_for_ub = choose(memory_space, current().target.spaces, "memory_space") == "vec"
    view, is_transposed = src.for_row_major_tile() if is_for_ub else (src.for_cube(), False)
    shape = _matrix(view.shape)
    loaded = Tile.fitted(shape, shape, src.dtype.element, memory_space, "dn" if view._layout == "dn" else "nd")
    issue("pto.tload", {"src": _transferred(view, loaded, None, None), "dst": loaded})
    is_column = is_for_ub and unit_axes(loaded) == (False, True)
    if is_column and not is_transposed and src.dtype.element.size == 8:
        return loaded  # no op transposes 64-bit elements
    if not (is_transposed or is_column):
        return loaded
    name = loaded.value.name
    is_named = loaded.value not in current().unnamed
    current().incidental(loaded.value, f"{name}_loaded")
    if not is_column:
        return flipped(loaded)
    result = transposed_by_rows(loaded) if is_transposed else by_columns(loaded)
    if is_named:
        current().name(result.value, name)
    return result


def store_any(tile: Tile, dst: Tensor) -> None:
    """Stores a tile of either layout to a window of any strides, by way of a transposed copy if need be."""
    view = _tensor(dst)
    if isinstance(tile, Tile) and len(view.shape) == 1 and not view.is_part and unit_axes(tile) == (False, True):
        view = view.part([0], tile.extents()[:1])
    view = _transferred(view, tile, None, None)
    if is_plain(tile):
        is_line = sum(extent != 1 for extent in _known(view.shape)) == 1
        is_thin_column = unit_axes(tile) == (False, True) and tile.type.blayout == "row_major"
        view, is_transposed = view.for_row_major_tile(as_column=is_thin_column)
        if is_line and any(unit_axes(tile)):  # a row may go to a column, and a column to a row
            is_transposed = unit_axes(tile)[1] != (_known(view.shape)[-1] == 1)
        tile = transposed_by_rows(tile) if is_transposed else by_rows(tile)
    elif tile.type.space == "acc":
        view = view.for_cube()
    issue("pto.tstore", {"src": tile, "dst": view})


def load_tile(
    src: Tensor,
    tile: Tile | None = None,
    *,
    offsets: Sequence[Index] | None = None,
    sizes: Sequence[Index] | None = None,
    memory_space: str = "ub",
) -> Tile:
    """`pto.tload`: copies from global memory. Left out, `tile` is allocated in `memory_space` to fit."""
    src = _tensor(src)
    if tile is None:
        if offsets is not None or sizes is not None:
            src = src.part(offsets or [0] * len(src.shape), sizes or src.shape)
        return _load_new(src, memory_space)
    issue("pto.tload", {"src": _transferred(src, tile, offsets, sizes), "dst": tile})
    return tile


def store_tile(
    tile: Tile,
    dst: Tensor,
    *,
    offsets: Sequence[Index] | None = None,
    sizes: Sequence[Index] | None = None,
    fp: Tile | None = None,
    pre_quant: Index | None = None,
    atomic_type: str | None = None,
    relu_pre_mode: str | None = None,
    st_phase: str | None = None,
) -> None:
    """`pto.tstore`, with the tile and the tensor as they are. With `atomic_type="add"` it adds to what is there."""
    given = {"src": tile, "dst": _transferred(_tensor(dst), tile, offsets, sizes), "fp": fp, "pre_quant": pre_quant}
    issue("pto.tstore", given | {"atomicType": atomic_type, "reluPreMode": relu_pre_mode, "stPhase": st_phase})
