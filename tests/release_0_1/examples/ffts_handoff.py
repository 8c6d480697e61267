"""out = relu(a @ b) on one A3 cluster. The cube core hands the product to its two vector lanes with an FFTS event."""

import numpy as np

from ptolab import pto
from ptolab.pto import Pipe

READY = 0


@pto.jit(target="a3")
def matmul_relu(a, b, product, out, ffts):
    pto.set_ffts(ffts)
    with pto.section("cube"):
        product[:] = pto.load(a, memory_space="mat") @ pto.load(b, memory_space="mat")
        pto.sync_set(READY, pipe=Pipe.FIX, ffts_mode=2)  # once the store has landed; mode 2 reaches both lanes
    with pto.section("vector"):
        half = out.shape[0] // 2
        first = pto.get_subblock_idx() * half
        pto.sync_wait(READY, pipe=Pipe.MTE2)
        out[first : first + half] = pto.tile.relu(pto.load(product[first : first + half]))


if __name__ == "__main__":
    a, b = np.random.default_rng(0).standard_normal((2, 64, 64)).astype(np.float16)
    product, ffts = np.zeros((64, 64), np.float32), np.zeros(32, np.int64)
    want = np.maximum(a.astype(np.float32) @ b.astype(np.float32), 0)
    print(matmul_relu.test(a, b, product, pto.expect(want, atol=1e-4), ffts))
