"""Operators, loads and assignments give NumPy's values under the device's rules, with nothing asked for."""

import ml_dtypes
import numpy as np
import pytest

import ptolab
from ptolab import pto

RANDOM = np.random.default_rng(0)
BOTH = pytest.mark.parametrize("target", ["a3", "a5"])


def verify(kernel, *args):
    kernel.test(*args)
    assert "AICORE" in kernel.compile(*(getattr(arg, "values", arg) for arg in args))


WINDOWS = {
    "column": lambda x: x[1][:, 3:4],
    "short column": lambda x: x[0, 2:7, 0:1],
    "column as a vector": lambda x: x[1, :, 5],
    "across the batch": lambda x: x[:, 2, 5],
    "columns of a batch": lambda x: x[:, :, 4:5],
    "dense column": lambda x: x.reshape(-1, 1)[8:29],
    "transposed": lambda x: x.reshape(36, 20).T,
    "part of a transpose": lambda x: x[2].T[3:14, 1:10],
    "row of a transpose": lambda x: x[2].T[3:4],
    "column of a transpose": lambda x: x[2].T[:, 3:4],
    "transposed twice": lambda x: x[1].T[2:9].T,
    "middle axis dropped": lambda x: x[:, 4].T,
    "one element": lambda x: x[1, 2:3, 4:5],
}


@BOTH
@pytest.mark.parametrize("name", WINDOWS)
@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int8])
def test_any_window_can_be_loaded_and_stored(target, name, dtype):
    pick = WINDOWS[name]

    @pto.jit(target=target)
    def kernel(x, dense, out):
        dense[:] = pto.load(pick(x))
        pick(out)[:] = pto.load(dense)

    x = RANDOM.integers(1, 100, (3, 12, 20)).astype(dtype)
    want = np.zeros_like(x)
    pick(want)[:] = pick(x)
    verify(kernel, x, pto.expect(np.ascontiguousarray(pick(x))), pto.expect(want, start=np.zeros_like(x)))


@BOTH
def test_a_column_of_64_bit_elements_needs_no_transposition(target):
    @pto.jit(target=target)
    def kernel(x, out):
        out[:] = pto.load(x[:, 2:3])

    x = np.arange(40).reshape(10, 4)
    verify(kernel, x, pto.expect(x[:, 2].copy()))


class NumPyOps:
    sqrt, exp, max = np.sqrt, np.exp, np.maximum
    rowsum = staticmethod(lambda x: x.sum(1, keepdims=True))
    rowmax = staticmethod(lambda x: x.max(1, keepdims=True))
    colmax = staticmethod(lambda x: x.max(0, keepdims=True))
    colsum = staticmethod(lambda x: x.sum(0, keepdims=True))
    rowexpandmul = np.multiply


def in_place(ops, t, flipped, column):
    total = ops.rowsum(t)
    total *= column
    total -= 1
    flipped *= total
    flipped += ops.colmax(t)
    flipped /= t
    return flipped


# Each takes a matrix, another that was loaded from a transposed view, and a column of a third.
FORMULAS = {
    "norm": lambda ops, t, flipped, column: t / ops.sqrt(ops.rowsum(t * t) / 24 + 1e-6),
    "columns": lambda ops, t, flipped, column: ops.max(1 - ops.rowmax(t) * column, -abs(2 / ops.rowsum(flipped))),
    "mixed layouts": lambda ops, t, flipped, column: (flipped - t) * (t + ops.exp(flipped)),
    "broadcast over a transpose": lambda ops, t, flipped, column: column - flipped / column * ops.colsum(flipped),
    "outer": lambda ops, t, flipped, column: column * ops.colsum(t) + (ops.colmax(t) - column),
    "one element": lambda ops, t, flipped, column: (t - ops.colmax(ops.rowmax(t))) / (ops.colsum(column) - column),
    "by name": lambda ops, t, flipped, column: ops.rowexpandmul(flipped, column),
    "in place": in_place,
}


@BOTH
@pytest.mark.parametrize("name", FORMULAS)
@pytest.mark.parametrize("rows", [16, 11])
def test_arithmetic_on_columns_and_transposes(target, name, rows):
    @pto.jit(target=target)
    def kernel(x, y, z, out):
        result = FORMULAS[name](pto.tile, pto.load(x), pto.load(y.T), pto.load(z[:, 2:3]))
        out[:, 1 : 1 + width] = result

    x, y, z = (RANDOM.uniform(1, 2, shape).astype(np.float32) for shape in ((rows, 24), (24, rows), (rows, 5)))
    result = FORMULAS[name](NumPyOps, x, y.T.copy(), z[:, 2:3])
    width, want = result.shape[1], np.zeros((rows, 30), np.float32)
    want[:, 1 : 1 + width] = result
    verify(kernel, x, y, z, pto.expect(want, atol=1e-4, start=np.zeros_like(want)))


