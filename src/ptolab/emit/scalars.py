"""Scalar arithmetic, and the scalar unit's arrays and records."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TypeVar

from ptolab.emit import spelling
from ptolab.emit.writer import CppWriter
from ptolab.ir import Function, Value
from ptolab.ir import types as t
from ptolab.ir.nodes import constant_of
from ptolab.ops import OPS, OpView
from ptolab.ops.arithmetic import COMPARISONS, FLOAT, INTEGER, fold, wrap
from ptolab.ops.scalar import is_unsigned, relation

_Operation = TypeVar("_Operation")
_BITWISE = ("and", "or", "xor")


def known_integers(function: Function) -> dict[Value, int]:
    """The integers that are constants, or are computed from constants. They become template arguments."""
    known: dict[Value, int] = {}
    for inst in function.walk():
        type = inst.results[0].type if inst.results else None
        if isinstance(type, t.Scalar) and not type.is_float and (op := OPS.get(inst.name)):
            if op.action == "constant" and isinstance(value := constant_of(inst.result), int):
                known[inst.result] = wrap(int(value), type)
            elif op.action == "scalar" and all(operand in known for operand in inst.operands):
                folded = fold(op, inst, [known[operand] for operand in inst.operands])
                if folded is not None:
                    known[inst.result] = folded
    return known


def constant(w: CppWriter, use: OpView) -> None:
    result = use.inst.result
    w.define(result, spelling.literal(use.inst.attrs["value"], result.type))


def arithmetic(w: CppWriter, use: OpView) -> None:
    inst, compute = use.inst, use.op.compute
    if compute == "select":
        w.define(inst.result, w.expand(use, "$condition ? $lhs : $rhs"))
        return
    source, made = inst.operands[0].type, inst.result.type
    if compute == "cast" and isinstance(source, t.Pointer) and isinstance(made, t.Pointer):
        w.call(use, "(^result)$src")
    elif not isinstance(source, t.Scalar) or not isinstance(made, t.Scalar):
        raise spelling.NoSpellingError(f"arithmetic on {source} cannot be written in C++")
    elif compute == "bitcast":
        bit_cast(w, use)
    elif compute == "cast":
        w.define(inst.result, _cast(w, use, source, made))
    else:
        w.define(inst.result, _floats(w, use, source) if source.is_float else _integers(w, use, source, made))


def bit_cast(w: CppWriter, use: OpView) -> None:
    w.call(use, "__builtin_bit_cast(^result, $src)")


def _seen_as(name: str, type: t.Scalar, unsigned: bool, bits: int = 8) -> str:
    """An integer, cast if need be so that it has this sign and at least this width."""
    if type.bits == 1:
        return name if unsigned else f"-(int32_t){name}"
    if (unsigned == type.is_unsigned and type.bits >= bits) or name.isdigit():
        return name
    return f"({'uint' if unsigned else 'int'}{max(type.bits, bits)}_t){name}"


def _narrowed(expression: str, type: t.Scalar) -> str:
    return f"(({expression}) & 1) != 0" if type.bits == 1 else f"({spelling.plain_type(type)})({expression})"


def _cast(w: CppWriter, use: OpView, source: t.Scalar, made: t.Scalar) -> str:
    name = w.names[use.inst["src"]]
    signs = "signedness" in use.op.attrs
    unsigned = is_unsigned(use.op, use.inst)
    if signs and not source.is_float:
        name = _seen_as(name, source, unsigned)
    elif unsigned and not made.is_float:
        name = f"(uint{max(made.bits, 8)}_t){name}"
    if source.is_float and source.bits < 32:
        name = f"(float){name}"
    return _narrowed(f"(int64_t){name}", made) if made.bits == 1 else f"({spelling.plain_type(made)}){name}"


def _operation(use: OpView, table: Mapping[str, _Operation]) -> _Operation:
    if use.op.compute not in table:
        raise use.inst.error(f"{use.inst.name} does not take operands of type {use.inst.operands[0].type}")
    return table[use.op.compute]


def _floats(w: CppWriter, use: OpView, type: t.Scalar) -> str:
    names = [f"(float){w.names[value]}" if type.bits < 32 else w.names[value] for value in use.inst.operands]
    testing = use.op.compute == "compare_floats"
    formula = COMPARISONS[relation(use.inst)].cpp if testing else _operation(use, FLOAT).cpp
    text = formula.format(a=names[0], b=names[-1], f="f" if type.bits < 64 else "")
    return _narrowed(text, type) if type.bits < 32 and not testing else text


def _integers(w: CppWriter, use: OpView, type: t.Scalar, made: t.Scalar) -> str:
    inst, compute = use.inst, use.op.compute
    plain = [w.names[inst.operands[0]], *map(w.operand, inst.operands[1:])]
    unsigned = is_unsigned(use.op, inst)
    if compute == "compare":
        formula = COMPARISONS[relation(inst)].cpp
        names = plain if relation(inst) in ("eq", "ne") else [_seen_as(name, type, unsigned) for name in plain]
    else:
        operation = _operation(use, INTEGER)
        formula = operation.cpp_unsigned if unsigned and operation.cpp_unsigned else operation.cpp
        if compute in _BITWISE or (operation.overflows and type == t.INDEX):
            names = plain
        elif operation.overflows:  # signed overflow is undefined in C++, and narrow operands are promoted to signed
            names = [_seen_as(name, type, True, 32) for name in plain]
        else:
            names = [_seen_as(name, type, unsigned) for name in plain]
    text = formula.format(a=names[0], b=names[-1])
    exact = compute in ("compare", *_BITWISE) or (names == plain and type.bits >= 32)
    return text if exact else _narrowed(text, made)


def declare(w: CppWriter, use: OpView) -> None:
    result = use.inst.result
    type = result.type
    if isinstance(type, t.Array):
        alias = w.alias("Array", w.spell(type.element) + "".join(f"[{extent}]" for extent in type.shape))
    elif isinstance(type, t.EventIds):
        alias = w.alias("EventIds", f"int32_t[{type.count}]")
    else:
        alias = w.alias("Record", w.spell(type))
    w.line(f"{alias} {w.bind(result, alias)} = {{}};")


def element(w: CppWriter, use: OpView) -> None:
    """Reads or writes one scalar of an array or a record."""
    inst = use.inst
    if "struct" in use:
        place = w.names[inst["struct"]] + "".join(f".f{int(index)}" for index in inst.attrs["path"])
    else:
        place = w.names[inst["array"]] + "".join(f"[{w.operand(index)}]" for index in inst.all("indices"))
    if inst.results:
        w.define(inst.result, place)
    else:
        w.line(f"{place} = {w.operand(inst['value'])};")
