"""`mgather` and `mscatter`: rows or elements of global memory, picked by indices."""

from __future__ import annotations

from collections.abc import Callable
from math import prod

import numpy as np

from ptolab.events import BUFFER_BITS, OFFSET_MASK
from ptolab.ir import types as t
from ptolab.machine.memory import Array, Pattern
from ptolab.machine.pad import Call, Pad
from ptolab.machine.plans.fitting import pattern_of
from ptolab.machine.plans.place import Draft, Plan, out_of_bounds
from ptolab.numerics.formats import dtype_of
from ptolab.ops import Effect

_ATOMICS = {"add": np.add, "max": np.maximum, "min": np.minimum}


def plan_indexed(draft: Draft) -> Plan:
    """The call takes the table's index in the trace's addresses, its address, and that of global indices."""
    draft.check_rules()
    gathering = "dst" in draft
    role, table = "dst" if gathering else "src", draft.extents("mem")
    rows, cols = draft.valid(role)
    indices_are_local = isinstance(draft.inst["idx"].type, t.Tile)
    by_row = draft.attr("coalesce") == "row" or (
        not draft.attr("coalesce") and indices_are_local and draft.valid("idx") != (rows, cols)
    )
    region = draft.touch(role)
    if region is None:
        return draft.plan()
    if dtype_of(table.element).itemsize != region.dtype.itemsize or draft.element("idx").is_float:
        draft.refuse("invalid", f"{draft.name} needs integer indices, and a table with the elements of its tile")
    shape, strides = (1, *table.shape), (0, *table.strides)
    size = region.dtype.itemsize
    entry = Pattern(region.dtype, (cols,), (strides[-1] * size,)) if by_row else Pattern(region.dtype, (), ())
    pitch, capacity = (strides[-2] * size, prod(shape[:-1])) if by_row else (size, prod(shape))
    pitch = min(max(pitch, -OFFSET_MASK), OFFSET_MASK)  # a step this long leaves any buffer
    combine = None if gathering else _ATOMICS.get(draft.attr("scatterAtomicOp"))
    policy = draft.attr("gatherOob" if gathering else "scatterOob")
    draft.touch_gm("mem", table, entry, draft.op.by_role["mem"].effect, indexed=True, atomic=combine is not None)
    bind_indices = _indices(draft, (rows,) if by_row else (rows, cols))

    def bind(pad: Pad) -> Call:
        read, write, read_indices = pad.reader(region), pad.writer(region), bind_indices(pad)

        def perform(slot: int, address: int, *rest: int) -> None:
            picks, kept = _limited(read_indices(*rest), capacity, policy)
            offsets = picks[kept] * pitch
            pad.core.trace.indexed[slot] = []
            try:
                low, high = (int(offsets.min()), int(offsets.max())) if offsets.size else (0, 0)
                pad.memory.at(address + (bad := low), entry)
                pad.memory.at(address + (bad := high), entry, write=not gathering)
                window = pad.buffers[address >> BUFFER_BITS].windows[entry]
            except LookupError:
                return out_of_bounds(
                    pad, draft.inst, table.name, "reads" if gathering else "writes", address, entry, bad
                )
            pad.core.trace.indexed[slot] = (offsets + address).ravel()
            places = offsets + ((address + entry.lead) & OFFSET_MASK)
            if gathering:
                values = np.zeros(region.shape, region.dtype)
                values[kept] = window[places]
                write(values)
            elif combine:
                combine.at(window, places, read()[kept])
            else:
                window[places] = read()[kept]
            return None

        return perform

    return draft.plan(bind)


def _limited(indices: Array, capacity: int, policy: str) -> tuple[Array, Array]:
    """The indices to use, and which of them take part. The hardware takes them as unsigned."""
    picks = indices.astype(np.int64)
    if policy != "undefined":
        picks &= (1 << min(8 * indices.itemsize, 63)) - 1
    kept = picks < capacity if policy in ("zero", "skip") else np.ones(picks.shape, bool)
    if policy == "clamp":
        return np.minimum(picks, capacity - 1), kept
    return picks % max(capacity, 1) if policy == "wrap" else picks, kept


def _indices(draft: Draft, shape: tuple[int, ...]) -> Callable[[Pad], Callable[..., Array]]:
    """Binds a call that gives the indices in `shape`. One for each row may be laid out as a row or as a column."""
    if isinstance(draft.inst["idx"].type, t.Tile):
        across = draft.valid("idx")[0] == 1
        region = draft.touch("idx", rect=(0, 0, *(shape if shape[1:] else (1, shape[0]) if across else (shape[0], 1))))  # type: ignore[arg-type]

        def bind_local(pad: Pad) -> Callable[..., Array]:
            assert region
            read = pad.reader(region)
            return lambda *_: read().reshape(shape)

        return bind_local
    view = draft.extents("idx")
    strides = (0, *view.strides)[-2:] if shape[1:] else (view.strides[-1 if view.shape[-1] > 1 else 0],)
    pattern = pattern_of(view, list(zip(shape, strides, strict=True)))
    draft.touch_gm("idx", view, pattern, Effect.READ)

    def bind_global(pad: Pad) -> Callable[..., Array]:
        def read(address: int) -> Array:
            try:
                return pad.memory.at(address, pattern)
            except LookupError:
                out_of_bounds(pad, draft.inst, view.name, "reads", address, pattern)
                return np.zeros(shape, pattern.dtype)

        return read

    return bind_global
