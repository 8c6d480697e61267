"""What micro-ops compute. Each function takes arrays of shape (batch, lanes), changes none of them, and gives one.

The batch is the trips of a loop that run together, or the threads of a SIMT launch.
"""

from __future__ import annotations

from collections.abc import Callable
from enum import Enum, auto
from functools import cache
from typing import Any

import numpy as np

from ptolab.numerics.encodings import F32, F64, PAIRS, DType, bits_of, is_float, name_of, widen
from ptolab.numerics.masks import COMPARISONS
from ptolab.numerics.plan import Array
from ptolab.numerics.rounding import converter, to_integral

ROUNDINGS = {"R": "RINT", "A": "ROUND", "H": "ROUND", "F": "FLOOR", "C": "CEIL", "Z": "TRUNC", "O": "ODD"}


class Reach(Enum):
    """Which lanes of its operands a lane of the result depends on."""

    LANEWISE = auto()  # the one in the same place; the function takes any number of lanes, and broadcasts a single one
    REPEATED = auto()  # the one that it is among the copies of
    ALONGSIDE = auto()  # those at the same fraction of the register: one lane, a group of them, or part of one
    MOVED = auto()  # the one that it is a copy of; the function works alike on any type
    SELECTED = auto()  # that of the second or the third operand, as the first says
    ALL = auto()


class LaneFunction:
    """Equal functions are one object, as the factories below are cached."""

    __slots__ = ("call", "gives_views", "reach")

    def __init__(self, call: Callable[..., Array], reach: Reach = Reach.LANEWISE, gives_views: bool = False) -> None:
        self.call = call
        self.reach = reach
        self.gives_views = gives_views  # its result may share memory with its operand


def numbers_in(dtype: DType) -> int:
    """How many numbers one element holds."""
    return 2 if name_of(dtype) in PAIRS else 1


