"""Facts about each architecture, as data.

Sources: the Ascend C manual's architecture pages (2201 for A2/A3, 3510 for A5) and its sync API pages, and pto-isa's
`common/buffer_limits.hpp`, `common/type.hpp` and `npu/*/SyncAll.hpp`. None of it was measured on a device.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from enum import IntEnum
from typing import Literal, NamedTuple

CoreKind = Literal["cube", "vector"]


class Pipe(IntEnum):
    """The queues of a core. They are numbered densely so that they can index arrays; ALL is not a queue."""

    S = 0
    V = 1
    M = 2
    MTE1 = 3
    MTE2 = 4
    MTE3 = 5
    FIX = 6
    ALL = 7

    @property
    def spelling(self) -> str:
        return f"PIPE_{self.name}"


QUEUES = tuple(Pipe)[:-1]
PIPES_BY_SPELLING = {pipe.spelling: pipe for pipe in Pipe}

KIB = 1024
LANES = 2  # vector cores in a cluster
FLAG_IDS = 8  # for each pair of pipes
BUFFER_IDS = 32  # A5 only
EVENT_IDS = 16  # FFTS counters on a core; lane 1's intra-block ids start here, as seen from the cube
COUNTER_MAX = 15  # an event counter has four bits
FFTS_MODES = (0, 1, 2)
CACHE_LINE = 64  # of the scalar unit's data cache
REPEAT_BYTES = 256  # what the vector pipe handles in one step

# The event ids that a hard syncall uses.
SYNCALL_CUBES, SYNCALL_TO_CUBE, SYNCALL_TO_LANES, SYNCALL_VECTORS = 11, 12, 13, 14


class Space(NamedTuple):
    """A local buffer."""

    label: str
    owner: CoreKind
    size: int
    alignment: int
    usable: int  # what a memory planner may hand out


class Clash(NamedTuple):
    """How two ops on one pipe conflict through a pair of their operands."""

    read_after_write: bool = False
    same_run: int = 0  # the number of bytes, if both access the same contiguous ones and neither is scratch
    product: tuple[int, int] | None = None  # the rows and columns that the second op sums into, if it is a matmul


class Target(NamedTuple):
    name: str
    clusters: int
    spaces: Mapping[str, Space]
    queue_depths: Mapping[CoreKind, Mapping[Pipe, int]]  # a pipe that is not listed does not exist on that core
    is_a5: bool
    # What turns A5's tile ops into instructions: pto-isa ("emitc"), or ptoas's own expansion ("vpto").
    backend: Literal["emitc", "vpto", "unknown"] = "emitc"

    def __hash__(self) -> int:
        return hash(self.name)

    @property
    def uses_pto_isa(self) -> bool:
        return self.backend == "emitc" or not self.is_a5

    def has_pipe(self, kind: CoreKind, pipe: Pipe) -> bool:
        return pipe in (Pipe.S, Pipe.ALL) or pipe in self.queue_depths[kind]

    def cores(self, kind: CoreKind) -> int:
        return self.clusters * (LANES if kind == "vector" else 1)

    def orders_itself(self, pipe: Pipe) -> bool:
        """Whether two accesses to the same bytes on this pipe need no barrier between them."""
        return pipe is Pipe.S or (pipe is Pipe.V and self.is_a5)

    def interlocks(self, pipe: Pipe, clashes: Sequence[Clash], same_iteration: bool, strict: bool = False) -> bool:
        """Whether two conflicting ops on one pipe need no barrier. The checker and the sync inserter both ask.

        `strict` leaves out what ptoas assumes but the vendor's manual does not promise.
        """
        if pipe is Pipe.M:
            large = all(clash.product and _matmuls_interlock(*clash.product) for clash in clashes)
            return large or (self.is_a5 and not strict)
        return self.orders_itself(pipe) or (pipe is Pipe.V and same_iteration and not strict and is_chain(clashes))


def is_chain(clashes: Sequence[Clash]) -> bool:
    """Whether the second op reads just what the first wrote, and trails it far enough."""
    lengths = {clash.same_run for clash in clashes}
    return len(lengths) == 1 and long_chain(lengths.pop()) and any(clash.read_after_write for clash in clashes)


def long_chain(contiguous_bytes: int) -> bool:
    """ptoas drops the A2/A3 vector barrier when an op reads exactly the 16 or more repeats that another just wrote."""
    return -(-contiguous_bytes // REPEAT_BYTES) >= 16


def _matmuls_interlock(rows: int, cols: int) -> bool:
    """Two matmuls into one accumulator of this size need no barrier (Ascend C manual, `Mmad`)."""
    return (rows // 16) * (cols // 16) >= 10


def _spaces(vec: int, usable_vec: int, acc: int, bias: int, scaling: int) -> dict[str, Space]:
    def on_cube(label: str, kib: int, alignment: int) -> Space:
        return Space(label, "cube", kib * KIB, alignment, kib * KIB)

    return {
        "vec": Space("UB", "vector", vec * KIB, 32, usable_vec * KIB),
        "mat": on_cube("L1", 512, 32),
        "left": on_cube("L0A", 64, 512),
        "right": on_cube("L0B", 64, 512),
        "acc": on_cube("L0C", acc, 64),
        "bias": on_cube("BT", bias, 64),
        "scaling": on_cube("FB", scaling, 64),
    }


_A3 = Target(
    name="a3",
    clusters=24,
    spaces=_spaces(vec=192, usable_vec=192, acc=128, bias=1, scaling=2),
    queue_depths={
        "cube": {Pipe.M: 16, Pipe.MTE1: 32, Pipe.MTE2: 32, Pipe.MTE3: 32, Pipe.FIX: 32},
        "vector": {Pipe.V: 64, Pipe.MTE2: 16, Pipe.MTE3: 16},
    },
    is_a5=False,
)
_A5 = Target(
    name="a5",
    clusters=36,
    spaces=_spaces(vec=256, usable_vec=248, acc=256, bias=4, scaling=4),
    queue_depths={
        "cube": {Pipe.M: 16, Pipe.MTE1: 32, Pipe.MTE2: 16, Pipe.FIX: 32},
        "vector": {Pipe.V: 32, Pipe.MTE2: 16, Pipe.MTE3: 16},
    },
    is_a5=True,
)
TARGETS: Mapping[str, Target] = {"a2": _A3._replace(name="a2"), "a3": _A3, "a5": _A5}
