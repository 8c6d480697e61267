"""Flags, barriers, buffer ids, events, `syncall`, fences and cache ops."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from ptolab.diagnostics import Finding
from ptolab.events import BUFFER_BITS, INTRA_BLOCK, Action, Box, Touch
from ptolab.ir import Inst, Value
from ptolab.ir import types as t
from ptolab.machine import signals
from ptolab.machine.core import Core, flag_index
from ptolab.machine.faults import Halt, fault, short_name
from ptolab.machine.plans.comm import plan_notify, plan_poll
from ptolab.machine.plans.place import Place, Plan
from ptolab.machine.translate.values import Code, ViewValue
from ptolab.machine.translate.writer import Handler, Untranslatable, Writer
from ptolab.ops import OPS
from ptolab.ops.functions import ptoas_fence_names_fix
from ptolab.ops.move import space_of
from ptolab.ops.sync import id_range, legal_pipes, named_pipe, sync_id
from ptolab.target import (
    EVENT_IDS,
    FFTS_MODES,
    SYNCALL_CUBES,
    SYNCALL_TO_CUBE,
    SYNCALL_TO_LANES,
    SYNCALL_VECTORS,
    Pipe,
)


def _assumed_by_ptoas(w: Writer, pipe: Pipe) -> bool:
    """Pipes that a core lacks but that ptoas names in its own output, which runs on devices."""
    if w.kind == "cube" and pipe is Pipe.MTE3:
        return w.inst.name == "pto.barrier"
    names, spaces = {Pipe.V: ("pto.texpands", ["mat"]), Pipe.FIX: ("pto.textract", ["vec", "mat"])}.get(pipe, ("", []))
    return any(
        inst.name == names and [space_of(v) for v in inst.operands if isinstance(v.type, t.Tile)] == spaces
        for inst in w.function.walk()
    )


def _pipe(w: Writer, attr: str = "pipe", legal: tuple[Pipe, ...] = tuple(Pipe)) -> Pipe:
    inst, pipe = w.inst, named_pipe(w.inst, attr)
    if pipe is None:
        raise Untranslatable(f"{inst.attrs[attr]} is not a pipe that is modelled")
    if pipe not in legal:
        raise Untranslatable(
            f"{inst.name} cannot name {pipe.spelling}, only {', '.join(p.name for p in legal)}", "flag-misuse"
        )
    if not w.target.has_pipe(w.kind, pipe) and not _assumed_by_ptoas(w, pipe):
        message = (
            f"{short_name(inst)} names {pipe.spelling}, which a {w.kind} core does not have; a device may hang on it"
        )
        w.report(
            fault(
                "flag-misuse",
                inst,
                message,
                "move it into a section for the other kind of core, or name a pipe of this one",
            )
        )
    return pipe


def _id(w: Writer) -> Any:
    """An id out of range is reported, and then cut to its low bits as the hardware does."""
    inst, id, ids = w.inst, sync_id(w.inst), id_range(w.inst.name, w.target)
    id = w[id] if isinstance(id, Value) else id

    def outside(core: Core, id: int) -> int:
        core.report(
            fault(
                "flag-misuse", inst, f"{short_name(inst)} uses id {id}; its ids are 0 to {ids[-1]} on {w.target.name}"
            )
        )
        return id % len(ids)

    if isinstance(id, int) and id in ids:
        return id
    text = w.code(id)
    return w.assign(f"{text} if 0 <= {text} < {len(ids)} else {w.code(outside)}(core, {text})")


def _plain_step(place: Place, action: Action, pipe: Pipe, id: int, fields: dict[str, Any]) -> Plan:
    return Plan(place.step(action, pipe, id=id, **fields))


def flag(w: Writer, action: Action, source: Pipe, dest: Pipe, id: Any, internal: bool = False) -> None:
    setting = action is Action.SET
    pipe, peer = (source, dest) if setting else (dest, source)
    number = w.step(_plain_step, action, pipe, id, {"peer": peer, "internal": internal})
    w.log(number)
    bit = f"flags[{w.code(w.linear(flag_index(source, dest, 0), [(id,)]))}]"
    w.emit(f"if queue{'' if setting else f' or not {bit}'}: yield from core.flag({w.code(number)})")
    w.emit(f"else: {bit} {'+' if setting else '-'}= 1")


def hand_over(w: Writer, source: Pipe, dest: Pipe) -> None:
    """A flag pair inside a library op. These use id 0."""
    for action in (Action.SET, Action.WAIT):
        flag(w, action, source, dest, 0, internal=True)


def _flag(action: Action) -> Handler:
    def handle(w: Writer, inst: Inst) -> None:
        legal = legal_pipes(inst.name, w.target)
        flag(w, action, _pipe(w, "src_pipe", legal), _pipe(w, "dst_pipe", legal), _id(w))

    return handle


def barrier(w: Writer, pipe: Pipe = Pipe.ALL, internal: bool = False) -> None:
    """Work on one pipe is performed in order here, so only a barrier on all of them has anything to wait for."""
    number = w.mark(Action.BARRIER, pipe, internal=internal)
    if pipe is Pipe.ALL:
        w.emit(f"if queue: yield from core.settle({number})")


def _buffer_id(action: Action) -> Handler:
    def handle(w: Writer, inst: Inst) -> None:
        if not w.target.is_a5:
            raise Untranslatable(f"{inst.name} needs A5; {w.target.name} has no buffer ids", "flag-misuse")
        mode = OPS[inst.name].attr(inst, "mode")
        if mode not in (0, 1):
            raise Untranslatable(f"the mode of a buffer id is 0 or 1, not {mode}", "flag-misuse")
        number = w.step(
            _plain_step, action, _pipe(w, legal=legal_pipes(inst.name, w.target)), _id(w), {"mode": int(mode)}
        )
        w.log(number)
        w.emit(f"yield from core.lock({w.code(number)})")

    return handle


def event(w: Writer, action: Action, pipe: Pipe, id: Any, mode: int, internal: bool = False) -> None:
    """Before A5, a wait holds the whole core whatever pipe it names."""
    if action is Action.RECEIVE and not w.target.is_a5:
        pipe = Pipe.S
    if mode == INTRA_BLOCK and w.kind == "vector":
        id = w.assign(f"{id.text} % {EVENT_IDS}") if isinstance(id, Code) else id % EVENT_IDS
    if action is Action.SEND and mode == 0:
        w.emit(f"{w.code(_check_residency)}(core, {w.code(w.inst)})")
    number = w.step(_plain_step, action, pipe, id, {"mode": mode, "internal": internal})
    w.log(number)
    w.emit(f"yield from {w.code(signals.send if action is Action.SEND else signals.receive)}(core, {w.code(number)})")


def cluster_event(w: Writer, action: Action, pipe: Pipe, id: int, both_lanes: bool = True) -> None:
    """What library code does between a cube core and its lanes: mode 2 before A5, and intra-block events on it."""
    if not w.target.is_a5:
        return event(w, action, pipe, id, 2, internal=True)
    event(w, action, pipe, id, INTRA_BLOCK, internal=True)
    if w.kind == "cube" and both_lanes:
        event(w, action, pipe, id + EVENT_IDS, INTRA_BLOCK, internal=True)
    return None


def _event(action: Action) -> Handler:
    def handle(w: Writer, inst: Inst) -> None:
        op = OPS[inst.name]
        mode, named = op.attr(inst, "ffts_mode"), inst.name.endswith("_block")
        if mode not in FFTS_MODES or (named and mode != op.attrs["ffts_mode"].default):
            modes = f"only mode {op.attrs['ffts_mode'].default}" if named else "modes 0, 1 and 2"
            raise Untranslatable(f"{inst.name} has {modes}, not ffts_mode = {mode}", "flag-misuse")
        if mode == 1 and w.kind == "cube" and action is Action.SEND:
            raise Untranslatable(
                "mode 1 is between the two vector cores of a cluster; a cube core cannot set it", "flag-misuse"
            )
        if inst.attrs.get("count", 1) != 1:
            raise Untranslatable(f"an event carries a count of 1, not {inst.attrs['count']}", "flag-misuse")
        mode = INTRA_BLOCK if op.compute == "intra" and w.target.is_a5 else int(mode)
        if action is Action.RECEIVE and not w.target.is_a5:
            pipe = Pipe.S
        else:
            pipe = _pipe(w, legal=(*legal_pipes(inst.name, w.target), Pipe.M))
        event(w, action, pipe, _id(w), mode)

    return handle


def _check_residency(core: Core, inst: Inst) -> None:
    """The runtime starts a task's blocks as cores come free, unless it is told to start them together."""
    task, capacity = core.trace.task, core.block.launch.capacity
    if task.managed and task.blocks > 1 and not task.together:
        fits = task.blocks <= capacity
        message = (
            f"{short_name(inst)} is a barrier among {task.blocks} blocks that are not sure to be resident together"
        )
        why = (
            "another task may hold the cores that the rest need"
            if fits
            else f"the device holds only {capacity} at once"
        )
        help = "make the task start its blocks together" if fits else "use fewer blocks, and start them together"
        core.report(Finding("deadlock", "warning" if fits else "error", message, (inst.location,), why, help))


