"""Which elements of a command's results the marked elements of its inputs reach."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ptolab import numerics
from ptolab.checks.taint.marks import MarkArray, computed, distinct_marks, doubted
from ptolab.numerics.formats import is_float
from ptolab.numerics.plan import Array
from ptolab.trace import Access, Command, GlobalAccess, LocalAccess
from ptolab.trace import commands as c
from ptolab.trace.records import selecting
from ptolab.traits import Dataflow

Shape = tuple[int, int]


def _fitted(marks: MarkArray, shape: Shape) -> MarkArray:
    """Cut or padded to a shape, with the first element in place."""
    if marks.shape == shape:
        return marks
    result, common = np.zeros(shape, np.uint16), marks[: shape[0], : shape[1]]
    result[: common.shape[0], : common.shape[1]] = common
    return result


def blurred(marks: MarkArray, axis: int | None = None) -> MarkArray:
    """For a result that depends on some of the elements along an axis. That is only certain if all are marked."""
    greatest = marks.max(axis, keepdims=True)
    return np.where(marks.all(axis, keepdims=True), greatest, doubted(greatest))


def _along(marks: MarkArray, axis: int, shape: Shape, is_exact: bool) -> MarkArray:
    line = marks.max(axis, keepdims=True) if is_exact else blurred(marks, axis)
    return _fitted(line, (shape[0], 1) if axis == 1 else (1, shape[1]))


def _packed(marks: MarkArray, bits: int) -> MarkArray:
    rows, cols = marks.shape
    return blurred(np.pad(marks, ((0, 0), (0, -cols % bits)), "edge").reshape(rows, -1, bits), 2)[..., 0]


def _dtype(access: Access) -> np.dtype[Any]:
    assert isinstance(access, LocalAccess | GlobalAccess)
    return access.tile.dtype if isinstance(access, LocalAccess) else access.pattern.dtype


def _by_dataflow(command: Command, source: LocalAccess, marks: MarkArray, dest: Access) -> MarkArray:
    """The result can be broadcast to the destination's shape."""
    shape, (rows, cols), is_integer = dest.shape, marks.shape, not is_float(source.tile.dtype)
    match source.dataflow:
        case _ if marks.size == 1 and source.dataflow not in (Dataflow.PRODUCT, Dataflow.OVERLAY, Dataflow.ROUTE):
            return marks
        case Dataflow.ELEMENT | Dataflow.PRODUCT | Dataflow.INDEX:
            if rows not in (1, shape[0]) or cols not in (1, shape[1]):
                marks = blurred(marks, 1 if rows == shape[0] else None)
            return doubted(marks) if is_integer and source.dataflow is Dataflow.PRODUCT else marks
        case Dataflow.ROW | Dataflow.COLUMN:
            # Zero times unwritten floats may be NaN, but zero times unwritten integers is zero.
            axis = 1 if source.dataflow is Dataflow.ROW else 0
            return _along(marks, axis, shape, not is_integer if isinstance(command, c.Matmul) else shape[axis] == 1)
        case Dataflow.TRANSPOSE:
            return _fitted(marks.T, shape)
        case Dataflow.OVERLAY:
            return _fitted(marks, shape)
        case Dataflow.PACK:
            return _fitted(_packed(marks, 8 * _dtype(dest).itemsize), shape)
        case Dataflow.MASK:
            return _fitted(marks.repeat(8 * source.tile.dtype.itemsize, axis=1), shape)
    return blurred(marks)


def _moved(command: c.Move, marks: MarkArray, dest: Access) -> MarkArray:
    parts = (part for part in command.destinations if part.owner == dest.owner)
    _, _, row, col = next(parts, command.destinations[0])
    return _fitted(marks[row:, col:], dest.shape)


def _reached(command: Command, source: Access, marks: MarkArray, dest: Access) -> MarkArray:
    if not isinstance(source, LocalAccess):
        return _fitted(marks, dest.shape) if isinstance(command, c.Load | c.Indexed) else doubted(blurred(marks))
    if isinstance(command, c.Move) and source.tile is command.src:
        marks = _moved(command, marks, dest)
    elif isinstance(command, c.Store) and source.tile is command.src:
        marks = _fitted(marks, dest.shape)
    elif isinstance(command, c.Compute | c.Matmul | c.Move | c.Store):
        marks = _by_dataflow(command, source, computed(marks), dest)
    else:
        return doubted(blurred(marks))
    # A float that was made from an integer is finite, so a later factor of zero may cancel it.
    is_converted = source.dataflow not in (Dataflow.MASK, Dataflow.INDEX, Dataflow.TARGET)
    return doubted(marks) if is_converted and is_float(_dtype(dest)) and not is_float(source.tile.dtype) else marks


def _probe(command: c.Compute, tiles: Mapping[Access, Array]) -> dict[Access, Array]:
    """Runs a command on these tiles, with zeros for all other data."""
    arrays: dict[Access, Array] = {}

    def tile_of(access: LocalAccess) -> Array:
        return arrays.setdefault(access, tiles.get(access, np.zeros(access.shape, access.tile.dtype)))

    arguments = command.filled_in(tile_of, lambda runtime: np.zeros(runtime.shape, runtime.dtype))
    numerics.lookup(command.function)(**arguments)()
    return arrays


def all_ones_where(marked: Array, dtype: np.dtype[Any]) -> Array:
    ones: Array = np.negative(marked.astype(f"i{dtype.itemsize}"))
    return ones.view(dtype)


def bits(array: Array) -> Array:
    return array.view(f"u{array.itemsize}")


def _routed(
    command: c.Compute, source: LocalAccess, marks: MarkArray, dest: Access, selectors: Sequence[bytes]
) -> MarkArray:
    """Finds where data goes by sending ones in place of the marked elements, with the masks and indices of the run."""
    known: dict[Access, Array] = {
        access: np.frombuffer(values, access.tile.dtype).reshape(access.shape)
        for access, values in zip(selecting(command), selectors, strict=True)
    }
    result = np.zeros(dest.shape, np.uint16)
    try:
        plain = bits(_probe(command, known)[dest])
        for mark in reversed(distinct_marks(marks)):
            ones = all_ones_where(marks == mark, source.tile.dtype)
            result[bits(_probe(command, {**known, source: ones})[dest]) != plain] = mark
    except numerics.OperandError:  # the run has reported it
        pass
    return result


def _only_routes(command: c.Compute, selectors: Sequence[bytes]) -> bool:
    """A gather by comparison has two results, which are made from the data and are not copies of it."""
    results = [access for access in command.local if access.writes and not access.scratch]
    is_comparison = len({access.tile.dtype.itemsize for access in results}) > 1 or "threshold" in command.arguments
    return len(selectors) == len(selecting(command)) and not is_comparison


def result_marks(
    command: Command, inputs: Sequence[tuple[Access, MarkArray]], dest: Access, selectors: Sequence[bytes]
) -> MarkArray:
    """`selectors` are the values that the command's masks and indices had at this step."""
    result = np.zeros(dest.shape, np.uint16)
    for source, marks in inputs:
        is_routed = isinstance(source, LocalAccess) and source.dataflow is Dataflow.ROUTE
        if is_routed and isinstance(command, c.Compute) and _only_routes(command, selectors):
            assert isinstance(source, LocalAccess)
            np.maximum(result, _routed(command, source, marks, dest, selectors), out=result)
        else:
            np.maximum(result, _reached(command, source, marks, dest), out=result)
    return result
