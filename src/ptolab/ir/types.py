"""The types of PTO values. `str` gives the spelling; `type_parser` reads it."""

from __future__ import annotations

from dataclasses import KW_ONLY, MISSING, dataclass
from functools import cached_property
from math import prod
from typing import Any, ClassVar, Self, TypeVar, dataclass_transform

FLOAT_BITS = {
    "f64": 64,
    "f32": 32,
    "f16": 16,
    "bf16": 16,
    "f8E4M3FN": 8,
    "f8E5M2": 8,
    "f8E8M0": 8,
    "hif8": 8,
    "f4E2M1x2": 8,  # one element is a pair of 4-bit numbers
    "f4E1M2x2": 8,
}
PTO_FLOATS = ("f8E8M0", "hif8", "f4E2M1x2", "f4E1M2x2")  # spelled `!pto.NAME`
BLAYOUTS = ("row_major", "col_major")
SLAYOUTS = ("none_box", *BLAYOUTS)
COMPACT_MODES = ("null", "normal", "row_plus_one")
PADS = ("null", "zero", "max", "min")
CONV_LAYOUTS = ("nc1hwc0", "ndc1hwc0", "fractal_z", "fractal_z_3d", "nchw", "nhwc", "ncdhw", "gnchw", "gnc1hwc0")
POINTER_SPACES = {"vec": "ub", "mat": "l1", "left": "l0a", "right": "l0b", "acc": "l0c", "bias": "bt", "scaling": "fb"}

Shape = tuple[int | None, ...]  # None is an extent known only at run time

_UNIQUED: dict[tuple[object, ...], Any] = {}  # every type, by each call that has asked for it


def dims(shape: Shape) -> str:
    return "x".join("?" if extent is None else str(extent) for extent in shape)


class Type:
    """As in MLIR, equal types are one object. They therefore compare and hash at once, and derive each fact once."""

    __dataclass_fields__: ClassVar[dict[str, Any]]

    def __new__(cls, *args: object, **keywords: object) -> Self:
        call = cls, args, *keywords.items()
        if call not in _UNIQUED:
            defaults = {name: field.default for name, field in cls.__dataclass_fields__.items()}
            fields = defaults | dict(zip(defaults, args, strict=False)) | keywords
            assert len(args) <= len(fields) == len(defaults)
            assert MISSING not in fields.values()
            made = super().__new__(cls)
            vars(made).update(fields)
            _UNIQUED[call] = _UNIQUED.setdefault((cls, tuple(fields.values())), made)
        unique: Self = _UNIQUED[call]
        return unique

    def __reduce__(self) -> tuple[type[Self], tuple[object, ...]]:
        return type(self), tuple(getattr(self, name) for name in self.__dataclass_fields__)

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"{self} is frozen")

    def __repr__(self) -> str:
        return f"<{self}>"


_Kind = TypeVar("_Kind", bound=Type)


@dataclass_transform(frozen_default=True)
def _with_fields(cls: type[_Kind]) -> type[_Kind]:
    """Makes it a dataclass, for `replace` and `match`, but leaves every method to `Type`."""
    return dataclass(init=False, eq=False, repr=False)(cls)


