"""What each feature costs on a small and a large input, from Python and by command.

    python benchmarks/features.py [WORD ...]

Words pick the rows whose names hold them. Times are CPU seconds, and the best of a few tries. From Python they include
loading the input, and no import; a command's are those of its whole process. The rows for `audit` and for micro-ops
need ptoas, and those for `exec` and `pytest` need its ptodsl. C++ is compiled once, and then found in the cache.
"""

import io
import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np
from micro import lowered, softmax

import ptolab

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"
TILE = "!pto.tile_buf<vec, 8x64xf32>"
VIEW = "!pto.tensor_view<?x?xf32>"
PART = "!pto.partition_tensor_view<8x64xf32>"

ORCHESTRATION = """\
#include "pto_orchestration_api.h"
extern "C" void aicpu_orchestration_entry(const ChipTaskArgs& args) {{
  const ChipTensor& x = args.tensor(0).ref();
  const ChipTensor& y = args.tensor(1).ref();
  for (int64_t round = 0; round < {rounds}; round += 1) {{
{tasks}
  }}
}}
"""
TASK = """\
    CoreTaskArgs t{0}; t{0}.add_input(x); t{0}.add_inout(y); t{0}.add_scalar(x.shapes[0]);
    rt_submit_aiv_task({0}, t{0});"""

CPP = """\
#include <pto/pto-inst.hpp>
using namespace pto;
using View = GlobalTensor<float, Shape<1, 1, 1, 8, 64>, Stride<512, 512, 512, 64, 1>>;
__global__ AICORE void k(__gm__ float* x, __gm__ float* y) {
  Tile<TileType::Vec, float, 8, 64> a, b;
  TASSIGN(a, 0);
  TASSIGN(b, 2048);
"""
CPP_STAGE = """\
  View x{0}(x + 512 * {0}), y{0}(y + 512 * {0});
  TLOAD(a, x{0});
  TEXP(b, a);
  TSTORE(y{0}, b);
"""

PTODSL = """\
import numpy as np
from ptodsl import pto
from ptolab.scripts.torch_npu import put_on_device

class DeviceArray:
    def __init__(self):
        self.array = np.ones(512, np.float32)
        self.data_ptr, self.nbytes = lambda: self.array.ctypes.data, lambda: self.array.nbytes
        put_on_device(self)

@pto.jit(target="a3")
def scale(x: pto.ptr(pto.f32, "gm"), out: pto.ptr(pto.f32, "gm"), by: pto.f32):
    tile = pto.alloc_tile(shape=[8, 64], dtype=pto.f32)
    views = [pto.make_tensor_view(pointer, shape=[8, 64], strides=[64, 1]) for pointer in (x, out)]
    source, result = (pto.partition_view(view, offsets=[0, 0], sizes=[8, 64]) for view in views)
    pto.tile.load(source, tile)
    pto.tile.muls(tile, by, tile)
    pto.tile.store(tile, result)

compiled = scale.compile()

def launch(by):
    x, out = DeviceArray(), DeviceArray()
    compiled[1, None](x.data_ptr(), out.data_ptr(), by)
    assert (out.array == by).all()
"""


class Row(NamedTuple):
    name: str
    call: Callable[[], object] | None
    command: list[object]  # after `python -m`


