"""IR that is valid, but that PyPTO only writes by mistake."""

from __future__ import annotations

from collections.abc import Iterator

from ptolab.diagnostics import Finding
from ptolab.ir import Inst, Module
from ptolab.ir.types import Tile


def _is_strided(subview: Inst) -> bool:
    whole = subview["source"].type
    if not isinstance(whole, Tile) or whole.slayout != "none_box":
        return False
    order = 1 if whole.blayout == "row_major" else -1
    lines, length = subview.attrs["sizes"][::order]
    return bool(lines > 1 and length < whole.shape[::order][1])


def dropped_slices(module: Module) -> Iterator[Finding]:
    """PyPTO lowers a reshape to a new tile at the same address. After a slice with gaps, that reads the gaps."""
    if "pto.subview" not in module.source.text:
        return
    slices = [inst for inst in module.walk() if inst.name == "pto.subview" and _is_strided(inst)]
    used = {value for inst in module.walk() for value in inst.operands} if slices else set()
    for inst in slices:
        if inst.result not in used:
            yield Finding(
                "invalid",
                "warning",
                f"a strided slice of {inst['source']} is never used, so PyPTO has probably miscompiled it",
                (inst.location,),
                why="an op that needs such a slice in another shape gets a dense tile at the slice's address, "
                "which holds the wrong elements, on a device as here",
                help="load the slice from global memory by itself, or reduce the whole tile to it",
            )
