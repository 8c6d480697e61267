"""Conv tiles, as pto-isa's `ConvTile`."""

from __future__ import annotations

from ptolab.emit import spelling
from ptolab.emit.writer import CppWriter
from ptolab.ir import types as t
from ptolab.ops import OpView
from ptolab.ops.conv import ConvConfig, written_config

_F64 = t.Scalar("f64")


def allocate(w: CppWriter, use: OpView) -> None:
    """Sets the fields of the config that differ from the library's defaults."""
    name, config = w.bind(use.inst.result), written_config(use.inst)
    w.line(f"{w.types[use.inst.result]} {name};")
    for field, value, default in zip(config._fields, config, ConvConfig(), strict=True):
        if value == default:
            continue
        if isinstance(value, tuple):
            pads = w.claim(f"{name}_pads")
            w.line(f"const uint8_t {pads}[] = {{{', '.join(map(str, value))}}};", f"{name}.SetPadListArray({pads});")
        else:
            number = spelling.literal(value, _F64) if isinstance(value, float) else value
            w.line(f"{name}.Set{field.title().replace('_', '')}({number});")
    w.line(f"TASSIGN({name}, {w.term(use.inst['addr'])});")
