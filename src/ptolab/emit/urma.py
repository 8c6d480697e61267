"""Sessions and transfers of A5's URMA engine."""

from __future__ import annotations

from ptolab.emit.writer import CppWriter
from ptolab.ops import OpView

_URMA = "pto::comm::DmaEngine::URMA"
_CALLS = {
    "put": f"pto::comm::TPUT_ASYNC<{_URMA}>((__gm__ const pto::comm::GatherDestination*)$remotes, $remote_count, "
    "(__gm__ const pto::comm::GatherSegment*)$segments, $segment_count, $session)",
    "get": f"pto::comm::TGET_ASYNC<{_URMA}>((__gm__ const pto::comm::ScatterSegment*)$segments, $segment_count, "
    "(__gm__ const pto::comm::ScatterSource*)$remotes, $remote_count, $session)",
}


def session(w: CppWriter, use: OpView) -> None:
    handle, built = use.inst.results
    name = w.bind(handle)
    w.line(f"{w.types[handle]} {name} = {{}};")
    call = f"pto::comm::BuildAsyncSession<{_URMA}>((__gm__ uint8_t*)$workspace, $scratch, {name})"
    w.define(built, w.expand(use, call), pure=False)


def transfer(w: CppWriter, use: OpView) -> None:
    """The library reads the policy from the session, so each transfer sets all of it.

    The library would take empty tables as the end of a batch, so a transfer that has tables fails if one is empty.
    """
    event, posted = use.inst.results
    w.define(event, f"pto::comm::AsyncEvent::Failed({_URMA})", pure=False)
    conditions, call = ["$session.valid"], _CALLS[use.op.compute]
    if "remotes" in use:
        conditions += ["$remotes", "$remote_count", "$segments", "$segment_count"]
    else:
        call = call.replace("$remotes", "nullptr").replace("$segments", "nullptr")
        call = call.replace("$remote_count", "0u").replace("$segment_count", "0u")
    statements = (
        "$session.cfg.urma.cqePolicy = @cqe_policy;",
        "$session.submitMode = @submit_mode;",
        "$session.batchSize = @batch_size;",
        f"{w.names[event]} = {call};",
    )
    with w.scope(f"if ({w.expand(use, ' && '.join(conditions))}) {{"):
        w.line(*(w.expand(use, statement) for statement in statements))
    w.define(posted, f"!{w.names[event]}.postFailed")
