"""Loads and stores between global memory and tiles. The call takes the global address."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ptolab.events import BUFFER_BITS, OFFSET_MASK
from ptolab.machine.cube_store import Product, own
from ptolab.machine.memory import Array, Pattern
from ptolab.machine.pad import Call, Pad
from ptolab.machine.plans.fitting import fit
from ptolab.machine.plans.outlet import Outlet
from ptolab.machine.plans.place import Draft, Extents, Plan, out_of_bounds
from ptolab.machine.tiles import Region, TileRef
from ptolab.numerics.formats import dtype_of, is_float, pad_value
from ptolab.ops import Effect
from ptolab.target import Pipe

# A load writes whole blocks of this many bytes. It pads the last with zeros in L1, and in UB if the tile has a pad
# value.
BURST = 32
_WORTH_POSTPONING = 1 << 21  # multiplications


def plan_tload(draft: Draft) -> Plan:
    draft.check_rules()
    return plan_load(draft, repr(draft.inst["dst"]), draft.ref("dst"), draft.extents("src"))


def plan_tstore(draft: Draft) -> Plan:
    draft.check_rules()
    atomic, phased = draft.attr("atomicType") == "atomic_add", draft.attr("stPhase") != "unspecified"
    name, tile, view = repr(draft.inst["src"]), draft.ref("src"), draft.extents("dst")
    return plan_store(draft, name, tile, view, Outlet.of(draft), atomic=atomic, phased=phased)


def plan_load(draft: Draft, name: str, tile: TileRef, view: Extents, shift: int = 0, lasting: bool = True) -> Plan:
    """`shift` is added to the address. Memory that is not `lasting` will soon be rewritten, so it is copied at once."""
    if dtype_of(view.element).itemsize != tile.type.element.size:
        draft.refuse("invalid", f"{draft.name} cannot load {view.element} elements into a tile of {tile.type.element}")
    shape, pattern = fit(view._replace(element=tile.type.element.name), tile.type, tile.valid)
    padded = _padded(tile, shape)
    whole = draft.touch_tile(name, "dst", tile, (0, 0, *padded), Effect.WRITE)
    if not (whole and pattern):
        return draft.plan(pipe=Pipe.MTE2)
    draft.touch_gm("src", view, pattern, Effect.READ, shift, shape=shape)
    region = draft.place.executable.region(tile, (0, 0, *shape))
    refuse = partial(out_of_bounds, site=draft.inst, name=view.name, verb="reads", pattern=pattern, shift=shift)
    lead = shift + pattern.lead

    def bind(pad: Pad) -> Call:
        target, write = pad.view(region), pad.writer(region)
        if pattern.shape == shape == padded:
            if target is not None:
                return _direct_load(pad, target, pattern, lead, refuse)
            if region.layout.space != "vec" and _is_sliver(region):
                return _patching_load(pad, region, pattern, lead, refuse)
            if region.layout.space != "vec" and lasting:
                return _borrowing_load(pad, region, pattern, lead, refuse)
        filler = pad_value(region.dtype, tile.type.pad if region.layout.space == "vec" else "zero")
        padding = np.broadcast_to(filler, padded) if shape != padded else None

        def load(address: int) -> None:
            try:
                source = pad.memory.at(address + shift, pattern)
            except LookupError:
                return refuse(pad, address=address)
            if padding is not None:
                pad.writer(whole)(padding)
            if region.layout.space == "vec":
                return write(source.reshape(shape))
            return pad.cube[region.layout.space].write(region, own(np.array(source, order="C").reshape(shape)))

        return load

    return draft.plan(bind, Pipe.MTE2)


def _padded(tile: TileRef, shape: tuple[int, int]) -> tuple[int, int]:
    type = tile.type
    boxed = type.space == "mat" and type.slayout != "none_box" and type.fractal == 512
    if not boxed and (type.pad == "null" or type.space != "vec" or not tile.layout.plain):
        return shape
    unit = max(BURST // type.element.size, 1)
    rows, cols = (min(-(-count // unit) * unit, limit) for count, limit in zip(shape, type.shape, strict=True))
    return (shape[0], cols) if (type.slayout if boxed else type.blayout) == "row_major" else (rows, shape[1])


def _is_sliver(region: Region) -> bool:
    (row, col, rows, cols), (height, width) = region.rect, region.layout.shape
    return 0 <= row <= height - rows and 0 <= col <= width - cols and rows * cols * 4 <= height * width


# The next four are the machine's hottest calls, so each spells out `Memory.at`.


def _direct_load(pad: Pad, target: Array, pattern: Pattern, lead: int, refuse: Call) -> Call:
    def load(address: int) -> None:
        at = address + lead
        try:
            target[...] = pad.buffers[at >> BUFFER_BITS].windows[pattern][at & OFFSET_MASK]
        except LookupError:
            refuse(pad, address=address)

    return load


def _patching_load(pad: Pad, region: Region, pattern: Pattern, lead: int, refuse: Call) -> Call:
    layout, (row, col, rows, cols) = region.layout, region.rect
    editable, whole = (
        pad.cube[layout.space].editable,
        pad.executable.overlaps(pad.executable.region_of(layout, (0, 0, *layout.shape))),
    )
    part = np.s_[row : row + rows, col : col + cols]

    def load(address: int) -> None:
        at = address + lead
        try:
            editable(whole)[part] = pad.buffers[at >> BUFFER_BITS].windows[pattern][at & OFFSET_MASK]
        except LookupError:
            refuse(pad, address=address)

    return load


def _borrowing_load(pad: Pad, region: Region, pattern: Pattern, lead: int, refuse: Call) -> Call:
    live, (down, across) = pad.cube[region.layout.space].live, pattern.strides
    first, last = pattern.lead, pattern.box.end - pattern.lead - 1

    def load(address: int) -> None:
        at = address + lead
        try:
            buffer, offset = pad.buffers[at >> BUFFER_BITS], at & OFFSET_MASK
            buffer.data.item(offset + last)  # the bounds check
        except LookupError:
            refuse(pad, address=address)
            return
        if pad not in buffer.borrowers:
            pad.borrow(buffer)
        live.pop(region, None)
        live[region] = buffer.data, offset - first, down, across

    return load


def _direct_store(pad: Pad, source: Array, pattern: Pattern, lead: int, general: Call) -> Call:
    def store(address: int) -> None:
        at = address + lead
        try:
            buffer = pad.buffers[at >> BUFFER_BITS]
            if not (buffer.pristine or buffer.borrowers or pad.core.shares):
                buffer.windows[pattern][at & OFFSET_MASK] = source
                return
        except LookupError:
            pass
        general(address)

    return store


def _promising_store(pad: Pad, region: Region, pattern: Pattern, shift: int, general: Call) -> Call:
    newest, overlaps = pad.cube["acc"].newest, pad.executable.overlaps(region)

    def store(address: int) -> None:
        product = newest(overlaps)
        if not (
            isinstance(product, Product)
            and product.multiplications >= _WORTH_POSTPONING
            and pad.memory.promise(address + shift, pattern, product.as_sum(), pad.lenders)
        ):
            general(address)

    return store


def plan_store(
    draft: Draft,
    name: str,
    tile: TileRef,
    view: Extents,
    outlet: Outlet,
    shift: int = 0,
    atomic: bool = False,
    phased: bool = False,
) -> Plan:
    dtype, on_fixpipe = dtype_of(view.element), tile.type.space == "acc"
    if not on_fixpipe:
        if dtype.itemsize != tile.type.element.size:
            draft.refuse(
                "invalid", f"{draft.name} cannot store a tile of {tile.type.element} as {view.element} elements"
            )
        view = view._replace(element=tile.type.element.name)
    shape, pattern = fit(view, tile.type, tile.valid)
    region = draft.touch_tile(name, "src", tile, (0, 0, *shape), Effect.READ)
    if not (region and pattern):
        return draft.plan()
    draft.touch_gm("dst", view, pattern, Effect.WRITE, shift, atomic=atomic, shape=shape)
    bind_reader = outlet.reading(draft, region, pattern.dtype)

    def bind(pad: Pad) -> Call:
        read = bind_reader(pad)

        def store(address: int, *quant: Any) -> None:
            try:
                target = pad.memory.at(address + shift, pattern, write=True)
            except LookupError:
                return out_of_bounds(pad, draft.inst, view.name, "writes", address, pattern, shift)
            values = read(*quant).reshape(pattern.shape)
            if atomic:
                target += values
                return None
            if pad.core.shares:
                note_echo(pad, address, shift, target, values)
            target[...] = values
            return None

        if on_fixpipe and not (atomic or outlet.converts) and is_float(region.dtype) == is_float(pattern.dtype):
            return _promising_store(pad, region, pattern, shift, store)
        source = pad.view(region)
        if source is None or atomic or pattern.shape != shape or outlet.converts:
            return store
        return _direct_store(pad, source, pattern, shift + pattern.lead, store)

    return draft.plan(bind, phased=phased)


def note_echo(pad: Pad, address: int, shift: int, target: Array, values: Array) -> None:
    """Both lanes often run the same code and store the same bytes. That is no race, but only the values can show it."""
    core, stored = pad.core, pad.core.block.stored
    if stored.get(address + shift, core) is not core and target.tobytes() == values.tobytes():
        logged = core.trace.addresses
        core.trace.echoes.add(next(index for index in range(len(logged) - 1, -1, -1) if logged[index] == address))
    else:
        stored[address + shift] = core


def plan_scalar_access(draft: Draft, view: Extents, effect: Effect) -> Plan:
    """`pto.load` and `pto.store`. Values are coherent here; whether a cache line could be stale is for the checker."""
    draft.check_rules()
    pattern = Pattern(dtype_of(view.element), (), ())
    draft.touch_gm("ptr", view, pattern, effect, cached=True, shape=(1, 1))
    encode: Callable[[Any], Array] = partial(np.array, dtype=pattern.dtype)

    def bind(pad: Pad) -> Call:
        def load(address: int) -> Any:
            try:
                return pad.buffers[address >> BUFFER_BITS].windows[pattern].item(address & OFFSET_MASK)
            except LookupError:
                out_of_bounds(pad, draft.inst, view.name, "reads", address, pattern)
                return 0

        def store(address: int, value: Any) -> None:
            try:
                target = pad.memory.at(address, pattern, write=True)
            except LookupError:
                return out_of_bounds(pad, draft.inst, view.name, "writes", address, pattern)
            if pad.core.shares:
                note_echo(pad, address, 0, target, encode(value))
            target[...] = value
            return None

        return store if effect.writes else load

    return draft.plan(bind)
