"""Finds the elements of one command's result at which a NaN, an infinity, an overflow or a saturation arises."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ptolab.checks.taint.marks import CERTAIN
from ptolab.checks.taint.rules import result_marks
from ptolab.findings.values import Anomaly
from ptolab.numerics.encodings import PAIRS, is_float, largest, name_of, widen
from ptolab.numerics.plan import Array
from ptolab.trace import Access, Command, LocalAccess
from ptolab.trace import commands as c
from ptolab.traits import Dataflow

_BY_ELEMENT = Dataflow.ELEMENT, Dataflow.PRODUCT, Dataflow.OVERLAY
_COMPUTED = *_BY_ELEMENT, Dataflow.ROW, Dataflow.COLUMN


class Arisen(NamedTuple):
    anomaly: Anomaly
    where: Array  # of booleans, in the shape of the result
    first: tuple[int, int]  # the index of the first such element
    operands: tuple[float, ...]
    result: float


def numbers(array: Array) -> Array:
    """The values, in a type that NumPy computes in. Pairs of 4-bit floats are always finite, and stand as bytes."""
    return array.view(np.uint8) if name_of(array.dtype) in PAIRS else widen(array)


def scalars_of(command: Command, operands: Sequence[Any]) -> list[float]:
    """The floats that a command takes besides its tiles."""
    given = command.arguments.values() if isinstance(command, c.Compute) else ()
    values = (operands[value.operand] if isinstance(value, c.Runtime) else value for value in given)
    return [
        float(value)
        for value in values
        if isinstance(value, float) or (isinstance(value, np.ndarray) and not value.ndim and is_float(value.dtype))
    ]


class Computation(NamedTuple):
    """One issue of a command: the values of its inputs, as they were before it ran."""

    command: Command
    inputs: Mapping[Access, Array]
    scalars: Sequence[float]

    def anomalies(self, dest: Access, stored: Array) -> Iterator[Arisen]:
        result = numbers(stored)
        if not np.isfinite(result).all() and any(_flows(source, _COMPUTED) for source in self.inputs):
            yield from self._not_finite(dest, result)
        if (outside := self._out_of_range(stored)) is not None:
            clamped = (result == result.max()) | (result == result.min())
            is_saturated = bool(clamped[outside].all()) and np.abs(result[outside]).max() >= _range(stored)[1]
            yield self._arisen("saturation" if is_saturated else "overflow", outside, result)

    def _reached(self, dest: Access, test: Any) -> Array:
        """The elements of the result that depend on an input which passes the test."""
        if any(test(np.float64(scalar)) for scalar in self.scalars):
            return np.ones(dest.shape, bool)
        marked = [(source, test(numbers(values)) * np.uint16(CERTAIN)) for source, values in self.inputs.items()]
        reached: Array = result_marks(self.command, marked, dest, ()) != 0
        return reached

    def _not_finite(self, dest: Access, result: Array) -> Iterator[Arisen]:
        """Padding and constants, such as the -inf of a mask, are put there on purpose, and so are no anomaly."""
        computed = self._reached(dest, lambda values: np.ones_like(values, bool))
        made_nan = np.isnan(result) & computed & ~self._reached(dest, np.isnan)
        if made_nan.any():
            yield self._arisen("nan", made_nan, result)
        made_infinite = np.isinf(result) & computed & ~self._reached(dest, lambda values: ~np.isfinite(values))
        if made_infinite.any():
            arisen = self._arisen("overflow", made_infinite, result)
            yield arisen._replace(anomaly="infinity") if 0 in arisen.operands else arisen

    def _out_of_range(self, stored: Array) -> Array | None:
        """Of a plain conversion: the finite values that the new type cannot hold, and that came out finite."""
        if len(self.inputs) != 1 or self.scalars or getattr(self.command, "epilogue", c.Epilogue()).converts:
            return None
        ((source, given),) = self.inputs.items()
        if given.dtype == stored.dtype or given.shape != stored.shape or not _flows(source, _BY_ELEMENT):
            return None
        if isinstance(self.command, c.Move | c.Store) and source.space != "acc":  # it copies bits
            return None
        values, (lowest, highest) = numbers(given), _range(stored)
        slack = highest / 16 if is_float(stored.dtype) else 1  # what rounding may take back
        outside: Array = np.isfinite(values) & ((values <= lowest - slack) | (values >= highest + slack))
        outside &= np.isfinite(numbers(stored))
        return outside if outside.any() else None

    def _arisen(self, anomaly: Anomaly, where: Array, result: Array) -> Arisen:
        row, col = map(int, np.unravel_index(np.argmax(where), where.shape))
        operands = []
        if all(_flows(source, _BY_ELEMENT) for source in self.inputs):
            tiles = [numbers(values) for values in self.inputs.values()]
            operands = [float(tile[row % tile.shape[0], col % tile.shape[1]]) for tile in tiles] + [*self.scalars]
        return Arisen(anomaly, where, (row, col), tuple(operands), float(result[row, col]))


def _flows(source: Access, flows: Sequence[Dataflow]) -> bool:
    return not isinstance(source, LocalAccess) or source.dataflow in flows


def _range(array: Array) -> tuple[float, float]:
    if is_float(array.dtype):
        return -largest(array.dtype), largest(array.dtype)
    return (0, 1) if array.dtype == bool else (float(np.iinfo(array.dtype).min), float(np.iinfo(array.dtype).max))
