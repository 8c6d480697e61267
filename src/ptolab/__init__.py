"""Run, check and compile PTO kernels for Ascend NPUs on any CPU.

Each name is imported when first used, so that compiling never waits for NumPy.
"""

from __future__ import annotations

from importlib import import_module

TYPE_CHECKING = False  # type checkers take it as true; importing `typing` for it would slow every start
if TYPE_CHECKING:
    from ptolab.api.audit import audit
    from ptolab.api.fix import fix
    from ptolab.api.load import load
    from ptolab.api.orchestration import Orchestration
    from ptolab.api.program import Program
    from ptolab.diagnostics import InputError, Location
    from ptolab.findings import Finding
    from ptolab.inputs.arguments import COMM_CONTEXT, NULL, OneOf, Window
    from ptolab.jit.watch import Snapshot, Watch
    from ptolab.limits import Limits
    from ptolab.report import KernelError, Report
    from ptolab.runtime.graph import Graph, In, NoDep, Out

__version__ = "0.1.0"
__all__ = [
    "COMM_CONTEXT",
    "NULL",
    "Finding",
    "Graph",
    "In",
    "InputError",
    "KernelError",
    "Limits",
    "Location",
    "NoDep",
    "OneOf",
    "Orchestration",
    "Out",
    "Program",
    "Report",
    "Snapshot",
    "Watch",
    "Window",
    "audit",
    "fix",
    "load",
]

_HOMES = {
    "inputs.arguments": ("COMM_CONTEXT", "NULL", "OneOf", "Window"),
    "api.audit": ("audit",),
    "api.fix": ("fix",),
    "api.orchestration": ("Orchestration",),
    "runtime.graph": ("Graph", "In", "NoDep", "Out"),
    "api.load": ("load",),
    "api.program": ("Program",),
    "findings": ("Finding",),
    "diagnostics": ("InputError", "Location"),
    "limits": ("Limits",),
    "jit.watch": ("Snapshot", "Watch"),
    "report": ("KernelError", "Report"),
}


def __dir__() -> list[str]:
    return [*globals(), *__all__]


def __getattr__(name: str) -> object:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
