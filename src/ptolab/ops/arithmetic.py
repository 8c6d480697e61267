"""What each scalar operation means, side by side in Python, C++ and SMT-LIB.

The machine runs the Python, the emitter writes the C++, the solver reads the SMT-LIB, and constants are folded with
`fold`. A scalar op's row names its operation in `compute`. In a formula, `{a}` and `{b}` stand for the operands.

An integer operation reads its operands as signed or as unsigned (`reading`), works on unbounded integers, and wraps
its result into the result's type (`wrap`).
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from ptolab.ir import Inst
from ptolab.ir import types as t
from ptolab.ops.definition import Op
from ptolab.ops.scalar import is_unsigned, relation


class IntegerOperation(NamedTuple):
    python: str
    cpp: str
    smt: str  # over `Int`
    bound: Callable[..., int]  # on the magnitude of the result, from those of the operands
    cpp_unsigned: str = ""  # if unsigned operands need another formula
    overflows: bool = False  # the result can leave the type of the operands, which C++ allows only if that is unsigned
    keeps_sign: bool = True  # the result is not negative unless an operand is
    divides: bool = False  # `b` must not be zero


class FloatOperation(NamedTuple):
    """It works on doubles, and the result is then rounded to its type. In C++, `{f}` is the `f` of `sqrtf`."""

    function: Callable[..., float]
    cpp: str
    smt: str | None  # over `FloatingPoint`; None if SMT-LIB has no such function


class Comparison(NamedTuple):
    python: str
    cpp: str
    smt: str


@cache
def limits(type: t.Scalar) -> tuple[int, int]:
    """The least and greatest value of an integer type. An `i1` is 0 or 1, and other signless integers are signed."""
    if type.is_unsigned or type == t.I1:
        return 0, (1 << type.bits) - 1
    return -(1 << type.bits - 1), (1 << type.bits - 1) - 1


def wrap(value: int, type: t.Scalar) -> int:
    """The number of this type that has the same low bits."""
    low, high = limits(type)
    return (value - low) % (high - low + 1) + low


def wrap_in_python(text: str, type: t.Scalar) -> str:
    """`wrap`, as the source of an expression."""
    low, high = limits(type)
    return f"(({text} + {-low} & {high - low}) - {-low})" if low else f"({text} & {high})"


def reading(op: Op, inst: Inst, type: t.Scalar) -> t.Scalar:
    """The type that an op reads an integer operand as. Wrapping the operand into it gives the number that is meant."""
    ordering = op.compute == "compare" and relation(inst) not in ("eq", "ne")
    if "signedness" not in op.attrs and not ordering:
        return type
    unsigned = is_unsigned(op, inst)
    if unsigned == (limits(type)[0] == 0):
        return type
    return t.Scalar(f"ui{type.bits}" if unsigned else f"si{type.bits}")


def _bitwise(symbol: str, name: str) -> IntegerOperation:
    formula = f"{{a}} {symbol} {{b}}"
    smt = f"(bv2nat ({name} ((_ int2bv 64) {{a}}) ((_ int2bv 64) {{b}})))"
    return IntegerOperation(formula, formula, smt, lambda a, b: 2 * max(a, b))


_POWER = "(bv2nat (bvshl (_ bv1 128) ((_ int2bv 128) (mod {b} 128))))"  # two to the power of `b`

INTEGER: Mapping[str, IntegerOperation] = {
    "add": IntegerOperation("{a} + {b}", "{a} + {b}", "(+ {a} {b})", operator.add, overflows=True),
    "sub": IntegerOperation("{a} - {b}", "{a} - {b}", "(- {a} {b})", operator.add, overflows=True, keeps_sign=False),
    "mul": IntegerOperation("{a} * {b}", "{a} * {b}", "(* {a} {b})", operator.mul, overflows=True),
    "neg": IntegerOperation("-{a}", "-{a}", "(- {a})", abs, overflows=True, keeps_sign=False),
    "shl": IntegerOperation(
        "{a} << ({b} & 127)",
        "{a} << {b}",
        f"(* {{a}} {_POWER})",
        lambda a, b: a << min(b, 127),
        overflows=True,
        keeps_sign=False,
    ),
    "shr": IntegerOperation("{a} >> ({b} & 127)", "{a} >> {b}", f"(div {{a}} {_POWER})", lambda a, b: a),
    "div": IntegerOperation(
        "{a} // {b} if ({a} < 0) == ({b} < 0) else -(-{a} // {b})",
        "{a} / {b}",
        "(ite (>= {a} 0) (div {a} {b}) (- (div (- {a}) {b})))",
        lambda a, b: a,
        divides=True,
    ),
    "rem": IntegerOperation(
        "{a} % {b} if ({a} < 0) == ({b} < 0) else -(-{a} % {b})",
        "{a} % {b}",
        "(ite (>= {a} 0) (mod {a} {b}) (- (mod (- {a}) {b})))",
        min,
        divides=True,
    ),
    "floordiv": IntegerOperation(
        "{a} // {b}",
        "{a} / {b} - ({a} % {b} != 0 && ({a} < 0) != ({b} < 0))",
        "(ite (> {b} 0) (div {a} {b}) (div (- {a}) (- {b})))",
        lambda a, b: a,
        cpp_unsigned="{a} / {b}",
        divides=True,
    ),
    "ceildiv": IntegerOperation(
        "-(-{a} // {b})",
        "{a} / {b} + ({a} % {b} != 0 && ({a} < 0) == ({b} < 0))",
        "(- (ite (> {b} 0) (div (- {a}) {b}) (div {a} (- {b}))))",
        lambda a, b: a,
        cpp_unsigned="{a} / {b} + ({a} % {b} != 0)",
        divides=True,
    ),
    "min": IntegerOperation("{a} if {a} < {b} else {b}", "{a} < {b} ? {a} : {b}", "(ite (< {a} {b}) {a} {b})", max),
    "max": IntegerOperation("{a} if {a} > {b} else {b}", "{a} > {b} ? {a} : {b}", "(ite (> {a} {b}) {a} {b})", max),
    "abs": IntegerOperation("abs({a})", "{a} < 0 ? -{a} : {a}", "(abs {a})", abs, cpp_unsigned="{a}"),
    "and": _bitwise("&", "bvand"),
    "or": _bitwise("|", "bvor"),
    "xor": _bitwise("^", "bvxor"),
    "cast": IntegerOperation("{a}", "{a}", "{a}", abs),
    "bitcast": IntegerOperation("{a}", "{a}", "{a}", abs),
}


def _divide(a: float, b: float) -> float:
    return a / b if b else a * math.copysign(math.inf, b)


def _remainder(a: float, b: float) -> float:
    return math.fmod(a, b) if b and not math.isinf(a) else math.nan


def _maximum(a: float, b: float) -> float:
    """It passes a NaN on. Between zeros, the sum has the sign that is wanted."""
    if a == 0 and b == 0:
        return a + b
    return a if a > b or math.isnan(a) else b


def _exp(a: float) -> float:
    try:
        return math.exp(a)
    except OverflowError:
        return math.inf


def _log(a: float) -> float:
    if a == 0:
        return -math.inf
    return math.log(a) if a > 0 else math.nan


_ZEROS = "(and (fp.isZero {a}) (fp.isZero {b}))"

FLOAT: Mapping[str, FloatOperation] = {
    "add": FloatOperation(operator.add, "{a} + {b}", "(fp.add RNE {a} {b})"),
    "sub": FloatOperation(operator.sub, "{a} - {b}", "(fp.sub RNE {a} {b})"),
    "mul": FloatOperation(operator.mul, "{a} * {b}", "(fp.mul RNE {a} {b})"),
    "neg": FloatOperation(operator.neg, "-{a}", "(fp.neg {a})"),
    "abs": FloatOperation(abs, "__builtin_fabs{f}({a})", "(fp.abs {a})"),
    "divf": FloatOperation(_divide, "{a} / {b}", "(fp.div RNE {a} {b})"),
    "remf": FloatOperation(_remainder, "__builtin_fmod{f}({a}, {b})", None),
    "exp": FloatOperation(_exp, "__builtin_exp{f}({a})", None),
    "log": FloatOperation(_log, "__builtin_log{f}({a})", None),
    "sqrt": FloatOperation(
        lambda a: math.sqrt(a) if a >= 0 else math.nan, "__builtin_sqrt{f}({a})", "(fp.sqrt RNE {a})"
    ),
    "maxnum": FloatOperation(
        lambda a, b: a if a > b or math.isnan(b) else b,
        "{a} > {b} || {b} != {b} ? {a} : {b}",
        "(ite (or (fp.gt {a} {b}) (fp.isNaN {b})) {a} {b})",
    ),
    "minnum": FloatOperation(
        lambda a, b: a if a < b or math.isnan(b) else b,
        "{a} < {b} || {b} != {b} ? {a} : {b}",
        "(ite (or (fp.lt {a} {b}) (fp.isNaN {b})) {a} {b})",
    ),
    "maximum": FloatOperation(
        _maximum,
        "{a} == 0 && {b} == 0 ? {a} + {b} : {a} > {b} || {a} != {a} ? {a} : {b}",
        f"(ite {_ZEROS} (fp.add RNE {{a}} {{b}}) (ite (or (fp.gt {{a}} {{b}}) (fp.isNaN {{a}})) {{a}} {{b}}))",
    ),
    "minimum": FloatOperation(
        lambda a, b: -_maximum(-a, -b),
        "{a} == 0 && {b} == 0 ? -(-{a} - {b}) : {a} < {b} || {a} != {a} ? {a} : {b}",
        f"(ite (or (and {_ZEROS} (fp.isNegative {{a}})) (fp.lt {{a}} {{b}}) (fp.isNaN {{a}})) {{a}} {{b}})",
    ),
}


def _relation(symbol: str, smt: str) -> Comparison:
    return Comparison(f"{{a}} {symbol} {{b}}", f"{{a}} {symbol} {{b}}", f"({smt} {{a}} {{b}})")


def _opposite(test: Comparison) -> Comparison:
    return Comparison(f"not ({test.python})", f"!({test.cpp})", f"(not {test.smt})")


_ORDERED = {
    "oeq": _relation("==", "fp.eq"),
    "olt": _relation("<", "fp.lt"),
    "ole": _relation("<=", "fp.leq"),
    "ogt": _relation(">", "fp.gt"),
    "oge": _relation(">=", "fp.geq"),
    "one": Comparison("{a} < {b} or {a} > {b}", "{a} < {b} || {a} > {b}", "(or (fp.lt {a} {b}) (fp.gt {a} {b}))"),
    "ord": Comparison("{a} == {a} and {b} == {b}", "{a} == {a} && {b} == {b}", "(and (fp.eq {a} {a}) (fp.eq {b} {b}))"),
}
_OPPOSITES = {"une": "oeq", "uge": "olt", "ugt": "ole", "ule": "ogt", "ult": "oge", "ueq": "one", "uno": "ord"}

# By `relation`. Those of floats start with `o` if a NaN makes them false, and with `u` if it makes them true.
COMPARISONS: Mapping[str, Comparison] = {
    "eq": _relation("==", "="),
    "ne": _relation("!=", "distinct"),
    "lt": _relation("<", "<"),
    "le": _relation("<=", "<="),
    "gt": _relation(">", ">"),
    "ge": _relation(">=", ">="),
    "true": Comparison("True", "true", "true"),
    "false": Comparison("False", "false", "false"),
    **_ORDERED,
    **{name: _opposite(_ORDERED[ordered]) for name, ordered in _OPPOSITES.items()},
}


@cache
def function_of(formula: str) -> Callable[..., int]:
    """A Python formula of these tables, as a function of one operand or two."""
    function: Callable[..., int] = eval(f"lambda a, b=0: {formula.format(a='a', b='b')}")
    return function


def fold(op: Op, inst: Inst, operands: Sequence[int]) -> int | None:
    """The result of a scalar op on these integers. None if it has none, or if floats or pointers are involved."""
    source, result = inst.operands[-1].type, inst.result.type
    if not isinstance(source, t.Scalar) or not isinstance(result, t.Scalar) or source.is_float or result.is_float:
        return None
    if op.compute == "select":
        return operands[1] if operands[0] else operands[2]
    numbers = [wrap(operand, reading(op, inst, source)) for operand in operands]
    if op.compute == "compare":
        return int(function_of(COMPARISONS[relation(inst)].python)(*numbers))
    operation = INTEGER.get(op.compute)
    if operation is None or (operation.divides and not numbers[-1]):
        return None
    return wrap(function_of(operation.python)(*numbers), result)
