"""Checks that the two ends of each fifo, and the ops that use them, agree."""

from __future__ import annotations

from collections.abc import Iterator
from math import prod

from ptolab.ir import Function, Inst, Module
from ptolab.ir import types as t
from ptolab.ops import OPS
from ptolab.ops import rules as r
from ptolab.ops.fifo import CONVERSIONS, EPILOGUE_LAYOUTS
from ptolab.ops.functions import core_of
from ptolab.ops.rings import (
    BY_ROWS,
    BY_ROWS_ODD,
    NO_SPLIT,
    TO_CUBE,
    TO_VECTOR,
    Ring,
    find_rings,
    imported_buffer,
    reservation,
    scales_of,
)
from ptolab.target import CoreKind, Target

_WAYS = {TO_VECTOR: "from cube to vector", TO_CUBE: "from vector to cube"}


class FifoChecks:
    def __init__(self, module: Module, target: Target) -> None:
        self.module = module
        self.target = target
        self.rings = find_rings(module, target)
        self.scales = {push for function, _ in module.functions() for push in scales_of(function, self.rings)}

    def of_op(self, function: Function, inst: Inst, kind: CoreKind | None) -> Iterator[str]:
        """`kind` is that of the code around the op, if it is declared."""
        action = OPS[inst.name].action
        if action == "import_reserved_buffer":
            imported_buffer(self.module, function, inst)
            return
        ring = self.rings[inst]
        if action == "set_quant":
            yield from _setter_faults(inst, ring)
            return
        needed = None if (action == "open_fifo" and inst.results) or "fifo" in inst.roles else core_of(inst)
        if (needed and kind != needed) or (kind is None and "fifo" in inst.roles):
            yield f"it must be in a function or a pto.section that is marked as {needed or 'cube or vector'} code"
        if action == "open_fifo":
            yield from self._memory_faults(ring)
            yield from _epilogue_faults(ring, kind)
        else:
            yield from self._transfer_faults(inst, ring, kind)

    def _memory_faults(self, ring: Ring) -> Iterator[str]:
        inst, a5 = ring.init, self.target.is_a5
        front_end = not inst.results
        if front_end and any(
            other.init is not inst and (other.function, other.id) == (ring.function, ring.id)
            for other in self.rings.values()
        ):
            yield f"this function has two pipes with id = {ring.id}"
        if {"gm_slot_tensor", "gm_slot_buffer"} <= set(inst.roles):
            yield "give either gm_slot_tensor or gm_slot_buffer, not both"
        view = ring.gm.type if ring.gm and isinstance(ring.gm.type, t.View) else None
        local = ring.to_vector or ring.to_cube
        if local or not (view or (ring.gm and not front_end)):
            for way, buffer in ((TO_VECTOR, ring.to_vector), (TO_CUBE, ring.to_cube)):
                if ring.directions & way and buffer is None:
                    yield f"a pipe {_WAYS[way]} needs the address of its consumer's buffer"
        if front_end and view and (size := _bytes(view)) and ring.slot_size not in (size, 2 * size):
            yield f"gm_slot_tensor has {size} bytes, so slot_size must be that or, if it is split, twice that"
        if "local_slot_num" in inst.attrs:
            if not (local and ring.gm) or (a5 and front_end):
                yield "local_slot_num applies only where popped tiles are loaded from global memory, as on A2/A3"
            if ring.local_slots > ring.slots:
                yield f"local_slot_num is {ring.local_slots}, which is more than the {ring.slots} slots of the ring"

    def _transfer_faults(self, inst: Inst, ring: Ring, kind: CoreKind | None) -> Iterator[str]:
        op = OPS[inst.name]
        produces = op.action in ("alloc_entry", "push")
        way = TO_VECTOR if produces == (kind == "cube") else TO_CUBE
        split = int(op.attr(inst, "split"))
        entry = inst.result if inst.results else inst.get("entry")
        type = entry.type if entry else None
        if "fifo" not in inst.roles and not ring.directions & way:
            yield f"its pipe has dir_mask = {ring.directions}, and carries nothing {_WAYS[way]}"
        if split >= BY_ROWS_ODD:
            if way == TO_CUBE and self.target.is_a5:
                yield f"from vector to cube, an odd split ({split}) exists only on A2/A3"
            if isinstance(type, t.View):
                yield f"an odd split ({split}) works only on tiles, not on views"
            if not (ring.gm and ring.directions & way and (ring.to_vector or ring.to_cube)):
                yield f"an odd split ({split}) needs a ring in global memory and a buffer for the consumer"
            if inst.results and way == TO_VECTOR and "valid_row" not in inst.roles:
                yield "the halves of an odd split differ, so it needs this core's valid rows and columns as operands"
        if isinstance(type, t.View):
            yield from _view_faults(type, ring, split)
        if op.action == "push" and way == TO_VECTOR and split and isinstance(type, t.Tile):
            axis = int(split not in (BY_ROWS, BY_ROWS_ODD))
            count, odd = type.valid[axis], split >= BY_ROWS_ODD
            if count is not None and count % 2 != odd:
                yield f"split = {split} is for an {'odd' if odd else 'even'} number of {r.AXES[axis]}, not {count}"
        if ring.epilogue and split != NO_SPLIT:
            yield "a pipe with acc_push_epilogue is not split, so split must be 0"
        if ring.epilogue and op.action == "push":
            quant = ring.epilogue["quant"]
            conversion = CONVERSIONS[quant]
            if not (isinstance(type, t.Tile) and type.space == "acc" and r.is_one_of(type.element, conversion.source)):
                yield f"the pipe's conversion, {quant}, takes an acc tile of {r.either(conversion.source.split())}"
            if conversion.scale and inst not in self.scales:
                yield f"{quant} needs a scale: put pto.set_quant_{conversion.scale} before this push, in the same block"

    def verify_pairs(self) -> None:
        for ring in dict.fromkeys(self.rings.values()):
            if not (ring.init.results or self.target.is_a5 or ring.gm):
                raise ring.init.error(
                    f"{ring.init.name}: on A2/A3 tiles pass through global memory, so it needs gm_slot_buffer"
                )
            for message in (*_pairing_faults(ring), *_split_faults(ring)):
                raise ring.init.error(f"{ring.init.name}: {message}")


