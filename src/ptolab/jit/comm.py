"""Copies between views of global memory, and signal words."""

from __future__ import annotations

from typing import Any

from ptolab.device.core import Core
from ptolab.ir import Inst
from ptolab.jit.emitter import Handler, PyEmitter
from ptolab.jit.windows import guard_windows
from ptolab.ops.sync import named_pipe
from ptolab.steps.comm import build_async_copy, build_notify, build_poll, build_stage
from ptolab.target import Pipe
from ptolab.trace.commands import AsyncCopy, AwaitCopies, Iteration

_COPIES = "copies"


def _addresses(w: PyEmitter, role: str) -> list[Any]:
    return [w.settled(view.address) for view in w.all(role)]


def _stage(w: PyEmitter, inst: Inst) -> None:
    pipe, sources, dests = named_pipe(inst), _addresses(w, "src"), _addresses(w, "dst")
    number = w.built(build_stage, pipe)
    addresses = w.log(number, sources if pipe is Pipe.MTE2 else dests if pipe is Pipe.MTE3 else [])
    guard_windows(w, inst.all("src" if pipe is Pipe.MTE2 else "dst"), number, addresses)
    w.perform(number, [w.code(address) for address in sources + dests])


def _new_event(core: Core, number: int) -> int:
    """An event is the count of the copies that its core has started. One that is 0 comes from some other op."""
    count: int = core.registers.get(_COPIES, 0) + isinstance(core.table[number], AsyncCopy)
    core.registers[_COPIES] = count
    return count


def _copies_since(core: Core, event: int) -> int | None:
    return core.registers[_COPIES] - event if event else None


def _async_copy(w: PyEmitter, inst: Inst) -> None:
    number = w.built(build_async_copy)
    addresses = w.log(number, _addresses(w, "src") + _addresses(w, "dst"))
    guard_windows(w, [*inst.all("src"), *inst.all("dst")], number, addresses)
    w.perform_now(number, addresses)
    w.define(inst.result, w.assign(f"{w.code(_new_event)}(core, {w.code(number)})"))


def _await_copies(w: PyEmitter, inst: Inst) -> None:
    origin, table = w.origin, w.unit.table
    later = w.assign(f"{w.code(_copies_since)}(core, {w.code(w[inst['event']])})")
    w.log(w.memo(lambda count: table.add(AwaitCopies(origin, later=count)), later))
    w.define(inst.result, 1)


def _notify(w: PyEmitter, inst: Inst) -> None:
    number = w.built(build_notify)
    (address,) = w.log(number, [w["signal"].address])
    guard_windows(w, [inst["signal"]], number, [address])
    w.settle(number)
    before = w.assign(f"core.notify({w.code(number)}, {address}, {w.code(w['value'])})")
    if inst.results:
        w.receive(inst.result, before.text)


def _poll(w: PyEmitter, inst: Inst) -> None:
    """`twait` blocks, and `ttest` gives a result."""
    number, address = w.built(build_poll), w["signal"].address
    guard_windows(w, [inst["signal"]], number, [w.code(address)])
    if w.expanding and inst.attrs.get("deferred"):
        w.emit(f"core.defer_poll({w.codes([number, address, w['value']])})")
        return
    operands = w.codes([number, address, w["value"], not inst.results])
    passed = w.assign(f"yield from core.poll({operands})", 1)
    if inst.results:
        w.define(inst.result, passed)
        if all(loop.name == "scf.for" for loop in w.loops):  # other loops give way to other cores by themselves
            w.emit(f"if not {passed.text}: yield core.spin({w.add(Iteration(w.origin))}, False)")


HANDLERS: dict[str, Handler] = {
    "ptolab.stage": _stage,
    "async_transfer": _async_copy,
    "await_transfer": _await_copies,
    "notify": _notify,
    "poll": _poll,
}
