"""Scalar ops. An integer is a Python int in the range of its type; one that might leave it is wrapped."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import lru_cache
from types import CodeType
from typing import Any

import numpy as np

from ptolab.ir import Inst, Value
from ptolab.ir import types as t
from ptolab.jit.emitter import Handler, PyEmitter, Untranslatable
from ptolab.jit.values import Code
from ptolab.numerics.formats import dtype_of, scalar, widen
from ptolab.ops import OPS, Op
from ptolab.ops.arithmetic import COMPARISONS, FLOAT, INTEGER, limits, reading, wrap, wrap_in_python
from ptolab.ops.scalar import is_thread_conversion, is_unsigned, relation
from ptolab.steps.printing import printf
from ptolab.trace.faults import Halt

_SMALL = 0x3FFFFFFF  # CPython compares integers up to this fastest


def as_type(value: int | float, type: t.Scalar) -> int | float:
    """A number wrapped or rounded into a type."""
    if type.is_float:
        return float(value) if type.bits == 64 else float(widen(scalar(value, dtype_of(type.name)).reshape(1))[0])
    return wrap(int(value), type) if math.isfinite(value) else 0


def _scalar_type(value: Value) -> t.Scalar:
    if not isinstance(value.type, t.Scalar):
        raise Untranslatable(f"arithmetic on {value.type} is not supported")
    return value.type


def _evaluate(w: PyEmitter, template: str, operands: list[Any], bound: int) -> Any:
    """Constants are folded by running the very code that a run would."""
    if template == "{a}":
        return operands[0]
    if Code not in map(type, operands):
        try:
            with np.errstate(all="ignore"):
                return eval(_compiled(template), w.namespace, {"a": operands[0], "b": operands[-1]})
        except ZeroDivisionError:
            pass  # only an error if a core gets here
    return w.compute(template.format(a=w.code(operands[0]), b=w.code(operands[-1])), bound)


@lru_cache(maxsize=1024)
def _compiled(template: str) -> CodeType:
    return compile(template.format(a="a", b="b"), "<constant>", "eval")


def _bound(operand: Any) -> int:
    return operand.bound if isinstance(operand, Code) else abs(int(operand))


def _read(w: PyEmitter, op: Op, value: Value) -> Any:
    """An integer operand as the op takes it, whatever sign its type holds it with."""
    type = _scalar_type(value)
    meant = reading(op, w.inst, type)
    return w.values[value] if meant is type else _evaluate(w, wrap_in_python("{a}", meant), [w[value]], 1 << type.bits)


def fitted(w: PyEmitter, result: Any, type: t.Scalar) -> Any:
    if not isinstance(result, Code):
        return as_type(result, type)
    low, high = limits(type)
    if result.bound <= high and low < 0:
        return result
    text = result.text
    small = f"{text} if {max(low, -_SMALL)} <= {text} <= {min(high, _SMALL)} else "
    return w.compute(small + wrap_in_python(text, type), max(high, -low))


def arithmetic(w: PyEmitter, inst: Inst) -> None:
    op = OPS["arith.bitcast"] if w.op.action == "retype" else w.op
    if is_thread_conversion(inst):
        raise Untranslatable(f"the rounding and saturation of {inst.name} are modelled only in SIMT code")
    if op.compute == "select":
        return _select(w, inst)
    if op.compute == "cast" and (isinstance(inst.result.type, t.Pointer) or inst.result.type == t.FIFO):
        return w.define(inst.result, w["src"])
    source, result = _scalar_type(inst.operands[-1]), _scalar_type(inst.result)
    operands = [w[value] if source.is_float else _read(w, op, value) for value in inst.operands]
    if op.compute.startswith("compare"):
        return w.define(inst.result, _evaluate(w, COMPARISONS[relation(inst)].python, operands, 1))
    if source.is_float or result.is_float:
        function = w.code(float_function(op.compute, source, result))
        return w.define(
            inst.result, _evaluate(w, f"{function}({', '.join(['{a}', '{b}'][: len(operands)])})", operands, 1 << 64)
        )
    if op.compute not in INTEGER:
        raise Untranslatable(f"{inst.name} takes floats, not {source}", "invalid")
    operation = INTEGER[op.compute]
    value = _evaluate(w, operation.python, operands, operation.bound(*map(_bound, operands)))
    stays = op.compute in ("min", "max", "rem", "shr", "cast") and source.bits <= result.bits
    if stays and not is_unsigned(op, inst) and limits(source)[0] < 0 and limits(result)[0] < 0:
        return w.define(inst.result, value)
    return w.define(inst.result, fitted(w, value, result))


def float_function(compute: str, source: t.Scalar, result: t.Scalar) -> Callable[..., int | float]:
    """An operation that takes or gives a float, with its result rounded."""
    if compute == "bitcast" and source.bits == result.bits:
        return lambda value: as_type(_reinterpreted(value, source, result), result)
    if compute == "cast":
        return lambda value: as_type(float(value), result)
    if compute not in FLOAT or source != result:
        raise Untranslatable(f"this op does not take {source}", "invalid")
    function = FLOAT[compute].function
    return lambda *operands: as_type(function(*operands), result)


def _reinterpreted(value: int | float, source: t.Scalar, result: t.Scalar) -> Any:
    bits = scalar(value, dtype_of(source.name)).reshape(1).view(dtype_of(result.name))
    return (bits if result.bits == 64 else widen(bits))[0].item()


def _select(w: PyEmitter, inst: Inst) -> None:
    condition, choices = w["condition"], (w["lhs"], w["rhs"])
    w.passed[inst.result] = inst["lhs"]
    if isinstance(condition, Code):
        w.receive(inst.result, w.assign(f"{w.code(choices[0])} if {condition.text} else {w.code(choices[1])}").text)
    else:
        w.define(inst.result, choices[not condition])


def _constant(w: PyEmitter, inst: Inst) -> None:
    value, type = inst.attrs["value"], inst.result.type
    if isinstance(type, t.Scalar) and isinstance(value, int | float):
        w.define(inst.result, as_type(value, type))
    elif (
        isinstance(type, t.Array)
        and isinstance(value, list)
        and type.count <= _MAX_ELEMENTS
        and len(value) in (1, type.count)
    ):
        w.define(inst.result, w.assign(f"list({w.code(tuple(value) * (type.count // len(value)))})"))
    else:
        raise Untranslatable(f"a constant of type {type} is not supported")


def _launch_value(w: PyEmitter, inst: Inst) -> None:
    w.define(inst.result, w.assign(f"core.launch_values[{w.op.compute!r}]", 1 << 24))


_MAX_ELEMENTS = 1 << 20  # of an array on the scalar unit's stack


def blank(type: t.Type) -> Any:
    if isinstance(type, t.Struct):
        return [blank(field) for field in type.fields]
    if isinstance(type, t.Array | t.EventIds):
        if type.count > _MAX_ELEMENTS:
            raise Halt("unsupported", f"an array on the stack is larger than the limit of {_MAX_ELEMENTS} elements")
        return [0] * type.count
    return 0


def _declare_aggregate(w: PyEmitter, inst: Inst) -> None:
    w.define(inst.result, w.assign(f"{w.code(blank)}({w.code(inst.result.type)})"))


def _flat_index(name: str, shape: tuple[int, ...], *indices: int) -> int:
    flat = 0
    for extent, index in zip(shape, indices, strict=True):
        if not 0 <= index < extent:
            raise Halt("out-of-bounds", f"index {list(indices)} is outside {name}, whose shape is {list(shape)}")
        flat = flat * extent + index
    return flat


def _array_element(w: PyEmitter, inst: Inst) -> str:
    type, indices = inst["array"].type, w.all("indices")
    assert isinstance(type, t.Array | t.EventIds)
    shape = type.shape if isinstance(type, t.Array) else (type.count,)
    if len(indices) != len(shape):
        raise Untranslatable(f"{inst['array']} has {len(shape)} dimensions, not {len(indices)}", "invalid")
    return f"{w.code(w['array'])}[{w.code(_flat_index)}({w.codes([repr(inst['array']), shape, *indices])})]"


def _field(w: PyEmitter, inst: Inst) -> str:
    type, text, path = inst["struct"].type, w.code(w["struct"]), inst.attrs["path"]
    for index in path if isinstance(path, list) else [None]:
        if not (isinstance(type, t.Struct) and isinstance(index, int) and 0 <= index < len(type.fields)):
            raise Untranslatable(f"{inst['struct']} has no field {path}", "invalid")
        type, text = type.fields[index], f"{text}[{int(index)}]"
    return text


def _print(w: PyEmitter, inst: Inst) -> None:
    w.emit(f"core.state.output({w.code(printf)}({w.codes([str(inst.attrs['format']), w['scalar']])}))")


def _assert(w: PyEmitter, inst: Inst) -> None:
    with w.under(f"if not {w.code(w['condition'])}"):
        w.halt("invalid", ": ".join(filter(None, ["an assertion failed", str(inst.attrs.get("message", ""))])))


HANDLERS: dict[str, Handler] = {
    "constant": _constant,
    "scalar": arithmetic,
    "launch_value": _launch_value,
    "declare_aggregate": _declare_aggregate,
    "array_get": lambda w, inst: w.receive(inst.result, w.assign(_array_element(w, inst)).text),
    "array_set": lambda w, inst: w.emit(f"{_array_element(w, inst)} = {w.code(w['value'])}"),
    "struct_get": lambda w, inst: w.receive(inst.result, w.assign(_field(w, inst)).text),
    "struct_set": lambda w, inst: w.emit(f"{_field(w, inst)} = {w.code(w['value'])}"),
    "print": _print,
    "assert": _assert,
    "trap": lambda w, inst: w.halt("invalid", "the kernel reached pto.trap"),
}
