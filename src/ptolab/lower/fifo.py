"""TPUSH, TPOP and TFREE, with their batched credits (pto-isa `npu/*/TPush.hpp`, `TPop.hpp` and `TFree.hpp`)."""

from __future__ import annotations

from ptolab.ir import Inst, Value
from ptolab.ir import types as t
from ptolab.ir.attributes import Number
from ptolab.lower import slots
from ptolab.lower.builder import CannotLower, InstBuilder, pipe_attribute
from ptolab.ops.rings import BOTH_WAYS, TO_CUBE, TO_VECTOR, Ring
from ptolab.target import Pipe

# The fields of the struct that an end keeps on the scalar unit's stack.
_PUSHED, _POPPED, _OWED, _SCALE = range(4)


def _require_space(inst: Inst, tile: t.Tile, space: str) -> None:
    """pto-isa does not compile a push or a pop of any other tile."""
    if tile.space != space:
        raise CannotLower(f"on this core the tile of {inst.name} must be in {space}, not in {tile.space}")


class FifoEnd:
    """One core's end of a fifo. It counts its pushes and pops, and the credits that the consumer still owes it."""

    def __init__(self, b: InstBuilder, ring: Ring) -> None:
        if not (ring.gm or b.target.is_a5):
            raise CannotLower(f"on {b.target.name} a pipe needs its ring in global memory")
        self.ring = ring
        self.outward, self.inward = (TO_VECTOR, TO_CUBE) if b.kind == "cube" else (TO_CUBE, TO_VECTOR)
        self.pipes = ring.pipes(b.kind, b.target)
        scale = next((user["scale"].type for user in ring.users if "scale" in user.roles), t.I64)
        self.fields = (t.INDEX, t.INDEX, t.INDEX, scale)
        handle = ring.init.result if ring.init.results else Value("fifo", t.FIFO)
        self.state = b.value("pto.declare_struct", {}, Value(handle.name, t.Struct(self.fields)))
        if ring.init.results:
            b.value("builtin.unrealized_conversion_cast", {"src": self.state}, handle)

    def _get(self, b: InstBuilder, field: int) -> Value:
        name = ("pushed", "popped", "owed", "scale")[field]
        return b.value("pto.struct_get", {"struct": self.state}, Value(name, self.fields[field]), path=[Number(field)])

    def _set(self, b: InstBuilder, field: int, value: Value) -> None:
        b.add("pto.struct_set", {"struct": self.state, "value": value}, path=[Number(field)])

    def _count(self, b: InstBuilder, field: int, amount: int = 1) -> Value:
        total = b.plus(self._get(b, field), amount)
        self._set(b, field, total)
        return total

    def _ends_batch(self, b: InstBuilder, count: Value) -> Value:
        return b.compare(b.remainder(count, self.ring.period), "eq", 0)

    def _signal(self, b: InstBuilder, verb: str, pipe: Pipe, direction: int, room: bool = False) -> None:
        """Each direction has one id for "data is ready", and the next for "there is room"."""
        id = self.ring.flag_base + int(room) + (2 if self._is_second_ring(direction) else 0)
        b.cluster_event(verb, pipe, id, both_lanes=not self.ring.nosplit)

    def _is_second_ring(self, direction: int) -> bool:
        """A fifo for both directions has the slots and the ids to the cube after those to the vector cores."""
        return direction == TO_CUBE and self.ring.directions == BOTH_WAYS

    def _global_offset(self, b: InstBuilder, direction: int, field: int) -> Value:
        ring = self.ring
        slot = b.plus(
            b.remainder(self._get(b, field), ring.slots), ring.slots if self._is_second_ring(direction) else 0
        )
        return b.times(slot, ring.slot_size)

    def _local_buffer(self, direction: int) -> Value:
        buffer = self.ring.to_vector if direction == TO_VECTOR else self.ring.to_cube
        if buffer is None:
            raise CannotLower("this pipe has no local buffer for tiles in that direction")
        return buffer

    def _local_offset(self, b: InstBuilder, field: int, pitch: int) -> Value:
        ring = self.ring
        return b.times(b.remainder(self._get(b, field), ring.local_slots if ring.gm else ring.slots), pitch)

    def _popped_address(self, b: InstBuilder, tile: t.Tile) -> Value:
        """From global memory, A5 lays the popped tiles end to end. Elsewhere each has a slot of `slot_size` bytes."""
        ring, buffer = self.ring, self._local_buffer(self.inward)
        pitch = tile.size if ring.gm and b.target.is_a5 else ring.slot_size
        offset = self._local_offset(b, _POPPED, pitch)
        if tile.size > pitch:
            with b.when(b.compare(offset, "sgt", 0)):
                b.halt("out-of-bounds", f"the popped tile has {tile.size} bytes, but its slots are {pitch} apart")
        if buffer.maker and (size := int(buffer.maker.attrs.get("size", 0))):
            end = b.plus(offset, tile.size)
            with b.when(b.compare(end, "sgt", size)):
                b.halt("out-of-bounds", f"the popped tile ends at byte {{}} of {buffer}, which reserves {size}", end)
        return b.plus(buffer, offset)

    def _await_room(self, b: InstBuilder) -> None:
        """The first round of the ring is free. After it, each credit opens one batch of slots."""
        if not self.ring.directions & self.outward:
            raise CannotLower(f"this pipe carries nothing from a {b.kind} core")
        pushed = self._get(b, _PUSHED)
        with b.when(b.compare(pushed, "sge", self.ring.slots)), b.when(self._ends_batch(b, pushed)):
            self._signal(b, "wait", self.pipes.push, self.outward, room=True)
            self._count(b, _OWED, -1)

    def _count_push(self, b: InstBuilder) -> None:
        with b.when(self._ends_batch(b, self._count(b, _PUSHED))):
            self._count(b, _OWED)

    def _release(self, b: InstBuilder) -> None:
        with b.when(self._ends_batch(b, self._get(b, _POPPED))):
            self._signal(b, "set", self.pipes.free, self.inward, room=True)

    # One method for each action of the op table

    def alloc_entry(self, b: InstBuilder, inst: Inst) -> None:
        self._await_room(b)
        slots.point_at_slot(b, inst, self.ring, self._global_offset(b, self.outward, _PUSHED))
        self._count_push(b)

    def push(self, b: InstBuilder, inst: Inst) -> None:
        """An entry that is a view has been filled by the kernel itself, so only the signal is left to do."""
        ring, tile = self.ring, inst["entry"]
        if isinstance(tile.type, t.Tile):
            _require_space(inst, tile.type, "acc" if b.kind == "cube" else "vec")
            self._await_room(b)
            quant = ring.epilogue.get("quant", "")
            role = "fp" if quant.endswith("_vec") else "pre_quant" if quant.endswith("_scalar") else ""
            fits = isinstance(self.fields[_SCALE], t.Tile) == (role == "fp")
            scale = {role: self._get(b, _SCALE)} if role and fits else {}
            if ring.gm:
                offset = self._global_offset(b, self.outward, _PUSHED)
                slot = slots.slot_view(b, inst, ring, offset, tile, slots.pushed_element(ring, tile.type))
                b.add("pto.tstore", {"src": tile, "dst": slot, **scale}, **slots.epilogue_attributes(ring))
            else:
                address = b.plus(self._local_buffer(self.outward), self._local_offset(b, _PUSHED, ring.slot_size))
                slots.write_local_slot(b, inst, ring, address, scale)
            self._count_push(b)
        self._signal(b, "set", self.pipes.push, self.outward)

    def pop(self, b: InstBuilder, inst: Inst) -> None:
        ring, entry = self.ring, slots.entry_of(inst)
        if not ring.directions & self.inward:
            raise CannotLower(f"this pipe carries nothing to a {b.kind} core")
        self._signal(b, "wait", self.pipes.pop, self.inward)
        if not isinstance(entry.type, t.Tile):
            slots.point_at_slot(b, inst, ring, self._global_offset(b, self.inward, _POPPED))
            self._count(b, _POPPED)
            return
        _require_space(inst, entry.type, "mat" if b.kind == "cube" else "vec")
        address = self._popped_address(b, entry.type)
        if inst.results:
            valid = {role: inst.get(role) for role in ("valid_row", "valid_col")}
            b.value("pto.alloc_tile", {"addr": address, **valid}, entry)
        else:
            b.value("pto.tassign", {"tile": entry, "addr": address}, entry.type)
        if ring.gm:
            offset = self._global_offset(b, self.inward, _POPPED)
            b.add("pto.tload", {"src": slots.slot_view(b, inst, ring, offset, entry, entry.type.element), "dst": entry})
        else:
            b.add("ptolab.slot_arrival", {"dst": entry}, pipe=pipe_attribute(self.pipes.pop))
        self._count(b, _POPPED)
        if ring.gm:
            self._release(b)

    def free(self, b: InstBuilder, inst: Inst) -> None:
        """A pop from global memory has already released its slot, unless it only gave a view of it."""
        entry = inst.get("entry")
        if not self.ring.gm or (entry and isinstance(entry.type, t.View)):
            self._release(b)

    def set_quant(self, b: InstBuilder, inst: Inst) -> None:
        self._set(b, _SCALE, inst["scale"])

    def close(self, b: InstBuilder) -> None:
        """The destructor: a producer cannot go on until the consumer has released every complete batch."""
        if self.ring.directions & self.outward:
            with b.repeat(self._get(b, _OWED)):
                self._signal(b, "wait", self.pipes.push, self.outward, room=True)
