"""Accesses to arbitrary bytes of UB, as a vector scope or a SIMT launch makes them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby

import numpy as np

from ptolab.findings.memory import OutsideBuffer
from ptolab.numerics.plan import Array
from ptolab.trace import Box, Command, LocalAccess
from ptolab.trace.footprint import Footprint, span
from ptolab.trace.storage import PRIVATE, LocalStorage
from ptolab.trace.table import CommandTable
from ptolab.trace.tiles import Axis, Layout, TileSlice
from ptolab.trace.vector import Accessor
from ptolab.traits import Dataflow

Run = tuple[int, int]  # the address of a byte, and how many bytes there are in a row


class ByteSet(TileSlice):
    """Some bytes that are not empty, seen as a tile of one row."""

    __slots__ = ()

    def __init__(self, footprint: Footprint, count: int) -> None:
        start, end = span(footprint)
        super().__init__(Layout("vec", start, "ui8", Axis(1, 0, 0), Axis(1, 0, 1), (1, count)), (0, 0, 1, count))
        self.footprint, self.end = footprint, end

    def grid(self) -> tuple[list[int], list[int], int]:
        runs = (range(start, start + box.length) for box in self.footprint for start in box.starts())
        return [0], [address for run in runs for address in run], 1


def runs_of(addresses: Array) -> list[Run]:
    """`addresses` is sorted, without repeats."""
    firsts = np.flatnonzero(np.diff(addresses, prepend=addresses[0] - 2) != 1)
    return list(zip(addresses[firsts].tolist(), np.diff(firsts, append=len(addresses)).tolist(), strict=True))


def _boxes(runs: Sequence[Run]) -> Iterator[Box]:
    """Runs of one length at even distances make one box."""
    first = 0
    while first < len(runs):
        last, (start, length) = first, runs[first]
        stride = runs[first + 1][0] - start if first + 1 < len(runs) else 0
        while last + 1 < len(runs) and runs[last + 1] == (runs[last][0] + stride, length):
            last += 1
        yield Box(start, length, ((last + 1 - first, stride),) if last > first else ())
        first = last + 1


def byte_accesses(by: Accessor, runs: Sequence[Run], writes: bool) -> Iterator[LocalAccess]:
    """The runs are in rising order. Each tile with storage of its own gets a separate access."""
    for _, group in groupby(runs, lambda run: run[0] // PRIVATE):
        own = list(group)
        tile = ByteSet(tuple(_boxes(own)), sum(length for _, length in own))
        yield LocalAccess(
            by.pointer,
            "ptr",
            "vec",
            tile.footprint,
            not writes,
            writes,
            tile.shape,
            site=by.site,
            tile=tile,
            dataflow=Dataflow.ANY,
        )


def outside_local_buffer(
    storage: LocalStorage, by: Accessor, space: str, arena: int, bounds: tuple[int, int], writes: bool
) -> OutsideBuffer:
    return OutsideBuffer(
        kind="out-of-bounds",
        places=(by.site.location,),
        op=by.site.name,
        operand=by.pointer,
        writes=writes,
        buffer=by.pointer if arena or space not in storage.target.spaces else storage.target.spaces[space].label,
        start=bounds[0],
        end=bounds[1],
        size=storage.capacity(space, arena),
    )


class Variants:
    """The numbers of one command with the local accesses that runs have shown it to make. Equal ones share a number."""

    def __init__(self, table: CommandTable, command: Command) -> None:
        self._table = table
        self._command = command
        self._numbers: dict[object, int] = {}

    def number(self, local: tuple[LocalAccess, ...]) -> int:
        key = tuple((access.site, access.writes, access.footprint) for access in local)
        if key not in self._numbers:
            self._numbers.setdefault(key, self._table.add(replace(self._command, local=local)))
        return self._numbers[key]
