"""IR that is valid, but that PyPTO only writes by mistake. Seen with PyPTO e2d0f78ae (August 2026)."""

from __future__ import annotations

from collections.abc import Iterator

from ptolab.findings.runtime import DroppedSlice
from ptolab.ir import Inst, Module
from ptolab.ir.types import Tile
from ptolab.ops import OPS


def _is_strided(subview: Inst) -> bool:
    whole = subview["source"].type
    if not isinstance(whole, Tile) or whole.slayout != "none_box":
        return False
    order = 1 if whole.blayout == "row_major" else -1
    lines, length = subview.attrs["sizes"][::order]
    return bool(lines > 1 and length < whole.shape[::order][1])


def dropped_slices(module: Module) -> Iterator[DroppedSlice]:
    """PyPTO lowers a reshape to a new tile at the same address. After a slice with gaps, that reads the gaps."""
    if "subview" not in module.source.text:
        return
    subviews = (inst for inst in module.walk() if inst.name in OPS and OPS[inst.name].action == "subview")
    slices = [inst for inst in subviews if _is_strided(inst)]
    used = {value for inst in module.walk() for value in inst.operands} if slices else set()
    for inst in slices:
        if inst.result not in used:
            yield DroppedSlice(kind="invalid", severity="warning", places=(inst.location,), tile=repr(inst["source"]))
