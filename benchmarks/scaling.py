"""Ten times the job: how time and memory grow with file length, trip count, tasks, tensor size and devices.

Each job is loaded and run with every check on. Time is CPU time; memory is the peak that Python and NumPy allocate.
"""

import gc
import runpy
import time
import tracemalloc
from pathlib import Path

import ml_dtypes
import numpy as np
from machine import LOOP, MATMUL

import ptolab
from ptolab import pto

EXAMPLES = Path(__file__).parent.parent / "examples"
KERNELS = runpy.run_path(str(EXAMPLES / "task_graph.py"))["KERNELS"]

POLLING = """
!word = !pto.partition_tensor_view<1xi32>
func.func @k(%turn: !pto.ptr<i32>, %rank: i32, %ranks: i32, %laps: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %one = arith.constant 1 : i32
  %all = pto.make_tensor_view %turn, shape = [%c1], strides = [%c1] : !pto.tensor_view<?xi32>
  %word = pto.partition_view %all, offsets = [%c0], sizes = [%c1] : !pto.tensor_view<?xi32>
  %end = scf.for %i = %c0 to %laps step %c1 iter_args(%mine = %rank) -> (i32) {
    pto.comm.twait(%word, %mine : !word, i32) {cmp = #pto<wait_cmp ge>}
    pto.comm.tnotify(%word, %one : !word, i32) {notifyOp = #pto<notify_op atomic_add>}
    %next = arith.addi %mine, %ranks : i32
    scf.yield %next : i32
  }
  return
}
"""


def long_file(copies):
    """The loop's body written out many times."""
    head, _, rest = LOOP.partition("    pto.tload")
    body, _, tail = ("    pto.tload" + rest).partition("  }\n")
    return head + body * copies + "  }\n" + tail


def running(text, *arguments, **options):
    return lambda: ptolab.load(text).run(*arguments, insert_sync=True, **options)


def file_length(n):
    return running(long_file(200 * n), *np.ones((2, 8, 128), np.float32), 8)


def compiling(n):
    text = long_file(200 * n)
    return lambda: ptolab.load(text).compile(insert_sync=True)


def trip_count(n):
    return running(LOOP, *np.ones((2, 8 * 4000 * n, 128), np.float32), 8 * 4000 * n)


def tensor_size(n):
    depth = 2048 * n
    text = MATMUL.replace("%k = %c0 to %n", "%k = %c0 to %depth").replace(
        "[%c16, %n], strides = [%n, %c1] : !v", "[%c16, %depth], strides = [%depth, %c1] : !v"
    )
    text = text.replace("  %A =", f"  %depth = arith.constant {depth} : index\n  %A =").replace(
        "[%n, %n]", "[%depth, %n]"
    )
    a, b = (np.ones(shape, ml_dtypes.bfloat16) for shape in ((16, depth), (depth, 4096)))
    return running(text, a, b, np.zeros((16, 4096), np.float32))


def task_count(n):
    def chain(graph, x):
        for _ in range(1000 * n):
            y = graph.alloc(x.shape, "f32")
            graph.submit("scale", ptolab.In(x), ptolab.Out(y), 1.0)
            x = y

    return lambda: ptolab.Orchestration(chain, KERNELS).run(np.ones((1, 64), np.float32), insert_sync=True)


def polling(devices, laps):
    """Devices take turns through one shared counter."""
    return lambda: running(POLLING, np.zeros(1, np.int32), list(range(devices)), devices, laps, devices=devices)()


@pto.jit(target="a3")
def ragged(x, out, trips: pto.i32):
    for i in pto.range(trips):
        rows, cols = i % 64 + 1, i // 64 + 1
        tile = pto.alloc_tile([64, 256], pto.f32, valid_shape=[rows, cols])
        pto.tile.load(x[0:rows, 0:cols], tile)
        pto.tile.abs(tile, tile)
        out[0:rows, 0:cols] = tile


@pto.jit(target="a3")
def add_or_read(x, out):
    tile = pto.load(x)
    with pto.if_(pto.get_block_idx() * 2 < pto.get_block_num()):
        pto.tile.store(tile, out, atomic_type="atomic_add")
    with pto.else_():
        pto.tile.load(out, tile)


@pto.jit(target="a3", insert_sync=False)
def slide(x, out):
    """Each store overlaps as many others as it has elements."""
    width = x.shape[1]
    tile = pto.load(x)
    for i in pto.range(width):
        pto.pipe_barrier("ALL")
        out[:, i : i + width] = tile


@pto.jit(target="a3")
def load_rows(x, out):
    """Fills a tile row by row, and uses the whole of it in each trip."""
    tile = pto.load(x)
    for i in pto.range(x.shape[0]):
        pto.tile.load(x[i : i + 1], tile[i : i + 1])
        out[:] = tile


def checking(kernel, shapes, *scalars, **options):
    arguments = [*(np.ones(shape, np.float32) for shape in shapes), *scalars]
    text = kernel.ir(*arguments)
    return lambda: ptolab.load(text).check(*arguments, **options)


def cost(job):
    times = []
    for _ in range(3):
        gc.collect()
        start = time.process_time()
        job()
        times.append(time.process_time() - start)
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return min(times), peak


JOBS = {
    "run a file of 1,000 ops": file_length,
    "compile a file of 1,000 ops": compiling,
    "a loop of 4,000 trips": trip_count,
    "a 16x2048x4096 bf16 matmul": tensor_size,
    "a chain of 1,000 tasks": task_count,
    "16 devices polling, 20 laps": lambda n: polling(16, 20 * n),
    "400 valid shapes of one tile": lambda n: checking(ragged, [(64, 256)] * 2, 400 * n, insert_sync=True),
    "300 atomics, then 300 reads": lambda n: checking(add_or_read, [(1, 64)] * 2, blocks=600 * n, insert_sync=True),
    "400 sliding stores": lambda n: checking(slide, [(1, 400 * n), (1, 800 * n)]),
    "400 row loads into one tile": lambda n: checking(load_rows, [(400 * n, 8)] * 2, insert_sync=True),
}

if __name__ == "__main__":
    for title, make in JOBS.items():
        (seconds, memory), (seconds10, memory10) = cost(make(1)), cost(make(10))
        print(
            f"{title:30} {seconds * 1e3:7.1f} ms {memory / 1e6:6.1f} MB;"
            f" ten times it: time {seconds10 / seconds:4.1f}x, memory {memory10 / memory:4.1f}x",
            flush=True,
        )