@BOTH
def test_columns_with_a_length_that_is_known_only_at_run_time(target):
    @pto.jit(target=target)
    def kernel(x, table, vector, narrow):
        for row in pto.range(0, x.shape[0], 16):
            count = pto.min(x.shape[0] - row, 16)
            tile = pto.tile.load(x[row : row + count], pto.alloc_tile([16, 32], pto.f32, valid_shape=[count, 32]))
            norm = pto.sqrt(pto.tile.rowsum(tile * tile))
            table[row : row + count, 1:2] = norm
            vector[row : row + count] = norm + 1
            narrow[row : row + count] = (tile / norm).astype(pto.f16)

    x = RANDOM.uniform(1, 2, (37, 32)).astype(np.float32)
    norm, table = np.sqrt((x * x).sum(1)), np.zeros((37, 3), np.float32)
    table[:, 1] = norm
    scaled = (x / norm[:, None]).astype(np.float16)
    verify(kernel, x, pto.expect(table, start=0 * table), pto.expect(norm + 1), pto.expect(scaled))


@BOTH
def test_parts_of_a_tile_keep_their_neighbours(target):
    @pto.jit(target=target)
    def kernel(x, out):
        tile = pto.load(x)
        result = tile * tile[:, 8:9]
        result[:, 0:3] = tile[:, 16:19]
        result[5, 8:13] = tile[2, 0:5]
        result[12:] = pto.tile.colmax(tile)
        out[:] = result

    x = RANDOM.uniform(1, 2, (16, 32)).astype(np.float32)
    want = x * x[:, 8:9]
    want[:, :3] = x[:, 16:19]
    want[5, 8:13], want[12:] = x[2, :5], x.max(0)
    verify(kernel, x, pto.expect(want))


@BOTH
def test_a_column_is_filled_summed_in_a_loop_and_stored_as_a_vector(target):
    @pto.jit(target=target)
    def kernel(x, out):
        total = pto.alloc_tile([16, 1], pto.f32).fill(1)
        for i in pto.range(x.shape[1]):
            total += pto.load(x[:, i : i + 1])
        pto.store(total, out)

    x = RANDOM.integers(0, 9, (16, 5)).astype(np.float32)
    verify(kernel, x, pto.expect(x.sum(1) + 1))


@BOTH
def test_a_narrow_tile_and_a_narrow_part_are_filled(target):
    @pto.jit(target=target)
    def kernel(x, narrow, out):
        narrow[:] = pto.alloc_tile([4, 16], pto.f32, valid_shape=[4, 5]).fill(2)
        tile = pto.load(x)
        tile[:, 8:16] = 0
        out[:] = tile

    x = np.ones((4, 32), np.float32)
    want = x.copy()
    want[:, 8:16] = 0
    verify(kernel, x, pto.expect(np.full((4, 5), 2, np.float32)), pto.expect(want))


TYPES = {
    pto.f32: np.float32,
    pto.f16: np.float16,
    pto.bf16: ml_dtypes.bfloat16,
    pto.i8: np.int8,
    pto.ui8: np.uint8,
    pto.i16: np.int16,
    pto.i32: np.int32,
    pto.i64: np.int64,
}


@BOTH
@pytest.mark.parametrize("source", TYPES)
def test_astype_between_any_two_types(target, source):
    @pto.jit(target=target)
    def kernel(x, a, b, c, d, e, f, g):
        tile = pto.load(x)
        for out in (a, b, c, d, e, f, g):
            out[:] = tile.astype(out.dtype)

    x = (RANDOM.integers(0, 400, (3, 36)) / 4).astype(TYPES[source])
    wants = (
        (np.rint(x.astype(float)) if np.dtype(dtype).kind in "iu" else x.astype(float)).astype(dtype)
        for dtype in TYPES.values()
        if dtype is not TYPES[source]
    )
    verify(kernel, x, *(pto.expect(want, rtol=0, atol=0) for want in wants))


@BOTH
def test_a_column_converts_and_is_assigned(target):
    @pto.jit(target=target)
    def kernel(x, out):
        kept = pto.alloc_tile([64, 1], pto.bf16, valid_shape=[5, 1])
        kept[:] = pto.tile.rowmax(pto.load(x)).astype(pto.bf16)
        out[:] = kept.astype(pto.i8)

    x = RANDOM.integers(-50, 50, (5, 8)).astype(np.float32)
    verify(kernel, x, pto.expect(x.max(1).astype(np.int8)))


