"""Flags, barriers, buffer ids, events and cache ops."""

from __future__ import annotations

from typing import Any

from ptolab.device.core import Core
from ptolab.device.scalar_unit import flag_index
from ptolab.ir import Inst, Value
from ptolab.jit.emitter import Handler, PyEmitter, Untranslatable
from ptolab.jit.values import Code
from ptolab.ops.functions import ptoas_fence_names_fix, ptoas_names_missing_pipe
from ptolab.ops.sync import id_range, legal_pipes, named_pipe, sync_id
from ptolab.target import EVENT_IDS, FFTS_MODES, Pipe
from ptolab.trace import BUFFER_BITS, INTRA_BLOCK, GlobalAccess
from ptolab.trace import commands as c
from ptolab.trace.access import AccessShape
from ptolab.trace.faults import fault, short_name
from ptolab.traits import Trait


def _pipe(w: PyEmitter, attr: str = "pipe", legal: tuple[Pipe, ...] = tuple(Pipe)) -> Pipe:
    inst, pipe = w.inst, named_pipe(w.inst, attr)
    if pipe is None:
        raise Untranslatable(f"{inst.attrs[attr]} is not a pipe that is modelled")
    if w.expanding:
        return pipe
    if pipe not in legal:
        raise Untranslatable(
            f"{inst.name} cannot name {pipe.spelling}, only {', '.join(p.name for p in legal)}", "flag-misuse"
        )
    if not w.target.has_pipe(w.kind, pipe) and not ptoas_names_missing_pipe(w.function, inst, w.kind, pipe):
        message = (
            f"{short_name(inst)} names {pipe.spelling}, which a {w.kind} core does not have; a device may hang on it"
        )
        help = "move it into a section for the other kind of core, or name a pipe of this one"
        w.report(fault("flag-misuse", inst, message, help))
    return pipe


def _id(w: PyEmitter) -> Any:
    """An id out of range is reported, and then cut to its low bits as the hardware does."""
    inst, id, ids = w.inst, sync_id(w.inst), id_range(w.inst.name, w.target)
    id = w[id] if isinstance(id, Value) else id

    def outside(core: Core, id: int) -> int:
        message = f"{short_name(inst)} uses id {id}; its ids are 0 to {ids[-1]} on {w.target.name}"
        core.report(fault("flag-misuse", inst, message))
        return id % len(ids)

    if isinstance(id, int) and id in ids:
        return id
    text = w.code(id)
    return w.assign(f"{text} if 0 <= {text} < {len(ids)} else {w.code(outside)}(core, {text})")


def _flag(kind: type[c.FlagCommand]) -> Handler:
    def handle(w: PyEmitter, inst: Inst) -> None:
        legal, origin, table = legal_pipes(inst.name, w.target), w.origin, w.unit.table
        source, dest, id = _pipe(w, "src_pipe", legal), _pipe(w, "dst_pipe", legal), _id(w)
        pipe = source if kind is c.SetFlag else dest
        number = w.memo(lambda id: table.add(kind(origin, pipe, source=source, dest=dest, id=id)), id)
        w.log(number)
        bit = f"flags[{w.code(w.linear(flag_index(source, dest, 0), [(id,)]))}]"
        held, change = ("queue", "+=") if kind is c.SetFlag else (f"queue or not {bit}", "-=")
        w.emit(f"if {held}: yield from core.flag({w.code(number)})")
        w.emit(f"else: {bit} {change} 1")

    return handle


def _barrier(w: PyEmitter, inst: Inst) -> None:
    """Work on one pipe is performed in order here, so only a barrier on all of them has anything to wait for."""
    pipe = _pipe(w)
    if Trait.FENCE in w.origin.traits:
        _check_fence(w)
    number = w.mark(c.Barrier(w.origin, pipe))
    if pipe is Pipe.ALL:
        w.emit(f"if queue: yield from core.settle({number})")


def _check_fence(w: PyEmitter) -> None:
    if w.kind == "vector" and ptoas_fence_names_fix(w.function, w.attrs):
        message = (
            "ptoas 0.80 compiles this fence with a barrier on PIPE_FIX, which the"
            " vector core that runs it does not have"
        )
        help = "mark the function with pto.kernel_kind = #pto.kernel_kind<vector>, or compile it with ptolab"
        w.report(fault("flag-misuse", w.site, message, help).replace(severity="warning"))


