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
from ptolab.search.symbolic.model import buffer_at
from ptolab.search.symbolic.terms import Expr, Formula

FLOAT_SORTS = {"f16": (5, 11), "bf16": (8, 8), "f32": (8, 24), "f64": (11, 53)}  # bits of exponent and significand
_MAX_FACTOR = 1 << 20  # a larger one is more likely a hash's than a stride


def scalar_result(op: Op, inst: Inst, operands: Sequence[Expr]) -> Expr | None:
    """None if it cannot be stated as a term."""
    source, result = inst.operands[-1].type, inst.result.type
    if not isinstance(source, t.Scalar) or not isinstance(result, t.Scalar):
        return None
    if source.is_float or result.is_float:
        return _on_floats(op, inst, operands, source, result)
    if _needs_real_addresses(op, inst, operands):
        return None
    meant = reading(op, inst, source)
    numbers = [operand if meant == source else _wrapped(operand, meant) for operand in operands]
    if op.compute == "compare":
        return x.compare(relation(inst), *numbers)
    if op.compute not in INTEGER:
        return None
    value = x.integer(op.compute, *numbers)
    if x.is_constant(value) or op.compute in ("and", "or", "xor"):
        return _wrapped(value, result)
    is_copy = op.compute == "cast" and limits(meant) == limits(result)
    # Overflow of `index` is undefined in the emitted C++, so it is taken not to happen.
    is_index = result == t.INDEX and meant == source and op.compute != "shl"
    is_wide = result.bits >= 32 and limits(result)[0] < 0 and meant == source
    return value if is_copy or is_index or (is_wide and _is_size_arithmetic(value)) else _wrapped(value, result)


def _needs_real_addresses(op: Op, inst: Inst, operands: Sequence[Expr]) -> bool:
    """The model's addresses are not the machine's. It knows only offsets within a buffer, and that none is null."""
    buffers = set(map(buffer_at, operands))
    if op.compute == "compare":
        return len(buffers) > 1 and not (relation(inst) in ("eq", "ne") and 0 in operands)
    return buffers != {None} and op.compute not in ("add", "sub", "cast", "bitcast")


def _wrapped(value: Expr, type: t.Scalar) -> Expr:
    return value if type.bits == 64 and buffer_at(value) is not None else x.wrapped(value, type)


def _is_size_arithmetic(value: x.Term) -> bool:
    """Whether only huge sizes could make it overflow. That they do not is a precondition, which the report lists."""
    constant, factors = x.linear(value)
    are_sizes = all(v.low >= 0 and v.role in ("argument", "blocks", "block", "lane") for v in value.sources)
    is_modest = all(abs(number) <= _MAX_FACTOR for number in (constant, *factors.values()))
    is_made_of_sizes = all(part.high <= _MAX_FACTOR or part.op != "mod" for part in factors)
    return are_sizes and any(v.role == "argument" for v in value.sources) and is_modest and is_made_of_sizes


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
