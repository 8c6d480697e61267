"""Communication between devices. No op takes a rank: a peer's memory is an ordinary view."""

from __future__ import annotations

from collections.abc import Iterator

from ptolab.ir import types as t
from ptolab.ops import rules as r
from ptolab.ops import transfer_limits, urma
from ptolab.ops.definition import (
    ANY,
    HANDLE,
    TILE,
    VIEW,
    Attr,
    Op,
    OpView,
    Rule,
    always,
    integer,
    reads,
    scratch,
    takes,
    updates,
    writes,
)
from ptolab.ops.move_rules import flat
from ptolab.target import FLAG_IDS, Pipe
from ptolab.traits import Trait

SDMA_SESSION = "pto.comm.build_async_session"

_DST, _SRC = writes(kinds=VIEW), reads("src", kinds=VIEW)
_STAGING = (scratch("ping"), scratch("pong?"))
_SESSION = takes("session", HANDLE)
_COPY = "($dst, $src, buf($ping[?, $pong?]) : types)"
_GROUP = "recv($ping[?, $pong?]), group($group) : types)"
_ROOT = Attr("root", 0)
_POLL = [reads("signal", kinds=VIEW), integer("value")]
_COMPARE = [Attr("cmp", None, "wait_cmp")]

# A staged transfer starts on MTE2 and ends on MTE3. `pipe` is where it starts.
_STAGED = always(Pipe.MTE2)


def _sized(use: OpView) -> Iterator[str]:
    for role, value, view in r.views(use, use.inst.roles):
        if 0 in view.shape:
            yield f"{role} {value} is empty: its shape is {r.dims(view.shape)}"
        if None in view.shape and not (view.partition and use.op.action == "transfer"):
            unless = ", or be a partition" if use.op.action == "transfer" else ""
            yield f"{role} {value} must have a static shape{unless}, but is {r.dims(view.shape)}"


def _same_extents(use: OpView) -> Iterator[str]:
    dest, source = use.view("dst").shape, use.view("src").shape
    if dest != source:
        yield f"src and dst must have the same shape, not {r.dims(source)} and {r.dims(dest)}"


def _same_type(roles: str) -> Rule:
    def rule(use: OpView) -> Iterator[str]:
        if len({value.type for _, value in r.operands(use, roles.split())}) > 1:
            yield f"the operands for {' and '.join(roles.split())} must all have the same type"

    return rule


def _root_in_group(use: OpView) -> Iterator[str]:
    if not 0 <= use.attr("root") < len(use.inst.all("group")):
        yield f"root is {int(use.attr('root'))}, but the group has {len(use.inst.all('group'))} members"


_STAGING_RULES = (
    _sized,
    r.in_space("acc ping pong"),
    r.same_element("dst src acc ping pong group"),
    _same_type("acc ping pong"),
)
_COPY_RULES = (*_STAGING_RULES, _same_extents)
_GROUP_RULES = (*_STAGING_RULES, _root_in_group, _same_type("group"))
_SIGNAL_RULES = (_sized, r.elements("signal value", "i32"))
_SESSION_OPTIONS = (
    Attr("sync_id", 0),
    Attr("block_bytes", 32 << 10),
    Attr("comm_block_offset", 0),
    Attr("queue_num", 1),
    Attr("channel_group_idx", 0xFFFF_FFFF),
)
_SESSION_RULES = (
    r.in_space("scratch"),
    r.require(lambda use: isinstance(use.inst["workspace"].type, t.Pointer), "workspace must be a pointer"),
    r.elements("workspace", "i8"),
    r.attr_in("sync_id", range(FLAG_IDS)),
    r.require(
        lambda use: min(use.attr("block_bytes"), use.attr("queue_num")) > 0, "block_bytes and queue_num must be above 0"
    ),
    r.require(
        lambda use: min(use.attr("comm_block_offset"), use.attr("channel_group_idx")) >= 0,
        "comm_block_offset and channel_group_idx must not be negative",
    ),
)
_NOT_URMA = r.require(lambda use: use.inst["session"].type != urma.SESSION, "it cannot use a URMA session")
_SDMA = "<pto::comm::DmaEngine::SDMA>"

