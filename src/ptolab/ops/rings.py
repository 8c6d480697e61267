"""Works out each fifo of a module as ptoas does: its shape, its memory, its two ends and its event ids."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

from ptolab.ir import Function, Inst, Module, Value
from ptolab.ir import types as t
from ptolab.ir.attributes import unqualified
from ptolab.ops import OPS
from ptolab.target import EVENT_IDS, CoreKind, Pipe, Target

TO_VECTOR, TO_CUBE, BOTH_WAYS = 1, 2, 3  # the values of `dir_mask`
NO_SPLIT, BY_ROWS, BY_COLS, BY_ROWS_ODD, BY_COLS_ODD = range(5)  # the values of `split`

_USERS = ("alloc_entry", "push", "pop", "free", "set_quant", "close_fifo")


class FifoPipes(NamedTuple):
    """The pipes on which one end of a fifo waits and signals."""

    push: Pipe
    pop: Pipe
    free: Pipe


@dataclass(eq=False, slots=True)
class Ring:
    """One end of a fifo: what one function's initializing op sets up."""

    init: Inst
    function: Function
    directions: int
    slot_size: int
    slots: int
    local_slots: int
    gm: Value | None  # the ring in global memory; None for A5's rings in the consumer's own buffer
    to_vector: Value | None  # the address of the consumer's slots in UB
    to_cube: Value | None  # and in L1
    id: int | None  # as the front-end ops name it
    users: list[Inst] = field(default_factory=list)
    ends: list[Ring] = field(default_factory=list)  # this one and its peers
    flag_base: int = -1
    nosplit: bool = False

    @property
    def flag_count(self) -> int:
        return 4 if self.directions == BOTH_WAYS else 2

    @property
    def period(self) -> int:
        """Credits are batched: one stands for this many free slots (pto-isa `TPush.hpp`)."""
        return self.slots if self.slots <= 2 else self.slots // 2

    @property
    def epilogue(self) -> Mapping[str, str]:
        """The fixpipe's `layout`, `quant` and `relu` for pushes from the accumulator, if the fifo has them."""
        given = self.init.attrs.get("acc_push_epilogue")
        return given if isinstance(given, dict) else {}

    def pipes(self, kind: CoreKind, target: Target) -> FifoPipes:
        """As in pto-isa's `TPush.hpp`, `TPop.hpp` and `TFree.hpp`."""
        push, reader = (Pipe.FIX, Pipe.MTE1) if kind == "cube" else (Pipe.MTE3, Pipe.V)
        frees_after_reading = target.is_a5 and (kind == "cube" or not self.gm)
        return FifoPipes(push, Pipe.MTE2 if self.gm else reader, reader if frees_after_reading else Pipe.MTE2)

    def popped(self) -> list[t.Tile]:
        """The types of the tiles that are popped, at any end."""
        pops = (inst for end in self.ends for inst in end.users if OPS[inst.name].action == "pop")
        return [type for inst in pops if isinstance(type := (inst.get("entry") or inst.result).type, t.Tile)]


def reservation(function: Function, value: Value | None) -> tuple[str, str] | None:
    """The function and name of the `reserve_buffer` that an address comes from, directly or by import."""
    maker = value.maker if value else None
    if maker is None or maker.name not in ("pto.reserve_buffer", "pto.import_reserved_buffer"):
        return None
    return unqualified(maker.attrs.get("peer_func", function.symbol)), str(maker.attrs["name"])


def reserving(function: Function | None, name: str) -> Inst | None:
    """The `reserve_buffer` of a function that has this name."""
    insts = function.walk() if function else ()
    return next((inst for inst in insts if inst.name == "pto.reserve_buffer" and inst.attrs["name"] == name), None)


def imported_buffer(module: Module, function: Function, inst: Inst) -> Inst:
    """The `reserve_buffer` that an import names: in a function of the same module, or else in the one public one."""
    name = unqualified(inst.attrs["peer_func"])
    modules = [module, *(inner for inner in module.walk() if isinstance(inner, Module))]
    siblings = next(inner.body.insts for inner in modules if function in inner.body.insts)
    peers = [peer for peer in siblings if isinstance(peer, Function) and peer.symbol == name and peer.defined] or [
        peer
        for peer, _ in module.functions()
        if name in (peer.symbol, peer.attrs.get("pto.ptodsl.logical_name"))
        and peer.attrs.get("sym_visibility") != "private"
    ]
    if len(peers) != 1:
        found = "several public functions have" if peers else "no function here, and no public one elsewhere, has"
        raise inst.error(f"{inst.name}: {found} the name @{name}")
    if reserve := reserving(peers[0], inst.attrs["name"]):
        return reserve
    raise inst.error(f'{inst.name}: @{name} reserves no buffer called "{inst.attrs["name"]}"')


