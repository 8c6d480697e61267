"""Copies from global memory to global memory, and the signal words that devices notify and poll."""

from __future__ import annotations

from math import prod

from ptolab.ops import Effect
from ptolab.steps.builder import CommandBuilder, ViewExtents
from ptolab.steps.view_layout import pattern_of
from ptolab.target import Pipe
from ptolab.trace import GlobalAccess
from ptolab.trace.commands import AsyncCopy, Copy, Notify, Poll, Transfer, Work


def _transfer(b: CommandBuilder, route: str = "broadcast", atomic: bool = False) -> Transfer | None:
    """None if a view is empty."""
    sources, dests = ([b.extents(value) for value in b.inst.all(role)] for role in ("src", "dst"))
    if any(min(view.shape, default=1) <= 0 for view in sources + dests):
        return None

    def accesses(role: str, views: list[ViewExtents], effect: Effect, atomic: bool) -> tuple[GlobalAccess, ...]:
        return tuple(b.global_access(role, view, pattern_of(view), effect, atomic=atomic) for view in views)

    transfer = Transfer(
        accesses("src", sources, Effect.READ, False), accesses("dst", dests, Effect.WRITE, atomic), route
    )
    if len({access.pattern.dtype.itemsize for access in transfer.sources + transfer.dests}) > 1:
        b.refuse("invalid", f"the views of {b.name} must have one element type")
    return transfer


def build_stage(b: CommandBuilder, pipe: Pipe) -> int:
    """One stage of a copy through UB: MTE2 reads the sources, V reduces them, and MTE3 writes the destinations."""
    if pipe is Pipe.MTE2:
        b.check_rules()
    for tile in b.inst.all("staging"):
        b.access("staging", tile)
    transfer = _transfer(b, b.attr("route"), b.attr("atomic"))
    if transfer and pipe is Pipe.MTE3:
        b.gm += transfer.dests
        return b.finish(Copy(*b.common(pipe), transfer=transfer))
    if transfer and pipe is Pipe.MTE2:
        b.gm += transfer.sources
    return b.finish(Work(*b.common(pipe)))


def build_async_copy(b: CommandBuilder) -> int:
    b.check_rules()
    transfer = _transfer(b)
    if transfer is None:
        return b.idle()
    b.gm += transfer.sources + transfer.dests
    return b.finish(AsyncCopy(*b.common(), transfer=transfer, session=b.inst["session"]))


def _access_signal(b: CommandBuilder, view: ViewExtents, effect: Effect, atomic: bool = False) -> None:
    if view.element not in ("i32", "si32", "ui32"):
        b.refuse("invalid", f"a signal is made of i32 words, not of {view.element}")
    elif prod(view.shape) <= 0:
        b.refuse("invalid", f"the signal of {b.name} is empty")
    else:
        b.access_gm("signal", view, pattern_of(view._replace(element="i32")), effect, atomic=atomic)


def build_notify(b: CommandBuilder) -> int:
    adds = b.attr("notifyOp") == "atomic_add"
    _access_signal(b, b.extents("signal")._replace(shape=(), strides=()), Effect.WRITE, atomic=adds)
    return b.finish(Notify(*b.common(), adds=adds))


def build_poll(b: CommandBuilder) -> int:
    _access_signal(b, b.extents("signal"), Effect.READ)
    return b.finish(Poll(*b.common(), relation=str(b.attr("cmp")), blocks=not b.inst.results))
