"""Rough times for ops, good enough to tell which pipe has time to spare.

The figures are those of pto-isa's A2/A3 cost model (`costmodel/arch_config.hpp`, `costmodel/a2a3/cce_costmodel`).
They decide only whether two flags become one, never whether a flag is needed.
"""

from __future__ import annotations

from ptolab.ir import types as t
from ptolab.ops import OpView
from ptolab.ops.matmul import sizes
from ptolab.target import Pipe

_BYTES_PER_CYCLE = {Pipe.S: 4, Pipe.V: 128, Pipe.MTE1: 128, Pipe.MTE2: 70, Pipe.MTE3: 109, Pipe.FIX: 41}
_INTO_L0A = 256
_VECTOR_START = 25


def cycles(use: OpView, pipe: Pipe) -> float:
    if use.op.action == "matmul":
        rows, depth, cols = sizes(use)
        size = use.element("lhs").size
        return 6 + -(-rows // 16) * -(-cols // 16) * -(-depth * size // 32) * (2 if size == 4 else 1)
    tiles = [value for value in (*use.inst.operands, *use.inst.results) if isinstance(value.type, t.Tile)]
    if not tiles or use.op.action in ("tgetval", "tsetval"):
        return 1
    moved = [rows * cols * use.element(tile).size for tile in tiles for rows, cols in [use.valid(tile)]]
    if pipe is Pipe.V:
        return _VECTOR_START + max(moved) / _BYTES_PER_CYCLE[pipe]
    return min(moved) / (_INTO_L0A if use.tile(tiles[-1]).space == "left" else _BYTES_PER_CYCLE[pipe])
