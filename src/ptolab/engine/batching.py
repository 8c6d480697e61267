"""The fast engine's way through a vector scope: instructions that are alike and independent run as one NumPy call.

So the trips of a whole loop nest run together where nothing links them. A sum along the rows of a tile runs all rows
together, one column after another, and a loop in which each trip needs the last falls back to batches of one.
"""

from __future__ import annotations

from bisect import bisect
from collections.abc import Callable, Sequence
from math import inf
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from ptolab.engine.narrowing import Narrowing
from ptolab.engine.vector import BytesOf, gather, input_of, scatter
from ptolab.numerics.plan import Array
from ptolab.trace.vector import Instruction, Opcode, Register, VectorScope

Results = list[Any]  # the operands of the command, and then the result of each batch so far
Fetch = Callable[[Results], Any]

_FEW = 16  # with more writes than this to look through, a read is simply copied

_NARROWED: WeakKeyDictionary[VectorScope, Narrowing] = WeakKeyDictionary()  # shared by the engines of all cores


def bind_scope(command: VectorScope, bytes_of: BytesOf) -> Callable[..., None]:
    narrowed = _NARROWED.get(command) or _NARROWED.setdefault(command, Narrowing(command))
    homes: dict[Register, tuple[int, int]] = {}  # where each register is: its batch's place in `Results`, and its row
    for slot, batch in enumerate(narrowed.batches, 1):
        homes.update({one.result: (slot, row) for row, one in enumerate(batch) if one.result})
    watched = [_fetch([register], homes) for register in narrowed.watched]
    borrowed = _borrowing_reads(narrowed.batches, homes) if not watched else set()
    steps = []
    for slot, batch in enumerate(narrowed.batches, 1):
        columns = zip(*(instruction.operands for instruction in batch), strict=True)
        steps.append(_step(batch, [_fetch(column, homes) for column in columns], bytes_of, slot in borrowed))

    def run(*operands: Any) -> None:
        results: Results = [operands]
        add = results.append
        for step in steps:
            add(step(results))
        if watched:
            operands[-1]([fetch(results) for fetch in watched])

    return run


def _span(batch: list[Instruction]) -> tuple[float, float]:
    if batch[0].opcode is Opcode.SCATTER:
        return -inf, inf
    addresses = [instruction.address for instruction in batch]
    return min(addresses), max(addresses) + batch[0].type.size


def _borrowing_reads(batches: list[list[Instruction]], homes: dict[Register, tuple[int, int]]) -> set[int]:
    """The slots of the reads that need no copy, since nothing overwrites their bytes until their last use."""
    last_use: dict[int, float] = {}
    writes = []
    for slot, batch in enumerate(batches, 1):
        first = batch[0]
        if first.opcode in (Opcode.WRITE, Opcode.SCATTER):
            writes.append((slot, *_span(batch)))
        may_be_a_view = first.opcode is Opcode.OUTPUT or (first.opcode is Opcode.COMPUTE and first.detail.gives_views)
        for source in {homes[operand][0] for one in batch for operand in one.operands if operand.value is None}:
            last_use[source] = max(last_use.get(source, 0), inf if may_be_a_view else slot)
    borrowed = set()
    for slot, batch in enumerate(batches, 1):
        if batch[0].opcode is Opcode.READ and (end := last_use.get(slot, inf)) < inf:
            low, high = _span(batch)
            between = writes[bisect(writes, (slot,)) : bisect(writes, (end,))]
            if len(between) <= _FEW and not any(start < high and low < stop for _, start, stop in between):
                borrowed.add(slot)
    return borrowed


def _as_slice(numbers: Sequence[int]) -> slice | None:
    """The slice with these indices, if they rise evenly."""
    step = numbers[1] - numbers[0] if len(numbers) > 1 else 1
    evenly = step > 0 and list(numbers) == list(range(numbers[0], numbers[-1] + 1, step))
    return slice(numbers[0], numbers[-1] + 1, step) if evenly else None


def _rows(slot: int, rows: Sequence[int]) -> Fetch:
    if part := _as_slice(rows):
        return lambda results: results[slot][part]
    picks = np.array(rows)
    return lambda results: results[slot].take(picks, axis=0)


def _constants(registers: Sequence[Register]) -> Fetch:
    arrays = [register.value for register in registers if register.value is not None]
    if len(set(registers)) == 1:
        stacked = np.broadcast_to(arrays[0], (len(arrays), arrays[0].shape[1]))
    else:
        stacked = np.concatenate(arrays)
    return lambda results: stacked


def _fetch(registers: Sequence[Register], homes: dict[Register, tuple[int, int]]) -> Fetch:
    """The function that gives these registers as the rows of one array."""
    by_slot: dict[int, list[int]] = {}  # constants count as slot 0
    for place, register in enumerate(registers):
        by_slot.setdefault(homes[register][0] if register.value is None else 0, []).append(place)
    parts = [
        _rows(slot, [homes[registers[place]][1] for place in places])
        if slot
        else _constants([registers[place] for place in places])
        for slot, places in by_slot.items()
    ]
    if len(parts) == 1:
        return parts[0]
    order = np.argsort([place for places in by_slot.values() for place in places])
    return lambda results: np.concatenate([part(results) for part in parts]).take(order, axis=0)


def _step(batch: list[Instruction], inputs: list[Fetch], bytes_of: BytesOf, borrows: bool) -> Fetch:
    first = batch[0]
    if first.opcode is Opcode.COMPUTE:
        return _compute(first.detail.call, inputs)
    if first.opcode is Opcode.INPUT:
        return lambda results: input_of(first, results[0])
    if first.opcode is Opcode.OUTPUT:
        return lambda results: setattr(results[0][first.address], "data", inputs[0](results))
    data, base = bytes_of("vec", first.address)
    starts = [instruction.address - base for instruction in batch]
    column = np.array(starts)[:, None]
    if first.opcode is Opcode.GATHER:
        return lambda results: gather(data, first.type.dtype, column + inputs[0](results), inputs[1](results))
    if first.opcode is Opcode.SCATTER:
        return lambda results: scatter(data, inputs[0](results), column + inputs[1](results), inputs[2](results))
    dtype, lanes = first.type.dtype, first.type.lanes
    windows: Array = np.ndarray((len(data) - first.type.size + 1, lanes), dtype, data, 0, (1, dtype.itemsize))
    part = _as_slice(starts)
    rows = column[:, 0]
    stored = windows[part] if part else None
    if first.opcode is Opcode.READ:
        if stored is None:
            return lambda results: windows[rows]
        return (lambda results: stored) if borrows else (lambda results: stored.copy())
    (value,) = inputs
    target, index = (windows, rows) if stored is None else (stored, ...)

    def write(results: Results) -> None:
        target[index] = value(results)[:, :lanes]

    return write


def _compute(call: Callable[..., Array], inputs: list[Fetch]) -> Fetch:
    if len(inputs) == 1:
        (only,) = inputs
        return lambda results: call(only(results))
    if len(inputs) == 2:
        left, right = inputs
        return lambda results: call(left(results), right(results))
    return lambda results: call(*[fetch(results) for fetch in inputs])