ROWS = (
    Op(
        "comm.tput",
        [_DST, _SRC, *_STAGING],
        _COPY,
        action="transfer",
        traits=Trait.REMOTE | Trait.POINT_TO_POINT,
        pipe=_STAGED,
        attrs=[Attr("atomicType", "atomic_none", "atomic_type")],
        rules=_COPY_RULES,
        cpp="pto::comm::TPUT<@atomicType?>($dst, $src, $ping, $pong)",
    ),
    Op(
        "comm.tget",
        [_DST, _SRC, *_STAGING],
        _COPY,
        action="transfer",
        traits=Trait.REMOTE | Trait.POINT_TO_POINT,
        pipe=_STAGED,
        rules=_COPY_RULES,
        cpp="pto::comm::TGET($dst, $src, $ping, $pong)",
    ),
    *(
        Op(
            f"comm.t{name}",
            [_SRC, *_STAGING, writes("group*", kinds=VIEW)],
            "($src, " + _GROUP,
            action="collective",
            traits=Trait.REMOTE,
            compute=name,
            pipe=_STAGED,
            attrs=[_ROOT],
            rules=(*_GROUP_RULES, _same_type("src group")) if name == "broadcast" else _GROUP_RULES,
            cpp=f"pto::comm::T{name.upper()}($group, $src, $ping, $pong)",
        )
        for name in ("broadcast", "scatter")
    ),
    Op(
        "comm.tgather",
        [_DST, *_STAGING, reads("group*", kinds=VIEW)],
        "($dst, " + _GROUP,
        action="collective",
        traits=Trait.REMOTE,
        compute="gather",
        pipe=_STAGED,
        attrs=[_ROOT],
        rules=_GROUP_RULES,
        cpp="pto::comm::TGATHER($group, $dst, $ping, $pong)",
    ),
    Op(
        "comm.treduce",
        [_DST, scratch("acc"), *_STAGING, reads("group*", kinds=VIEW)],
        "($dst, $acc, " + _GROUP,
        action="collective",
        traits=Trait.REMOTE,
        compute="reduce",
        pipe=_STAGED,
        attrs=[Attr("reduceOp", None, "reduce_op"), _ROOT],
        rules=_GROUP_RULES,
        cpp="pto::comm::TREDUCE($group, $dst, $acc, $ping, $pong, @reduceOp)",
    ),
    Op(
        "comm.tnotify",
        [updates("signal", kinds=VIEW), integer("value")],
        "($signal, $value : types)",
        action="notify",
        traits=Trait.REMOTE,
        pipe=always(Pipe.S),
        attrs=[Attr("notifyOp", None, "notify_op")],
        rules=_SIGNAL_RULES,
        cpp="pto::comm::TNOTIFY($signal, $value, @notifyOp)",
    ),
    Op(
        "comm.twait",
        _POLL,
        "($signal, $value : types)",
        action="poll",
        traits=Trait.REMOTE | Trait.POLLS | Trait.IDEMPOTENT,
        pipe=always(Pipe.S),
        attrs=_COMPARE,
        rules=_SIGNAL_RULES,
        cpp="pto::comm::TWAIT($signal, $value, @cmp)",
    ),
    Op(
        "comm.ttest",
        _POLL,
        "($signal, $value : types){} -> results",
        action="poll",
        traits=Trait.REMOTE | Trait.POLLS | Trait.IDEMPOTENT,
        pipe=always(Pipe.S),
        attrs=_COMPARE,
        results=1,
        rules=_SIGNAL_RULES,
        cpp="pto::comm::TTEST($signal, $value, @cmp)",
    ),
    Op(
        SDMA_SESSION.removeprefix("pto."),
        [takes("scratch", TILE), takes("workspace", ANY)],
        "($scratch, $workspace : types){} -> results",
        action="handle",
        attrs=_SESSION_OPTIONS,
        results=1,
        rules=_SESSION_RULES,
        cpp=f"pto::comm::BuildAsyncSession{_SDMA}($scratch, (__gm__ uint8_t*)$workspace, $result, @sync_id, "
        "pto::comm::sdma::SdmaBaseConfig{@block_bytes, @comm_block_offset, @queue_num}, @channel_group_idx)",
    ),
    *(
        Op(
            f"comm.{name}_async",
            [_DST, _SRC, _SESSION],
            "($dst, $src, $session : types){} -> results",
            action="async_transfer",
            compute=name.removeprefix("t"),
            limits=transfer_limits.ASYNC,
            traits=Trait.REMOTE,
            results=1,
            rules=(flat("dst src"), r.same_element("dst src"), _same_extents, _NOT_URMA),
            cpp=f"pto::comm::{name.upper()}_ASYNC{_SDMA}($dst, $src, $session)",
        )
        for name in ("tput", "tget")
    ),
    *(
        Op(
            f"comm.{name}_async_event",
            [takes("event", HANDLE), _SESSION],
            "($event, $session : types){} -> results",
            action="await_transfer",
            rules=[urma.awaitable],
            results=1,
            cpp=f"$event.{name.title()}($session)",
        )
        for name in ("wait", "test")
    ),
)
