"""The machine's instruction set: all that a core can issue, in terms that owe nothing to the IR.

A command holds what stays the same from one issue to the next. What varies comes with each issue, as its *operands*:
first the address of each global or based access, then any scalars. An engine gives the work commands their values, and
the device gives the others their effect.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from typing import Any, NamedTuple, Protocol, TypeVar, dataclass_transform

import numpy as np
from numpy.typing import NDArray

from ptolab.target import Pipe
from ptolab.trace.access import GlobalAccess, LocalAccess
from ptolab.trace.frozen import frozen
from ptolab.trace.sites import Site as Site
from ptolab.trace.tiles import TileSlice
from ptolab.traits import Trait

INTRA_BLOCK = 4  # the `mode` of A5's intra-block events, which have a bank of counters to themselves

_Kind = TypeVar("_Kind")


@dataclass_transform(eq_default=False, kw_only_default=True, frozen_default=True)
def _command(cls: type[_Kind]) -> type[_Kind]:
    return frozen(kw_only=True)(cls)


class Origin(NamedTuple):
    """Where a command comes from."""

    site: Site
    traits: Trait = Trait.NONE  # of the site's op
    loops: tuple[Site, ...] = ()  # the loops around it in its function, outermost first
    auto_sync: bool = False  # its function is left to ptoas's sync insertion
    internal: bool = False  # a library op, or the end of a function, issues it by itself
    within: str = ""  # the name of its function; "" for a helper, which ptoas takes for one op of its caller


@frozen()
class Command:
    origin: Origin
    pipe: Pipe = Pipe.S
    local: tuple[LocalAccess, ...] = ()
    gm: tuple[GlobalAccess, ...] = ()  # each has one entry in `Trace.addresses`

    @property
    def site(self) -> Site:
        return self.origin.site

    @property
    def traits(self) -> Trait:
        return self.origin.traits

    @property
    def loops(self) -> tuple[Site, ...]:
        return self.origin.loops

    @property
    def auto_sync(self) -> bool:
        return self.origin.auto_sync

    @property
    def internal(self) -> bool:
        return self.origin.internal

    @property
    def within(self) -> str:
        return self.origin.within


# Work: commands that access memory on one pipe.


@_command
class Work(Command):
    """Used as it is, it makes its accesses and changes no value, like the first stage of a copy through UB."""

    # Its phase in the handshake by which a matmul and the store of its result interlock: "partial" only waits for the
    # unit flag, and "final" also flips it.
    unit_flag: str = "unspecified"

    @property
    def has_unit_flag(self) -> bool:
        return self.unit_flag != "unspecified"


class Runtime(NamedTuple):
    """An argument of `Compute` that comes with each issue: a scalar, or a short vector of the scalar unit."""

    operand: int
    dtype: np.dtype[Any]
    shape: tuple[int, ...] = ()


@_command
class Compute(Work):
    """Calls a function of `numerics` on tiles."""

    function: str
    # By parameter name. A `LocalAccess` stands for its tile, and a `Runtime` for an operand; a list may hold either.
    arguments: Mapping[str, Any]
    instruction: str = ""  # the vector instruction that gives its cost, if that is known

    def filled_in(self, tile: Callable[[LocalAccess], Any], operand: Callable[[Runtime], Any]) -> dict[str, Any]:
        """The arguments, with each tile and each operand replaced by what these functions give for it."""

        def value(given: Any) -> Any:
            if isinstance(given, LocalAccess):
                return tile(given)
            return operand(given) if isinstance(given, Runtime) else given

        return {
            name: list(map(value, given)) if isinstance(given, list) else value(given)
            for name, given in self.arguments.items()
        }


class Padding(NamedTuple):
    """A load first fills this part of the tile with one value."""

    tile: TileSlice
    value: NDArray[Any]


@_command
class Load(Work):
    """Copies `gm[0]` into a tile."""

    dst: TileSlice
    padding: Padding | None = None
    transient: bool = False  # the source will soon be overwritten, as a fifo's slot is
    bypasses_l2: bool = False

    @property
    def is_plain(self) -> bool:
        """It copies one matrix to another of the same shape."""
        return not self.padding and self.gm[0].pattern.shape == self.dst.shape


class Finishing(Protocol):
    def finish(
        self, values: NDArray[Any], dtype: np.dtype[Any], words: NDArray[Any] | None, slopes: NDArray[Any] | None
    ) -> NDArray[Any]: ...


class Epilogue(NamedTuple):
    """What the fixpipe does to an accumulator on its way out, besides converting it."""

    relu: bool = False
    scales: TileSlice | None = None  # a 64-bit word for each column
    scalar: bool = False  # one word for all columns is the command's last operand
    write_back: Finishing | None = None  # a micro-op's own steps, which take the place of `relu` and `scalar`
    slopes: TileSlice | None = None  # for those: an f32 for each column, by which negative values are multiplied

    @property
    def converts(self) -> bool:
        return self.relu or self.scalar or self.scales is not None or self.write_back is not None


@_command
class Store(Work):
    """Copies a tile to `gm[0]`, or combines it with what is there if that access is atomic."""

    src: TileSlice
    epilogue: Epilogue
    combine: str = "add"  # or "max" or "min"

    @property
    def is_plain(self) -> bool:
        """It copies one matrix to another of the same shape and type."""
        access, source = self.gm[0], self.src
        is_alike = (access.pattern.shape, access.pattern.dtype) == (source.shape, source.dtype)
        return is_alike and not (access.atomic or self.epilogue.converts)


class Destination(NamedTuple):
    """Where the part of a move's source that starts at `row` and `col` goes."""

    tile: TileSlice
    owner: int | None = None  # the `CoreId.slot` of the core that holds the tile, if that is another one
    row: int = 0
    col: int = 0


