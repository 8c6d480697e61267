"""Copies by the SDMA engine, with the barriers that pto-isa puts around them (`comm/async/sdma`)."""

from __future__ import annotations

from ptolab.ir import Inst, Value
from ptolab.ir import types as t
from ptolab.ir.attributes import Number
from ptolab.lower.builder import CannotLower, InstBuilder, pipe_attribute
from ptolab.ops import OPS
from ptolab.ops.comm import SDMA_SESSION
from ptolab.ops.kinds import action_of
from ptolab.target import Pipe

_CHANNELS = 48


def _builder(inst: Inst) -> Inst:
    """The op that has built the session of this one."""
    maker = inst["session"].maker
    if maker is None or maker.name != SDMA_SESSION:
        raise CannotLower(f"{inst.name}: the session must come straight from {SDMA_SESSION}", "unsupported")
    return maker


def _option(builder: Inst, name: str) -> int:
    return int(OPS[SDMA_SESSION].attr(builder, name))


def _use_queue(b: InstBuilder, builder: Inst) -> None:
    """The words of the engine's queue pass through the scratch tile, between full barriers."""
    b.barrier()
    b.add("ptolab.stage", {"staging": builder["scratch"]}, pipe=pipe_attribute(Pipe.MTE2), in_bytes=True)
    b.barrier()


def _is_done_by_pipes(b: InstBuilder, copy: Inst) -> bool:
    """A5's engine cannot put, so MTE2 and MTE3 do that. A wait for its event then waits for nothing."""
    return b.target.is_a5 and OPS[copy.name].compute == "put"


def session(b: InstBuilder, inst: Inst) -> None:
    b.insts.append(inst)
    queues, group = _option(inst, "queue_num"), inst.attrs.get("channel_group_idx", 0)
    if queues > _CHANNELS or (queues > 0 and _CHANNELS // queues <= group < 0xFFFF_FFFF):
        raise CannotLower(f"{inst.name}: these queues lie beyond the engine's {_CHANNELS}, so it would copy nothing")
    _use_queue(b, inst)


def copy(b: InstBuilder, inst: Inst) -> None:
    b.check_rules()
    builder = _builder(inst)
    if _is_done_by_pipes(b, inst):
        parts = {"src": inst["src"], "dst": inst["dst"], "staging": builder["scratch"]}
        for pipe, following in ((Pipe.MTE2, Pipe.MTE3), (Pipe.MTE3, Pipe.MTE2)):
            b.add("ptolab.stage", parts, pipe=pipe_attribute(pipe), in_bytes=True)
            b.hand_over(pipe, following, _option(builder, "sync_id"))
        b.value("ptolab.handle", {}, inst.result)
        return
    _use_queue(b, builder)
    if offset := _option(builder, "comm_block_offset"):
        ends = {role: _shifted(b, inst[role], offset) for role in ("dst", "src")}
        b.value(inst.name, {**ends, "session": inst["session"]}, inst.result)
    else:
        b.insts.append(inst)


def _shifted(b: InstBuilder, view: Value, offset: int) -> Value:
    assert isinstance(view.type, t.View)
    shape, strides = view.type.dense()
    return b.view_at(view, offset, shape, strides, Value(view.name, view.type))


def wait(b: InstBuilder, inst: Inst) -> None:
    """The scalar unit polls through the scratch tile. An event of another kind is waited for as it stands."""
    event = inst["event"].maker
    if event and action_of(event) == "async_transfer":
        if _is_done_by_pipes(b, event):
            b.value("arith.constant", {}, inst.result, value=Number(1, t.I1))
            return
        _use_queue(b, _builder(inst))
    b.insts.append(inst)
