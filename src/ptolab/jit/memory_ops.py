"""Ops that access memory: each logs one command and performs it."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from ptolab.ir import Inst
from ptolab.ir import types as t
from ptolab.jit.emitter import Handler, PyEmitter, Untranslatable
from ptolab.jit.scalars import fitted
from ptolab.jit.values import Code
from ptolab.jit.windows import guard_windows
from ptolab.ops.move import space_of
from ptolab.ops.sync import named_pipe
from ptolab.steps.builder import CommandBuilder
from ptolab.steps.compute import build_compute, build_l1_padding
from ptolab.steps.indexed import build_index_read, build_indexed
from ptolab.steps.matmul import build_matmul
from ptolab.steps.moves import build_move, build_slot_arrival
from ptolab.steps.printing import build_tprint
from ptolab.steps.scalar_access import build_global_access, build_local_access
from ptolab.steps.transfer import build_load, build_store


def _compute(w: PyEmitter, inst: Inst) -> None:
    op = w.op
    given = tuple(
        dict.fromkeys(
            value
            for role, value in zip(inst.roles, inst.operands, strict=True)
            if isinstance(w[value], Code) and not isinstance(value.type, t.Tile) and not op.by_role[role].affects_extent
        )
    )
    pads_l1 = op.compute == "broadcast.fill_padding" and space_of(inst["dst"]) == "mat"
    number = w.built(build_l1_padding if pads_l1 else partial(build_compute, given=given))
    w.log(number)
    w.perform(number, scalars=[w.code(w[value]) for value in given])


def _plain(build: Callable[[CommandBuilder], int], *roles: str, last: str = "") -> Handler:
    """The command's operands are those of `roles` that are present, a view's address or a scalar, and then `last`."""

    def handle(w: PyEmitter, inst: Inst) -> None:
        views = [role for role in roles if role in inst.roles and isinstance(inst[role].type, t.View)]
        scalars = [w.code(w[role]) for role in roles if role in inst.roles and isinstance(inst[role].type, t.Scalar)]
        number = w.built(build)
        addresses = w.log(number, [w[role].address for role in views])
        guard_windows(w, [inst[role] for role in views], number, addresses)
        w.perform(number, addresses, [*scalars, *filter(None, [last])])

    return handle


def _slot_arrival(w: PyEmitter, inst: Inst) -> None:
    number = w.built(build_slot_arrival, named_pipe(inst))
    w.perform(number, w.log(number))


def _local_element(w: PyEmitter, role: str, address: Any, value: list[str]) -> Code:
    """One command serves every address. The number that is logged says which one it was."""
    number = w.built(build_local_access, role, skip="offset")
    base = w.settled(address)
    located = w.memo(w.unit.table.relocate, number, base)
    w.log(located)
    w.settle(located)
    return w.assign(f"run[{w.code(number)}]({', '.join([w.code(base), *value])})")


def _tile_element(w: PyEmitter, inst: Inst) -> None:
    """`tgetval` and `tsetval`."""
    role = "src" if inst.results else "dst"
    address = w.assign(f"{w.code(w[role])}.element_address({w.code(w['offset'])})")
    result = _local_element(w, role, address, [] if inst.results else [w.code(w["value"])])
    if inst.results:
        _define_loaded(w, inst, inst["src"].type, result)


def _define_loaded(w: PyEmitter, inst: Inst, source: Any, result: Code) -> None:
    type = inst.result.type
    if not isinstance(type, t.Scalar) or type.is_float != source.element.is_float:
        raise Untranslatable(f"{inst.name} cannot give {type} from {source.element} elements", "invalid")
    w.receive(inst.result, (result if type.is_float or type == source.element else fitted(w, result, type)).text)


def _through_pointer(w: PyEmitter, inst: Inst) -> None:
    """`pto.load` and `pto.store`."""
    type = inst["ptr"].type
    assert isinstance(type, t.Pointer)
    address, value = w.linear(w["ptr"], [(w["offset"], type.element.size)]), []
    if not inst.results:
        stored = inst["value"].type
        if not isinstance(stored, t.Scalar) or stored.is_float != type.element.is_float:
            raise Untranslatable(f"{inst.name} cannot write {stored} to {type}", "invalid")
        value = [w.code(w["value"])]
    if type.space == "gm":
        number = w.built(build_global_access, w.extents(inst["ptr"]))
        result = w.perform_now(number, w.log(number, [address]) + value)
    else:
        result = _local_element(w, "ptr", address, value)
    if inst.results:
        _define_loaded(w, inst, type, result)


HANDLERS: dict[str, Handler] = {
    "tile": _compute,
    "tload": _plain(build_load, "src"),
    "tstore": _plain(build_store, "dst", "pre_quant"),
    "move": _plain(build_move, "pre_quant"),
    "matmul": _plain(build_matmul),
    "tprint": _plain(build_tprint, "src", last="core"),
    "mgather": _plain(build_indexed, "mem", "idx"),
    "mscatter": _plain(build_indexed, "mem", "idx"),
    "ptolab.read_indices": _plain(build_index_read),
    "ptolab.slot_arrival": _slot_arrival,
    "tgetval": _tile_element,
    "tsetval": _tile_element,
    "load": _through_pointer,
    "store": _through_pointer,
}
