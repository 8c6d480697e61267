"""`ptolab fix`: adds the sync that a kernel file lacks, and checks the result.

In IR, the sync inserter's analysis says what is missing. C++ and Python are repaired by trial, from the findings.
"""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Unpack

from ptolab.api.fix.result import FixResult
from ptolab.api.load import target_named
from ptolab.diagnostics import Source
from ptolab.driver.options import Keywords, Options
from ptolab.files import CPP_SUFFIXES
from ptolab.report import Report


def fix(
    path: str | os.PathLike[str],
    *args: Any,
    arch: str | None = None,
    write: bool = False,
    include: Sequence[str | os.PathLike[str]] = (),
    defines: Mapping[str, object] | None = None,
    **keywords: Unpack[Keywords],
) -> FixResult:
    """Works out the missing flags and barriers of a `.pto` or C++ file; with `write`, also puts them in it.

    `args` and the keywords are those of `Program.check`, which runs before and after. With `insert_sync`, the functions
    that ptoas will synchronize are left to it.
    """
    return fix_file(Path(path), args, arch, write, Options.for_check(keywords), include, defines or {})


def fix_file(
    path: Path,
    args: Sequence[Any],
    arch: str | None,
    write: bool,
    options: Options,
    include: Sequence[str | os.PathLike[str]],
    defines: Mapping[str, object],
) -> FixResult:
    options, limits = options.silenced()._replace(check=True), options.limits
    if path.suffix not in CPP_SUFFIXES:
        from ptolab.api.fix.ir import fix_ir

        return fix_ir(path, write, arch, args, options)
    from ptolab.api.cpp_program import load_cpp
    from ptolab.api.fix.by_trial import fix_by_trial
    from ptolab.api.fix.cpp import CppSyntax

    def check(source: Source) -> Report:
        return load_cpp(source, target_named(arch or "a3"), include, defines, limits).check_all(args, options)

    return fix_by_trial(path, write, limits, CppSyntax, check)
