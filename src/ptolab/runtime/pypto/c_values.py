"""C's arithmetic: the types, the conversions between them as Python source, and what that source calls."""

from __future__ import annotations

from math import copysign, inf, isfinite, nan
from typing import NamedTuple

from ptolab.ir.types import F32, Scalar
from ptolab.ops.arithmetic import limits, wrap, wrap_in_python
from ptolab.runtime.faults import RuntimeFault
from ptolab.runtime.scalars import from_bits, to_bits

ARITHMETIC = {
    "bool": Scalar("i1"),
    "float": F32,
    "double": Scalar("f64"),
    **{f"int{bits}_t": Scalar(f"i{bits}") for bits in (8, 16, 32, 64)},
    **{f"uint{bits}_t": Scalar(f"ui{bits}") for bits in (8, 16, 32, 64)},
}
RANGES = {name: limits(type) for name, type in ARITHMETIC.items() if not type.is_float}


class CExpression(NamedTuple):
    """A translated expression: Python source that binds as tightly as a name, its C type, and its value if known."""

    text: str
    type: str
    value: int | None = None


def integer(value: int, type: str) -> CExpression:
    value = int(value != 0) if type == "bool" else wrap(value, ARITHMETIC[type])
    return CExpression(str(value) if value >= 0 else f"({value})", type, value)


def narrow(text: str, type: str) -> CExpression:
    """Brings the exact result of an operation into a type. Signed overflow, which C leaves open, wraps as on Arm."""
    if type == "bool":
        return CExpression(f"({text} != 0)", type)
    if type not in RANGES:
        return CExpression(f"{'single' if type == 'float' else 'float'}({text})", type)
    return CExpression(wrap_in_python(text, ARITHMETIC[type]), type)


def convert(code: CExpression, type: str) -> CExpression:
    """Converts between two arithmetic types."""
    if code.type == type:
        return code
    if type not in RANGES or (type == "bool" and code.value is None):
        return narrow(code.text, type)
    if code.value is not None:
        return integer(code.value, type)
    if code.type not in RANGES:
        return CExpression(f"truncate({code.text}, {RANGES[type][0]}, {RANGES[type][1]})", type)
    (low, high), (new_low, new_high) = RANGES[code.type], RANGES[type]
    return CExpression(code.text, type) if new_low <= low and high <= new_high else narrow(code.text, type)


def promoted(type: str) -> str:
    return "int32_t" if ARITHMETIC[type].bits < 32 else type


def common_type(left: str, right: str) -> str:
    """The usual arithmetic conversions."""
    order = ("int32_t", "uint32_t", "int64_t", "uint64_t", "float", "double")
    return max(promoted(left), promoted(right), key=order.index)


def single(value: float) -> float:
    return from_bits(to_bits(value, F32), F32)


def truncate(value: float, low: int, high: int) -> int:
    """C leaves a float that does not fit open. Arm saturates."""
    if not isfinite(value):
        return 0 if value != value else high if value > 0 else low
    return min(max(int(value), low), high)


def quotient(left: int, right: int) -> int:
    if right == 0:
        raise RuntimeFault("invalid", "the orchestration divides by zero")
    return left // right if (left < 0) == (right < 0) else -(-left // right)


def remainder(left: int, right: int) -> int:
    return left - quotient(left, right) * right


def ratio(left: float, right: float) -> float:
    if right:
        return left / right
    return nan if left == 0 or left != left else copysign(inf, left) * copysign(1, right)


def shift_count(count: int, bits: int) -> int:
    if not 0 <= count < bits:
        raise RuntimeFault("invalid", f"the orchestration shifts a {bits}-bit number by {count}")
    return count