def stages(name, count, factor=0.5):
    """A kernel with no sync, over any number of rows. Each stage has a branch that only many rows take."""
    body = ""
    for n in range(count):
        body += f"""
    pto.tload ins(%from : {PART}) outs(%a{n % 4} : {TILE})
    pto.tmuls ins(%a{n % 4}, %factor : {TILE}, f32) outs(%b{n % 4} : {TILE})
    %limit{n} = arith.constant {256 + 8 * n} : index
    %late{n} = arith.cmpi sge, %row, %limit{n} : index
    scf.if %late{n} {{
      pto.tabs ins(%b{n % 4} : {TILE}) outs(%b{n % 4} : {TILE})
    }}
    pto.tstore ins(%b{n % 4} : {TILE}) outs(%to : {PART})"""
    constants = "".join(f"\n  %c{n} = arith.constant {n} : index" for n in (0, 1, 7, 8, 64))
    tiles = "".join(f"\n  %{tile}{n} = pto.alloc_tile : {TILE}" for tile in "ab" for n in range(4))
    return f"""func.func @{name}(%x: !pto.ptr<f32>, %y: !pto.ptr<f32>, %rows: index)
    attributes {{pto.kernel_kind = #pto.kernel_kind<vector>}} {{{constants}{tiles}
  %factor = arith.constant {factor} : f32
  %X = pto.make_tensor_view %x, shape = [%rows, %c64], strides = [%c64, %c1] : {VIEW}
  %Y = pto.make_tensor_view %y, shape = [%rows, %c64], strides = [%c64, %c1] : {VIEW}
  %end = arith.subi %rows, %c7 : index
  scf.for %row = %c0 to %end step %c8 {{
    %from = pto.partition_view %X, offsets = [%row, %c0], sizes = [%c8, %c64] : {VIEW} -> {PART}
    %to = pto.partition_view %Y, offsets = [%row, %c0], sizes = [%c8, %c64] : {VIEW} -> {PART}{body}
  }}
  return
}}
"""


def write(name, text):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def folder(name, kernels, rounds, factor=0.5):
    """A build folder as PyPTO writes it, with a dynamic number of rows. `factor` is that of its last kernel."""
    for n in range(kernels):
        write(f"{name}/ptoas/k{n}.pto", stages(f"k{n}", 2 + n % 5, factor if n == kernels - 1 else 0.5))
    tasks = "\n".join(map(TASK.format, range(kernels)))
    write(f"{name}/orchestration/main.cpp", ORCHESTRATION.format(rounds=rounds, tasks=tasks))
    entries = [{"func_id": n, "name": f"k{n}", "source": f"k{n}.cpp"} for n in range(kernels)]
    main = {"source": "main.cpp", "function_name": "aicpu_orchestration_entry"}
    write(f"{name}/kernel_config.py", f"ORCHESTRATION = {main}\nKERNELS = {entries}\n")
    tensors = [{"name": n, "direction": "InOut", "shape": [-1, 64], "dtype": "fp32"} for n in "xy"]
    write(f"{name}/compiled_meta.json", json.dumps({"params": tensors, "backend_type": "Ascend910B"}))
    return Path(name)


def checking():
    for example in ("matmul_relu.pto", "flash_attention.py"):
        path = EXAMPLES / example
        call = (lambda path=path: ptolab.load(path).check()) if path.suffix == ".pto" else None
        yield Row(f"check, {example}", call, ["ptolab", "check", path])
    for count in (2, 50):
        path = write(f"synced{count}.pto", ptolab.load(stages("k", count)).compile(insert_sync=True, emit="ir"))
        name = f"check, a kernel of {4 * count} tile ops"
        yield Row(name, lambda path=path: ptolab.load(path).check(), ["ptolab", "check", path])
    for kernels in (2, 60):
        path = folder(f"checked{kernels}", kernels, rounds=5)
        name = f"check, a folder of {kernels} kernels"
        yield Row(name, lambda path=path: ptolab.load(path).check(), ["ptolab", "check", path])


def fixing():
    for count in (2, 50):
        path = write(f"unsynced{count}.pto", stages("k", count))
        yield Row(f"fix, {4 * count} tile ops", lambda path=path: ptolab.fix(path), ["ptolab", "fix", path])
    for count in (2, 30) if find_spec("ziglang") else ():
        path = write(f"unsynced{count}.cpp", CPP + "".join(map(CPP_STAGE.format, range(count))) + "}\n")
        yield Row(f"fix, {3 * count} tile ops in C++", lambda path=path: ptolab.fix(path), ["ptolab", "fix", path])


