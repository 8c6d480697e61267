"""`tdump`: scalar stores write the header, and a store puts the tile behind it."""

from __future__ import annotations

from ptolab.ir import Inst, Value
from ptolab.ir import types as t
from ptolab.ir.attributes import Number
from ptolab.lower.builder import InstBuilder
from ptolab.ops.dump import HEADER_BYTES, header


def dump(b: InstBuilder, inst: Inst) -> None:
    b.check_rules()
    source, view = inst["src"], inst["dst"]
    assert isinstance(source.type, t.Tile) and isinstance(view.type, t.View)
    words = b.value("pto.castptr", {"src": view}, Value(view.name, t.Pointer(t.I32)))
    for at, word in enumerate(header(source.type)):
        value = b.value("arith.constant", {}, t.I32, value=Number(word, t.I32))
        b.add("pto.store", {"value": value, "ptr": words, "offset": b.index(at)})
    b.add("pto.cmo.cacheinvalid", {"addr": words})
    b.dsb()
    rank = len(view.type.shape)
    shape = [b.value("pto.get_tensor_view_dim", {"view": view, "axis": b.index(a)}, t.INDEX) for a in range(rank)[-2:]]
    payload = Value(view.name, t.View(view.type.shape[-2:], view.type.element, partition=True))
    b.add("pto.tstore", {"src": source, "dst": b.view_at(view, HEADER_BYTES, shape, [shape[1], 1], payload)})
