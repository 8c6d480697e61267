"""Lifts `TPipe` and the calls that take one."""

from __future__ import annotations

from collections.abc import Sequence

from ptolab.cpp.builder import CannotLift, LiftedBuilder
from ptolab.cpp.enums import CPP_ENUMS
from ptolab.cpp.operands import CallArgument, NumberArgument, TileArgument, argument_names, declared, static
from ptolab.ir import Value
from ptolab.ir import types as t
from ptolab.ir.attributes import Fields, Number
from ptolab.ir.nodes import constant_of
from ptolab.ops.fifo import CONVERSIONS
from ptolab.ops.move import space_of
from ptolab.ops.rings import BOTH_WAYS, NO_SPLIT, TO_CUBE
from ptolab.target import Target

_CONTROL = 4  # a `Direction`. Those above it are the three others, with the ring in global memory.
_SCALE = "operand", "scale"  # in the scope: what SET_QUANT_SCALAR or SET_QUANT_VECTOR was last given


class FifoLifter:
    def __init__(self, b: LiftedBuilder, target: Target) -> None:
        self.b = b
        self.target = target
        self._with_unit_flag: set[int] = set()

    def _handle(self, id: Value) -> Value:
        handle = self.b.scope.get(("fifo", static(id, "a pipe's id")))
        if handle is None:
            raise CannotLift("a TPipe that is not a local variable of a function around this call is not modelled")
        return handle

    def open(self, *values: Value) -> None:
        id, direction, slot_size, slots, local_slots, no_split, unit_flag = (static(v, "a TPipe") for v in values[:7])
        ring, to_vector, to_cube = values[7:]
        if direction == _CONTROL:
            raise CannotLift("a TPipe with DIR_V2C_CTRL is not modelled")
        if unit_flag:
            self._with_unit_flag.add(id)
        is_in_gm, direction = direction > _CONTROL or not self.target.is_a5, direction % _CONTROL
        operands = {
            "gm_addr": ring if is_in_gm else None,
            "local_addr": to_cube if direction == TO_CUBE else to_vector,
            "peer_local_addr": to_cube if direction == BOTH_WAYS else None,
        }
        numbers = {"dir_mask": direction, "slot_size": slot_size, "slot_num": slots, "flag_base": id}
        numbers |= {"local_slot_num": local_slots, "__pto.frontend_id": id}
        attrs = {name: Number(number) for name, number in numbers.items()} | ({"nosplit": True} if no_split else {})
        op = "pto.initialize_l2g2l_pipe" if is_in_gm else "pto.initialize_l2l_pipe"
        self.b.scope["fifo", id] = self.b.value(op, operands, t.FIFO, "pipe", **attrs)

    def close(self, id: Value) -> None:
        self.b.add("ptolab.close_fifo", {"fifo": self._handle(id)})

    def set_scale(self, scale: CallArgument) -> None:
        b = self.b
        b.scope[_SCALE] = (
            scale.converted(b, t.F32) if isinstance(scale, NumberArgument) else declared(b, scale, "scales")
        )

    def set_fixpipe(self, id: Value, layout: Value, quant: Value, relu: Value, has_other_options: Value) -> None:
        """The IR gives the conversion to the pipe, and C++ to each push."""
        name, conversion = list(CONVERSIONS.items())[static(quant, "a QuantMode_t")]
        epilogue = Fields(
            layout=str(CPP_ENUMS["LayoutMode_t"].case(static(layout, "a LayoutMode_t"))).lower(),
            quant=name,
            relu="normal_relu" if static(relu, "a ReluPreMode") else "no_relu",
        )
        epilogue.spelling = f"#pto.acc_push_epilogue<{', '.join(f'{key} = {case}' for key, case in epilogue.items())}>"
        init = self._handle(id).maker
        assert init
        if static(has_other_options, "an option") or init.attrs.setdefault("acc_push_epilogue", epilogue) != epilogue:
            raise CannotLift(
                "only one FixpipeParams for each pipe, with a layout, a conversion and a ReLU, is modelled"
            )
        if conversion.scale:
            if _SCALE not in self.b.scope:
                raise CannotLift("a push that converts with a scale needs its SET_QUANT call on every path to it")
            op = f"pto.set_quant_{conversion.scale}"
            self.b.add(op, {"scale": self.b.scope[_SCALE]}, id=Number(static(id, "a pipe's id")))

    def transfer(self, name: str, arguments: Sequence[CallArgument], id: Value, split: Value) -> Value | None:
        """Gives the entry's new address, after a call that moves it."""
        b, operands = self.b, {"fifo": self._handle(id)}
        axis, moves = static(split, "a TileSplitAxis"), name in ("TPOP", "TALLOC")
        for argument in arguments:
            if isinstance(argument, NumberArgument):
                if axis != NO_SPLIT and space_of(operands["entry"]) == "vec":
                    operands["lane"] = argument.value
                continue
            text = argument_names(b, name, 1, skip=1)[0] or "entry"
            if isinstance(argument, TileArgument) and argument.is_unassigned and not moves:
                raise CannotLift(f"{name} uses {text} before TASSIGN has given it an address", "invalid")
            operands = {"entry": argument.declare(b, text) if moves else declared(b, argument, text), **operands}
        if name == "TPUSH" and space_of(operands["entry"]) == "acc" and constant_of(id) in self._with_unit_flag:
            raise CannotLift("a push of an accumulator through a TPipe with a unit flag is not modelled")
        b.add(f"pto.{name.lower()}", operands, split=Number(axis))
        if not moves:
            return None
        op = "pto.tile_buf_addr" if isinstance(operands["entry"].type, t.Tile) else "ptolab.view_addr"
        return b.value(op, {"src": operands["entry"]}, t.I64)
