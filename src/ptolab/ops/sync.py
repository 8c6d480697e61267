"""Ops that order work: flags, barriers and buffer ids within a core; events between cores; fences and cache ops."""

from __future__ import annotations

from collections.abc import Iterator
from math import prod
from typing import NamedTuple

from ptolab.ir import Inst, Value
from ptolab.ir import types as t
from ptolab.ops import rules as r
from ptolab.ops.definition import ANY, POINTER, VIEW, Attr, Op, OpView, integer, takes, updates
from ptolab.target import (
    BUFFER_IDS,
    CACHE_LINE,
    EVENT_IDS,
    FFTS_MODES,
    FLAG_IDS,
    LANES,
    PIPES_BY_SPELLING,
    QUEUES,
    Pipe,
    Target,
)
from ptolab.traits import Trait

# `record_event`, `barrier_sync` and `get_buf` name a kind of op instead of a pipe (PTOAS `PTOSyncUtils.cpp`).
_PIPES = PIPES_BY_SPELLING | {
    "TLOAD": Pipe.MTE2,
    "TSTORE_VEC": Pipe.MTE3,
    **dict.fromkeys(("TMOV_M2L", "TMOV_M2B"), Pipe.MTE1),
    **dict.fromkeys(("TSTORE_ACC", "TMOV_M2S", "TMOV_V2M"), Pipe.FIX),
    "TMATMUL": Pipe.M,
    **dict.fromkeys(("TVEC", "TVECWAIT_EVENT", "TMOV_M2V"), Pipe.V),
}


class SyncRange(NamedTuple):
    """The ids and pipes that a sync op may name on one target."""

    ids: range
    pipes: tuple[Pipe, ...]


_SIGNALLING = (Pipe.V, Pipe.MTE1, Pipe.MTE2, Pipe.MTE3, Pipe.FIX)
_FLAG = SyncRange(range(FLAG_IDS), QUEUES)
_BUFFER = SyncRange(range(BUFFER_IDS), QUEUES)
_FFTS = SyncRange(range(EVENT_IDS), _SIGNALLING)
_FFTS_OR_SCALAR = SyncRange(range(EVENT_IDS), (Pipe.S, *_SIGNALLING))
_INTRA_BLOCK = SyncRange(range(LANES * EVENT_IDS), (Pipe.S, *_SIGNALLING))

# The ops, their limits on A2/A3, and their limits on A5. The verifier, the machine, the DSL and the manual all follow
# this table. Sources: the Ascend C manual's sync pages for the ids, and ptoas 0.80's verifier for the pipes.
LIMITS = (
    (("set_flag", "wait_flag", "set_flag_dyn", "wait_flag_dyn", "record_event", "wait_event"), _FLAG, _FLAG),
    (("get_buf", "rls_buf", "get_buf_dyn", "rls_buf_dyn"), _BUFFER, _BUFFER),
    (("sync.set", "set_cross_block"), _FFTS, _FFTS),
    (("sync.wait", "wait_cross_block"), _FFTS, _FFTS_OR_SCALAR),
    (("set_intra_block", "wait_intra_block"), _FFTS, _INTRA_BLOCK),
)
SYNCALL_WORDS = CACHE_LINE // 4  # the size of a soft syncall's workspace
_LIMITS_BY_NAME = {f"pto.{name}": (older, a5) for names, older, a5 in LIMITS for name in names}


def id_range(inst_name: str, target: Target) -> range:
    """The ids that an op such as "pto.sync.set" may name."""
    return _LIMITS_BY_NAME[inst_name][target.is_a5].ids


def legal_pipes(inst_name: str, target: Target) -> tuple[Pipe, ...]:
    """The pipes that it may name, on a core that has them."""
    return _LIMITS_BY_NAME[inst_name][target.is_a5].pipes


def named_pipe(inst: Inst, attr: str = "pipe") -> Pipe | None:
    """The pipe that an attribute stands for; None for one that the dialect spells but no core has."""
    return _PIPES.get(str(inst.attrs[attr]))


def sync_id(inst: Inst) -> int | Value:
    """The id of a flag, an event or a buffer, whichever way it is written."""
    if "id" in inst.roles:
        return inst["id"]
    written = inst.attrs.get("event_id", inst.attrs.get("buf_id"))
    if isinstance(written, str) and written.startswith("EVENT_ID"):
        return int(written.removeprefix("EVENT_ID"))
    if not isinstance(written, int):
        raise inst.error(f"{inst.name} needs an integer id")
    return int(written)


