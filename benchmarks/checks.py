"""What the hazard analysis costs, against a run without it.

    python benchmarks/checks.py

Times are CPU seconds, the best of a few. Each checked run starts with nothing remembered from earlier ones.
"""

import time
import tracemalloc

import numpy as np

import ptolab

ROWS, COLS = 8, 128
TILE = f"!pto.tile_buf<vec, {ROWS}x{COLS}xf32>"
PART = f"!pto.partition_tensor_view<{ROWS}x{COLS}xf32>"
OPS_PER_TRIP = 8
SPAN = 64  # tiles of each array that a block goes round, so that a long run needs no long arrays


def flag(action, source, dest, half):
    return f"pto.{action}_flag[<PIPE_{source}>, <PIPE_{dest}>, <EVENT_ID{half}>]"


def half_trip(half):
    def view(name):
        offsets = f"offsets = [%row{half}, %c0], sizes = [%c{ROWS}, %c{COLS}]"
        return f"%{name}{half} = pto.partition_view %{name}, {offsets} : !pto.tensor_view<?x?xf32> -> {PART}"

    return f"""
    %n{half} = arith.addi %tile, %c{half} : index
    %row{half} = arith.muli %n{half}, %c{ROWS} : index
    {view("X")}
    {view("Y")}
    {flag("wait", "V", "MTE2", half)}
    pto.tload ins(%X{half} : {PART}) outs(%in{half} : {TILE})
    {flag("set", "MTE2", "V", half)}
    {flag("wait", "MTE2", "V", half)}
    {flag("wait", "MTE3", "V", half)}
    pto.tmul ins(%in{half}, %in{half} : {TILE}, {TILE}) outs(%out{half} : {TILE})
    pto.barrier <PIPE_V>
    pto.tadd ins(%out{half}, %in{half} : {TILE}, {TILE}) outs(%out{half} : {TILE})
    {flag("set", "V", "MTE2", half)}
    {flag("set", "V", "MTE3", half)}
    {flag("wait", "V", "MTE3", half)}
    pto.tstore ins(%out{half} : {TILE}) outs(%Y{half} : {PART})
    {flag("set", "MTE3", "V", half)}"""


def kernel():
    """y = x * x + x, double-buffered. Each block goes round `span` tiles of its own."""
    constants = "\n".join(f"%c{n} = arith.constant {n} : index" for n in (0, 1, 2, ROWS, COLS, 1 << 30))
    tiles = "\n".join(
        f"%at{n} = arith.constant {n * ROWS * COLS * 4} : i64\n%{name} = pto.alloc_tile addr = %at{n} : {TILE}"
        for n, name in enumerate(("in0", "in1", "out0", "out1"))
    )
    ends = {
        action: "\n".join(flag(action, *pipes, half) for pipes in (("V", "MTE2"), ("MTE3", "V")) for half in (0, 1))
        for action in ("set", "wait")
    }
    shape = f"shape = [%c{1 << 30}, %c{COLS}], strides = [%c{COLS}, %c1] : !pto.tensor_view<?x?xf32>"
    return f"""
func.func @square(%x: !pto.ptr<f32>, %y: !pto.ptr<f32>, %trips: index, %span: index)
    attributes {{pto.kernel_kind = #pto.kernel_kind<vector>}} {{
  {constants}
  {tiles}
  %X = pto.make_tensor_view %x, {shape}
  %Y = pto.make_tensor_view %y, {shape}
  %number = pto.get_block_idx
  %block = arith.index_cast %number : i64 to index
  %first = arith.muli %block, %span : index
  {ends["set"]}
  scf.for %i = %c0 to %trips step %c1 {{
    %count = arith.muli %i, %c2 : index
    %lap = arith.remui %count, %span : index
    %tile = arith.addi %first, %lap : index
    {half_trip(0)}
    {half_trip(1)}
  }}
  {ends["wait"]}
  pto.barrier <PIPE_ALL>
  return
}}"""


def prepare(trips, blocks, span):
    program = ptolab.load(kernel(), arch="a3")
    x = np.ones(blocks * span * ROWS * COLS, np.float32)
    y = np.ones_like(x)

    def run(check):
        program.memo.clear()
        report = program.run(x, y, trips, span, blocks=blocks, check=check)
        assert report.verdict == "clean", report

    return run


def seconds(run):
    best = {False: float("inf"), True: float("inf")}
    for check in (False, True) * 4:
        start = time.process_time()
        run(check)
        best[check] = min(best[check], time.process_time() - start)
    return best[False], best[True]


def megabytes(run, check):
    tracemalloc.start()
    run(check)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def main():
    cases = {
        "one block, each tile once": [(1_250, 1, 2_500), (12_500, 1, 25_000)],
        "one block, rewriting its tiles": [(12_500, 1, SPAN), (125_000, 1, SPAN)],
        "48 blocks, then 480": [(32, 48, SPAN), (32, 480, SPAN)],
    }
    print(f"{'':32}{'tile ops':>10}{'unchecked':>11}{'checked':>9}{'ratio':>7}{'growth':>8}")
    for name, sizes in cases.items():
        before = None
        for trips, blocks, span in sizes:
            plain, checked = seconds(prepare(trips, blocks, span))
            growth = f"{checked / before:7.1f}x" if before else ""
            print(
                f"{name:32}{trips * blocks * OPS_PER_TRIP:10}{plain:11.3f}{checked:9.3f}{checked / plain:6.2f}x{growth}"
            )
            name, before = "", checked
    run = prepare(125_000, 1, SPAN)
    plain, checked = megabytes(run, False), megabytes(run, True)
    print(f"peak memory at a million tile ops: {plain:.0f} MB unchecked, {checked:.0f} MB checked")


if __name__ == "__main__":
    main()