def _buffer_id(kind: type[c.LockCommand]) -> Handler:
    def handle(w: PyEmitter, inst: Inst) -> None:
        if not w.target.is_a5:
            raise Untranslatable(f"{inst.name} needs A5; {w.target.name} has no buffer ids", "flag-misuse")
        mode = w.op.attr(inst, "mode")
        if mode not in (0, 1):
            raise Untranslatable(f"the mode of a buffer id is 0 or 1, not {mode}", "flag-misuse")
        origin, table, pipe = w.origin, w.unit.table, _pipe(w, legal=legal_pipes(inst.name, w.target))
        number = w.memo(lambda id: table.add(kind(origin, pipe, id=id, mode=int(mode))), _id(w))
        w.log(number)
        w.emit(f"yield from core.lock({w.code(number)})")

    return handle


def _event_mode(w: PyEmitter, sends: bool) -> int:
    inst, op = w.inst, w.op
    mode, usual = op.attr(inst, "ffts_mode"), op.attrs["ffts_mode"].default
    is_fixed = inst.name.endswith("_block")
    if mode not in FFTS_MODES or (is_fixed and mode != usual):
        modes = f"only mode {usual}" if is_fixed else "modes 0, 1 and 2"
        raise Untranslatable(f"{inst.name} has {modes}, not ffts_mode = {mode}", "flag-misuse")
    if mode == 1 and w.kind == "cube" and sends:
        message = "mode 1 is between the two vector cores of a cluster; a cube core cannot set it"
        raise Untranslatable(message, "flag-misuse")
    if inst.attrs.get("count", 1) != 1:
        raise Untranslatable(f"an event carries a count of 1, not {inst.attrs['count']}", "flag-misuse")
    return INTRA_BLOCK if op.compute == "intra" and w.target.is_a5 else int(mode)


def _event(kind: type[c.EventCommand], method: str) -> Handler:
    def handle(w: PyEmitter, inst: Inst) -> None:
        mode, origin, table = _event_mode(w, kind is c.Send), w.origin, w.unit.table
        if kind is c.Receive and not w.target.is_a5:
            pipe = Pipe.S  # before A5, a wait holds the whole core whatever pipe it names
        else:
            pipe = _pipe(w, legal=(*legal_pipes(inst.name, w.target), Pipe.M))
        id = _id(w)
        if mode == INTRA_BLOCK and w.kind == "vector":
            id = w.assign(f"{id.text} % {EVENT_IDS}") if isinstance(id, Code) else id % EVENT_IDS
        number = w.memo(lambda id: table.add(kind(origin, pipe, id=id, mode=mode)), id)
        w.log(number)
        w.emit(f"yield from core.{method}({w.code(number)})")

    return handle


def _dsb(w: PyEmitter, inst: Inst) -> None:
    w.mark(c.Dsb(w.origin))


def _flush_cache(w: PyEmitter, inst: Inst) -> None:
    if "addr" not in inst.roles:
        w.mark(c.Flush(w.origin))
        return
    byte = AccessShape("u1", (), ())
    line = GlobalAccess(repr(inst["addr"]), "addr", "gm", (byte.box,), False, False, cached=True, pattern=byte)
    address = w.code(w.address_of("addr"))  # no access follows, so it need not be in a buffer
    known = w.assign(f"{address} if {address} >> {BUFFER_BITS} in core.state.memory.info else 0")
    w.log(w.add(c.Flush(w.origin, gm=(line,))), [known])


HANDLERS: dict[str, Handler] = {
    "set_flag": _flag(c.SetFlag),
    "wait_flag": _flag(c.WaitFlag),
    "barrier": _barrier,
    "tsync": lambda w, inst: None,  # it waits for recorded events, and views and tiles are none
    "get_buf": _buffer_id(c.Acquire),
    "rls_buf": _buffer_id(c.Release),
    "set_ffts": lambda w, inst: None,  # the counters are the machine's own
    "set_event": _event(c.Send, "send"),
    "wait_event": _event(c.Receive, "receive"),
    "ptolab.require_residency": lambda w, inst: w.emit(f"core.require_residency({w.code(w.site)})"),
    "dsb": _dsb,
    "flush_cache": _flush_cache,
}
