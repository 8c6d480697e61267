"""Rewrites a verified module so that later steps see one way to say each thing."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from itertools import groupby

from ptolab.ir import Block, Function, Inst, Module, Value
from ptolab.ir.control import CONTROL
from ptolab.ops import OPS
from ptolab.ops.enums import ENUMS
from ptolab.ops.functions import declared_kind, is_micro_op, is_section, kinds_needed, only_kind, with_sections
from ptolab.ops.kinds import action_of, is_plain_move, make_section
from ptolab.ops.respelling import respell
from ptolab.passes.calls import callee_of
from ptolab.target import CoreKind, Target


def normalize(module: Module, target: Target) -> None:
    for function, attrs in module.functions():
        for block in function.walk_blocks():
            block.insts = [new for inst in block.insts for new in _rewritten(inst, target)]
            _bind_scales_first(block)
        if function.defined and declared_kind(attrs) is None:
            _divide_into_sections(function)
    _declare_kinds(module, module.symbols())


def _rewritten(inst: Inst, target: Target) -> Iterator[Inst]:
    if not (is_plain_move(inst) and inst.operands == [inst["src"], inst["src"]]):  # a move onto itself is dropped
        yield from respell(inst, target)


def _bind_scales_first(block: Block) -> None:
    """A scale tile gets its address from `tget_scale_addr`, which producers write after the move that fills it."""
    if not any(action_of(inst) == "tget_scale_addr" for inst in block.insts):
        return
    last_use: dict[Value, Inst] = {}
    made_at = {value: index for index, inst in enumerate(block.insts) for value in inst.results}
    position = {inst: float(index) for index, inst in enumerate(block.insts)}
    for inst in block.insts:
        move = last_use.get(inst["dst"]) if action_of(inst) == "tget_scale_addr" else None
        if move and is_plain_move(move) and made_at.get(inst["src"], -1) < position[move]:
            position[inst] = position[move] - 0.5
        last_use |= dict.fromkeys(inst.operands, inst)
    block.insts.sort(key=position.__getitem__)


def _declare_kinds(module: Module, symbols: Mapping[str, Function]) -> None:
    """Marks each function whose ops are all for one kind of core; or, if that is so for them all, their module."""
    if declared_kind(module.attrs):
        return
    needs = {inst: _need(inst, symbols) for inst in module.body.insts if isinstance(inst, Function) and inst.defined}
    unmarked = {function: kind for function, kind in needs.items() if kind and not declared_kind(function.attrs)}
    inner_modules = [inst for inst in module.body.insts if isinstance(inst, Module)]
    shared = len({declared_kind(function.attrs) or kind for function, kind in needs.items()}) == 1
    for function, kind in unmarked.items():
        (module if shared and not inner_modules else function).attrs["pto.kernel_kind"] = ENUMS["kernel_kind"](kind)
    for inner in inner_modules:
        _declare_kinds(inner, symbols)


def _need(function: Function, symbols: Mapping[str, Function]) -> CoreKind | None:
    insts = list(function.walk())
    if [inst.name for inst in insts] == ["func.call", "func.return"]:  # a wrapper is what its callee is
        insts = list(callee_of(insts[0], symbols).walk())
    unknown = any(is_section(inst) or _is_below_tiles(inst) for inst in insts)
    return None if unknown else only_kind(insts)


def _is_below_tiles(inst: Inst) -> bool:
    """A micro-op, or an op that the table lacks. A function with one is left as its author divided it."""
    return is_micro_op(inst) or (inst.name not in OPS and inst.name not in CONTROL)


def _divide_into_sections(function: Function) -> None:
    """In an unmarked function with work for both kinds of core, each top-level op goes to the core that can do it."""
    insts = list(with_sections(function))
    if any(_is_below_tiles(inst) for inst, _ in insts):
        return
    kinds = kinds_needed(inst for inst, _ in insts)
    has_sections = any(is_section(inst) for inst, _ in insts)
    if not kinds:
        for inst, _ in insts:
            if action_of(inst) in ("set_flag", "wait_flag") and not inst.operands:
                raise _unmarked(function, inst, "names only pipes that both kinds of core have")
    if len(kinds) < 2 and not has_sections:
        return
    for block in function.regions[0]:
        groups = [(kind, list(group)) for kind, group in groupby(block.insts, lambda i: _top_level_kind(function, i))]
        block.insts = [new for kind, group in groups for new in ([make_section(kind, group)] if kind else group)]
    _check_scopes(function)


def _top_level_kind(function: Function, inst: Inst) -> CoreKind | None:
    if is_section(inst):
        return None
    inside = [(inst, None), *with_sections(inst)]
    loose = kinds_needed(inner for inner, section in inside if not (section or is_section(inner)))
    if len(loose) > 1:
        raise _unmarked(function, inst, "holds work for both kinds of core")
    if loose and any(is_section(inner) for inner, _ in inside):
        raise _unmarked(function, inst, "holds both a section and tile ops outside any section")
    return next(iter(loose), None)


def _unmarked(function: Function, inst: Inst, problem: str) -> Exception:
    return function.error(
        f"@{function.symbol} has no pto.kernel_kind, and its {inst.name} on line {inst.location.line} {problem}; "
        "mark the function, or put the ops in pto.section.cube and pto.section.vector"
    )


def _check_scopes(function: Function) -> None:
    """A value that one core makes is not there on the other."""
    homes: dict[Value, Inst] = {}
    for top in (inst for block in function.regions[0] for inst in block.insts):
        for inst in (top, *top.walk()):
            for value in inst.operands:
                if homes.get(value, top) is not top:
                    raise _unmarked(function, inst, f"uses {value}, which only one kind of core makes")
            if is_section(top):
                homes |= dict.fromkeys(inst.results, top)
