"""Products on the cube unit."""

from __future__ import annotations

from ptolab.numerics.formats import is_float
from ptolab.steps.builder import CommandBuilder
from ptolab.trace.commands import Matmul


def build_matmul(b: CommandBuilder) -> int:
    b.check_rules()
    tiles = {role: access.tile for role in b.inst.roles if (access := b.access(role))}
    if len(tiles) < len(b.inst.roles):
        return b.idle()
    lhs, rhs, dst = tiles["lhs"], tiles["rhs"], tiles["dst"]
    spaces = [tile.layout.space for tile in (lhs, rhs, dst, tiles.get("acc", dst))]
    if spaces != ["left", "right", "acc", "acc"] or len({is_float(tile.dtype) for tile in (lhs, rhs, dst)}) > 1:
        message = f"{b.name} multiplies a left and a right tile into an acc tile, all floats or all integers"
        b.refuse("invalid", message)
    scales = (tiles["lhs_scale"], tiles["rhs_scale"]) if "lhs_scale" in tiles else None
    if any(tile.dtype.itemsize > 1 for tile in scales or ()):
        b.refuse("invalid", f"the scales of {b.name} must be one-byte exponents (f8E8M0), which is all the cube reads")
    start, unit_flag = tiles.get("acc") or tiles.get("bias"), b.attr("accPhase")
    tf32 = str(b.inst.attrs.get("tf32_mode", ""))
    return b.finish(
        Matmul(*b.common(), lhs=lhs, rhs=rhs, dst=dst, start=start, scales=scales, tf32=tf32, unit_flag=unit_flag)
    )
