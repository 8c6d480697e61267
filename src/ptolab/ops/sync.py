"""Ops that order work: flags, barriers and buffer ids within a core; events between cores; fences and cache ops."""

from __future__ import annotations

from typing import NamedTuple

from ptolab.ir import Inst, Value
from ptolab.ops.row import ANY, POINTER, VIEW, Attr, Op, takes, updates
from ptolab.target import BUFFER_IDS, EVENT_IDS, FLAG_IDS, LANES, PIPES_BY_SPELLING, QUEUES, Pipe, Target

# `record_event`, `barrier_sync` and `get_buf` name a kind of op instead of a pipe (PTOAS `PTOSyncUtils.cpp`).
_PIPES = PIPES_BY_SPELLING | {
    "TLOAD": Pipe.MTE2,
    "TSTORE_VEC": Pipe.MTE3,
    **dict.fromkeys(("TMOV_M2L", "TMOV_M2B"), Pipe.MTE1),
    **dict.fromkeys(("TSTORE_ACC", "TMOV_M2S", "TMOV_V2M"), Pipe.FIX),
    "TMATMUL": Pipe.M,
    **dict.fromkeys(("TVEC", "TVECWAIT_EVENT", "TMOV_M2V"), Pipe.V),
}


class Limits(NamedTuple):
    """The ids and pipes that a sync op may name on one target."""

    ids: range
    pipes: tuple[Pipe, ...]


_SIGNALLING = (Pipe.V, Pipe.MTE1, Pipe.MTE2, Pipe.MTE3, Pipe.FIX)
_FLAG = Limits(range(FLAG_IDS), QUEUES)
_BUFFER = Limits(range(BUFFER_IDS), QUEUES)
_FFTS = Limits(range(EVENT_IDS), _SIGNALLING)
_FFTS_OR_SCALAR = Limits(range(EVENT_IDS), (Pipe.S, *_SIGNALLING))
_INTRA_BLOCK = Limits(range(LANES * EVENT_IDS), (Pipe.S, *_SIGNALLING))

# The ops, their limits on A2/A3, and their limits on A5. The verifier, the machine, the DSL and the manual all follow
# this table. Sources: the Ascend C manual's sync pages for the ids, and ptoas 0.80's verifier for the pipes.
LIMITS = (
    (("set_flag", "wait_flag", "set_flag_dyn", "wait_flag_dyn", "record_event", "wait_event"), _FLAG, _FLAG),
    (("get_buf", "rls_buf", "get_buf_dyn", "rls_buf_dyn"), _BUFFER, _BUFFER),
    (("sync.set", "set_cross_block"), _FFTS, _FFTS),
    (("sync.wait", "wait_cross_block"), _FFTS, _FFTS_OR_SCALAR),
    (("set_intra_block", "wait_intra_block"), _FFTS, _INTRA_BLOCK),
)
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


def _flags(action: str, by_op_type: str) -> tuple[Op, ...]:
    form = "[@src_pipe, @dst_pipe, @event_id]"
    pipes = [Attr("src_pipe", None, "pipe"), Attr("dst_pipe", None, "pipe")]
    types = [Attr("src_pipe", None, "sync_op_type"), Attr("dst_pipe", None, "sync_op_type")]
    event = Attr("event_id", None, "event")
    return (
        Op(action, (), form, attrs=[*pipes, event]),
        Op(f"{action}_dyn", [takes("id")], "[@src_pipe, @dst_pipe, $id]", action=action, attrs=pipes),
        Op(
            by_op_type,
            (),
            form,
            action=action,
            attrs=[*types, event],
            aliases={"src_op": "src_pipe", "dst_op": "dst_pipe"},
        ),
    )


def _buffer_ids(action: str) -> tuple[Op, ...]:
    attrs, aliases = [Attr("pipe"), Attr("mode", 0)], {"op_type": "pipe"}
    return (
        Op(action, (), "[@pipe, @buf_id[?, @mode?]]", attrs=attrs, aliases=aliases),
        Op(f"{action}_dyn", [takes("id")], "[@pipe, $id[?, @mode?]]", action=action, attrs=attrs, aliases=aliases),
    )


def _event(name: str, action: str, mode: int, family: str, dynamic: str) -> Op:
    """`family` is "ffts", or "intra" for the ops that are intra-block events on A5 and FFTS mode 2 before it."""
    attrs = [Attr("pipe", None, "pipe"), Attr("ffts_mode", mode)]
    return Op(name, [takes("id?")], "@pipe, @event_id", dynamic, action=action, compute=family, attrs=attrs)


_SYNCALL = "mode = @mode, core_type = @core_type"

ROWS = (
    *_flags("set_flag", "record_event"),
    *_flags("wait_flag", "wait_event"),
    Op("barrier", (), "@pipe", attrs=[Attr("pipe", None, "pipe")]),
    Op(
        "barrier_sync",
        (),
        "[@pipe]",
        action="barrier",
        attrs=[Attr("pipe", None, "sync_op_type")],
        aliases={"op_type": "pipe"},
    ),
    Op("tsync", [takes("events*", ANY)], "ins($events : types)"),
    *_buffer_ids("get_buf"),
    *_buffer_ids("rls_buf"),
    Op("set_ffts", [takes("base", POINTER)], "$base{} : types"),
    _event("sync.set", "set_event", 2, "ffts", "@pipe, $id"),
    _event("sync.wait", "wait_event", 2, "ffts", "@pipe, $id"),
    _event("set_cross_block", "set_event", 0, "ffts", "@pipe, $id[? : types?]"),
    _event("wait_cross_block", "wait_event", 0, "ffts", "@pipe, $id[? : types?]"),
    _event("set_intra_block", "set_event", 2, "intra", "@pipe, $id[? : types?]"),
    _event("wait_intra_block", "wait_event", 2, "intra", "@pipe, $id[? : types?]"),
    # `old_scratch` is read only so that the verifier can say what became of those operands.
    Op(
        "syncall",
        [updates("workspace?", kinds=POINTER + VIEW), takes("cores?"), takes("old_scratch*", ANY)],
        f"() {_SYNCALL}",
        f"($workspace[?, $cores?] : types) {_SYNCALL}",
        f"($workspace, $old_scratch : types) {_SYNCALL}",
        attrs=[Attr("mode", None, "sync_all_mode"), Attr("core_type", None, "sync_core_type")],
    ),
    Op("fence.barrier_all", (), "@scope", action="fence", attrs=[Attr("scope", None, "fence_scope")]),
    Op("dsb", (), "@mem"),
    Op(
        "cmo.cacheinvalid",
        [takes("addr?", POINTER + VIEW)],
        "all @space",
        "$addr single_cache_line{} : types",
        action="flush_cache",
    ),
)
