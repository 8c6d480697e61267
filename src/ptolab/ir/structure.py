"""Checks that control flow is well formed: terminators, the types that they pass, calls, and dominance."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ptolab.ir.attributes import unqualified
from ptolab.ir.control import TERMINATORS
from ptolab.ir.nodes import Block, Function, Inst, Module, Region, Value
from ptolab.ir.types import I1, Scalar, Signature, Type


def check_structure(module: Module) -> None:
    _check_members(module)
    symbols = module.symbols()
    for function, _ in module.functions():
        if function.defined:
            _same(function, "the parameters", function.body.args, function.signature.inputs)
            _check_region(function, function.regions[0], "func.return", function.signature.outputs, symbols)


def _check_members(module: Module) -> None:
    names = set()
    for inst in module.body.insts:
        if isinstance(inst, Module):
            _check_members(inst)
        elif not isinstance(inst, Function):
            raise inst.error(f"{inst.name} must be inside a function")
        elif not isinstance(inst.attrs.get("function_type"), Signature) or "sym_name" not in inst.attrs:
            raise inst.error("a function needs a name and a function type")
        elif inst.symbol in names:
            raise inst.error(f"@{inst.symbol} is already defined")
        else:
            names.add(inst.symbol)
            if len(inst.regions[0]) == 1 and not inst.body.insts and not inst.body.args:
                inst.regions = [[]]  # the generic form of a declaration


def _same(inst: Inst, what: str, values: Sequence[Value], wanted: Sequence[Type]) -> None:
    found = _types(values)
    if found != list(wanted):
        right, wrong = (", ".join(map(str, types)) for types in (wanted, found))
        raise inst.error(f"{what} of {inst.name} must be ({right}), not ({wrong})")


def _types(values: Sequence[Value]) -> list[Type]:
    return [value.type for value in values]


def _check_region(
    owner: Inst, region: Region, ending: str | None, passed: Sequence[Type], symbols: Mapping[str, Function]
) -> None:
    """`ending` is the op that leaves the region. An empty `scf.yield` is dropped, as the custom forms imply it."""
    branches = owner.name in ("func.func", "scf.execute_region")
    if len(region) > 1 and not branches:
        raise owner.error(f"a region of {owner.name} has one block")
    for block in region:
        last = block.insts[-1] if block.insts and block.insts[-1].name in TERMINATORS else None
        for inst in block.insts:
            if inst.regions or inst.name == "func.call":
                _check_inst(inst, symbols)
            elif inst.name in TERMINATORS and inst is not last:
                raise inst.error(f"{inst.name} must be the last op of its block")
        if last is None:
            if ending and (passed or branches or ending != "scf.yield"):
                raise owner.error(f"a block of {owner.name} must end with {ending}")
        elif branches and last.name.startswith("cf."):
            _check_branch(last, region)
        elif last.name != ending:
            raise last.error(f"{last.name} cannot end a region of {owner.name}")
        else:
            _same(last, "the operands", last.all("values"), passed)
            if owner.name in ("scf.for", "scf.if") and not passed:
                block.insts.pop()
    if len(region) > 1:
        _check_dominance(region)


def _check_inst(inst: Inst, symbols: Mapping[str, Function]) -> None:
    results, inits = _types(inst.results), _types(inst.all("inits"))
    endings: list[tuple[str | None, Sequence[Type]]] = [("scf.yield", results)] * len(inst.regions)
    if isinstance(inst, Function | Module):
        raise inst.error(f"{inst.name} cannot be inside a function")
    if inst.name == "func.call":
        callee = symbols.get(unqualified(inst.attrs.get("callee", "")))
        if callee is None:
            raise inst.error(f"there is no function @{inst.attrs.get('callee')}")
        _same(inst, "the operands", inst.operands, callee.signature.inputs)
        _same(inst, "the results", inst.results, callee.signature.outputs)
    elif inst.name == "scf.for":
        index = inst["lower"].type
        if not isinstance(index, Scalar) or index.is_float:
            raise inst.error(f"a loop counts in integers, not in {index}")
        _same(inst, "the operands", inst.operands, [index] * 3 + results)
        _same(inst, "the block arguments", inst.body.args, [index, *results])
    elif inst.name == "scf.while":
        _same(inst, "the arguments of the first region", inst.body.args, inits)
        _same(inst, "the arguments of the second region", inst.regions[1][0].args, results)
        endings = [("scf.condition", results), ("scf.yield", inits)]
    elif inst.name == "scf.if":
        _same(inst, "the operands", inst.operands, [I1])
        if results and not inst.regions[1]:
            raise inst.error("an scf.if with results needs an else region")
    elif inst.name != "scf.execute_region":
        endings = [(None, ())] * len(inst.regions)
    if inst.name.startswith(("scf.if", "scf.execute", "pto.section", "pto.vecscope")) and inst.body.args:
        raise inst.error(f"the region of {inst.name} takes no arguments")
    for region, (ending, passed) in zip(inst.regions, endings, strict=True):
        _check_region(inst, region, ending, passed, symbols)
    if inst.name == "scf.if" and inst.regions[1] and not inst.regions[1][0].insts:
        inst.regions = [inst.regions[0], []]


def _check_branch(inst: Inst, region: Region) -> None:
    if len(inst.targets) != (2 if inst.name == "cf.cond_br" else 1) or region[0] in inst.targets:
        raise inst.error(f"wrong targets for {inst.name}")
    for role, target in zip(("values", "else_values"), inst.targets, strict=False):
        _same(inst, f"the operands for ^{target.label}", inst.all(role), _types(target.args))


def _check_dominance(region: Region) -> None:
    """A value may be used only in blocks that cannot be reached without passing its own."""
    bit = {block: 1 << index for index, block in enumerate(region)}
    dominators = dict.fromkeys(region, -1) | {region[0]: 1}
    pending = [region[0]]
    while pending:
        block = pending.pop()
        for target in block.insts[-1].targets:
            narrowed = dominators[target] & (dominators[block] | bit[target])
            if narrowed != dominators[target]:
                dominators[target] = narrowed
                pending.append(target)
    home: dict[Value, Block] = {}
    for block in region:
        home |= dict.fromkeys([*block.args, *(value for inst in block.insts for value in inst.results)], block)
        for inst in block.walk():
            for value in inst.operands:
                if value in home and not dominators[block] & bit[home[value]]:
                    raise inst.error(f"{value} is not defined on every path to here")