def _syncall(w: Writer, inst: Inst) -> None:
    """The protocols are those of pto-isa's `SyncAll.hpp` and `syncall_soft.hpp`."""
    cores = inst.attrs["core_type"]
    if "old_scratch" in inst.roles:
        raise Untranslatable(
            "a soft syncall now takes only its workspace and a count, with no scratch tiles", "invalid"
        )
    barrier(w, internal=True)
    if cores != "mix" and (cores == "aic_only") != (w.kind == "cube"):
        return
    if inst.attrs["mode"] == "soft":
        _soft_syncall(w, inst)
    elif cores == "mix" and w.kind == "vector":
        cluster_event(w, Action.SEND, Pipe.MTE3, SYNCALL_TO_CUBE)
        cluster_event(w, Action.RECEIVE, Pipe.S, SYNCALL_TO_LANES)
    else:
        pipe, id = (Pipe.FIX, SYNCALL_CUBES) if w.kind == "cube" else (Pipe.MTE3, SYNCALL_VECTORS)
        if cores == "mix":
            cluster_event(w, Action.RECEIVE, Pipe.S, SYNCALL_TO_CUBE)
        event(w, Action.SEND, pipe, id, 0, internal=True)
        event(w, Action.RECEIVE, Pipe.S, id, 0, internal=True)
        if cores == "mix":
            cluster_event(w, Action.SEND, pipe, SYNCALL_TO_LANES)


