"""Run, check and compile PTO kernels for Ascend NPUs on any CPU.

Each name is imported when first used, so that compiling never waits for NumPy.
"""

from __future__ import annotations

from importlib import import_module

TYPE_CHECKING = False  # type checkers take it as true; importing `typing` for it would slow every start
if TYPE_CHECKING:
    from ptolab.api.arguments import COMM_CONTEXT, Window
    from ptolab.api.fixing import fix
    from ptolab.api.graphs import Graph, In, NoDep, Orchestration, Out
    from ptolab.api.loading import load
    from ptolab.api.program import Program
    from ptolab.diagnostics import Finding, InputError, Location
    from ptolab.limits import Limits
    from ptolab.machine import Snapshot, Watch
    from ptolab.report import KernelError, Report

__version__ = "0.1.0"
__all__ = [
    "COMM_CONTEXT",
    "Finding",
    "Graph",
    "In",
    "InputError",
    "KernelError",
    "Limits",
    "Location",
    "NoDep",
    "Orchestration",
    "Out",
    "Program",
    "Report",
    "Snapshot",
    "Watch",
    "Window",
    "fix",
    "load",
]

_HOMES = {
    "api.arguments": ("COMM_CONTEXT", "Window"),
    "api.fixing": ("fix",),
    "api.graphs": ("Graph", "In", "NoDep", "Orchestration", "Out"),
    "api.loading": ("load",),
    "api.program": ("Program",),
    "diagnostics": ("Finding", "InputError", "Location"),
    "limits": ("Limits",),
    "machine": ("Snapshot", "Watch"),
    "report": ("KernelError", "Report"),
}


def __getattr__(name: str) -> object:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
