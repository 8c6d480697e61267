"""TPUSH, TPOP and TFREE, with their batched credits (pto-isa `npu/*/TPush.hpp`, `TPop.hpp` and `TFree.hpp`)."""

from __future__ import annotations

from functools import partial
from typing import Any

from ptolab.diagnostics import InputError
from ptolab.events import Action
from ptolab.ir import Inst
from ptolab.ir import types as t
from ptolab.ir.nodes import constant_of
from ptolab.machine.plans.slots import plan_gm_pop, plan_gm_push, plan_local_pop, plan_local_push
from ptolab.machine.translate import descriptors, sync
from ptolab.machine.translate.values import Code, ViewValue
from ptolab.machine.translate.writer import Handler, Untranslatable, Writer
from ptolab.ops import OPS
from ptolab.ops.rings import BOTH_WAYS, BY_COLS, BY_ROWS, NO_SPLIT, TO_CUBE, TO_VECTOR, Ring, reservation
from ptolab.target import Pipe


class End:
    """This core's end of a ring, with the variables that count its pushes and pops."""

    def __init__(self, w: Writer, ring: Ring) -> None:
        self.w = w
        self.ring = ring
        self.pushed, self.popped, self.owed, self.scale = (w.assign("0") for _ in range(4))
        self.on_cube = w.kind == "cube"
        self.outward, self.inward = (TO_VECTOR, TO_CUBE) if self.on_cube else (TO_CUBE, TO_VECTOR)
        self.push_pipe = Pipe.FIX if self.on_cube else Pipe.MTE3
        reader = Pipe.MTE1 if self.on_cube else Pipe.V
        self.pop_pipe = Pipe.MTE2 if ring.gm else reader
        self.free_pipe = reader if w.target.is_a5 and (self.on_cube or not ring.gm) else Pipe.MTE2
        self.root = w.extents(ring.gm).root if ring.gm else ""

    def signal(self, action: Action, pipe: Pipe, direction: int, room: bool = False) -> None:
        """Each direction has one id for "data ready", and the next for "there is room"."""
        id = self.ring.flag_base + room + 2 * (direction == TO_CUBE and self.ring.directions == BOTH_WAYS)
        sync.cluster_event(self.w, action, pipe, id, both_lanes=not self.ring.nosplit)

    def gm_slot(self, direction: int, count: Code, extra: Any = 0) -> Any:
        """A ring for both directions has the slots to the cube after those to the vector cores."""
        ring, w = self.ring, self.w
        assert ring.gm
        base = w[ring.gm].address if isinstance(w[ring.gm], ViewValue) else w[ring.gm]
        first = ring.slots * (direction == TO_CUBE and ring.directions == BOTH_WAYS)
        return w.linear(
            base, [(first, ring.slot_size), (Code(f"({count.text} % {ring.slots})"), ring.slot_size), (extra,)]
        )

    def local_slot(self, direction: int, count: Code) -> Any:
        ring, w = self.ring, self.w
        buffer = ring.to_vector if direction == TO_VECTOR else ring.to_cube
        if buffer is None:
            raise Untranslatable("this pipe has no local buffer for tiles in that direction", "invalid")
        slots = ring.local_slots if ring.gm else ring.slots
        return w.linear(w[buffer], [(Code(f"({count.text} % {slots})"), ring.slot_size)])

    def await_room(self) -> None:
        ring, w, pushed = self.ring, self.w, self.pushed.text
        if not ring.directions & self.outward:
            raise Untranslatable(f"this pipe carries nothing from a {w.kind} core", "invalid")
        with w.under(f"if {pushed} >= {ring.slots} and not {pushed} % {ring.period}"):
            self.signal(Action.RECEIVE, self.push_pipe, self.outward, room=True)
            w.emit(f"{self.owed.text} -= 1")

    def count_push(self) -> None:
        self.w.emit(f"{self.pushed.text} += 1; {self.owed.text} += not {self.pushed.text} % {self.ring.period}")

    def release(self) -> None:
        with self.w.under(f"if not {self.popped.text} % {self.ring.period}"):
            self.signal(Action.SEND, self.free_pipe, self.inward, room=True)

    def close(self) -> None:
        """The producer cannot return until the consumer has released every complete batch."""
        if self.ring.directions & self.outward:
            self.w.inst = self.ring.init
            with self.w.under(f"for _ in range({self.owed.text})"):
                self.signal(Action.RECEIVE, self.push_pipe, self.outward, room=True)


def _ring(w: Writer, inst: Inst) -> Ring:
    try:
        return w.executable.rings[inst]
    except InputError as error:
        raise Untranslatable(
            f"{error.message} (line {error.location.line if error.location else '?'})", "invalid"
        ) from None


def idles_second_lane(w: Writer) -> bool:
    """On A5 only lane 0 takes part in a pipe that is not split, and ptoas keeps lane 1 out of the function."""
    if not (w.target.is_a5 and w.kind == "vector" and "open_fifo" in w.actions):
        return False
    insts = list(w.function.walk())
    if any(inst.name == "pto.get_subblock_idx" for inst in insts):
        return False
    try:
        return any(
            _ring(w, inst).nosplit for inst in insts if inst.name in OPS and OPS[inst.name].action == "open_fifo"
        )
    except Untranslatable:
        return False


def _end(w: Writer, inst: Inst) -> End:
    end: End | None = w.state.get(_ring(w, inst))
    if end is None:
        raise Untranslatable(f"the pipe of {inst.name} was not initialized on this core", "invalid")
    return end