@_with_fields
class Scalar(Type):
    """A number."""

    name: str  # "f32", "i8", "ui16", "si8", "index", ...

    @cached_property
    def is_float(self) -> bool:
        return self.name in FLOAT_BITS

    @cached_property
    def is_unsigned(self) -> bool:
        return self.name.startswith("ui")

    @cached_property
    def bits(self) -> int:
        return 64 if self.name == "index" else FLOAT_BITS.get(self.name) or int(self.name.lstrip("sui"))

    @cached_property
    def size(self) -> int:
        return -(-self.bits // 8)

    def __str__(self) -> str:
        return f"!pto.{self.name}" if self.name in PTO_FLOATS else self.name


INDEX, I1, I32, I64, F32 = (Scalar(name) for name in ("index", "i1", "i32", "i64", "f32"))


@_with_fields
class Packed(Scalar):
    """A few numbers that count as one element, such as `vector<2xf16>` behind a pointer. `name` is their type."""

    count: int
    spelling: str

    @cached_property
    def bits(self) -> int:
        return Scalar(self.name).bits * self.count

    def __str__(self) -> str:
        return self.spelling


@_with_fields
class Pointer(Type):
    """The address of elements in global memory or in a local buffer."""

    element: Scalar
    space: str = "gm"

    def __str__(self) -> str:
        return f"!pto.ptr<{self.element}{'' if self.space == 'gm' else ', ' + POINTER_SPACES[self.space]}>"


@_with_fields
class MemRef(Pointer):
    """What older producers wrote where a pointer now stands."""

    spelling: str = ""

    def __str__(self) -> str:
        return self.spelling


@_with_fields
class View(Type):
    """A strided window on global memory: a whole tensor, or a partition of one."""

    shape: Shape
    element: Scalar
    partition: bool = False
    layout: str | None = None

    def dense(self) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """For a static shape: the extents, and the strides of row-major storage."""
        shape = tuple(extent or 0 for extent in self.shape)
        return shape, tuple(prod(shape[axis + 1 :]) for axis in range(len(shape)))

    def __str__(self) -> str:
        family = "conv_layout" if self.layout in CONV_LAYOUTS else "layout"
        layout = f", #pto.{family}<{self.layout}>" if self.layout else ""
        return f"!pto.{'partition_' if self.partition else ''}tensor_view<{dims(self.shape)}x{self.element}{layout}>"


@_with_fields
class Tile(Type):
    """A matrix in a local buffer. `blayout` orders its fractal blocks and `slayout` the elements of each block."""

    space: str
    rows: int
    cols: int
    element: Scalar
    valid: tuple[int | None, int | None]
    blayout: str = "row_major"
    slayout: str = "none_box"
    fractal: int = 512
    pad: str = "null"
    compact: int = 0  # 1: packed to the valid shape; 2: each block column has one spare row

    @cached_property
    def shape(self) -> tuple[int, int]:
        return self.rows, self.cols

    @cached_property
    def size(self) -> int:
        """The bytes that it takes in its buffer."""
        if self.compact == 2:
            major, minor = self.shape if self.blayout == "row_major" else self.shape[::-1]
            return major * (minor + 1) * self.element.size
        return self.rows * self.cols * self.element.size

    @cached_property
    def box(self) -> tuple[int, int]:
        """The rows and columns of one fractal box (pto-isa `common/pto_tile.hpp`)."""
        if self.slayout == "none_box":
            return 1, 1
        box = 16, {1024: 16, 32: 2}.get(self.fractal) or max(32 // self.element.size, 1)
        height, width = box[::-1] if self.slayout == "col_major" else box
        lone_row = self.rows < height and self.space != "acc" and self.fractal == 512  # is not padded to a box
        return max(self.rows, 1) if lone_row else height, width

    @cached_property
    def stored_size(self) -> int:
        """`size`, with whole boxes counted even where the shape ends inside one."""
        rows, cols = (extent + -extent % unit for extent, unit in zip(self.shape, self.box, strict=True))
        spare = 0 if self.compact != 2 else rows if self.blayout == "row_major" else cols
        return (rows * cols + spare) * self.element.size

    def __str__(self) -> str:
        parts = [self.space, f"{self.rows}x{self.cols}x{self.element}"]
        options = (
            ("valid", dims(self.valid), dims(self.shape)),
            ("blayout", self.blayout, "row_major"),
            ("slayout", self.slayout, "none_box"),
            ("fractal", self.fractal, 512),
            ("pad", PADS.index(self.pad), 0),
            ("compact", self.compact, 0),
        )
        parts += [f"{key}={value}" for key, value, default in options if value != default]
        return f"!pto.tile_buf<{', '.join(parts)}>"


@_with_fields
class ConvTile(Tile):
    """A feature map or its weights in L1. As a `Tile`, it has a row for each run along its last axis."""

    _: KW_ONLY
    dims: tuple[int, ...]
    valid_dims: Shape
    layout: str
    buffer_size: int  # in elements

    @cached_property
    def count(self) -> int:
        return prod(self.dims)

    def __str__(self) -> str:
        valid = "" if self.valid_dims == self.dims else f", valid_shape={dims(self.valid_dims)}"
        options = f"buffer_size={self.buffer_size} : i64, layout=#pto.conv_layout<{self.layout}>{valid}"
        return f"!pto.conv_tile_buf<{self.space}, {dims(self.dims)}x{self.element}, {options}>"


@_with_fields
class MultiTile(Type):
    """Several slots of one tile type, side by side."""

    tile: Tile
    count: int

    def __str__(self) -> str:
        return f"!pto.multi_tile_buf<{self.tile}, count={self.count}>"


@_with_fields
class Array(Type):
    """Scalars held by the scalar unit."""

    kind: str  # "!pto.local_array" or "vector"
    shape: tuple[int, ...]
    element: Scalar

    @cached_property
    def count(self) -> int:
        return prod(self.shape)

    def __str__(self) -> str:
        return f"{self.kind}<{dims(self.shape)}x{self.element}>"


@_with_fields
class VReg(Type):
    """A vector register of 256 bytes or, if it is `logical`, a VMI vector of any length."""

    lanes: int
    element: Scalar
    logical: bool = False
    layout: str = ""  # how ptoas spreads a VMI vector over registers, which changes no value

    def __str__(self) -> str:
        head = "!pto.vmi.vreg" if self.logical else "!pto.vreg"
        return f"{head}<{self.lanes}x{self.element}{self.layout}>"


@_with_fields
class VMask(Type):
    """A predicate register, with a bit for each byte of a vector register; or a VMI mask, with one for each lane."""

    granularity: str  # "b8", "b16", "b32" or, in VMI, "pred"
    lanes: int | None = None  # of a VMI mask
    layout: str = ""

    def __str__(self) -> str:
        if self.lanes is None:
            return f"!pto.mask<{self.granularity}>"
        return f"!pto.vmi.mask<{self.lanes}x{self.granularity}{self.layout}>"


@_with_fields
class Align(Type):
    """The state of a stream of unaligned loads or stores."""

    def __str__(self) -> str:
        return "!pto.align"


@_with_fields
class EventIds(Type):
    """An array of flag ids."""

    count: int

    def __str__(self) -> str:
        return f"!pto.eventid_array<{self.count}>"


@_with_fields
class Struct(Type):
    """Values on the scalar unit's stack, by position."""

    fields: tuple[Type, ...]

    def __str__(self) -> str:
        return f"!pto.struct<{', '.join(map(str, self.fields))}>"


@_with_fields
class Opaque(Type):
    """A handle such as `!pto.pipe`."""

    spelling: str

    def __str__(self) -> str:
        return self.spelling


FIFO = Opaque("!pto.pipe")


@_with_fields
class Signature(Type):
    """The type of a function."""

    inputs: tuple[Type, ...]
    outputs: tuple[Type, ...]

    def __str__(self) -> str:
        outputs = ", ".join(map(str, self.outputs))
        return f"({', '.join(map(str, self.inputs))}) -> {outputs if len(self.outputs) == 1 else f'({outputs})'}"
