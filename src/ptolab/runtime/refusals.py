"""A program's kernels all go through ptoas before any of them runs, so one that it refuses stops the whole program."""

from __future__ import annotations

from ptolab.diagnostics import InputError
from ptolab.findings import Problem
from ptolab.ir import Module
from ptolab.passes.verify import verify
from ptolab.runtime.faults import RuntimeFault
from ptolab.target import Target


def refusal(module: Module, target: Target) -> Problem | None:
    """No manifest records the build level. A module is taken to be for level 3 if it places any buffer itself."""
    is_placed = any("addr" in inst.roles or "base" in inst.attrs for inst in module.walk())
    try:
        verify(module, target, 3 if is_placed else 2, for_cpp=True)
    except InputError as error:
        why = "`ptolab compile` refuses this kernel, so the program cannot be built for a device"
        return RuntimeFault("invalid", error.message, why).problem(error.location)
    module.verified_for.add(target.name)
    return None
