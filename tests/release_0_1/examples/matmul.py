"""out = a @ b, synchronized by hand and double-buffered: while one slice of K is multiplied, the next is loaded."""

import numpy as np

from ptolab import pto
from ptolab.pto import Pipe

STEP = 64  # of K


def hand_over(src, dst, slot):
    pto.set_flag(src, dst, event_id=slot)
    pto.wait_flag(src, dst, event_id=slot)


@pto.jit(target="a3", insert_sync=False)
def matmul(a, b, out):
    (m, k), n = a.shape, b.shape[1]
    a_l1 = pto.alloc_tiles(2, [m, STEP], pto.f16, "mat")
    b_l1 = pto.alloc_tiles(2, [STEP, n], pto.f16, "mat")
    lhs = pto.alloc_tiles(2, [m, STEP], pto.f16, "left")
    rhs = pto.alloc_tiles(2, [STEP, n], pto.f16, "right")
    total = pto.alloc_tile([m, n], pto.f32, "acc")

    for slot in range(2):  # every slot starts out free
        pto.set_flag(Pipe.MTE1, Pipe.MTE2, event_id=slot)
        pto.set_flag(Pipe.M, Pipe.MTE1, event_id=slot)

    for i in pto.range(k // STEP):
        slot = i % 2
        pto.wait_flag(Pipe.MTE1, Pipe.MTE2, event_id=slot)
        pto.tile.load(a[:, i * STEP : (i + 1) * STEP], a_l1[slot])
        pto.tile.load(b[i * STEP : (i + 1) * STEP], b_l1[slot])
        hand_over(Pipe.MTE2, Pipe.MTE1, slot)

        pto.wait_flag(Pipe.M, Pipe.MTE1, event_id=slot)
        pto.tile.mov(a_l1[slot], lhs[slot])
        pto.tile.mov(b_l1[slot], rhs[slot])
        pto.set_flag(Pipe.MTE1, Pipe.MTE2, event_id=slot)
        hand_over(Pipe.MTE1, Pipe.M, slot)

        with pto.if_(i == 0):
            pto.tile.matmul(lhs[slot], rhs[slot], total)
        with pto.else_():
            pto.tile.matmul_acc(total, lhs[slot], rhs[slot], total)
        pto.set_flag(Pipe.M, Pipe.MTE1, event_id=slot)

    for slot in range(2):  # a flag left raised would mislead the next kernel
        pto.wait_flag(Pipe.MTE1, Pipe.MTE2, event_id=slot)
        pto.wait_flag(Pipe.M, Pipe.MTE1, event_id=slot)
    hand_over(Pipe.M, Pipe.FIX, 0)
    out[:] = total


if __name__ == "__main__":
    random = np.random.default_rng(0)
    a, b = random.standard_normal((128, 512)).astype(np.float16), random.standard_normal((512, 128)).astype(np.float16)
    print(matmul.test(a, b, pto.expect(a.astype(np.float32) @ b.astype(np.float32), atol=1e-3)))
