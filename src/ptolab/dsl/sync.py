"""Synchronization. The pipes and ids that each op may name are checked against `ops.sync.LIMITS`."""

from __future__ import annotations

from contextlib import nullcontext

from ptolab.dsl.choices import choose
from ptolab.dsl.control import section
from ptolab.dsl.places import misuse
from ptolab.dsl.pointers import Pointer
from ptolab.dsl.rows import attribute, issue
from ptolab.dsl.scalars import Index, as_value, static
from ptolab.dsl.tensors import Tensor
from ptolab.dsl.trace import current
from ptolab.ir import Attribute, Enum, Number
from ptolab.ir import types as t
from ptolab.ops import OPS
from ptolab.ops.enums import ENUMS
from ptolab.ops.sync import id_range
from ptolab.target import PIPES_BY_SPELLING, Pipe

RETIRED = {
    "set_cross_flag": "set_cross_block",
    "wait_cross_flag": "wait_cross_block",
    "set_intra_flag": "set_intra_block",
    "wait_intra_flag": "wait_intra_block",
}
# ptoas compiles `get_buf` and `rls_buf` only if they name a kind of op that runs on the pipe, and not the pipe itself.
_OP_TYPES = {
    "PIPE_MTE1": "TMOV_M2L",
    "PIPE_MTE2": "TLOAD",
    "PIPE_MTE3": "TSTORE_VEC",
    "PIPE_FIX": "TSTORE_ACC",
    "PIPE_M": "TMATMUL",
    "PIPE_V": "TVEC",
}


def _pipe(pipe: Pipe | str) -> Attribute:
    return ENUMS["pipe"](choose(pipe, PIPES_BY_SPELLING, "a pipe"))


def _numbered(name: str, attrs: dict[str, Attribute], key: str, given: Index) -> None:
    """An op with an id, which is the attribute `key` if it is known and otherwise an operand."""
    trace, id = current(), static(given)
    name, ids = f"pto.{name}", id_range(f"pto.{name}", trace.target)
    if not isinstance(id, int):
        operand = as_value(id, t.I32 if name.endswith("_block") else t.INDEX)
        trace.emit(f"{name}_dyn" if f"{name}_dyn" in OPS else name, {"id": operand}, attrs)
    elif key not in OPS[name].attrs:
        trace.emit(name, None, attrs | {key: Number(id) if key == "event_id" else id})
    elif id in ids:
        trace.emit(name, None, attrs | {key: ENUMS["event"](f"EVENT_ID{id}")})
    else:
        raise misuse(f"{name}: the id must be from 0 to {ids[-1]}, not {id}")


def set_flag(src: Pipe | str, dst: Pipe | str, event_id: Index = 0) -> None:
    """Raises a flag for `dst` once `src` has finished the work that it has been given so far."""
    _numbered("set_flag", {"src_pipe": _pipe(src), "dst_pipe": _pipe(dst)}, "event_id", event_id)


def wait_flag(src: Pipe | str, dst: Pipe | str, event_id: Index = 0) -> None:
    """Holds `dst` until the flag is raised, and lowers it."""
    _numbered("wait_flag", {"src_pipe": _pipe(src), "dst_pipe": _pipe(dst)}, "event_id", event_id)


def pipe_barrier(pipe: Pipe | str) -> None:
    """Orders a pipe's earlier work before its later work; with `Pipe.ALL`, that of the whole core."""
    current().emit("pto.barrier", None, {"pipe": _pipe(pipe)})


def _buffer(name: str, pipe: Pipe | str, buf_id: Index, mode: int) -> None:
    named = _pipe(pipe)
    spelled = ENUMS["sync_op_type"](_OP_TYPES[named]) if named in _OP_TYPES else named
    _numbered(name, {"pipe": spelled, "mode": int(attribute(OPS[f"pto.{name}"], "mode", mode))}, "buf_id", buf_id)


def get_buf(pipe: Pipe | str, buf_id: Index, mode: int = 0) -> None:
    """Holds the pipe until the buffer id has been released by whoever took it last."""
    _buffer("get_buf", pipe, buf_id, mode)


def rls_buf(pipe: Pipe | str, buf_id: Index, mode: int = 0) -> None:
    """Releases the buffer id once the pipe has finished its work so far."""
    _buffer("rls_buf", pipe, buf_id, mode)


def fence(scope: str = "gm") -> None:
    """Lets the core's earlier stores land before it goes on. Needed before signalling another core or device."""
    issue("pto.fence.barrier_all", {"scope": scope})


def flush_cache(addr: Pointer | Tensor | None = None) -> None:
    """Writes back and drops the line of the scalar cache that holds `addr`; with none, all of the cache."""
    if addr is None:
        current().emit("pto.cmo.cacheinvalid", None, {"space": ENUMS["address_space"]("gm")})
    else:
        issue("pto.cmo.cacheinvalid", {"addr": addr})


def dsb(domain: str = "DDR") -> None:
    """Waits for the scalar unit's own accesses to memory."""
    case = choose(domain, ("ALL", "DDR", "UB", "SEQ"), "domain")
    current().emit("pto.dsb", None, {"mem": Enum(case, f'"{case}"')})


def syncall(
    *,
    mode: str = "hard",
    core_type: str = "aiv_only",
    gm_workspace: Pointer | Tensor | None = None,
    used_cores: Index | None = None,
) -> None:
    """A barrier among all blocks. A "soft" one polls `gm_workspace`, which is zeroed i32s."""
    issue("pto.syncall", {"mode": mode, "core_type": core_type, "workspace": gm_workspace, "cores": used_cores})


def set_ffts(base: Pointer | Tensor) -> None:
    """Gives the core the FFTS table, an array of i64. On A2/A3 it must come before any event between cores."""
    issue("pto.set_ffts", {"base": base})


def _event(name: str, pipe: Pipe | str, event_id: Index, core_type: str | None = None, mode: int | None = None) -> None:
    attrs = {"pipe": _pipe(pipe)}
    if mode is not None:
        attrs["ffts_mode"] = attribute(OPS[f"pto.{name}"], "ffts_mode", mode)
    with section(core_type) if core_type else nullcontext():
        _numbered(name, attrs, "event_id", event_id)


def sync_set(event_id: Index, *, pipe: Pipe | str, ffts_mode: int | None = None, core_type: str | None = None) -> None:
    """Raises an FFTS event once `pipe` has finished its work so far.

    Mode 0 joins all cores of one kind, 1 the two lanes of a block, and 2, the default, a cube core and its lanes.
    `core_type`, "aic" or "aiv", keeps the op to that kind of core.
    """
    _event("sync.set", pipe, event_id, core_type, ffts_mode)


def sync_wait(event_id: Index, *, pipe: Pipe | str, core_type: str | None = None) -> None:
    """Waits for an FFTS event."""
    _event("sync.wait", pipe, event_id, core_type)


def set_cross_block(pipe: Pipe | str, event_id: Index) -> None:
    """Arrives at an event that joins this kind of core across all blocks."""
    _event("set_cross_block", pipe, event_id)


def wait_cross_block(pipe: Pipe | str, event_id: Index) -> None:
    """Waits until every block has arrived."""
    _event("wait_cross_block", pipe, event_id)


def set_intra_block(pipe: Pipe | str, event_id: Index) -> None:
    """Signals between a cube core and its lanes. On A5 the cube core reaches lane 1 by adding 16 to the id."""
    _event("set_intra_block", pipe, event_id)


def wait_intra_block(pipe: Pipe | str, event_id: Index) -> None:
    """Waits for a signal from the other kind of core in this block."""
    _event("wait_intra_block", pipe, event_id)
