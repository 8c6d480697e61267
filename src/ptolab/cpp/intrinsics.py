"""Lifts the device's own functions for flags, barriers, events, caches and the launch."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from ptolab.cpp.builder import CannotLift, LiftedBuilder
from ptolab.cpp.instructions import for_each_value
from ptolab.cpp.operands import static
from ptolab.ir import Attribute, Enum, Value
from ptolab.ir import types as t
from ptolab.ir.attributes import Number
from ptolab.ir.nodes import constant_of
from ptolab.ops.enums import ENUMS
from ptolab.target import FFTS_MODES, FLAG_IDS, PIPES_BY_SPELLING

_PIPES = {number: case for number, case in enumerate(ENUMS["pipe"].cases) if case in PIPES_BY_SPELLING}


def _on_pipes(b: LiftedBuilder, op: str, pipes: dict[str, Value], id: Value | None = None, **attrs: Attribute) -> None:
    if not pipes:
        b.add(op, {"id": id}, **attrs)
        return
    (name, pipe), *others = pipes.items()

    def with_pipe(number: int) -> None:
        _on_pipes(b, op, dict(others), id, **{name: ENUMS["pipe"](_PIPES[number])}, **attrs)

    for_each_value(b, pipe, list(_PIPES), with_pipe)


def _flag(op: str, b: LiftedBuilder, source: Value, dest: Value, id: Value) -> None:
    pipes, number = {"src_pipe": source, "dst_pipe": dest}, constant_of(id)
    if number in range(FLAG_IDS):
        _on_pipes(b, op, pipes, event_id=ENUMS["event"](f"EVENT_ID{number}"))
    else:
        _on_pipes(b, f"{op}_dyn", pipes, id)


def _event(op: str, b: LiftedBuilder, pipe: Value, id: Value, **attrs: Attribute) -> None:
    if (number := constant_of(id)) is None:
        _on_pipes(b, op, {"pipe": pipe}, id, **attrs)
    else:
        _on_pipes(b, op, {"pipe": pipe}, event_id=Number(number), **attrs)


def _ffts_set(b: LiftedBuilder, pipe: Value, mode: Value, id: Value, count: Value) -> None:
    def send(number: int) -> None:
        _event("pto.sync.set", b, pipe, id, ffts_mode=Number(number))

    if constant_of(count) != 1:
        wrong, right = b.conditional(b.compare(count, "ne", 1))
        with b.arm(wrong):
            b.halt(CannotLift("the low four bits of an FFTS message are its count, which must be 1", "flag-misuse"))
        with b.arm(right):
            pass
    for_each_value(b, mode, [*FFTS_MODES, 3] if constant_of(mode) == 3 else FFTS_MODES, send)


def _buffer_id(op: str, b: LiftedBuilder, pipe: Value, id: Value, mode: Value) -> None:
    _on_pipes(b, f"{op}_dyn", {"pipe": pipe}, id, mode=Number(static(mode, "the mode of a buffer id")))


def _dcci(b: LiftedBuilder, address: Value, whole_cache: Value) -> None:
    def flush(is_whole: int) -> None:
        b.add("pto.cmo.cacheinvalid", {"addr": None if is_whole else address}, space=Enum("gm"))

    for_each_value(b, whole_cache, (0, 1), flush)


def _default_setting(name: str, default: int, b: LiftedBuilder, *values: Value) -> None:
    """Kernels start by putting registers back to their defaults, on which the library's instructions rely."""
    if any(constant_of(value) != default for value in values):
        raise CannotLift(f"the raw intrinsic {name} is modelled only with its default, {default}")


def _launch_value(op: str, b: LiftedBuilder) -> Value:
    return b.value(op, {}, t.I64)


def _trap(b: LiftedBuilder) -> None:
    raise CannotLift("the kernel reached trap()", "invalid")


# By the name that the thin header declares. Each takes the builder and the call's arguments.
INTRINSICS: dict[str, Callable[..., object]] = {
    **{name: partial(_flag, f"pto.{name}") for name in ("set_flag", "wait_flag")},
    **{name: partial(_buffer_id, f"pto.{name}") for name in ("get_buf", "rls_buf")},
    **{name: partial(_event, f"pto.{name}") for name in ("set_intra_block", "wait_intra_block")},
    "pipe_barrier": lambda b, pipe: _on_pipes(b, "pto.barrier", {"pipe": pipe}),
    "__ptolab_ffts_set": _ffts_set,
    "__ptolab_ffts_wait": partial(_event, "pto.sync.wait"),
    "__ptolab_dcci": _dcci,
    "dsb": lambda b, domain: b.add("pto.dsb", mem=Enum("DDR")),
    "set_ffts_base_addr": lambda b, address: None,  # the counters are the machine's own
    **{name: partial(_default_setting, name, 0) for name in ("set_mask_norm", "set_atomic_none", "set_padding")},
    "set_vector_mask": partial(_default_setting, "set_vector_mask", -1),
    "get_block_idx": partial(_launch_value, "pto.get_block_idx"),
    "get_block_num": partial(_launch_value, "pto.get_block_num"),
    "get_subblockid": partial(_launch_value, "pto.get_subblock_idx"),
    "__ptolab_lane": partial(_launch_value, "pto.get_subblock_idx"),
    "get_subblockdim": partial(_launch_value, "pto.get_subblock_num"),
    "get_sys_cnt": lambda b: b.constant(0),  # a run has no clock
    "trap": _trap,
    "llvm.trap": _trap,
}
