"""Ops that compute on tiles: binds the function that the op's row names to the arrays of a pad."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import Any

import numpy as np

from ptolab import numerics
from ptolab.ir import Value
from ptolab.ir import types as t
from ptolab.machine.faults import fault
from ptolab.machine.memory import Array
from ptolab.machine.pad import Call, Pad
from ptolab.machine.plans.place import Draft, Plan, idle
from ptolab.machine.tiles import Region, TileRef
from ptolab.numerics.formats import dtype_of, scalar
from ptolab.ops import Effect


@cache
def _parameters(planner: Callable[..., Any]) -> frozenset[str]:
    import inspect

    return frozenset(inspect.signature(planner).parameters)


def plan_compute(draft: Draft, given: tuple[Value, ...]) -> Plan:
    """`given` are the operands that come with each call: scalars that are not constants, and small vectors."""
    draft.check_rules()
    regions: dict[int, Region | None] = {}
    for index, (role, value) in enumerate(zip(draft.inst.roles, draft.inst.operands, strict=True)):
        if isinstance(value.type, t.Tile):
            regions[index] = draft.touch(role, value)
    effects = (draft.op.by_role[draft.inst.roles[index]].effect for index, region in regions.items() if region)
    if not any(effect in (Effect.WRITE, Effect.UPDATE) for effect in effects):
        draft.local.clear()
        return draft.plan()
    return draft.plan(partial(_bind, draft, regions, given))


def _facts(draft: Draft) -> dict[str, Any]:
    tiles = {role: draft.values.get(draft.inst[role]) for role in draft.inst.roles}
    refs = {role: tile for role, tile in tiles.items() if isinstance(tile, TileRef)}
    return {
        **{re.sub("[A-Z]+", lambda m: "_" + m[0].lower(), name): draft.attr(name) for name in draft.op.attrs},
        "a5": draft.target.is_a5,
        "pad": refs["dst"].type.pad,
        "valid": {role: tile.valid for role, tile in refs.items()},
        "shape": {role: tile.type.shape for role, tile in refs.items()},
    }


def _bind(draft: Draft, regions: Mapping[int, Region | None], given: tuple[Value, ...], pad: Pad) -> Call:
    planner = numerics.lookup(draft.op.compute)
    wanted, keywords = _parameters(planner), _facts(draft)
    cells: dict[Value, Array] = {}
    before: list[Callable[[], object]] = []  # a tile that is not a plain array is copied in and out
    after: list[Callable[[], object]] = []
    for index, (role, value) in enumerate(zip(draft.inst.roles, draft.inst.operands, strict=True)):
        operand, dtype = draft.op.by_role[role], dtype_of(draft.element(value).name)
        argument: Any = draft.values.get(value)
        if value in given:
            argument = cells.setdefault(value, np.zeros(getattr(value.type, "shape", ()), dtype))
        elif index not in regions:
            argument = argument if operand.places else scalar(argument, dtype)
        elif role in wanted:
            region = regions[index]
            argument = (
                pad.view(region) if region else np.empty([max(n, 0) for n in draft.extent(role, value)[2:]], dtype)
            )
            if region and argument is None:
                argument = np.empty(region.shape, dtype)
                before.append(partial(_copy_in, argument, pad.reader(region)))
                after += [partial(pad.writer(region), argument)] * operand.effect.writes
        keywords[role] = [*keywords.get(role, ()), argument] if operand.arity == "*" else argument

    def report(error: numerics.Fault) -> None:
        pad.core.report(fault(error.kind, draft.inst, f"{draft.name}: {error.message}"))

    try:
        call = planner(**{name: argument for name, argument in keywords.items() if name in wanted})
    except numerics.Fault as error:
        return lambda *arguments, error=error: report(error)
    except (ValueError, TypeError, IndexError):
        if draft.findings:  # the operands break a rule, which has been reported
            return idle(pad)
        raise
    if not (cells or before) and isinstance(call, partial) and isinstance(call.func, np.ufunc):
        return call
    return _guarded(call, [cells[value] for value in given], before, after, report)


def _copy_in(array: Array, read: Callable[[], Array]) -> None:
    array[...] = read()


def _guarded(
    call: Callable[[], object],
    cells: list[Array],
    before: list[Callable[[], object]],
    after: list[Callable[[], object]],
    report: Callable[[numerics.Fault], None],
) -> Call:
    def guarded() -> None:
        try:
            call()
        except numerics.Fault as error:
            report(error)

    def with_arguments(*arguments: Any) -> None:
        for cell, argument in zip(cells, arguments):  # noqa: B905
            cell[...] = np.array(argument).astype(cell.dtype) if cell.ndim else argument
        for copy in before:
            copy()
        guarded()
        for copy in after:
            copy()
        for cell, argument in zip(cells, arguments):  # noqa: B905
            if cell.ndim:
                argument[:] = cell.tolist()

    return with_arguments if cells or before else guarded
