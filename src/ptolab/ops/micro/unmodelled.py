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


def _written(name: str, roles: str, form: str, results: int = 1) -> MicroOp:
    return MicroOp(name, [takes(role, ANY) for role in roles.split()], form, action="unmodelled", results=results)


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
    _written("ctrl_state_guard", "", " controlled_bits(@controlled_bits) required_bits(@required_bits) region", 0),
    # Copies by the SDMA engine, below the level of `comm.tput_async`.
    _op("session_init", 1),
    _written("sdma_gm_gm", "dst src size session", "$dst, $src, $size session($session){} : types -> results"),
    # Ops of MLIR's other dialects.
    _written("llvm.inttoptr", "src", "$src{} : types to results"),
    MicroOp("memref.alloc", (), "(){} : results", action="unmodelled", results=1),
    _written("memref.subview", "src", "$src@offsets @sizes @strides{} : types to results"),
    _written(
        "memref.reinterpret_cast",
        "src",
        "$src to offset: @offset, sizes: @sizes, strides: @strides{} : types to results",
    ),
)
