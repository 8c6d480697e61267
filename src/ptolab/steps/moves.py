"""Moves from one tile to another, within a core or, on A5, to another core of the cluster."""

from __future__ import annotations

from collections.abc import Sequence

from ptolab.ir import types as t
from ptolab.ops import Effect
from ptolab.ops.definition import Breach
from ptolab.ops.move_rules import split_factors
from ptolab.steps.builder import CommandBuilder
from ptolab.steps.epilogue import epilogue_of
from ptolab.target import Pipe
from ptolab.trace import CUBE, LocalAccess
from ptolab.trace.commands import Compute, Destination, Move, SlotArrival
from ptolab.trace.footprint import first_common_byte
from ptolab.trace.tiles import TileSlice

_BYTE = t.Scalar("ui8")
_LANES_OF = {
    "single_mode_vec0": (1,),
    "single_mode_vec1": (2,),
    "dual_mode_split_m": (1, 2),
    "dual_mode_split_n": (1, 2),
}


def build_move(b: CommandBuilder) -> int:
    """`tmov`, `textract` and `tinsert`, which differ only in the extents that their rows give."""
    b.check_rules()
    spaces = b.tile("src").space, b.tile("dst").space
    if spaces == ("vec", "vec") and "fp" in b:
        return _build_scale_packing(b)
    source = b.access("src")
    owners: Sequence[int | None] = [None]
    if spaces == ("acc", "vec"):
        owners = _LANES_OF[b.attr("accToVecMode")]
    elif spaces == ("vec", "mat"):
        owners = [CUBE]
    by_rows, by_cols = split_factors(b)
    destinations = tuple(
        Destination(dest.tile, owner, index * dest.shape[0] * (by_rows - 1), index * dest.shape[1] * (by_cols - 1))
        for index, owner in enumerate(owners)
        if (dest := b.access("dst", owner=owner))
    )
    if not (source and destinations):
        return b.idle()
    if spaces == ("vec", "vec"):
        _check_overlap(b, source, destinations[0].tile)
    epilogue = epilogue_of(b, source.shape[1])
    unit_flag = str(b.inst.attrs.get("stPhase", "unspecified"))
    return b.finish(
        Move(*b.common(), src=source.tile, destinations=destinations, epilogue=epilogue, unit_flag=unit_flag)
    )


def _check_overlap(b: CommandBuilder, source: LocalAccess, dest: TileSlice) -> None:
    """A move within UB may leave every element where it is. Any other overlap changes the source as it is read."""
    tile = source.tile
    stays = tile.footprint == dest.footprint and tile.layout.plain == dest.layout.plain
    if b.faults or stays or first_common_byte(tile.footprint, dest.footprint) is None:
        return
    runs_ahead = dest.start > tile.start or dest.end > tile.end or tile.layout.plain != dest.layout.plain
    if runs_ahead:
        message = f"dst {b.inst['dst']} lies over src {source.name}, and overwrites parts before they are read"
    else:
        message = f"dst {b.inst['dst']} lies over src {source.name}, which the move rearranges and so destroys"
    why = "the move streams through UB with no copy in between"
    b.report(Breach(message, why, "give dst bytes of its own", "error" if runs_ahead else "warning"))


def _build_scale_packing(b: CommandBuilder) -> int:
    """`tmov` with a scratch tile packs MX scales for the cube. The tiles' layouts play no part."""
    by_columns = b.attr("grpAxis") == "axis0"
    rows, cols = b.valid("src" if by_columns else "dst")
    outer, along_k = (cols, rows) if by_columns else (rows, cols)
    source = b.access_flat("src", _BYTE, rows * cols)
    dest = b.access_flat("dst", _BYTE, (outer + -outer % 16) * (along_k + along_k % 2))
    if not by_columns:
        b.access_tile(repr(b.inst["fp"]), "fp", b.ref("fp"), (0, 0, *b.valid("fp")), Effect.SCRATCH)
    if not (source and dest):
        return b.idle()
    arguments = {"src": source, "dst": dest, "rows": rows, "by_columns": by_columns}
    return b.finish(Compute(*b.common(), function="matmul.pack_scales", arguments=arguments))


def build_slot_arrival(b: CommandBuilder, pipe: Pipe) -> int:
    b.access("dst")
    return b.finish(SlotArrival(*b.common(pipe)))
