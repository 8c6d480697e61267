"""Families of which no op is modelled. They load and print, and a run that reaches one is incomplete."""

from __future__ import annotations

from ptolab.ops.definition import ANY, takes
from ptolab.ops.micro.definition import MicroOp

# A2/A3's vector unit, which works in UB itself (PTOAS `docs/designs/a2a3-vector-builtins.md`).
_IN_UB = (
    "set_mask vabs vadd vaddrelu vadds vand vdiv vdup vexp vgather vgatherb vln vmax vmaxs vmin vmins vmul vmuls vnot"
    " vor vrelu vrsqrt vshl vshr vsqrt vsub"
)
_MOST_PARTS = 64


def _op(name: str, results: int = 0, most_results: int = 0) -> MicroOp:
    op = MicroOp(name, [takes("values*", ANY)], action="unmodelled", results=results)
    op.syntax.most_results = max(results, most_results)
    return op


ROWS = (
    *(_op(f"ub.{name}") for name in _IN_UB.split()),
    *(MicroOp(f"ub.set_mask_{mode}", action="unmodelled") for mode in ("count", "norm")),
    # What ptoas's passes write for each other, part of the way from VMI to VPTO.
    _op("vmi.pack", 1),
    _op("vmi.unpack", 1, _MOST_PARTS),
    MicroOp("unspecified_value", action="unmodelled", results=1),
)
