"""What a command does to the memory of one operand."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

from ptolab.trace.footprint import Box, Footprint
from ptolab.trace.frozen import frozen
from ptolab.trace.sites import Site
from ptolab.trace.tiles import TileSlice
from ptolab.traits import Dataflow

# The name of an access to the bytes that a library op takes for scratch when it is given none.
LIBRARY_SCRATCH = "the library's scratch"


class AccessShape:
    """The elements of an access to global memory, apart from its address. Strides are in bytes."""

    __slots__ = ("box", "dtype", "extent", "lead", "shape", "strides")

    def __init__(self, dtype: DTypeLike, shape: Sequence[int], strides: Sequence[int]) -> None:
        self.dtype = np.dtype(dtype)
        self.shape = tuple(shape) or (1,)
        self.strides = tuple(stride if count > 1 else 0 for count, stride in zip(shape, strides, strict=True)) or (0,)
        self.box = Box.of(0, self.dtype.itemsize, self.shape, self.strides)
        self.lead = self.box.start  # from the first element to the lowest byte: not 0 if a stride is negative
        self.extent = self.box.end - self.lead  # from the lowest byte to the end of the highest


@frozen()
class Access:
    name: str  # of the value, as the author wrote it, with its `%`
    role: str
    space: str  # a key of `Target.spaces`, "mx_scale", or "gm"
    footprint: Footprint  # never empty; in global memory it is relative to the address in the trace
    reads: bool
    writes: bool
    shape: tuple[int, int] = (0, 0)  # rows and columns
    scratch: bool = False  # what it leaves there is undefined
    atomic: bool = False
    cached: bool = False  # goes through the scalar cache
    indexed: bool = False  # has many addresses, which are in `Trace.indexed`
    owner: int | None = None  # the `CoreId.slot` whose buffer it is, if that is another core of the cluster
    site: Site | None = None  # the op that makes it, if its command stands for many
    root: str = ""  # the pointer parameter that a global address derives from, if that is known


@frozen(kw_only=True)
class LocalAccess(Access):
    """An access to UB, L1 or another local buffer."""

    tile: TileSlice
    dataflow: Dataflow = Dataflow.ELEMENT  # of a read: which elements of the result each of its elements can reach
    based: bool = False  # its address is relative to a base that comes with each issue of the command


@frozen(kw_only=True)
class GlobalAccess(Access):
    """An access to global memory. Its address comes with each issue of the command."""

    pattern: AccessShape