def scales_of(function: Function, rings: Mapping[Inst, Ring]) -> dict[Inst, Inst]:
    """For each push that has one, the last op before it in its block that sets a scale for its fifo."""
    scales = {}
    for block in function.walk_blocks():
        latest: dict[Ring, Inst] = {}
        for inst in block.insts:
            if inst in rings and OPS[inst.name].action == "set_quant":
                latest[rings[inst]] = inst
            elif inst in rings and OPS[inst.name].action == "push" and rings[inst] in latest:
                scales[inst] = latest[rings[inst]]
    return scales


def find_rings(module: Module, target: Target) -> dict[Inst, Ring]:
    """The ring of each op that initializes or uses one. Raises InputError where there is none, or no ids are left."""
    rings = [ring for function, _ in module.functions() for ring in _rings_of(function, target)]
    owners: dict[Hashable, Ring] = {}
    for ring in rings:
        ring.ends = [ring]
        for key in _peer_keys(ring):
            other = owners.setdefault(key, ring)
            if other.ends is not ring.ends:
                joined = other.ends + ring.ends
                for end in joined:
                    end.ends = joined
    taken: dict[Function, set[int]] = {ring.function: set() for ring in rings}
    for ring in sorted(
        rings, key=lambda ring: (ring.id is None, ring.id or 0, ring.directions * (ring.id is not None))
    ):
        if ring.flag_base < 0:
            _settle(ring.ends, taken)
    return {inst: ring for ring in rings for inst in (ring.init, *ring.users)}


def _rings_of(function: Function, target: Target) -> list[Ring]:
    rings: list[Ring] = []
    for inst in function.walk():
        action = OPS[inst.name].action if inst.name in OPS else ""
        if action == "open_fifo":
            rings.append(_ring(inst, function, target))
        elif action in _USERS:
            handle, id = inst.get("fifo"), inst.attrs.get("id", 0)
            found = [ring for ring in rings if (ring.init is handle.maker if handle else ring.id == id)]
            if not found:
                what = f"{handle} does not come straight from" if handle else f"id = {id} matches no earlier"
                raise inst.error(f"{what} op that initializes a pipe in this function")
            found[-1].users.append(inst)
    return rings


def _ring(inst: Inst, function: Function, target: Target) -> Ring:
    attrs = inst.attrs
    directions, size = attrs.get("dir_mask", 0), attrs.get("slot_size", 0)
    slots: int = attrs.get("slot_num", 4 if directions == BOTH_WAYS else 8)
    local_slots: int = attrs.get("local_slot_num", slots)
    if directions not in (TO_VECTOR, TO_CUBE, BOTH_WAYS):
        raise inst.error("dir_mask must be 1 (cube to vector), 2 (vector to cube) or 3 (both)")
    if min(size, slots, local_slots) <= 0:
        raise inst.error("slot_size, slot_num and local_slot_num must be above 0")
    if inst.results:
        gm, id = inst.get("gm_addr"), attrs.get("__pto.frontend_id")
        to_vector = inst.get("local_addr")
        to_cube = inst.get("peer_local_addr") if directions == BOTH_WAYS else to_vector
    else:
        gm = inst.get("gm_slot_tensor") or (None if target.is_a5 else inst.get("gm_slot_buffer"))
        id = attrs.get("id", 0)
        to_vector, to_cube = inst.get("c2v_consumer_buf"), inst.get("v2c_consumer_buf")
    to_vector = to_vector if directions & TO_VECTOR else None
    to_cube = to_cube if directions & TO_CUBE else None
    id = id if isinstance(id, int) else None
    return Ring(inst, function, int(directions), int(size), int(slots), int(local_slots), gm, to_vector, to_cube, id)


def _peer_keys(ring: Ring) -> Iterator[Hashable]:
    """Two ends meet at a reserved buffer or, if they have none, at their id."""
    keys = [key for value in (ring.to_vector, ring.to_cube) if (key := reservation(ring.function, value))]
    yield from keys
    if not keys and ring.id is not None:
        yield ring.id, ring.directions


def _settle(ends: list[Ring], taken: Mapping[Function, set[int]]) -> None:
    width = ends[0].flag_count
    used = set[int]().union(*(taken[end.function] for end in ends))
    written = [int(end.init.attrs["flag_base"]) for end in ends if end.init.attrs.get("flag_base", -1) >= 0]
    base = written[0] if written else next(b for b in count(0, 2) if used.isdisjoint(range(b, b + width)))
    if base + width > EVENT_IDS:
        raise ends[0].init.error(
            f"the pipes of one function must fit in {EVENT_IDS} event ids; this needs {base + width}"
        )
    declared = [end.init.attrs["nosplit"] for end in ends if "nosplit" in end.init.attrs]
    splits = [user.attrs["split"] for end in ends for user in end.users if "split" in user.attrs]
    for end in ends:
        end.flag_base = base
        end.nosplit = bool(declared[0] if declared else splits and splits[0] == NO_SPLIT)
        taken[end.function].update(range(base, base + width))
