"""Scalar ops on terms."""

from __future__ import annotations

from collections.abc import Sequence

from ptolab.ir import Inst
from ptolab.ir import types as t
from ptolab.jit.scalars import float_function
from ptolab.ops import Op
from ptolab.ops.arithmetic import COMPARISONS, FLOAT, INTEGER, function_of, limits, reading
from ptolab.ops.scalar import relation
from ptolab.search.symbolic import terms as x
from ptolab.search.symbolic.terms import Expr, Formula

FLOAT_SORTS = {"f16": (5, 11), "bf16": (8, 8), "f32": (8, 24), "f64": (11, 53)}  # bits of exponent and significand


def scalar_result(op: Op, inst: Inst, operands: Sequence[Expr]) -> Expr | None:
    """None if it cannot be stated as a term."""
    source, result = inst.operands[-1].type, inst.result.type
    if not isinstance(source, t.Scalar) or not isinstance(result, t.Scalar):
        return None
    if source.is_float or result.is_float:
        return _on_floats(op, inst, operands, source, result)
    meant = reading(op, inst, source)
    numbers = [operand if meant == source else x.wrapped(operand, meant) for operand in operands]
    if op.compute == "compare":
        return x.compare(relation(inst), *numbers)
    if op.compute not in INTEGER:
        return None
    value = x.integer(op.compute, *numbers)
    # Overflow of `index` is undefined in the emitted C++, so it is taken not to happen.
    is_copy = op.compute == "cast" and limits(meant) == limits(result)
    is_exact = is_copy or (result == t.INDEX and meant == source and op.compute not in ("and", "or", "xor", "shl"))
    return value if is_exact and not x.is_constant(value) else x.wrapped(value, result)


def float_test(predicate: str, type: t.Scalar, a: Expr, b: Expr) -> Expr:
    test = COMPARISONS[predicate]
    holds = function_of(test.python)
    return x.applied(Formula(f"(ite {test.smt} 1 0)", type, t.I1, lambda a, b: int(holds(a, b))), a, b)


def _on_floats(op: Op, inst: Inst, operands: Sequence[Expr], source: t.Scalar, result: t.Scalar) -> Expr | None:
    if source.name not in FLOAT_SORTS:
        return None
    if op.compute == "compare_floats":
        return float_test(relation(inst), source, *operands)
    if op.compute == "cast" and result.name in FLOAT_SORTS:
        smt: str | None = "((_ to_fp {} {}) RNE {{a}})".format(*FLOAT_SORTS[result.name])
    else:
        smt = FLOAT[op.compute].smt if op.compute in FLOAT and source == result else None
    if smt is None:
        return None
    return x.applied(Formula(smt, source, result, float_function(op.compute, source, result)), *operands)
