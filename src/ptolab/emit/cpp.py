"""Writes a module as C++ for pto-isa: one function for each function, and mostly one statement for each op."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from functools import cached_property
from typing import TYPE_CHECKING

from ptolab.emit import scalars, spelling, sync, tiles, urma, views
from ptolab.emit.control import Flow, mismatch, passed
from ptolab.emit.writer import CppWriter, unsupported
from ptolab.ir import Function, Inst, Module, Value
from ptolab.ir import types as t
from ptolab.ops import OPS, OpView
from ptolab.ops.functions import ENTRY_MARKS, callee_name, code_kinds, core_of, declared_kind
from ptolab.ops.kinds import action_of
from ptolab.target import CoreKind, Target

if TYPE_CHECKING:
    from ptolab.emit.fifos import Fifos
    from ptolab.ops.rings import Ring

_PRELUDE = '#include <cstdint>\n#include "pto/pto-inst.hpp"\nusing namespace pto;\n'
# TRANDOM takes its key and counter as arrays. The helper has the name that ptoas gives its own.
_RANDOM_HELPER = """\
template <uint16_t Rounds, typename Dst>
static AICORE inline void PTOAS__TRANDOM(Dst& dst, uint32_t k0, uint32_t k1, uint32_t c0, uint32_t c1,
                                         uint32_t c2, uint32_t c3) {
  TRandomKey key = {k0, k1};
  TRandomCounter counter = {c0, c1, c2, c3};
  TRANDOM<Rounds>(dst, key, counter);
}
"""
_GUARDS = {"cube": "__DAV_CUBE__", "vector": "__DAV_VEC__"}
_BUILTIN = "__builtin_cce_"
_FIFO_ACTIONS = ("reserve_buffer", "import_reserved_buffer", "declare_global", "open_fifo", "set_quant")
_FIFO_TRANSFERS = ("alloc_entry", "push", "pop", "free")

# The actions whose C++ is more than their op's template.
_HANDLERS: Mapping[str, Callable[[CppWriter, OpView], None]] = {
    "constant": scalars.constant,
    "scalar": scalars.arithmetic,
    "declare_aggregate": scalars.declare,
    **dict.fromkeys(("array_get", "array_set", "struct_get", "struct_set"), scalars.element),
    "partition_view": views.partition,
    **dict.fromkeys(("tload", "tstore"), views.transfer),
    "view_property": views.property_of,
    "collective": views.collective,
    "alloc_tile": tiles.allocate,
    "alloc_multi_tile": lambda w, use: None,  # each slot is declared where it is taken
    "multi_tile_get": tiles.slot,
    "declare_tile": tiles.declare_result,
    "tassign": tiles.assign,
    "copy_tile_descriptor": tiles.copy_descriptor,
    "subview": tiles.subview,
    "retype": tiles.retype,
    "set_validshape": tiles.set_valid,
    **dict.fromkeys(("get_validshape", "valid_extent"), tiles.get_valid),
    "move": tiles.move,
    "matmul": tiles.matmul,
    "urma_session": urma.session,
    "urma_transfer": urma.transfer,
    **dict.fromkeys(("set_flag", "wait_flag"), sync.flag),
    **dict.fromkeys(("get_buf", "rls_buf"), sync.buffer_id),
    "syncall": sync.syncall,
    "dsb": sync.dsb,
    "flush_cache": sync.flush_cache,
}


def to_cpp(module: Module, target: Target, *, builtin_intrinsics: bool = False) -> str:
    """The module must be verified, normalized and planned."""
    unit = _Unit(module, target, _BUILTIN if builtin_intrinsics else "")
    parts, written = [_PRELUDE], set()
    for function, _ in module.functions():
        if function.defined and unit.symbols[function.symbol] is not function:
            raise function.error(f"@{function.symbol} is defined in two modules, which one C++ file cannot hold")
        if unit.symbols[function.symbol] is function:
            calls = (unit.symbols[callee_name(inst)] for inst in function.walk() if inst.name == "func.call")
            ahead = [callee for callee in dict.fromkeys(calls) if callee not in written]
            parts += [_FunctionWriter(unit, callee).prototype() for callee in ahead]
            if function.defined:
                parts.append(_FunctionWriter(unit, function).definition())
            elif function not in written:
                parts.append(_FunctionWriter(unit, function).prototype())
            written.update([function, *ahead])
    if any("PTOAS__TRANDOM" in part for part in parts):
        parts.insert(1, _RANDOM_HELPER)
    return "\n".join(parts)


class _Unit:
    """What the functions of a module share."""

    def __init__(self, module: Module, target: Target, intrinsic_prefix: str) -> None:
        self.module = module
        self.target = target
        self.intrinsic_prefix = intrinsic_prefix
        self.symbols = module.symbols()
        self.names = [spelling.symbol(name) for name in self.symbols]

    @cached_property
    def kinds(self) -> Mapping[Function, CoreKind | None]:
        return code_kinds(self.module)

    @cached_property
    def rings(self) -> Mapping[Inst, Ring]:
        from ptolab.ops.rings import find_rings

        return find_rings(self.module, self.target)


class _FunctionWriter:
    def __init__(self, unit: _Unit, function: Function) -> None:
        self.unit = unit
        self.function = function
        self.w = w = CppWriter(unit.target, scalars.known_integers(function), unit.names)
        self.flow = flow = Flow(w, self.statement)
        self.section: CoreKind | None = None
        w.moving = tiles.moving_tiles(function)
        suited = views.suited_layouts(function)
        self.structures: Mapping[str, Callable[[Inst], None]] = {
            "scf.for": flow.for_loop,
            "scf.if": flow.if_else,
            "scf.while": flow.while_loop,
            "scf.execute_region": flow.execute_region,
            "func.call": self._call,
        }
        self.handlers: Mapping[str, Callable[[CppWriter, OpView], None]] = {
            **_HANDLERS,
            "make_tensor_view": lambda w, use: views.make(w, use, suited),
            "barrier": lambda w, use: sync.barrier(w, use, function),
            "fence": lambda w, use: sync.fence(w, use, self.section or unit.kinds[function]),
            **dict.fromkeys(("set_event", "wait_event"), lambda w, use: sync.event(w, use, unit.intrinsic_prefix)),
            **dict.fromkeys((*_FIFO_ACTIONS, *_FIFO_TRANSFERS), lambda w, use: self._fifos.write(use)),
            "section": lambda w, use: self._section(use),
        }

    @cached_property
    def _fifos(self) -> Fifos:
        from ptolab.emit.fifos import Fifos

        return Fifos(self.w, self.unit.module, self.function, self.unit.rings)

    # The function as a whole

    def prototype(self) -> str:
        types = (self.w.unaliased(self._boundary_type(type)) for type in self.function.signature.inputs)
        return f"{self._heading(', '.join(types))};\n"

    def definition(self) -> str:
        w, function = self.w, self.function
        parameters = []
        for value in function.body.args:
            type = self._boundary_type(value.type)
            parameters.append(f"{w.unaliased(type)} {w.bind(value, type)}")
            if isinstance(value.type, t.View):
                views.receive(w, value, value.type.layout or "nd")
        heading = self._heading(", ".join(parameters))
        kind = declared_kind(function.attrs)  # as in ptoas, a kind that only the module names adds no guard
        with self._only_on(kind, function) if kind else nullcontext():
            self.flow.region(function.regions[0], self._return)
        if kind and function.signature.outputs:
            w.line("return {};")
        return f"{heading} {{\n{w.text()}}}\n"

    def _heading(self, parameters: str) -> str:
        function, outputs = self.function, self.function.signature.outputs
        if len(outputs) > 1:
            raise unsupported(function, "a function with several results")
        if function.defined and any(mark in function.attrs for mark in ENTRY_MARKS):
            linkage = 'extern "C" __global__ '
        elif function.defined and function.attrs.get("sym_visibility") == "private":
            linkage = "static "
        elif not function.defined or function.attrs.get("pto.visibility") == "external":
            linkage = 'extern "C" '
        else:
            linkage = ""
        result = self.w.unaliased(self._boundary_type(outputs[0])) if outputs else "void"
        return f"{linkage}AICORE {result} {spelling.symbol(function.symbol)}({parameters})"

    def _boundary_type(self, type: t.Type) -> str:
        try:
            if isinstance(type, t.View):
                return views.general_type(self.w, type, type.layout or "nd")
            return self.w.spell(type)
        except spelling.NoSpellingError as error:
            raise self.function.error(str(error)) from None

    def _across_boundary(self, inst: Inst, value: Value) -> str:
        (found, text), wanted = passed(self.w, value), self._boundary_type(value.type)
        if found != wanted:
            raise mismatch(self.w, inst, value, found, wanted)
        return text

    def _call(self, inst: Inst) -> None:
        w = self.w
        arguments = ", ".join(self._across_boundary(inst, value) for value in inst.operands)
        call = f"{spelling.symbol(callee_name(inst))}({arguments})"
        if not inst.results:
            w.line(f"{call};")
            return
        type = self._boundary_type(inst.result.type)
        w.line(f"{type} {w.bind(inst.result, type)} = {call};")
        if isinstance(inst.result.type, t.View):
            views.receive(w, inst.result, inst.result.type.layout or "nd")

    @cached_property
    def _stores_scalars(self) -> bool:
        """As in ptoas and in a run, a store to a local buffer counts too."""
        return "store" in map(action_of, self.function.walk())

    def _return(self, inst: Inst) -> None:
        if self._stores_scalars:
            sync.write_back(self.w)
        if inst.operands:
            self.w.line(f"return {self._across_boundary(inst, inst.operands[0])};")
        elif len(self.function.regions[0]) > 1:
            self.w.line("return;")

    @contextmanager
    def _only_on(self, kind: CoreKind, scope: Inst) -> Iterator[None]:
        w = self.w
        w.directive(f"#if defined({_GUARDS[kind]})")
        one_lane = False
        if kind == "vector":
            w.line("set_mask_norm();", "set_vector_mask(-1, -1);")
            one_lane = w.target.is_a5 and _is_for_one_lane(scope)
        with w.scope("if (get_subblockid() == 0) {") if one_lane else nullcontext():
            yield
        w.directive(f"#endif  // {_GUARDS[kind]}")

    # Its ops

    def statement(self, inst: Inst) -> None:
        op = OPS.get(inst.name)
        try:
            if op is None:
                self.structures[inst.name](inst)
            elif op.compute == "select" and isinstance(inst.result.type, t.Tile | t.View):
                self.flow.select(inst)
            else:
                self.handlers.get(op.action, CppWriter.call)(self.w, OpView(op, inst, self.unit.target))
        except spelling.NoSpellingError as error:
            raise inst.error(f"{inst.name}: {error}") from None

    def _section(self, use: OpView) -> None:
        kind = core_of(use.inst)
        assert kind
        outer, self.section = self.section, kind
        with self._only_on(kind, use.inst):
            self.flow.block(use.inst.body, self._return)
        self.section = outer


def _is_for_one_lane(scope: Inst) -> bool:
    """On A5 an unsplit fifo reaches only the first vector core. Code that never asks which it is runs there alone."""
    ops = [(OPS[inst.name], inst) for inst in scope.walk() if inst.name in OPS]
    if any(op.action == "launch_value" and op.compute.startswith("subblock") for op, _ in ops):
        return False
    return any(op.action in _FIFO_TRANSFERS and not op.attr(inst, "split") for op, inst in ops)
