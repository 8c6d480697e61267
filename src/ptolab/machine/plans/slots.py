"""The data that a push or a pop moves, and where in its slot each lane's part lies (pto-isa `npu/*/TPush.hpp`)."""

from __future__ import annotations

from dataclasses import replace

from ptolab.events import CUBE
from ptolab.ir import types as t
from ptolab.machine.plans.moves import Share, plan_copy
from ptolab.machine.plans.outlet import Outlet
from ptolab.machine.plans.place import Draft, Extents, Plan
from ptolab.machine.plans.transfer import plan_load, plan_store
from ptolab.machine.tiles import Layout, TileRef
from ptolab.ops import OPS, Effect
from ptolab.ops.rings import BY_COLS, BY_COLS_ODD, BY_ROWS, BY_ROWS_ODD, Ring
from ptolab.target import Pipe

_SLOT = "the pipe's slot"
_QUANT_RESULTS = (("bf16", "bf16"), ("f16", "f16"), ("hif8", "hif8"), ("fp8", "f8E4M3FN"), ("8", "i8"))


def _lane_part(split: int, lane: int, rows: int, cols: int) -> tuple[int, int]:
    """The offset of a lane's part of a slot in global memory, and its row stride, in elements."""
    if split in (BY_ROWS, BY_ROWS_ODD):
        return lane * (rows + (split == BY_ROWS_ODD)) * cols, cols
    if split == BY_COLS:
        return lane * cols, 2 * cols
    return (lane * (cols + 1), 2 * cols + 2 * lane - 1) if split == BY_COLS_ODD else (0, cols)


def _slot_view(draft: Draft, ring: Ring, tile: TileRef, element: t.Scalar, lane: int, root: str) -> tuple[Extents, int]:
    split = draft.attr("split") if tile.type.space == "vec" else 0
    offset, stride = _lane_part(split, lane, *tile.valid)
    end = (offset + (tile.valid[0] - 1) * stride + tile.valid[1]) * element.size
    if min(tile.valid) > 0 and end > ring.slot_size:
        draft.refuse("out-of-bounds", f"{draft.name} moves {end} bytes through a slot of {ring.slot_size}")
    return Extents(_SLOT, element.name, tile.valid, (stride, 1), "nd", root), offset * element.size


def _pushed_element(ring: Ring, tile: TileRef) -> t.Scalar:
    """What the fixpipe makes of an accumulator. The consumer's tile tells signed bytes from unsigned ones."""
    quant = ring.epilogue.get("quant", "no_convert")
    if quant == "no_convert" or tile.type.space != "acc":
        return tile.type.element
    pops = (user for end in ring.ends for user in end.users if OPS[user.name].action == "pop")
    popped = next((entry.type for pop in pops for entry in (pop.results or [pop["entry"]])), None)
    named = next((name for word, name in _QUANT_RESULTS if word in quant), tile.type.element.name)
    return popped.element if isinstance(popped, t.Tile) else t.Scalar(named)


def _outlet(ring: Ring, scales: TileRef | None) -> Outlet:
    scalar = ring.epilogue.get("quant", "").endswith("_scalar")
    return Outlet(ring.epilogue.get("relu") == "normal_relu", scales, "the pipe's scales", scalar)


def plan_gm_push(draft: Draft, ring: Ring, lane: int, scales: TileRef | None, root: str) -> Plan:
    draft.check_rules()
    tile = draft.ref("entry")
    view, shift = _slot_view(draft, ring, tile, _pushed_element(ring, tile), lane, root)
    return plan_store(draft, repr(draft.inst["entry"]), tile, view, _outlet(ring, scales), shift)


def plan_gm_pop(draft: Draft, ring: Ring, name: str, tile: TileRef, lane: int, root: str) -> Plan:
    draft.findings += tile.faults
    view, shift = _slot_view(draft, ring, tile, tile.type.element, lane, root)
    return plan_load(draft, name, tile, view, shift, lasting=False)


def plan_local_pop(draft: Draft, name: str, tile: TileRef, pipe: Pipe) -> Plan:
    """It moves nothing, but from here on the consumer's pipes see new data in the slot, as if `pipe` had written it."""
    draft.findings += tile.faults
    draft.touch_tile(name, "dst", tile, (0, 0, *tile.valid), Effect.WRITE)
    return draft.plan(pipe=pipe, label="slot", internal=True)


def plan_local_push(draft: Draft, ring: Ring, lane: int, scales: TileRef | None, address: int) -> Plan:
    """On A5 the producer writes straight into the consumer's slot, at `address` in its UB or L1."""
    draft.check_rules()
    tile, split = draft.ref("entry"), draft.attr("split")
    source = draft.touch("entry")
    down, across = 1 + (split in (BY_ROWS, BY_ROWS_ODD)), 1 + (split in (BY_COLS, BY_COLS_ODD))
    (rows, cols), type = tile.valid, tile.type
    if type.space == "vec":
        slot = t.Tile("mat", type.rows * down, type.cols * across, type.element, type.valid, "col_major", "row_major")
        parts = [(CUBE, (lane * rows * (down - 1), lane * cols * (across - 1), rows, cols), 0, 0)]
    else:
        slot = t.Tile("vec", type.rows // down, type.cols // across, _pushed_element(ring, tile), type.valid)
        if (layout := ring.epilogue.get("layout", "nz2nd")) != "nz2nd":
            slot = replace(slot, blayout="col_major", slayout="row_major" if layout == "nz2nz" else "none_box")
        rows, cols = rows // down, cols // across
        parts = [
            (1 + n, (0, 0, rows, cols), n * rows * (down - 1), n * cols * (across - 1)) for n in range(down * across)
        ]
    dest = draft.place.executable.tile(slot, Layout.of(slot, address), 0, 0, slot.shape)
    shares = [
        Share(region, owner, row, col)
        for owner, rect, row, col in parts
        if (region := draft.touch_tile(_SLOT, "dst", dest, rect, Effect.WRITE, owner))
    ]
    return plan_copy(draft, source, shares, _outlet(ring, scales))
