"""Communication between devices. No op takes a rank: a peer's memory is an ordinary view."""

from __future__ import annotations

from ptolab.ops.row import ANY, HANDLE, TILE, VIEW, Attr, Op, always, reads, scratch, takes, updates, writes
from ptolab.target import Pipe

_DST, _SRC = writes(kinds=VIEW), reads("src", kinds=VIEW)
_STAGING = (scratch("ping"), scratch("pong?"))
_SESSION = takes("session", HANDLE)
_COPY = "($dst, $src, buf($ping[?, $pong?]) : types)"
_GROUP = "recv($ping[?, $pong?]), group($group) : types)"
_ROOT = Attr("root", 0)
_POLL = [reads("signal", kinds=VIEW), takes("value")]
_COMPARE = [Attr("cmp", None, "wait_cmp")]

# A staged transfer starts on MTE2 and ends on MTE3. `pipe` is where it starts.
_STAGED = always(Pipe.MTE2)

ROWS = (
    Op(
        "comm.tput",
        [_DST, _SRC, *_STAGING],
        _COPY,
        action="transfer",
        pipe=_STAGED,
        attrs=[Attr("atomicType", "atomic_none", "atomic_type")],
    ),
    Op("comm.tget", [_DST, _SRC, *_STAGING], _COPY, action="transfer", pipe=_STAGED),
    *(
        Op(
            f"comm.t{name}",
            [_SRC, *_STAGING, writes("group*", kinds=VIEW)],
            "($src, " + _GROUP,
            action="collective",
            compute=name,
            pipe=_STAGED,
            attrs=[_ROOT],
        )
        for name in ("broadcast", "scatter")
    ),
    Op(
        "comm.tgather",
        [_DST, *_STAGING, reads("group*", kinds=VIEW)],
        "($dst, " + _GROUP,
        action="collective",
        compute="gather",
        pipe=_STAGED,
        attrs=[_ROOT],
    ),
    Op(
        "comm.treduce",
        [_DST, scratch("acc"), *_STAGING, reads("group*", kinds=VIEW)],
        "($dst, $acc, " + _GROUP,
        action="collective",
        compute="reduce",
        pipe=_STAGED,
        attrs=[Attr("reduceOp", None, "reduce_op"), _ROOT],
    ),
    Op(
        "comm.tnotify",
        [updates("signal", kinds=VIEW), takes("value")],
        "($signal, $value : types)",
        action="notify",
        pipe=always(Pipe.S),
        attrs=[Attr("notifyOp", None, "notify_op")],
    ),
    Op("comm.twait", _POLL, "($signal, $value : types)", action="poll", pipe=always(Pipe.S), attrs=_COMPARE),
    Op(
        "comm.ttest",
        _POLL,
        "($signal, $value : types){} -> results",
        action="poll",
        pipe=always(Pipe.S),
        attrs=_COMPARE,
        results=1,
    ),
    Op(
        "comm.build_async_session",
        [takes("scratch", TILE), takes("workspace", ANY)],
        "($scratch, $workspace : types){} -> results",
        action="handle",
        results=1,
    ),
    *(
        Op(
            f"comm.{name}_async",
            [_DST, _SRC, _SESSION],
            "($dst, $src, $session : types){} -> results",
            action="async_transfer",
            results=1,
        )
        for name in ("tput", "tget")
    ),
    *(
        Op(
            f"comm.{name}_async_event",
            [takes("event", HANDLE), _SESSION],
            "($event, $session : types){} -> results",
            action="await_transfer",
            results=1,
        )
        for name in ("wait", "test")
    ),
)
