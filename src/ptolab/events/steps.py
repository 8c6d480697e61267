"""A step: one thing that a core issues, with everything about it that repeats from one time to the next."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from enum import IntEnum
from typing import NamedTuple, Protocol

from ptolab.diagnostics import Location, Source
from ptolab.events.footprint import Footprint
from ptolab.target import Pipe

INTRA_BLOCK = 4  # the `mode` of A5's intra-block events, which have a bank of counters to themselves
PRIVATE = 1 << 32  # a tile with no address lies at a multiple of this, alone, outside the real buffer


class Site(Protocol):
    """The instruction that a step comes from. One instruction may issue several steps."""

    @property
    def name(self) -> str: ...

    @property
    def location(self) -> Location: ...

    @property
    def source(self) -> Source: ...


class Action(IntEnum):
    WORK = 0  # touches memory on `pipe`
    SET = 1  # flag `id` from `pipe` to `peer`
    WAIT = 2  # `pipe` waits for flag `id` from `peer`
    BARRIER = 3  # on `pipe`, which may be ALL
    ACQUIRE = 4  # buffer `id` on `pipe`, in `mode`
    RELEASE = 5
    SEND = 6  # event `id` to other cores in `mode`, once the earlier work of `pipe` is done
    RECEIVE = 7  # holds `pipe` (S: the whole core) for event `id`; `mode` only tells INTRA_BLOCK from FFTS
    NOTIFY = 8  # S writes the signal word in `gm`; `mode` is 1 if it adds, 0 if it sets
    POLL = 9  # S has read the signal words in `gm` and found that they all pass
    FLUSH = 10  # writes back and drops the scalar cache's line in `gm`, or with no `gm` every line
    DSB = 11
    LOOP = 12  # a loop starts
    ITERATION = 13
    ASYNC = 14  # a DMA engine starts a copy between the two touches of `gm`, outside all pipes
    AWAIT = 15  # S has seen all earlier copies of this core's DMA engine end


class Touch(NamedTuple):
    """What a step does to one operand's memory."""

    name: str  # of the value, as the author wrote it, with its `%`
    role: str
    space: str  # a key of `Target.spaces`, "mx_scale", or "gm"
    footprint: Footprint  # never empty; in global memory it is relative to the address in the trace
    reads: bool
    writes: bool
    scratch: bool = False  # what it leaves there is undefined
    atomic: bool = False
    cached: bool = False  # goes through the scalar cache
    indexed: bool = False  # has many addresses, which are in `Trace.indexed`
    owner: int | None = None  # the `CoreId.slot` whose buffer it is, if that is another core of the cluster
    root: str = ""  # the pointer parameter that a global address derives from, if that is known
    shape: tuple[int, int] = (0, 0)  # rows and columns
    # Of a tile: gives the address of each row, the offset of each column, and the size of an element.
    grid: Callable[[], tuple[Sequence[int], Sequence[int], int]] | None = None


class Step(NamedTuple):
    site: Site
    action: Action
    pipe: Pipe
    local: tuple[Touch, ...] = ()
    gm: tuple[Touch, ...] = ()  # each has one entry in `Trace.addresses`
    peer: Pipe = Pipe.S
    id: int = 0
    mode: int = 0
    auto: bool = False  # its function is left to the assembler's sync insertion
    internal: bool = False  # sync that a library op, or the end of a function, does by itself
    phased: bool = False  # carries a unit flag, by which a matmul and a store of its result interlock
    depth: int = 0  # a matmul's K
    loops: tuple[Site, ...] = ()  # the loops around it in its function, outermost first
    label: str = ""  # LOOP: the name of the index. WORK: the op's `compute`. POLL: the comparison.