def _bytes(view: t.View) -> int:
    """0 if the shape is not static."""
    return prod(extent or 0 for extent in view.shape) * view.element.size


def _is_reserved(ring: Ring) -> bool:
    return any(reservation(ring.function, value) for value in (ring.to_vector, ring.to_cube))


def _setter_faults(inst: Inst, ring: Ring) -> Iterator[str]:
    wanted = inst.name.rpartition("_")[2]
    conversion = CONVERSIONS.get(ring.epilogue.get("quant", ""))
    if conversion is None or conversion.scale != wanted:
        yield f"the pipe with id = {ring.id} has no acc_push_epilogue whose quant takes a {wanted} scale"


def _view_faults(entry: t.View, ring: Ring, split: int) -> Iterator[str]:
    slot = ring.gm.type if ring.gm else None
    if not isinstance(slot, t.View):
        yield "an entry that is a view needs a pipe whose slots are given as a tensor_view (gm_slot_tensor)"
    elif slot.element != entry.element or len(slot.shape) != len(entry.shape) or r.differ(slot.shape, entry.shape):
        yield f"the entry is {entry}, but the slots are {slot}"
    elif (size := _bytes(entry)) and ring.slot_size not in (size, 2 * size if split else size):
        yield f"the entry has {size} bytes, but slot_size is {ring.slot_size}"


def _epilogue_faults(ring: Ring, kind: CoreKind | None) -> Iterator[str]:
    """The producer converts what the consumer expects, so each end is checked against the other."""
    epilogue, peers = ring.epilogue, [end for end in ring.ends if end is not ring]
    if not epilogue:
        return
    if not _is_reserved(ring) and not ring.init.results:
        yield "with acc_push_epilogue, c2v_consumer_buf must come from pto.reserve_buffer or pto.import_reserved_buffer"
    if not peers:
        yield "no function opens the other end of this pipe"
    for peer in peers:
        if peer.epilogue.get("quant") != epilogue["quant"] or (kind != "cube" and peer.epilogue != epilogue):
            yield f"the other end, on line {peer.init.location.line}, must have the same acc_push_epilogue"
    if kind == "cube":
        return
    popped, conversion = set(ring.popped()), CONVERSIONS[epilogue["quant"]]
    if len(popped) != 1:
        yield f"the tiles popped from a pipe with acc_push_epilogue must have one type, but there are {len(popped)}"
    (tile,) = popped
    if not r.is_one_of(tile.element, conversion.result) or tile.element.name == "i8":  # saturation needs the sign
        yield f"{epilogue['quant']} gives {r.either(conversion.result.split())}, but {tile.element} is popped"
    layout = EPILOGUE_LAYOUTS[epilogue["layout"]]
    if tile.space != "vec" or not r.has_layout(tile, layout):
        yield f"{epilogue['layout']} gives a vec tile in {layout} layout, but the popped tile is {tile}"
    for end in ring.ends:
        if end.slot_size < tile.size:
            yield f"{tile.size} bytes are popped, but slot_size on line {end.init.location.line} is {end.slot_size}"
        for push in (inst for inst in end.users if OPS[inst.name].action == "push"):
            pushed = push["entry"].type
            if epilogue["quant"] == "no_convert" and isinstance(pushed, t.Tile) and pushed.element != tile.element:
                yield f"nothing converts the {pushed.element} pushed on line {push.location.line} to {tile.element}"


def _pairing_faults(ring: Ring) -> Iterator[str]:
    """Both ends must use the same event ids, and the only way to tell which they are is to find the other end."""
    if any("flag_base" in end.init.attrs for end in ring.ends) or not (ring.to_vector or ring.to_cube):
        return
    if not _is_reserved(ring):
        if len(ring.ends) == 1:
            yield "give a flag_base, or take the buffer from pto.reserve_buffer so that the other end can be found"
    elif len(ring.ends) != 2 or ring.ends[0].function is ring.ends[1].function:
        yield f"a reserved buffer joins two ends, in two functions, but {len(ring.ends)} open this one"
    elif len({(end.directions, end.slot_size, end.slots) for end in ring.ends}) > 1:
        yield "both ends of a pipe must have the same dir_mask, slot_size and slot_num"


def _split_faults(ring: Ring) -> Iterator[str]:
    def unsplit(end: Ring) -> set[bool]:
        return {inst.attrs.get("split", NO_SPLIT) == NO_SPLIT for inst in end.users if "split" in OPS[inst.name].attrs}

    earlier = ring.ends[: ring.ends.index(ring) + 1]
    if len(set[bool]().union(*map(unsplit, earlier))) > 1:
        yield "one pipe cannot be used both with split = 0 and with a split"
    declared = ring.init.attrs.get("nosplit")
    used = set[bool]().union(*map(unsplit, ring.ends))
    if declared is not None and used == {not declared}:
        yield f"nosplit is {str(declared).lower()}, but the ops that use the pipe {'split' if declared else 'do not'}"
    if len({end.init.attrs["nosplit"] for end in earlier if "nosplit" in end.init.attrs}) > 1:
        yield "the two ends of this pipe disagree on nosplit"
