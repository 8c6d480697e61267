"""The machine against bare NumPy, the parser, and the start-up of `ptolab run`."""

import subprocess
import sys
import time
from pathlib import Path

import ml_dtypes
import numpy as np

import ptolab

EXAMPLE = Path(__file__).parent.parent / "examples/matmul_relu.pto"

LOOP = """
!t = !pto.tile_buf<vec, 8x128xf32>
!v = !pto.tensor_view<?x?xf32>
!p = !pto.partition_tensor_view<8x128xf32>
func.func @k(%x: !pto.ptr<f32>, %y: !pto.ptr<f32>, %rows: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  %c128 = arith.constant 128 : index
  %half = arith.constant 0.5 : f32
  %X = pto.make_tensor_view %x, shape = [%rows, %c128], strides = [%c128, %c1] : !v
  %Y = pto.make_tensor_view %y, shape = [%rows, %c128], strides = [%c128, %c1] : !v
  %a = pto.alloc_tile : !t
  %b = pto.alloc_tile : !t
  %c = pto.alloc_tile : !t
  scf.for %i = %c0 to %rows step %c8 {
    %in = pto.partition_view %X, offsets = [%i, %c0], sizes = [%c8, %c128] : !v
    %out = pto.partition_view %Y, offsets = [%i, %c0], sizes = [%c8, %c128] : !v
    pto.tload ins(%in : !p) outs(%a : !t)
    pto.tmul ins(%a, %a : !t, !t) outs(%b : !t)
    pto.tadd ins(%a, %b : !t, !t) outs(%c : !t)
    pto.tmuls ins(%c, %half : !t, f32) outs(%b : !t)
    pto.tstore ins(%b : !t) outs(%out : !p)
  }
  return
}
"""

MATMUL = """
!a1 = !pto.tile_buf<mat, 16x256xbf16, blayout=col_major, slayout=row_major>
!b1 = !pto.tile_buf<mat, 256x128xbf16, blayout=col_major, slayout=row_major>
!a0 = !pto.tile_buf<left, 16x256xbf16, slayout=row_major>
!b0 = !pto.tile_buf<right, 256x128xbf16, slayout=col_major>
!acc = !pto.tile_buf<acc, 16x128xf32, blayout=col_major, slayout=row_major, fractal=1024>
!v = !pto.tensor_view<?x?xbf16>
func.func @k(%a: !pto.ptr<bf16>, %b: !pto.ptr<bf16>, %c: !pto.ptr<f32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c16 = arith.constant 16 : index
  %c128 = arith.constant 128 : index
  %c256 = arith.constant 256 : index
  %n = arith.constant 4096 : index
  %A = pto.make_tensor_view %a, shape = [%c16, %n], strides = [%n, %c1] : !v
  %B = pto.make_tensor_view %b, shape = [%n, %n], strides = [%n, %c1] : !v
  %C = pto.make_tensor_view %c, shape = [%c16, %n], strides = [%n, %c1] : !pto.tensor_view<?x?xf32>
  %a1 = pto.alloc_tile : !a1
  %b1 = pto.alloc_tile : !b1
  %a0 = pto.alloc_tile : !a0
  %b0 = pto.alloc_tile : !b0
  %acc = pto.alloc_tile : !acc
  scf.for %j = %c0 to %n step %c128 {
    scf.for %k = %c0 to %n step %c256 {
      %pa = pto.partition_view %A, offsets = [%c0, %k], sizes = [%c16, %c256] : !v
      %pb = pto.partition_view %B, offsets = [%k, %j], sizes = [%c256, %c128] : !v
      pto.tload ins(%pa : !pto.partition_tensor_view<16x256xbf16>) outs(%a1 : !a1)
      pto.tload ins(%pb : !pto.partition_tensor_view<256x128xbf16>) outs(%b1 : !b1)
      pto.tmov ins(%a1 : !a1) outs(%a0 : !a0)
      pto.tmov ins(%b1 : !b1) outs(%b0 : !b0)
      %first = arith.cmpi eq, %k, %c0 : index
      scf.if %first {
        pto.tmatmul ins(%a0, %b0 : !a0, !b0) outs(%acc : !acc)
      } else {
        pto.tmatmul.acc ins(%acc, %a0, %b0 : !acc, !a0, !b0) outs(%acc : !acc)
      }
    }
    %pc = pto.partition_view %C, offsets = [%c0, %j], sizes = [%c16, %c128] : !pto.tensor_view<?x?xf32>
    pto.tstore ins(%acc : !acc) outs(%pc : !pto.partition_tensor_view<16x128xf32>)
  }
  return
}
"""


def race(*jobs, rounds=9):
    """The best time of each job. They take turns, so that a busy machine slows them alike."""
    best = [float("inf")] * len(jobs)
    for _ in range(rounds):
        for index, job in enumerate(jobs):
            start = time.perf_counter()
            job()
            best[index] = min(best[index], time.perf_counter() - start)
    return best


def against_numpy(title, text, arguments, reference):
    program = ptolab.load(text)
    bare, unchecked, checked = race(
        reference,
        lambda: program.run(*arguments, insert_sync=True, check=False),
        lambda: program.run(*arguments, insert_sync=True),
    )
    print(f"{title}: NumPy {bare * 1e3:.1f} ms, ptolab {unchecked / bare:.2f}x, with checks {checked / bare:.2f}x")


def tile_loop():
    x = np.random.default_rng(0).random((8 * 4000, 128), np.float32)
    y, wanted = np.zeros_like(x), np.zeros_like(x)
    (a, b, c), half = np.zeros((3, 8, 128), np.float32), np.array(0.5, np.float32)

    def bare():
        for row in range(0, len(x), 8):
            a[...] = x[row : row + 8]
            np.multiply(a, a, b)
            np.add(a, b, c)
            np.multiply(c, half, b)
            wanted[row : row + 8] = b

    against_numpy("20,000 ops on 8x128 f32 tiles", LOOP, (x, y, len(x)), bare)
    assert (y == wanted).all()


def tiled_matmul():
    random = np.random.default_rng(0)
    a, b = (random.random(shape, np.float32).astype(ml_dtypes.bfloat16) for shape in ((16, 4096), (4096, 4096)))
    c = np.zeros((16, 4096), np.float32)

    def bare():
        return a.astype(np.float32) @ b.astype(np.float32)

    against_numpy("16x4096x4096 bf16 matmul", MATMUL, (a, b, c), bare)
    np.testing.assert_allclose(c, bare(), rtol=1e-4)


def parsing():
    printed = str(ptolab.load(EXAMPLE)).split("\n")
    function = "\n".join(printed[1:-2])
    text = "\n".join([printed[0], *(function.replace("@matmul_relu", f"@k{n}") for n in range(200)), "}"])
    (seconds,) = race(lambda: ptolab.load(text))
    print(f"parsing: {text.count(chr(10)) / seconds:,.0f} lines/s")


def start_up():
    commands = [sys.executable, "-c", "import numpy"], [Path(sys.executable).with_name("ptolab"), "run", EXAMPLE]
    jobs = (lambda command=command: subprocess.run(command, check=True, capture_output=True) for command in commands)
    bare, ours = race(*jobs, rounds=15)
    print(f"ptolab run on the first example: {ours * 1e3:.0f} ms, {ours / bare:.2f}x `python -c 'import numpy'`")


if __name__ == "__main__":
    tile_loop()
    tiled_matmul()
    parsing()
    start_up()
