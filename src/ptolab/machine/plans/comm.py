"""Copies from global memory to global memory, and the signal words that devices notify and poll."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from functools import reduce
from math import prod

import numpy as np

from ptolab.events import Action, Signal
from ptolab.machine.core import Core, Pending, Stall
from ptolab.machine.memory import Array, Pattern
from ptolab.machine.pad import Call, Pad
from ptolab.machine.plans.fitting import pattern_of
from ptolab.machine.plans.place import Draft, Extents, Plan, out_of_bounds
from ptolab.ops import Effect
from ptolab.target import Pipe

_REDUCTIONS = {"sum": np.add, "max": np.maximum, "min": np.minimum}
_RELATIONS = {"eq": "==", "ne": "!=", "gt": ">", "ge": ">=", "lt": "<", "le": "<="}

Side = list[tuple[str, Extents, Pattern]]


def _sides(draft: Draft) -> tuple[Side, Side]:
    """The views that are read and those that are written, each in the order of the operands."""
    sides: tuple[Side, Side] = [], []
    views = [
        (r, draft.values[v]) for r, v in zip(draft.inst.roles, draft.inst.operands, strict=True) if v in draft.values
    ]
    views = [(role, view) for role, view in views if isinstance(view, Extents)]
    if all(min(view.shape, default=1) > 0 for _, view in views):
        for role, view in views:
            sides[draft.op.by_role[role].effect.writes].append((role, view, pattern_of(view)))
    return sides


def plan_stage(draft: Draft, pipe: Pipe) -> Plan:
    """One stage of a copy through UB: MTE2 reads the sources, V reduces them, and MTE3 writes the destinations."""
    sources, dests = _sides(draft)
    for role in ("ping", "pong", "acc"):
        if role in draft:
            draft.touch(role)
    if pipe is Pipe.MTE2:
        draft.check_rules()
        for role, view, pattern in sources:
            draft.touch_gm(role, view, pattern, Effect.READ)
    return _plan_copy(draft, sources, dests, pipe, Action.WORK) if pipe is Pipe.MTE3 else draft.plan(pipe=pipe)


def plan_async(draft: Draft) -> Plan:
    draft.check_rules()
    sources, dests = _sides(draft)
    for role, view, pattern in sources:
        draft.touch_gm(role, view, pattern, Effect.READ)
    return _plan_copy(draft, sources, dests, Pipe.S, Action.ASYNC)


def _plan_copy(draft: Draft, sources: Side, dests: Side, pipe: Pipe, action: Action) -> Plan:
    """The call takes the addresses of the sources and then those of the destinations."""
    if not (sources and dests):
        return draft.plan(pipe=pipe)
    atomic = draft.inst.attrs.get("atomicType") == "atomic_add"
    for role, view, pattern in dests:
        draft.touch_gm(role, view, pattern, Effect.WRITE, atomic=atomic)
    if len({pattern.dtype.itemsize for _, _, pattern in sources + dests}) > 1:
        draft.refuse("invalid", f"the views of {draft.name} must have one element type")

    def bind(pad: Pad) -> Call:
        def copy(*addresses: int) -> None:
            arrays = []
            for index, ((_, view, pattern), address) in enumerate(zip(sources + dests, addresses, strict=True)):
                writing = index >= len(sources)
                try:
                    arrays.append(pad.memory.at(address, pattern, writing))
                except LookupError:
                    out_of_bounds(pad, draft.inst, view.name, "writes" if writing else "reads", address, pattern)
            if len(arrays) < len(addresses):
                return
            targets = arrays[len(sources) :]
            for target, values in zip(targets, _route(draft, arrays[: len(sources)], len(targets)), strict=True):
                _deposit(target, values.view(target.dtype), atomic)

        return copy

    return draft.plan(bind, pipe, action)


def _route(draft: Draft, sources: Sequence[Array], count: int) -> Sequence[Array]:
    """What each of `count` destinations receives. Scatter and gather cut and join along the rows."""
    sources = [np.atleast_2d(source) for source in sources]
    match draft.op.compute:
        case "scatter":
            return np.array_split(sources[0], count, axis=-2)
        case "gather":
            alike = len({source.shape for source in sources}) == 1
            return [np.concatenate(sources, axis=-2) if alike else np.concatenate([s.ravel() for s in sources])]
        case "reduce":
            size = min(source.size for source in sources)
            return [reduce(_REDUCTIONS[draft.attr("reduceOp")], (source.ravel()[:size] for source in sources))]
    return [sources[0]] * count


def _deposit(target: Array, values: Array, atomic: bool) -> None:
    """Views of different shapes meet element by element, in order, for as long as both last."""
    if values.size == target.size:
        values = values.reshape(target.shape)
        target[...] = target + values if atomic else values
    else:
        size = min(values.size, target.size)
        part = values.ravel()[:size]
        target.flat[:size] = target.flat[:size] + part if atomic else part


def _signal_words(draft: Draft, view: Extents, effect: Effect, **flags: bool) -> Pattern:
    if view.element not in ("i32", "si32", "ui32"):
        draft.refuse("invalid", f"a signal is made of i32 words, not of {view.element}")
    if prod(view.shape) <= 0:
        draft.refuse("invalid", f"the signal of {draft.name} is empty")
        view = view._replace(shape=(), strides=())
    pattern = pattern_of(view._replace(element="i32"))
    draft.touch_gm("signal", view, pattern, effect, **flags)
    return pattern


def _record(core: Core, position: int, operand: int, words: Array) -> None:
    core.trace.signals.append(Signal(position, next(core.machine.clock), operand, tuple(words.ravel().tolist())))


def plan_notify(draft: Draft, view: Extents, adds: bool, internal: bool = False) -> Plan:
    """The call takes the address and the value, and returns what the word held before."""
    pattern = _signal_words(draft, view._replace(shape=(), strides=()), Effect.WRITE, atomic=adds)

    def bind(pad: Pad) -> Call:
        def notify(address: int, value: int) -> int:
            try:
                word = pad.memory.at(address, pattern, write=True)
            except LookupError:
                out_of_bounds(pad, draft.inst, view.name, "writes", address, pattern)
                return 0
            before = int(word)
            word[...] = (before * adds + int(value) + (1 << 31)) % (1 << 32) - (1 << 31)
            _record(pad.core, len(pad.core.trace.steps) - 1, value, word)
            return before

        return notify

    return draft.plan(bind, Pipe.S, Action.NOTIFY, mode=int(adds), internal=internal)


def plan_poll(draft: Draft, view: Extents, relation: str, blocking: bool, internal: bool = False) -> Plan:
    """The call is a generator. It takes the step's number, the address and the value, and says if all passed."""
    pattern, compare = _signal_words(draft, view, Effect.READ), getattr(operator, relation)

    def bind(pad: Pad) -> Call:
        def poll(number: int, address: int, value: int) -> Stall:
            core = pad.core
            try:
                words = pad.memory.at(address, pattern)
            except LookupError:
                out_of_bounds(pad, draft.inst, view.name, "reads", address, pattern)
                return True

            def passes() -> bool:
                return all(compare(word, value) for word in words.ravel().tolist())

            def detail() -> str:
                held = words.ravel().tolist()
                return (
                    f"{view.name} {_RELATIONS[relation]} {value}; it holds {held[0] if len(held) == 1 else held[:16]}"
                )

            if not (blocking or passes()):
                return False
            core.trace.steps.append(number)  # only now, as a test that fails orders nothing
            core.trace.addresses.append(address)
            yield from core.submit(Pending(core.table[number], passes, detail))
            _record(core, len(core.trace.steps) - 1, value, words)
            return True

        return poll

    plan = draft.plan(bind, Pipe.S, Action.POLL, label=relation, internal=internal)
    return plan._replace(bind=lambda pad: lambda *arguments: ()) if draft.broken else plan
