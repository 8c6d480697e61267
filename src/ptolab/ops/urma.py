"""A5's URMA engine, which copies between scattered local segments and contiguous ranges of other devices.

A transfer is described by two tables in global memory, with entries of 16 bytes:

    remotes   a 64-bit address, the 32-bit number of segments that follow each other there, and the 32-bit rank
    segments  a 64-bit local address, and a 32-bit length in bytes
"""

from __future__ import annotations

from collections.abc import Iterator

from ptolab.ir import types as t
from ptolab.ops import rules as r
from ptolab.ops.definition import HANDLE, POINTER, TILE, Attr, Op, OpView, integer, takes
from ptolab.traits import Trait

SESSION, EVENT = t.Opaque("!pto.async_session<urma>"), t.Opaque("!pto.async_event<urma>")
ENTRY_BYTES = 16
_SCRATCH_BYTES = 1184  # sizeof(UrmaGatherSimtScratch)
_SCRATCH = "[? scratch($scratch : types)?]{} -> results"


def _gives(first: t.Type, use: OpView) -> Iterator[str]:
    if [result.type for result in use.inst.results] != [first, t.I1]:
        yield f"its results must be {first} and i1"


def _same_scratch(use: OpView) -> Iterator[str]:
    builder = use.inst["session"].maker
    if builder is None or builder.name != "pto.comm.build_urma_session":
        yield "the session must come straight from pto.comm.build_urma_session"
    elif builder.get("scratch") is not use.inst.get("scratch"):
        yield "it must be given the same scratch tile as its session, or none if that has none"


def _payload(use: OpView) -> Iterator[str]:
    given = [role in use for role in ("remotes", "remote_count", "segments", "segment_count")]
    if any(given) and not all(given):
        yield "it needs both tables with their counts, or neither"
    if not any(given) and (use.attr("cqe_policy"), use.attr("submit_mode")) != ("final", "defer_and_submit"):
        yield "with no tables it only ends a batch, so it needs cqe_policy final and submit_mode defer_and_submit"
    if any(role in use and r.constant(use, role) == 0 for role in ("remote_count", "segment_count")):
        yield "the counts must be above 0"
    if use.attr("submit_mode") != "immediate" and not use.attr("batch_size"):
        yield "batch_size must be above 0"


def awaitable(use: OpView) -> Iterator[str]:
    """The rule of the ops that wait for an event, or test it."""
    event, session = use.inst["event"], use.inst["session"]
    if (event.type == EVENT) != (session.type == SESSION):
        yield "a URMA event goes with a URMA session, and with no other"
    elif event.type == EVENT and event.maker and event.maker.attrs.get("cqe_policy") == "no_cqe":
        yield f"{event} is never signalled, as its cqe_policy is no_cqe; wait for a later one that is final"


def _transfer(name: str, direction: str, table: str) -> Op:
    operands = [takes("remotes?", POINTER), integer("remote_count?"), takes("segments?", POINTER)]
    operands += [integer("segment_count?"), takes("session", HANDLE), takes("scratch?", TILE)]
    tables = f"[?{table}($remotes, $remote_count : types) segments($segments, $segment_count : types) ?]"
    return Op(
        f"comm.{name}",
        operands,
        f"{tables}session($session : types){_SCRATCH}",
        action="urma_transfer",
        compute=direction,
        traits=Trait.REMOTE | Trait.STATEFUL,
        attrs=[
            Attr("cqe_policy", "one_cqe", "urma_cqe_policy"),
            Attr("submit_mode", "immediate", "async_submit_mode"),
            Attr("batch_size", 0xFFFF_FFFF),
        ],
        results=2,
        rules=[
            r.only_a5,
            lambda use: _gives(EVENT, use),
            r.elements("remotes segments", "i8"),
            _payload,
            _same_scratch,
        ],
    )


ROWS = (
    Op(
        "comm.build_urma_session",
        [takes("workspace", POINTER), takes("scratch?", TILE)],
        f"workspace($workspace : types){_SCRATCH}",
        action="urma_session",
        results=2,
        rules=[
            r.only_a5,
            lambda use: _gives(SESSION, use),
            r.elements("workspace", "i8"),
            r.when("scratch", r.in_space("scratch"), r.holds_bytes("scratch", _SCRATCH_BYTES)),
        ],
    ),
    _transfer("tput_async_gather", "put", "destinations"),
    _transfer("tget_async_scatter", "get", "sources"),
)
