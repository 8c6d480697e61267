"""Traces one op from its row of the op table, converting Python's values to the operands and attributes it takes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from numbers import Integral

from ptolab.dsl.choices import choose
from ptolab.dsl.places import misuse
from ptolab.dsl.scalars import Scalar, as_value, static
from ptolab.dsl.trace import Traced, current, describe
from ptolab.ir import Attribute, Inst, Number, Value
from ptolab.ir import types as t
from ptolab.ops import OPS, Op
from ptolab.ops.definition import Operand
from ptolab.ops.enums import ENUMS

# The type of a scalar operand, by role. Any other has the type of the elements that the op works on.
_SCALAR_ROLES = {
    **dict.fromkeys(("offset", "row", "col", "id", "valid_row", "valid_col"), t.INDEX),
    **dict.fromkeys(("addr", "pre_quant", "lane"), t.I64),
    **dict.fromkeys(("diagonal", "block_len", "cores", "key0", "key1"), t.I32),
    **{f"counter{index}": t.I32 for index in range(4)},
}
_WORDS = {"upperOrLower": ("lower", "upper")}  # integer attributes that may be given as words
_WIDE = ("block_bytes", "comm_block_offset", "channel_group_idx")  # integer attributes of 64 bits
KIND_NAMES = {t.Tile: "Tile", t.View: "Tensor", t.Pointer: "Pointer", t.Scalar: "Number"}
_HINTS = {
    (t.Tile, t.View): "; load it into one first, with pto.load(...)",
    (t.Tile, t.Scalar): "; the ops whose names end in s, such as adds, take a number",
    (t.View, t.Pointer): "; give it a shape with pto.make_tensor_view(...)",
}


def attribute(op: Op, name: str, given: object) -> Attribute:
    _, default, enum = op.attrs[name]
    if enum:
        return ENUMS[enum](choose(given, ENUMS[enum].cases, name))
    if name in _WORDS and isinstance(given, str):
        given = _WORDS[name].index(choose(given, _WORDS[name], name))
    if isinstance(default, bool) and isinstance(given, Integral):
        return bool(given)
    if not isinstance(default, int):
        return given
    number = static(given)
    if not isinstance(number, int):
        raise misuse(f"{name} must be known while the kernel is traced, but is {describe(given)}")
    return Number(number, t.I64 if name in _WIDE else t.I32)


def _operand(op: Op, slot: Operand, given: object, others: Mapping[str, object]) -> Value:
    if isinstance(given, Traced) and not isinstance(given, Scalar):
        value = given.operand()
        if isinstance(value.type, slot.kinds):
            return value
        if t.Pointer in slot.kinds and hasattr(given, "as_ptr"):
            return _operand(op, slot, given.as_ptr(), others)
        kind: object = type(value.type)
    else:
        kind = t.Scalar if hasattr(given, "__float__") else None  # as every number has, at run time or not
        if kind and issubclass(t.Scalar, slot.kinds):
            return as_value(given, _scalar_type(slot.role, given, others))
    wanted = " or a ".join(KIND_NAMES.get(each, "Handle") for each in slot.kinds)
    hint = _HINTS.get((slot.kinds[0], kind), "")  # type: ignore[arg-type]
    raise misuse(f"{op.name}: {slot.role} must be a {wanted}, not {describe(given)}{hint}")


def _scalar_type(role: str, given: object, others: Mapping[str, object]) -> t.Scalar:
    if role in _SCALAR_ROLES:
        return _SCALAR_ROLES[role]
    for other in (others.get(name) for name in ("src", "src0", "src1", "dst", "signal", "ptr")):
        if isinstance(other, Traced) and isinstance(other.value.type, t.Tile | t.View | t.Pointer):
            return other.value.type.element
    return given.element if isinstance(given, Scalar) else t.I32 if isinstance(given, Integral) else t.F32


def issue(name: str, given: Mapping[str, object], results: Sequence[t.Type] = (), stem: str = "v") -> Inst:
    """`given` holds operands by role and attributes by name. None leaves out one that is optional."""
    op = OPS[name]
    operands: dict[str, Value | list[Value]] = {}
    for slot in op.operands:
        item = given.get(slot.role)
        if slot.arity == "*":
            items = item if isinstance(item, list | tuple) else () if item is None else (item,)
            operands[slot.role] = [_operand(op, slot, each, given) for each in items]
        elif item is not None or slot.arity == "1":
            operands[slot.role] = _operand(op, slot, item, given)
    attrs = {
        key: attribute(op, key, given.get(key))
        for key, attr in op.attrs.items()
        if given.get(key) is not None or attr.default is None
    }
    return current().emit(name, operands, attrs, results, stem)