def converted(values: Array, dtype: DType, rounding: str = "RINT", saturate: bool = False) -> Array:
    result = np.empty((len(values), values.shape[1] * numbers_in(values.dtype) // numbers_in(dtype)), dtype)
    converter(values.dtype, dtype, rounding, saturate)(values, result)
    return result


def with_sign(values: Array, signed: bool) -> Array:
    """Integers read with or without a sign. Floats and booleans stay as they are."""
    return values.view(f"{'i' if signed else 'u'}{values.itemsize}") if values.dtype.kind in "iu" else values


# Arithmetic


def _divide(lhs: Array, rhs: Array) -> Any:
    """Integers, towards zero."""
    return (lhs - np.fmod(lhs, rhs)) // rhs


def _fma(lhs: Array, rhs: Array, addend: Array) -> Any:
    """A product of two f32 is exact in f64."""
    return lhs.astype(F64) * rhs + addend if is_float(lhs.dtype) else lhs * rhs + addend


def _prelu(values: Array, slope: Array) -> Array:
    return np.where(values >= 0, values, values * slope)


def _high_product(lhs: Array, rhs: Array) -> Any:
    if lhs.itemsize == 8:
        return (lhs.astype(object) * rhs.astype(object) >> 64).astype(lhs.dtype)
    wide = np.dtype(f"{lhs.dtype.kind}8")
    return (lhs.astype(wide) * rhs.astype(wide) >> 8 * lhs.itemsize).astype(lhs.dtype)


def _permute_bytes(lhs: Array, rhs: Array, selector: Array) -> Any:
    both = bits_of(lhs).astype(np.uint64) << 32 | bits_of(rhs)
    picks = (bits_of(selector) >> 4 * place & 7 for place in range(4))
    return sum((both >> 8 * pick & 0xFF) << 8 * place for place, pick in enumerate(picks)).astype(lhs.dtype)  # type: ignore[union-attr]


_NUMERIC: dict[str, Callable[..., Any]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": _divide,
    "rem": np.fmod,
    "floordiv": np.floor_divide,
    "ceildiv": lambda lhs, rhs: lhs // rhs + (lhs % rhs != 0),
    "max": np.maximum,
    "min": np.minimum,
    "maxnum": np.fmax,
    "minnum": np.fmin,
    "neg": np.negative,
    "abs": np.abs,
    "relu": lambda values: np.where(values > 0, values, 0),
    "prelu": _prelu,
    "exp": np.exp,
    "log": np.log,
    "sqrt": np.sqrt,
    "sin": np.sin,
    "cos": np.cos,
    "pow": np.power,
    "ceil": np.ceil,
    "floor": np.floor,
    "rint": np.rint,
    "round": to_integral("ROUND"),
    "fma": _fma,
    "mula": lambda acc, lhs, rhs: _fma(lhs, rhs, acc),
    "axpy": lambda values, acc, scale: _fma(values, scale, acc),
    "shl": np.left_shift,
    "shr": np.right_shift,
    "mulhi": _high_product,
    "prmt": _permute_bytes,
    "prefix_sum": lambda values: np.cumsum(values, axis=1, dtype=values.dtype),
}
_BITWISE: dict[str, Callable[..., Any]] = {
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "not": np.invert,
}


def _rounded_back(function: Callable[..., Any], dtype: DType) -> Callable[..., Array]:
    """Floats of under 32 bits are computed in f32, and rounded once."""
    if isinstance(function, np.ufunc) and (dtype.itemsize >= 4 or not is_float(dtype)):
        return function

    def run(*operands: Array) -> Array:
        result: Array = function(*map(widen, operands))
        return result if result.dtype == dtype else converted(result, dtype)

    return run


@cache
def arithmetic(name: str, dtype: DType) -> LaneFunction:
    """The operands and the result are all of `dtype`."""
    if name == "div" and is_float(dtype):
        return LaneFunction(_rounded_back(np.divide, dtype))
    if name not in _BITWISE:
        return LaneFunction(_rounded_back(_NUMERIC[name], dtype), Reach.ALL if name == "prefix_sum" else Reach.LANEWISE)
    function = _BITWISE[name]
    if not is_float(dtype):
        return LaneFunction(function)
    return LaneFunction(lambda *operands: function(*map(bits_of, operands)).view(dtype))


@cache
def comparison(relation: str) -> LaneFunction:
    """`relation` is one such as "lt", or a predicate of MLIR's `cmpf` such as "olt" or "uno"."""

    def run(lhs: Array, rhs: Array) -> Any:
        lhs, rhs = widen(lhs), widen(rhs)
        if relation in COMPARISONS:
            return COMPARISONS[relation](lhs, rhs)
        unordered = np.isnan(lhs) | np.isnan(rhs)
        fixed = {"uno": unordered, "ord": ~unordered, "true": unordered | True, "false": unordered & False}
        if relation in fixed:
            return fixed[relation]
        holds = COMPARISONS[relation[1:]](lhs, rhs)
        return holds | unordered if relation[0] == "u" else holds & ~unordered

    return LaneFunction(run)


def _select(mask: Array, chosen: Array, otherwise: Array) -> Array:
    return np.where(mask, bits_of(chosen), bits_of(otherwise)).view(chosen.dtype)


SELECT = LaneFunction(_select, Reach.SELECTED)


@cache
def carry_out(subtracts: bool) -> LaneFunction:
    """A subtraction carries unless it borrows."""

    def run(lhs: Array, rhs: Array, carry: Array) -> Any:
        addend = ~bits_of(rhs) if subtracts else bits_of(rhs)
        return bits_of(lhs).astype(np.uint64) + addend + carry >> 8 * lhs.itemsize != 0

    return LaneFunction(run)


# Conversion


@cache
def conversion(dtype: DType, rounding: str = "RINT", saturate: bool = False) -> LaneFunction:
    """With saturation, a NaN becomes zero in f16 and bf16 too. A NaN of one byte loses its sign."""

    def run(values: Array) -> Array:
        if saturate and dtype.itemsize == 2 and is_float(dtype) and is_float(values.dtype):
            wide = widen(values)
            values = np.where(np.isnan(wide), 0, wide)
        elif values.itemsize == 1 and is_float(values.dtype):
            wide = widen(values)
            values = np.where(np.isnan(wide), np.nan, wide)
        return converted(values, dtype, rounding, saturate)

    return LaneFunction(run, Reach.LANEWISE if numbers_in(dtype) == 1 else Reach.ALONGSIDE)


@cache
def rounding_to_integral(rounding: str, dtype: DType) -> LaneFunction:
    return LaneFunction(_rounded_back(lambda values: to_integral(rounding)(np.ascontiguousarray(values)), dtype))


@cache
def reinterpretation(dtype: DType) -> LaneFunction:
    def run(values: Array) -> Array:
        return (values if values.itemsize == dtype.itemsize else np.ascontiguousarray(values)).view(dtype)

    return LaneFunction(run, Reach.ALONGSIDE, gives_views=True)


PACK_BITS = LaneFunction(lambda mask: np.packbits(mask, axis=1, bitorder="little"), Reach.ALONGSIDE)
UNPACK_BITS = LaneFunction(lambda data: np.unpackbits(data, axis=1, bitorder="little").view(bool), Reach.ALONGSIDE)


# Reductions

_REDUCERS = {"add": np.add, "max": np.maximum, "min": np.minimum}


def identity(name: str, dtype: DType) -> int | float:
    """What an inactive lane counts as in a reduction."""
    if name == "add":
        return 0
    if is_float(dtype):
        return -np.inf if name == "max" else np.inf
    return int(np.iinfo(dtype).min if name == "max" else np.iinfo(dtype).max)


@cache
def reduction(name: str, groups: int, dtype: DType) -> LaneFunction:
    """One result of `dtype` for each of the equal groups of lanes."""
    reducer, wide = _REDUCERS[name], F32 if is_float(dtype) else dtype

    def run(values: Array) -> Array:
        flat = widen(values).reshape(-1)
        starts = np.arange(0, len(flat), len(flat) // (len(values) * groups))
        result: Array = reducer.reduceat(flat, starts, dtype=wide).reshape(-1, groups)
        return result if wide == dtype else converted(result, dtype)

    return LaneFunction(run, Reach.ALONGSIDE)


@cache
def first_extreme(name: str) -> LaneFunction:
    """The index of the first maximum or minimum, as bits in the type of the values."""
    find = np.argmax if name == "max" else np.argmin
    return LaneFunction(
        lambda v: find(widen(v), axis=1, keepdims=True).astype(f"u{v.itemsize}").view(v.dtype), Reach.ALL
    )


@cache
def histogram(first: int, bins: int, cumulative: bool) -> LaneFunction:
    def run(values: Array, mask: Array) -> Any:
        cells = bits_of(values) + 256 * np.arange(len(values))[:, None]
        counts = np.bincount(cells[mask], minlength=256 * len(values)).reshape(-1, 256)
        return (counts.cumsum(axis=1) if cumulative else counts)[:, first : first + bins].astype(np.uint16)

    return LaneFunction(run, Reach.ALL)


ACTIVE_BEFORE = LaneFunction(lambda mask: mask.cumsum(axis=1, dtype=np.int32) - mask, Reach.ALL)


# Moving lanes


@cache
def picking(start: int, stop: int | None = None, step: int = 1) -> LaneFunction:
    return LaneFunction(lambda values: values[:, start:stop:step], Reach.MOVED, gives_views=True)


@cache
def placing(lanes: int, start: int, step: int = 1) -> LaneFunction:
    """The opposite of `picking`. The other lanes are zero."""

    def run(values: Array) -> Array:
        result = np.zeros((len(values), lanes), values.dtype)
        result[:, start : start + step * values.shape[1] : step] = values
        return result

    return LaneFunction(run, Reach.MOVED)


@cache
def repeating(times: int) -> LaneFunction:
    """Each lane several times in a row."""
    return LaneFunction(lambda values: values.repeat(times, axis=1), Reach.REPEATED)


@cache
def shuffling(picks: tuple[int, ...]) -> LaneFunction:
    """Lanes of all the operands, numbered through."""
    indices = np.array(picks)
    return LaneFunction(lambda *parts: np.concatenate(parts, axis=1).take(indices, axis=1), Reach.MOVED)


JOIN = LaneFunction(lambda *parts: np.concatenate(parts, axis=1), Reach.MOVED)
PERMUTE = LaneFunction(
    lambda v, picks: np.take_along_axis(v, bits_of(picks).astype(np.intp) % v.shape[1], 1), Reach.ALL
)
SQUEEZE = LaneFunction(lambda v, mask: np.take_along_axis(v, np.argsort(~mask, axis=1, kind="stable"), 1), Reach.ALL)
