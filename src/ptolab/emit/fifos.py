"""The rings between the cube core and the vector cores, as pto-isa's `TPipe`."""

from __future__ import annotations

from collections.abc import Mapping

from ptolab.emit import spelling, tiles, views
from ptolab.emit.writer import CppWriter
from ptolab.ir import Function, Inst, Module, Value
from ptolab.ir import types as t
from ptolab.ops import OpView
from ptolab.ops.enums import ENUMS
from ptolab.ops.fifo import CONVERSIONS
from ptolab.ops.rings import BOTH_WAYS, TO_CUBE, TO_VECTOR, Ring, imported_buffer, scales_of

_DIRECTIONS = {TO_VECTOR: "C2V", TO_CUBE: "V2C", BOTH_WAYS: "BOTH"}
_SPLITS = ("NO_SPLIT", "UP_DOWN", "LEFT_RIGHT", "UP_DOWN_ODD", "LEFT_RIGHT_ODD")
_CALLEES = {"alloc_entry": "TALLOC", "push": "TPUSH", "pop": "TPOP", "free": "TFREE"}
_UNUSED_LOCAL_SLOTS = 2  # TPipe's default, for rings that have no slots in global memory


class Fifos:
    """Writes the fifo ops of one function."""

    def __init__(self, w: CppWriter, module: Module, function: Function, rings: Mapping[Inst, Ring]) -> None:
        self.w = w
        self.module = module
        self.function = function
        self.rings = rings
        self.handles: dict[Ring, Value] = {}
        self.scales = scales_of(function, rings)
        self.entries = {inst["entry"]: ring for inst, ring in rings.items() if "entry" in inst.roles}

    def write(self, use: OpView) -> None:
        inst, action = use.inst, use.op.action
        if action == "reserve_buffer":
            self.w.define(inst.result, str(int(use.attr("base"))))
        elif action == "import_reserved_buffer":
            self.w.define(inst.result, str(int(imported_buffer(self.module, self.function, inst).attrs["base"])))
        elif action == "declare_global":
            self._declare_slot(inst.result, self.entries.get(inst.result))
        elif action == "open_fifo":
            self._open(self.rings[inst])
        elif action != "set_quant":  # the fixpipe has one scale register, so each push sets its own
            self._transfer(use, self.rings[inst])

    def _declare_slot(self, value: Value, ring: Ring | None) -> None:
        views.declare_slot(self.w, value, self.w.windows.get(ring.gm) if ring and ring.gm else None)

    def _open(self, ring: Ring) -> None:
        w = self.w
        through_gm = ring.gm and w.target.is_a5 and ring.directions != BOTH_WAYS
        shape = (
            ring.flag_base,
            f"Direction::DIR_{_DIRECTIONS[ring.directions]}{'_GM' if through_gm else ''}",
            ring.slot_size,
            ring.slots,
            ring.local_slots if ring.gm else _UNUSED_LOCAL_SLOTS,
            str(ring.nosplit).lower(),
        )
        type = w.alias("Pipe", f"TPipe<{', '.join(map(str, shape))}>")
        handle = self.handles[ring] = ring.init.result if ring.init.results else Value(f"pipe{ring.id}", t.FIFO)
        buffers = (w.names[value] if value else "0" for value in (ring.to_vector, ring.to_cube))
        gm = views.data_of(w, ring.gm) if ring.gm else "nullptr"
        w.line(f"{type} {w.bind(handle, type)}({gm}, {', '.join(buffers)});")

    def _transfer(self, use: OpView, ring: Ring) -> None:
        w, inst = self.w, use.inst
        if inst.results and isinstance(inst.result.type, t.View):
            self._declare_slot(inst.result, ring)
        elif inst.results:
            tiles.declare_result(w, use)
        values = [self.handles[ring], *inst.results, *inst.all("entry")]
        option = f"TileSplitAxis::TILE_{_SPLITS[use.attr('split')]}"
        if use.op.action == "push" and ring.epilogue:
            option = self._convert(inst, ring)
        lane = [f"(int32_t){w.names[value]}" for value in inst.all("lane")]
        types, names = [w.types[value] for value in values], [w.names[value] for value in values]
        w.line(f"{_CALLEES[use.op.action]}<{', '.join(types)}, {option}>({', '.join(names + lane)});")

    def _convert(self, push: Inst, ring: Ring) -> str:
        """Sets the scale, if there is one, and gives the fixpipe's parameters."""
        w, epilogue = self.w, ring.epilogue
        if setter := self.scales.get(push):
            scale = setter["scale"]
            made = spelling.plain_type(ring.popped()[0].element)
            callee = "SET_QUANT_VECTOR" if isinstance(scale.type, t.Tile) else f"SET_QUANT_SCALAR<{made}>"
            w.line(f"{callee}({w.names[scale]});")
        options = (
            f"LayoutMode_t::{epilogue['layout'].upper()}",
            f"QuantMode_t::{CONVERSIONS[epilogue['quant']].cpp}",
            ENUMS["relu_pre_mode"].cpp[epilogue["relu"]],
        )
        return w.alias("Fixpipe", f"FixpipeParams<{', '.join(options)}>")
