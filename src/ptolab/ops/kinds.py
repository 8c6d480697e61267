"""Tells instructions apart, and builds the few that passes add, so that no pass needs to spell an op's name."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from ptolab.ir import Attribute, Block, Enum, Inst, Value
from ptolab.ir import types as t
from ptolab.ops import OPS
from ptolab.ops.sync import named_pipe
from ptolab.target import CoreKind, Pipe

# How many flag ids, from 0 up, pto-isa's own code uses between the pipes of a vector core; by op or by action.
_LIBRARY_IDS = {"pto.ttrans": 1, "mgather": 1, "mscatter": 1, "transfer": 2, "collective": 3}

TAIL_BARRIER = "pto.auto_sync_tail_barrier"  # marks the barrier with which sync insertion ends a function


def action_of(inst: Inst) -> str:
    """The action on the instruction's row; "" for control flow, and for an op that the table lacks."""
    op = OPS.get(inst.name)
    return op.action if op else ""


def is_plain_move(inst: Inst) -> bool:
    """Whether it is a `tmov`, and not a move of or into a window."""
    return inst.name == "pto.tmov"


def is_plain_load_or_store(inst: Inst) -> bool:
    """A prefetch is neither."""
    return inst.name in ("pto.tload", "pto.tstore")


def is_bitcast(inst: Inst) -> bool:
    return inst.name == "pto.bitcast"


def places_its_tiles(module: Inst) -> bool:
    """Whether the author has given tiles their addresses, as at level 3."""
    return any(action_of(inst) in ("alloc_tile", "alloc_multi_tile") and "addr" in inst.roles for inst in module.walk())


def is_full_barrier(inst: Inst) -> bool:
    return inst.name == "pto.barrier" and named_pipe(inst) is Pipe.ALL


def wants_flag_tail(attrs: Mapping[str, Attribute]) -> bool:
    """Whether a function is to end with a flag from MTE3 to S instead of a full barrier."""
    return bool(attrs.get("pto.auto_sync_tail_hint") == "mte3-to-s-event0")


def library_flag_ids(inst: Inst) -> Iterable[int]:
    """The flag ids that pto-isa uses by itself while the op runs."""
    op = OPS.get(inst.name)
    if op and "sync_id" in op.attrs:  # the flag with which a DMA engine's queue is filled
        return [op.attr(inst, "sync_id")]
    return range(_LIBRARY_IDS.get(inst.name, _LIBRARY_IDS.get(action_of(inst), 0)))


def make_flag(action: str, source: Pipe, dest: Pipe, id: int | Value, at: Inst) -> Inst:
    """`action` is "set_flag" or "wait_flag"."""
    pipes = {"src_pipe": Enum(source.spelling), "dst_pipe": Enum(dest.spelling)}
    if isinstance(id, Value):
        return Inst.build(f"pto.{action}_dyn", {"id": id}, pipes, at=at)
    return Inst.build(f"pto.{action}", None, pipes | {"event_id": Enum(f"EVENT_ID{id}")}, at=at)


def make_barrier(pipe: Pipe, at: Inst) -> Inst:
    return Inst.build("pto.barrier", None, {"pipe": Enum(pipe.spelling)}, at=at)


def make_allocation(name: str, tile: t.Tile, at: Inst) -> Inst:
    return Inst.build("pto.alloc_tile", results={name: tile}, at=at)


def make_section(kind: CoreKind, insts: Iterable[Inst]) -> Inst:
    body = Block(insts=insts)
    section = Inst.build(f"pto.section.{kind}", at=body.insts[0])
    section.regions = [[body]]
    return section
