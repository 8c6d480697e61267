"""Global memory: pointers, tensors over them, and moving data between a tensor and a tile."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any, NamedTuple, NoReturn

from ptolab.dsl.choices import choose
from ptolab.dsl.places import misuse
from ptolab.dsl.rows import issue
from ptolab.dsl.scalars import (
    DTYPES,
    DType,
    Index,
    Number,
    Scalar,
    as_index,
    as_value,
    element_of,
    i64,
    scalar_of,
    static,
)
from ptolab.dsl.slices import window
from ptolab.dsl.tiles import Tile, fitted
from ptolab.dsl.trace import Traced, current, describe
from ptolab.ir import Value
from ptolab.ir import types as t
from ptolab.ops.enums import ENUMS
from ptolab.ops.rules import dims

Key = Any  # what may stand in square brackets


class TensorType(NamedTuple):
    """What `pto.Tensor[dtype, *shape]` gives. With no shape, that of the argument is taken."""

    element: t.Scalar
    shape: tuple[int, ...] | None


def ptr(elem: DType, space: str = "gm") -> t.Pointer:
    """The type of a pointer, to annotate a parameter with."""
    return t.Pointer(element_of(elem), choose(space, ENUMS["address_space"].cases, "space"))


class Pointer(Traced):
    """An address. `p + n` moves it by n elements, and `p[n]` is one element, reached through the scalar cache."""

    def __init__(self, value: Value) -> None:
        self._bind(value)
        assert isinstance(value.type, t.Pointer)
        self.type = value.type

    @property
    def dtype(self) -> DType:
        return DTYPES[self.type.element]

    def __add__(self, count: Index) -> Pointer:
        return Pointer(issue("pto.addptr", {"ptr": self, "offset": count}, [self.type], self.value.name).result)

    def __getitem__(self, offset: Index) -> Scalar:
        if isinstance(offset, slice | tuple):
            raise misuse("a pointer has no shape to slice; give it one with pto.make_tensor_view(...)")
        return scalar_of(issue("pto.load", {"ptr": self, "offset": offset}, [self.type.element]).result)

    def __setitem__(self, offset: Index, value: Number) -> None:
        issue("pto.store", {"ptr": self, "offset": offset, "value": value})

    def __iter__(self) -> NoReturn:
        raise misuse("a pointer cannot be iterated; loop over offsets with pto.range(...)")


def _sum(lhs: Index, rhs: Index) -> Index:
    return rhs if isinstance(lhs, int) and not lhs else lhs if isinstance(rhs, int) and not rhs else lhs + rhs


def _product(lhs: Index, rhs: Index) -> Index:
    for known, other in ((lhs, rhs), (rhs, lhs)):
        if isinstance(known, int) and known in (0, 1):
            return other if known else 0
    return lhs * rhs


def _known(extents: Sequence[Index]) -> t.Shape:
    return tuple(extent if isinstance(extent, int) else None for extent in extents)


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
        shape, strides = list(self.shape), list(self.strides)
        shape[-2:], strides[-2:] = shape[:-3:-1], strides[:-3:-1]
        return Tensor(self.as_ptr(), shape, strides, "dn" if _known(strides)[-2] == 1 != _known(strides)[-1] else None)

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
        other.__dict__ |= self.__dict__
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
            store_tile(value, part)  # type: ignore[arg-type]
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
        source = self.whole()
        operands: dict[str, Value | list[Value]] = {"source": source}
        operands |= {"offsets": [*map(as_index, self._offsets)], "sizes": [*map(as_index, self._sizes)]}
        type = t.View(_known(self._sizes), self._pointer.type.element, partition=True)
        inst = current().emit("pto.partition_view", operands, None, [type])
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


def addptr(base_ptr: Pointer, index_offset: Index) -> Pointer:
    return base_ptr + index_offset


def castptr(int_addr: Pointer | Index, result_ptr_type: t.Pointer | DType) -> Any:
    """Converts between pointers of two element types, or between a pointer and an address in bytes."""
    source = int_addr.operand() if isinstance(int_addr, Pointer) else as_value(int_addr, t.I64)
    type = result_ptr_type if isinstance(result_ptr_type, t.Pointer) else t.I64
    result = current().emit("pto.castptr", {"src": source}, None, [type]).result
    return Pointer(result) if isinstance(type, t.Pointer) else scalar_of(result, i64)


def _tensor(given: object) -> Tensor:
    if not isinstance(given, Tensor):
        hint = "; give it a shape with pto.make_tensor_view(...)" * isinstance(given, Pointer)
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
        sizes = [*[1] * rank, *tile.extents()][-rank:]
    return tensor.part([0] * rank if offsets is None else offsets, sizes)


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
            offsets = sizes = None
        shape = _matrix(src.shape)
        tile = fitted(shape, shape, src.dtype.element, memory_space, transposed=src._layout == "dn")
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
    """`pto.tstore`: copies to global memory. With `atomic_type="add"` it adds to what is there."""
    given = {"src": tile, "dst": _transferred(_tensor(dst), tile, offsets, sizes), "fp": fp, "pre_quant": pre_quant}
    issue("pto.tstore", given | {"atomicType": atomic_type, "reluPreMode": relu_pre_mode, "stPhase": st_phase})
