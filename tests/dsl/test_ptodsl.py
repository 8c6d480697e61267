"""Against the real PTODSL: each kernel here is traced by both, unchanged, and both results are run."""

import inspect

import numpy as np
import pytest

import ptolab
from ptolab import pto as ours

theirs = pytest.importorskip("ptodsl.pto")

RANDOM = np.random.default_rng(0)


def softmax(pto, **options):
    @pto.jit(target="a3", kernel_kind="vector", backend="emitc", **options)
    def kernel(x: pto.ptr(pto.f32, "gm"), out: pto.ptr(pto.f32, "gm"), rows: pto.i32, *, COLS: pto.const_expr = 64):
        source = pto.make_tensor_view(x, shape=[rows, COLS], strides=[COLS, 1])
        dest = pto.make_tensor_view(out, shape=[rows, COLS], strides=[COLS, 1])
        scores = pto.alloc_tile(shape=[8, COLS], dtype=pto.f32)
        column = pto.alloc_tile(shape=[8, 1], dtype=pto.f32, blayout="ColMajor")
        for row in range(0, rows, 8):
            pto.tile.load(source, scores, offsets=[row, 0])
            pto.tile.muls(scores, 0.5, scores)
            pto.tile.rowmax(scores, column)
            pto.tile.rowexpandsub(scores, column, scores)
            pto.tile.exp(scores, scores)
            pto.tile.rowsum(scores, column)
            pto.tile.rowexpanddiv(scores, column, scores)
            pto.tile.store(scores, pto.partition_view(dest, offsets=[row, 0], sizes=[8, COLS]))

    x = RANDOM.standard_normal((24, 64), np.float32)
    return kernel, [x, np.zeros_like(x), 24], np.exp(x / 2) / np.exp(x / 2).sum(axis=1, keepdims=True)


def matmul(pto):
    def hand_over(src, dst):
        pto.set_flag(src, dst, event_id=0)
        pto.wait_flag(src, dst, event_id=0)

    def tile(space, dtype, outer, inner, **more):
        return pto.alloc_tile(shape=[32, 32], dtype=dtype, memory_space=space, blayout=outer, slayout=inner, **more)

    @pto.jit(kernel_kind="cube", backend="emitc", insert_sync=False)
    def kernel(a: pto.ptr(pto.f16, "gm"), out: pto.ptr(pto.f32, "gm")):
        l1 = tile(pto.MemorySpace.MAT, pto.f16, "ColMajor", "RowMajor")
        left = tile(pto.MemorySpace.LEFT, pto.f16, "ColMajor", "RowMajor")
        right = tile(pto.MemorySpace.RIGHT, pto.f16, "RowMajor", "ColMajor")
        total = tile(pto.MemorySpace.ACC, pto.f32, "ColMajor", "RowMajor", fractal_size=1024)
        pto.tile.load(pto.make_tensor_view(a, shape=[32, 32], strides=[32, 1]), l1)
        hand_over(pto.Pipe.MTE2, pto.Pipe.MTE1)
        pto.tile.mov(l1, left)
        pto.tile.extract(l1, right, 0, 0)
        hand_over(pto.Pipe.MTE1, pto.Pipe.M)
        pto.tile.matmul(left, right, total)
        pto.pipe_barrier(pto.Pipe.M)
        pto.tile.matmul_acc(total, left, right, total)
        hand_over(pto.Pipe.M, pto.Pipe.FIX)
        pto.tile.store(total, pto.make_tensor_view(out, shape=[32, 32], strides=[32, 1]))

    a = RANDOM.integers(-3, 3, (32, 32)).astype(np.float16)
    return kernel, [a, np.zeros((32, 32), np.float32)], 2 * a.astype(np.float32) @ a.astype(np.float32)


def branches(pto):
    @pto.jit(backend="emitc", ast_rewrite=True)
    def kernel(x: pto.ptr(pto.i32, "gm"), out: pto.ptr(pto.i32, "gm"), n: pto.i32):
        tile = pto.alloc_tile(shape=[64], dtype=pto.i32)
        pto.tile.load(pto.make_tensor_view(x, shape=[64], strides=[1]), tile)
        count = pto.const(0, dtype=pto.i32)
        for i in range(n):
            if i % 2 == 0 and i > 0:
                count = count + pto.cast(i, pto.i32)
        with pto.for_(0, 2, step=1) as j, pto.if_(j == 1) as branch, branch.then_:
            pto.tile.adds(tile, pto.max(count, n), tile)
        pto.tile.store(tile, pto.make_tensor_view(out, shape=[64], strides=[1]))

    x = np.arange(64, dtype=np.int32)
    return kernel, [x, np.zeros_like(x), 7], x + 2 + 4 + 6


@pytest.mark.parametrize("case", [softmax, matmul, branches])
@pytest.mark.parametrize("pto", [ours, theirs], ids=["ported", "traced by ptodsl"])
def test_kernel(case, pto):
    kernel, args, want = case(pto)
    assert ptolab.load(kernel.mlir_text()).run(*args, insert_sync=True).verdict == "clean"
    np.testing.assert_allclose(args[1], want, rtol=1e-5)


def names(function):
    """Those that may be positional, in order, and all of them. PTODSL has deprecated `exp_precision` and its like."""
    parameters = [p for p in inspect.signature(function).parameters.values() if not p.name.endswith("_precision")]
    return [p.name for p in parameters if p.kind != p.KEYWORD_ONLY], {p.name for p in parameters}


SHARED = """make_tensor_view partition_view addptr castptr const set_flag wait_flag pipe_barrier get_buf rls_buf syncall
    set_cross_block wait_cross_block set_intra_block wait_intra_block reserve_buffer import_reserved_buffer select print
    if_ for_ section tprint tsort32 tgather pipe.c2v pipe.v2c pipe.bidirectional"""
TILE_OPS = [f"tile.{name}" for name in dir(theirs.tile) if name[0] != "_" and name != "dump"]  # a VPTO debugging op


@pytest.mark.parametrize("name", [*SHARED.split(), *TILE_OPS])
def test_same_parameters(name):
    (order, known), (their_order, their_known) = (names(eval(f"pto.{name}", {"pto": pto})) for pto in (ours, theirs))
    assert order[: len(their_order)] == their_order
    assert their_known <= known
