"""Times `ptolab compile`, beside ptoas if it is installed: one process for each file, and one for them all.

    python benchmarks/compile.py [FOLDER [FLAG...]]

With no folder it makes up 40 kernels of growing size. Times are CPU seconds, the best of three. Python must be able to
cache bytecode, as it does after `pip install`, so the runs get a cache of their own.
"""

from __future__ import annotations

import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

REPEATS = 3
TILE = "!pto.tile_buf<vec, 8x64xf32>"
TENSOR = "!pto.tensor_view<?x?xf32>"
WINDOW = "!pto.partition_tensor_view<8x64xf32>"


def kernel(steps: int) -> str:
    """A loop whose body loads, scales and stores `steps` tiles."""
    lines = [
        "func.func @k(%data: !pto.ptr<f32>, %rows: index, %scale: f32) attributes {pto.entry} {",
        *(f"%c{n} = arith.constant {n} : index" for n in (0, 1, 8, 64)),
        f"%all = pto.make_tensor_view %data, shape = [%rows, %c64], strides = [%c64, %c1] : {TENSOR}",
        "scf.for %row0 = %c0 to %rows step %c8 {",
    ]
    for n in range(steps):
        lines += [
            f"%part{n} = pto.partition_view %all, offsets = [%row{n}, %c0], sizes = [%c8, %c64] : {TENSOR} -> {WINDOW}",
            f"%t{n} = pto.alloc_tile : {TILE}",
            f"pto.tload ins(%part{n} : {WINDOW}) outs(%t{n} : {TILE})",
            f"pto.tmuls ins(%t{n}, %scale : {TILE}, f32) outs(%t{n} : {TILE})",
            f"pto.tstore ins(%t{n} : {TILE}) outs(%part{n} : {WINDOW})",
            f"%row{n + 1} = arith.addi %row{n}, %c8 : index",
        ]
    return "\n".join([*lines, "}", "return", "}", ""])


def cpu_seconds(command: Sequence[str | Path], scratch: Path) -> float:
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    environment["PYTHONPYCACHEPREFIX"] = str(scratch / "bytecode")
    times = []
    for _ in range(REPEATS):
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        subprocess.run(command, env=environment, check=True)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        times.append(after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime)
    return min(times)


def compare(folder: Path, flags: Sequence[str], scratch: Path) -> None:
    programs = Path(sys.executable).parent
    ours, theirs = [str(programs / "ptolab"), "compile"], shutil.which("ptoas", path=programs)
    files = sorted(folder.rglob("*.pto"))

    def one_by_one(command: Sequence[str]) -> list[float]:
        return [cpu_seconds([*command, file, *flags, "-o", scratch / "one.cpp"], scratch) for file in files]

    median = statistics.median(one_by_one(ours))
    together = cpu_seconds([*ours, folder, *flags, "-o", scratch / "all"], scratch)
    print(f"ptolab: median file {median:.3f} s; all {len(files)} in one process {together:.2f} s")
    if theirs:
        each = one_by_one([theirs])
        print(f"ptoas:  median file {statistics.median(each):.3f} s; all {len(files)} one by one {sum(each):.2f} s")
        print(
            f"ptolab is {statistics.median(each) / median:.1f}x as fast on a file, {sum(each) / together:.1f}x on all"
        )


def main(arguments: Sequence[str]) -> None:
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        if arguments:
            compare(Path(arguments[0]), arguments[1:], scratch)
            return
        folder = scratch / "kernels"
        folder.mkdir()
        for steps in range(1, 41):
            (folder / f"steps_{steps}.pto").write_text(kernel(steps))
        compare(folder, ["--enable-insert-sync"], scratch)


if __name__ == "__main__":
    main(sys.argv[1:])
