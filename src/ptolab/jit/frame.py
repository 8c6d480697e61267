"""What only C++ needs: variables in memory, `printf` with several values, and calls of the runtime."""

from __future__ import annotations

import struct
from collections.abc import Mapping, Sequence
from typing import Any

from ptolab.ir import Inst
from ptolab.ir import types as t
from ptolab.jit.emitter import Handler, PyEmitter
from ptolab.ops.lifted import nearest_variable, variable_address
from ptolab.steps.printing import printf
from ptolab.trace.faults import Halt

_FLOAT_LAYOUTS = {"f16": "<e", "bf16": "<f", "f32": "<f", "f64": "<d"}  # a bf16 is the upper half of an f32


class VariableFrame:
    """One core's variables, each with bounds of its own."""

    def __init__(self, variables: Sequence[Mapping[str, Any]]) -> None:
        self._names = [variable["name"] for variable in variables]
        self._data = [bytearray.fromhex(v["data"]) if "data" in v else bytearray(v["size"]) for v in variables]

    def _locate(self, address: int, size: int, verb: str) -> tuple[bytearray, int]:
        number = nearest_variable(address)
        if not 0 <= number < len(self._data):
            raise Halt("out-of-bounds", f"this {verb} at {address % (1 << 64):#x}, where there is no variable")
        data, start = self._data[number], address - variable_address(number)
        if not 0 <= start <= len(data) - size:
            where = f"{self._names[number]}, which has {len(data)} bytes"
            raise Halt("out-of-bounds", f"this {verb} bytes [{start}, {start + size}) of {where}")
        return data, start

    def name_at(self, address: int) -> str:
        self._locate(address, 0, "points")
        return str(self._names[nearest_variable(address)])

    def read(self, address: int, size: int) -> bytes:
        data, start = self._locate(address, size, "reads")
        return bytes(data[start : start + size])

    def write(self, address: int, packed: bytes) -> None:
        data, start = self._locate(address, len(packed), "writes")
        data[start : start + len(packed)] = packed

    def load(self, address: int, size: int, layout: str) -> Any:
        data, start = self._locate(address, size, "reads")
        if layout:
            return struct.unpack(layout, data[start : start + size].rjust(struct.calcsize(layout), b"\0"))[0]
        return int.from_bytes(data[start : start + size], "little", signed=True)

    def store(self, address: int, size: int, layout: str, value: Any) -> None:
        packed = struct.pack(layout, value)[-size:] if layout else (value % (1 << 8 * size)).to_bytes(size, "little")
        self.write(address, packed)


def _place(w: PyEmitter, type: t.Type) -> str:
    assert isinstance(type, t.Scalar)
    return w.codes([w["ptr"], type.size, _FLOAT_LAYOUTS.get(type.name, "")])


def _frame(w: PyEmitter, inst: Inst) -> None:
    w.define(inst.result, w.assign(f"{w.code(VariableFrame)}({w.code(inst.attrs['variables'])})"))


def _load(w: PyEmitter, inst: Inst) -> None:
    w.receive(inst.result, w.assign(f"{w.code(w['frame'])}.load({_place(w, inst.result.type)})").text)


def _store(w: PyEmitter, inst: Inst) -> None:
    w.emit(f"{w.code(w['frame'])}.store({_place(w, inst['value'].type)}, {w.code(w['value'])})")


def _printf(w: PyEmitter, inst: Inst) -> None:
    w.emit(f"core.state.output({w.code(printf)}({w.codes([inst.attrs['format'], *w.all('values')])}))")


def _ask_runtime(w: PyEmitter, inst: Inst) -> None:
    arguments = w.codes([inst.attrs["name"], inst.location, w["frame"], *w.all("values")])
    w.receive(inst.result, w.assign(f"yield from core.ask_runtime({arguments})").text)


HANDLERS: dict[str, Handler] = {
    "ptolab.ask_runtime": _ask_runtime,
    "ptolab.frame": _frame,
    "ptolab.frame_load": _load,
    "ptolab.frame_store": _store,
    "ptolab.printf": _printf,
}
