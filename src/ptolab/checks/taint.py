"""Whether bytes that a path reads before it writes them can leave the core's buffers.

Real kernels compute on padding that they never use, so the taint is followed element by element. It errs towards
tainted: it knows which elements an op combines, but not their values.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ptolab.ordering.arrays import Ints, Mask, grouped, ints
from ptolab.ordering.path import Path
from ptolab.trace import LocalAccess
from ptolab.trace.footprint import span
from ptolab.traits import Dataflow


class Origin(NamedTuple):
    """The read that first met unwritten bytes."""

    position: int
    operand: int  # its index in `Command.local`


class Escape(NamedTuple):
    origin: Origin
    kind: int  # of the step that takes the data to global memory, to another core or to the scalar unit
    position: int
    partly: bool  # what it takes there has clean elements too


class Write(NamedTuple):
    access: LocalAccess
    tainted: Mask | None = None  # for each element
    origin: Origin | None = None


class Effects(NamedTuple):
    """The cells that one command reads and defines. Scratch defines nothing."""

    reads: set[int]
    writes: list[tuple[LocalAccess, list[int]]]


def _effects(path: Path) -> list[Effects]:
    operands = path.operands
    effects = [Effects(set(), []) for _ in path.commands]
    for number, rows in grouped(operands.access):
        access, effect, cells = (
            operands.accesses[number],
            effects[operands.command_index[rows[0]]],
            operands.cell[rows].tolist(),
        )
        if access.reads:
            effect.reads.update(cells)
        if access.writes and not access.scratch:
            effect.writes.append((access, cells))
    return effects


def _reads_unwritten(path: Path) -> bool:
    operands = path.operands
    defines, first = operands.writes & ~operands.scratch, path.firsts[operands.command_index]
    written = np.full(int(operands.cell.max(initial=0)) + 1, len(path), np.int32)
    np.minimum.at(written, operands.cell[defines], first[defines])
    return bool((operands.reads & (first <= written[operands.cell])).any())


def _bytes(access: LocalAccess) -> Ints:
    """The address of each byte, by row, column and place in the element."""
    rows, cols, size = access.tile.grid()
    return ints(rows)[:, None, None] + ints(cols)[:, None] + np.arange(size)


def _seen(access: LocalAccess, writes: list[Write]) -> tuple[Mask, Origin | None]:
    """Which elements are tainted after these writes, and by which earlier read, if none is itself unwritten."""
    low, high = span(access.footprint)
    source = np.full(high - low, len(writes) + 1, np.min_scalar_type(len(writes) + 1))  # 0 is clean
    for number, write in enumerate(writes, 1):
        start, end = span(write.access.footprint)
        if write.access.space == access.space and start < high and low < end:
            at = _bytes(write.access) - low
            values = np.broadcast_to(0 if write.tainted is None else write.tainted[..., None] * number, at.shape)
            inside = (at >= 0) & (at < high - low)
            source[at[inside]] = values[inside]
    found = source[_bytes(access) - low].max(axis=2)
    worst = int(found.max())
    return found > 0, writes[worst - 1].origin if 0 < worst <= len(writes) else None


def _carried(flow: Dataflow, tainted: Mask, shape: tuple[int, int]) -> Mask:
    """The elements of a result of this shape that one input's tainted elements can reach."""
    rows, cols = tainted.shape
    if flow is Dataflow.TRANSPOSE and (cols, rows) == shape:
        return tainted.T
    if flow is Dataflow.OVERLAY:
        return np.pad(tainted, [(0, size) for size in shape])[: shape[0], : shape[1]]
    if flow is Dataflow.ELEMENT and cols == shape[1] and rows in (1, shape[0]):
        return tainted
    if flow in (Dataflow.ELEMENT, Dataflow.ROW) and rows == shape[0]:
        return np.asarray(tainted.any(axis=1, keepdims=True))
    if flow is Dataflow.COLUMN and cols == shape[1]:
        return np.asarray(tainted.any(axis=0, keepdims=True))
    return np.ones((1, 1), bool)


class _Walk:
    """Each cell remembers its last write. A step that meets the same writes as before is not worked out again."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.effects = _effects(path)
        self.writes: list[Write] = []
        self.numbers: dict[object, int] = {}
        self.escapes: dict[tuple[int, int, bool], Escape] = {}
        self.last: dict[int, tuple[int, int]] = {}  # the position and the number of each cell's last write
        self.suspect = set[int]().union(*(effect.reads for effect in self.effects))  # cells that may be tainted
        self.known: dict[tuple[int, ...], list[tuple[list[int], int]]] = {}
        self.clean = [
            [(cells, self._number(Write(access))) for access, cells in effect.writes] for effect in self.effects
        ]

    def _number(self, write: Write) -> int:
        key = id(write.access), None if write.tainted is None else write.tainted.tobytes(), write.origin
        if key not in self.numbers:
            self.numbers[key] = len(self.writes)
            self.writes.append(write)
        return self.numbers[key]

    def _step(self, kind: int, position: int, met: list[Write]) -> list[tuple[list[int], int]]:
        command = self.path.commands[kind]
        inputs, origins = [], []
        for operand, access in enumerate(command.local):
            if access.reads and access.owner is None:
                tainted, origin = _seen(access, met)
                if tainted.any():
                    inputs.append((access, tainted))
                    origins.append(origin or Origin(int(self.path.firsts[kind]), operand))
        if not inputs:
            return self.clean[kind]
        origin, writes = min(origins), self.effects[kind].writes
        if command.gm or not writes:
            partly = not any(tainted.all() for _, tainted in inputs)
            self.escapes.setdefault((origin.position, kind, partly), Escape(origin, kind, position, partly))
        results = []
        for dest, cells in writes:
            reached = np.zeros(dest.shape, bool)
            for access, tainted in inputs:
                reached |= _carried(access.dataflow, tainted, dest.shape)
            results.append((cells, self._number(Write(dest, reached, origin) if reached.any() else Write(dest))))
        return results

    def walk(self, start: int, stop: int) -> None:
        last, suspect, known = self.last, self.suspect, self.known
        for position, kind in enumerate(self.path.command_index[start:stop].tolist(), start):
            reads = self.effects[kind].reads
            if suspect.isdisjoint(reads):
                results = self.clean[kind]
            else:
                met = [number for _, number in sorted({last[cell] for cell in reads if cell in last})]
                if (kind, *met) not in known:
                    known[kind, *met] = self._step(kind, position, [self.writes[number] for number in met])
                results = known[kind, *met]
            for cells, number in results:
                last.update(dict.fromkeys(cells, (position, number)))
                if self.writes[number].origin:
                    suspect.update(cells)
                else:
                    suspect.difference_update(cells)

    def run(self) -> None:
        """Skips the rest of a loop's rounds once one of them leaves the taint as it found it."""
        start, period, count = self.path.summary or (0, 0, 0)
        self.walk(0, start)
        before = None
        for done in range(count):
            self.walk(start + done * period, start + (done + 1) * period)
            state = [number for _, number in self.last.values()]
            if state == before:
                break
            before = state
        self.walk(start + count * period, len(self.path))


def escapes(path: Path) -> Iterator[Escape]:
    if _reads_unwritten(path):
        walk = _Walk(path)
        walk.run()
        yield from walk.escapes.values()
