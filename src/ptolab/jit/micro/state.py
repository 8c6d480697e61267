"""A core's special registers, which copies and products read when they are issued."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

from ptolab.ir import Inst
from ptolab.ir import types as t
from ptolab.jit.emitter import Handler, PyEmitter, Untranslatable
from ptolab.jit.micro.emitter import checked_op
from ptolab.jit.scalars import fitted
from ptolab.ops.micro.dma import ATOMIC_OP_SHIFT, ATOMIC_OPS, ATOMIC_TYPE_SHIFT, ATOMIC_TYPES
from ptolab.steps.addressed.builder import FIRST_CTRL, Registers

REGISTERS = "core.registers.get('special', ())"  # the code that gives them all
MERGED = "core.registers.setdefault('merged', [0] * 4)"  # the records that the last merge took from each list


@lru_cache(maxsize=4096)
def _with(registers: Registers, name: str, *values: Any) -> Registers:
    return tuple(sorted((dict(registers) | {name: values}).items()))


def _ctrl(registers: Registers) -> int:
    word: int = dict(registers).get("ctrl", (FIRST_CTRL,))[0]
    return word


def _assign(w: PyEmitter, name: str, values: str) -> None:
    w.emit(f"core.registers['special'] = {w.code(_with)}({REGISTERS}, {name!r}, {values})")


def _set_register(w: PyEmitter, inst: Inst) -> None:
    op = checked_op(w)
    _assign(w, op.variant, w.codes([w[operand.role] for operand in op.operands]))


def _get_ctrl(w: PyEmitter, inst: Inst) -> None:
    w.receive(inst.result, w.assign(f"{w.code(_ctrl)}({REGISTERS})").text)


def _set_atomic(w: PyEmitter, inst: Inst) -> None:
    name = checked_op(w).variant
    cases, shift, mask = (
        (ATOMIC_OPS, ATOMIC_OP_SHIFT, 3) if name in ATOMIC_OPS else (ATOMIC_TYPES, ATOMIC_TYPE_SHIFT, 7)
    )
    _assign(w, "ctrl", f"{w.code(_ctrl)}({REGISTERS}) & ~{mask << shift} | {cases.index(name) << shift}")


def _set_bit(w: PyEmitter, inst: Inst) -> None:
    word, bit = w.code(w["word"]), f"(1 << {w.code(w['bit'])} % 64)"
    result = w.assign(f"{word} | {bit}" if checked_op(w).variant == "1" else f"{word} & ~{bit}")
    w.define(inst.result, fitted(w, result, t.I64))


def _get_merged(w: PyEmitter, inst: Inst) -> None:
    for index, result in enumerate(inst.results):
        w.receive(result, w.assign(f"{MERGED}[{index}]").text)


def _view_address(w: PyEmitter, inst: Inst) -> None:
    if not (isinstance(inst["view"].type, t.View) and isinstance(inst.result.type, t.Pointer)):
        raise Untranslatable(f"{inst.name} is modelled only from a tensor view to a pointer")
    w.define(inst.result, w.settled(w["view"].address))


def _unmodelled(w: PyEmitter, inst: Inst) -> None:
    raise Untranslatable(f"{inst.name} is not modelled")


HANDLERS: dict[str, Handler] = {
    "set_register": _set_register,
    "get_register": _get_ctrl,
    "set_atomic": _set_atomic,
    "set_bit": _set_bit,
    "get_merged": _get_merged,
    "view_address": _view_address,
    "unmodelled": _unmodelled,
}
