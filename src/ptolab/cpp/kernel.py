"""From a C++ file to a module of the IR: finds the entries, and lifts each for the kinds of core that it runs on."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import NamedTuple

from ptolab.cpp.builder import CannotLift, CppValue, lifted_type
from ptolab.cpp.clang import ENTRY_SECTION, ENTRY_SYMBOL, ClangJob, compile_to_llvm
from ptolab.cpp.debug_info import DebugInfo, InlinedSource, SourcePosition
from ptolab.cpp.function import FunctionLifter
from ptolab.cpp.llvm import LlvmFunction, LlvmModule
from ptolab.cpp.sources import KernelSources
from ptolab.cpp.task_entry import KERNEL_ENTRY, ORCHESTRATION_ENTRY, TASK_ENTRY, TaskSignature
from ptolab.diagnostics import InputError
from ptolab.ir import Attribute, Block, Function, Inst, Module, Value
from ptolab.ir import types as t
from ptolab.limits import Limits
from ptolab.ops.enums import ENUMS
from ptolab.ops.functions import core_of, core_of_pipes
from ptolab.ops.kinds import action_of
from ptolab.ops.lifted import DESCRIPTOR_FIELDS
from ptolab.target import CoreKind, Target

_KINDS: Mapping[str, tuple[CoreKind, ...]] = {"vector": ("vector",), "cube": ("cube",), "mix": ("cube", "vector")}
_USES_DEVICE = re.compile(r"@(__ptolab_|set_flag|pipe_barrier)")

_Choice = Callable[[Mapping[CoreKind, Block]], Sequence[CoreKind]]  # of the kinds of core that a launch takes


class _Build(NamedTuple):
    """An entry, as clang built it for one kind of core."""

    function: LlvmFunction
    debug: DebugInfo


class CppKernels:
    """The kernels of one file, for one target."""

    def __init__(self, sources: KernelSources, target: Target, defines: Mapping[str, object], limits: Limits) -> None:
        self.sources = sources
        self.target = target
        self.defines = defines
        self.limits = limits
        self.name = sources.files[sources.main].name
        self._builds: dict[tuple[str, CoreKind], _Build] = {}

    def _compile(self, entry: str | None, kinds: Sequence[CoreKind], epilogue: str = "") -> dict[CoreKind, LlvmModule]:
        """A source that never asks for its kind of core is compiled only once."""
        asks = re.search(r"__DAV_\w*(CUBE|VEC)", f"{self.sources.text}{self.defines}")
        jobs = [ClangJob(self.sources, self.target, kind, self.defines, entry, self.limits, epilogue) for kind in kinds]
        if len(jobs) == 1 or (self.sources.is_complete and not asks):
            return dict.fromkeys(kinds, LlvmModule(compile_to_llvm(jobs[-1])))
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor() as pool:
            return dict(zip(kinds, map(LlvmModule, pool.map(compile_to_llvm, jobs)), strict=True))

    @cached_property
    def _is_task(self) -> bool:
        return bool(re.search(rf"\b{KERNEL_ENTRY}\s*\([^,()]*\*[^,()]*\)\s*\{{", self.sources.text))

    @cached_property
    def entries(self) -> list[str]:
        """The `__global__` functions and the instances that are launched, or else the outermost that use the device."""
        if self._is_task:
            return [KERNEL_ENTRY]
        names = []
        for kind, module in self._compile(None, _KINDS["mix"]).items():
            debug = DebugInfo(module, self.sources.files)
            functions = [function for function in module.functions.values() if debug.definition(function)]
            marked = [function for function in functions if f'section "{ENTRY_SECTION}"' in function.head]
            using = (function for function in functions if _USES_DEVICE.search(function.text))
            for function in marked or [function for function in using if not debug.is_inlined(function)]:
                self._builds[debug.name(function), kind] = _Build(function, debug)
                names.append(debug.name(function))
        return list(dict.fromkeys(names))

    def _build(self, entry: str, kinds: Sequence[CoreKind], epilogue: str = "") -> Iterator[tuple[CoreKind, _Build]]:
        for kind, module in self._compile(entry, kinds, epilogue).items():
            pointer = module.variable(f"@{ENTRY_SYMBOL}")
            function = pointer and pointer.initializer and module.functions.get(str(pointer.initializer.value))
            if not function:
                raise InputError(f"{self.name} does not define a function {entry}")
            yield kind, _Build(function, DebugInfo(module, self.sources.files))

    def module(self, entries: Sequence[str], cores: str | None, is_paired: bool) -> Module:
        """A function for each entry. Of a pair, one is for the cube core and one for the vector cores."""
        functions = []
        for entry in entries:
            if re.search(r"[\n\r;{}#]", entry) or not entry.strip():
                raise InputError(f"{entry!r} is not the name of a function; write it as `f` or `f<float, 64>`")
            kinds = _KINDS["mix" if is_paired else cores or "mix"]
            choose = partial(_kinds_needed, is_paired=is_paired) if is_paired or cores is None else list
            if entry == KERNEL_ENTRY and self._is_task:
                functions.append(self._task(entry, kinds, choose, TaskSignature.read(self.sources.text)))
                continue
            if missing := [kind for kind in kinds if (entry, kind) not in self._builds]:
                self._builds |= {(entry, kind): build for kind, build in self._build(entry, missing)}
            functions.append(self._function(entry, {kind: self._builds[entry, kind] for kind in kinds}, choose))
        return self._module(functions)

    def task_module(self, name: str, kind: CoreKind, signature: TaskSignature) -> Module:
        """`kernel_entry`, as the function `name` with the parameters of a task."""
        return self._module([self._task(name, [kind], list, signature)])

    def orchestration_module(self, entry: str) -> Module:
        """The function `entry` of an orchestration, with no parameters: it asks the runtime for its arguments."""
        if not entry.isidentifier():
            raise InputError(f"{self.name}: {entry!r} is not the name of a function")
        wrapper = f"void {ORCHESTRATION_ENTRY}() {{ {entry}(ChipTaskArgs()); }}"
        return self._module([self._function(entry, dict(self._build(ORCHESTRATION_ENTRY, ["vector"], wrapper)), list)])

    def _module(self, functions: Sequence[Function]) -> Module:
        return Module.around(functions, {"pto.target_arch": self.target.name})

    @cached_property
    def _top(self) -> SourcePosition:
        return SourcePosition(InlinedSource(self.sources.files[self.sources.main], None), 0)

    def _task(self, name: str, kinds: Sequence[CoreKind], choose: _Choice, signature: TaskSignature) -> Function:
        """Of the descriptors' fields, only those that the kernel reads stay as parameters."""
        function = self._function(name, dict(self._build(TASK_ENTRY, kinds, signature.entry_text())), choose)
        names, parameters = signature.names(self.sources.text), function.body.args
        used = {value for inst in function.walk() for value in inst.operands}
        fields = {v: field for v, field in zip(parameters[len(names) :], signature.fields(), strict=True) if v in used}
        parameters[len(names) :] = fields
        for value, text in zip(parameters, [*names, *(f"{names[f.tensor]}.{f}" for f in fields.values())], strict=True):
            value.name = text
        function.attrs["function_type"] = t.Signature(tuple(value.type for value in parameters), ())
        function.attrs[DESCRIPTOR_FIELDS] = [list(field) for field in fields.values()]
        return function

    def _function(self, entry: str, builds: Mapping[CoreKind, _Build], choose: _Choice) -> Function:
        first, debug = next(iter(builds.values()))
        start = debug.definition(first) or self._top
        parameters = _parameters(first, start)
        bodies, elements = dict[CoreKind, Block](), dict[str, t.Scalar]()
        for kind, build in builds.items():
            if bodies and build.function is first:
                bodies[kind] = next(iter(bodies.values())).copy()
                continue
            if [term.type for term in build.function.parameters] != [term.type for term in first.parameters]:
                raise InputError(f"{entry} has other parameters on a cube core than on a vector core", start.location)
            lifter = FunctionLifter(build.function, build.debug, start, self.target)
            try:
                bodies[kind] = Block((), lifter.body(parameters))
            except RecursionError:
                raise InputError(f"the loops and branches of {entry} nest too deeply", start.location) from None
            elements = lifter.memory.elements | elements
        for term, value in zip(first.parameters, parameters, strict=True):
            if isinstance(value.type, t.Pointer):
                value.type = t.Pointer(elements.get(term.value, t.Scalar("ui8")))
        if len(bodies) > 1:
            for kind, body in bodies.items():
                _drop_foreign_work(body, kind)
        return _assembled(entry, parameters, {kind: bodies[kind] for kind in choose(bodies)}, start)


