"""Vector ops that spread a scalar, a row or a column over a tile, and those that make a tile from nothing."""

from __future__ import annotations

from ptolab.ir import Inst
from ptolab.ops.move import space_of
from ptolab.ops.row import Attr, always, ins_outs, reads, scratch, takes, tile_op, writes
from ptolab.ops.use import whole
from ptolab.target import Pipe, Target

_BINARY = ("add", "sub", "mul", "div", "max", "min", "expdif")
_DIV = [Attr("precisionType", "default", "div_precision")]
_RANDOM = [*(takes(role) for role in ("key0", "key1", "counter0", "counter1", "counter2", "counter3")), writes()]
_TRI = [takes("diagonal"), writes()]


def _fill_pipe(inst: Inst, target: Target) -> Pipe:
    """L1 is filled by MTE2 (pto-isa `common/event.hpp`), though ptoas assumes V and MTE1."""
    return Pipe.MTE2 if space_of(inst["dst"]) == "mat" else Pipe.V


ROWS = (
    tile_op("texpands", "expands", [takes("scalar"), writes()], pipe=_fill_pipe),
    # The last two are older names for what `tfillpad` now tells from its operands.
    *(
        tile_op(name, "fillpad", [reads("src"), writes("dst", whole)], pipe=_fill_pipe)
        for name in ("tfillpad", "tfillpad_expand", "tfillpad_inplace")
    ),
    tile_op("trowexpand", "rowexpand", [reads("src"), writes()]),
    tile_op("tcolexpand", "colexpand", [reads("src"), writes()]),
    *(
        tile_op(
            f"trowexpand{name}", name, [reads("src0"), reads("src1"), scratch(), writes()], attrs=_DIV * (name == "div")
        )
        for name in _BINARY
    ),
    *(
        tile_op(f"tcolexpand{name}", name, [reads("src0"), reads("src1"), writes()], attrs=_DIV * (name == "div"))
        for name in _BINARY
    ),
    tile_op("tci", "ci", [takes("start"), scratch(), writes()], pipe=always(Pipe.S), attrs=[Attr("descending", False)]),
    tile_op("ttri", "tri", _TRI, ins_outs(_TRI, "upperOrLower"), attrs=[Attr("upperOrLower", 0)]),
    tile_op("trandom", "random", _RANDOM, ins_outs(_RANDOM, "rounds"), attrs=[Attr("rounds", 10)]),
)