def named_pipes(inst: Inst) -> dict[str, Pipe | None]:
    """The one or two pipes of a sync op, by attribute."""
    return {name: named_pipe(inst, name) for name in ("pipe", "src_pipe", "dst_pipe") if name in inst.attrs}


def _within_limits(use: OpView) -> Iterator[str]:
    name, target = use.inst.name, use.target
    ids, pipes = id_range(name, target), legal_pipes(name, target)
    for attr, pipe in named_pipes(use.inst).items():
        if pipe not in pipes:
            yield f"on {r.arch(use)} it can name {r.either([p.spelling for p in pipes])}, not {use.inst.attrs[attr]}"
    given = sync_id(use.inst)
    id = given if isinstance(given, int) else r.constant(use, given)
    if id is not None and id not in ids:
        hint = ""
        if use.op.compute == "ffts" and target.is_a5 and id in _INTRA_BLOCK.ids:
            verb = use.op.action.removesuffix("_event")
            hint = f"; to reach the second vector core with ids from {EVENT_IDS} up, use pto.{verb}_intra_block"
        yield f"on {r.arch(use)} the id must be from 0 to {ids[-1]}, not {id}{hint}"


def _mode(use: OpView) -> Iterator[str]:
    mode, fixed = int(use.attr("ffts_mode")), use.op.attrs["ffts_mode"].default
    if mode not in FFTS_MODES:
        yield f"ffts_mode must be {r.either(FFTS_MODES)}, not {mode}"
    if use.inst.name.endswith("_block") and mode != fixed:
        verb = use.op.action.removesuffix("_event")
        yield f"it cannot be given ffts_mode = {mode}; write pto.sync.{verb} to choose a mode"


def _syncall(use: OpView) -> Iterator[str]:
    if "old_scratch" in use:
        yield (
            "a soft syncall no longer takes scratch tiles in UB or L1, as pto-isa's SYNCALL dropped them in July 2026; "
            "pass only the workspace in global memory and, if you like, the number of cores"
        )
    if use.attr("mode") == "hard":
        if use.inst.operands:
            yield "a hard syncall takes no operands"
        return
    if "workspace" not in use:
        yield "a soft syncall needs a workspace in global memory"
    yield from r.elements("workspace cores", "i32")(use)
    workspace = use.inst["workspace"].type
    if isinstance(workspace, t.MemRef):
        yield "the workspace must be a !pto.ptr or a view, not a memref"
    if isinstance(workspace, t.View) and prod(CACHE_LINE if n is None else n for n in workspace.shape) < SYNCALL_WORDS:
        yield f"the workspace must span a cache line, {SYNCALL_WORDS} elements, but is {r.dims(workspace.shape)}"


def _in_gm(use: OpView) -> Iterator[str]:
    spaces = [value.type.space for value in use.inst.operands if isinstance(value.type, t.Pointer)]
    for space in (*spaces, use.inst.attrs.get("space", "gm")):
        if space != "gm":
            yield f"it works on global memory, not on {space}"


def _flags(action: str, by_op_type: str) -> tuple[Op, ...]:
    form = "[@src_pipe, @dst_pipe, @event_id]"
    pipes = [Attr("src_pipe", None, "pipe"), Attr("dst_pipe", None, "pipe")]
    types = [Attr("src_pipe", None, "sync_op_type"), Attr("dst_pipe", None, "sync_op_type")]
    event = Attr("event_id", None, "event")
    return (
        Op(action, (), form, attrs=[*pipes, event], traits=Trait.SYNCHRONIZES, rules=[_within_limits]),
        Op(
            f"{action}_dyn",
            [integer("id")],
            "[@src_pipe, @dst_pipe, $id]",
            action=action,
            attrs=pipes,
            traits=Trait.SYNCHRONIZES,
            rules=[_within_limits],
        ),
        Op(
            by_op_type,
            (),
            form,
            action=action,
            attrs=[*types, event],
            traits=Trait.SYNCHRONIZES,
            rules=[_within_limits],
            aliases={"src_op": "src_pipe", "dst_op": "dst_pipe"},
        ),
    )


