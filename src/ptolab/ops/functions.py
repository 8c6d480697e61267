"""What the ops in a function say about it as a whole: which cores it is for, and who synchronizes it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from functools import cache

from ptolab.ir import Attribute, Function, Inst, Module
from ptolab.ir import types as t
from ptolab.ir.attributes import unqualified
from ptolab.ops import OPS, Op
from ptolab.ops.sync import named_pipes
from ptolab.target import TARGETS, CoreKind, Pipe, Target
from ptolab.traits import Trait

ENTRY_MARKS = ("pto.entry", "pto.kernel", "pto.aicore", "hacc.entry")
INSERT_SYNC_MARK = "ptolab.insert_sync"  # on a module, it stands for the flag --enable-insert-sync
_VPTO_ENTRY_MARKS = ("pto.kernel", "pto.aicore")
_ARCH_NAMES = {"a2a3": "a3"}


def declared_target(module: Module) -> Target | None:
    """The target that the module, or a module inside it, names."""
    for attrs in (module.attrs, *(attrs for _, attrs in module.functions())):
        if arch := str(attrs.get("pto.target_arch", "")).lower():
            if _ARCH_NAMES.get(arch, arch) not in TARGETS:
                raise module.error(f"unknown pto.target_arch '{arch}': it is one of a2, a3, a2a3 and a5")
            return TARGETS[_ARCH_NAMES.get(arch, arch)]
        if names_a5_device(attrs):
            return TARGETS["a5"]
    return None


def with_backend(target: Target, module: Module) -> Target:
    """An entry that is marked for VPTO may be built either way, unless the module says `pto.backend = "vpto"`.

    "emitc" settles nothing, since ptoas writes it into any module that it prints.
    """
    if any(attrs.get("pto.backend") == "vpto" for _, attrs in module.functions()):
        return target._replace(backend="vpto")
    is_marked = any(mark in function.attrs for function, _ in module.functions() for mark in _VPTO_ENTRY_MARKS)
    return target._replace(backend="unknown") if is_marked else target


def names_a5_device(attrs: Mapping[str, Attribute]) -> bool:
    return str(attrs.get("pto.device-spec", "")).startswith(("Ascend950", "Ascend910_95"))


def declared_kind(attrs: Mapping[str, Attribute]) -> CoreKind | None:
    """The `pto.kernel_kind` among the attributes that `Module.functions` gives."""
    kind = attrs.get("pto.kernel_kind")
    return "cube" if kind == "cube" else "vector" if kind == "vector" else None


def callee_name(call: Inst) -> str:
    """The symbol that a `func.call` names, without the modules around it."""
    return unqualified(call.attrs["callee"])


def is_micro_op(inst: Inst) -> bool:
    return inst.name in OPS and OPS[inst.name].is_micro


def is_working(inst: Inst) -> bool:
    """Whether an op touches memory or synchronizes."""
    op = OPS.get(inst.name)
    return op is not None and (op.pipe is not None or Trait.SYNCHRONIZES in op.traits)


def is_section(inst: Inst) -> bool:
    return inst.name in ("pto.section.cube", "pto.section.vector")


def core_of(inst: Inst) -> CoreKind | None:
    """The kind of core that can do this instruction's work; None if either can."""
    op = OPS.get(inst.name)
    if op is None:
        return None
    if kind := _core_of_op(op):
        return kind
    if (op.pipe is not None or op.action == "pop") and not op.is_micro:
        for value in inst.operands:
            if isinstance(value.type, t.Tile):  # a move between cores belongs to the core of its source
                return "vector" if value.type.space == "vec" else "cube"
    return None


@cache
def _core_of_op(op: Op) -> CoreKind | None:
    if op.is_micro:
        return "cube" if Trait.ON_CUBE in op.traits else "vector" if Trait.ON_VECTOR in op.traits else None
    if op.action in ("section", "open_fifo") and op.compute:
        return "cube" if op.compute == "cube" else "vector"
    if op.name.endswith(("_aiv", "_aic")):
        return "cube" if op.name.endswith("_aiv") else "vector"
    return None


def kinds_used(function: Function) -> set[CoreKind]:
    """The kinds of core for which the function's own ops, calls aside, have work."""
    return {kind for inst in function.walk() if (kind := core_of(inst))}


