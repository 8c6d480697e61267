"""Kernels of a model's size, with every check on, beside the plain NumPy expression for the same result."""

import runpy
from pathlib import Path

import ml_dtypes
import numpy as np
from machine import race

from ptolab import pto

EXAMPLES = Path(__file__).parent.parent / "examples"
ROWS, COLS, STEP = 16, 128, 256
RANDOM = np.random.default_rng(0)


@pto.jit(target="a3")
def projection(x, weights, out):
    """out = x @ weights.T. Each block takes some columns, for each group of rows."""
    col = pto.get_block_idx() * COLS

    def factors(row, k):
        lhs, rhs = x[row : row + ROWS, k : k + STEP], weights[col : col + COLS, k : k + STEP].T
        tiles = pto.alloc_tile(lhs.shape, x.dtype, "left"), pto.alloc_tile(rhs.shape, x.dtype, "right")
        for view, tile in zip((lhs, rhs), tiles, strict=True):
            pto.tile.mov(pto.load(view, memory_space="mat"), tile)
        return tiles

    for row in pto.range(0, x.shape[0], ROWS):
        total = pto.alloc_tile([ROWS, COLS], out.dtype, "acc")
        pto.tile.matmul(*factors(row, 0), total)
        for k in pto.range(STEP, x.shape[1], STEP):
            pto.tile.matmul_acc(total, *factors(row, k), total)
        out[row : row + ROWS, col : col + COLS] = total


def compare(title, kernel, arguments, out, reference, blocks, atol):
    (first,) = race(lambda: kernel(*arguments, blocks=blocks), rounds=1)
    bare, ours = race(reference, lambda: kernel(*arguments, blocks=blocks), rounds=5)
    np.testing.assert_allclose(out, reference(), rtol=1e-3, atol=atol)
    print(f"{title:40}{first:8.3f}{ours:8.3f}{bare:8.3f}{ours / bare:7.1f}x")


def project(dtype, result):
    x, weights = ((RANDOM.random((rows, 4096), np.float32) * 16 - 8).astype(dtype) for rows in (128, 8192))
    out = np.zeros((128, 8192), result)

    def reference():
        return x.astype(np.float32) @ weights.astype(np.float32).T

    title = f"{x.dtype} projection, 128x4096x8192"
    compare(title, projection, (x, weights, out), out, reference, 8192 // COLS, 0.05)


def attend(blocks=32, length=4096, depth=64):
    q, k, v = (RANDOM.standard_normal((rows, depth)).astype(np.float16) for rows in (blocks * 64, length, length))
    scores, weights = np.zeros((blocks, 64, 128), np.float32), np.zeros((blocks, 64, 128), np.float16)
    mixes, out = np.zeros((blocks, 64, depth), np.float32), np.zeros(q.shape, np.float32)

    def reference():
        s = q.astype(np.float32) @ k.astype(np.float32).T * np.float32(depth**-0.5)
        p = np.exp(s - s.max(axis=1, keepdims=True))
        return p @ v.astype(np.float32) / p.sum(axis=1, keepdims=True)

    kernel = runpy.run_path(EXAMPLES / "flash_attention.py")["attention"]
    arguments = q, k, v, out, scores, weights, mixes, np.zeros(32, np.int64)
    compare(f"flash attention, {len(q)}x{length}x{depth}", kernel, arguments, out, reference, blocks, 1e-3)


def normalize():
    x, out = RANDOM.standard_normal((2, 16384, 512), np.float32)

    def reference():
        p = np.exp(x - x.max(axis=1, keepdims=True))
        return p / p.sum(axis=1, keepdims=True)

    kernel = runpy.run_path(EXAMPLES / "softmax.py")["softmax"]
    compare("softmax, 16384x512", kernel, (x, out), out, reference, 48, 1e-6)


if __name__ == "__main__":
    print(f"{'wall seconds':40}{'first':>8}{'again':>8}{'NumPy':>8}{'ratio':>8}")
    project(np.int8, np.int32)
    project(ml_dtypes.bfloat16, np.float32)
    attend()
    normalize()
