"""What ops cost, for the timeline and for the sync inserter.

Each figure has its source. One with no source is a guess. None was measured here.
"""

from __future__ import annotations

from math import ceil
from typing import NamedTuple

from ptolab.target import Target

_RATES = "pto-isa, costmodel/arch_config.hpp"
_A3_OPS = "pto-isa, costmodel/a2a3/cce_costmodel"
_A5_OPS = "pto-isa, costmodel/a5/VfSim/params"
_A5_MANUAL = "Ascend C manual, architecture 3510"
_MATMUL_GUIDE = "pto-dsl, examples/aot/matmul_optimization_guide"
_A5_COPY = "pto-kernels, examples/jit_cpp/fast_hadamard_a5"
_TGET = "pto-isa, kernels/manual/a2a3/tget_bandwidth"


class Figure(NamedTuple):
    what: str
    value: int | tuple[int, int, int]
    unit: str
    source: str = ""

    @property
    def number(self) -> int:
        assert isinstance(self.value, int)
        return self.value

    @property
    def phases(self) -> tuple[int, int, int]:
        """Of a vector instruction: the cycles to start, for each repeat, and until the result has landed."""
        assert isinstance(self.value, tuple)
        return self.value

    @property
    def amount(self) -> str:
        return f"{' / '.join(map(str, self.value)) if isinstance(self.value, tuple) else self.value} {self.unit}"

    def __str__(self) -> str:
        return f"{self.what}: {self.amount}"


# Bytes a cycle, for one core, by the spaces that the data leaves and enters. The source has them in GiB/s at 1.85 GHz.
_A3_RATES = {
    ("gm", "vec"): 59,
    ("gm", "mat"): 78,
    ("vec", "gm"): 109,
    ("mat", "gm"): 19,
    ("acc", "gm"): 41,
    ("acc", "mat"): 74,
    ("mat", "left"): 256,
    ("mat", "right"): 128,
    ("mat", "bias"): 19,
    ("mat", "scaling"): 19,
    ("fill", "mat"): 19,
    ("vec", "vec"): 594,
}
_A5_RATES = {
    ("mat", "left"): 256,
    ("mat", "right"): 256,
    ("mat", "vec"): 128,
    ("vec", "mat"): 128,
    ("acc", "vec"): 128,
    ("acc", "mat"): 128,
    ("vec", "vec"): 256,
}

# Vector instructions, in cycles: to start, for each repeat of 256 bytes, and until the result has landed.
_A3_VECTOR = {
    "vadd": (10, 2, 14),
    "vmul": (10, 2, 15),
    "vdiv": (11, 4, 19),
    "vmax": (10, 2, 14),
    "vand": (8, 2, 12),
    "vnot": (8, 2, 12),
    "vadds": (13, 1, 18),
    "vmuls": (11, 1, 15),
    "vmaxs": (10, 1, 13),
    "vmins": (14, 1, 16),
    "vabs": (13, 1, 16),
    "vrelu": (10, 1, 13),
    "vlrelu": (11, 1, 15),
    "vexp": (13, 2, 18),
    "vln": (13, 2, 20),
    "vsqrt": (14, 2, 25),
    "vrsqrt": (10, 1, 14),
    "vsel": (13, 2, 14),
    "vcmp": (14, 2, 22),
    "vconv": (14, 2, 18),
    "vdup": (11, 1, 13),
    "vcadd": (14, 7, 32),
    "vgather": (24, 2, 0),
}
# On A5 a vector function takes 23 cycles to start and 12 to drain. These are the cycles for a repeat, and the latency.
_A5_VECTOR = {
    "vadd": (2, 7),
    "vmul": (2, 8),
    "vdiv": (4, 17),
    "vmax": (2, 6),
    "vand": (1, 6),
    "vadds": (1, 7),
    "vmuls": (1, 8),
    "vmaxs": (1, 6),
    "vmins": (1, 6),
    "vabs": (1, 5),
    "vexp": (4, 16),
    "vsel": (1, 6),
    "vcmp": (1, 6),
    "vdup": (1, 6),
    "vcadd": (1, 22),
}
_A5_START, _A5_DRAIN = 23, 12
_COSTED_AS = {"vsub": "vadd", "vmin": "vmax", "vor": "vand", "vsubs": "vadds"}
_BINARY = frozenset({"vadd", "vmul", "vdiv", "vmax", "vand"})