def ptoas_fence_names_fix(function: Function, attrs: Mapping[str, Attribute]) -> bool:
    """Whether ptoas 0.80 drains MTE2, MTE3 and FIX for a fence here, and not `PIPE_ALL` as vector code needs.

    It picks one form for the whole function. With no declared kind it finds vector code only where there is no section
    and the ops, not counting `comm.*`, are all for a vector core.
    """
    if kind := declared_kind(attrs):
        return kind == "cube"
    insts = [inst for inst in function.walk() if not inst.name.startswith("pto.comm.")]
    if any(map(is_section, insts)):
        return True
    return only_kind(insts) != "vector"


# The op that ptoas wrongly takes to run on a pipe, with the buffers of its tiles.
_MISPLACED_BY_PTOAS = {Pipe.V: ("pto.texpands", ["mat"]), Pipe.FIX: ("pto.textract", ["vec", "mat"])}


def ptoas_names_missing_pipe(function: Function, inst: Inst, kind: CoreKind, pipe: Pipe) -> bool:
    """Whether a sync op names a pipe that its core lacks, as ptoas's own output does, which runs on devices."""
    if kind == "cube" and pipe is Pipe.MTE3:
        return inst.name == "pto.barrier"
    if pipe not in _MISPLACED_BY_PTOAS:
        return False
    name, spaces = _MISPLACED_BY_PTOAS[pipe]
    return any(
        other.name == name and [v.type.space for v in other.operands if isinstance(v.type, t.Tile)] == spaces
        for other in function.walk()
    )


def core_of_pipes(inst: Inst) -> CoreKind | None:
    """The only kind of core that has the pipes of this flag or event, if they tell."""
    op = OPS.get(inst.name)
    if op is None or op.action not in ("set_flag", "wait_flag", "set_event", "wait_event"):
        return None
    pipes = set(named_pipes(inst).values())
    return "vector" if Pipe.V in pipes else "cube" if pipes & {Pipe.M, Pipe.MTE1, Pipe.FIX} else None


def kinds_needed(insts: Iterable[Inst]) -> set[CoreKind]:
    """Like `kinds_used`, but a flag or an event counts too, if its pipes tell."""
    return {kind for inst in insts if (kind := core_of(inst) or core_of_pipes(inst))}


def only_kind(insts: Iterable[Inst]) -> CoreKind | None:
    kinds = kinds_needed(insts)
    return kinds.pop() if len(kinds) == 1 else None


def code_kinds(module: Module) -> dict[Function, CoreKind | None]:
    """The one kind of core that each function is for: as declared, as its own ops need, or as all its callers are."""
    symbols = module.symbols()
    kinds: dict[Function, CoreKind | None] = {}
    # The callers of each function whose ops do not tell.
    silent: dict[Function, list[tuple[Function, CoreKind | None]]] = {}
    for function, attrs in module.functions():
        used = kinds_needed(function.walk())
        kinds[function] = declared_kind(attrs) or (next(iter(used)) if len(used) == 1 else None)
        if not used and kinds[function] is None:
            silent[function] = []
    for function in kinds:
        for inst, section in with_sections(function):
            if inst.name == "func.call" and (callee := symbols[callee_name(inst)]) in silent:
                silent[callee].append((function, section))
    while True:
        callers = {callee: {section or kinds[caller] for caller, section in calls} for callee, calls in silent.items()}
        settled = [callee for callee, found in callers.items() if len(found) == 1 and None not in found]
        if not settled:
            return kinds
        for callee in settled:
            (kinds[callee],) = callers[callee]
            del silent[callee]


def with_sections(owner: Inst, section: CoreKind | None = None) -> Iterator[tuple[Inst, CoreKind | None]]:
    """Like `Inst.walk`, with the kind of the innermost `pto.section` around each instruction."""
    for region in owner.regions:
        for block in region:
            for inst in block.insts:
                yield inst, section
                if inst.regions:
                    yield from with_sections(inst, core_of(inst) or section)


def wants_sync(module: Module, insert_sync: bool) -> bool:
    """Whether sync is inserted, because the caller or the module asks for it."""
    return insert_sync or module.attrs.get(INSERT_SYNC_MARK, False) is not False


def is_helper(function: Function) -> bool:
    """ptoas takes a call of such a function for one op, on the tiles that it is given."""
    return "pto.tileop.helper" in function.attrs or "pto.ptodsl.subkernel_helper" in function.attrs


def syncs_itself(function: Function) -> bool:
    """ptoas inserts no sync into a function that sets or waits for a flag with a static id."""
    flags = (
        inst for inst in function.walk() if inst.name in OPS and OPS[inst.name].action in ("set_flag", "wait_flag")
    )
    return any(not inst.operands for inst in flags)
