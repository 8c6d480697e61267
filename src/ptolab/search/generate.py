"""Arguments for a kernel that is checked without any: buffers sized from its views, seeded data, and scalars."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from math import prod
from random import Random
from typing import Any

import numpy as np

from ptolab.device import Machine
from ptolab.driver.options import Options
from ptolab.driver.runnable import GeneratedInputs
from ptolab.driver.runner import Runner, parameter_name
from ptolab.inputs.bind import Entry, element_of, passable
from ptolab.ir import Function, Inst, Value
from ptolab.ir import types as t
from ptolab.ir.nodes import constant_of
from ptolab.limits import Limits
from ptolab.numerics.formats import convert, dtype_of, is_float
from ptolab.numerics.plan import Array
from ptolab.search.coverage import Coverage

_GUESSES = (4, 128, 1, 0)  # for integer parameters, in the order in which they are tried
_TRIAL_STEPS = 2_000_000
_MAX_BYTES = 1 << 31  # of one made-up buffer
_MAX_SEEDED_BYTES = 1 << 30  # a larger one holds zeros, which take no memory until they are written
_GROWTHS = 8
_FRESH_ELEMENTS = 1 << 18  # beyond these the data repeats
_SIGNALS = {
    "pto.syncall": "workspace",
    "pto.comm.tnotify": "signal",
    "pto.comm.twait": "signal",
    "pto.comm.ttest": "signal",
}


def seeded(element: str, shape: int | Sequence[int], seed: object) -> Array:
    """Floats between -1 and 1, and integers that are small enough to serve as counts and indices."""
    dtype, count = dtype_of(element), shape if isinstance(shape, int) else prod(shape)
    fresh = np.zeros(min(count, _FRESH_ELEMENTS), dtype)
    draws = np.frombuffer(Random(repr(seed)).randbytes(2 * len(fresh)), "<u2")  # importing np.random takes longer
    if dtype.itemsize == 1 and is_float(dtype):
        fresh.view(np.uint8)[:] = 0x7C + draws % 4 if element == "f8E8M0" else 0x20 + draws % 24
    elif is_float(dtype):
        convert(draws.astype(np.float32) / 32768 - 1, fresh)
    elif dtype.itemsize < 8:  # 64-bit words are mostly addresses
        fresh[:] = 1 + draws % 3
    return np.resize(fresh, shape)


def generate_inputs(entry: Entry, args: Sequence[Any], options: Options) -> GeneratedInputs:
    """Integer parameters all get one guess: the first with which every op runs without fault, or else the best."""
    missing = [v for v, arg in zip(entry.values, args, strict=True) if arg is None and v not in entry.filled]
    guesses = _GUESSES if any(isinstance(v.type, t.Scalar) and not v.type.is_float for v in missing) else _GUESSES[:1]
    trials = []
    for guess in guesses:
        trials.append(_Trial(entry, args, missing, guess, options))
        if not guesses[1:] or trials[-1].grow() == (False, 0):
            break
    best = min(trials, key=lambda trial: trial.shortfall)
    if not guesses[1:] and best.open:
        best.grow()
    scalars = ", ".join(f"{value} = {number}" for value, number in best.scalars.items())
    buffers = ", ".join(
        f"{v} ({'zeros, ' * best.is_zeros(v)}{count} x {element_of(v)})" for v, count in best.counts.items()
    )
    assumed = [scalars] * bool(scalars) + [f"seeded data in {buffers}"] * bool(buffers)
    return GeneratedInputs(best.arguments(), assumed, frozenset(map(repr, (*best.scalars, *best.open))))


class _Trial:
    """One set of made-up arguments. A buffer whose size its views do not give is `open`, and grows to what is used."""

    def __init__(
        self, entry: Entry, args: Sequence[Any], missing: Sequence[Value], guess: int, options: Options
    ) -> None:
        self.entry, self.args, self.options = entry, args, options
        self.scalars = {
            v: 1.0 if v.type.is_float else min(guess, (1 << v.type.bits - 1) - 1 or 1)
            for v in missing
            if isinstance(v.type, t.Scalar)
        }
        self.counts: dict[Value, int] = {}
        self.open: set[Value] = set()
        self.signals: set[Value] = set()
        self.shortfall = (False, 0)
        for value in missing:
            if value not in self.scalars:
                self._size(value)

    def _size(self, value: Value) -> None:
        spans, size = declared_spans(self.entry, value, self.args), element_of(value).size
        count = max((span for span in spans if span and span > 0), default=1)
        if None in spans or count * size > _MAX_BYTES:
            self.open.add(value)
        self.counts[value] = count if count * size <= _MAX_BYTES else 1
        position = self.entry.values.index(value)
        if any(
            _is_signal(kernel.function, own)
            for kernel in self.entry.members
            for own in passable(kernel)[position : position + 1]
        ):
            self.signals.add(value)

    def is_zeros(self, value: Value) -> bool:
        return value in self.signals or self.counts[value] * element_of(value).size > _MAX_SEEDED_BYTES

    def arguments(self) -> list[Any]:
        made: dict[Value, Any] = dict(self.scalars)
        for index, (value, count) in enumerate(self.counts.items()):
            element = element_of(value).name
            arrays = [
                np.zeros(count, dtype_of(element))
                if self.is_zeros(value)
                else seeded(element, count, (self.options.seed, index, rank))
                for rank in range(self.options.devices)
            ]
            made[value] = arrays if arrays[1:] else arrays[0]
        return [made.get(value, arg) for value, arg in zip(self.entry.values, self.args, strict=True)]

    def grow(self) -> tuple[bool, int]:
        """Runs until the open buffers are large enough. Gives whether it failed, and how many ops it missed."""
        limits = self.options.limits or Limits()
        options = self.options._replace(limits=limits._replace(steps=min(limits.steps, _TRIAL_STEPS)))
        for _ in range(_GROWTHS):
            reach = Coverage()
            machine = Runner(
                self.entry.executable.target,
                options,
                self.entry.bind_arguments(self.arguments(), options.blocks, options.devices),
            ).repeat(0, [reach])
            machine.memory.undo()
            self.shortfall = bool(machine.problems), len(reach.missed([self.entry.executable.module]))
            if not self._enlarge(machine):
                break
        return self.shortfall

    def _enlarge(self, machine: Machine) -> bool:
        grew = False
        for number, size in machine.memory.wanted.items():
            name = parameter_name(machine.memory.info[number].name)
            for value in self.open:
                count = -(-size // element_of(value).size)
                if value.name == name and count > self.counts[value] and size <= _MAX_SEEDED_BYTES:
                    self.counts[value], grew = count, True
        return grew


def _uses(function: Function, value: Value) -> Iterator[Inst]:
    return (inst for inst in function.walk() if value in inst.operands)


def declared_spans(entry: Entry, value: Value, args: Sequence[Any]) -> list[int | None]:
    """`_spans` of a parameter, over all the functions of a launch."""
    if isinstance(value.type, t.View):
        return [prod(extent or 1 for extent in value.type.shape)]
    position, spans = entry.values.index(value), list[int | None]()
    for kernel in entry.members:
        own = passable(kernel)
        numbers = {parameter: arg for parameter, arg in zip(own, args, strict=False) if isinstance(arg, int)}
        if position < len(own):
            spans += _spans(kernel.function, own[position], numbers)
    return spans


def _spans(function: Function, pointer: Value, numbers: Mapping[Value, int]) -> Iterator[int | None]:
    """For each use of a pointer, the elements that it can reach; None where only a run can tell."""
    for inst in _uses(function, pointer):
        if inst.name == "pto.make_tensor_view":
            shape, strides = ([_number(v, numbers) for v in inst.all(role)] for role in ("shape", "strides"))
            dims = [
                (n, stride) for n, stride in zip(shape, strides, strict=False) if n is not None and stride is not None
            ]
            yield 1 + sum((n - 1) * stride for n, stride in dims) if len(dims) == len(shape) else None
        elif inst.name != "pto.set_ffts":
            yield None


def _number(value: Value, numbers: Mapping[Value, int]) -> int | None:
    """The value of a product of constants and given parameters."""
    constant, maker = constant_of(value), value.maker
    if maker and maker.name.endswith((".index_cast", ".extsi", ".muli")):
        factors = [_number(operand, numbers) for operand in maker.operands]
        return None if None in factors else prod(factor or 0 for factor in factors)
    return int(constant) if isinstance(constant, int) else numbers.get(value)


def _is_signal(function: Function, pointer: Value) -> bool:
    derived = {pointer}
    for inst in function.walk():
        if inst.name in _SIGNALS and inst.get(_SIGNALS[inst.name]) in derived:
            return True
        if derived.intersection(inst.operands):
            derived.update(value for value in inst.results if isinstance(value.type, t.Pointer | t.View))
    return False
