"""What the checks cost in kernels that do little but signal other cores, and in graphs of many small tasks.

    python benchmarks/signals.py [REGEX]

Times are CPU seconds, the best of three. Each checked run starts with nothing remembered from earlier ones.
"""

import os
import re
import sys
import time

import numpy as np

import ptolab
from ptolab import In, NoDep, Out

COLS = 16
DRAIN, FENCE = "pto.barrier <PIPE_ALL>", "pto.fence.barrier_all #pto.fence_scope<gm>"
HARD = "pto.syncall() mode = #pto.sync_all_mode<hard>, core_type = #pto.sync_core_type<aiv_only>"
SOFT = HARD.replace("hard", "soft").replace("()", "(%s : !pto.ptr<i32>)")
ADD = " {atomicType = #pto<atomic_type atomic_add>}"


def kernel(body, after="", name="kernel"):
    """`body` runs `%trips` times. It may use the rows of `%x` and the words of `%s` of its block and its neighbours."""

    def views(who):
        return f"""
    %{who}_row = pto.partition_view %X, offsets = [%{who}, %c0], sizes = [%c1, %c16] : !matrix -> !row
    %{who}_word = pto.partition_view %S, offsets = [%{who}, %c0], sizes = [%c1, %c1] : !words -> !word
    %{who}_ack = pto.partition_view %S, offsets = [%{who}, %c16], sizes = [%c1, %c1] : !words -> !word"""

    return f"""
!tile = !pto.tile_buf<vec, 1x16xf32>
!row = !pto.partition_tensor_view<1x16xf32>
!word = !pto.partition_tensor_view<1x1xi32>
!matrix = !pto.tensor_view<?x?xf32>
!words = !pto.tensor_view<?x?xi32>
func.func @{name}(%x: !pto.ptr<f32>, %s: !pto.ptr<i32>, %trips: index)
    attributes {{pto.kernel_kind = #pto.kernel_kind<vector>}} {{
  {" ".join(f"%c{n} = arith.constant {n} : index" for n in (0, 1, 2, 16, 32, 100000))}
  %one = arith.constant 1 : i32
  %unit = arith.constant 1.0 : f32
  %number = pto.get_block_idx
  %count = pto.get_block_num
  %own = arith.index_cast %number : i64 to index
  %blocks = arith.index_cast %count : i64 to index
  %next = arith.addi %own, %c1 : index
  %right = arith.remui %next, %blocks : index
  %around = arith.addi %own, %blocks : index
  %previous = arith.subi %around, %c1 : index
  %left = arith.remui %previous, %blocks : index
  %first = arith.constant 0 : index
  %is_first = arith.cmpi eq, %own, %c0 : index
  %is_last = arith.cmpi eq, %next, %blocks : index
  %all_trips = arith.muli %trips, %blocks : index
  %total = arith.index_cast %all_trips : index to i32
  %X = pto.make_tensor_view %x, shape = [%c100000, %c16], strides = [%c16, %c1] : !matrix
  %S = pto.make_tensor_view %s, shape = [%c100000, %c32], strides = [%c32, %c1] : !words
  {"".join(map(views, ("own", "left", "right", "first")))}
  %t = pto.alloc_tile : !tile
  pto.texpands ins(%unit : f32) outs(%t : !tile)
  {DRAIN}
  scf.for %i = %c0 to %trips step %c1 {{
    %done = arith.addi %i, %c1 : index
    %trip = arith.index_cast %done : index to i32
    %arrivals = arith.muli %done, %blocks : index
    %everyone = arith.index_cast %arrivals : index to i32
    {chr(10).join(body)}
  }}
  {after}
  {DRAIN}
  return
}}"""


def store(who, atomic=""):
    return f"pto.tstore ins(%t : !tile) outs(%{who}_row : !row){atomic}\n{FENCE}"


def load(who):
    return f"pto.tload ins(%{who}_row : !row) outs(%t : !tile)\n{DRAIN}"


def notify(word, how="atomic_add", value="one"):
    return f"pto.comm.tnotify(%{word}, %{value} : !word, i32) {{notifyOp = #pto<notify_op {how}>}}"


def wait(word, value):
    return f"pto.comm.twait(%{word}, %{value} : !word, i32) {{cmp = #pto<wait_cmp ge>}}"


