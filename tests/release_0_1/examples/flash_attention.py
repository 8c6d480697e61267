"""out = softmax(q @ k.T / sqrt(d)) @ v, one slice of the keys at a time.

Each block takes 64 queries. Its cube core does both matmuls, and each vector lane keeps the running softmax of 32 rows.
They pass data through the block's part of three workspaces, and take turns by FFTS events.
"""

import numpy as np

from ptolab import pto
from ptolab.pto import Pipe

QUERIES, KEYS, HALF = 64, 128, 32
SCORED, WEIGHTED, MIXED = range(3)  # events


@pto.jit(target="a3")
def attention(q, k, v, out, scores, weights, mixes, ffts):
    length, depth = k.shape
    block = pto.get_block_idx()
    pto.set_ffts(ffts)

    with pto.section("cube"):
        queries = pto.load(q[block * QUERIES : (block + 1) * QUERIES], memory_space="mat")
        for j in pto.range(0, length, KEYS):
            scores[block] = queries @ pto.load(k[j : j + KEYS].T, memory_space="mat")
            pto.sync_set(SCORED, pipe=Pipe.FIX)
            pto.sync_wait(WEIGHTED, pipe=Pipe.MTE2)
            mixes[block] = pto.load(weights[block], memory_space="mat") @ pto.load(v[j : j + KEYS], memory_space="mat")
            pto.sync_set(MIXED, pipe=Pipe.FIX)

    with pto.section("vector"):
        first = pto.get_subblock_idx() * HALF
        mine = slice(first, first + HALF)
        # One number for each row. Elementwise ops want these as a row, and broadcasts want them as a column.
        peak = pto.alloc_tile([1, HALF], pto.f32).fill(-np.inf)
        total = pto.alloc_tile([1, HALF], pto.f32).fill(0)
        result = pto.alloc_tile([HALF, depth], pto.f32).fill(0)
        for _ in pto.range(0, length, KEYS):
            pto.sync_wait(SCORED, pipe=Pipe.MTE2)
            s = pto.load(scores[block, mine]) * depth**-0.5
            new_peak = pto.tile.max(peak, pto.tile.rowmax(s).reshape([1, HALF]))
            p = pto.tile.exp(s - new_peak.reshape([HALF, 1]))
            weights[block, mine] = p.astype(pto.f16)
            pto.sync_set(WEIGHTED, pipe=Pipe.MTE3)

            decay = pto.tile.exp(peak - new_peak)
            peak[:] = new_peak
            total *= decay
            total += pto.tile.rowsum(p).reshape([1, HALF])
            result *= decay.reshape([HALF, 1])
            pto.sync_wait(MIXED, pipe=Pipe.MTE2)
            result += pto.load(mixes[block, mine])
        row = block * QUERIES + first
        out[row : row + HALF] = result / total.reshape([HALF, 1])


if __name__ == "__main__":
    blocks, length, depth = 4, 512, 64
    random = np.random.default_rng(0)
    q, k, v = (random.standard_normal((rows, depth)).astype(np.float16) for rows in (blocks * QUERIES, length, length))
    scores, weights = np.zeros((blocks, QUERIES, KEYS), np.float32), np.zeros((blocks, QUERIES, KEYS), np.float16)
    mixes, ffts = np.zeros((blocks, QUERIES, depth), np.float32), np.zeros(32, np.int64)

    p = np.exp(q.astype(float) @ k.astype(float).T / np.sqrt(depth))
    want = p / p.sum(axis=1, keepdims=True) @ v.astype(float)
    print(attention.test(q, k, v, pto.expect(want, atol=1e-3), scores, weights, mixes, ffts, blocks=blocks))
