"""How long an op keeps its pipe busy, as far as its text tells.

The sync inserter uses this to see which pipe has time to spare. It decides only whether two flags become one, never
whether a flag is needed.
"""

from __future__ import annotations

from math import prod

from ptolab import costs
from ptolab.ir import types as t
from ptolab.ops.definition import OpView
from ptolab.ops.matmul import sizes
from ptolab.target import REPEAT_BYTES, Pipe


def cycles(use: OpView, pipe: Pipe) -> float:
    target = use.target
    if use.op.action == "matmul":
        itemsize = use.element("lhs").size
        blocks = costs.matmul_blocks(*sizes(use), itemsize)
        return costs.MATMUL_START.number + blocks * costs.matmul_block(target, itemsize).number
    tiles = [value for value in (*use.inst.operands, *use.inst.results) if isinstance(value.type, t.Tile)]
    if not tiles or pipe is Pipe.S:
        return costs.SCALAR_LOCAL.number
    moved = [prod(use.valid(tile)) * use.element(tile).size for tile in tiles]
    if pipe is Pipe.V:
        start, each, tail = costs.vector(target, use.op.instruction).phases
        return start + each * max(moved) / REPEAT_BYTES + tail
    first, last = use.tile(tiles[0]).space, use.tile(tiles[-1]).space
    source, dest = ("gm", last) if pipe is Pipe.MTE2 else (first, last if last != first else "gm")
    return min(moved) / costs.rate(target, source, dest).number