def counted(word):
    return f"{notify(word)}\n{wait(word, 'everyone')}"


def ring(how, value):
    signals = [notify("right_word", how, value), wait("own_word", "trip")]
    return [store("own"), *signals, load("left"), notify("left_ack", how, value), wait("own_ack", "trip")]


RESET = f"pto.texpands ins(%unit : f32) outs(%t : !tile)\n{DRAIN}"
COLLECT = f"scf.if %is_last {{ {wait('first_word', 'total')}\n{load('first')} }}"
KERNELS = {  # the text, and pairs of blocks and trips
    "syncall alone": (kernel([HARD]), [(48, 500)]),
    "exchange by syncall": (kernel([store("own"), HARD, load("right"), HARD]), [(8, 1000), (48, 200)]),
    "exchange by soft syncall": (kernel([store("own"), SOFT, load("right"), SOFT]), [(48, 100)]),
    "exchange by a counter": (
        kernel([store("own"), counted("first_word"), load("right"), counted("first_ack")]),
        [(4, 1000), (48, 100)],
    ),
    "ring that adds": (kernel(ring("atomic_add", "one")), [(2, 2000), (48, 100)]),
    "ring that sets": (kernel(ring("set", "trip")), [(2, 2000), (48, 100)]),
    "adders that notify": (
        kernel([store("first", ADD), notify("first_word")], COLLECT),
        [(48, 100), (500, 1), (5000, 1)],
    ),
    "rounds of adders": (
        kernel([store("first", ADD), counted("first_word"), load("first"), RESET, counted("first_ack")]),
        [(48, 100)],
    ),
}
TASKS = ptolab.load(
    "\n".join(
        [
            kernel([load("own"), store("own")], name="copy"),
            kernel([store("own"), notify("own_word")], name="send").partition("?xi32>\n")[2],
            kernel([wait("own_word", "one"), load("own")], name="take").partition("?xi32>\n")[2],
        ]
    ),
    arch="a3",
)


def chain(graph, x, s, tasks):
    for _ in range(tasks):
        graph.submit("copy", x[0], In(s), 1)


def columns(graph, x, s, tasks):
    for n in range(tasks):
        graph.submit("copy", x[n % 100], In(s), 1)


def fan_in(graph, x, s, tasks):
    for n in range(tasks // 2):
        graph.submit("copy", Out(x[n]), In(s), 1)
    for _ in range(tasks // 2):
        graph.submit("take", In(x), In(s), 0)


def mailboxes(graph, x, s, tasks):
    sent = taken = None
    for n in range(tasks // 2):
        sent = graph.submit("send", NoDep(x[n]), NoDep(s[n]), 1, after=[sent] if sent else [])
        taken = graph.submit("take", NoDep(x[n]), NoDep(s[n]), 1, after=[taken] if taken else [])


GRAPHS = {chain: (3000, 30000), columns: (3000, 30000), fan_in: (30000,), mailboxes: (1000, 10000)}


def compare(name, program, rows, scalar, **options):
    best = {False: float("inf"), True: float("inf")}
    for check in (False, True) * 3:
        x, s = np.ones((rows, COLS), np.float32), np.zeros((rows, 32), np.int32)
        program.memo.clear()
        start = time.process_time()
        report = program.run(x, s, scalar, check=check, **options)
        best[check] = min(best[check], time.process_time() - start)
        assert report.verdict == "clean", report
    print(f"{name:48}{best[False]:10.3f}{best[True]:9.3f}{best[True] / best[False]:6.2f}x", flush=True)


def main(pattern=""):
    os.environ["PTO2_RING_TASK_WINDOW"] = str(1 << 20)
    print(f"{'':48}{'unchecked':>10}{'checked':>9}{'ratio':>7}")
    for name, (text, sizes) in KERNELS.items():
        for blocks, trips in sizes:
            if re.search(pattern, label := f"{name}, {blocks} blocks, {trips} trips"):
                compare(label, ptolab.load(text, arch="a3"), blocks, trips, blocks=blocks)
    for function, sizes in GRAPHS.items():
        for tasks in sizes:
            if re.search(pattern, label := f"{function.__name__}, {tasks} tasks"):
                compare(label, ptolab.Orchestration(function, TASKS), tasks, tasks)


if __name__ == "__main__":
    main(*sys.argv[1:])
