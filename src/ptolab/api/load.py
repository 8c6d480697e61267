"""`ptolab.load`"""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from ptolab.api.kernel_program import KernelProgram
from ptolab.api.program import Program
from ptolab.diagnostics import InputError, Source
from ptolab.files import CPP_SUFFIXES
from ptolab.host import relaxed_gc
from ptolab.limits import Limits
from ptolab.ops import read_module
from ptolab.ops.functions import declared_target, with_backend
from ptolab.target import TARGETS, Target


@relaxed_gc()
def load(
    source: str | os.PathLike[str],
    arch: str | None = None,
    limits: Limits = Limits(),
    *,
    include: Sequence[str | os.PathLike[str]] = (),
    defines: Mapping[str, object] | None = None,
) -> Program:
    """Reads a `.pto` or C++ file, a PyPTO build folder, or IR text. Raises InputError if it is not well formed.

    `arch` is "a2", "a3" or "a5". Left out, it is the one that the module or the folder names, or else "a3".
    `include` and `defines` are a compiler's `-I` and `-D`. C++ is compiled when an entry is first run.
    """
    if isinstance(source, str) and re.search(r"\n|\{.*\}|^\s*$", source) and not os.path.exists(source):
        return load_source(Source("<text>", re.sub(r"\r\n?", "\n", source.removeprefix("\ufeff"))), arch, limits)
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"load takes a path or IR text, not {type(source).__name__}")
    if os.path.isdir(source):
        from ptolab.api.folder_program import load_folder

        return load_folder(Path(source), arch and target_named(arch).name)
    if Path(source).suffix in CPP_SUFFIXES:
        from ptolab.api.cpp_program import load_cpp

        text = Source.read(Path(source), limits.file_bytes)
        return load_cpp(text, target_named(arch or "a3"), include, defines or {}, limits)
    return load_source(Source.read(Path(source), limits.file_bytes), arch, limits)


def load_source(source: Source, arch: str | None = None, limits: Limits = Limits()) -> KernelProgram:
    target = target_named(arch) if arch else None
    module = read_module(source, limits)
    return KernelProgram(module, with_backend(target or declared_target(module) or TARGETS["a3"], module))


def target_named(arch: str) -> Target:
    if arch.lower() not in TARGETS:
        raise InputError(f"unknown arch '{arch}': it is one of {', '.join(TARGETS)}")
    return TARGETS[arch.lower()]
