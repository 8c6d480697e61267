"""Moves from one tile to another, within a core or, on A5, to another core of the cluster."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ptolab.events import CUBE
from ptolab.ir import types as t
from ptolab.machine.pad import Call, Pad
from ptolab.machine.plans.outlet import Outlet
from ptolab.machine.plans.place import Draft, Plan
from ptolab.machine.plans.transfer import BURST
from ptolab.machine.tiles import Region
from ptolab.numerics.formats import pad_value, scalar
from ptolab.numerics.matmul import boxed_scales
from ptolab.ops import Effect
from ptolab.ops.move import split_factors

_LANES_OF = {
    "single_mode_vec0": (1,),
    "single_mode_vec1": (2,),
    "dual_mode_split_m": (1, 2),
    "dual_mode_split_n": (1, 2),
}


class Share(NamedTuple):
    """The part of the source, from `row` and `col`, that goes to one region."""

    region: Region
    owner: int | None = None
    row: int = 0
    col: int = 0


def plan_move(draft: Draft) -> Plan:
    """`tmov`, `textract` and `tinsert`, which differ only in the extents that their rows give."""
    draft.check_rules()
    spaces = draft.tile("src").space, draft.tile("dst").space
    if spaces == ("vec", "vec") and "fp" in draft:
        return _plan_repack(draft)
    source = draft.touch("src")
    owners: Sequence[int | None] = [None]
    if spaces == ("acc", "vec"):
        owners = _LANES_OF[draft.attr("accToVecMode")]
    elif spaces == ("vec", "mat"):
        owners = [CUBE]
    by_rows, by_cols = split_factors(draft)
    shares = [
        Share(region, owner, index * region.shape[0] * (by_rows - 1), index * region.shape[1] * (by_cols - 1))
        for index, owner in enumerate(owners)
        if (region := draft.touch("dst", owner=owner))
    ]
    return plan_copy(
        draft, source, shares, Outlet.of(draft), phased=draft.inst.attrs.get("stPhase", "unspecified") != "unspecified"
    )


def _plan_repack(draft: Draft) -> Plan:
    """`tmov` with a scratch tile packs MX scales for the cube. The tiles' layouts play no part."""
    by_columns = draft.attr("grpAxis") == "axis0"
    rows, cols = draft.valid("src" if by_columns else "dst")
    outer, along_k = (cols, rows) if by_columns else (rows, cols)
    source = _touch_bytes(draft, "src", rows * cols)
    dest = _touch_bytes(draft, "dst", (outer + -outer % 16) * (along_k + along_k % 2))
    if not by_columns:
        draft.touch_tile(repr(draft.inst["fp"]), "fp", draft.ref("fp"), (0, 0, *draft.valid("fp")), Effect.SCRATCH)
    if not (source and dest):
        return draft.plan()

    def bind(pad: Pad) -> Call:
        scales, write = pad.reader(source)().reshape(rows, cols), pad.writer(dest)
        return lambda: write(boxed_scales(scales.T if by_columns else scales))

    return draft.plan(bind)


def _touch_bytes(draft: Draft, role: str, count: int) -> Region | None:
    effect = draft.op.by_role[role].effect
    return draft.touch_flat(repr(draft.inst[role]), role, draft.ref(role), t.Scalar("ui8"), count, effect)


def plan_copy(
    draft: Draft, source: Region | None, shares: Sequence[Share], outlet: Outlet, phased: bool = False
) -> Plan:
    if not (source and shares):
        return draft.plan()
    dest = shares[0].region
    bind_reader = outlet.reading(draft, source, dest.dtype)
    whole = len(shares) == 1 and dest.shape == source.shape
    within_cube = "vec" not in (source.layout.space, dest.layout.space)

    def bind(pad: Pad) -> Call:
        if whole and within_cube and source.dtype == dest.dtype and not outlet.converts:
            fetch, overlaps, live = (
                pad.cube[source.layout.space].read,
                pad.executable.overlaps(source),
                pad.cube[dest.layout.space].live,
            )

            def pass_on() -> None:
                ref = fetch(overlaps)
                live.pop(dest, None)
                live[dest] = ref

            return pass_on
        read = bind_reader(pad)
        if whole and shares[0].owner is None:
            write = pad.writer(dest)
            return lambda *quant: write(read(*quant))

        def deal(*quant: Any) -> None:
            values = read(*quant)
            for region, owner, row, col in shares:
                if core := pad.core if owner is None else pad.core.block.peer(owner):
                    core.pad.writer(region)(values[row : row + region.shape[0], col : col + region.shape[1]])

        return deal

    return draft.plan(bind, phased=phased)


def plan_l1_padding(draft: Draft) -> Plan:
    """`tfillpad` in L1 writes only the padding that the load left (pto-isa `npu/*/TFillPad.hpp`), and so need not
    follow it.
    """
    draft.check_rules()
    type, (rows, cols) = draft.tile("dst"), draft.valid("src")
    loaded = min(cols + -cols % max(BURST // type.element.size, 1), type.cols)
    rects = (rows, 0, type.rows - rows, loaded), (0, loaded, type.rows, type.cols - loaded)
    regions = [region for rect in rects if (region := draft.touch("dst", rect=rect))]

    def bind(pad: Pad) -> Call:
        filler = str(draft.attr("padValue")).lower() or type.pad
        fills = [(pad.writer(r), np.broadcast_to(pad_value(r.dtype, filler), r.shape)) for r in regions]
        return lambda: [write(values) for write, values in fills]

    return draft.plan(bind)


def plan_element(draft: Draft) -> Plan:
    """`tgetval` and `tsetval`."""
    draft.check_rules()
    setting = "dst" in draft
    region = draft.touch("dst" if setting else "src")
    if region is None:
        return draft.plan()

    def bind(pad: Pad) -> Call:
        view, read, write = pad.view(region), pad.reader(region), pad.writer(region)
        if not setting:
            return (lambda: read().item()) if view is None else view.item
        if view is not None and draft.element("value") == draft.element("dst"):
            return view.fill
        return lambda value: write(np.reshape(scalar(value, region.dtype), (1, 1)))

    return draft.plan(bind)