def _buffer_ids(action: str) -> tuple[Op, ...]:
    attrs, aliases = [Attr("pipe"), Attr("mode", 0)], {"op_type": "pipe"}
    rules = [_within_limits, r.attr_in("mode", (0, 1))]
    return (
        Op(
            action,
            (),
            "[@pipe, @buf_id[?, @mode?]]",
            "@pipe, @buf_id[?, @mode?]",
            attrs=attrs,
            traits=Trait.SYNCHRONIZES,
            rules=rules,
            aliases=aliases,
        ),
        Op(
            f"{action}_dyn",
            [integer("id")],
            "[@pipe, $id[?, @mode?]]",
            "@pipe, $id[?, @mode?]",
            action=action,
            attrs=attrs,
            traits=Trait.SYNCHRONIZES,
            rules=rules,
            aliases=aliases,
        ),
    )


def _event(name: str, action: str, mode: int, family: str, dynamic: str) -> Op:
    """`family` is "ffts", or "intra" for the ops that are intra-block events on A5 and FFTS mode 2 before it."""
    attrs = [Attr("pipe", None, "pipe"), Attr("ffts_mode", mode)]
    return Op(
        name,
        [integer("id?")],
        "@pipe, @event_id",
        dynamic,
        action=action,
        compute=family,
        traits=Trait.SYNCHRONIZES | Trait.STATEFUL,
        attrs=attrs,
        rules=[_within_limits, _mode],
    )


_SYNCALL = "mode = @mode, core_type = @core_type"

ROWS = (
    *_flags("set_flag", "record_event"),
    *_flags("wait_flag", "wait_event"),
    Op("barrier", (), "@pipe", traits=Trait.SYNCHRONIZES, attrs=[Attr("pipe", None, "pipe")]),
    Op(
        "barrier_sync",
        (),
        "[@pipe]",
        action="barrier",
        traits=Trait.SYNCHRONIZES,
        attrs=[Attr("pipe", None, "sync_op_type")],
        aliases={"op_type": "pipe"},
    ),
    Op("tsync", [takes("events*", ANY)], "ins($events : types)"),
    *_buffer_ids("get_buf"),
    *_buffer_ids("rls_buf"),
    Op(
        "set_ffts",
        [takes("base", POINTER)],
        "$base{} : types",
        rules=[r.elements("base", "i64 i8")],
        cpp="set_ffts_base_addr((uint64_t)$base)",
    ),
    _event("sync.set", "set_event", 2, "ffts", "@pipe, $id"),
    _event("sync.wait", "wait_event", 2, "ffts", "@pipe, $id"),
    _event("set_cross_block", "set_event", 0, "ffts", "@pipe, $id[? : types?]"),
    _event("wait_cross_block", "wait_event", 0, "ffts", "@pipe, $id[? : types?]"),
    _event("set_intra_block", "set_event", 2, "intra", "@pipe, $id[? : types?]"),
    _event("wait_intra_block", "wait_event", 2, "intra", "@pipe, $id[? : types?]"),
    # `old_scratch` is read only so that the verifier can say what became of those operands.
    Op(
        "syncall",
        [updates("workspace?", kinds=POINTER + VIEW), integer("cores?"), takes("old_scratch*", ANY)],
        f"() {_SYNCALL}",
        f"($workspace[?, $cores?] : types) {_SYNCALL}",
        f"($workspace, $old_scratch : types) {_SYNCALL}",
        attrs=[Attr("mode", None, "sync_all_mode"), Attr("core_type", None, "sync_core_type")],
        traits=Trait.SYNCHRONIZES | Trait.STATEFUL | Trait.SYNCALL,
        rules=[_syncall, _in_gm],
    ),
    Op(
        "fence.barrier_all",
        (),
        "@scope",
        action="fence",
        traits=Trait.SYNCHRONIZES | Trait.FENCE,
        attrs=[Attr("scope", None, "fence_scope")],
    ),
    Op("dsb", (), "@mem"),
    Op(
        "cmo.cacheinvalid",
        [takes("addr?", POINTER + VIEW)],
        "all @space",
        "$addr single_cache_line{} : types",
        action="flush_cache",
        rules=[_in_gm],
    ),
)
