"""Flags, barriers, events, fences and cache ops, as the toolchain's intrinsics."""

from __future__ import annotations

from ptolab.emit import views
from ptolab.emit.writer import CppWriter, unsupported
from ptolab.ir import Function
from ptolab.ir import types as t
from ptolab.ops import OpView
from ptolab.ops.kinds import TAIL_BARRIER, wants_flag_tail
from ptolab.ops.sync import SYNCALL_WORDS, named_pipes, sync_id
from ptolab.target import CoreKind, Pipe

_FULL_BARRIER = "pipe_barrier(PIPE_ALL);"
_FLUSH_ALL = "dcci((__gm__ void*)0, cache_line_t::ENTIRE_DATA_CACHE);"


def _pipes(use: OpView) -> str:
    pipes = named_pipes(use.inst)
    return ", ".join(pipe.spelling if pipe is not None else use.inst.attrs[attr] for attr, pipe in pipes.items())


def _id(w: CppWriter, use: OpView) -> str:
    id = sync_id(use.inst)
    return str(id) if isinstance(id, int) else w.operand(id)


def flag(w: CppWriter, use: OpView) -> None:
    id = f"(event_t){_id(w, use)}" if "id" in use else f"EVENT_ID{_id(w, use)}"
    w.line(f"{use.op.action}({_pipes(use)}, {id});")


def barrier(w: CppWriter, use: OpView, function: Function) -> None:
    attrs = function.attrs | use.inst.attrs
    if TAIL_BARRIER in attrs and wants_flag_tail(attrs):
        w.line("set_flag(PIPE_MTE3, PIPE_S, EVENT_ID0);", "wait_flag(PIPE_MTE3, PIPE_S, EVENT_ID0);")
    elif not (w.target.is_a5 and named_pipes(use.inst)["pipe"] is Pipe.V):  # A5's toolchain refuses that one
        w.line(f"pipe_barrier({_pipes(use)});")


def buffer_id(w: CppWriter, use: OpView) -> None:
    w.line(f"{use.op.action}({_pipes(use)}, {_id(w, use)}, {int(use.attr('mode'))});")


def event(w: CppWriter, use: OpView, prefix: str) -> None:
    """After normalization, an intra-block op is on A5 and anything else is FFTS."""
    pipe, id, a5 = _pipes(use), _id(w, use), w.target.is_a5
    if use.op.compute == "intra":
        call = f"{use.op.action.removesuffix('_event')}_intra_block({pipe}, {id})"
    elif use.op.action == "wait_event":
        call = f"wait_flag_dev({pipe}, {id})" if a5 else f"wait_flag_dev({id})"
    else:
        mode = int(use.attr("ffts_mode"))
        # Only the A2/A3 header has a name for mode 2.
        call = f"ffts_cross_core_sync({pipe}, getFFTSMsg({'FFTS_MODE_VAL' if mode == 2 and not a5 else mode}, {id}))"
    w.line(f"{prefix}{call};")


def syncall(w: CppWriter, use: OpView) -> None:
    if use.attr("mode") == "hard":
        w.call(use, "SYNCALL<@core_type>()")
        return
    workspace = use.inst["workspace"]
    is_view = isinstance(workspace.type, t.View)
    name = w.names[workspace] if is_view else views.over_pointer(w, workspace, SYNCALL_WORDS)
    w.call(use, f"SYNCALL<@mode, @core_type>({name}, {'$cores' if 'cores' in use else 'int32_t{0}'})")


def fence(w: CppWriter, use: OpView, kind: CoreKind | None) -> None:
    """A vector core has no queue for FIX, and faults on a barrier that names it."""
    if use.attr("scope") == "local_memory":
        raise unsupported(use.inst, "a fence on local memory")
    drained = [Pipe.ALL] if kind == "vector" else [Pipe.MTE2, Pipe.MTE3, Pipe.FIX]
    w.line(*(f"pipe_barrier({pipe.spelling});" for pipe in drained), "dsb(DSB_DDR);")


def dsb(w: CppWriter, use: OpView) -> None:
    domain = str(use.inst.attrs["mem"]).upper()
    if domain not in ("ALL", "DDR", "UB", "SEQ"):
        raise use.inst.error(f"{use.inst.name}: the domain must be ALL, DDR, UB or SEQ, not {domain}")
    w.line(f"dsb(DSB_{domain});")


def flush_cache(w: CppWriter, use: OpView) -> None:
    if "addr" in use:
        w.line(f"dcci((__gm__ void*)({views.data_of(w, use.inst['addr'])}), cache_line_t::SINGLE_CACHE_LINE);")
    else:
        w.line(_FLUSH_ALL)


def write_back(w: CppWriter) -> None:
    """Ends a function that has stored scalars, which may still be in the scalar cache."""
    if w.lines[-1][0].strip() != _FULL_BARRIER:
        w.line(_FULL_BARRIER)
    w.line(_FLUSH_ALL, "dsb((mem_dsb_t)0);")
