"""Run-time numbers. Each element type is a class: it annotates a parameter, and calling it converts a number."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Mapping
from functools import cache, reduce
from numbers import Integral, Real
from typing import Any, ClassVar, NoReturn, Self, TypeAlias

from ptolab.dsl.places import misuse
from ptolab.dsl.trace import Traced, current, describe
from ptolab.ir import Enum, Value
from ptolab.ir import types as t
from ptolab.ir.nodes import constant_of
from ptolab.ops.arithmetic import INTEGER, wrap
from ptolab.ops.scalar import arith_op

Number: TypeAlias = "Scalar | float"
Index: TypeAlias = "Scalar | int"
DType: TypeAlias = "type[Scalar]"
Terms = Mapping[Value | None, int]  # a sum of multiples of values; None stands for 1

_LARGEST = {"f16": 65520.0, "bf16": 3.3962e38, "f32": 3.4028236e38, "f64": math.inf}  # what rounds to infinity

# The operations of `ops/arithmetic.py` that go by another name here, on integers and on floats.
_ON_INTEGERS = {
    "+": "add",
    "-": "sub",
    "*": "mul",
    "//": "floordiv",
    "&": "and",
    "|": "or",
    "^": "xor",
    "<<": "shl",
    ">>": "shr",
    "minimum": "min",
    "maximum": "max",
}
_ON_FLOATS = {"+": "add", "-": "sub", "*": "mul", "/": "div", "min": "minnum", "max": "maxnum"}


def _operator(name: str, reflected: bool = False) -> Callable[[Scalar, Number], Scalar]:
    def method(self: Scalar, other: Number) -> Scalar:
        if isinstance(other, Traced) and not isinstance(other, Scalar):
            return NotImplemented
        return arithmetic(name, other, self) if reflected else arithmetic(name, self, other)

    return method


def _relation(name: str) -> Callable[[Scalar, Any], Any]:
    return lambda self, other: compare(self, other, name)


class Scalar(Traced):
    """A number that is known only when the kernel runs. Operators work as in Python, and integers wrap around."""

    element: ClassVar[t.Scalar]
    natural = False  # known not to be negative
    terms: Terms | None = None  # lets `x[i : i + 16]` have a static length

    def __init_subclass__(cls, spelling: str = "") -> None:
        cls.element = t.Scalar(spelling or cls.__name__)

    def __new__(cls, number: Number) -> Self:
        converted = cast(number, cls)
        assert isinstance(converted, cls)
        return converted

    @property
    def dtype(self) -> DType:
        return type(self)

    __add__, __radd__ = _operator("+"), _operator("+", True)
    __sub__, __rsub__ = _operator("-"), _operator("-", True)
    __mul__, __rmul__ = _operator("*"), _operator("*", True)
    __truediv__, __rtruediv__ = _operator("/"), _operator("/", True)
    __floordiv__, __rfloordiv__ = _operator("//"), _operator("//", True)
    __mod__, __rmod__ = _operator("%"), _operator("%", True)
    __and__, __rand__ = _operator("&"), _operator("&", True)
    __or__, __ror__ = _operator("|"), _operator("|", True)
    __xor__, __rxor__ = _operator("^"), _operator("^", True)
    __lshift__, __rlshift__ = _operator("<<"), _operator("<<", True)
    __rshift__, __rrshift__ = _operator(">>"), _operator(">>", True)
    __lt__, __le__, __gt__, __ge__ = _relation("lt"), _relation("le"), _relation("gt"), _relation("ge")
    __eq__, __ne__ = _relation("eq"), _relation("ne")
    __hash__ = Traced.__hash__

    def __neg__(self) -> Scalar:
        return apply("arith.negf", self.dtype, src=self) if self.element.is_float else 0 - self

    def __pow__(self, exponent: int) -> Scalar:
        if not isinstance(exponent, int) or not 1 <= exponent <= 64:
            raise misuse("`**` takes a Python int from 1 to 64; for other powers, use pto.sqrt, or pto.exp and pto.log")
        return reduce(operator.mul, [self] * exponent)

    def __pos__(self) -> Scalar:
        return self

    def __invert__(self) -> Scalar:
        if self.dtype is i1:
            return self ^ True
        return self ^ ((1 << self.element.bits) - 1 if self.element.is_unsigned else -1)

    def __abs__(self) -> Scalar:
        return self if _is_unsigned(self.dtype) else arithmetic("maximum", self, -self)

    def __index__(self) -> NoReturn:
        raise misuse(
            "Python needs a number here, but this one is known only at run time. To loop, write pto.range(...); "
            "to pick one of several tiles, index pto.alloc_tiles(...); to convert it, write pto.f32(x) or the like"
        )

    __int__ = __float__ = __index__


class index(Scalar):
    """The integer of offsets, sizes and loop counters."""


class i1(Scalar):
    """The result of a comparison."""


class i8(Scalar): ...


class i16(Scalar): ...


class i32(Scalar): ...


class i64(Scalar): ...


class ui8(Scalar): ...


class ui16(Scalar): ...


class ui32(Scalar): ...


class ui64(Scalar): ...


class si8(Scalar): ...


class si16(Scalar): ...


class si32(Scalar): ...


class si64(Scalar): ...


class f16(Scalar): ...


class bf16(Scalar): ...


class f32(Scalar): ...


class f8e4m3(Scalar, spelling="f8E4M3FN"): ...


class f8e5m2(Scalar, spelling="f8E5M2"): ...


class f8e8m0(Scalar, spelling="f8E8M0"): ...


class hif8(Scalar): ...


class f4e2m1x2(Scalar, spelling="f4E2M1x2"): ...


class f4e1m2x2(Scalar, spelling="f4E1M2x2"): ...


DTYPES: Mapping[t.Type, DType] = {dtype.element: dtype for dtype in Scalar.__subclasses__()}


def element_of(dtype: object) -> t.Scalar:
    if not (isinstance(dtype, type) and issubclass(dtype, Scalar) and dtype is not Scalar):
        raise misuse(f"expected an element type such as pto.f32, not {dtype!r}")
    return dtype.element


@cache
def _signless(element: t.Scalar) -> t.Scalar:
    """`arith` works on integers with no sign in their type, so that is how a Scalar holds them."""
    return t.Scalar(element.name[1:]) if element.name[1] == "i" and not element.is_float else element


def _is_unsigned(dtype: DType) -> bool:
    return dtype.element.is_unsigned or dtype is i1


def _retyped(value: Value, element: t.Scalar) -> Value:
    if value.type == element:
        return value
    return current().emit("builtin.unrealized_conversion_cast", {"src": value}, None, [element], value.name).result


def scalar_of(value: Value, dtype: DType | None = None) -> Scalar:
    dtype = dtype or DTYPES[value.type]
    scalar = object.__new__(dtype)
    scalar._bind(_retyped(value, _signless(dtype.element)))
    return scalar


def apply(name: str, dtype: DType, predicate: str = "", **operands: Scalar) -> Scalar:
    values = {role: scalar.operand() for role, scalar in operands.items()}
    attrs = {"predicate": Enum(predicate, predicate)} if predicate else None
    return scalar_of(current().emit(name, values, attrs, [_signless(dtype.element)]).result, dtype)


def _literal(number: object, dtype: DType) -> Scalar:
    trace, element = current(), dtype.element
    if not isinstance(number, Real):
        raise misuse(f"expected a number, not {describe(number)}")
    if element.is_float:
        if element.name not in _LARGEST:
            raise misuse(f"the scalar unit has no {dtype.__name__} numbers")
        size = abs(int(number) if isinstance(number, Integral) else float(number))
        if _LARGEST[element.name] <= size < math.inf:
            raise misuse(f"{number} does not fit in {dtype.__name__}")
        value = trace.constant(float(number), element)
    else:
        if not isinstance(number, Integral) and not float(number).is_integer():
            raise misuse(f"expected an integer ({dtype.__name__}), not {number}")
        whole = int(number if isinstance(number, Integral) else float(number))
        half = 1 << element.bits - 1
        if not (0 if _is_unsigned(dtype) else -half) <= whole < 2 * half:
            raise misuse(f"{number} does not fit in {dtype.__name__}")
        value = trace.constant(wrap(whole, _signless(element)), _signless(element))
    scalar = object.__new__(dtype)
    scalar.value, scalar.scope = value, trace.root
    scalar.natural = not element.is_float and value.maker is not None and value.maker.attrs["value"] >= 0
    return scalar


def cast(value: Number, dtype: DType) -> Scalar:
    """Converts a number as C does: a float is cut towards zero, and an integer wraps around."""
    to = element_of(dtype)
    if not isinstance(value, Scalar):
        return _literal(value, dtype)
    source, unsigned = value.element, _is_unsigned(value.dtype)
    if value.dtype is dtype:
        return value
    if dtype is i1:
        return compare(value, 0, "ne")
    if source.is_float != to.is_float and index in (value.dtype, dtype):
        return cast(cast(value, i64), dtype)
    if source.is_float and to.is_float:
        if source.bits == to.bits:
            return cast(cast(value, f32), dtype)
        name = "extf" if source.bits < to.bits else "truncf"
    elif source.is_float or to.is_float:
        name = ("uitofp" if unsigned else "sitofp") if to.is_float else "fptoui" if to.is_unsigned else "fptosi"
    elif index in (value.dtype, dtype):
        name = "index_castui" if unsigned else "index_cast"
    elif source.bits == to.bits:
        return scalar_of(value.operand(), dtype)
    else:
        name = "trunci" if source.bits > to.bits else "extui" if unsigned else "extsi"
    result = apply(f"arith.{name}", dtype, src=value)
    if not source.is_float and not to.is_float and source.bits <= to.bits:
        result.natural = value.natural or (unsigned and source.bits < to.bits)
        result.terms = terms_of(value)
    return result


def as_value(number: object, element: t.Scalar) -> Value:
    """A number as an operand of this type. A float is never cut to an integer unasked."""
    if isinstance(number, Scalar) and number.element.is_float and not element.is_float:
        raise misuse(f"expected an integer, not {describe(number)}; convert it with pto.{element}(...)")
    converted = cast(number, DTYPES[element])  # type: ignore[arg-type]
    value = _retyped(converted.operand(), element)
    if isinstance(number, Scalar) and value is not number.value:
        for made in {value, converted.value} - {number.value}:
            current().incidental(made, f"{number.value.name}_{element}")
    return value


def as_index(number: object) -> Value:
    if type(number) is int and 0 <= number < 1 << 63:  # the usual case
        return current().constant(number, t.INDEX)
    return as_value(number, t.INDEX)


def static(number: object) -> Index:
    """A whole number as a Python int if it is known while tracing, and otherwise as it is."""
    if type(number) is int:
        return number
    if isinstance(number, Scalar) and not number.element.is_float:
        known = constant_of(number.value)
        return number if known is None else int(known)
    if not isinstance(number, Integral):
        raise misuse(f"expected an integer, not {describe(number)}")
    return int(number)


def common_type(*numbers: object) -> DType:
    """The type that operands are brought to: a float before an integer, then the wider. A literal adapts if it can."""
    dtypes = [number.dtype for number in numbers if isinstance(number, Scalar)]
    literals = [number for number in numbers if not isinstance(number, Scalar)]
    if any(not isinstance(number, Integral) for number in literals) and not any(d.element.is_float for d in dtypes):
        return f32
    if set(dtypes) <= {i1}:
        return i1 if all(isinstance(number, bool) for number in literals) else index
    if {f16, bf16} <= set(dtypes):
        return f32
    return max(dtypes, key=lambda d: (d.element.is_float, d.element.bits, d is index, d.element.is_unsigned))


def terms_of(number: Index) -> Terms:
    known = static(number)
    return {None: known} if isinstance(known, int) else known.terms or {known.value: 1}


def _combined(name: str, lhs: Terms, rhs: Terms) -> Terms | None:
    if name == "*":
        factor, other = (lhs, rhs) if lhs.keys() == {None} else (rhs, lhs)
        return {key: count * factor[None] for key, count in other.items()} if factor.keys() == {None} else None
    join = operator.add if name == "+" else operator.sub
    joined = {key: join(lhs.get(key, 0), rhs.get(key, 0)) for key in (*lhs, *rhs)}
    return joined if len(joined) <= 8 else None  # a long sum would make tracing quadratic


def difference(stop: Index, start: Index) -> Index:
    """`stop - start`, as a Python int wherever the run-time parts cancel."""
    terms = _combined("-", terms_of(stop), terms_of(start))
    match [(key, count) for key, count in (terms or {}).items() if count]:
        case [] | [(None, _)] if terms is not None:
            return terms.get(None, 0)
        case [(Value() as value, 1)] if value.type == t.INDEX:
            return scalar_of(value)
    return stop - start


def arithmetic(name: str, left: Number, right: Number) -> Scalar:
    dtype = common_type(left, right)
    if dtype is i1 and name not in ("&", "|", "^"):
        dtype = i32
    lhs, rhs = cast(left, dtype), cast(right, dtype)
    is_float, natural = dtype.element.is_float, lhs.natural and rhs.natural
    if not is_float and name in ("//", "%", "div", "rem", "ceildiv") and constant_of(rhs.value) == 0:
        raise misuse("division by zero")
    if name in ("//", "%") and not is_float and (natural or _is_unsigned(dtype)):
        name = "div" if name == "//" else "rem"
    if name == "%":
        if is_float:
            raise misuse("`%` takes integers; pto.rem gives the remainder of floats")
        result = lhs - lhs // rhs * rhs
        result.natural = rhs.natural
        return result
    operation = (_ON_FLOATS if is_float else _ON_INTEGERS).get(name, name)
    op = arith_op(operation, dtype.element, _is_unsigned(dtype))
    if not op and is_float:
        raise misuse(f"`{name}` takes integers, not {dtype.__name__}")
    if not op:
        raise misuse("`/` takes floats; write `//`, or convert with pto.f32(...)")
    result = apply(op, dtype, lhs=lhs, rhs=rhs)
    if dtype is index or dtype is i64:  # narrower integers do overflow in practice
        result.natural = natural and INTEGER[operation].keeps_sign
    if name in ("+", "-", "*") and not is_float:
        result.terms = _combined(name, terms_of(lhs), terms_of(rhs))
    return result


def compare(left: Number, right: Number, predicate: str) -> Scalar:
    """`predicate` is "eq", "ne", "lt", "le", "gt" or "ge"."""
    if predicate not in ("eq", "ne", "lt", "le", "gt", "ge"):
        raise misuse(f"the predicate must be eq, ne, lt, le, gt or ge, not {predicate!r}")
    dtype = common_type(left, right)
    lhs, rhs = cast(left, dtype), cast(right, dtype)
    if dtype.element.is_float:
        return apply("arith.cmpf", i1, "une" if predicate == "ne" else f"o{predicate}", lhs=lhs, rhs=rhs)
    sign = "" if predicate in ("eq", "ne") else "u" if _is_unsigned(dtype) else "s"
    return apply("arith.cmpi", i1, sign + predicate, lhs=lhs, rhs=rhs)
