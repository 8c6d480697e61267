"""Turns a sample into the arguments of a run."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from ptolab.driver.options import Options
from ptolab.inputs.arguments import copies_of
from ptolab.inputs.bind import Entry, element_of
from ptolab.ir import types as t
from ptolab.numerics.formats import dtype_of, scalar
from ptolab.numerics.plan import Array
from ptolab.search.data import seeded
from ptolab.search.samples import Sample
from ptolab.search.symbolic import terms as x
from ptolab.search.symbolic.launch import model_of
from ptolab.search.symbolic.model import KernelModel, address_of, buffer_at
from ptolab.search.symbolic.terms import Expr, Variable

Data = Literal["seeded", "zeros"]
MAX_BYTES = 1 << 31  # of one made-up buffer
_MAX_SEEDED_BYTES = 1 << 30  # a larger one holds zeros, which take no memory until they are written
_LATEST_SIGNAL = 1 << 30


def view_spans(model: KernelModel, position: int) -> list[Expr]:
    """How many bytes each view of a parameter reaches into its buffer."""
    ends = (
        x.choice(x.all_of(x.less(0, extent) for extent in view.extents), x.sub(view.end(size), address_of(position)), 0)
        for view, size in model.views
        if buffer_at(view.base) == position
    )
    return list(dict.fromkeys(ends))


def declared_bytes(entry: Entry, args: Sequence[Any], blocks: int) -> dict[str, int]:
    """How far the views of known shape reach into each array that is given, by the parameter's name."""
    model = model_of(entry, args, blocks)
    return {
        parameter.name: max(filter(x.is_constant, view_spans(model, position)), default=0)
        for position, parameter in enumerate(entry.parameters)
        if parameter.is_array and args[position] is not None
    }


class ArgumentMaker:
    """A buffer is as large as its views. One whose size they do not give is `open`, and grows to what runs use."""

    def __init__(self, entry: Entry, args: Sequence[Any], model: KernelModel, options: Options) -> None:
        self._entry, self._args, self._model, self._options = entry, args, model, options
        pairs = enumerate(zip(entry.values, args, strict=True))
        self.made = [at for at, (value, arg) in pairs if arg is None and not isinstance(value.type, t.Scalar)]
        self._spans = {position: view_spans(model, position) for position in self.made}
        raw = {use.buffer for _, use in model.uses if not use.view.extents}
        self.open = {
            position
            for position, spans in self._spans.items()
            # MX scales move in whole boxes, which may end past their view.
            if element_of(entry.values[position]).name == "f8E8M0"
            or not spans
            or position in raw
            or None in raw
            or not all(map(_is_uniform, spans))
        }
        self._grown = {position: int(position in self.open) for position in self.made}  # in bytes
        self.signalled = _awaited_from_outside(model, self.made)

    def counts(self, sample: Sample) -> dict[int, int]:
        """The number of elements in each buffer."""
        counts = {}
        for position, spans in self._spans.items():
            known = [span for term in spans if x.is_constant(span := sample.evaluate(term)) and span <= MAX_BYTES]
            if len(known) < len(spans):
                self.open.add(position)
            size = element_of(self._entry.values[position]).size
            counts[position] = -(-max([*known, self._grown[position]]) // size)
        return counts

    def grow(self, wanted: dict[str, int]) -> bool:
        """`wanted` is a run's `overrun`. Says whether any buffer is larger now."""
        grew = False
        for position in self.open:
            size = wanted.get(self._entry.values[position].name, 0)
            if self._grown[position] < size <= _MAX_SEEDED_BYTES:
                self._grown[position], grew = max(size, min(2 * self._grown[position], _MAX_SEEDED_BYTES)), True
        return grew

    def size(self, sample: Sample) -> int:
        return sum(count * element_of(self._entry.values[at]).size for at, count in self.counts(sample).items())

    def arguments(self, sample: Sample, data: Data) -> list[Any]:
        arguments = copies_of(self._args)
        for position, unknown in enumerate(self._model.arguments):
            if isinstance(unknown, Variable) and unknown.role == "argument":
                arguments[position] = 1 if sample[unknown] is unknown else sample[unknown]
        for position, count in self.counts(sample).items():
            arrays = [self.array(sample, position, count, data, rank) for rank in range(self._options.devices)]
            arguments[position] = arrays if arrays[1:] else arrays[0]
        return arguments

    def is_seeded(self, sample: Sample, position: int, count: int) -> bool:
        contents, size = self._model.arguments[position], element_of(self._entry.values[position]).size
        return contents is not None and sample[contents] is contents and count * size <= _MAX_SEEDED_BYTES

    def array(self, sample: Sample, position: int, count: int, data: Data, rank: int = 0) -> Array:
        element, contents = element_of(self._entry.values[position]).name, self._model.arguments[position]
        if data == "seeded" and self.is_seeded(sample, position, count):
            return seeded(element, count, (self._options.seed, self.made.index(position), rank))
        array = np.zeros(count, dtype_of(element))
        if position in self.signalled:
            array[:] = _passing(sample, *self.signalled[position])
        elif contents is not None and sample[contents] is not contents:
            if sample[contents]:
                array[:] = scalar(sample[contents], array.dtype)
            for (owner, index), value in sample.cells:
                if owner == contents and 0 <= index < count:
                    array[index] = scalar(value, array.dtype)
        return array


def _is_uniform(term: Expr) -> bool:
    """Whether the arguments alone decide it."""
    return all(isinstance(leaf, Variable) and leaf.role in ("argument", "blocks") for leaf in x.free([term]))


def _awaited_from_outside(model: KernelModel, made: Sequence[int]) -> dict[int, tuple[str, Expr]]:
    """The signal buffers that the launch waits on, and never writes to itself. Each has the test of its first wait."""
    own = {
        use.buffer
        for node, use in model.uses
        if use.effect.writes and not any(source.role == "contents" for source in x.sources([use.view.base]))
    }
    return {
        use.buffer: (str(node.inst.attrs.get("cmp")).lower(), node.numbers.get("value", 0))
        for node, use in reversed(model.uses)
        if node.action == "poll" and use.buffer is not None and use.buffer in made and not own & {use.buffer, None}
    }


def _passing(sample: Sample, relation: str, value: Expr) -> int:
    """A signal word that ends the wait."""
    if relation != "eq":
        return -_LATEST_SIGNAL if relation in ("lt", "le") else _LATEST_SIGNAL
    return int(number) if x.is_constant(number := sample.evaluate(value)) else 0
