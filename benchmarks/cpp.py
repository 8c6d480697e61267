"""Times a C++ kernel from its source to a verdict, beside g++ if it is told where pto-isa is.

    python benchmarks/cpp.py [PTO_ISA]

Times are CPU seconds, clang's included, and the best of five. g++ only compiles, against pto-isa's CPU headers.
"""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from resource import RUSAGE_CHILDREN, RUSAGE_SELF, getrusage

import ptolab

REPEATS = 5
GXX = os.environ.get("CXX", "g++")  # pto-isa needs version 14 or later
HANDOFF = Path(__file__).parents[1] / "examples" / "ffts_handoff.cpp"
ADD = """\
#include <cstdint>
#include <pto/pto-inst.hpp>
using namespace pto;

__global__ AICORE void add(__gm__ float* x, __gm__ float* y) {
    using Matrix = GlobalTensor<float, Shape<1, 1, 1, 64, 64>, Stride<4096, 4096, 4096, 64, 1>>;
    Tile<TileType::Vec, float, 64, 64> a, b;
    TASSIGN(a, 0);
    TASSIGN(b, 16384);
    for (int i = 0; i < 16; ++i) {
        Matrix from(x + 4096 * i), to(y + 4096 * i);
        TLOAD(a, from);
        TLOAD(b, to);
        set_flag(PIPE_MTE2, PIPE_V, EVENT_ID0);
        wait_flag(PIPE_MTE2, PIPE_V, EVENT_ID0);
        TADD(b, a, b);
        set_flag(PIPE_V, PIPE_MTE3, EVENT_ID0);
        wait_flag(PIPE_V, PIPE_MTE3, EVENT_ID0);
        TSTORE(to, b);
        pipe_barrier(PIPE_ALL);
    }
}
"""


def spent() -> float:
    return sum(usage.ru_utime + usage.ru_stime for usage in map(getrusage, (RUSAGE_SELF, RUSAGE_CHILDREN)))


def best(work: Callable[[], object], scratch: Path, cached: bool = False) -> float:
    times = []
    for _ in range(REPEATS):
        os.environ["PTOLAB_CACHE"] = str(scratch / "kept") if cached else tempfile.mkdtemp(dir=scratch)
        start = spent()
        work()
        times.append(spent() - start)
    return min(times)


def check(path: Path) -> None:
    assert ptolab.load(path).check().verdict == "clean"


def command(*words: str | Path) -> Callable[[], object]:
    return partial(subprocess.run, words, check=True, stdout=subprocess.DEVNULL)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        add = scratch / "add.cpp"
        add.write_text(ADD, encoding="utf-8")
        print(f"{'':20}{'from Python':>12}{'cached':>8}{'command':>10}{'cached':>8}")
        for path in add, HANDOFF:
            ways = partial(check, path), command(sys.executable, "-m", "ptolab", "check", path)
            times = [best(way, scratch, cached) for way in ways for cached in (False, True)]
            print("{:20}{:12.2f}{:8.2f}{:10.2f}{:8.2f}".format(path.name, *times))
        if len(sys.argv) > 1:
            flags = "-std=c++23", "-O2", "-w", "-D__CPU_SIM", f"-I{sys.argv[1]}/include"
            print(f"g++ on {add.name}: {best(command(GXX, *flags, '-c', add, '-o', scratch / 'add.o'), scratch):.2f}")


if __name__ == "__main__":
    main()