def _reserved(w: Writer, inst: Inst) -> None:
    key = reservation(w.function, inst.result)
    assert key
    owner = w.executable.symbols.get(key[0])
    found = [i for i in (owner.walk() if owner else ()) if i.name == "pto.reserve_buffer" and i.attrs["name"] == key[1]]
    if not found:
        raise Untranslatable(f"@{key[0]} reserves no buffer named '{key[1]}'", "invalid")
    attrs = found[0].attrs
    w.define(
        inst.result,
        int(attrs["base"]) if attrs.get("base", -1) >= 0 else w.executable.private(key, attrs.get("size", 0)),
    )


def _open(w: Writer, inst: Inst) -> None:
    ring = _ring(w, inst)
    if not (ring.gm or w.target.is_a5):
        raise Untranslatable(f"on {w.target.name} a pipe needs its ring in global memory", "invalid")
    end = w.state[ring] = End(w, ring)
    w.cleanups.append(end.close)
    for result in inst.results:
        w.define(result, 0)


def _lane(w: Writer) -> Any:
    if w.kind == "cube" or w.inst.attrs.get("split", NO_SPLIT) == NO_SPLIT:
        return 0
    return w["lane"] if "lane" in w.inst.roles else w.assign("core.launch_values['subblock_idx']")


def _give_entry(w: Writer, end: End, direction: int, count: Code) -> None:
    """Points a view at the slot itself. A lane gets its own half."""
    inst, gm = w.inst, end.ring.gm
    type = (inst.results or [inst["entry"]])[0].type
    if not isinstance(type, t.View) or gm is None:
        raise Untranslatable("an entry that is a view needs a pipe whose ring is in global memory", "invalid")
    view = descriptors.dense_view(type, 0)
    rows, cols = (1, *view.shape)[-2:]
    half = {BY_ROWS: rows * cols, BY_COLS: cols}.get(inst.attrs.get("split", NO_SPLIT), 0) * type.element.size
    address = descriptors.settled(w, end.gm_slot(direction, count, w.linear(0, [(_lane(w), half)])))
    if not inst.results:
        return descriptors.rebind(w, "entry", address)
    strides = [constant_of(stride) for stride in gm.maker.all("strides")] if gm.maker else []
    if len(strides) == len(view.shape) and None not in strides:
        view = view._replace(strides=tuple(map(int, strides)))  # type: ignore[arg-type]
    w.passed[inst.result] = gm
    return w.define(inst.result, view._replace(address=address))


def _alloc_entry(w: Writer, inst: Inst) -> None:
    end = _end(w, inst)
    end.await_room()
    _give_entry(w, end, end.outward, end.pushed)
    end.count_push()


def _push(w: Writer, inst: Inst) -> None:
    end = _end(w, inst)
    ring, quant = end.ring, end.ring.epilogue.get("quant", "")
    if isinstance(inst["entry"].type, t.Tile):
        end.await_room()
        scales = end.scale if quant.endswith("_vec") else None
        if ring.gm:
            number = w.drafted(plan_gm_push, ring, _lane(w), scales, end.root)
            arguments = w.log(number, [end.gm_slot(end.outward, end.pushed)])
        else:
            number = w.drafted(plan_local_push, ring, _lane(w), scales, end.local_slot(end.outward, end.pushed))
            arguments = w.log(number)
        w.perform(number, arguments + [end.scale.text] * quant.endswith("_scalar"))
        end.count_push()
    end.signal(Action.SEND, end.push_pipe, end.outward)


def _pop(w: Writer, inst: Inst) -> None:
    end, entry = _end(w, inst), (inst.results or [inst["entry"]])[0]
    if not end.ring.directions & end.inward:
        raise Untranslatable(f"this pipe carries nothing to a {w.kind} core", "invalid")
    end.signal(Action.RECEIVE, end.pop_pipe, end.inward)
    if not isinstance(entry.type, t.Tile):
        _give_entry(w, end, end.inward, end.popped)
        w.emit(f"{end.popped.text} += 1")
        return
    address = end.local_slot(end.inward, end.popped)
    if inst.results:
        place = partial(descriptors.place_tile, w.place, repr(entry), entry.type)
        w.define(entry, w.memo(place, address, descriptors.valid_of(w, entry.type)))
    else:
        descriptors.rebind(w, "entry", descriptors.moved_tile(w, "entry", address))
    if end.ring.gm:
        number = w.drafted(plan_gm_pop, end.ring, repr(entry), w[entry], _lane(w), end.root)
        w.perform(number, w.log(number, [end.gm_slot(end.inward, end.popped)]))
    else:
        number = w.drafted(plan_local_pop, repr(entry), w[entry], end.pop_pipe)
        w.perform(number, w.log(number))
    w.emit(f"{end.popped.text} += 1")
    if end.ring.gm:
        end.release()


def _free(w: Writer, inst: Inst) -> None:
    """A pop from global memory has already released its slot, unless it only gave a view of it."""
    end, entry = _end(w, inst), inst.get("entry")
    if not end.ring.gm or (entry and isinstance(entry.type, t.View)):
        end.release()


HANDLERS: dict[str, Handler] = {
    "reserve_buffer": _reserved,
    "import_reserved_buffer": _reserved,
    "open_fifo": _open,
    "alloc_entry": _alloc_entry,
    "push": _push,
    "pop": _pop,
    "free": _free,
    "set_quant": lambda w, inst: w.emit(f"{_end(w, inst).scale.text} = {w.code(w['scale'])}"),
}