def _soft_syncall(w: Writer, inst: Inst) -> None:
    if "workspace" not in inst.roles:
        raise Untranslatable("a soft syncall needs a workspace", "invalid")
    mixed = inst.attrs["core_type"] == "mix"

    def participants(core: Core, count: int) -> int:
        if count < 0:
            raise Halt("flag-misuse", f"syncall cannot wait for {count} cores")
        _check_residency(core, inst)
        return count or core.trace.task.blocks * (len(core.block.cores) if mixed else 1)

    count = w.assign(f"{w.code(participants)}(core, {w.code(w['cores'] if 'cores' in inst.roles else 0)})").text
    counter, address = w.extents(inst["workspace"])._replace(shape=(), strides=()), address_of(w, "workspace")
    w.mark(Action.DSB, internal=True)
    arrive = w.drafted(plan_notify, counter, True, True)
    before = w.perform_now(arrive, [*w.log(arrive, [address]), "1"]).text
    poll = w.code(w.drafted(plan_poll, counter, "ge", True, True))
    w.emit(f"yield from run[{poll}]({poll}, {w.code(address)}, ({before} // {count} + 1) * {count})")
    w.mark(Action.DSB, internal=True)
    barrier(w, internal=True)


def address_of(w: Writer, role: str) -> Any:
    return w[role].address if isinstance(w[role], ViewValue) else w[role]


def _fence(w: Writer, inst: Inst) -> None:
    if w.kind == "vector" and ptoas_fence_names_fix(w.function, w.attrs):
        message = (
            "ptoas 0.80 compiles this fence with a barrier on PIPE_FIX, which the"
            " vector core that runs it does not have"
        )
        help = "mark the function with pto.kernel_kind = #pto.kernel_kind<vector>, or compile it with ptolab"
        w.report(replace(fault("flag-misuse", inst, message, help), severity="warning"))
    barrier(w)
    w.mark(Action.DSB)


def _flush_cache(w: Writer, inst: Inst) -> None:
    if "addr" not in inst.roles:
        w.mark(Action.FLUSH)
        return
    line = Touch(repr(inst["addr"]), "addr", "gm", (Box(0, 1),), False, False, cached=True)
    address = w.code(address_of(w, "addr"))  # no access follows, so it need not be in a buffer
    known = w.assign(f"{address} if {address} >> {BUFFER_BITS} in run.memory.info else 0")
    w.log(w.executable.add(Plan(w.place.step(Action.FLUSH, Pipe.S, gm=(line,)))), [known])


def function_end(w: Writer) -> None:
    """What ptoas adds before a return."""
    stores = "store" in w.actions
    if stores or (w.auto and any(OPS[inst.name].pipe for inst in w.function.walk() if inst.name in OPS)):
        barrier(w, internal=True)
    if stores:
        w.mark(Action.FLUSH, internal=True)
        w.mark(Action.DSB, internal=True)


def _dsb(w: Writer, inst: Inst) -> None:
    w.mark(Action.DSB)


HANDLERS: dict[str, Handler] = {
    "set_flag": _flag(Action.SET),
    "wait_flag": _flag(Action.WAIT),
    "barrier": lambda w, inst: barrier(w, _pipe(w)),
    "tsync": lambda w, inst: None,  # it waits for recorded events, and views and tiles are none
    "get_buf": _buffer_id(Action.ACQUIRE),
    "rls_buf": _buffer_id(Action.RELEASE),
    "set_ffts": lambda w, inst: None,  # the counters are the machine's own
    "set_event": _event(Action.SEND),
    "wait_event": _event(Action.RECEIVE),
    "syncall": _syncall,
    "fence": _fence,
    "dsb": _dsb,
    "flush_cache": _flush_cache,
}
