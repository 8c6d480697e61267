"""The conversions that a store, a move or a push may apply to what it reads."""

from __future__ import annotations

from ptolab.ir import types as t
from ptolab.steps.builder import CommandBuilder
from ptolab.steps.tiles import TileRef
from ptolab.trace.commands import Epilogue


def epilogue_of(b: CommandBuilder, columns: int) -> Epilogue:
    mode = b.attr("reluPreMode")
    if mode not in ("no_relu", "normal_relu"):
        b.refuse("unsupported", f"{b.name} with reluPreMode {mode} is not modelled")
    scales = None
    # A push whose fifo has not been given its scales yet has no tile here.
    if "fp" in b and b.tile("src").space == "acc" and isinstance(b.ref("fp"), TileRef):
        scales = b.access_flat("fp", t.Scalar("ui64"), columns)  # the fixpipe reads words, whatever the type says
    return Epilogue(mode == "normal_relu", scales.tile if scales else None, "pre_quant" in b)
