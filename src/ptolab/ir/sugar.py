"""Ops that only spell other control flow. Each is read as that, so nothing after the parser meets it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from ptolab.ir.attributes import Enum, Number
from ptolab.ir.nodes import Block, Inst
from ptolab.ir.reader import Reader
from ptolab.ir.types import I1, INDEX, Type


def _fusion_region(reader: Reader, inst: Inst) -> Sequence[Type]:
    """ptoas wraps the ops that it may fuse. They mean the same as outside."""
    has_results = reader.tokens[reader.at - 2] == "="
    inst.name, inst.regions = "scf.execute_region", [reader.region()]
    if reader.peek() == "{":
        inst.attrs |= reader.dictionary()
    reader.expect(":")
    outputs = reader.separated(reader.type) if has_results else []
    last = inst.body.insts[-1] if inst.body.insts else None
    if last is None or last.name != "scf.yield" or [value.type for value in last.operands] != outputs:
        raise inst.error(f"pto.fusion_region must end with a pto.yield of ({', '.join(map(str, outputs))})")
    return outputs


def _fusion_yield(reader: Reader, inst: Inst) -> Sequence[Type]:
    inst.name = "scf.yield"
    inst.set("values", reader.enclosed("(", reader.value, ")"))
    reader.expect(":")
    reader.type()
    return ()


def _index_switch(reader: Reader, inst: Inst) -> Sequence[Type]:
    """Becomes a chain of `scf.if`."""
    selector = reader.value()
    reader.declare(selector, INDEX, reader.at - 1)
    outputs = reader.separated(reader.type) if reader.accept("->") else []
    results = {f"chosen{index}": type for index, type in enumerate(outputs)}
    inst.name, inst.regions = "scf.execute_region", [[Block()]]
    rest, depth = inst.body, reader.depth
    while reader.accept("case"):
        reader.descend()
        if not isinstance(number := reader.attribute(typed=False), int):
            raise reader.expected("an integer", reader.at - 1)
        case = Inst.build("arith.constant", None, {"value": Number(number, INDEX)}, {"case": INDEX}, inst)
        sides = {"lhs": selector, "rhs": case.result}
        test = Inst.build("arith.cmpi", sides, {"predicate": Enum("eq", "eq")}, {"matches": I1}, inst)
        branch = Inst.build("scf.if", {"condition": test.result}, None, results, inst)
        branch.regions = [reader.region(), [Block()]]
        rest.insts = [case, test, branch, Inst.build("scf.yield", {"values": branch.results}, at=inst)]
        rest = branch.regions[1][0]
    reader.expect("default")
    rest.insts = reader.region()[0].insts
    reader.depth = depth
    return outputs


SUGAR: Mapping[str, Callable[[Reader, Inst], Sequence[Type]]] = {
    "pto.fusion_region": _fusion_region,
    "pto.yield": _fusion_yield,
    "scf.index_switch": _index_switch,
}