@BOTH
def test_a_bias_row_goes_through_l1(target):
    @pto.jit(target=target)
    def kernel(a, bias, out):
        factor, row = pto.load(a, memory_space="mat"), pto.load(bias, memory_space="mat")
        out[:] = pto.tile.matmul_bias(factor.to("left"), factor.to("right"), row.to("bias"))

    a, bias = RANDOM.integers(-4, 4, (32, 32)).astype(np.float16), RANDOM.random((1, 32), np.float32)
    verify(kernel, a, bias, pto.expect(a.astype(np.float32) @ a.astype(np.float32) + bias))


def test_a_conversion_that_no_steps_reach_is_refused():
    @pto.jit(target="a3")
    def kernel(x):
        pto.load(x).astype(pto.ui32)

    with pytest.raises(ptolab.InputError, match="A3 cannot convert f32 to ui32"):
        kernel.ir(np.zeros((8, 8), np.float32))


def test_a_large_integer_is_subtracted_exactly():
    @pto.jit(target="a3")
    def kernel(x, out):
        out[:] = pto.load(x) - (2**24 + 1)

    x = np.full((1, 8), 2**24 + 3, np.int32)
    verify(kernel, x, pto.expect(np.full((1, 8), 2, np.int32)))


@BOTH
@pytest.mark.parametrize("known", [True, False])
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.int8])
@pytest.mark.parametrize(("m", "k", "n"), [(16, 64, 64), (64, 24, 64), (5, 33, 20)])
def test_matmul_tails(target, known, dtype, m, k, n):
    @pto.jit(target=target)
    def kernel(a, b, out):
        def factor(x):
            valid = x.shape if known else [pto.const(extent) for extent in x.shape]
            return pto.tile.load(x[:], pto.alloc_tile([64, 64], x.dtype, "mat", valid_shape=valid))

        out[:] = factor(a) @ factor(b)

    a, b = RANDOM.integers(-4, 4, (m, k)).astype(dtype), RANDOM.integers(-4, 4, (k, n)).astype(dtype)
    wide = np.int32 if dtype is np.int8 else np.float32
    verify(kernel, a, b, pto.expect(a.astype(wide) @ b.astype(wide)))


@BOTH
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.int8])
@pytest.mark.parametrize(("m", "k", "n"), [(1, 64, 32), (20, 40, 50), (33, 8, 1)])
@pytest.mark.parametrize("transposed", ["", "a", "b"])
def test_matmul_of_any_windows(target, dtype, m, k, n, transposed):
    @pto.jit(target=target)
    def kernel(a, b, out):
        lhs, rhs = a[:, 1].T if transposed == "a" else a[:, 1], b.T if transposed == "b" else b
        out[:, 0] = pto.load(lhs, memory_space="mat") @ pto.load(rhs, memory_space="mat")

    a, b = RANDOM.integers(-4, 4, (m, 2, k)).astype(dtype), RANDOM.integers(-4, 4, (k, n)).astype(dtype)
    wide = np.int32 if dtype is np.int8 else np.float32
    want = np.zeros((m, 2, n), wide)
    want[:, 0] = a[:, 1].astype(wide) @ b.astype(wide)
    a, b = a.T.copy() if transposed == "a" else a, b.T.copy() if transposed == "b" else b
    if (target, dtype, transposed) == ("a3", np.float32, "a") and m > 16:
        with pytest.raises(ptolab.InputError, match="make K a multiple of 16"):
            kernel.ir(a, b, want)
    else:
        verify(kernel, a, b, pto.expect(want, start=0 * want))


@pytest.mark.parametrize(("compact", "mode"), [(None, "compact=1"), (False, None), ("row_plus_one", "compact=2")])
def test_compact_can_be_said(compact, mode):
    @pto.jit
    def kernel():
        pto.alloc_tile([64, 32], pto.f32, "acc", valid_shape=[16, 32], compact=compact)

    assert mode in kernel.ir() if mode else "compact=" not in kernel.ir()


def test_a_slice_of_a_transpose_past_its_end_is_reported():
    @pto.jit(target="a3")
    def kernel(x, start):
        pto.load(x[:8, start : start + 16].T)

    assert kernel.check(np.zeros((16, 24), np.float32), 8).verdict == "clean"
    assert [finding.kind for finding in kernel.check(np.zeros((16, 24), np.float32), 16).findings] == ["out-of-bounds"]
