"""Ops that compute on tiles, with the function of `numerics` that the op's row names."""

from __future__ import annotations

import inspect
import re
from collections.abc import Iterator
from functools import cache
from itertools import chain
from typing import Any

import numpy as np

from ptolab import numerics
from ptolab.ir import Value
from ptolab.ir import types as t
from ptolab.numerics.formats import dtype_of, pad_value, scalar
from ptolab.ops.definition import Breach, Effect, Op, Operand
from ptolab.ops.library import IfChanged
from ptolab.ops.rules import BLOCK_BYTES, round_up
from ptolab.ops.scratch import TOP_OF_UB, scratch_of, vec_tile
from ptolab.steps.builder import CommandBuilder
from ptolab.steps.tiles import TileRef
from ptolab.trace.access import LIBRARY_SCRATCH, LocalAccess
from ptolab.trace.commands import Compute, Runtime
from ptolab.trace.footprint import first_common_byte


@cache
def _parameters(function: str) -> frozenset[str]:
    return frozenset(inspect.signature(numerics.lookup(function)).parameters)


@cache
def _attributes_by_parameter(op: Op) -> dict[str, str]:
    """An attribute `cmpMode` is called `cmp_mode`."""
    return {re.sub("[A-Z]+", lambda match: "_" + match[0].lower(), name): name for name in op.attrs}


def build_compute(b: CommandBuilder, given: tuple[Value, ...]) -> int:
    """`given` are the operands that come with each issue: scalars that are not constants, and short vectors."""
    b.check_rules()
    _check_placement(b)
    wanted = _parameters(b.op.compute)
    arguments = _facts(b, wanted)
    for role, value in zip(b.inst.roles, b.inst.operands, strict=True):
        argument = _argument(b, role, value, given)
        arguments[role] = [*arguments.get(role, ()), argument] if b.op.by_role[role].arity == "*" else argument
    if not any(access.writes and not access.scratch for access in b.local):
        return b.idle()
    arguments = {name: argument for name, argument in arguments.items() if name in wanted}
    _record_side_effects(b)
    if harm := _harm_if_changed(b):
        arguments["harm_if_changed"] = harm
    if spoiled := _spoiled(b):
        arguments["spoiled"] = spoiled
    return b.finish(Compute(*b.common(), function=b.op.compute, arguments=arguments, instruction=b.op.instruction))


def _tiles(b: CommandBuilder) -> Iterator[tuple[Operand, Value]]:
    for role, value in zip(b.inst.roles, b.inst.operands, strict=True):
        if isinstance(value.type, t.Tile):
            yield b.op.by_role[role], value


def _check_placement(b: CommandBuilder) -> None:
    """Reports the first tile that lies where the op cannot use it."""
    scratch = scratch_of(b.op)
    breaches = chain(_misaligned(b), scratch.limit(b) if scratch else ())
    if not b.faults and (breach := next(breaches, None)):
        b.report(breach)


def _misaligned(b: CommandBuilder) -> Iterator[Breach]:
    for operand, value in _tiles(b):
        excess = b.start(value) % BLOCK_BYTES
        if excess and min(operand.extent(b, value)[2:]) > 0 and not (operand.by_element and operand.by_element(b)):
            yield Breach(
                f"{operand.role} {value} starts {excess} bytes into a block of {BLOCK_BYTES}",
                why="a vector instruction raises an exception unless each of its operands starts a block",
                help=f"start the window at a multiple of {BLOCK_BYTES // b.element(value).size} elements",
            )


def _record_side_effects(b: CommandBuilder) -> None:
    for operand, value in _tiles(b):
        if side := operand.side_effect:
            b.access_tile(repr(value), operand.role, b.ref(value), side.extent(b, value), side.effect)
    scratch = scratch_of(b.op)
    # If the tiles have no addresses, the compiler that gives them some also supplies a tmp.
    if scratch and scratch.takes_top_of_ub(b) and b.address("dst") is not None:
        size = scratch.needed(b)[1]
        top = b.context.tiles.whole(vec_tile(1, size, t.Scalar("ui8")), TOP_OF_UB)
        b.access_tile(LIBRARY_SCRATCH, "tmp", top, (0, 0, 1, size), Effect.SCRATCH)


def _harm_if_changed(b: CommandBuilder) -> str:
    breaches = (breach for limit in b.op.limits if isinstance(limit, IfChanged) for breach in limit.limit(b))
    return next((f"{breach.message}; {breach.why}" for breach in breaches), "")


def _spoiled(b: CommandBuilder) -> list[LocalAccess]:
    """What the op leaves undefined, apart from tiles that hold a result too."""
    results = [access.footprint for access in b.local if access.writes and not access.scratch]
    return [
        access
        for access in b.local
        if access.scratch and all(first_common_byte(access.footprint, result) is None for result in results)
    ]


def _argument(b: CommandBuilder, role: str, value: Value, given: tuple[Value, ...]) -> Any:
    dtype = dtype_of(b.element(value).name)
    if isinstance(value.type, t.Tile):
        if access := b.access(role, value):
            return access
        # Either the op covers none of the tile, or it leaves the buffer and is never performed.
        shape = [max(extent, 0) for extent in b.extent(role, value)[2:]]
        return np.empty(shape if 0 in shape else (0, 0), dtype)
    if value in given:
        return Runtime(given.index(value), dtype, getattr(value.type, "shape", ()))
    return b.values[value] if b.op.by_role[role].affects_extent else scalar(b.values[value], dtype)


def _facts(b: CommandBuilder, wanted: frozenset[str]) -> dict[str, Any]:
    """What a function may ask for by name, besides the operands."""
    if wanted <= b.op.by_role.keys():
        return {}
    tiles = {role: tile for role in b.inst.roles if isinstance(tile := b.values.get(b.inst[role]), TileRef)}
    return {
        **{parameter: b.attr(name) for parameter, name in _attributes_by_parameter(b.op).items()},
        "a5": b.target.is_a5,
        "in_place": any(tile.address == tiles["dst"].address for role, tile in tiles.items() if role.startswith("src")),
        "pad": tiles["dst"].type.pad,
        "valid": {role: tile.valid for role, tile in tiles.items()},
        "shape": {role: tile.type.shape for role, tile in tiles.items()},
    }


def build_l1_padding(b: CommandBuilder) -> int:
    """`tfillpad` in L1 writes only the padding that the load left (pto-isa `npu/*/TFillPad.hpp`).

    It therefore need not wait for that load.
    """
    b.check_rules()
    type, (rows, cols) = b.tile("dst"), b.valid("src")
    loaded = min(round_up(cols, max(BLOCK_BYTES // type.element.size, 1)), type.cols)
    b.access("dst", rect=(rows, 0, type.rows - rows, loaded))
    b.access("dst", rect=(0, loaded, type.rows, type.cols - loaded))
    value = pad_value(dtype_of(type.element.name), str(b.attr("padValue")).lower() or type.pad)
    arguments = {"parts": list(b.local), "value": value}
    return b.finish(Compute(*b.common(), function="broadcast.fill_parts", arguments=arguments))
