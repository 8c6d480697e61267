"""Functions of run-time numbers, under PTODSL's names, and the numbers that a launch gives each core."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Protocol, overload

from ptolab.dsl import scalars
from ptolab.dsl.places import misuse
from ptolab.dsl.scalars import DType, Number, Scalar, apply, arithmetic, cast, common_type, element_of, scalar_of
from ptolab.dsl.tile_layouts import issue_elementwise
from ptolab.dsl.tiles import Tile, tile_operator
from ptolab.dsl.trace import current
from ptolab.ir import types as t


def const(value: float, *, dtype: DType | None = None) -> Scalar:
    """A Python number as a run-time one. Left out, its type is index, f32 or i1."""
    return cast(value, dtype or common_type(value))


def _binary(name: str, doc: str) -> Callable[[Number, Number], Scalar]:
    def function(lhs: Number, rhs: Number) -> Scalar:
        return arithmetic(name, lhs, rhs)

    function.__doc__ = doc
    return function


add = _binary("+", "lhs + rhs")
sub = _binary("-", "lhs - rhs")
mul = _binary("*", "lhs * rhs")
div = _binary("div", "The quotient; that of integers is cut towards zero, as in C.")
rem = _binary("rem", "The remainder with the sign of lhs, as in C.")
floordiv = _binary("//", "lhs // rhs")
ceildiv = _binary("ceildiv", "The quotient of integers, rounded up.")
shl = _binary("<<", "lhs << rhs")
shr = _binary(">>", "lhs >> rhs")


class _Extreme(Protocol):
    @overload
    def __call__(self, lhs: Tile, rhs: Tile | Number) -> Tile: ...
    @overload
    def __call__(self, lhs: Number, rhs: Tile) -> Tile: ...
    @overload
    def __call__(self, lhs: Number, rhs: Number) -> Scalar: ...


def _extreme(name: str, on_tiles: str, doc: str) -> _Extreme:
    def function(lhs: Any, rhs: Any) -> Any:
        if isinstance(lhs, Tile):
            return tile_operator(on_tiles)(lhs, rhs)
        if isinstance(rhs, Tile):
            return tile_operator(on_tiles)(rhs, lhs)
        return arithmetic(name, lhs, rhs)

    function.__doc__ = f"{doc} With a tile it is `pto.t{on_tiles}`, element by element."
    return function


min = _extreme("min", "min", "The smaller of two numbers; a NaN is ignored.")
max = _extreme("max", "max", "The larger of two numbers; a NaN is ignored.")
minimum = _extreme("minimum", "min", "The smaller of two numbers; a NaN wins.")
maximum = _extreme("maximum", "max", "The larger of two numbers; a NaN wins.")


class _FloatFunction(Protocol):
    @overload
    def __call__(self, value: Tile) -> Tile: ...
    @overload
    def __call__(self, value: Number) -> Scalar: ...


def _of_float(name: str) -> _FloatFunction:
    @overload
    def function(value: Tile) -> Tile: ...
    @overload
    def function(value: Number) -> Scalar: ...
    def function(value: Tile | Number) -> Tile | Scalar:
        if isinstance(value, Tile):
            result = value.like()
            issue_elementwise(f"pto.t{name}", {"src": value, "dst": result})
            return result
        dtype = common_type(value, 0.0)
        return apply(f"pto.{name}", dtype, src=cast(value, dtype))

    return function


exp, log, sqrt = _of_float("exp"), _of_float("log"), _of_float("sqrt")


def neg(value: Number) -> Scalar:
    return -cast(value, common_type(value))


@overload
def abs(value: Tile) -> Tile: ...
@overload
def abs(value: Number) -> Scalar: ...
def abs(value: Tile | Number) -> Tile | Scalar:
    return (value if isinstance(value, Tile) else cast(value, common_type(value))).__abs__()


def select(cond: Number, true_val: Number, false_val: Number) -> Scalar:
    """`true_val if cond else false_val`, at run time. Both are computed."""
    dtype = common_type(true_val, false_val)
    condition, lhs, rhs = cast(cond, scalars.i1), cast(true_val, dtype), cast(false_val, dtype)
    result = apply("arith.select", dtype, condition=condition, lhs=lhs, rhs=rhs)
    result.natural = lhs.natural and rhs.natural
    return result


def bitcast(value: Scalar, dtype: DType) -> Scalar:
    """The same bits as another type."""
    value = cast(value, common_type(value))
    if element_of(dtype).bits != value.element.bits:
        raise misuse(f"{value.dtype.__name__} and {dtype.__name__} differ in width; pto.cast converts a value")
    if value.element.is_float or dtype.element.is_float:
        return apply("arith.bitcast", dtype, src=value)
    return cast(value, dtype)


def bytewidth(dtype: DType) -> int:
    return element_of(dtype).size


def _launch_value(name: str) -> Scalar:
    value = scalar_of(current().emit(f"pto.get_{name}", results=[t.I64], stem=name).result)
    value.natural = True
    return value


def get_block_idx() -> Scalar:
    """Which block of the launch this core belongs to."""
    return _launch_value("block_idx")


def get_block_num() -> Scalar:
    """How many blocks were launched."""
    return _launch_value("block_num")


def get_subblock_idx() -> Scalar:
    """Which of its cluster's vector cores this is: its lane, 0 or 1."""
    return _launch_value("subblock_idx")


def get_subblock_num() -> Scalar:
    """How many vector cores the block has."""
    return _launch_value("subblock_num")
