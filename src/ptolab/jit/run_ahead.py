"""Translates a kernel's scalar code alone, for blocks that run it ahead of their work (`device/run_ahead.py`)."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence, Set
from contextlib import contextmanager
from typing import Any

from ptolab.device.shorthand import LONG_LOOP, SCALARS, AheadRoutine
from ptolab.ir import Function, Inst, Value
from ptolab.ir import types as t
from ptolab.ir.control import TERMINATORS
from ptolab.jit import control, descriptors, scalars
from ptolab.jit.emitter import Handler, PyEmitter
from ptolab.jit.unit import TranslationUnit
from ptolab.jit.values import Code
from ptolab.ops import OPS
from ptolab.target import CoreKind

_SMALL = 1 << 31

# These keep nothing for later, so what they log depends only on their operands and on global memory.
_STATELESS = frozenset(
    {*descriptors.HANDLERS, "constant", "scalar", "scf.if", "tile", "tload", "tstore", "move", "matmul", "load"}
)
# With only these, the scalar unit never sees what the work does.
_ACTIONS = frozenset(
    {*_STATELESS, *scalars.HANDLERS} - {"print"}
    | {"scf.for", "section", "set_flag", "wait_flag", "barrier", "tsync", "dsb", "flush_cache"}
)
# The cores of one block may wait for each other. `device/turns.py` works out the order of their work.
_EVENTS = frozenset({"set_ffts", "set_event", "wait_event"})
# Before A5, these are lowered to the actions above. On A5 they mostly write into another core's buffer.
_FIFOS = frozenset({"open_fifo", "alloc_entry", "push", "pop", "free", "close_fifo", "set_quant"})


def can_run_ahead(unit: TranslationUnit, function: Function, in_cluster: bool) -> bool:
    actions = _ACTIONS
    if in_cluster:
        actions |= _EVENTS if unit.target.is_a5 else _EVENTS | _FIFOS
    insts = (inst for inst in function.walk() if inst is not function)
    return not unit.watch and len(function.regions[0]) == 1 and all(_is_among(actions, inst) for inst in insts)


def translate_scalar_code(
    unit: TranslationUnit, function: Function, kind: CoreKind, handlers: Mapping[str, Handler]
) -> AheadRoutine:
    actions = {*_ACTIONS, *_EVENTS, "ptolab.halt"}
    emitter = _AheadEmitter(unit, function, kind, {action: handlers[action] for action in actions})
    control.function_body(emitter)
    return AheadRoutine(emitter.finish(), emitter.phrases)


def _is_among(actions: Set[str], inst: Inst) -> bool:
    action = OPS[inst.name].action if inst.name in OPS else inst.name
    if action == "tile":  # an op may write a short vector of the scalar unit
        return all(isinstance(value.type, t.Tile | t.Scalar) for value in inst.operands)
    if action == "load":
        return getattr(inst["ptr"].type, "space", None) == "gm"
    return action in actions or inst.name in TERMINATORS


class _AheadEmitter(PyEmitter):
    """Its code performs no work, and logs in shorthand: once for each stretch of code without a branch."""

    def __init__(
        self, unit: TranslationUnit, function: Function, kind: CoreKind, handlers: Mapping[str, Handler]
    ) -> None:
        super().__init__(unit, function, kind, handlers)
        self.phrases: dict[int, list[int]] = {}
        self._words: list[str] = []  # of the open stretch
        self._phrase: list[int] = []  # the commands after those
        self._addresses: list[str] = []  # of the open stretch
        self._elements: dict[Value, str] = {}  # for each parameter that is read
        self._untracked = 0  # counts the lines with an input or an output that a `LoopLog` does not have
        self._prologue = len(self.lines)
        self.emit("memory, log_all, put_all = core.state.memory, trace.steps.extend, trace.addresses.extend")

    def receive(self, value: Value, variable: str) -> None:
        """With small parameters, most sums and products cannot wrap around, and need no test for that."""
        type = value.type
        if value in self.function.body.args and isinstance(type, t.Scalar) and not type.is_float and type.bits > 32:
            self.emit(f"if not {-_SMALL} <= {variable} <= {_SMALL}: core.give_up()")
            self.define(value, Code(variable, _SMALL))
        else:
            super().receive(value, variable)

    def _end_phrase(self) -> None:
        if self._phrase:
            word = SCALARS - 1 - len(self.phrases)
            self.phrases[word], self._phrase = self._phrase, []
            self._words.append(str(word))

    def _end_stretch(self) -> None:
        self._end_phrase()
        self._append("log", self._words)
        self._append("put", self._addresses)

    def _append(self, function: str, items: list[str]) -> None:
        """Writes the call that logs the items, and forgets them."""
        if items:
            self.emit(f"{function}({items[0]})" if len(items) == 1 else f"{function}_all(({', '.join(items)}))")
            items.clear()

    def emit(self, line: str) -> None:
        if line.startswith("return"):
            self._end_stretch()
        super().emit(line)

    @contextmanager
    def under(self, header: str) -> Iterator[None]:
        self._end_stretch()
        with super().under(header):
            yield
            self._end_stretch()

    @contextmanager
    def counted_loop(self, counter: str, trips: str) -> Iterator[None]:
        """A loop that may be long, and that only logs, is given the chance to be skipped."""
        loop, untracked = self.inst, self._untracked
        with super().counted_loop(counter, trips):
            first = len(self.lines)
            yield
        if self._untracked == untracked and self._may_be_long(loop) and self._only_logs(loop):
            names = set(re.findall(r"\bv\d+", " ".join(self.lines[first:])))
            read = sorted(names.intersection(self._elements.values()))
            older = sorted(name for name in names.difference(read) if int(name[1:]) < int(counter[1:]))
            arguments = [trips, self.code(object()), f"[{', '.join(older)}]", *(f"{name}.__self__" for name in read)]
            self.lines[first - 1] = f"{' ' * self.depth}for {counter} in core.unless_repeated({', '.join(arguments)}):"

    def _may_be_long(self, loop: Inst) -> bool:
        lower, upper, step = bounds = [self[loop[role]] for role in ("lower", "upper", "step")]
        return Code in map(type, bounds) or bool(upper - lower >= LONG_LOOP * step)

    def _only_logs(self, loop: Inst) -> bool:
        """It may not take a float variable, since 0.0 and -0.0 would count as the same."""
        insts = list(loop.walk())
        variables = {value for inst in insts for value in inst.operands if isinstance(self.values.get(value), Code)}
        has_float = any(isinstance(value.type, t.Scalar) and value.type.is_float for value in variables)
        is_stateless = all(_is_among(_STATELESS, inst) and self.rebound.isdisjoint(inst.operands) for inst in insts)
        return is_stateless and not has_float and not loop.results

    def log_number(self, number: Any) -> None:
        if isinstance(number, Code):
            self._end_phrase()
            self._words.append(number.text)
        else:
            self._phrase.append(number)

    def log_addresses(self, names: Sequence[str], condition: str = "") -> None:
        if condition:
            self._append("put", self._addresses)
            super().log_addresses(names, condition)
        else:
            self._addresses += names

    def settle(self, number: Any) -> None:
        """No work is ever held."""

    def perform(self, number: Any, addresses: Sequence[str] = (), scalars: Sequence[str] = ()) -> None:
        if scalars:
            self._end_phrase()
            self._words.append(str(SCALARS))
            self._untracked += 1
            self.emit(f"core.scalars.append(({', '.join(scalars)},))")

    def perform_now(self, number: Any, arguments: Sequence[str] = ()) -> Code:
        """The only such command is a read of global memory. A parameter's elements are looked up once for all reads."""
        pattern, pointer = self.code(self.unit.table.commands[number].gm[0].pattern), self.inst["ptr"]
        if pointer not in self.function.body.args or pointer in self.rebound:
            self._untracked += 1
            return self.assign(f"memory.element({arguments[0]}, {pattern})")
        if pointer not in self._elements:
            self._elements[pointer] = self.fresh()
            look_up = f"memory.elements_from({self.code(self[pointer])}, {pattern})"
            self.lines[self._prologue] += f"; {self._elements[pointer]} = {look_up}.item"
        offset = self.code(self["offset"])
        return self.assign(f"{self._elements[pointer]}({offset}) if {offset} >= 0 else core.give_up()")
