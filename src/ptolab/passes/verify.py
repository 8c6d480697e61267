"""Refuses what the target cannot do, or what the build level does not allow."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping

from ptolab.diagnostics import InputError, did_you_mean
from ptolab.ir import Attribute, Function, Inst, Module
from ptolab.ir import types as t
from ptolab.ir.control import CONTROL
from ptolab.ir.nodes import constant_of
from ptolab.ops import OPS, Op, OpView, broken_rule
from ptolab.ops.attributes import dropped_attributes
from ptolab.ops.descriptor_rules import type_faults
from ptolab.ops.functions import ENTRY_MARKS, core_of, declared_kind, is_micro_op, with_sections
from ptolab.ops.kinds import action_of
from ptolab.ops.sync import named_pipes
from ptolab.passes.calls import callee_of, callees_first
from ptolab.target import CoreKind, Pipe, Target

_FIFO_ACTIONS = ("open_fifo", "alloc_entry", "push", "pop", "free", "set_quant", "import_reserved_buffer")
_SYNC_ACTIONS = ("set_flag", "wait_flag", "barrier", "get_buf", "rls_buf", "set_event", "wait_event")
_NOT_IN_HELPERS = (*_SYNC_ACTIONS, "alloc_tile", "alloc_multi_tile", "fence", "syncall", "open_fifo", "section")
_PLACING = ("alloc_tile", "alloc_multi_tile", "reserve_buffer", "tassign")
_STRUCTS_STAY = "a struct lives on the stack of the block that declares it, and cannot be passed on or chosen between"


def verify(module: Module, target: Target, level: int, *, for_cpp: bool) -> None:
    """Raises InputError for the first fault. Faults of single ops come before those of the module as a whole."""
    _verify_ops(module, target)
    for inst in (module, *module.walk()):
        if inst.name == "builtin.module" and inst.attrs.get("pto.backend", "emitc") not in ("emitc", "vpto"):
            raise inst.error(f"pto.backend must be emitc or vpto, not {inst.attrs['pto.backend']}")
        if for_cpp and inst.name not in OPS and inst.name not in CONTROL:
            guess = did_you_mean(inst.name, OPS, cutoff=0.85)
            raise inst.error(f"{inst.name}: this is not an op that ptolab knows, so it has no C++ form{guess}")
    verify_level(module, level)
    _verify_functions(module, target, for_cpp)


def verify_level(module: Module, level: int) -> None:
    """The part of `verify` that is about addresses."""
    for inst in module.walk():
        if action_of(inst) in _PLACING:
            _refuse(inst, _level_faults(inst, level))


def verify_at_any_level(module: Module, target: Target) -> None:
    """Like `verify`, but it asks nothing about addresses, and passes over ops that are not in the table."""
    _verify_ops(module, target)
    for_cpp = target.backend != "vpto" and not any(map(is_micro_op, module.walk()))
    _verify_functions(module, target, for_cpp)


def _verify_functions(module: Module, target: Target, for_cpp: bool) -> None:
    for function, attrs in module.functions():
        _verify_function(function)
        _verify_cores(function, attrs, target)
        if for_cpp and not target.is_a5:
            _verify_ffts_base(function)
    if for_cpp:
        for inst in module.walk():
            if inst.attrs:
                _refuse(inst, _attribute_faults(inst))
        _verify_no_recursion(module)


def _refuse(inst: Inst, faults: Iterator[str]) -> None:
    for message in faults:
        raise inst.error(f"{inst.name}: {message}")


def _verify_ops(module: Module, target: Target) -> None:
    fifos = None
    for function, attrs in module.functions():
        kind = declared_kind(attrs)
        if kind is None and "pto.kernel_kind" in attrs:
            raise function.error(f"pto.kernel_kind must be cube or vector, not {attrs['pto.kernel_kind']}")
        _refuse(function, _type_faults(function.signature.inputs))
        for inst, section in with_sections(function):
            op = OPS.get(inst.name)
            if op is None:
                _refuse(inst, _control_faults(inst))
                continue
            _refuse(inst, _operand_faults(op, inst))
            if op.rules and (message := broken_rule(OpView(op, inst, target))):
                at = inst.source.text.find(message.piece, inst.offset)
                raise InputError(str(message), inst.source.locate(at)) if at > inst.offset else inst.error(str(message))
            if op.action in _FIFO_ACTIONS:
                from ptolab.passes.verify_fifos import FifoChecks

                fifos = fifos or FifoChecks(module, target)
                _refuse(inst, fifos.of_op(function, inst, section or kind))
    if fifos:
        fifos.verify_pairs()


def _type_faults(types: Iterable[t.Type]) -> Iterator[str]:
    for type in types:
        if isinstance(type, t.Tile):
            yield from type_faults(type)


def _operand_faults(op: Op, inst: Inst) -> Iterator[str]:
    """What the rules of every op take for granted."""
    operands = op.by_role
    for role, value in zip(inst.roles, inst.operands, strict=True):
        if not isinstance(value.type, operands[role].kinds):
            yield f"{role} {value} cannot be {value.type}"
    if inst.results and op.action != "alloc_tile":
        made = inst.results[0].type
        if isinstance(made, t.Tile):
            yield from type_faults(made)
        elif isinstance(made, t.Struct) and op.action != "declare_aggregate":
            yield _STRUCTS_STAY


def _attribute_faults(inst: Inst) -> Iterator[str]:
    for name in dropped_attributes(inst):
        guess = did_you_mean(name, OPS[inst.name].attrs)
        yield f"the attribute '{name}' has no form in C++, and would be dropped{guess}"


def _control_faults(inst: Inst) -> Iterator[str]:
    if inst.name == "scf.for" and isinstance(step := constant_of(inst["step"]), int) and step <= 0:
        yield f"the step must be above 0, not {int(step)}"
    for value in inst.operands:
        if isinstance(value.type, t.Struct) and value.maker:
            raise value.maker.error(f"{value} is handed to {inst.name}, but {_STRUCTS_STAY}")


def _level_faults(inst: Inst, level: int) -> Iterator[str]:
    """At level 3 the author places everything; below it, the planner does."""
    if action_of(inst) in ("alloc_tile", "alloc_multi_tile"):
        placed, spelled = "addr" in inst.roles, "`addr = ...`"
    elif action_of(inst) == "reserve_buffer":
        placed = "base" in inst.attrs and (level < 3 or not inst.attrs.get("auto"))
        spelled = "a base with auto = false"
    else:
        placed, spelled = True, "an address"
    if placed and level < 3:
        yield f"it has {spelled}, but at level {level} memory is planned for you; pass --pto-level=level3 to keep it"
    if not placed and level == 3:
        yield f"at level 3 it needs {spelled}; at --pto-level=level2 memory is planned for you"


def _verify_function(function: Function) -> None:
    signature = function.signature
    if signature.outputs and function.defined and any(mark in function.attrs for mark in ENTRY_MARKS):
        raise function.error(f"@{function.symbol} is a kernel's entry, so it cannot return a value")
    if any(isinstance(type, t.Struct) for type in (*signature.inputs, *signature.outputs)):
        raise function.error(f"@{function.symbol} takes or returns a struct, but {_STRUCTS_STAY}")
    names: set[str] = set()
    is_helper = "pto.tileop.helper" in function.attrs
    for inst in function.walk():
        op = OPS.get(inst.name)
        if op and is_helper and (op.action in _NOT_IN_HELPERS or _is_tile_work(inst)):
            raise inst.error(f"{inst.name}: a tileop helper only computes; tiles, tile ops and sync are its caller's")
        if op and op.action == "reserve_buffer":
            if inst.attrs["name"] in names:
                raise inst.error(f'{inst.name}: this function already reserves a buffer called "{inst.attrs["name"]}"')
            names.add(inst.attrs["name"])


def _is_tile_work(inst: Inst) -> bool:
    return bool(core_of(inst)) and not is_micro_op(inst)


def _verify_cores(function: Function, attrs: Mapping[str, Attribute], target: Target) -> None:
    """A core that is given an instruction for a pipe that it lacks raises an exception, or hangs."""
    declared = declared_kind(attrs)
    for inst, section in with_sections(function):
        op = OPS.get(inst.name)
        if (kind := section or declared) and op and (op.action in _SYNC_ACTIONS or core_of(inst) not in (None, kind)):
            _refuse(inst, _core_faults(inst, kind, target))


def _core_faults(inst: Inst, kind: CoreKind, target: Target) -> Iterator[str]:
    action = OPS[inst.name].action
    if action != "section" and (needed := core_of(inst)) not in (None, kind):
        yield f"this is work for a {needed} core, but it stands in {kind} code"
    if action in _SYNC_ACTIONS:
        for attr, pipe in named_pipes(inst).items():
            # ptoas's own fence names MTE3 on A5's cube core, so a barrier may too.
            if pipe is None or not (target.has_pipe(kind, pipe) or (action == "barrier" and pipe is Pipe.MTE3)):
                lacking = inst.attrs[attr] if pipe is None else pipe.spelling
                yield f"a {kind} core of {target.name.upper()} has no {lacking}"


def _verify_ffts_base(function: Function) -> None:
    events = [inst for inst in function.walk() if action_of(inst) in ("set_event", "wait_event")]
    if events and not any(action_of(inst) == "set_ffts" for inst in function.walk()):
        raise function.error(
            f"@{function.symbol} has {events[0].name} on line {events[0].location.line}, "
            "so on A2/A3 it must also give the FFTS base address with pto.set_ffts"
        )


def _verify_no_recursion(module: Module) -> None:
    symbols = module.symbols()
    done: set[Function] = set()
    for function in callees_first(module):
        for inst in function.walk():
            if inst.name == "func.call" and (callee := callee_of(inst, symbols)).defined and callee not in done:
                raise callee.error(f"@{callee.symbol} ends up calling itself, but an AI core cannot recurse")
        done.add(function)