def _parameters(function: LlvmFunction, start: SourcePosition) -> list[Value]:
    values: list[Value] = []
    for position, term in enumerate(function.parameters):
        name = term.value[1:].strip('"')
        try:
            if ".coerce" in name:
                raise CannotLift(name)
            values.append(CppValue(f"arg{position}" if name.isdigit() else name, lifted_type(term.type)))
        except CannotLift:
            message = f"{name.partition('.')[0]} is neither a number nor a pointer, so a launch cannot give it"
            raise InputError(message, start.location) from None
    return values


def _drop_foreign_work(block: Block, kind: CoreKind) -> None:
    """In a mixed build, code with no `__DAV_` guard runs on both kinds of core, and each keeps its own part."""
    block.insts = [
        inst
        for inst in block.insts
        if core_of_pipes(inst) in (None, kind) and (inst.results or core_of(inst) in (None, kind))
    ]
    for inst in block.insts:
        for inner in inst.blocks:
            _drop_foreign_work(inner, kind)


def _kinds_needed(bodies: Mapping[CoreKind, Block], is_paired: bool) -> Sequence[CoreKind]:
    """The kinds with work or events of their own. A kernel that takes the number of lanes for granted needs both."""
    working = [kind for kind, body in bodies.items() if any(core_of(inst) == kind for inst in body.walk())]
    if is_paired:
        return working[:1] or ["vector"]
    names = {inst.name for inst in bodies["vector"].walk()}
    in_cluster = any(
        inst.name in ("pto.set_intra_block", "pto.wait_intra_block")
        or inst.attrs.get("ffts_mode", 0)
        or inst.attrs.get("core_type") == "mix"
        for body in bodies.values()
        for inst in body.walk()
    )
    counts_lanes = working != ["cube"] and "pto.get_subblock_idx" in names and "pto.get_subblock_num" not in names
    if in_cluster or counts_lanes or "open_fifo" in map(action_of, bodies["cube"].walk()):
        return _KINDS["mix"]
    return working or ["vector"]


def _assembled(
    name: str, parameters: Sequence[Value], bodies: Mapping[CoreKind, Block], start: SourcePosition
) -> Function:
    attrs: dict[str, Attribute] = {
        "sym_name": name,
        "function_type": t.Signature(tuple(p.type for p in parameters), ()),
    }
    function = Function("func.func", [], (), attrs, *start)
    if len(bodies) == 1:
        ((kind, body),) = bodies.items()
        attrs["pto.kernel_kind"], insts = ENUMS["kernel_kind"](kind), body.insts
    else:
        insts = [Inst.build(f"pto.section.{kind}", at=function) for kind in bodies]
        for section, body in zip(insts, bodies.values(), strict=True):
            section.regions = [[body]]
    function.regions = [[Block(parameters, [*insts, Inst.build("func.return", at=function)])]]
    return function
