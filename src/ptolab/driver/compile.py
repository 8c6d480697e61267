"""The compiler's steps, in order. Nothing here imports NumPy, and a step is imported only if it runs."""

from __future__ import annotations

from typing import NamedTuple

from ptolab import ir, ops
from ptolab.diagnostics import InputError, Source
from ptolab.ops.functions import (
    INSERT_SYNC_MARK,
    core_of,
    declared_target,
    is_micro_op,
    is_section,
    names_a5_device,
    wants_sync,
    with_backend,
)
from ptolab.ops.respelling import open_computed_sizes
from ptolab.ops.scalar import is_thread_conversion
from ptolab.passes.normalize import normalize
from ptolab.passes.scratch import add_idle_scratch, add_scratch
from ptolab.passes.verify import verify
from ptolab.target import TARGETS, Target

LEVELS = (1, 2, 3)
OUTPUTS = ("cpp", "ir", "vpto")


class CompileSettings(NamedTuple):
    """The keywords of `compile_module`."""

    level: int
    insert_sync: bool
    emit: str
    builtin_intrinsics: bool


def compile_module(
    module: ir.Module,
    target: Target,
    *,
    level: int = 2,
    insert_sync: bool = False,
    emit: str = "cpp",
    builtin_intrinsics: bool = False,
) -> str:
    """The text of a module, compiled. The module itself is left as it is. Raises InputError.

    level               1 or 2 to have memory planned; 3 if every tile has its address
    insert_sync         add the flags and barriers that order the pipes of each core
    emit                "cpp" for pto-isa C++; "ir" for the IR after the passes; "vpto" likewise, for micro-ops
    builtin_intrinsics  spell the cross-core intrinsics `__builtin_cce_*`
    """
    return _compile(module.copy(), target, CompileSettings(level, insert_sync, emit, builtin_intrinsics))


def compile_source(source: Source, arch: str | None, settings: CompileSettings) -> str:
    """Reads and compiles a text, with none of what running it would need."""
    module = ops.read_module(source)
    return _compile(module, TARGETS[arch] if arch else declared_target(module) or TARGETS["a3"], settings)


def _compile(module: ir.Module, target: Target, settings: CompileSettings) -> str:
    level, insert_sync, emit, builtin_intrinsics = settings
    insert_sync = wants_sync(module, insert_sync)
    module.attrs.pop(INSERT_SYNC_MARK, None)  # the result has its sync
    if level not in LEVELS:
        raise InputError(f"level must be 1, 2 or 3, not {level!r}")
    if emit not in OUTPUTS:
        raise InputError(f"emit must be 'cpp', 'ir' or 'vpto', not {emit!r}")
    if names_a5_device(module.attrs):  # as in ptoas, a device that the module names outranks the architecture given
        target = TARGETS["a5"]
    target = target._replace(backend="emitc") if emit == "cpp" else with_backend(target, module)
    if emit == "vpto":
        _refuse_tile_ops(module)
    elif emit == "cpp":
        _refuse_micro_ops(module)
    verify(module, target, level, for_cpp=emit == "cpp")
    normalize(module, target)
    add_scratch(module, target, level)
    if level < 3:
        from ptolab.passes.memory import plan_memory

        if sharing := plan_memory(module, target):
            from ptolab.passes.sync.sharing import order_shared_bytes

            order_shared_bytes(module, target, sharing, insert_sync)
    if insert_sync:
        from ptolab.passes.sync.insert import insert_sync as synchronize

        synchronize(module, target)
    if emit != "cpp":
        for function, _ in module.functions():
            open_computed_sizes(function)
        # The output is for this target, whatever the input said.
        module.attrs["pto.target_arch"] = target.name
        return ops.write_module(module)
    from ptolab.emit.cpp import to_cpp

    add_idle_scratch(module, target)
    return to_cpp(module, target, builtin_intrinsics=builtin_intrinsics)


def _refuse_micro_ops(module: ir.Module) -> None:
    for inst in module.walk():
        if is_micro_op(inst) or is_thread_conversion(inst):
            raise inst.error(f"{inst.name} is a micro-op, which has no C++ form; compile it with --emit-vpto")


def _refuse_tile_ops(module: ir.Module) -> None:
    for inst in module.walk():
        if core_of(inst) and not is_micro_op(inst) and not is_section(inst):
            raise inst.error(
                f"{inst.name} is a tile op, and ptolab does not expand those to micro-ops; "
                "compile to C++, or use --emit-pto-ir"
            )
