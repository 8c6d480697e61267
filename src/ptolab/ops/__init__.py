"""The op table: one row for each op, a file for each family."""

from __future__ import annotations

from ptolab import ir
from ptolab.diagnostics import Source
from ptolab.limits import Limits
from ptolab.ops import (
    broadcast,
    comm,
    convert,
    descriptors,
    elementwise,
    fifo,
    matmul,
    move,
    rearrange,
    reduce,
    scalar,
    sync,
)
from ptolab.ops.definition import Effect, Op, OpView

__all__ = ["OPS", "Effect", "Op", "OpView", "read_module", "write_module"]

_FAMILIES = (scalar, descriptors, move, matmul, elementwise, broadcast, reduce, rearrange, convert, sync, fifo, comm)
OPS: dict[str, Op] = {op.name: op for family in _FAMILIES for op in family.ROWS}
_SYNTAXES = {name: op.syntax for name, op in OPS.items()}


def read_module(source: Source, limits: Limits = Limits()) -> ir.Module:
    """Parses a text, and checks what needs no target: syntax, SSA, types, and the form of the attributes."""
    module = ir.parse(source, _SYNTAXES, limits)
    for inst in module.walk():
        if op := OPS.get(inst.name):
            for message in op.malformed(inst):
                raise inst.error(message)
    return module


def write_module(inst: ir.Inst) -> str:
    """The text of a module, or of any one instruction."""
    return ir.to_text(inst, _SYNTAXES)