@_command
class Move(Work):
    """Copies a tile to another, or in parts to tiles of other cores in the cluster."""

    src: TileSlice
    destinations: tuple[Destination, ...]
    epilogue: Epilogue

    @property
    def is_plain(self) -> bool:
        """It copies one matrix to another of the same shape and type, on the same core."""
        source, dest = self.src, self.destinations[0].tile
        is_alike = (source.shape, source.dtype) == (dest.shape, dest.dtype)
        return is_alike and self.destinations == (Destination(dest),) and not self.epilogue.converts


class SlotArrival(Work):
    """The pop of a slot that another core has filled in place. It moves nothing, but stands for that core's write."""


@_command
class Matmul(Work):
    """`dst = start + lhs @ rhs`, where `start` is an accumulator, a row of biases, or zero."""

    lhs: TileSlice
    rhs: TileSlice
    dst: TileSlice
    start: TileSlice | None = None
    scales: tuple[TileSlice, TileSlice] | None = None  # of the two MX factors
    tf32: str = ""  # how the factors are rounded to TF32 first, if they are
    saturates: bool = (
        False  # in a factor or the result, an infinity becomes the largest finite number, and a NaN as zero
    )
    scale_group: int = 0  # the numbers along K that share a scale, if not those in 32 elements

    @property
    def is_plain(self) -> bool:
        """It takes its factors as they are."""
        return not (self.scales or self.tf32 or self.saturates)


@_command
class Indexed(Work):
    """A gather or a scatter: moves entries of `gm[0]`, picked by indices, into a tile or out of it."""

    tile: TileSlice
    indices: LocalAccess | GlobalAccess
    index_shape: tuple[int, ...]  # one index for each row of the tile, or for each element
    pitch: int  # in bytes, from one entry of the table to the next
    entries: int
    out_of_range: str  # "undefined", "zero", "skip", "clamp" or "wrap"
    combine: str = ""  # the NumPy function of an atomic scatter


@_command
class Scope(Work):
    """Code that the vector unit runs by itself: a vector scope (`trace.vector`) or a SIMT launch (`trace.threads`)."""

    issues: int  # about how many instructions that takes
    sites: frozenset[Site]  # the ops within it that can run


class ScalarAccess(Work):
    """The scalar unit reads one element and returns it, or writes its last operand there."""


class Transfer(NamedTuple):
    """A copy from global memory to global memory. The operands are the addresses of `sources`, then of `dests`."""

    sources: tuple[GlobalAccess, ...]
    dests: tuple[GlobalAccess, ...]
    route: str = "broadcast"  # or "scatter", "gather", or the NumPy function that reduces the sources


@_command
class Copy(Work):
    """The last stage of a transfer through UB."""

    transfer: Transfer


@_command
class Inspect(Work):
    """Calls a hook with the values of its one access, if it has one, and then its other operands."""

    hook: Callable[..., None]


@_command
class AsyncCopy(Command):
    """A DMA engine starts a transfer, outside all pipes."""

    transfer: Transfer
    session: Hashable = None  # the transfers of one session end in order


@_command
class AwaitCopies(Command):
    """The scalar unit waits for one transfer, which `later` others have followed. None stands for all transfers."""

    later: int | None


# Sync among the pipes of one core.


@_command
class FlagCommand(Command):
    source: Pipe
    dest: Pipe
    id: int

    @property
    def flag(self) -> tuple[Pipe, Pipe, int]:
        return self.source, self.dest, self.id


class SetFlag(FlagCommand):
    """Raises the flag once the earlier work of `source` is done."""


class WaitFlag(FlagCommand):
    """Holds `dest` until the flag is raised, and lowers it."""


class Barrier(Command):
    """Later work on `pipe`, which may be ALL, waits for earlier work on it."""


@_command
class LockCommand(Command):
    """Takes or gives back one of A5's buffer ids."""

    id: int
    mode: int  # 0 if the acquire waits for the last release, 1 if the release does


class Acquire(LockCommand):
    pass


class Release(LockCommand):
    pass


# Sync between cores and devices.


@_command
class EventCommand(Command):
    id: int
    mode: int  # an FFTS mode, or INTRA_BLOCK; a receive only tells INTRA_BLOCK from the rest


class Send(EventCommand):
    """Sends a credit to other cores once the earlier work of `pipe` is done."""


class Receive(EventCommand):
    """Holds `pipe` until a credit has arrived, and takes it. S stands for the whole core."""


@_command
class Notify(Command):
    """The scalar unit writes its last operand to the signal word `gm[0]`, or adds it, and returns the old value."""

    adds: bool


@_command
class Poll(Command):
    """The scalar unit has found that every signal word of `gm[0]` stands in this relation to its last operand."""

    relation: str  # "eq", "ne", "lt", "le", "gt" or "ge"
    blocks: bool = True  # or else it is a test, which may fail


class Flush(Command):
    """Writes back and drops the scalar cache's line at `gm[0]`, or with no such access every line."""


class Dsb(Command):
    """The scalar unit waits until its own accesses have reached memory."""


# Marks, which let observers name the iteration that a command belongs to.


@_command
class LoopStart(Command):
    index: str = ""  # the name of the loop's variable


class Iteration(Command):
    pass
