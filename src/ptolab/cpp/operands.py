"""The operands of an instruction, as the thin header passes them, and the values of the IR that they become."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any, NamedTuple

from ptolab.cpp.builder import CannotLift, LiftedBuilder
from ptolab.cpp.enums import CPP_ENUMS, ir_case
from ptolab.cpp.header import UNASSIGNED
from ptolab.ir import Value
from ptolab.ir import types as t
from ptolab.ir.nodes import constant_of
from ptolab.ops.arithmetic import wrap
from ptolab.ops.conv import ConvConfig
from ptolab.ops.enums import ENUMS

HANDLE = t.Opaque("!ptolab.handle")
_DYNAMIC = -1
# Scales that are not in boxes are walked like those that are, once the axis of their pairs is the third.
_SCALE_WALKS = {"mx_a_nd": "mx_a_zz", "mx_a_dn": "mx_a_zz", "mx_b_nd": "mx_b_nn", "mx_b_dn": "mx_b_nn"}


class TileArgument(NamedTuple):
    type: t.Tile
    address: Value
    valid: tuple[Value | None, Value | None] = None, None  # None where the type says it
    config: tuple[tuple[str, str], ...] = ()  # of a conv tile

    @property
    def is_unassigned(self) -> bool:
        return constant_of(self.address) == UNASSIGNED

    def declare(self, b: LiftedBuilder, name: str) -> Value:
        operands = {"addr": self.address, "valid_row": self.valid[0], "valid_col": self.valid[1]}
        attrs = {"config": dict(self.config)} if self.config else {}
        return b.value("pto.alloc_tile", operands, self.type, name, **attrs)


class TensorArgument(NamedTuple):
    type: t.View
    pointer: Value
    shape: tuple[Value, ...]
    strides: tuple[Value, ...]

    def declare(self, b: LiftedBuilder, name: str) -> Value:
        pointer = b.convert(self.pointer, t.Pointer(self.type.element))
        operands = {"ptr": [pointer], "shape": self.shape, "strides": self.strides}
        return b.value("pto.make_tensor_view", operands, self.type, name)


class NumberArgument(NamedTuple):
    type: t.Scalar
    value: Value  # an i64 or an f64
    is_unsigned: bool = False

    def converted(self, b: LiftedBuilder, type: t.Scalar) -> Value:
        number = constant_of(self.value)
        if isinstance(number, int) and not type.is_float:
            return b.constant(wrap(number, type), type)
        return b.convert(self.value, type, type.is_unsigned if self.type.is_float else self.is_unsigned)


class HandleArgument(NamedTuple):
    type: t.Opaque = HANDLE

    def declare(self, b: LiftedBuilder, name: str) -> Value:
        return b.value("ptolab.handle", {}, self.type, name)


class EnumArgument(NamedTuple):
    enum: str
    value: Value


CallArgument = TileArgument | TensorArgument | NumberArgument | HandleArgument


def static(value: Value, what: str) -> int:
    number = constant_of(value)
    if not isinstance(number, int):
        raise CannotLift(f"{what} must be known when the kernel is compiled")
    return int(number)


def _case(enum: str, value: Value) -> str:
    case = CPP_ENUMS[enum].case(static(value, f"a {enum}"))
    if case is None:
        raise CannotLift(f"the {enum} {constant_of(value):#x} is not modelled")
    return case


def _element(name: str) -> t.Scalar:
    if name == "?":
        raise CannotLift("this type of element is not modelled")
    return t.Scalar(name)


def tile_argument(element: str, values: Sequence[Value]) -> TileArgument:
    """From the arguments of `__ptolab_tile`."""
    space, rows, cols, outer, inner, fractal, pad, packing, static_rows, static_cols, address, *given = values
    location = _case("TileType", space)
    name = "scaling" if location.startswith("Scale") else ir_case("address_space", "TileType", location)
    compact = static(packing, "a CompactMode")
    if name is None or compact >= len(t.COMPACT_MODES):
        raise CannotLift(f"a tile with {_case('CompactMode', packing) if name else location} is not modelled")
    valid_rows, valid_cols = (
        None if (n := static(v, "a shape")) == _DYNAMIC else n for v in (static_rows, static_cols)
    )
    type = t.Tile(
        name,
        static(rows, "a shape"),
        static(cols, "a shape"),
        _element(element),
        (valid_rows, valid_cols),
        t.BLAYOUTS[static(outer, "a BLayout")],
        t.SLAYOUTS[static(inner, "an SLayout")],
        static(fractal, "a fractal size"),
        _case("PadValue", pad).lower(),
        compact,
    )
    if type.pad not in t.PADS:
        raise CannotLift("a custom PadValue is not modelled")
    dynamic = given[0] if valid_rows is None else None, given[1] if valid_cols is None else None
    return TileArgument(type, address, dynamic)


def conv_tile_argument(element: str, values: Sequence[Value]) -> TileArgument:
    """From the arguments of `__ptolab_conv_tile`."""
    space, order, address, *others = values
    layout, numbers = _case("Layout", order).lower(), [constant_of(value) for value in others]
    count = len(ConvConfig._fields) + 3  # the padding is one field of four numbers
    settings, dims = numbers[:count], numbers[count:]
    buffer = _case("TileType", space).lower()
    if None in numbers or _DYNAMIC in dims or buffer not in ("mat", "vec") or layout not in t.CONV_LAYOUTS:
        raise CannotLift("a ConvTile is modelled only in L1 and UB, with extents and settings that are constants")
    texts = [repr(float(number)) if isinstance(number, float) else str(number) for number in settings]
    texts[2:6] = ["x".join(texts[2:6])]
    extents = tuple(int(extent or 0) for extent in dims)
    rows, cols = prod(extents[:-1]), extents[-1]
    sizes: dict[str, Any] = {"dims": extents, "valid_dims": extents, "layout": layout, "buffer_size": rows * cols}
    type = t.ConvTile(buffer, rows, cols, _element(element), (rows, cols), **sizes)
    return TileArgument(type, address, config=tuple(zip(ConvConfig._fields, texts, strict=True)))


def tensor_argument(element: str, values: Sequence[Value]) -> TensorArgument:
    """From the arguments of `__ptolab_tensor`."""
    order, pointer, *numbers = values
    layout = _case("Layout", order).lower()
    if layout in ("mx_a_nd", "mx_b_dn"):
        numbers = [numbers[axis] for axis in (0, 1, 3, 2, 4, 5, 6, 8, 7, 9)]  # five extents, then five strides
    layout = _SCALE_WALKS.get(layout, layout)
    if layout not in (*ENUMS["layout"].cases, *t.CONV_LAYOUTS):
        raise CannotLift(f"a GlobalTensor with Layout::{layout.upper()} is not modelled")
    shape = tuple(int(constant_of(value) or 0) or None for value in numbers[:5])  # only ptoas refuses an empty view
    return TensorArgument(
        t.View(shape, _element(element), True, layout), pointer, tuple(numbers[:5]), tuple(numbers[5:])
    )


def argument_names(b: LiftedBuilder, callee: str, count: int, skip: int = 0) -> list[str]:
    """The author's text for each argument, as far as it is known and short."""
    texts = b.position.argument_texts(callee)[skip:]
    return [text if len(text) <= 40 else "" for text in texts[:count]] + [""] * (count - len(texts))


def declared(b: LiftedBuilder, argument: TileArgument | TensorArgument | HandleArgument, name: str) -> Value:
    """Uses of one tile, or of one tensor, share a value for as long as it is in scope."""
    key = "operand", argument, name
    if key not in b.scope:
        b.scope[key] = argument.declare(b, name)
    return b.scope[key]
