"""The op table: one row for each op, a file for each family."""

from __future__ import annotations

from functools import cache
from types import ModuleType

from ptolab import ir
from ptolab.diagnostics import Source
from ptolab.limits import Limits
from ptolab.ops import (
    broadcast,
    comm,
    conv,
    convert,
    descriptors,
    dump,
    elementwise,
    fifo,
    l2_cache,
    library_only,
    lifted,
    matmul,
    move,
    rearrange,
    reduce,
    scalar,
    sync,
    urma,
)
from ptolab.ops.definition import Effect, Op, OpView
from ptolab.ops.rule_check import broken_rule
from ptolab.traits import Trait

__all__ = ["OPS", "TILE_LEVEL", "Effect", "Op", "OpView", "add_micro_ops", "broken_rule", "read_module", "write_module"]

_FAMILIES: tuple[ModuleType, ...] = (
    scalar,
    descriptors,
    move,
    matmul,
    elementwise,
    broadcast,
    reduce,
    rearrange,
    convert,
    sync,
    fifo,
    comm,
)
_FAMILIES += (conv, dump, l2_cache, library_only, lifted, urma)
TILE_LEVEL: dict[str, Op] = {op.name: op for family in _FAMILIES for op in family.ROWS}
OPS = dict(TILE_LEVEL)  # and the micro-ops, once a file has needed them
_SYNTAXES = {name: op.syntax for name, op in OPS.items()}


@cache
def add_micro_ops() -> dict[str, ir.Syntax]:
    """Adds their rows to the table, and gives the syntax of every op. Tile-level work never pays for this."""
    from ptolab.ops.micro import ROWS

    OPS.update({op.name: op for op in ROWS})
    _SYNTAXES.update({op.name: op.syntax for op in ROWS})
    return _SYNTAXES


def read_module(source: Source, limits: Limits = Limits()) -> ir.Module:
    """Parses a text, and checks what needs no target: syntax, SSA, types, and the form of the attributes."""
    module = ir.parse(source, _SYNTAXES, add_micro_ops, limits)
    has_conv_tiles = "conv_tile_buf" in source.text
    for inst in module.walk():
        if op := OPS.get(inst.name):
            if not op.is_in_dialect:
                raise inst.error(f"{inst.name} exists only inside ptolab, and no file may hold it")
            for message in op.malformed(inst):
                raise inst.error(message)
            if has_conv_tiles and Trait.CONV_TILES not in op.traits and conv.has_conv_tile(inst):
                raise inst.error(f"{inst.name} does not work on conv tiles")
    return module


def write_module(inst: ir.Inst) -> str:
    """The text of a module, or of any one instruction."""
    return ir.to_text(inst, _SYNTAXES)
