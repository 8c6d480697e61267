"""Has ptoas lower a module of tile ops to micro-ops."""

from __future__ import annotations

import shutil
import subprocess
import tempfile
from pathlib import Path

from ptolab.diagnostics import InputError, Source
from ptolab.ir import Module
from ptolab.ops import write_module
from ptolab.ops.enums import ENUMS
from ptolab.ops.functions import code_kinds
from ptolab.ops.kinds import places_its_tiles

_SECONDS = 300


def _as_ptoas_wants(module: Module) -> Module:
    """With `--emit-vpto`, ptoas 0.80 inserts no sync into a nested module, and wants the kind of core on a module."""
    module = module.copy()
    while len(module.body.insts) == 1 and isinstance(inner := module.body.insts[0], Module):
        inner.attrs = module.attrs | inner.attrs
        module = inner
    kinds = {kind for function, kind in code_kinds(module).items() if function.defined}
    if len(kinds) == 1 and (kind := kinds.pop()):
        module.attrs["pto.kernel_kind"] = ENUMS["kernel_kind"](kind)
    module.attrs["pto.target_arch"] = "a5"
    return module


def lowered_by_ptoas(module: Module, insert_sync: bool) -> Source:
    name = module.source.name
    if not shutil.which("ptoas"):
        raise InputError(
            "ptoas is not on the PATH; install it with `pip install ptoas`, or give the lowering as a file"
        )
    flags = ["--pto-arch=a5", f"--pto-level=level{3 if places_its_tiles(module) else 2}", "--pto-backend=vpto"]
    flags += ["--emit-vpto", "--enable-insert-sync"] if insert_sync else ["--emit-vpto"]
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "kernel.pto").write_text(write_module(_as_ptoas_wants(module)), encoding="utf-8")
        try:
            done = subprocess.run(
                ["ptoas", "kernel.pto", *flags],
                cwd=scratch,
                capture_output=True,
                text=True,
                timeout=_SECONDS,
                check=False,
            )
        except subprocess.TimeoutExpired:
            raise InputError(f"ptoas did not lower {name} within {_SECONDS} s") from None
    if done.returncode:
        lines = done.stderr.strip().splitlines() or ["it gave no reason"]
        reason = next((line for line in lines if "error" in line.lower() or "Template" in line), lines[0])
        raise InputError(f"ptoas cannot lower {name}: {reason[:400]}")
    return Source(f"{name} (lowered)", done.stdout)
