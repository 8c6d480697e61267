"""Reads the ops that give a module its structure: modules, functions, loops, branches and their terminators.

Each function fills in an instruction whose name has been read, and returns its result types.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from ptolab.ir.nodes import Inst, Value
from ptolab.ir.reader import Reader
from ptolab.ir.syntax import Slot
from ptolab.ir.types import I1, INDEX, Signature, Type


def _attributes(reader: Reader, inst: Inst) -> None:
    if reader.accept("attributes"):
        inst.attrs |= reader.dictionary()


def _signature(reader: Reader, operands: Sequence[Value]) -> Signature:
    reader.expect(":")
    start = reader.at
    signature = reader.type()
    if not isinstance(signature, Signature):
        raise reader.expected("a function type", start)
    reader.declare_all(operands, signature.inputs, start)
    return signature


def _outputs(reader: Reader) -> list[Type]:
    return reader.result_types() if reader.accept("->") else []


def _condition(reader: Reader, inst: Inst) -> None:
    inst.set("condition", reader.value())
    reader.declare(inst["condition"], I1, reader.at - 1)


def _carried(reader: Reader, inst: Inst) -> list[Value]:
    """`(%x = %first, ...)`: the loop's own values, typed like the operands that start them."""

    def binding() -> tuple[str, Value]:
        name = reader.name()
        reader.expect("=")
        return name, reader.value()

    bindings = reader.enclosed("(", binding, ")")
    inst.set("inits", [value for _, value in bindings])
    return [Value(name, value.type) for name, value in bindings]


def _module(reader: Reader, inst: Inst) -> Sequence[Type]:
    if reader.peek()[0] == "@":
        inst.attrs["sym_name"] = str(reader.symbol())
    _attributes(reader, inst)
    inst.regions = [reader.region(isolated=True)]
    return ()


def _function(reader: Reader, inst: Inst) -> Sequence[Type]:
    if reader.peek() in ("private", "public", "nested"):
        inst.attrs["sym_visibility"] = reader.take()
    inst.attrs["sym_name"] = str(reader.symbol())
    args = reader.enclosed("(", lambda: reader.argument() if reader.peek()[0] == "%" else Value("", reader.type()), ")")
    inst.attrs["function_type"] = Signature(tuple(arg.type for arg in args), tuple(_outputs(reader)))
    _attributes(reader, inst)
    if reader.peek() == "{" and not all(arg.name for arg in args):
        raise reader.error("a function with a body must name its parameters")
    inst.regions = [reader.region(args, isolated=True) if reader.peek() == "{" else []]
    return ()


def _call(reader: Reader, inst: Inst) -> Sequence[Type]:
    inst.attrs["callee"] = reader.symbol()
    inst.set("values", reader.enclosed("(", reader.value, ")"))
    if reader.peek() == "{":
        inst.attrs |= reader.dictionary()
    return _signature(reader, inst.operands).outputs


def _for(reader: Reader, inst: Inst) -> Sequence[Type]:
    start = reader.at
    index = reader.name()
    for keyword, role in (("=", "lower"), ("to", "upper"), ("step", "step")):
        reader.expect(keyword)
        inst.set(role, reader.value())
    carried = _carried(reader, inst) if reader.accept("iter_args") else []
    outputs = _outputs(reader)
    index_type = reader.type() if reader.accept(":") else INDEX
    reader.declare_all(inst.operands, [index_type] * 3 + outputs, start)
    for value, type in zip(carried, outputs, strict=True):
        value.type = type
    inst.regions = [reader.region([Value(index, index_type), *carried])]
    return outputs


def _if(reader: Reader, inst: Inst) -> Sequence[Type]:
    _condition(reader, inst)
    outputs = _outputs(reader)
    inst.regions = [reader.region(), reader.region() if reader.accept("else") else []]
    return outputs


def _while(reader: Reader, inst: Inst) -> Sequence[Type]:
    carried = _carried(reader, inst) if reader.peek() == "(" else []
    signature = _signature(reader, inst.operands)
    before = reader.region(carried)
    reader.expect("do")
    inst.regions = [before, reader.region()]
    _attributes(reader, inst)
    return signature.outputs


def _execute_region(reader: Reader, inst: Inst) -> Sequence[Type]:
    outputs = _outputs(reader)
    inst.regions = [reader.region()]
    return outputs


def _give(reader: Reader, inst: Inst) -> Sequence[Type]:
    inst.set("values", reader.typed_values())
    return ()


def _loop_condition(reader: Reader, inst: Inst) -> Sequence[Type]:
    reader.expect("(")
    _condition(reader, inst)
    reader.expect(")")
    return _give(reader, inst)


def _jump(reader: Reader, inst: Inst, role: str = "values") -> Sequence[Type]:
    inst.targets = [*inst.targets, reader.block_named()]
    if reader.accept("("):
        inst.set(role, reader.typed_values())
        reader.expect(")")
    return ()


def _branch(reader: Reader, inst: Inst) -> Sequence[Type]:
    _condition(reader, inst)
    for role in ("values", "else_values"):
        reader.expect(",")
        _jump(reader, inst, role)
    return ()


def _slots(*roles: str) -> list[Slot]:
    return [Slot(role.rstrip("*"), (Type,), "*" if role.endswith("*") else "1") for role in roles]


# name: its reader, its operands, its number of regions
CONTROL: Mapping[str, tuple[Callable[[Reader, Inst], Sequence[Type]], list[Slot], int]] = {
    "builtin.module": (_module, [], 1),
    "func.func": (_function, [], 1),
    "func.call": (_call, _slots("values*"), 0),
    "func.return": (_give, _slots("values*"), 0),
    "scf.for": (_for, _slots("lower", "upper", "step", "inits*"), 1),
    "scf.if": (_if, _slots("condition"), 2),
    "scf.while": (_while, _slots("inits*"), 2),
    "scf.execute_region": (_execute_region, [], 1),
    "scf.yield": (_give, _slots("values*"), 0),
    "scf.condition": (_loop_condition, _slots("condition", "values*"), 0),
    "cf.br": (_jump, _slots("values*"), 0),
    "cf.cond_br": (_branch, _slots("condition", "values*", "else_values*"), 0),
}
SHORT_NAMES = {"module": "builtin.module", "call": "func.call", "return": "func.return"}
TERMINATORS = ("func.return", "scf.yield", "scf.condition", "cf.br", "cf.cond_br")