def micro_ops():
    for rows, cols in ((16, 128), (4096, 512)) if shutil.which("ptoas") else ():
        x = np.random.default_rng(0).standard_normal((rows, cols), np.float32)
        out, inputs = np.zeros_like(x), f"softmax{rows}.npz"
        tiles = write(f"tiles{rows}.pto", softmax.compile(x, out, emit="ir"))
        micro = write(f"micro{rows}.pto", lowered(tiles.read_text()))
        np.savez(inputs, arg0=x, arg1=out)
        for form, path in (("tile ops", tiles), ("micro-ops", micro)):
            yield Row(
                f"run, softmax {rows}x{cols} in {form}",
                lambda path=path, x=x, out=out: ptolab.load(path).run(x, out),
                ["ptolab", "run", path, "--inputs", inputs],
            )
        yield Row(
            f"audit, softmax {rows}x{cols}",
            lambda tiles=tiles, micro=micro, x=x, out=out: ptolab.audit(tiles, x, out, lowered=micro),
            ["ptolab", "audit", tiles, "--lowered", micro, "--inputs", inputs],
        )


def scripts():
    for count in (1, 1000) if find_spec("ptodsl") else ():
        script = write(f"script{count}.py", f"{PTODSL}\nfor by in range({count}):\n    launch(by)\n")
        yield Row(f"exec, {count} launches", None, ["ptolab", "exec", script])
        test = f"import pytest\n@pytest.mark.parametrize('by', range({count}))\ndef test_scale(by):\n    launch(by)\n"
        tests = write(f"test_{count}.py", f"{PTODSL}\n{test}")
        yield Row(f"pytest --ptolab, {count} tests", None, ["pytest", "-p", "ptolab.pytest_plugin", "--ptolab", tests])


def views():
    """Each row includes a checked run, which the first gives alone."""
    shown = {
        "run": (None, []),
        "--profile": (ptolab.Report.profile, ["--profile"]),
        "--trace": (lambda report: report.write_trace(io.BytesIO()), ["--trace", "trace.json"]),
        "--report": (ptolab.Report.to_html, ["--report", "page.html"]),
    }
    x = np.ones((128, 64), np.float32)
    np.savez("rows.npz", x=x, y=x)
    for kernels, rounds in ((2, 1), (20, 100)):
        path, size = folder(f"viewed{kernels}", kernels, rounds), f"{kernels * rounds} tasks"
        for name, (view, options) in shown.items():

            def call(path=path, view=view):
                report = ptolab.load(path).run(x, x.copy(), record=bool(view))
                return view and view(report)

            yield Row(f"{name}, {size}", call, ["ptolab", "run", path, "--inputs", "rows.npz", *options])
        other = folder(f"other{kernels}", kernels, rounds, factor=0.25)
        yield Row(f"diff, {size}", None, ["ptolab", "diff", other, path, "--inputs", "rows.npz"])


def best(seconds, patience=1.5):
    """Of up to five tries; a slow job gets one."""
    times = [seconds()]
    while len(times) < 5 and sum(times) < patience:
        times.append(seconds())
    return min(times)


def call_seconds(call):
    start = time.process_time()
    call()
    return time.process_time() - start


def command_seconds(words):
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    done = subprocess.run([sys.executable, "-m", *map(str, words)], capture_output=True, text=True, check=False)
    if done.returncode == 2:
        sys.exit(f"{words} was refused:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def main(words):
    print(f"{'CPU seconds':44}{'Python':>8}{'command':>9}")
    for rows in (checking, fixing, micro_ops, scripts, views):
        for row in rows():
            if not words or any(word in row.name for word in words):
                inside = f"{best(lambda row=row: call_seconds(row.call)):8.3f}" if row.call else " " * 8
                print(f"{row.name:44}{inside}{best(lambda row=row: command_seconds(row.command)):9.2f}", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        main(sys.argv[1:])
