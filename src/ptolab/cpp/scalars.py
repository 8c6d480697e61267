"""Lifts LLVM's arithmetic, and the intrinsics that its optimizer makes of plain expressions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial, reduce

from ptolab.cpp.builder import CannotLift, LiftedBuilder, lifted_type
from ptolab.cpp.llvm import ARITHMETIC, CASTS, Statement
from ptolab.ir import Value
from ptolab.ir import types as t

SCALAR_OPCODES = ARITHMETIC | CASTS | {"icmp", "fcmp", "select", "fneg", "freeze"}

_BINARY = {
    **{name: f"{name}i" for name in ("add", "sub", "mul", "and", "or", "xor", "shl")},
    **{f"f{name}": f"{name}f" for name in ("add", "sub", "mul", "div", "rem")},
    **{sign + name: f"{name}{sign}i" for sign in "su" for name in ("div", "rem", "min", "max")},
    **{name: f"{name}f" for name in ("minnum", "maxnum", "minimum", "maximum")},
    "lshr": "shrui",
    "ashr": "shrsi",
}
_UNARY = {"fneg": "arith.negf", "fabs": "pto.absf", "sqrt": "pto.sqrt", "exp": "pto.exp", "log": "pto.log"}


def lift_scalar(b: LiftedBuilder, statement: Statement, operands: Sequence[Value]) -> Value:
    opcode, type = statement.opcode, lifted_type(statement.type)
    if opcode == "bitcast":
        return b.value("arith.bitcast", {"src": operands[0]}, type)
    if opcode in CASTS:
        return b.convert(operands[0], type, unsigned=opcode in ("zext", "fptoui", "uitofp", "inttoptr"))
    if opcode == "icmp":
        lhs, rhs = (b.convert(value, t.I64) if isinstance(value.type, t.Pointer) else value for value in operands)
        return b.compare(lhs, statement.detail, rhs)
    if opcode == "fcmp":
        return b.value("arith.cmpf", {"lhs": operands[0], "rhs": operands[1]}, t.I1, predicate=statement.detail)
    if opcode == "select":
        return b.select(*operands)
    return operands[0] if opcode == "freeze" else lift_intrinsic(b, opcode, operands, type)


def lift_intrinsic(b: LiftedBuilder, name: str, operands: Sequence[Value], type: t.Type) -> Value:
    """`name` is an opcode, or an intrinsic's name with no `llvm.` and no types."""
    if name in _BINARY:
        return b.binary(_BINARY[name], *operands)
    if name in _UNARY:
        return b.value(_UNARY[name], {"src": operands[0]}, type)
    if name not in _EXPANSIONS:
        raise CannotLift(f"the scalar function `{name}` is not modelled")
    return b.convert(_EXPANSIONS[name](b, *operands), type)


def _bits(value: Value) -> int:
    assert isinstance(value.type, t.Scalar)
    return value.type.bits


def _funnel_shift(b: LiftedBuilder, high: Value, low: Value, count: Value, left: bool) -> Value:
    """Neither shift may be by the whole width, so the second is done in two steps.

    The two parts share no bit, so they are added: `check`'s solver follows a sum, but not an `or`. clang rotates the
    value of a `switch` over evenly spaced cases.
    """
    count = b.binary("remui", count, _bits(high))
    rest = b.binary("subi", b.constant(_bits(high) - 1, high.type), count)
    if left:
        return b.binary("addi", b.binary("shli", high, count), b.binary("shrui", b.binary("shrui", low, 1), rest))
    return b.binary("addi", b.binary("shrui", low, count), b.binary("shli", b.binary("shli", high, 1), rest))


def _fields(b: LiftedBuilder, value: Value, width: int) -> list[Value]:
    """Its groups of `width` bits, from the lowest."""
    shifted = (b.binary("shrui", value, start) for start in range(0, _bits(value), width))
    return [b.binary("andi", part, (1 << width) - 1) for part in shifted]


def _population(b: LiftedBuilder, value: Value) -> Value:
    return reduce(lambda total, bit: b.binary("addi", total, bit), _fields(b, value, 1))


def _reversed(b: LiftedBuilder, value: Value, width: int) -> Value:
    return reduce(lambda done, part: b.binary("ori", b.binary("shli", done, width), part), _fields(b, value, width))


def _trailing_zeros(b: LiftedBuilder, value: Value, *_: Value) -> Value:
    return _population(b, b.binary("andi", b.binary("xori", value, -1), b.binary("subi", value, 1)))


def _three_way(b: LiftedBuilder, lhs: Value, rhs: Value, sign: str) -> Value:
    above, below = (b.convert(b.compare(lhs, sign + way, rhs), t.I32, unsigned=True) for way in ("gt", "lt"))
    return b.binary("subi", above, below)


def _saturated(b: LiftedBuilder, op: str, lhs: Value, rhs: Value) -> Value:
    bits = _bits(lhs)
    exact = b.binary(op, *(b.convert(value, t.Scalar(f"i{2 * bits}")) for value in (lhs, rhs)))
    return b.binary("maxsi", b.binary("minsi", exact, (1 << bits - 1) - 1), -(1 << bits - 1))


_EXPANSIONS: dict[str, Callable[..., Value]] = {
    "abs": lambda b, value, _: b.binary("maxsi", value, b.binary("subi", b.constant(0, value.type), value)),
    "usub.sat": lambda b, lhs, rhs: b.binary("subi", b.binary("maxui", lhs, rhs), rhs),
    "uadd.sat": lambda b, lhs, rhs: b.binary("addi", b.binary("minui", lhs, b.binary("xori", rhs, -1)), rhs),
    "ssub.sat": lambda b, lhs, rhs: _saturated(b, "subi", lhs, rhs),
    "sadd.sat": lambda b, lhs, rhs: _saturated(b, "addi", lhs, rhs),
    "fshl": partial(_funnel_shift, left=True),
    "fshr": partial(_funnel_shift, left=False),
    "ctpop": _population,
    "cttz": _trailing_zeros,
    "ctlz": lambda b, value, _: _trailing_zeros(b, _reversed(b, value, 1)),
    "bitreverse": lambda b, value: _reversed(b, value, 1),
    "bswap": lambda b, value: _reversed(b, value, 8),
    "scmp": lambda b, lhs, rhs: _three_way(b, lhs, rhs, "s"),
    "ucmp": lambda b, lhs, rhs: _three_way(b, lhs, rhs, "u"),
    "expect": lambda b, value, _: value,
}
