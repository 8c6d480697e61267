"""out = relu(a @ b) on one A5 cluster. The cube core writes half of the product straight into each lane's UB."""

import numpy as np

from ptolab import pto
from ptolab.pto import Pipe

READY = 0
LANE_1 = 16  # the cube core reaches the second lane by adding this to an id


@pto.jit(target="a5")
def matmul_relu(a, b, out):
    rows, cols = out.shape[0] // 2, out.shape[1]
    half = pto.alloc_tile([rows, cols], pto.f32)
    with pto.section("cube"):
        product = pto.load(a, memory_space="mat") @ pto.load(b, memory_space="mat")
        pto.tile.mov(product, half, mode="split_m")
        pto.set_intra_block(Pipe.FIX, READY)
        pto.set_intra_block(Pipe.FIX, READY + LANE_1)
    with pto.section("vector"):
        first = pto.get_subblock_idx() * rows
        pto.wait_intra_block(Pipe.V, READY)
        out[first : first + rows] = pto.tile.relu(half)


if __name__ == "__main__":
    a, b = np.random.default_rng(0).standard_normal((2, 64, 64)).astype(np.float16)
    want = np.maximum(a.astype(np.float32) @ b.astype(np.float32), 0)
    print(matmul_relu.test(a, b, pto.expect(want, atol=1e-4)))
