"""Tensors, tiles and their operators against NumPy."""

import ml_dtypes
import numpy as np
import pytest

from ptolab import pto

RANDOM = np.random.default_rng(0)
X, Y = RANDOM.uniform(1, 2, (2, 16, 32)).astype(np.float32)


def in_place(x, y):
    x += y
    x *= 2
    x -= 1.5
    x /= y
    return x


@pytest.mark.parametrize("target", ["a3", "a5"])
@pytest.mark.parametrize("shape", [(16, 32), (5, 13)])
@pytest.mark.parametrize(
    "function",
    [
        lambda x, y: x * y - x / y + -x,
        lambda x, y: abs(1.5 - x) ** 2 * 3 + 1 / y,
        lambda x, y: np.float32(2) * x / 4,
        in_place,
    ],
)
def test_operators(function, shape, target):
    @pto.jit(target=target)
    def kernel(x, y, out):
        out[:] = function(pto.load(x), pto.load(y))

    x, y = (array[: shape[0], : shape[1]].copy() for array in (X, Y))
    kernel.test(x, y, pto.expect(function(x.copy(), y)))


@pytest.mark.parametrize("target", ["a3", "a5"])
def test_reductions_and_broadcasts(target):
    @pto.jit(target=target)
    def kernel(x, out):
        tile = pto.load(x)
        out[:] = pto.tile.rowmin(tile) * (tile - pto.tile.colmax(tile)) / pto.tile.rowsum(tile) + pto.tile.colsum(tile)

    x = X[:11].copy()
    kernel.test(x, pto.expect(x.min(1, keepdims=True) * (x - x.max(0)) / x.sum(1, keepdims=True) + x.sum(0)))


@pytest.mark.parametrize("target", ["a3", "a5"])
def test_maximum_and_minimum_take_tiles(target):
    @pto.jit(target=target)
    def kernel(x, y, out):
        a, b = pto.load(x), pto.abs(-pto.load(y))
        out[:] = (
            pto.maximum(a, b) + pto.min(1.5, a) + pto.max(pto.tile.colmin(b), a) + pto.minimum(a, pto.tile.rowmin(b))
        )

    expected = np.maximum(X, Y) + np.minimum(1.5, X) + np.maximum(Y.min(0), X) + np.minimum(X, Y.min(1, keepdims=True))
    kernel.test(X, Y, pto.expect(expected))


@pytest.mark.parametrize("target", ["a3", "a5"])
def test_the_left_operand_is_repeated(target):
    @pto.jit(target=target)
    def kernel(x, out):
        tile = pto.load(x)
        out[:] = pto.tile.colmin(tile) / (pto.tile.rowsum(tile) - tile)

    kernel.test(X, pto.expect(X.min(0) / (X.sum(1, keepdims=True) - X)))


@pytest.mark.parametrize(
    "pick",
    [
        lambda x: x[1],
        lambda x: x[-1, 2:6, -16:],
        lambda x: x[2][1:][:4],
        lambda x: x[..., 8:16][3],
        lambda x: x[:, 5],
        lambda x: x.reshape(-1, 64)[3:9],
        lambda x: x[1:3].reshape((16, 32)),
    ],
)
def test_slices(pick):
    @pto.jit
    def kernel(x, out):
        out[:] = pto.load(pick(x))

    x = np.arange(4 * 8 * 32, dtype=np.int32).reshape(4, 8, 32)
    kernel.test(x, pto.expect(pick(x)))


@pytest.mark.parametrize("target", ["a3", "a5"])
@pytest.mark.parametrize(("dtype", "wide"), [(np.float16, np.float32), (np.int8, np.int32)])
def test_matmul_with_a_transposed_factor(target, dtype, wide):
    @pto.jit(target=target)
    def kernel(a, b, out):
        out[:] = pto.load(a, memory_space="mat") @ pto.load(b.T, memory_space="mat")

    a, b = RANDOM.integers(-4, 4, (20, 64)).astype(dtype), RANDOM.integers(-4, 4, (32, 64)).astype(dtype)
    kernel.test(a, b, pto.expect(a.astype(wide) @ b.astype(wide).T))


def test_parts_and_elements_of_a_tile():
    @pto.jit
    def kernel(x, out):
        tile = pto.load(x)
        tile[:4] = tile[8:12] * 2
        tile[4:8] += 1
        tile[12:] = 0
        tile[15, 3] = tile[9, 1] + 1
        pto.store(pto.load(tile[9, 2]), tile[15, 4])
        out[:] = tile

    want = np.concatenate([X[8:12] * 2, X[4:8] + 1, X[8:12], np.zeros((4, 32))])
    want[15, 3:5] = X[9, 1] + 1, X[9, 2]
    kernel.test(X, pto.expect(want))


def test_a_valid_shape_set_at_run_time():
    @pto.jit
    def kernel(x: pto.ptr(pto.f32), out: pto.ptr(pto.f32), n: pto.i32):
        source, dest = pto.make_tensor_view(x, shape=[n]), pto.make_tensor_view(out, shape=[n])
        tile = pto.alloc_tile([64], pto.f32, valid_shape=[pto.const(64)])
        for i in range(0, n, 64):
            tile.valid_shape = [pto.min(n - i, 64)]
            pto.tile.load(source, tile, offsets=[i])
            pto.tile.store(tile * 2, dest, offsets=[i])

    x = X.reshape(-1)[:150].copy()
    kernel.test(x, pto.expect(2 * x), 150)


def test_conversion_and_attributes():
    @pto.jit
    def kernel(x, rounded, narrow, total):
        tile = pto.load(x)
        rounded[:] = pto.tile.cvt(tile, tile.like(pto.i32), rmode=pto.RoundMode.CEIL)
        narrow[:] = tile.astype(pto.bf16)
        pto.tile.store(tile, total, atomic_type="add")

    narrow = X.astype(ml_dtypes.bfloat16)
    kernel.test(
        X, pto.expect(np.ceil(X).astype(np.int32)), pto.expect(narrow, rtol=0, atol=0), pto.expect(X + Y, start=Y)
    )


def test_compare_and_select():
    @pto.jit(target="a3")
    def kernel(x, y, out):
        a, b = pto.load(x), pto.load(y)
        mask = pto.tile.cmp(a, b, pto.alloc_tile([16, 32], pto.ui8, valid_shape=[16, 4]), cmp_mode=">")
        out[:] = pto.tile.sel(mask, a, b)

    kernel.test(X, Y, pto.expect(np.maximum(X, Y)))


def test_a_tile_picked_at_run_time():
    @pto.jit
    def kernel(x, out):
        tiles = pto.alloc_tiles(2, [1, 32], pto.f32)
        pto.tile.load(x[0], tiles[0])
        for i in pto.range(1, 16):
            pto.tile.load(x[i], tiles[i % 2])
            out[i - 1] = tiles[i % 2] - tiles[(i - 1) % 2]

    kernel.test(X, pto.expect(np.diff(X, axis=0)))


@pytest.mark.parametrize("arch", ["a3", "a5"])
def test_a_loaded_factor_moves_into_a_tile_of_its_own_shape(arch):
    @pto.jit(target=arch)
    def product(a, b, out):
        left = pto.alloc_tile(a.shape, a.dtype, "left")
        pto.tile.mov(pto.load(a, memory_space="mat"), left)
        out[:] = left @ pto.load(b, memory_space="mat")

    a, b = (np.random.default_rng(0).integers(-9, 9, shape, np.int8) for shape in ((16, 64), (64, 32)))
    product.test(a, b, pto.expect(a.astype(np.int32) @ b))
