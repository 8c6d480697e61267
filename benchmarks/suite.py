"""What `ptolab test` costs to start and for each case, here and on a cluster."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path

EXAMPLES = Path(__file__).parent.parent / "examples"
SIZES = (1, 100, 1000)
REPEATS = 3


def timed(*words: object) -> tuple[float, float]:
    """Wall and CPU seconds of a command, with the processes that it starts."""
    before, start = os.times(), time.perf_counter()
    subprocess.run([sys.executable, "-m", "ptolab", *map(str, words)], check=True, capture_output=True)
    wall, after = time.perf_counter() - start, os.times()
    return wall, after.children_user + after.children_system - before.children_user - before.children_system


def show(label: str, *words: object) -> None:
    walls, cpus = zip(*(timed(*words) for _ in range(REPEATS)), strict=True)
    print(f"{label:44} {min(walls):7.2f} {min(cpus):7.2f}", flush=True)


def on_cluster(suite: Path) -> None:
    from distributed import LocalCluster

    quiet = {"dashboard_address": None, "scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"}}
    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", **quiet) as cluster:
        show("the same on 2 dask workers (client's CPU)", "test", suite, "--scheduler", cluster.scheduler_address)


def main() -> None:
    print(f"{'':44} {'wall s':>7} {'CPU s':>7}")
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["XDG_CACHE_HOME"] = scratch
        case, kernel = Path(scratch, "case"), EXAMPLES / "matmul_relu.pto"
        show("run matmul_relu.pto", "run", kernel)
        wall, cpu = timed("run", kernel, "--save-case", case)
        print(f"{'the same with --save-case':44} {wall:7.2f} {cpu:7.2f}")
        for size in SIZES:
            suite = Path(scratch, str(size))
            for index in range(size):
                shutil.copytree(case, suite / str(index))
            show(f"test {size} of that case", "test", suite)
        show("the same with -j 1", "test", suite, "-j", 1)
        show("the same with --list", "test", suite, "--list")
        if find_spec("distributed"):
            on_cluster(suite)


if __name__ == "__main__":
    main()
