"""Times the estimate and its three views, in CPU seconds, on runs of growing size.

python benchmarks/timeline.py
"""

import io
import time

import numpy as np

import ptolab

TILE = "!pto.tile_buf<vec, 8x64xf32>"
VIEW = "!pto.tensor_view<?x?xf32>"
PART = "!pto.partition_tensor_view<8x64xf32>"
KERNEL = f"""
func.func @k(%x: !pto.ptr<f32>, %trips: index) attributes {{pto.kernel_kind = #pto.kernel_kind<vector>}} {{
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  %c64 = arith.constant 64 : index
  %all = pto.make_tensor_view %x, shape = [%c8, %c64], strides = [%c64, %c1] : {VIEW}
  %part = pto.partition_view %all, offsets = [%c0, %c0], sizes = [%c8, %c64] : {VIEW} -> {PART}
  %a = pto.alloc_tile : {TILE}
  %b = pto.alloc_tile : {TILE}
  scf.for %i = %c0 to %trips step %c1 {{
    pto.tload ins(%part : {PART}) outs(%a : {TILE})
    pto.tadd ins(%a, %a : {TILE}, {TILE}) outs(%b : {TILE})
    pto.tstore ins(%b : {TILE}) outs(%part : {PART})
  }}
  return
}}
"""
OPTIONS = {"insert_sync": True, "check": False, "record": True}


def timed(call):
    start = time.process_time()
    result = call()
    return result, time.process_time() - start


def measure(name, run):
    report, running = timed(run)
    timeline, estimating = timed(report.timeline)
    _, profiling = timed(report.profile)
    trace = io.BytesIO()
    _, tracing = timed(lambda: report.write_trace(trace))
    page, paging = timed(report.to_html)
    ops = sum(use.ops for use in timeline.profile.pipes)
    seconds = "".join(f"{value:10.2f}" for value in (running, estimating, profiling, tracing, paging))
    print(f"{name:24}{ops:10,}{seconds}{trace.tell() / 1e6:10.1f}{len(page) / 1e6:10.2f}")


def main():
    program, x = ptolab.load(KERNEL), np.zeros((8, 64), np.float32)

    def many_tasks(graph, x):
        for _ in range(10_000):
            graph.submit("k", ptolab.NoDep(x), 4)

    columns = "ops", "run", "estimate", "profile", "trace", "page", "trace MB", "page MB"
    print(" " * 24 + "".join(f"{column:>10}" for column in columns))
    measure("one tile", lambda: program.run(x, 1, **OPTIONS))
    measure("10,000 trips", lambda: program.run(x, 10_000, **OPTIONS))
    measure("100,000 trips", lambda: program.run(x, 100_000, **OPTIONS))
    measure("3,000 blocks of 40", lambda: program.run(x, 40, blocks=3000, **OPTIONS))
    measure("10,000 tasks", lambda: ptolab.Orchestration(many_tasks, program).run(x, **OPTIONS))


if __name__ == "__main__":
    main()
