"""Ops that touch memory: each logs one step and performs it."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from ptolab.ir import Inst
from ptolab.ir import types as t
from ptolab.machine.pad import Call, Pad
from ptolab.machine.plans.compute import plan_compute
from ptolab.machine.plans.indexed import plan_indexed
from ptolab.machine.plans.matmul import plan_matmul
from ptolab.machine.plans.moves import plan_element, plan_l1_padding, plan_move
from ptolab.machine.plans.place import Draft, Plan
from ptolab.machine.plans.printing import plan_tprint
from ptolab.machine.plans.transfer import plan_scalar_access, plan_tload, plan_tstore
from ptolab.machine.tiles import Layout
from ptolab.machine.translate.scalars import fitted
from ptolab.machine.translate.values import Code
from ptolab.machine.translate.writer import Handler, Untranslatable, Writer
from ptolab.ops import OPS, Effect
from ptolab.ops.move import space_of
from ptolab.target import Pipe


def _compute(w: Writer, inst: Inst) -> None:
    op = OPS[inst.name]
    given = tuple(
        dict.fromkeys(
            value
            for role, value in zip(inst.roles, inst.operands, strict=True)
            if isinstance(w[value], Code) and not isinstance(value.type, t.Tile) and not op.by_role[role].places
        )
    )
    pads_l1 = op.compute == "broadcast.fill_padding" and space_of(inst["dst"]) == "mat"
    number = w.drafted(plan_l1_padding if pads_l1 else partial(plan_compute, given=given))
    w.log(number)
    w.perform(number, [w.code(w[value]) for value in given])


def _plain(plan: Callable[[Draft], Plan], *roles: str) -> Handler:
    """The call takes those of `roles` that are present: a view's address, or a scalar."""

    def handle(w: Writer, inst: Inst) -> None:
        views = [role for role in roles if role in inst.roles and isinstance(inst[role].type, t.View)]
        scalars = [w.code(w[role]) for role in roles if role in inst.roles and isinstance(inst[role].type, t.Scalar)]
        number = w.drafted(plan)
        w.perform(number, w.log(number, [w[role].address for role in views]) + scalars)

    return handle


def _indexed(w: Writer, inst: Inst) -> None:
    number = w.drafted(plan_indexed)
    slot = w.assign("len(trace.addresses)").text
    views = [w[role].address for role in ("mem", "idx") if isinstance(inst[role].type, t.View)]
    w.perform(number, [slot, *w.log(number, views)])


def _element(w: Writer, inst: Inst) -> None:
    number = w.drafted(plan_element)
    w.log(number)
    result = w.perform_now(number, [w.code(w["value"])] if "value" in inst.roles else [])
    if inst.results:
        _define_loaded(w, inst, inst["src"].type, result)


def _define_loaded(w: Writer, inst: Inst, source: Any, result: Code) -> None:
    type = inst.result.type
    if not isinstance(type, t.Scalar) or type.is_float != source.element.is_float:
        raise Untranslatable(f"{inst.name} cannot give {type} from {source.element} elements", "invalid")
    w.receive(inst.result, (result if type.is_float or type == source.element else fitted(w, result, type)).text)


def _scalar_access(w: Writer, inst: Inst) -> None:
    type, effect = inst["ptr"].type, OPS[inst.name].by_role["ptr"].effect
    assert isinstance(type, t.Pointer)
    address, value = w.linear(w["ptr"], [(w["offset"], type.element.size)]), []
    if effect.writes:
        stored = inst["value"].type
        if not isinstance(stored, t.Scalar) or stored.is_float != type.element.is_float:
            raise Untranslatable(f"{inst.name} cannot write {stored} to {type}", "invalid")
        value = [
            w.code(w["value"] if stored.is_float or stored == type.element else fitted(w, w["value"], type.element))
        ]
    if type.space == "gm":
        number = w.drafted(plan_scalar_access, w.extents(inst["ptr"]), effect)
        result = w.perform_now(number, w.log(number, [address]) + value)
    else:
        number = w.drafted(_plan_local_access, type, address, effect)
        w.log(number)
        result = w.perform_now(number, value)
    if inst.results:
        _define_loaded(w, inst, type, result)


def _plan_local_access(draft: Draft, pointer: t.Pointer, address: int, effect: Effect) -> Plan:
    """Through a pointer into a local buffer: as if to a tile of one element."""
    type = t.Tile(pointer.space, 1, 1, pointer.element, (1, 1))
    tile = draft.place.executable.tile(type, Layout.of(type, address), 0, 0, (1, 1))
    region = draft.touch_tile(repr(draft.inst["ptr"]), "ptr", tile, (0, 0, 1, 1), effect)

    def bind(pad: Pad) -> Call:
        view = pad.view(region) if region else None
        assert view is not None
        return view.fill if effect.writes else view.item

    if pointer.space != "vec":
        draft.refuse("invalid", "the scalar unit reaches only UB and global memory")
    return draft.plan(bind, Pipe.S)


HANDLERS: dict[str, Handler] = {
    "tile": _compute,
    "tload": _plain(plan_tload, "src"),
    "tstore": _plain(plan_tstore, "dst", "pre_quant"),
    "move": _plain(plan_move, "pre_quant"),
    "matmul": _plain(plan_matmul),
    "tprint": _plain(plan_tprint, "src"),
    "mgather": _indexed,
    "mscatter": _indexed,
    "tgetval": _element,
    "tsetval": _element,
    "load": _scalar_access,
    "store": _scalar_access,
}