VECTOR_UNIT = "cycles (start / each repeat / tail)"
MATMUL_START = Figure("start of a matmul", 6, "cycles", _A3_OPS)
PART_REPEAT = Figure("a binary vector op that ends inside a repeat", 16, "cycles more", _A3_OPS)
SYNC = Figure("a set, a wait or a barrier", 1, "cycle", _A3_OPS)
ISSUE = Figure("issuing an op, with scalar arithmetic free", 1, "cycle")
SCALAR_LOCAL = Figure("an element that the scalar unit handles", 1, "cycle")
SCOPE = Figure("a vector scope or a SIMT launch, for each instruction", (23, 1, 12), VECTOR_UNIT)
SCALAR_GLOBAL = Figure("a scalar access to global memory", 10, "cycles")
EVENT = Figure("an event on its way to another core", 100, "cycles")
SIGNAL = Figure("a signal on its way to another core", 200, "cycles")
LINK = Figure("a signal on its way to another device", 2000, "cycles")
LINK_RATE = Figure("a copy by a comm op, each way through UB", 5, "bytes a cycle", f"fitted to {_TGET}")
DMA_RATE = Figure("an asynchronous copy by a comm op", 6, "bytes a cycle", f"fitted to {_TGET}")
DISPATCH = Figure("the runtime's start of a task after those that it follows", 1000, "cycles")


def clock(target: Target) -> Figure:
    return Figure("clock", 1850, "MHz", "" if target.is_a5 else _RATES)


def l2_size(target: Target) -> Figure:
    return Figure("L2", 128, "MiB") if target.is_a5 else Figure("L2", 192, "MiB", _MATMUL_GUIDE)


def hbm_rate(target: Target) -> Figure:
    """The cores that load at one time share it, and none gets more than one cluster's share."""
    value, source = (1376, _A5_COPY) if target.is_a5 else (720, _MATMUL_GUIDE)
    return Figure("HBM to all cores together", value, "bytes a cycle", f"fitted to {source}")


def matmul_blocks(rows: int, depth: int, cols: int, itemsize: int) -> int:
    """How many steps of 16 x 16 results and 32 bytes of K a product takes."""
    return ceil(rows / 16) * ceil(cols / 16) * ceil(depth * itemsize / 32)


def matmul_block(target: Target, itemsize: int) -> Figure:
    """For 16 x 16 results and 32 bytes of K."""
    source = _A3_OPS if not target.is_a5 else _A5_MANUAL if itemsize == 2 else ""
    return Figure(f"a matmul block of {8 * itemsize}-bit elements", 2 if itemsize == 4 else 1, "cycles", source)


def rate(target: Target, source: str, dest: str) -> Figure:
    """A5 borrows from A2/A3 what is not published for it, and an unknown route is as slow as the slowest."""
    names = (target.spaces[space].label if space in target.spaces else space.upper() for space in (source, dest))
    what = "filling L1" if source == "fill" else " to ".join(names)
    own, citation = (_A5_RATES, _A5_MANUAL) if target.is_a5 else (_A3_RATES, _RATES)
    if (source, dest) in own:
        return Figure(what, own[source, dest], "bytes a cycle", citation)
    return Figure(what, _A3_RATES.get((source, dest), min(_A3_RATES.values())), "bytes a cycle")


def is_binary(instruction: str) -> bool:
    return _COSTED_AS.get(instruction, instruction) in _BINARY


def vector(target: Target, instruction: str) -> Figure:
    """One with no published cost is costed like an addition, as a guess."""
    table = _A3_VECTOR
    if target.is_a5:
        table = {name: (_A5_START, each, latency + _A5_DRAIN) for name, (each, latency) in _A5_VECTOR.items()}
    if phases := table.get(_COSTED_AS.get(instruction, instruction)):
        return Figure(instruction, phases, VECTOR_UNIT, _A5_OPS if target.is_a5 else _A3_OPS)
    return Figure("a vector op with no published cost", table["vadd"], VECTOR_UNIT)
